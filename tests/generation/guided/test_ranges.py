"""Conditions that never hold: guessed, or learnt by really running programs in the sandbox."""

from dataclasses import replace

import pytest

from ims.execution.sandboxes import find_sandbox
from ims.generation.guided.ranges import false_guards, guessed_guards
from ims.generation.instructions import Edit
from ims.generation.places import Outline, laid_out
from ims.values import Language, Source
from tests.support import c, require, toolchain


def returning(value):
    return c(f"int f(unsigned a) {{\n    int r = {value};\n    return r;\n}}\n")


@pytest.fixture
def conditions(bench):
    require(not isinstance(find_sandbox("auto"), str), "needs a sandbox")

    def conditions(*sources, bench=bench):
        found = false_guards(bench, toolchain(bench, "gcc@14.2"), sources)
        return [{guard.condition for guard in each} for each in found]

    return conditions


def test_bounds_and_bits_that_a_variable_keeps_to(conditions):
    assert conditions(returning("a % 5 * 2"), returning("a"), returning("7")) == [
        {"r < 0", "r > 8", "r & 1"},
        set(),
        set(),
    ]


def test_globals_and_memory_are_made_up_too(conditions):
    source = c("int g;\nvoid f(int *p) {\n    p[1] = (p[0] & 1) + (g & 2);\n}\n")
    assert conditions(source) == [{"p[1] < 0", "p[1] > 3", "p[1] & 4"}]


def test_a_program_that_hangs_or_crashes_has_none_and_harms_no_other(conditions):
    hangs = c("int f(int a) {\n    int r = a & 1;\n    while (r) {}\n    return r;\n}\n")
    calls = c("void emit(int);\nvoid f(int a) {\n    a &= 3;\n    emit(a);\n}\n")
    divides = returning("(a / a + a) % 2 + 1")
    found = conditions(hangs, calls, returning("*(int *)0"), divides)
    assert found == [set(), set(), set(), {"r < 1", "r > 2", "r & 4"}]


def test_a_program_that_cannot_be_called_harms_no_other(conditions):
    by_value = c("struct S { int x; };\nint f(struct S s) {\n    s.x &= 1;\n    return s.x;\n}\n")
    assert conditions(by_value, returning("a % 5 * 2")) == [set(), {"r < 0", "r > 8", "r & 1"}]


def test_nothing_runs_without_a_sandbox(conditions, bench):
    bare = replace(bench, settings=replace(bench.settings, sandbox="none"))
    assert conditions(returning("a % 5"), bench=bare) == [set()]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        (
            Language.CPP,
            "int f(int a) { int r = 0; int n = 0; int k = 1;"
            " for (int i = 0; i < 4; i++) { r += i; }"
            " for (int j = 0; j < a; j++) { n += j; } return r + n + k; }",
        ),
        (
            Language.RUST,
            "pub fn f(a: u32) -> u32 { let mut r = 0; let mut n = 0; let b = a;"
            " for i in 0..4 { r += i; n += b; } return r + n; }",
        ),
        (
            Language.SWIFT,
            "public func f(_ a: Int) -> Int {\nvar r = 0\nvar n = 0\n"
            "for i in 0..<4 {\nr += i\nn += a\n}\nreturn r + n\n}",
        ),
    ],
)
def test_a_bound_is_guessed_for_what_a_loop_computes_from_no_input(language, text):
    source = laid_out(Source(text, language))
    outline = Outline(source.with_text(f"// {'é' * 200}\n\f\n\f\n{source.text}"))
    places = outline.places(Edit.STATEMENT)
    guards = guessed_guards(outline, places)
    assert {each.variable for each in guards} == {"r"}
    assert all("r += i" in places[each.place].before for each in guards)
    assert any(places[each.place].depth for each in guards)
