import platform
from dataclasses import replace

import git
import pytest

from ims.builders.history import open_history, resolve
from ims.builders.recipe import load_recipe
from ims.config import Settings
from ims.errors import UnavailableError, UsageError
from ims.progress import Progress
from ims.values import Language
from tests.bisect.toy import Toy
from tests.support import Agreeable


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """With GCC's tags and file names."""
    toy = Toy(tmp_path_factory.mktemp("history"))

    def change():
        return toy.commit("Change", {"gcc/expr.cc": toy.git("rev-parse", "HEAD")})

    toy.fork = change()
    toy.release("releases/gcc-12.3.0")
    toy.release("releases/gcc-12.4.0")
    toy.basepoint = change()
    toy.git("tag", "--annotate", "--message", "13", "basepoints/gcc-13")
    toy.first, toy.second = change(), change()
    toy.backport = toy.release("releases/gcc-13.1.0", change)
    toy.bump = toy.commit("Daily bump.", {"gcc/DATESTAMP": "1", "gcc/ChangeLog": "1"})
    return toy


@pytest.fixture
def history(toy):
    recipe = replace(load_recipe("gcc", Settings()), repo=str(toy.repo))
    with open_history(recipe, Settings(cache_dir=toy.cache), Progress()) as history:
        yield history


def test_every_way_to_name_a_commit_is_understood(toy, history):
    release = toy.git("rev-parse", "releases/gcc-12.4.0^{commit}")
    for name in ("12", "12.4", "12.4.0", "gcc-12.4", "releases/gcc-12.4.0", release[:9]):
        assert resolve(history, name) == release, name
    assert resolve(history, "trunk") == resolve(history, "master") == toy.bump
    assert resolve(history, toy.git("show", "-s", "--format=%cs", toy.first)) == toy.first
    assert resolve(history, "r13-2") == resolve(history, f"r13-2-g{toy.second[:9]}") == toy.second
    assert resolve(history, "r13-3") == toy.backport
    assert history.counted_name(toy.second) == "r13-2"


def test_the_version_of_a_build_of_trunk_means_where_its_major_leaves_trunk(toy, history):
    assert resolve(history, "13.0.1") == resolve(history, "gcc-13.0") == toy.second
    assert resolve(history, "14.0.0") == resolve(history, "14.0") == toy.bump


@pytest.mark.parametrize(
    "name",
    [
        "12.5",
        "14",
        "14.1",
        "41.0",
        "clang-12",
        "r13-99",
        "r99-1",
        "1999-01-01",
        "2024-13-45",
        "--all",
        "",
    ],
)
def test_a_name_of_nothing_is_a_usage_error(history, name):
    with pytest.raises(UsageError, match="unknown revision"):
        resolve(history, name)


@pytest.mark.parametrize(
    ("compiler", "tag", "names"),
    [
        ("clang", "llvmorg-19.1.7", "19 19.1.7 clang-19 llvm-19.1 llvmorg-19.1"),
        ("rustc", "1.81.0", "1.81 rust-1.81 rustc-1.81.0 v1.81 1.83.0-nightly"),
        ("swiftc", "swift-6.0.3-RELEASE", "6 swift-6.0 swiftc-6.0.3 swift-6.0-RELEASE 6.1-dev"),
    ],
)
def test_other_compilers_releases_have_their_usual_spellings(tmp_path, compiler, tag, names):
    toy = Toy(tmp_path)
    toy.git("tag", tag)
    settings = Settings(cache_dir=toy.cache, repos={compiler: str(toy.repo)})
    language = {"rustc": Language.RUST, "swiftc": Language.SWIFT}.get(compiler, Language.C)
    with open_history(load_recipe(compiler, settings, language), settings, Progress()) as history:
        assert {resolve(history, name) for name in names.split()} == {toy.root}


@pytest.mark.parametrize(
    ("mirrors", "progress", "why"),
    [({"others": "off"}, Agreeable(), "others = "), ({}, Progress(), "--yes")],
)
def test_upstream_is_not_cloned_against_the_users_wish(tmp_path, mirrors, progress, why):
    settings = Settings(cache_dir=tmp_path, mirrors=mirrors)
    recipe = replace(load_recipe("gcc", settings), repo="unknown-protocol://upstream")
    with pytest.raises(UnavailableError, match=why), open_history(recipe, settings, progress):
        pass


def test_a_failed_clone_says_what_git_said(tmp_path):
    settings = Settings(cache_dir=tmp_path, repos={"gcc": (tmp_path / "none").as_uri()})
    with (
        pytest.raises(UnavailableError, match=r"could not clone .*: fatal: "),
        open_history(load_recipe("gcc", settings), settings, Progress()),
    ):
        pass


def test_a_release_forks_from_trunk_and_only_real_changes_count(toy, history):
    assert history.fork_point(resolve(history, "12.4"), toy.bump) == toy.fork
    changes = history.changes(toy.fork, toy.bump)
    assert [change.commit for change in changes] == [toy.basepoint, toy.first, toy.second]
    assert history.commit_to_build(toy.bump) == toy.second


def gcc_history_of(toy, repo=None):
    recipe = replace(load_recipe("gcc", Settings()), repo=str(repo or toy.repo))
    return open_history(recipe, Settings(cache_dir=toy.cache), Progress())


def test_the_middle_end_weighs_most_and_a_machine_description_is_core(tmp_path):
    toy = Toy(tmp_path)
    (toy.repo / "gcc/config").mkdir(parents=True)
    backend = "aarch64" if platform.machine() == "aarch64" else "i386"
    for name in ("gcc/match.pd", f"gcc/config/{backend}/sync.md", "gcc/dwarf2out.cc"):
        toy.commit("Change", {name: "1"})
    with gcc_history_of(toy) as history:
        changes = history.changes(toy.root, history.trunk())
    assert [change[1:] for change in changes] == [(10, False), (1, True), (0.2, False)]


def test_a_history_is_read_once(toy, history, monkeypatch):
    answers = history.changes(toy.fork, toy.bump), history.fork_point(toy.backport, toy.bump)
    with gcc_history_of(toy) as again:
        monkeypatch.setattr(git.Git, "execute", None)
        assert (again.changes(toy.fork, toy.bump), toy.second) == answers
        assert again.fork_point(toy.backport, toy.bump) == toy.second


@pytest.mark.parametrize(("old", "new"), [("master", "main"), ("main", "master")])
def test_a_leftover_branch_is_not_trunk(tmp_path, old, new):
    toy = Toy(tmp_path)
    toy.git("checkout", "--quiet", "-B", old)
    toy.git("checkout", "--quiet", "-B", new)
    [tip] = toy.work()
    with gcc_history_of(toy) as history:
        assert resolve(history, "trunk") == tip


def test_looking_for_a_missing_commit_fetches_nothing_into_a_partial_clone(tmp_path):
    toy, clone = Toy(tmp_path), tmp_path / "part"
    toy.git("config", "uploadpack.allowFilter", "true")
    toy.git("config", "uploadpack.allowAnySHA1InWant", "true")
    toy.git("clone", "--quiet", "--bare", "--filter=blob:none", toy.repo.as_uri(), str(clone))
    [later], before = toy.work(), set(clone.rglob("*"))
    with gcc_history_of(toy, clone) as history:
        assert not history.has(later)
    assert set(clone.rglob("*")) == before


@pytest.mark.parametrize(
    ("file", "counts_for"),
    [
        ("gcc/tree-vrp.cc", "c cpp arm"),
        ("gcc/c-family/c.opt", "c cpp arm"),
        ("gcc/config/elfos.h", "c cpp arm"),
        ("libcpp/lex.cc", "c cpp arm"),
        ("gcc/config/i386/i386.md", "c cpp"),
        ("gcc/config/arm/thumb2.md", "arm"),
        ("gcc/common/config/arm/arm-common.cc", "arm"),
        ("gcc/cp/decl.cc", "cpp"),
        ("libstdc++-v3/include/bits/stl_vector.h", "cpp"),
        ("libstdc++-v3/src/c++11/thread.cc", ""),
        ("libstdc++-v3/testsuite/a.cc", ""),
        ("gcc/cp/ChangeLog", ""),
        ("gcc/testsuite/gcc.dg/a.c", ""),
        ("gcc/doc/invoke.texi", ""),
        ("gcc/fortran/trans.cc", ""),
        ("libgomp/configure", ""),
        ("MAINTAINERS", ""),
    ],
)
def test_a_file_counts_only_for_the_gcc_that_it_is_part_of(file, counts_for):
    recipes = {
        "c": load_recipe("gcc", Settings(), Language.C, "x86_64-linux-gnu"),
        "cpp": load_recipe("gcc", Settings(), Language.CPP, "x86_64-linux-gnu"),
        "arm": load_recipe("gcc", Settings(), Language.C, "arm-none-eabi"),
    }
    counting = [name for name, each in recipes.items() if not each.ignored_files().match_file(file)]
    assert counting == counts_for.split()
    assert len({recipe.key for recipe in recipes.values()}) == 3
