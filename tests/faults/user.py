"""A user with a folder, a cache and a /tmp of their own, and the commands that they run."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ims.findings.workspace import Workspace
from tests.forking import run_forked
from tests.support import CASES, TIME_LIMIT

CASE = CASES / "gcc-os-const-loop-2.c"
PIPELINE = ("--compiler", "gcc@14.2", "--oracle", "pipeline")


@dataclass
class User:
    home: Path
    env: dict = field(default_factory=dict)

    def __post_init__(self):
        self.cache, self.tmp = self.home / "cache", self.home / "tmp"
        self.workspace = Workspace(self.home / "ims-findings")
        for folder in (self.cache, self.tmp, self.workspace.root):
            folder.mkdir(parents=True)
        self.env |= {"IMS_CACHE_DIR": str(self.cache), "TMPDIR": str(self.tmp), "IMS_JOBS": "2"}

    def run(self, *arguments, prepare=None):
        words, env = [*map(str, arguments), "--json"], os.environ | self.env
        done = run_forked(
            words, cwd=self.home, env=env, stdin="", timeout=TIME_LIMIT, prepare=prepare
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def result(self, *arguments, prepare=None):
        done = self.run(*arguments, prepare=prepare)
        assert done.returncode == 0, done.stderr
        return comparable(done, self.home)

    def findings(self):
        """Raises if one is half written."""
        return {each: self.workspace.load(each) for each in self.workspace.ids()}

    def leftovers(self):
        """Its processes and scratch files, once they have had time to go."""
        deadline = time.monotonic() + 60
        while (left := [*self._processes(), *self.tmp.iterdir()]) and time.monotonic() < deadline:
            time.sleep(0.05)
        return left

    def _processes(self):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if str(self.tmp) in f"{process.cmdline()} {process.environ()}":
                    yield process


def comparable(done, home):
    """A command's JSON, without what depends on the user's folder or on what was cached."""
    document = json.loads(done.stdout.replace(str(home), "~"))
    document.pop("compiles", None)
    return document
