"""Cleans up after a command that was killed. It runs as a script, so it imports nothing of ims."""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

# In the environment of all that a command starts, with the command's scratch root as its value.
OWNER_VARIABLE = "IMS_SCRATCH_OWNER"
_ROUNDS = 50
_PAUSE = 0.05


def _marked_processes(root: str) -> list[int]:
    mark = os.fsencode(f"{OWNER_VARIABLE}={root}")
    marked = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark in environment.read_bytes().split(b"\0"):
                marked.append(int(environment.parent.name))
    return marked


def clean_up(root: str) -> None:
    for _ in range(_ROUNDS):
        time.sleep(_PAUSE)  # for a process that was just starting, or is just ending
        marked = _marked_processes(root)
        for pid in marked:
            with suppress(OSError):
                os.killpg(os.getpgid(pid), signal.SIGKILL)
        if not marked:
            break
    shutil.rmtree(root, ignore_errors=True)


if __name__ == "__main__":
    clean_up(sys.argv[1])
