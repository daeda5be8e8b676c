"""A real GCC in real containers: about an hour of CPU, once. IMS_TEST_GCC keeps the builds."""

import os
import shutil
from pathlib import Path

import pytest

from benchmarks.bisect_gcc import SIX, planted_cause, run_ims
from benchmarks.bisect_history import gcc_history
from tests.bisect.engine import require_engine
from tests.support import require, require_x86_64

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_x86_64()
    require_engine()
    require(shutil.which("apt-get"), "needs apt, for Debian's GCC source")
    return Path(os.environ.get("IMS_TEST_GCC", tmp_path_factory.mktemp("gcc")))


def test_both_planted_regressions_are_named_for_six_cases(folder):
    history = gcc_history(folder)
    assert history.commits >= 200

    cases = run_ims(history, folder / "run", SIX)["cases"]
    assert [case["first_bad"] for case in cases] == [
        history.culprits[planted_cause(file)] for file in SIX
    ]
    assert all(case["commit"]["name"].startswith("r13-") for case in cases)
    archives = list(folder.glob("run/cache/builds/*-c/*.tar.zst"))
    assert archives and all(archive.stat().st_size <= 15e6 for archive in archives)

    assert run_ims(history, folder / "run", [*SIX, "later-store.c"])["builds"] == 0


def test_cpp_case_is_bisected_with_each_commits_headers(folder):
    history = gcc_history(folder)
    [vector] = run_ims(history, folder / "run", ["later-vector.cpp"])["cases"]
    assert vector["first_bad"] == history.culprits["store"]
