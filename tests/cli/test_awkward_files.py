"""Files and names as people bring them, through the command line."""

import json
import subprocess

import pytest

from tests.support import CASES, ims, ims_json, require_x86_64, toolchain

PHASE = (CASES / "gcc-xor-phi-range-1.c").read_text()
NEW_AGAINST_OLD = ("--oracle", "version", "--compiler", "gcc-14.2", "--against", "13.3")
OLD_C = """\
clear (n, p)
     int n; char *p;
{
  register i;
  for (i = 0; i < n; i++) p[i] = 0;
  return done (n);
}
"""


@pytest.fixture(autouse=True)
def gcc(bench):
    require_x86_64()
    toolchain(bench, "gcc@13.3")
    return toolchain(bench, "gcc@14.2")


def sizes(result):
    return [(each["code_bytes"], each["reference_bytes"]) for each in result["comparisons"]]


@pytest.mark.parametrize("name", ["-O2.c", "d\xe9 j\xe0/\u65e5 x.c", "latin-\udce9.c", "a.cxx"])
def test_name_does_not_matter(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(PHASE)
    assert sizes(ims_json("check", name, *NEW_AGAINST_OLD, cwd=tmp_path)) == [(3, 34)]
    screened = ims_json("screen", name, "--compiler=gcc", "--releases=13.3,14.2", cwd=tmp_path)
    [listed] = ims_json("list", cwd=tmp_path)["findings"]
    assert {each["id"] for each in screened["clean"]} == {listed["id"]}


@pytest.mark.parametrize(("label", "words"), [("cpp", ()), ("", ("--language", "C++"))])
def test_paste_on_standard_input(tmp_path, label, words):
    paste = f"See this:\n```{label}\nclass OnlyInCpp {{}};\n{PHASE}```\n"
    done = ims("check", "-", *words, *NEW_AGAINST_OLD, "--json", cwd=tmp_path, stdin=paste)
    assert sizes(json.loads(done.stdout)) == [(3, 34)]


def test_preprocessed_file(tmp_path, gcc):
    (tmp_path / "a.c").write_text(f"#include <stdlib.h>\n{PHASE}")
    subprocess.run([*gcc.command, "-E", "a.c", "-o", "a.i"], cwd=tmp_path, check=True)
    assert sizes(ims_json("check", "a.i", *NEW_AGAINST_OLD, cwd=tmp_path)) == [(3, 34)]


@pytest.mark.parametrize(
    "text",
    [PHASE.replace("phase(int n)", "main(int n, char **v)"), PHASE + "void g(void) { fatal(); }\n"],
    ids=["main", "only a call"],
)
def test_program_is_validated_whatever_it_defines(tmp_path, text):
    (tmp_path / "a.c").write_text(text)
    words = ("--oracle", "version", "--compiler", "releases/gcc-13.3.0", "--against", "gcc14.2")
    result = ims_json("check", "a.c", *words, "--yes", cwd=tmp_path)
    assert (result["verdict"], result["validation"]) == ("violation", "sampled")


def test_old_c_is_judged_or_its_dialect_is_named(tmp_path):
    (tmp_path / "old.c").write_text(OLD_C)
    words = ("check", "old.c", "--oracle", "pipeline", "--compiler")
    assert sizes(ims_json(*words, "gcc@13.3", cwd=tmp_path))[0][0]
    refused = ims(*words, "gcc@14.2", cwd=tmp_path)
    assert refused.returncode == 2 and "-std=gnu89" in refused.stderr, refused.stderr
    assert sizes(ims_json(*words, "gcc@14.2", "--flag=-std=gnu89", cwd=tmp_path))[0][0]


def test_ascii_locale_shows_any_source(tmp_path):
    (tmp_path / "a.c").write_text(f"/* \u65e5 */\n{PHASE}")
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": 0, "PYTHONUTF8": 0}
    words = ("screen", "a.c", "--compiler=gcc", "--oracle=version", "--releases=12.4,13.3")
    [case] = ims_json(*words, "--yes", cwd=tmp_path)["cases"]
    for command in ("show", "report"):
        done = ims(command, case["id"], cwd=tmp_path, env=env, fresh=True)
        assert done.returncode == 0 and "/* \\u65e5 */" in done.stdout, done.stderr


def test_changed_library_setting_downloads_nothing_unasked(tmp_path, bench):
    toolchain(bench, "clang@19")
    (tmp_path / "a.cc").write_text("#include <utility>\nint f(int a) { return std::move(a); }\n")
    words = ("check", "a.cc", "--oracle", "pipeline", "--compiler", "clang@19")
    done = ims(*words, cwd=tmp_path, env={"IMS_LIBSTDCXX": "11.3", "IMS_YES": ""})
    assert done.returncode == 0 and "libstdc++ 11.3 is not installed" in done.stderr
    assert not (bench.settings.cache_dir / "toolchains/libstdcxx-11.3").exists()
