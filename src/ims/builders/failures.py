"""Tells a commit that does not build from a machine that failed, which is never remembered."""

import errno
import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ims.builders.recipe import Recipe
from ims.builders.runners import Job, memory_limit
from ims.config import Settings
from ims.errors import ImsError
from ims.execution.process import Completed

_LOG_ENDING = 1 << 18  # bytes; parallel jobs go on printing after the one that failed
_NEARLY_FULL = 1 << 20  # bytes
_SHARE_FOR_A_REBUILD = 0.25  # of the room that a first build needs
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|Disk full\?")
_KILLED = re.compile(
    r"Killed signal terminated|\b(Killed|Terminated)$|\] Error 1(37|43)$|Cannot allocate memory"
    r"|: out of memory|virtual memory exhausted|Cannot fork|fork: Resource temporarily unavailable"
    r"|signal: (9|15), SIG|terminated with signal 9|memory allocation of \d+ bytes failed",
    re.MULTILINE,
)
_KILL_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_OFFLINE = re.compile(r"failed to download|spurious network error|resolve host|^curl: \(", re.M)
_MISSING_COMMAND = re.compile(
    r": ([\w.+-]+): (?:(?:command )?not found|No such file or directory)$"
    r'|find required command: "([\w.+-]+)"',
    re.MULTILINE,
)
_MISSING_TOOL = re.compile(
    r": (command )?not found$|^configure: error:|find required command", re.MULTILINE
)


class Machine:
    """Each check raises if this machine is at fault."""

    def __init__(self, recipe: Recipe, settings: Settings, trees: Path) -> None:
        self._recipe = recipe
        self._settings = settings
        self._trees = trees

    def check_room(self, *, rebuild: bool) -> None:
        recipe = self._recipe
        needed = recipe.disk_gb * 1e9 * (_SHARE_FOR_A_REBUILD if rebuild else 1)
        if self._free_bytes() < needed:
            raise self._no_space(f"a build needs about {needed / 1e6:,.0f} MB")
        if (memory := memory_limit(self._settings) / 1e9) < recipe.memory_gb:
            raise ImsError(
                f"a build of {recipe.compiler} needs about {recipe.memory_gb:g} GB of "
                f"memory, and may use {memory:.1f}.",
                "Raise IMS_BUILD_MEMORY_GB, or pass --no-build for the range found so far.",
            )

    def check_disk(self, job: Job) -> None:
        """Also after a success, since a build need not notice a failed write."""
        if self._free_bytes() < _NEARLY_FULL:
            raise self._no_space(f"{self._name(job)} filled it")

    def check_failure(self, job: Job, completed: Completed, *, ever_worked: bool) -> None:
        ending, failed = _ending(job.log), self._name(job)
        if _DISK_FULL.search(ending):
            raise self._no_space(f"{failed} filled it")
        if completed.stopped == "time":
            raise ImsError(
                f"{failed} took over {self._settings.build_timeout:g} s. Its log: {job.log}",
                f"Raise IMS_BUILD_TIMEOUT, or pass --skip {job.commit[:12]}.",
            )
        signalled = completed.returncode < 0 or completed.returncode - 128 in _KILL_SIGNALS
        if completed.stopped or signalled or _KILLED.search(ending):
            raise ImsError(
                f"{failed} was killed, perhaps for lack of memory. Its log: {job.log}",
                "Run the command again to resume, with a lower --jobs if memory was short. "
                f"If it happens again, pass --skip {job.commit[:12]}.",
            )
        if self._recipe.network and _OFFLINE.search(ending):
            raise ImsError(
                f"{failed} could not download what it needs. Its log: {job.log}",
                "Check that the build has a network, then run the command again.",
            )
        if not ever_worked and _MISSING_TOOL.search(ending):
            last_lines = "\n".join(ending.splitlines()[-5:])
            raise ImsError(
                f"{failed} lacks something, and the recipe has never worked here:\n{last_lines}",
                f"Install what is missing or correct the recipe. The whole log: {job.log}",
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self._no_space("the disk is full") from error
            raise ImsError(
                f"cannot write to {self._settings.cache_dir}: {error}.",
                "Set IMS_CACHE_DIR to a folder of yours.",
            ) from error

    def _name(self, job: Job) -> str:
        return f"the build of {self._recipe.compiler}@{job.commit[:12]}"

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._trees).free

    def _no_space(self, why: str) -> ImsError:
        return ImsError(
            f"no disk space left in {self._settings.cache_dir}: {why}.",
            "Free some (ims cache prune), or set IMS_CACHE_DIR to a larger disk. "
            "Then run the command again: finished builds are kept. --no-build gives a range.",
        )


def missing_commands(log: Path) -> tuple[str, ...]:
    names = set(map("".join, _MISSING_COMMAND.findall(_ending(log))))
    return tuple(sorted(name for name in names if not shutil.which(name)))


def _ending(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_ENDING))
        return file.read().decode(errors="replace")
