import pytest

from ims.config import load_settings
from ims.errors import UsageError
from ims.progress import Progress
from ims.toolchains.consent import confirm_sources
from tests.support import CASES, Agreeable, ims


@pytest.fixture(autouse=True)
def settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    file = tmp_path / "ims.toml"
    file.write_text("builder = 'host'\n[repos]\ngcc = './theirs'\n'rustc/llvm-project' = './l'\n")
    return file


@pytest.mark.parametrize("command", [("bisect", "--compiler=gcc"), ("check", "--compiler=gcc@abc")])
def test_nothing_is_built_from_a_repository_that_only_the_file_names(tmp_path, cold_env, command):
    done = ims(*command, CASES / "gcc-os-const-loop-2.c", cwd=tmp_path, env=cold_env)
    assert done.returncode == 2 and "would build and run gcc from ./theirs" in done.stderr


def test_consent_lasts_until_the_file_names_another_repository(settings_file):
    confirm_sources("gcc", load_settings(), Agreeable())
    confirm_sources("gcc", load_settings(), Progress())
    settings_file.write_text("[repos]\ngcc = './other'\n")
    with pytest.raises(UsageError, match="other"):
        confirm_sources("gcc", load_settings(), Progress())


def test_only_repositories_that_the_build_would_use_need_consent():
    confirm_sources("clang", load_settings(), Progress())
    confirm_sources("gcc", load_settings(repos={"gcc": "mine"}), Progress())
    with pytest.raises(UsageError, match="rustc from"):
        confirm_sources("rustc", load_settings(repos={"rustc": "mine"}), Progress())
