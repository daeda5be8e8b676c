"""Starts and stops the llama.cpp server for a GGUF file."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ims.errors import ImsError
from ims.execution.process import scrubbed_environment
from ims.progress import Progress

# Four replies decode as one batch at twice the tokens per CPU-second of one; eight gain nothing.
SLOTS = 4
CONTEXT_TOKENS = 2048
_MOST_THREADS = 8
_SEARCH_PATHS = ("HOME", "LD_LIBRARY_PATH", "PYTHONPATH")


@dataclass(frozen=True)
class LocalServer:
    base_url: str
    api_key: str


@contextmanager
def serving(weights: Path, cores: int, slots: int, progress: Progress) -> Iterator[LocalServer]:
    threads = min(cores, _MOST_THREADS)
    arguments = [str(value) for value in (weights, threads, slots, CONTEXT_TOKENS)]
    key = secrets.token_hex(16)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            # -P, so that a module in the user's folder is never imported.
            [sys.executable, "-P", "-m", f"{__package__}.serve", *arguments],
            env=_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            process.stdin.write(f"{key}\n".encode())
            with progress.task("Loading the model"):
                address = process.stdout.readline().decode().strip()
            if not address:
                status = process.wait()
                log.seek(0)
                raise _failure(weights, log.read().strip() or f"exit status {status}")
            yield LocalServer(f"{address}/v1", key)
        finally:
            process.kill()


def _environment() -> dict[str, str]:
    paths = {name: value for name, value in os.environ.items() if name in _SEARCH_PATHS}
    # By default OpenMP's threads spin at each barrier for milliseconds, which on a busy machine
    # takes the core from the very thread that they are waiting for.
    return scrubbed_environment(GOMP_SPINCOUNT="1000", **paths)


def _failure(weights: Path, log: str) -> ImsError:
    lines = log.splitlines()
    if "ImportError" in lines[-1]:
        return ImsError(
            f"llama.cpp cannot be loaded: {lines[-1]}",
            "Install the library that it names (Debian and Ubuntu: libgomp1), or use --base-url.",
        )
    return ImsError(
        f"llama.cpp could not serve {weights}: {lines[0]}",
        "If the file is damaged, delete it and run again. On a CPU without AVX2, name a server "
        "with --base-url.",
    )
