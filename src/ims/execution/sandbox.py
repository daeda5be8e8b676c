"""Runs untrusted programs with no network, no view of the user's files, and limits."""

import os
import random
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ims.execution import process
from ims.execution.process import Completed
from ims.execution.scratch import scratch_folder
from ims.execution.watchdog import SandboxWatchdog

WORK_FOLDER = "/sandbox"
SCRATCH_BYTES = 16 << 20
# What a dynamically linked program needs. /usr/local and /usr/src may hold the user's own work.
SYSTEM_PATHS = (
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec"),
    *("/bin", "/lib", "/lib64", "/etc/ld.so.cache"),
)
SYSTEM_SEARCH_PATH = "/usr/bin:/bin"
_UNASSIGNED_USER_IDS = range(60578, 61184)


@dataclass(frozen=True, kw_only=True)
class Limits:
    cpu_seconds: int = 20
    wall_seconds: float = 180.0  # generous, since a loaded machine must not change a result
    memory_bytes: int = 1 << 30
    processes: int = 16
    output_bytes: int = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Job:
    """A command that starts in `folder`. It can read that and `roots`, and write only /tmp."""

    command: Sequence[str]
    folder: Path
    roots: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = Limits()

    def command_with_limits(self, *, per_user: bool = True) -> list[str]:
        """`per_user` adds the process limit, which counts all processes of the job's user."""
        # Sanitizers abort under a limit on address space, so memory is watched from outside.
        cpu = self.limits.cpu_seconds
        return [
            *("prlimit", f"--cpu={cpu}:{cpu + 1}", f"--fsize={SCRATCH_BYTES}", "--core=0"),
            *([f"--nproc={self.limits.processes}"] if per_user else []),
            *("--nofile=256", "--", *self.command),
        ]


class Sandbox(ABC):
    @abstractmethod
    def run(self, job: Job) -> Completed:
        """Raises OSError if the sandbox fails. `stopped` is "time", "memory" or "output"."""

    def problem(self) -> str:
        """Why this sandbox cannot run programs here, or "" if it can."""
        with scratch_folder() as folder:
            try:
                result = self.run(Job(command=["true"], folder=folder))
            except OSError as error:
                return str(error)
        return "" if result.ok else result.stderr.strip().partition("\n")[0] or "it did not start"


def share_with_sandbox(folder: Path) -> None:
    """Let a job read `folder` whatever the umask: a scratch folder has a private parent."""
    for path in (folder, *folder.iterdir()):
        if not path.is_symlink():
            path.chmod(0o755)


def unprivileged_user() -> int:
    """A user id that owns nothing. It varies, so that jobs seldom share a process limit."""
    return random.SystemRandom().choice(_UNASSIGNED_USER_IDS)


class Bubblewrap(Sandbox):
    def __init__(self, executable: Path) -> None:
        self._executable = executable

    def run(self, job: Job) -> Completed:
        share_with_sandbox(job.folder)
        return process.run(
            self._command(job),
            timeout=job.limits.wall_seconds,
            env={"PATH": SYSTEM_SEARCH_PATH, **job.env},
            output_limit=job.limits.output_bytes,
            watch=SandboxWatchdog(job.limits.memory_bytes, job.limits.cpu_seconds).exceeded_limit,
        )

    def _command(self, job: Job) -> list[str]:
        command = [str(self._executable), "--die-with-parent", "--new-session"]
        command += [f"--unshare-{name}" for name in ("net", "pid", "ipc", "uts", "cgroup-try")]
        command += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        command += ["--perms", "1777", "--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp"]
        for path in (*map(Path, SYSTEM_PATHS), *job.roots):
            command += ["--dir", str(path.parent), "--ro-bind-try", str(path), str(path)]
        command += ["--ro-bind", str(job.folder), WORK_FOLDER, "--chdir", WORK_FOLDER]
        command += ["--remount-ro", "/dev", "--remount-ro", "/"]
        if os.geteuid() != 0:
            return [*command, "--unshare-user", "--", *job.command_with_limits()]
        # The process limit does not bind root. Root is given up only inside, after mounting
        # folders that no other user can reach.
        user = unprivileged_user()
        command += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--"]
        command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        return [*command, "--inh-caps=-all", "--", *job.command_with_limits()]


def bubblewrap_on_path() -> Path | None:
    found = shutil.which("bwrap")
    return Path(found) if found else None
