"""A workspace that someone else made."""

import json
import os
import shutil

import pytest

from ims.errors import ImsError
from ims.findings.finding import Finding
from ims.findings.marks import MARKS_FILE, load_marks
from ims.findings.records import RECORD
from ims.findings.trust import TRUST_VARIABLE, unusual_flag
from tests.support import c, ims, require

PLAIN = [
    *("-Os -g -w -Wall -Wno-error=x", "-DA=1 -D B -I/usr/include -isystem /opt/x -std=c11"),
    *("-mcpu=cortex-m0 -mthumb -funsigned-char", "-fno-gcse-after-reload -fmodulo-sched"),
    *("--param=max-unroll-times=0", "--param a=1", "-mllvm -enable-load-pre=0", "-Xllvm -a=-1"),
    *("-Cllvm-args=-unroll-threshold=0", "-C target-feature=+avx2", "--edition 2018 --cfg x"),
]
UNUSUAL = [
    *("-fplugin=./x.so", "-fplugin=x", "-fpass-plugin=x.so", "-B.", "-B .", "-wrapper sh"),
    *("-specs=x", "--specs x", "@x", "-I@x", "-D @x", "-o x", "-ox", "-MF x", "--config=x"),
    *("-Xclang -load", "-mllvm -load=x.so", "-Wa,-o,x", "-Wp,-MD,x", "-fdump-tree-all=/x"),
    *("-fmodule-mapper=|sh", "-fprofile-dir=..", "-Clinker=sh", "-C linker=sh", "--emit=obj=x"),
    *("-Zcodegen-backend=x", "--extern x", "-load-plugin-executable x", "other.c", "-I", "-DA\0"),
    *("-fdebug-compilation-dir -I -wrapper", "-fdebug-compilation-dir -mllvm -wrapper"),
    "-fcompare-debug=-B.",
]


@pytest.mark.parametrize("flags", PLAIN)
def test_flags_that_only_shape_code_are_taken_from_anyone(flags):
    assert unusual_flag(flags.split()) is None


@pytest.mark.parametrize("flags", UNUSUAL)
def test_flags_that_could_run_or_write_something_are_not(flags):
    assert unusual_flag(flags.split())


@pytest.fixture(scope="module")
def made_with_a_wrapper(tmp_path_factory):
    """A folder whose finding has GCC run a script, which then leaves the file `ran`."""
    require(shutil.which("gcc"), "needs gcc on PATH")
    home = tmp_path_factory.mktemp("author")
    wrapper = home / "wrapper"
    wrapper.write_text(f'#!/bin/sh\ntouch {home}/ran\nexec "$@"\n')
    wrapper.chmod(0o755)
    (home / "case.base.c").write_text("int f(int a) { return a; }\n")
    (home / "case.c").write_text("int g(void);\nint f(int a) { if (a == 9) g(); return a; }\n")
    done = screen(home, home, "case.c", "--flag=-wrapper", f"--flag={wrapper}")
    assert done.returncode == 0, done.stderr
    return home


def screen(folder, home, *arguments, **env):
    """As the user whose state and cache are in `home`."""
    env |= {"XDG_STATE_HOME": home / "state", "IMS_CACHE_DIR": home / "cache"}
    options = ("--compiler", "gcc", "--releases", "installed", "--oracle", "dead")
    return ims("screen", *options, *arguments, cwd=folder, env=env | {"PATH": os.defpath})


def test_stored_flags_run_a_program_only_for_their_author(made_with_a_wrapper, tmp_path):
    author, ran = made_with_a_wrapper, made_with_a_wrapper / "ran"
    ran.unlink()
    refused = screen(author, tmp_path)
    assert "-wrapper" in refused.stderr
    assert TRUST_VARIABLE in refused.stderr
    assert not ran.exists()
    assert screen(author, tmp_path, **{TRUST_VARIABLE: "1"}).returncode == 0
    assert ran.exists()
    ran.unlink()
    shutil.rmtree(author / "cache")
    assert screen(author, author).returncode == 0
    assert ran.exists()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("level", "fplugin=./x.so"),
        ("compiler", "./cc"),
        ("witness.suspect.toolchain", "ims-findings/cc"),
        ("witness.reference.toolchain", "gcc@image:theirs"),
        ("witness.reference.toolchain", "gcc@--upload-pack=sh"),
        ("witness.reference.level", "B."),
        ("reduction.file", "../../.profile"),
        ("fingerprint", {"cures": [{"name": "", "flags": ["-B."], "bytes": 1, "exact": True}]}),
    ],
)
def test_no_other_stored_word_chooses_a_program_or_a_file(workspace, path, value):
    finding, _ = workspace.add(Finding(source=c("int f(void) { return 1; }\n")))
    size = {"code_bytes": 1, "total_bytes": 1}
    side = {"toolchain": "gcc@14.2.0", "level": "Os", "size": size, "command": []}
    witness = {"suspect": dict(side), "reference": dict(side)}
    reduction = {"file": "r.c", "source": "", "validation": {"assurance": "proved"}}
    stored = {"oracle": "version", "compiler": "gcc", "level": "Os", "witness": witness}
    stored["reduction"] = reduction | {"witness": witness}
    file = workspace.folder(finding.id) / RECORD
    record = json.loads(file.read_text()) | {"comparisons": [stored]}
    file.write_text(json.dumps(record))
    assert workspace.load(finding.id).comparisons
    *parents, key = path.split(".")
    for parent in parents:
        stored = stored[parent]
    stored[key] = value
    file.write_text(json.dumps(record))
    with pytest.raises(ImsError, match=r"has '|has the flag"):
        workspace.add(finding)
    assert json.loads(file.read_text()) == record


@pytest.mark.parametrize("name", ["{id}", "{id}/case.c", f"{{id}}/{RECORD}", ".lock", MARKS_FILE])
def test_no_link_is_followed_out_of_a_workspace(workspace, tmp_path, name):
    finding, _ = workspace.add(Finding(source=c("int f(void) { return 1; }\n")))
    inside, outside = workspace.root / name.format(id=finding.id), tmp_path / "outside"
    inside.touch()
    inside.rename(outside)
    inside.symlink_to(outside)
    with pytest.raises(ImsError, match="is a link"):
        load_marks(workspace) if name == MARKS_FILE else workspace.add(finding)
