"""Groups are weighed on real code, and known causes are recognized, by experiment."""

from dataclasses import replace

import pytest

from ims.explain.upstream import known_cause_of
from ims.findings.case import best_case
from ims.findings.finding import Origin, Reduction, Step
from ims.findings.weight import Impact, KnownCause, RealFunction, Weight
from ims.findings.workspace import Workspace
from ims.grouping.groups import group_findings, without_guesses
from ims.oracles.plan import Request, make_plan
from ims.values import Language, Oracle, Program, Provenance, Source, Verdict
from tests.grouping.made_up import finding, with_results
from tests.support import ims, ims_json, require_x86_64, toolchain

CLEAR = "void f(int *p) { for (int i = 0; i < 40; i++) p[i] = 0; }\n"
EMPTY_LOOP = "#[no_mangle]\npub fn f() { for _ in 0..=500 {} }\n"


def known(
    bench, text, compiler, language=Language.C, oracle=Oracle.PIPELINE, baseline=None, **more
):
    require_x86_64()
    toolchain(bench, compiler, language)
    regression, cure = more.pop("regression", False), more.pop("cure", ())
    plan = make_plan(bench, language, Request(oracles=(oracle,), compilers=(compiler,), **more))
    program = Program(Source(text, language), baseline and Source(baseline, language))
    violation = plan.experiments(program)[0].judge(bench.measurer.measure)
    assert violation.verdict is Verdict.BAD
    cause = known_cause_of(bench, violation, is_regression=regression, cure=cure)
    return cause and cause.url.rpartition("/")[2]


@pytest.mark.parametrize("compiler", ["clang@18", "clang@19"])
def test_an_unrotated_loop_is_known_but_explains_no_regression(bench, compiler):
    assert known(bench, CLEAR, compiler) == "104673"
    assert known(bench, CLEAR, compiler, regression=True) is None


def test_what_a_pass_that_is_off_by_default_would_do_is_known(bench):
    text = """void e(int), h(int);
    void f(int a, int b, int c, int *p) {
        if (a) { *p = 1; e(b / c + 77777); } else { p[5] = b; h(b / c + 77777); }
    }"""
    toolchain(bench, "gcc@14.2")
    assert known(bench, text, "clang@19", oracle=Oracle.CROSS, against="gcc@14.2") == "95045"


def test_a_cure_that_is_a_known_cause_needs_no_three_quarters(bench):
    text = "void f(unsigned *p) { p[0] = p[0] * 2 - 3; p[1] = p[1] * 2 - 3; }"
    toolchain(bench, "gcc@14.2")
    sides = {"oracle": Oracle.CROSS, "against": "gcc@14.2"}
    assert known(bench, text, "clang@19", **sides) is None
    assert known(bench, text, "clang@19", cure=["-fno-slp-vectorize"], **sides) == "153376"


def test_a_loop_alone_is_no_proof_of_a_known_cause(bench):
    text = "int f(unsigned *a) { int r = 0; while (*a) r += __builtin_popcount(*a++); return r; }"
    toolchain(bench, "gcc@14.2")
    assert known(bench, text, "clang@19", oracle=Oracle.CROSS, against="gcc@14.2") is None


def test_an_inclusive_range_is_known_where_a_half_open_one_has_no_gap(bench):
    baseline = "#[no_mangle]\npub fn f() {}\n"
    options = {"oracle": Oracle.DEAD, "baseline": baseline, "level": "O3"}
    assert known(bench, EMPTY_LOOP, "rustc@1.85", Language.RUST, **options) == "123845"


SWAP = "void %s(unsigned *p) { unsigned t = p[0]; p[0] = p[1]; p[1] = t; }\n"
OTHER = "int other(int a) { return a * 77 + 3; }\n"
# Vectorized, the constants move into a table.
BUMP = "void bump(int *p) { p[0] += 1; p[1] += 2; }\n"


@pytest.fixture
def weigh(bench, tmp_path):
    """Of a swap, which -ftree-slp-vectorize cures, and of a loop that clang does not rotate."""
    require_x86_64()
    for name, text, compiler in (("swap.c", SWAP % "f", "gcc@14.2"), ("loop.c", CLEAR, "clang@19")):
        toolchain(bench, compiler)
        (tmp_path / name).write_text(text)
        release = ("--compiler", compiler.split("@")[0], "--releases", compiler.split("@")[1])
        ims_json("screen", name, *release, "--oracle", "pipeline", cwd=tmp_path)
    (tmp_path / "lib").mkdir()

    def weigh(text, corpus="lib"):
        (tmp_path / "lib/a.c").write_text(text)
        return ims_json("group", "--corpus", corpus, cwd=tmp_path)["groups"]

    return weigh


def test_a_cure_is_weighed_on_the_corpus_and_a_known_cause_ranks_last(weigh, tmp_path):
    swap, loop = weigh("", corpus="off")
    assert (swap["impact"], swap["known"]) == (None, None)
    assert loop["gap_bytes"] >= swap["gap_bytes"] and loop["known"]["url"].endswith("/104673")

    impact = weigh(SWAP % "left" + OTHER + SWAP.replace("p[1]", "p[-1]") % "right")[0]["impact"]
    assert impact["good"] == "-ftree-slp-vectorize" and sorted(impact["functions"]) == [
        "left",
        "right",
    ]
    gaps = [each["bad_bytes"] - each["good_bytes"] for each in impact["examples"]]
    assert impact["corpus_bytes"] > impact["saved_bytes"] == sum(gaps) > 0
    assert weigh("", corpus="off")[0]["impact"] == impact

    impact = weigh(OTHER + BUMP)[0]["impact"]
    assert impact["saved_bytes"] < 0 and impact["functions"] == []
    cost = f"-ftree-slp-vectorize costs {-impact['saved_bytes']} of {impact['corpus_bytes']} bytes"
    assert cost in ims("group", cwd=tmp_path).stdout


def test_a_reduced_case_is_weighed_by_the_program_that_is_reported(bench, tmp_path):
    """The known cause is under three quarters of the gap, until the rest is reduced away."""
    require_x86_64()
    toolchain(bench, "gcc@14.2"), toolchain(bench, "clang@19")
    (tmp_path / "two.c").write_text(BUMP + "int ones(unsigned a) { return __builtin_popcount(a); }")
    sides = ("--compiler", "clang@19", "--against", "gcc@14.2", "--oracle", "cross")
    ims_json("screen", "two.c", *sides, cwd=tmp_path)
    workspace = Workspace(tmp_path / "ims-findings")
    [before] = ims_json("group", "--corpus", "off", cwd=tmp_path)["groups"]
    case = best_case(*workspace.findings())
    reduction = Reduction(
        case.gap.suspect,
        case.gap.reference,
        file="reduced.c",
        source=BUMP,
        validation=case.series.validation,
    )
    workspace.update_case(case, lambda gap: replace(gap, reduction=reduction))
    [after] = ims_json("group", "--corpus", "off", cwd=tmp_path)["groups"]
    assert before["known"] is None and after["known"]["url"].endswith("/153376")


def test_a_real_function_outranks_a_larger_gap_in_a_mutant_of_one():
    credit = (Provenance(project="p", file="a.c", function="f", licence="MIT"),)
    cut = Origin(model="", strategy="guided", seed="", steps=(), provenance=credit)
    findings = [
        replace(finding("real", cures="a", gap=8), origin=cut),
        replace(finding("bred", cures="b", gap=90), origin=replace(cut, steps=(Step("add", ""),))),
    ]
    ranked = without_guesses(group_findings(findings))
    assert [each.representative.finding for each in ranked] == findings


def test_real_code_outranks_a_large_gap_and_a_trade_off_follows_no_evidence():
    def weighed(name, cure, saved=None, gap=30, known=None):
        function = RealFunction(Provenance(project="p", file="a.c", licence="MIT"), 20, 10)
        impact = saved and Impact(
            by="cure",
            bad="gcc",
            good=cure,
            projects=("p",),
            corpus_bytes=9000,
            saved_bytes=saved,
            shown_by=(function,),
        )
        weight = Weight(question="", corpus="", impact=impact, known=known)
        return with_results(finding(name, cures=cure, gap=gap), weight=weight)

    findings = [
        weighed("much", "c", saved=500, gap=8),
        weighed("little", "p", saved=20),
        weighed("unweighed", "q", gap=200),
        weighed("trade", "r", saved=-1000, gap=400),
        weighed("known", "s", saved=5000, known=KnownCause("old", "https://bugs.example/1")),
    ]
    ranked = without_guesses(group_findings(findings))
    assert [each.representative.finding for each in ranked] == findings
