"""`ims triage`."""

import json
from pathlib import Path

import pytest

from ims.findings.finding import Crash
from tests.bisect.toy import Toy
from tests.reporting.samples import screened
from tests.support import CASES, TRAPS, ims, ims_json, require_x86_64, toolchain

RELEASES = "--releases=12.4,13.3"
RAMP = ("gcc-vrp-dead-loop-1.c", "dead", "gcc", ["12.4", "13.3"])


def test_each_group_gets_a_reduction_and_a_report_once(bench, tmp_path):
    require_x86_64()
    for release in ("12.4", "13.3"):
        toolchain(bench, f"gcc@{release}")
    files = (CASES / "gcc-os-memcmp-1.c", CASES / "gcc-os-memcmp-2.c")
    ims_json("screen", *files, "--compiler=gcc@13.3", "--oracle=pipeline", cwd=tmp_path)
    ims_json(
        "screen", TRAPS / "dead-is-live.c", "--compiler=gcc@13.3", "--oracle=dead", cwd=tmp_path
    )

    first = ims_json("triage", RELEASES, cwd=tmp_path)

    [group] = first["groups"]
    assert (len(group["members"]), len(first["invalid"]), first["problems"]) == (2, 1, [])
    assert group["done"] == ["reduce", "report"]
    assert (tmp_path / group["reduced"]).read_text() in (tmp_path / group["report"]).read_text()
    assert group["id"] in Path(tmp_path, first["html"]).read_text()

    again = ims_json("triage", RELEASES, cwd=tmp_path)
    assert (again["compiles"], again["groups"]) == (0, [group | {"done": []}])


def test_a_reduction_that_ran_out_of_time_goes_on(bench, workspace, tmp_path):
    finding = screened(bench, workspace, *RAMP)
    ims_json("triage", RELEASES, "--time=0.001s", cwd=tmp_path)
    assert "ran out of time" in ims_json("report", finding.id, cwd=tmp_path)["cautions"][0]
    [group] = ims_json("triage", RELEASES, cwd=tmp_path)["groups"]
    assert group["done"] == ["reduce", "report"]


def test_a_crash_comes_before_the_same_programs_gap(bench, workspace, tmp_path):
    finding = screened(bench, workspace, *RAMP)
    suspect = finding.comparisons[0].gaps[0].suspect
    crash = Crash(
        toolchain=suspect.toolchain, level="Os", reason="in fold", log="", command=suspect.command
    )
    workspace.update(finding.id, lambda each: each.with_crash(crash))
    [group] = ims_json("triage", RELEASES, cwd=tmp_path)["groups"]
    assert (tmp_path / group["report"]).read_text().startswith("Title: ICE")


def test_other_targets_are_left_alone(bench, workspace, tmp_path):
    screened(bench, workspace, *RAMP)
    assert ims_json("triage", RELEASES, "--target=cortex-m4", cwd=tmp_path)["groups"] == []


@pytest.fixture
def toy(bench, tmp_path, cold_env):
    """The toy compiler stands in for GCC's history, by running one release and then the next."""
    require_x86_64()
    toy = Toy(tmp_path)
    toy.env |= cold_env
    toy.describe("gcc")
    for release in ("12.4", "13.3"):
        driver = toolchain(bench, f"gcc@{release}").command[0]
        toy.culprit = toy.commit(f"Be {release}", {"src/toycc": f'#!/bin/sh\nexec {driver} "$@"\n'})
        toy.work(2)
        toy.release(f"releases/gcc-{release}.0")
    return toy


def test_a_projects_finding_is_bisected(toy, tmp_path):
    toy.case("ramp.c", (CASES / RAMP[0]).read_text())
    entry = {"directory": str(tmp_path), "file": "ramp.c", "command": "gcc -Os -fwrapv -c ramp.c"}
    toy.case("compile_commands.json", json.dumps([entry]))
    toy.json("screen", "--compile-commands=.", RELEASES)

    result = toy.json("triage", "--bisect", "--time=1s", RELEASES)

    assert result["problems"] == []
    assert f"commit {toy.culprit}" in (tmp_path / result["groups"][0]["report"]).read_text()


def test_a_regression_is_bisected_and_its_commit_reported(toy, tmp_path):
    toy.json("screen", CASES / RAMP[0], "--compiler=gcc", "--oracle=dead", RELEASES)

    result = toy.json("triage", "--bisect", RELEASES)

    [group] = result["groups"]
    assert result["problems"] == []
    report = (tmp_path / group["report"]).read_text()
    assert f"commit {toy.culprit}" in report and "Regression]" in report


def test_bisection_parts_regressions_that_look_the_same(bench, tmp_path, cold_env):
    """Each culprit hands the programs that name it to the next release, so no option parts them."""
    require_x86_64()
    toy = Toy(tmp_path)
    toy.env |= cold_env | {"IMS_UNCONFINED": 1}  # since one wrapper runs two toolchains
    toy.describe("gcc")
    old, new = (toolchain(bench, f"gcc@{each}").command[0] for each in ("12.4", "13.3"))
    driver = f'grep -qsf "${{0%/*}}/../passes" case.c && exec {new} "$@"\nexec {old} "$@"\n'
    toy.commit("Be 12.4", {"src/toycc": f"#!/bin/sh\n{driver}"})
    toy.release("releases/gcc-12.4.0")
    culprits = {name: toy.work(5) and toy.regress(f"bug-{name}") for name in "abc"}
    toy.work(5)
    toy.release("releases/gcc-13.3.0")

    def triaged(*names):
        text = (CASES / RAMP[0]).read_text()
        files = [toy.case(f"{name}.c", f"{text}// bug-{name}\n") for name in names]
        toy.json("screen", *files, "--compiler=gcc", "--oracle=version", RELEASES)
        result = toy.json("triage", "--bisect", "--time=0.001s", RELEASES)
        assert result["problems"] == []
        return toy.json("group")["groups"]

    triaged("a1")
    built = toy.built()
    triaged("a2", "a3")
    assert toy.built() == built
    groups = triaged("b1", "b2", "c1")

    files = {each["evidence"].split()[4].strip(";"): each["members"] for each in groups}
    assert {commit: sorted(m["file"] for m in members) for commit, members in files.items()} == {
        culprits["a"][:12]: ["a1.c", "a2.c", "a3.c"],
        culprits["b"][:12]: ["b1.c", "b2.c"],
        culprits["c"][:12]: ["c1.c"],
    }
    assert sorted(each["certainty"] for each in groups) == ["confirmed", "confirmed", "single"]


def test_a_marked_group_is_left_alone(bench, tmp_path):
    require_x86_64()
    toolchain(bench, "gcc@12.4")
    options = ("--compiler", toolchain(bench, "gcc@13.3").label, "--oracle=pipeline")
    [case] = ims_json("screen", CASES / "gcc-os-memcmp-1.c", *options, cwd=tmp_path)["cases"]
    ims_json("mark", "ignored", case["id"], cwd=tmp_path)
    [group] = ims_json("triage", RELEASES, cwd=tmp_path)["groups"]
    assert (group["done"], group["report"]) == ([], None)


def test_an_empty_workspace_gets_the_next_step(tmp_path):
    done = ims("triage", cwd=tmp_path)
    assert (done.returncode, "ims generate" in done.stderr) == (2, True)


def test_a_second_cause_is_named_and_can_be_reported_by_that_name(bench, tmp_path):
    require_x86_64()
    for name in ("gcc@12.4", "gcc@13.3", "gcc@14.2"):
        toolchain(bench, name)
    in_14 = "int g(int a, int b) { for (int i = 0; i < 4; i++) a = (b < 8) != (a != b); return a; }"
    (tmp_path / "two.c").write_text((CASES / "gcc-vrp-dead-loop-2.c").read_text() + in_14)
    releases = ("--compiler", "gcc", "--releases", "12.4,13.3,14.2", "--oracle", "version")
    ims_json("screen", "two.c", *releases, cwd=tmp_path)
    names = sorted(each["id"] for each in ims_json("group", cwd=tmp_path)["groups"])
    assert names == [names[0], f"{names[0]}:2"]
    main, second = (ims_json("report", each, cwd=tmp_path) for each in names)
    assert main["title"] != second["title"]
    assert f"The program is not reduced. Run: ims reduce {names[1]}" in second["cautions"]
    assert Path(second["file"]).parent == Path(main["file"]).parent / "cause-2"

    ims_json("reduce", names[1], cwd=tmp_path)
    first, reduced = (ims_json("report", f"{names[0]}:{n}", cwd=tmp_path) for n in (1, 2))
    assert first["title"] == main["title"] and len(reduced["body"]) != len(second["body"])
    assert not any("not reduced" in each for each in reduced["cautions"])
