"""The shipped recipes on Debian's real sources, in containers: about three hours of CPU, once.

IMS_TEST_SOURCES names a folder that keeps the histories and the builds.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.bisect.debian_sources import GCC_PACKAGES, gcc_history, llvm_history
from tests.bisect.engine import require_engine
from tests.support import CASES, expectations, ims_json, require, require_x86_64

pytestmark = pytest.mark.slow

GREW_IN = {
    "gcc-13": (CASES / "gcc-vrp-dead-loop-2.c").read_text(),
    "gcc-14": (
        "int f(int a, int b) { for (int i = 0; i < 4; i++) a = (b < 8) != (a != b); return a; }"
    ),
    "gcc-16": (
        "unsigned f(void) { unsigned r = 0; while (r < 4) if (r == 0) r = 1; else r++; return r; }"
    ),
}
BACKWARDS_THEN_FORWARDS = ("gcc-16", "gcc-12", "gcc-13", "gcc-14", "gcc-15", "gcc-snapshot")
NEWEST_LLVM = "llvm-toolchain-23"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_x86_64()
    require_engine()
    require(shutil.which("apt-get"), "needs apt, for Debian's sources")
    return Path(os.environ.get("IMS_TEST_SOURCES", tmp_path_factory.mktemp("sources")))


def environment(folder, compiler, repo):
    return {"IMS_CACHE_DIR": folder / "cache", "IMS_REPOS": f"{compiler}={repo}", "IMS_YES": 1}


def sizes(toolchain, files, cwd, env):
    arguments = ("screen", *files, "--compiler", toolchain, "--oracle", "version")
    result = ims_json(*arguments, cwd=cwd, env=env, timeout=None)
    assert not result["unmeasured"]
    cases = (*result["cases"], *result["clean"])
    return {Path(case["file"]).name: case["releases"][0]["code_bytes"] for case in cases}


@pytest.mark.parametrize("package", BACKWARDS_THEN_FORWARDS)
def test_each_gcc_builds_in_one_tree_and_gives_the_sizes_of_its_release(folder, package, tmp_path):
    repo, commits = gcc_history(folder)
    if package not in commits:
        pytest.skip(f"this machine's Debian mirror does not serve the source of {package}")
    env, toolchain = environment(folder, "gcc", repo), f"gcc@{commits[package]}"
    names = [each["file"] for each in expectations(CASES) if each["compiler"] in ("gcc", "clang")]
    files = sorted((CASES / name for name in names), key=lambda path: path.suffix != ".cpp")
    built = sizes(toolchain, files, tmp_path, env)
    assert len(built) == len(set(names)) and len(list(folder.glob("cache/trees/gcc-*/"))) == 1
    if release := GCC_PACKAGES[package]:
        assert built == sizes(f"gcc@{release}", files, tmp_path, env)

    [archive] = folder.glob(f"cache/builds/gcc-*-cpp/{commits[package]}.tar.zst")
    command = ["tar", "-xOf", archive, "include/c++/bits/c++config.h"]
    major = subprocess.check_output(["git", "show", f"{commits[package]}:gcc/BASE-VER"], cwd=repo)
    assert b"#define _GLIBCXX_RELEASE " + major[:2] in subprocess.check_output(command)


def test_regressions_from_12_to_trunk_get_their_commits(folder, tmp_path):
    repo, commits = gcc_history(folder)
    env = environment(folder, "gcc", repo)
    for package, text in GREW_IN.items():
        (tmp_path / f"{package}.c").write_text(text)
    releases = ",".join(filter(None, GCC_PACKAGES.values()))
    ims_json("screen", ".", "--compiler", "gcc", "--releases", releases, cwd=tmp_path, env=env)

    command = "bisect --compiler gcc --good 12.4 --bad trunk"
    result = ims_json(*command.split(), cwd=tmp_path, env=env, timeout=None)

    named = {(Path(case["file"]).stem, case["first_bad"]) for case in result["cases"]}
    assert named == {(package, commits[package]) for package in GREW_IN}


def test_the_newest_llvm_builds_and_measures_a_case(folder, tmp_path):
    repo, commits = llvm_history(folder, NEWEST_LLVM)
    env = environment(folder, "clang", repo)
    [known, *_] = (each for each in expectations(CASES) if each["file"] == "llvm-oz-idiom-1.c")
    built = sizes(f"clang@{commits[NEWEST_LLVM]}", [CASES / known["file"]], tmp_path, env)
    assert built == {known["file"]: known["code_bytes"][-1]}
