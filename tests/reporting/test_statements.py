"""What a report says is so: its commands, its test, its title and its disclosure."""

import re
import shlex
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import unquote_plus

import pytest

from ims.config import load_settings
from ims.findings.finding import Crash, Finding, Origin, Quotation, Step
from ims.oracles.plan import Request
from ims.reporting.outputs import rerun, with_assembly
from ims.reporting.report import report_on
from ims.reporting.symptoms import construct_of, plain_name, symptom_of
from ims.screening.screen import screen
from ims.syntax.reading import baseline_beside, read_source
from ims.toolchains.toolchain import Compilation
from ims.values import Oracle, Provenance, Source
from ims.workbench import open_workbench
from tests.reporting.maintainer import COMMAND, DIRECTIVES, Maintainer
from tests.reporting.samples import screened
from tests.support import CASES, DATA, ROOT, Agreeable, c, ims_json, require_x86_64, toolchain

EXPLAIN = DATA / "explain"
EXAMPLES = ROOT / "examples/findings"
slow = pytest.mark.slow  # these need the newest releases


def reported(bench, workspace, source, oracle, compiler, releases, also="", **request):
    """As on a machine that has, of that compiler, only `releases` and `also`."""
    require_x86_64()
    baseline = None
    if not isinstance(source, Source):
        source, baseline = read_source(source), baseline_beside(source)
    names = (f"{compiler}@{each}" for each in (*releases.split(","), *also.split()))
    versions = {toolchain(bench, name, source.language).version for name in names}
    everything = bench.catalog.installed

    def installed(name, *more):
        return [
            each for each in everything(name, *more) if name != compiler or each.version in versions
        ]

    finding = Finding(source=source, baseline=baseline and read_source(baseline))
    asked = Request(oracles=(Oracle(oracle),), compilers=(compiler,), **request)
    [screened] = screen(bench, workspace, [finding], asked, releases).files
    wanted = Request(function=request.get("function", ""))
    with patch.object(bench.catalog, "installed", installed):
        return report_on(bench, workspace, screened.finding, wanted)


def checked(bench, workspace, folder, report):
    """Runs all that the report shows, and gives its text on one line."""
    maintainer = Maintainer(bench, folder)
    assert maintainer.check(report.body) > 2
    test = report.test_beside(report.write_to(workspace, folder / "out"))
    assert maintainer.verdicts(report.body, test) == (False, True)
    assert DIRECTIVES.findall(report.body) == DIRECTIVES.findall(test.read_text())
    return " ".join(report.body.split())


def examples():
    reports = (each for each in EXAMPLES.iterdir() if each.suffix in (".md", ".txt"))
    return sorted(each.name for each in reports if each.stem != "README")


def test_each_example_has_a_report():
    programs = {each.name.partition(".")[0] for each in EXAMPLES.iterdir()} - {"README"}
    assert programs == {each.partition(".")[0] for each in examples()} != set()


@slow
@pytest.mark.parametrize("name", examples())
def test_every_command_of_an_example_gives_what_its_report_says(bench, tmp_path, name):
    require_x86_64()
    assert Maintainer(bench, tmp_path).check((EXAMPLES / name).read_text(), releases=False) >= 2


@slow
@pytest.mark.parametrize("name", examples())
def test_so_does_a_new_report_on_an_example(bench, tmp_path, name):
    require_x86_64()
    pattern = rf"(?m)^ims check ({re.escape(name.partition('.')[0])}\..*)"
    [line] = re.findall(pattern, (EXAMPLES / "README.md").read_text())
    file, *options = shlex.split(line, comments=True)
    release = re.search(r"--compiler[ =]\w+@(\S+)", line)[1]
    screen = ("screen", EXAMPLES / file, *options, "--releases", release, "--yes")
    [case] = ims_json(*screen, cwd=tmp_path)["cases"]
    result = ims_json("report", case["id"], cwd=tmp_path)
    assert Maintainer(bench, tmp_path).check(result["body"]) > 2
    assert result["test"] and DIRECTIVES.search(result["body"])


@pytest.mark.parametrize(
    ("newest", "at_os", "at_o2", "tag"),
    [("14.2", 41, 43, "13/14"), pytest.param("16.2", 37, 41, "13/16", marks=slow)],
)
def test_a_regression_is_reported_on_the_newest_release_and_at_o2(
    bench, workspace, tmp_path, newest, at_os, at_o2, tag
):
    case = (EXPLAIN / "also-at-O2.c", "version", "gcc", "12.4,13.3")
    report = reported(bench, workspace, *case, also=newest)
    text = checked(bench, workspace, tmp_path, report)
    assert report.fields["Known to fail"] == f"13.3.0, {newest}.0"
    assert report.title.startswith(f"[{tag} Regression] ")
    assert report.title.endswith(f"({at_os} bytes, up from 3; also at -O2)")
    assert f"GCC {newest} keeps a loop" in text and "$ gcc -Os -c case.c" in text
    assert f"-O2 is affected too: {at_o2} bytes instead of 3." in text
    assert "After evrp in GCC 12.4" in text and f"After evrp in GCC {newest}" in text


def test_a_regression_is_not_described_by_what_was_missed_before_it(bench, workspace, tmp_path):
    toolchain(bench, "clang@19")
    always = 'int same(char *p) { return __builtin_memcmp(p, "abcd", 4) == 0; }\n'
    source = c((CASES / "gcc-xor-phi-range-1.c").read_text() + always)
    report = reported(bench, workspace, source, "cross", "gcc", "12.4,13.3", against="clang@19")
    assert "call memcmp" in report.body
    assert "Regression]" in report.title and "memcmp" not in report.title
    text = checked(bench, workspace, tmp_path, report)
    assert "fails it, and GCC 12.4 passes it" in text and "GCC 12.4 -Oz:" in text
    before = re.search(r"# GCC 12.4 (\d+) bytes", text)[1]
    assert f"bytes, up from {before}" in report.title and f"GCC 12.4 needs {before}." in text


@slow
def test_a_change_that_keeps_errno_is_possibly_deliberate(bench, workspace, tmp_path):
    report = reported(bench, workspace, EXPLAIN / "pow-errno.c", "version", "gcc", "15.2,16.2")
    text = checked(bench, workspace, tmp_path, report)
    assert report.is_deliberate and "possibly deliberate" in report.title
    assert "with -fno-math-errno, which changes what the program means, it is 5 bytes" in text
    assert "on purpose, https://gcc.gnu.org/bugzilla/show_bug.cgi?id=123826" in text
    assert not re.search("Regression|regressed|[Ww]orkaround", report.text)


@slow
def test_a_switch_that_counts_zeros_is_blamed_on_simplifycfg(bench, workspace, tmp_path):
    case = (EXPLAIN / "switch-on-powers.c", "version", "clang", "21,22")
    report = reported(bench, workspace, *case, target="cortex-m4")
    text = checked(bench, workspace, tmp_path, report)
    assert re.match(r"Regressed after 21\S+ simplifycfg makes a switch .* clz", report.title)
    assert "(50 bytes, up from 36" in report.title and "@llvm.cttz" in text and "case.ll" in text
    assert not re.search("(?i)early-?cse|loop", report.title + text.partition("`case.c`")[0])


@slow
def test_a_pass_without_which_the_code_is_wrong_is_not_named(bench, workspace, tmp_path):
    """Without lcssa, clang 23 drops the function's body."""
    report = reported(bench, workspace, CASES / "llvm-dead-loop-iv-2.c", "dead", "clang", "23")
    assert "lcssa" not in checked(bench, workspace, tmp_path, report)


SWAP = "void %s(unsigned *p) { unsigned t = p[0]; p[0] = p[1]; p[1] = t; }\n"


@pytest.mark.parametrize(
    ("real_code", "says"),
    [
        ("", "A workaround for this program, not tried on real code, is -ftree-slp-vectorize"),
        (SWAP % "left", r"Workaround: -ftree-slp-vectorize .* less with .* \d+ -> \d+ left in lib"),
        (  # vectorized, the constants move into a table
            "void bump(int *p) { p[0] += 1; p[1] += 2; }\n",
            r"is a trade-off: it makes real code larger.* \d+ bytes more with .* No function",
        ),
    ],
    ids=["no corpus", "saves", "costs"],
)
def test_a_workaround_comes_with_its_effect_on_real_code(workspace, tmp_path, real_code, says):
    (library := tmp_path / "lib").mkdir()
    (library / "a.c").write_text(real_code)
    settings = load_settings(corpus=str(library) if real_code else "off")
    with open_workbench(settings, Agreeable()) as bench:
        report = reported(bench, workspace, c(SWAP % "f"), "pipeline", "gcc", "14.2")
        text = checked(bench, workspace, tmp_path, report)
    assert re.search(says, text) and text.count("orkaround") + text.count("trade-off") == 1


def test_a_regression_without_a_cure_names_the_real_functions_that_share_it(workspace, tmp_path):
    source = (EXPLAIN / "also-at-O2.c").read_text()
    (library := tmp_path / "lib").mkdir()
    (library / "a.c").write_text(source.replace("f(", "real(") + "int other(int a) { return a; }\n")
    alike = source.replace("f(", "alike(")  # the same two outputs, but no pass is to blame
    (library / "b.c").write_text(
        f"#if __GNUC__ > 12\n{alike}#else\nint alike(void) {{ return 0; }}\n#endif\n"
    )
    with open_workbench(load_settings(corpus=str(library)), Agreeable()) as bench:
        report = reported(bench, workspace, c(source), "version", "gcc", "12.4,13.3")
    text = " ".join(report.body.split())
    assert re.search(r"One function shrinks with GCC 12.4 .*: 41 -> 3 real in lib, a.c", text)


@slow
def test_an_extra_move_alone_is_no_sign_of_the_same_cause(workspace, tmp_path):
    (library := tmp_path / "lib").mkdir()
    (library / "a.c").write_text("void f(volatile int *p) { *p = 1; if (__GNUC__ > 15) *p = 2; }")
    source = c("void f(int *p) { __builtin_memset(p, 0, 64); }")
    with open_workbench(load_settings(corpus=str(library)), Agreeable()) as bench:
        report = reported(bench, workspace, source, "version", "gcc", "15.3,16.2")
    assert report.impact.corpus_bytes and not report.impact.shown_by


def test_a_cure_without_a_pass_is_in_the_title_and_the_search(bench, workspace):
    case = (CASES / "rust-chain-2.rs", "version", "rustc", "1.81,1.83")
    report = reported(bench, workspace, *case, also="1.90")
    assert re.match(r"Regressed after 1.81: .* setcc .*-x86-br-merging\S+ avoids", report.title)
    assert re.search(r"issue x86-br-merging[a-z-]+ setcc$", unquote_plus(report.searches[0]))


def test_a_title_tells_of_a_later_release_without_the_gap(bench, workspace):
    case = (CASES / "gcc-xor-phi-range-1.c", "version", "gcc", "12.4,13.3")
    assert reported(bench, workspace, *case, also="14.2").title.endswith("; gone in 14.2)")


@pytest.mark.parametrize(
    ("body", "is_vector"),
    [
        ("*p = a != 0 ? -__builtin_fabsf(b) : b;", False),
        ("*p = __builtin_copysignf(a, b) + (q != 0);", False),
        ("for (int i = 0; i < 4; i++) p[i] += q[i];", True),
    ],
)
@pytest.mark.parametrize("target", ["", "aarch64-linux-gnu"])
def test_scalar_floating_point_is_not_called_vector_code(bench, body, is_vector, target):
    require_x86_64()
    clang = toolchain(bench, "clang@19", target=target)

    def output(body):
        source = c(f"void f(float *restrict p, float *q, float a, float b) {{ {body} }}")
        compilation = Compilation(source=source, toolchain=clang, level="O2")
        blank = SimpleNamespace(is_baseline=False, function="", tag="", toolchain="")
        return with_assembly(bench, rerun(bench, blank, compilation))

    assert (symptom_of(output(body), output("")).text == "vector instructions") == is_vector


def test_a_known_cause_is_linked(bench, workspace):
    source = c("void f(int *p) { for (int i = 0; i < 40; i++) p[i] = 0; }\n")
    report = reported(bench, workspace, source, "pipeline", "clang", "19")
    assert report.known.url.endswith("/104673") and report.known.url in report.body
    assert any(report.known.url in each for each in report.cautions)


def test_a_gap_that_a_relaxed_rule_closes_is_possibly_deliberate(bench, workspace, tmp_path):
    source = c("double f(void) { return 1.0 / 0.0; }\n")
    toolchain(bench, "clang@19")
    report = reported(bench, workspace, source, "cross", "gcc", "14.2", against="clang@19")
    checked(bench, workspace, tmp_path, report)
    assert report.is_deliberate and "unless -fno-trapping-math" in report.title
    assert any("possibly deliberate" in each for each in report.cautions)


def test_a_rule_that_both_sides_keep_to_makes_no_gap_deliberate(bench, workspace):
    """With -ffinite-loops, nothing is left of either side."""
    collatz = "for (long n = {} + r; n > 1;) n = n % 2 ? 3 * n + 1 : n / 2;"
    text = (EXPLAIN / "also-at-O2.c").read_text().replace("int f(void)", "void f(char a, char b)")
    source = c(text.replace("return r;", collatz.format("a") + collatz.format("b")))
    report = reported(bench, workspace, source, "version", "gcc", "12.4,13.3")
    assert not report.is_deliberate


@slow
def test_different_causes_get_different_titles(bench, workspace, tmp_path):
    titles = set()
    for name, words, component, says in [
        (
            "if-conversion",
            r"if-conversion \(ce1\) .* conditional .* cmov .*18 bytes, up from 14",
            "rtl-optimization",
            "-fno-if-conversion -c case.c -o case.o # GCC 16.2 14 bytes",
        ),
        (
            "bit-fields",
            r"fwprop1 .* bit-field .*72 bytes, up from 64",
            "rtl-optimization",
            "-fno-forward-propagate -c case.c -o case.o # GCC 16.2 64 bytes",
        ),
        (
            "clear-loop",
            r"The back end emits an extra store .*22 bytes, up from 14",
            None,
            "+0x18c]=",  # the store, in the RTL after expand
        ),
    ]:
        report = reported(bench, workspace, EXPLAIN / f"{name}.c", "version", "gcc", "15.2,16.2")
        text = checked(bench, workspace, tmp_path, report)
        assert re.search(words, report.title) and report.fields.get("Component") == component
        assert says in text and not re.search("pro_and_epilogue|sched|peephole", text)
        titles.add(re.sub(r"\d", "", report.title))
    assert len(titles) == 3


@pytest.mark.parametrize(
    ("file", "oracle", "compiler", "releases", "form"),
    [
        ("gcc-vrp-dead-loop-1.c", "dead", "gcc", "12.4,13.3", "dg-final"),
        ("llvm-dead-loop-iv-1.c", "dead", "clang", "19", "RUN: %clang"),
        ("rust-enum-bounds-1.rs", "version", "rustc", "1.85,1.90", "//@ assembly-output"),
        pytest.param("swift-dead-loop-1.swift", "dead", "swiftc", "6.0", "%FileCheck", marks=slow),
    ],
)
def test_a_test_has_its_projects_form(
    bench, workspace, tmp_path, file, oracle, compiler, releases, form
):
    report = reported(bench, workspace, CASES / file, oracle, compiler, releases)
    assert form in checked(bench, workspace, tmp_path, report)


@pytest.mark.parametrize(("compiler", "release"), [("gcc", "14.2"), ("clang", "19")])
def test_a_test_of_an_equivalent_pair_scans_one_function(
    bench, workspace, tmp_path, compiler, release
):
    source = c(
        "int src(unsigned char a) { return (a & 0x30) % 3 == (a & 0x30) / 16 % 3; }\n"
        "int tgt(unsigned char a) { return 1; }\n"
        "unsigned other(unsigned a, unsigned b) { return a % b; }\n"
    )
    pair = {"equivalent": ("src", "tgt")}
    report = reported(bench, workspace, source, "equivalent", compiler, release, **pair)
    assert "the code for tgt would pass it" in checked(bench, workspace, tmp_path, report)
    assert re.search(r"\bsrc\b", report.title) and " tgt " in report.title


def test_a_program_gives_no_orders_to_a_test_runner(bench, workspace, tmp_path):
    orders = "/* { dg-final { exec touch ran } } */\n// RUN: touch ran\n"
    text = (EXPLAIN / "also-at-O2.c").read_text()
    report = reported(bench, workspace, c(orders + text), "version", "gcc", "12.4,13.3")
    assert "touch" not in report.test.text and "r % 2" in report.test.text
    in_code = c(f'const char *s = "RUN: touch ran";\n{text}')
    assert reported(bench, workspace, in_code, "version", "gcc", "12.4,13.3").test is None


def test_only_the_flags_that_matter_are_shown(bench, workspace, tmp_path):
    source = c((EXPLAIN / "also-at-O2.c").read_text().replace("4", "ROUNDS"))
    flags = ("-DROUNDS=4", "-DUNUSED", "--param", "max-unroll-times=8", "-fwrapv", "-Wall")
    report = reported(bench, workspace, source, "version", "gcc", "12.4,13.3", flags=flags)
    checked(bench, workspace, tmp_path, report)
    assert COMMAND.search(report.body)[1] == "gcc -Os -DROUNDS=4 -fwrapv -c case.c -o case.o"
    assert "-DUNUSED" not in report.text and "-DUNUSED" in report.repro


def test_json_names_the_pass_and_the_test(bench, workspace, tmp_path):
    finding = screened(bench, workspace, "gcc-vrp-dead-loop-1.c", "dead", "gcc", ["12.4", "13.3"])
    result = ims_json("report", finding.id, cwd=tmp_path)
    assert "dg-final" in (tmp_path / result["test"]).read_text()
    assert (
        f"-fdisable-tree-{result['pass']}" in result["body"] and result["pass"] in result["title"]
    )
    assert result["fields"]["Component"] == "tree-optimization"
    assert "quicksearch=ALL " + result["pass"].rstrip("12") in unquote_plus(result["searches"][0])
    assert result["possibly_deliberate"] is False


@pytest.mark.parametrize(
    ("case", "label", "policy"),
    [
        (("llvm-dead-loop-iv-1.c", "dead", "clang", ["19"]), ", generated by fuzzer", "LLVM's"),
        (("rust-enum-bounds-1.rs", "version", "rustc", ["1.85", "1.90"]), "", "Rust's"),
    ],
    ids=["clang", "rustc"],
)
def test_a_models_part_is_disclosed(bench, workspace, case, label, policy):
    finding = screened(bench, workspace, *case)
    plain = report_on(bench, workspace, finding)
    piece = Quotation(text="", model="/home/me/models/other.gguf", instruction="")
    origin = Origin(model="tiny", strategy="guided", seed="", steps=(Step("", "", piece),))
    generated = workspace.update(finding.id, lambda each: replace(each, origin=origin))
    report = report_on(bench, workspace, generated)
    assert "model" not in plain.text
    assert report.body.endswith("Assisted-by: `tiny`, `other.gguf`\n")
    assert report.fields["Labels"] == plain.fields["Labels"] + label
    assert policy in report.cautions[-1]


@pytest.mark.parametrize("compiler", ["gcc@14.2.0", "clang@19.1.7"])
def test_real_code_is_credited_and_no_model_is_claimed(bench, workspace, compiler):
    real = Provenance(project="lib", file="a.c", function="f", licence="MIT", authors="its makers")
    origin = Origin(model="", strategy="guided", seed="", steps=(), provenance=(real,))
    crash = Crash(toolchain=compiler, level="Os", reason="crashed", log="", command=())
    finding = Finding(source=c(SWAP % "f"), origin=origin, crashes=(crash,))
    report = report_on(bench, workspace, finding)
    assert "comes from real code:" in report.body and "by its makers; licence: MIT" in report.body
    assert not re.search("model|Assisted|fuzzer", report.text) and not report.cautions


@pytest.mark.parametrize(
    ("weights", "source", "name"),
    [
        ({"loop": 100, "+": 100, "%": 60}, "", "a loop with a remainder"),
        ({"+": 100, "switch": 10}, "", "arithmetic"),
        ({"->": 100}, "struct s { unsigned a : 3; };", "bit-field accesses"),
        ({"memset()": 100, "*": 100}, "", "a call to memset"),
        ({}, "", ""),
    ],
)
def test_the_construct_is_the_rarest_of_those_with_the_excess(weights, source, name):
    assert construct_of(weights, source).text == name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("memset", "memset"),
        ("core::panicking::panic_bounds_check::h0123456789abcdef", "panic_bounds_check"),
        ("std::vector<int, std::allocator<int>>::at(unsigned long) const", "at"),
        ("f.part.0", "f"),
    ],
)
def test_a_symbol_is_named_by_its_last_identifier(symbol, name):
    assert plain_name(symbol) == name
