import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.bisect.waiting import is_running, wait_until
from tests.support import CASES, TRAPS, faulty_gcc, ims, ims_json, require_x86_64, toolchain

RELEASES = ("--compiler", "gcc", "--releases", "12.4,13.3,14.2")


@pytest.fixture(autouse=True)
def compilers(bench):
    require_x86_64()
    for name in ("gcc@11.4", "gcc@12.4", "gcc@13.3", "gcc@14.2", "clang@18", "clang@19"):
        toolchain(bench, name)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my cases").mkdir()
    for case in (*CASES.glob("gcc-xor-phi-range-*"), TRAPS / "eh-frame.c"):
        shutil.copy(case, tmp_path / "my cases")
    return "my cases"


def test_table_tells_history_and_possible_duplicates(tmp_path, folder):
    output = ims("screen", folder, *RELEASES, cwd=tmp_path).stdout
    assert "grew in 13.3, fixed in 14.2" in output
    assert f"gcc .X.: {folder}/gcc-xor-phi-range-1.c, {folder}/gcc-xor-phi-range-2.c" in output
    assert "eh-frame.c: no oracle fires." in output


def test_a_list_of_releases_may_name_several_compilers_and_loses_none(tmp_path, cold_env):
    screen = ("screen", CASES / "gcc-xor-phi-range-1.c", "--oracle", "version", "--releases")
    result = ims_json(*screen, "gcc@12.4,gcc@13.3,clang@18,clang@19", cwd=tmp_path, env=cold_env)
    assert (result["compiles"], result["cases"][0]["signature"]) == (4, ".X")
    only = ims(*screen, "gcc@12.4,14", cwd=tmp_path).stdout  # clang has a 14 too
    assert "gcc: 2 releases" in only and "clang" not in only
    for more in (["gcc@12.4,clang@99"], ["gcc@12.4,clang@19", "--compiler", "gcc"]):
        done = ims(*screen, *more, cwd=tmp_path)
        assert done.returncode and "clang" in done.stderr


def test_repeated_screen_of_the_workspace_runs_no_compiler(tmp_path, folder, cold_env):
    first = ims_json("screen", folder, *RELEASES, cwd=tmp_path, env=cold_env)
    again = ims_json("screen", *RELEASES, cwd=tmp_path, env=cold_env)
    assert (first["compiles"], again["compiles"]) == (3 * 3 * 3, 0)
    assert sorted(again["cases"], key=str) == sorted(first["cases"], key=str) != []
    assert first["clean"] and not again["clean"]  # of a folder, only what fires is kept


def test_later_screen_adds_releases_to_the_finding(tmp_path):
    [case] = ims_json("screen", CASES / "gcc-xor-phi-range-1.c", *RELEASES, cwd=tmp_path)["cases"]
    ims_json("screen", case["id"], "--compiler", "gcc@11.4", cwd=tmp_path)
    [listed] = ims_json("list", cwd=tmp_path)["findings"]
    assert listed["comparisons"][0]["signature"] == "X.X."
    assert "fixed in 12.4, grew in 13.3" in ims("show", case["id"][:5], cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "releases", ["12,14.2.0", "gcc-12.4 releases/gcc-14.2.0", "gcc@12,12.4,v14.2"]
)
def test_releases_can_be_spelt_as_versions_or_tags(tmp_path, releases):
    arguments = (TRAPS / "eh-frame.c", "--releases", releases, "--oracle", "version")
    [clean] = ims_json("screen", *arguments, "--compiler", "gcc", cwd=tmp_path)["clean"]
    assert [each["version"] for each in clean["releases"]] == ["12.4.0", "14.2.0"]


def test_screen_killed_at_random_moments_completes_with_the_same_result(tmp_path, folder, cold_env):
    pids, chance = [], random.Random(1)
    log = socket.socket(type=socket.SOCK_DGRAM)  # a compiler can write no file of ours
    log.bind(("127.0.0.1", 0))
    log.settimeout(0.005)
    tell = f'bash -c "echo $$ >/dev/udp/127.0.0.1/{log.getsockname()[1]}"'
    gcc = faulty_gcc(tmp_path / "gcc", tell)
    command = ("screen", folder, "--compiler", str(gcc), "--compiler", "gcc@13.3", "--jobs", "1")
    env = os.environ | {"IMS_CACHE_DIR": str(cold_env["IMS_CACHE_DIR"])}
    for compiles in (1, 5, 9):
        with subprocess.Popen(
            [sys.executable, "-m", "ims", *command], cwd=tmp_path, env=env
        ) as run:
            while run.poll() is None and len(pids) < compiles:
                with suppress(TimeoutError):
                    pids.append(int(log.recv(64)))
            time.sleep(chance.uniform(0, 0.05))
            run.kill()
    with log, suppress(TimeoutError):
        while True:
            pids.append(int(log.recv(64)))
    assert pids
    wait_until(lambda: not any(map(is_running, pids)))
    resumed = ims_json(*command, cwd=tmp_path, env=cold_env)
    shutil.rmtree(tmp_path / "ims-findings")
    shutil.rmtree(cold_env["IMS_CACHE_DIR"] / "measurements")
    whole = ims_json(*command, cwd=tmp_path, env=cold_env)
    assert resumed.pop("compiles") < whole.pop("compiles") and resumed == whole


def test_release_that_rejects_the_source_is_unknown_not_good(tmp_path):
    arguments = ("screen", TRAPS / "implicit-decl.c", *RELEASES)
    assert {each["signature"] for each in ims_json(*arguments, cwd=tmp_path)["clean"]} == {"..?"}
    assert "gcc@14.2: does not compile it" in ims(*arguments, cwd=tmp_path).stdout


def test_all_clangs_use_the_same_cxx_headers(tmp_path):
    arguments = ("--compiler", "clang", "--releases", "18,19", "--oracle", "version")
    [clean] = ims_json("screen", TRAPS / "libstdcxx.cpp", *arguments, cwd=tmp_path)["clean"]
    assert {each["cxx_library"] for each in clean["releases"]} == {"libstdc++ 12.4.0"}


def test_without_leave_to_download_it_goes_on_and_says_so(tmp_path):
    done = ims("screen", TRAPS / "eh-frame.c", "--releases", "all", cwd=tmp_path)
    assert done.returncode == 0
    assert "--yes" in done.stderr


def test_broken_file_is_listed_and_stops_nothing(tmp_path, folder):
    (tmp_path / folder / "broken.c").write_text("int f( {\n")
    result = ims_json("screen", folder, *RELEASES, cwd=tmp_path)
    assert [each["file"] for each in result["unmeasured"]] == [f"{folder}/broken.c"]
    assert len(result["cases"]) == 2
    assert ims("screen", f"{folder}/broken.c", *RELEASES, cwd=tmp_path).returncode == 2


def test_crash_is_kept_as_a_finding(tmp_path):
    gcc = faulty_gcc(tmp_path / "gcc", "kill -SEGV $$")
    done = ims("screen", TRAPS / "eh-frame.c", "--compiler", gcc, cwd=tmp_path)
    assert "crashed: Segmentation fault" in done.stdout
    assert [each["kind"] for each in ims_json("list", cwd=tmp_path)["findings"]] == ["crash"]


def test_source_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "[red].c").write_text("/* \x1b]0;title\x07 [bold] */ int f(int a) { return a; }\n")
    [clean, *_] = ims_json("screen", "[red].c", *RELEASES, cwd=tmp_path)["clean"]
    output = ims("show", clean["id"], cwd=tmp_path).stdout
    assert "\x1b" not in output
    assert "[bold]" in output and "[red].c" in output


def test_release_stays_bad_in_a_screen_that_misses_the_growth(tmp_path):
    ims_json("screen", CASES / "gcc-xor-phi-range-1.c", *RELEASES, cwd=tmp_path)
    [case] = ims_json("screen", "--compiler", "gcc@13.3", cwd=tmp_path)["cases"]
    assert case["signature"] == "X"


def test_current_folder_gives_its_usable_files_and_not_the_workspace(tmp_path):
    shutil.copy(CASES / "gcc-xor-phi-range-1.c", tmp_path / "caf\udce9.c")
    (tmp_path / "empty.c").touch()
    assert "empty.c is empty" in ims("screen", ".", *RELEASES, cwd=tmp_path).stderr
    assert len(ims_json("screen", ".", *RELEASES, cwd=tmp_path)["cases"]) == 1


def test_two_builds_of_one_version_are_not_mixed_up(tmp_path):
    builds = [f"--compiler={faulty_gcc(tmp_path / name, 'true')}" for name in ("old", "new")]
    done = ims("screen", TRAPS / "eh-frame.c", *builds, cwd=tmp_path)
    assert done.returncode == 2
    assert "--against" in done.stderr


def test_local_clang_takes_the_headers_that_a_download_brings(tmp_path, bench):
    local = f"--compiler={toolchain(bench, 'clang@19').command[0]}"
    arguments = (local, "--compiler=clang", "--releases=18", "--oracle=version", "--yes")
    environment = {"IMS_CACHE_DIR": tmp_path / "cache"}
    result = ims_json(
        "screen", TRAPS / "sized-delete.cpp", *arguments, cwd=tmp_path, env=environment
    )
    libraries = [each["cxx_library"] for each in result["clean"][0]["releases"]]
    assert libraries == ["libstdc++ 12.4.0"] * 2
