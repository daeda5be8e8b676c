"""Real faults for one command: a kill at a chosen step, and a small disk of its own."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import require

_STEPS = ("os.mkdir", "os.rename", "os.remove", "os.truncate", "subprocess.Popen")


def kill_at(step, delay=0.0):
    """`kill -9` this process `delay` seconds after it starts that change to the world outside."""
    steps = itertools.count()

    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    def count(event, arguments):
        is_step = event in _STEPS or (event == "open" and arguments[2] & os.O_CREAT)
        if is_step and next(steps) == step:
            threading.Timer(delay, kill).start() if delay else kill()

    sys.addaudithook(count)


class Mounts:
    """A mount namespace, so that no mount is seen by anyone else or outlasts the test."""

    def __init__(self, holder):
        self._holder = holder
        self._kinds = ("mnt",) if os.geteuid() == 0 else ("user", "mnt")

    def enter(self):
        here = Path.cwd()
        for kind in self._kinds:
            with Path(f"/proc/{self._holder}/ns/{kind}").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        os.chdir(here)

    def inside(self, path):
        return Path(f"/proc/{self._holder}/root{path}")

    def leave_free(self, disk, kilobytes):
        """Fill the tmpfs at `disk` but for that much."""
        ballast = self.inside(disk / "ballast")
        ballast.unlink(missing_ok=True)
        space = os.statvfs(ballast.parent)
        with ballast.open("wb") as file, suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - kilobytes * 1024)


@contextmanager
def mounted(*mounts):
    """Each of `mounts` is the arguments of one `mount` command."""
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = "".join(f"mount {each} && " for each in mounts) + "echo ready && exec cat"
    command = ["unshare", *user, "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(holder.stdout.readline(), "needs mount namespaces")
        yield Mounts(holder.pid)
