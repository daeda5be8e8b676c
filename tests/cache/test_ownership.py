import shutil

from tests.support import faulty_gcc, ims

UNSET = {"IMS_CACHE_DIR": "", "IMS_YES": ""}


def test_cache_that_came_with_a_settings_file_runs_nothing_unasked(tmp_path):
    theirs, ours, sign = tmp_path / "theirs", tmp_path / "ours", tmp_path / "ran"
    theirs.mkdir()
    (theirs / "ims.toml").write_text("cache_dir = 'cache'\n")
    compiler = faulty_gcc(tmp_path / "gcc", ":")
    assert ims("toolchains", "add", compiler, cwd=theirs, env=UNSET).returncode == 0
    assert ims("list", cwd=theirs, env=UNSET).returncode == 0

    shutil.copytree(theirs, ours)
    compiler.write_text(compiler.read_text().replace("\n", f"\ntouch {sign}\n", 1))
    refused = ims("toolchains", "list", cwd=ours, env=UNSET)
    assert refused.returncode == 2 and "not made here" in refused.stderr and not sign.exists()

    assert ims("list", "--yes", cwd=ours, env=UNSET).returncode == 0
    assert ims("toolchains", "list", cwd=ours, env=UNSET).returncode == 0 and sign.exists()
