from concurrent.futures import ThreadPoolExecutor

from ims.cache.files import disk_usage
from tests.support import TRAPS, faulty_gcc, ims, ims_json, toolchain


def origins(folder, environment):
    listed = ims_json("toolchains", "list", cwd=folder, env=environment)["toolchains"]
    return [each["origin"] for each in listed]


def test_two_commands_install_one_small_working_gcc(tmp_path, bench):
    toolchain(bench, "gcc@14.2")  # shows that the channel can be reached
    environment = {"IMS_CACHE_DIR": tmp_path / "cache"}

    def install(_):
        return ims("toolchains", "install", "gcc@14.2", cwd=tmp_path, env=environment)

    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(install, range(2)))
    assert [done.returncode for done in runs] == [0, 0]
    assert sum(done.stderr.count("Installing gcc-14.2") for done in runs) == 1
    assert disk_usage(tmp_path / "cache/toolchains/gcc-14.2.0") < 350_000_000

    (tmp_path / "cache").rename(tmp_path / "moved")
    environment = {"IMS_CACHE_DIR": tmp_path / "moved"}
    screen = ("screen", TRAPS / "libstdcxx.cpp", "--compiler", "gcc@14.2")
    assert ims_json(*screen, cwd=tmp_path, env=environment)["compiles"] > 0
    ims_json("toolchains", "remove", "gcc@14", cwd=tmp_path, env=environment)
    assert "conda-forge" not in origins(tmp_path, environment)


def test_added_compiler_is_listed_until_it_is_removed(tmp_path):
    environment = {"IMS_CACHE_DIR": tmp_path / "cache"}
    gcc = faulty_gcc(tmp_path / "my-cc", "true")
    ims_json("toolchains", "add", gcc, cwd=tmp_path, env=environment)
    assert {"added", "path"} <= set(origins(tmp_path, environment))
    ims_json("toolchains", "remove", gcc, cwd=tmp_path, env=environment)
    assert "added" not in origins(tmp_path, environment)
    assert gcc.exists()


def test_program_that_is_no_compiler_is_refused(tmp_path):
    done = ims("toolchains", "add", "/bin/ls", cwd=tmp_path, env={"IMS_CACHE_DIR": tmp_path})
    assert done.returncode == 2
    assert "does not answer like" in done.stderr
