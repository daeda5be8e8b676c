"""`ims report ID` and its `repro.sh`."""

import base64
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import pytest
from markdown_it import MarkdownIt

from ims.config import load_settings
from ims.findings.case import Case, cases_of
from ims.findings.finding import (
    Crash,
    Finding,
    Gap,
    Position,
    Reduction,
    ReleaseSizes,
    Series,
    Side,
)
from ims.findings.fingerprint import Fingerprint, Flip
from ims.oracles.plan import Request
from ims.oracles.rule import Rule
from ims.reporting.explorer import compiler_id
from ims.reporting.outputs import outputs_of
from ims.reporting.rendering import render
from ims.reporting.report import current_report, report_on, size_report
from ims.reporting.wording import Affected
from ims.screening.screen import screen
from ims.syntax.reading import read_source
from ims.toolchains.toolchain import Compilation
from ims.values import Assurance, Language, Oracle, Size, Validation
from ims.workbench import open_workbench
from tests.bisect.toy import STORE, STORE_BUG, Toy
from tests.grouping.made_up import with_results
from tests.reporting.maintainer import COMMAND
from tests.reporting.samples import AWKWARD, screened, with_history
from tests.support import CASES, TRAPS, c, faulty_gcc, ims, ims_json, toolchain

RAMP = ("gcc-vrp-dead-loop-1.c", "dead", "gcc", ["12.4", "13.3", "14.2"])
FILL = ("llvm-dead-loop-iv-1.c", "dead", "clang", ["18", "19"])


def run_repro(script, folder, *arguments, env=None):
    """In an empty folder, which must stay empty."""
    (folder := folder / "empty").mkdir(exist_ok=True)
    done = subprocess.run(
        ["sh", script, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )
    assert not list(folder.iterdir())
    return done.returncode, [int(n) for n in re.findall(r"(\d+) code bytes", done.stdout)]


def sizes_in(body):
    """Of the suspect and the reference. They are those of the newest release that is installed."""
    return [int(each[3]) for each in COMMAND.findall(body)[:2]]


@pytest.mark.parametrize(
    ("case", "row", "convention"),
    [
        (RAMP, r"13.3.0 +60 +6", "Known to work: "),
        (("gcc-xor-phi-range-1.c", "version", "gcc", ["12.4", "13.3"]), "13.3.0 +34", "[13"),
        (FILL, r"19\S+ +82 +4", "missed-optimization"),
        (("rust-enum-bounds-1.rs", "version", "rustc", ["1.85", "1.90"]), "1.90.0 +127", "It most"),
        (("swift-dead-loop-1.swift", "dead", "swiftc", ["6.0"]), "131 +4", "### Expected behavior"),
    ],
    ids=["gcc dead", "gcc version", "clang", "rustc", "swiftc"],
)
def test_repro_gets_the_reported_sizes(bench, workspace, tmp_path, case, row, convention):
    result = ims_json("report", screened(bench, workspace, *case).id[:6], cwd=tmp_path)
    text = (tmp_path / result["file"]).read_text()
    assert convention in text and re.search(f"{row}  affected", text)
    assert run_repro(tmp_path / result["repro"], tmp_path) == (0, sizes_in(text))
    assert str(bench.settings.cache_dir) not in text + (tmp_path / result["repro"]).read_text()


def test_repro_takes_the_readers_compiler(bench, workspace, tmp_path):
    report = report_on(bench, workspace, screened(bench, workspace, *RAMP))
    report.write_to(workspace, tmp_path)
    script, without_ims = tmp_path / "repro.sh", {"PATH": os.environ["PATH"]}
    bad, good = (toolchain(bench, name).command[0] for name in ("gcc@13.3", "gcc@12.4"))
    assert run_repro(script, tmp_path, bad, env=without_ims) == (0, [60, 6])
    assert run_repro(script, tmp_path, good, env=without_ims) == (1, [6, 6])
    assert run_repro(script, tmp_path, "/no/such/gcc", env=without_ims) == (2, [])
    (tmp_path / "bin").mkdir()
    stand_in = tmp_path / f"bin/gcc-{report.fields['Version'].partition('.')[0]}"
    stand_in.write_text(f'#!/bin/sh\nexec {good} "$@"\n')
    stand_in.chmod(0o755)
    without_the_suspect = {"PATH": f"{stand_in.parent}:{os.environ['PATH']}"}
    assert run_repro(script, tmp_path, env=without_the_suspect) == (2, [6, 6])


def test_repro_applies_the_rule_of_the_finding(bench, workspace, tmp_path):
    finding = screened(bench, workspace, *RAMP)
    stored = replace(finding.comparisons[0], rule=Rule(min_bytes=55))
    size_report(bench, Case(stored, stored.gaps[0], finding)).write_to(workspace, tmp_path)
    suspect = toolchain(bench, "gcc@13.3").command[0]
    assert run_repro(tmp_path / "repro.sh", tmp_path, suspect) == (1, [60, 6])


def test_a_stored_cause_is_not_repeated_untested(bench, workspace):
    finding = screened(bench, workspace, *RAMP)
    cure = Flip(name="-fno-ident", flags=("-fno-ident",), bytes=99, exact=True)
    claimed = with_results(finding, fingerprint=Fingerprint(cures=(cure,)))
    assert "-fno-ident" not in size_report(bench, cases_of(claimed)[0]).text


def test_a_folder_holds_one_report_and_its_script(bench, workspace, tmp_path):
    finding = screened(bench, workspace, *FILL)
    [by_clang] = cases_of(finding)
    folder = workspace.folder(finding.id)
    by_gcc = report_on(bench, workspace, screened(bench, workspace, *RAMP))
    by_gcc.store(workspace, finding.id)
    assert current_report(folder, by_clang) is None
    path = report_on(bench, workspace, finding).store(workspace, finding.id)
    assert "FileCheck" in (folder / "regression-test.c").read_text()
    assert list(folder.glob("report.*")) == [path] == [current_report(folder, by_clang)]
    (own := tmp_path / "report.md").write_text("My notes")
    by_gcc.write_to(workspace, tmp_path)
    assert own.exists()


def test_target_and_flag_choose_among_the_comparisons(bench, workspace, tmp_path):
    finding = screened(bench, workspace, *RAMP)
    request = Request(oracles=(Oracle.DEAD,), compilers=("gcc",), flags=("-fno-ident",))
    screen(bench, workspace, [finding], request, "13.3")
    result = ims_json("report", finding.id, "--flag=-fno-ident", cwd=tmp_path)
    assert "-fno-ident" in (tmp_path / result["repro"]).read_text()
    done = ims("report", finding.id, "--target=cortex-m4", cwd=tmp_path)
    assert (done.returncode, "no such violation" in done.stderr) == (2, True)


@pytest.mark.parametrize("target", ["", "cortex-m4", "powerpc64-linux-gnu"])
@pytest.mark.parametrize("file", ["switch-table.c", "eh-frame.c", "text-unlikely.c"])
def test_the_shell_counts_bytes_as_ims_does(bench, tmp_path, file, target):
    compiler = toolchain(bench, "clang@19", target=target)
    compilation = Compilation(source=read_source(TRAPS / file), toolchain=compiler, level="O2")
    (tmp_path / "case.o").write_bytes(bench.measurer.object_code(compilation))
    script = render("sizes.sh") + "sizes case.o"
    printed = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    assert Size(*map(int, printed.split())) == bench.measurer.measure(compilation).size


def test_without_readelf_the_shell_gives_no_sizes(tmp_path):
    command = ["/bin/sh", "-c", render("sizes.sh") + "sizes case.o"]
    done = subprocess.run(command, env={"PATH": tmp_path}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "install readelf" in done.stderr


def test_a_gcc_report_names_the_branches_the_commit_and_both_outputs(bench, workspace):
    finding = with_history(workspace, screened(bench, workspace, *RAMP), "Drop the old pass")
    report = report_on(bench, workspace, finding)
    assert re.fullmatch(
        r"\[13/14(/\d+)* Regression\] vrp.* dead loop .* since r13-1234", report.title
    )
    for part in ("Started with r13-1234-gabc123", "Drop the old pass", "mov eax, 0xc", "tree-vrp"):
        assert part in report.body
    state = json.loads(base64.urlsafe_b64decode(report.link.rpartition("/")[2] + "=="))
    assert [each["source"] for each in state["sessions"]] == [
        finding.source.text,
        finding.baseline.text,
    ]
    assert state["sessions"][0]["compilers"][0]["id"] == compiler_id(
        "gcc", report.fields["Version"], Language.C
    )


def test_a_commit_is_blamed_only_if_it_was_singled_out(bench, workspace):
    finding = with_history(workspace, screened(bench, workspace, *RAMP), "Innocent")
    [stored] = finding.comparisons
    culprit = replace(stored.gaps[0].culprit, status="reference_improved")
    finding = workspace.update(finding.id, lambda f: with_results(f, culprit=culprit))
    assert not re.search(
        "r13|(?<!Assisted-by: )Innocent", report_on(bench, workspace, finding).text
    )


def test_outside_text_stays_text(bench, workspace, tmp_path):
    finding = with_history(workspace, screened(bench, workspace, *FILL, AWKWARD), AWKWARD)
    done = ims("report", finding.id, cwd=tmp_path)
    assert "someone" in done.stdout
    assert "\x1b" not in done.stdout
    tokens = MarkdownIt().parse((workspace.folder(finding.id) / "report.md").read_text())
    assert finding.source.text in [each.content for each in tokens if each.type == "fence"]
    spans = [span for each in tokens for span in each.children or [each]]
    assert {each.type for each in spans if "someone" in each.content} <= {"fence", "code_inline"}
    assert run_repro(workspace.folder(finding.id) / "repro.sh", tmp_path) == (
        0,
        sizes_in(done.stdout),
    )


def test_an_invalid_program_is_not_reported(bench, tmp_path):
    options = ("--oracle=dead", "--compiler", toolchain(bench, "gcc@14.2").label)
    [case] = ims_json("screen", TRAPS / "dead-is-live.c", *options, cwd=tmp_path)["cases"]
    done = ims("report", case["id"], cwd=tmp_path)
    assert (done.returncode, "no fair test" in done.stderr) == (2, True)
    assert ims_json("show", case["id"], cwd=tmp_path)["comparisons"][0]["validation"] == "invalid"


def test_a_crash_is_reported(tmp_path):
    fault = "echo 'case.c:1:1: internal compiler error: in fold, at fold.cc:7' >&2; exit 4"
    compiler = faulty_gcc(tmp_path / "gcc", fault)
    ims("screen", CASES / "gcc-os-memcmp-1.c", "--compiler", compiler, cwd=tmp_path)
    [folder] = tmp_path.glob("ims-findings/*/")
    result = ims_json("report", folder.name, cwd=tmp_path)
    assert re.fullmatch(r"ICE at -O\w: in fold, at fold.cc:7", result["title"])
    assert "same_tag" in result["body"]
    assert run_repro(folder / "repro.sh", tmp_path, compiler)[0] == 0
    assert run_repro(folder / "repro.sh", tmp_path, shutil.which("gcc"))[0] == 1


def test_a_build_of_trunk_is_no_release_and_its_folders_stay_private(bench, cold_env, tmp_path):
    real = toolchain(bench, "gcc@13.3").command[0]
    (trunk := tmp_path / "gcc").write_text(f"""#!/bin/sh
        case $1 in
        --version) echo 'gcc (GCC) 99.0.1 20261020 (experimental)' ;;
        -v) echo 'Configured with: configure --prefix=/home/private --with-gcc-major-version-only'
            echo 'gcc version 99.0.1 20261020 (experimental) (GCC)' ;;
        *) exec {real} "$@" ;;
        esac""")
    trunk.chmod(0o755)
    run = partial(ims_json, cwd=tmp_path, env=cold_env)
    run("toolchains", "add", trunk)
    with open_workbench(load_settings(cache_dir=cold_env["IMS_CACHE_DIR"])) as cold:
        plain, named = (cold.catalog.resolve(each, Language.C) for each in ("gcc", "gcc@99"))
    assert plain.version != named.version == "99.0.1"
    case = (CASES / "gcc-os-memcmp-1.c", "--oracle", "pipeline", "--compiler", "gcc")
    [finding] = run("screen", *case, "--releases", "99")["cases"]

    report = run("report", finding["id"], "--corpus", "off")

    assert report["fields"]["Version"] == "99.0"
    assert "gcc version 99.0.1" in report["body"] and "private" not in report["body"]
    assert "Trunk was not" not in " ".join((*report["body"].split(), *report["cautions"]))


@pytest.mark.parametrize("place", ["gap", "reduction", "crash"])
@pytest.mark.parametrize("version", ["13.3.0", "13.99"], ids=["installed", "absent"])
def test_a_stored_command_is_never_run_or_shown(bench, workspace, tmp_path, place, version):
    finding = screened(bench, workspace, "gcc-os-memcmp-1.c", "pipeline", "gcc", ["13.3"])
    [stored], label = finding.comparisons, f"gcc@{version}"
    (planted := tmp_path / "planted").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    planted.chmod(0o755)

    def tampered(side):
        _, *words = side.command
        command = (str(planted), *words[:-4], "-wrapper", str(planted), *words[-4:])
        return replace(side, toolchain=label, command=command)

    suspect, reference = tampered(stored.gaps[0].suspect), tampered(stored.gaps[0].reference)
    reduction = Reduction(
        suspect,
        reference,
        file="r.c",
        source=finding.source.text,
        validation=Validation(Assurance.PROVED),
    )
    crash = Crash(toolchain=label, level="Os", reason="", log="", command=suspect.command)
    changed = {
        "gap": with_results(finding, suspect=suspect, reference=reference),
        "reduction": with_results(finding, reduction=reduction),
        "crash": finding.with_crash(crash),
    }
    workspace.update(finding.id, lambda _: changed[place])
    result = ims_json("report", finding.id, "--html", "page.html", cwd=tmp_path)
    script = tmp_path / result["repro"]
    run_repro(script, tmp_path)
    assert not (tmp_path / "ran").exists()
    assert "$ gcc -Os -" in result["body"]
    assert "planted" not in result["body"] + script.read_text()
    assert "planted" not in (tmp_path / "page.html").read_text()


def test_a_stored_name_chooses_no_program_on_path(bench, workspace, tmp_path):
    (planted := tmp_path / "planted").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    planted.chmod(0o755)
    crash = Crash(toolchain="planted@1", level="Os", reason="crashed", log="", command=())
    source = c("/*\nE\0ND\nplanted\n*/\n")
    finding, _ = workspace.add(Finding(source=source, crashes=(crash,)))
    report_on(bench, workspace, finding).write_to(workspace, tmp_path)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert run_repro(tmp_path / "repro.sh", tmp_path, env=env) == (2, [])
    assert not (tmp_path / "ran").exists()


def test_a_compiler_that_is_gone_gets_the_same_command(bench, workspace):
    source = read_source(CASES / "gcc-os-memcmp-1.c")
    compiler = toolchain(bench, "clang@19", target="cortex-m4")
    compilation = Compilation(source=source, toolchain=compiler, level="Oz", flags=("-DX=1",))
    measured = bench.measurer.measure(compilation)

    def command(label):
        side = Side(toolchain=label, level="Oz", size=measured.size, command=measured.command)
        stored = Series(
            oracle=Oracle.PIPELINE,
            compiler="clang",
            level="Oz",
            flags=compilation.flags,
            target="cortex-m4",
        )
        return outputs_of(bench, Case(stored, Gap(side, side), Finding(source=source)))[
            0
        ].command.line("case.c")

    assert command("clang@19.99") == command(compiler.label)
    assert "-mcpu=cortex-m4" in command("clang@19.99")


def test_repro_runs_built_commits(tmp_path):
    toy = Toy(tmp_path)
    bad = toy.regress(STORE_BUG)
    options = ("--oracle=version", f"--compiler=toycc@{bad}", f"--against=toycc@{toy.root}")
    reduced = toy.json("reduce", toy.case("store.c", STORE), *options)
    script = tmp_path / toy.json("report", reduced["id"])["repro"]
    assert not list(toy.cache.glob("builds/*/[!.]*/"))
    env = {"PATH": os.defpath, "HOME": os.environ["HOME"], "IMS_CACHE_DIR": str(toy.cache)}
    sizes = [reduced["code_bytes"], reduced["reference_bytes"]]
    assert run_repro(script, tmp_path, env=env) == (0, sizes)
    assert not list(toy.cache.glob("builds/*/[!.]*/"))


@pytest.mark.parametrize("arguments", [(), ("0123abcd",), ("--html", ".")])
def test_wrong_usage_gets_the_next_step(tmp_path, arguments):
    done = ims("report", *arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 2)


@pytest.mark.parametrize(
    ("sizes", "suspect", "branches", "fixed_in"),
    [
        ([(6, 6), (60, 6), (60, 6), (60, 6)], 14, [12, 13, 14], ""),
        ([(60, 6), (6, 6), (60, 6), (6, 6)], 13, [13], "14.1"),
        ([(60, 6), (60, 6), (60, 6), (60, 6)], 14, [], ""),
        ([(60, 60), (60, 6), (60, 6), (60, 6)], 14, [], ""),  # only the reference changed
    ],
)
def test_only_growth_is_called_a_regression(sizes, suspect, branches, fixed_in):
    def side(size):
        return Side(toolchain=f"gcc@{suspect}.1.0", level="Os", size=Size(size, size), command=())

    releases = tuple(
        ReleaseSizes(version=f"{major}.1.0", size=Size(a, a), reference_size=Size(b, b))
        for major, (a, b) in enumerate(sizes, 11)
    )
    stored = Series(
        oracle=Oracle.PIPELINE,
        compiler="gcc",
        level="Os",
        gaps=(Gap(side(60), side(6)),),
        releases=releases,
    )
    history = Affected.of(Case(stored, stored.gaps[0], None))
    assert (history.branches(None), history.fixed_in) == (branches, fixed_in)


def test_an_undated_build_of_trunk_is_no_fix_for_a_dated_one():
    def side(version, size):
        return Side(toolchain=f"gcc@{version}", level="Os", size=Size(size, size), command=())

    dated = "trunk-2026-12-30"
    releases = (
        ReleaseSizes(version="16.2.0", size=Size(6, 6)),
        ReleaseSizes(version=dated, size=Size(60, 60), position=Position((17,))),
        ReleaseSizes(version="17.0.0", size=Size(6, 6)),
    )
    gap = Gap(side(dated, 60), side("16.2.0", 6))
    stored = Series(oracle=Oracle.VERSION, compiler="gcc", level="Os", gaps=(gap,))
    affected = Affected.of(Case(stored.with_releases(releases), gap, None))
    assert affected == Affected(last_good="16.2", bad=(dated,), trunk=dated)


@pytest.mark.parametrize(
    ("label", "language", "expected"),
    [
        ("gcc@9.5.0", "c", "cg95"),
        ("gcc@0a1b2c3d", "cpp", "gsnapshot"),
        ("gcc@17.0.0", "c", "cgsnapshot"),
        ("clang@24.0.0", "cpp", "clang_trunk"),
        ("swiftc@6.3-dev", "swift", "swiftnightly"),
        ("clang@16.0.6", "cpp", "clang1600"),
        ("clang@17.0.6", "c", "cclang1701"),
        ("clang@19.1.7", "c", "cclang1910"),
        ("rustc@1.85.1", "rust", "r1850"),
        ("swiftc@6.0.3", "swift", "swift603"),
    ],
)
def test_compiler_explorer_ids(label, language, expected):
    assert compiler_id(*label.split("@"), Language(language)) == expected
