"""A batch must give each program the size that it has alone, whatever its neighbours do."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from ims.measuring import measurer
from ims.measuring.batches import Batch, with_tag
from ims.measuring.measurer import Measurer
from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind, Language, Source
from tests.support import c, faulty_gcc, toolchain

C_PROGRAMS = [
    c("int f(int a) { return a * 7 + 1; }\n"),
    c("int f(int b) { return b * 7 + 1; }\n"),  # the same code, which GCC would fold
    c("int g;\nvoid f(int a) { g = a; }\n"),
    c("long g = 3;\nlong f(long a) { return g += a; }\n"),
    c("struct S { int x, y; };\nint f(struct S *s) { return s->x - s->y; }\n"),
    c("struct S { char x; };\nenum E { A = 4 };\nint f(struct S *s) { return s->x + A; }\n"),
    c("int f(int a) { static const int t[] = {3, 1, 4, 1, 5, 9}; return t[a]; }\n"),
    c('#include <stdio.h>\nvoid f(void) { puts("one"); }\n'),
    c("void emit(int);\nvoid f(int a) { emit(a); emit(a + 1); }\n"),
    c("void emit(char);\nvoid f(int a) { emit(a); }\n"),  # clashes with the one before
]
RUST_PROGRAMS = [
    Source(f"#[no_mangle]\npub fn f(a: {kind}) -> {kind} {{ {body} }}\n", Language.RUST)
    for kind, body in [("u32", "a / 3"), ("u64", "a ^ (a >> 5)"), ("u8", "a.count_ones() as u8")]
]


def compilation_of(compiler, source):
    return Compilation(source=source, toolchain=compiler, level=compiler.kind.size_level)


def kinds_of_failure(estimates):
    failures = {source: each.measurement.failure for source, each in estimates.items()}
    return {source: failure.kind for source, failure in failures.items() if failure}


@pytest.mark.parametrize(
    ("name", "programs"),
    [("gcc@14.2", C_PROGRAMS), ("clang@19", C_PROGRAMS), ("rustc@1.81", RUST_PROGRAMS)],
)
def test_each_program_has_the_size_that_it_has_alone(bench, name, programs):
    like = compilation_of(toolchain(bench, name, programs[0].language), programs[0])
    estimates = Batch(bench.measurer).measure(programs, like)
    alone = {each: bench.measurer.measure(replace(like, source=each)) for each in programs}
    assert {source: each.measurement.size for source, each in estimates.items()} == {
        source: each.size for source, each in alone.items()
    }
    assert all(each.size for each in alone.values())


def test_swift_that_is_too_slow_to_type_check_fails_by_itself(bench):
    nested = "[Int(a) ^ [a, a].reduce(0, &+), a].reduce(0, &+)"  # ill-typed
    slow, plain = (
        Source(f"public func f(_ a: UInt) -> UInt {{ return {value} }}\n", Language.SWIFT)
        for value in (nested, "a")
    )
    like = compilation_of(toolchain(bench, "swiftc", Language.SWIFT), plain)
    estimates = Batch(bench.measurer).measure([slow, plain], like)
    assert kinds_of_failure(estimates) == {slow: FailureKind.ERROR}


def test_a_pragma_changes_no_neighbour(bench):
    unoptimized = c('#pragma GCC optimize "O0"\nint f(int a) { return a; }\n')
    like = compilation_of(toolchain(bench, "gcc@14.2"), C_PROGRAMS[0])
    estimates = Batch(bench.measurer).measure([unoptimized, *C_PROGRAMS[:2]], like)
    assert estimates[like.source].measurement.size == bench.measurer.measure(like).size


def test_a_batch_costs_one_compile_and_errors_one_more(cold_bench, tmp_path, monkeypatch):
    gcc = toolchain(cold_bench, str(faulty_gcc(tmp_path / "gcc", ":")))
    wrong = [c("int f(int a) { return b; }\n"), c("int f(int a) { break; }\n")]
    monkeypatch.setattr(measurer, "run_compiler", compiles := Mock(wraps=measurer.run_compiler))
    estimates = Batch(cold_bench.measurer).measure(
        [wrong[0], *C_PROGRAMS[:7], wrong[1]], compilation_of(gcc, wrong[0])
    )
    assert kinds_of_failure(estimates) == dict.fromkeys(wrong, FailureKind.ERROR)
    assert (len(estimates), compiles.call_count) == (9, 2)


@pytest.mark.parametrize(
    ("fault", "kind"), [("kill -SEGV $$", FailureKind.CRASH), ("sleep 99", FailureKind.TIMEOUT)]
)
def test_a_program_that_crashes_or_hangs_the_compiler_loses_no_other(
    cold_bench, tmp_path, fault, kind
):
    script = faulty_gcc(tmp_path / "gcc", f"grep -q poison case.c && {fault}")
    poison = c("int f(int poison) { return poison; }\n")
    like = compilation_of(toolchain(cold_bench, str(script)), poison)
    estimates = Batch(Measurer(cold_bench.memo, timeout=4)).measure([*C_PROGRAMS[:3], poison], like)
    assert (len(estimates), kinds_of_failure(estimates)) == (4, {poison: kind})


def test_a_warning_of_undefined_behaviour_marks_only_its_program(bench):
    unset = c("int f(int a) { int r; return r + a; }\n")
    like = compilation_of(toolchain(bench, "gcc@14.2"), unset)
    estimates = Batch(bench.measurer).measure([C_PROGRAMS[0], unset, C_PROGRAMS[2]], like)
    assert [source for source, each in estimates.items() if each.is_suspicious] == [unset]


def test_library_functions_and_headers_keep_their_names():
    source = c("#include <string.h>\nint abs(int);\nint string;\nint f(int a) { return abs(a); }")
    assert with_tag(source, 7) == (
        "#include <string.h>\nint abs(int);\nint string_ims7_;\n"
        "int f_ims7_(int a) { return abs(a); }\n"
    )
