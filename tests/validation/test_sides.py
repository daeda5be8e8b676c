"""The two sides of a comparison must compile the same text, and their objects behave alike."""

import shutil

import pytest

from ims.toolchains.toolchain import Compilation
from ims.values import Assurance, Language, Source
from tests.support import require, require_x86_64, toolchain
from tests.validation.tables import cases

C, CPP, RUST = Language.C, Language.CPP, Language.RUST
ACROSS = (("gcc@14", "Os"), ("clang@19", "Oz"))
LEVELS = (("gcc@14", "Os"), ("gcc@14", "O3"))
RELEASES = (("gcc@14", "Os"), ("gcc@12", "Os"))
RUST_LEVELS = (("rustc@1.90", "O0"), ("rustc@1.90", "O3"))
RUST_RELEASES = (("rustc@1.90", "Oz"), ("rustc@1.81", "Oz"))


@pytest.fixture
def compare(bench, validator):
    def compare(text, language=C, pair=None, flags=(), target="", files=()):
        source = Source(text, language, files)
        sides = tuple(
            Compilation(
                source=source,
                toolchain=toolchain(bench, name, language, target),
                level=level,
                flags=flags,
            )
            for name, level in pair or (RUST_RELEASES if language is RUST else ACROSS)
        )
        return validator.validate(source, flags=flags, target=target, sides=sides)

    return compare


def require_emulators():
    require_x86_64()
    require(
        all(map(shutil.which, ("qemu-arm", "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc"))),
        "needs cross tools",
    )


def either(condition):
    """The same results on both paths, so that only the text tells them apart."""
    return f"""unsigned f(unsigned a) {{
      #if {condition}
        return a % 11;
      #else
        volatile unsigned b = a; while (b >= 11u << 20) b -= 11u << 20; return b % 11;
      #endif
    }}"""


@pytest.mark.parametrize(
    ("language", "condition", "pair"),
    [
        (C, "defined __clang__", ACROSS),
        (C, "__GNUC__ < 14", RELEASES),
        (C, "!__OPTIMIZE_SIZE__", LEVELS),
        (CPP, "__has_builtin(__builtin_assume)", ACROSS),
    ],
)
def test_a_program_that_takes_another_path_on_one_side_is_rejected(
    compare, language, condition, pair
):
    assert "compile different text" in compare(either(condition), language, pair).reason


def test_a_test_of_the_compiler_is_found_in_an_expression_and_in_a_header(compare):
    program = "void g(int); int f(int a) { if (NEW) { g(a); g(a + 1); } return 0; }"
    assert (
        "different text" in compare(program.replace("NEW", "__GNUC__ > 12"), pair=RELEASES).reason
    )
    header = b"#if __GNUC__ > 12\n#define NEW 1\n#else\n#define NEW 0\n#endif\n"
    result = compare(f'#include "v.h"\n{program}', pair=RELEASES, files=(("v.h", header),))
    assert "different text" in result.reason


def test_tests_of_the_compiler_that_change_no_code_are_fair(compare):
    program = """#include <assert.h>
      #include <limits.h>
      #ifdef __clang__
      #define UNUSED __attribute__((unused))
      #else
      #define UNUSED
      #endif
      int f(int a, UNUSED int b) { return a == INT_MAX ? 0 : a + 1; }"""
    assert "behave alike" in compare(program).reason


def test_the_text_that_was_measured_is_the_one_that_is_checked(compare):
    program = "int f(int a) {\n#ifndef __clang__\nif (a > 5) a /= a - a;\n#endif\nreturn a; }"
    assert "division by zero" in compare(program, pair=LEVELS).reason


DIFFERENT = {
    "order of arguments": (
        C,
        """static int n; static int next(void) { return n++; }
        static int first(int a, int b) { return a; } void big(int);
        void f(void) { n = 0; if (first(next(), next())) big(1); }""",
    ),
    "order of calls": (
        C,
        "int g(void), h(void); void use(int, int); void f(void) { use(g(), h()); }",
    ),
    "aliasing": (C, "int f(int *p) { *p = 1; void *volatile v = p; *(float *)v = 2; return *p; }"),
    "in memory only": (
        C,
        """static int next(int *n) { return ++*n; } static int minus(int a, int b) { return a - b; }
        void f(int *out) { int n = 0; out[3] = minus(next(&n), next(&n)); }""",
    ),
    "in a superloop": (
        C,
        "int g(void), h(void); void use(int, int); int main(void) { for (;;) use(g(), h()); }",
    ),
    "order of arguments in C++": (
        CPP,
        """struct Counter { int n = 0; int next() { return n++; } };
        static int first(int a, int) { return a; }
        int f() { Counter c; return first(c.next(), c.next()); }""",
    ),
}
ALIKE = {
    "state, stubs and memory": (
        C,
        """int total; extern int step; int ask(int *); static int calls;
        int f(int *p, char *s) { int x; total += ask(&x) & step; *p = x; return ++calls + *s; }
        int main(void) { return 0; }""",
    ),
    "library": (
        C,
        """#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int f(char *s, double x) {
          char *t = strdup(s); printf("%s\\n", t); free(t); if (x > 5) exit(3); return rand(); }""",
    ),
    "unset member of a result": (
        C,
        """struct s { int a, b[4]; }; struct s f(int a) { struct s r; r.a = a; return r; }
        int g(int a) { return a; }""",
    ),
    "buffer that a stub fills": (
        C,
        """void fill(int *); int f(void) { int t[4]; fill(t); return t[2]; }
        int g(int a) { return a; }""",
    ),
    "restrict": (C, "int f(int *restrict p, int *restrict q) { *p = 1; *q = 2; return *p; }"),
    "superloop": (C, "int get(void); void put(int); int main(void) { for (;;) put(get() / 2); }"),
    "fused arithmetic": (
        C,
        "double f(double a, double b, double *c) { double t = a * b; return *c = t + *c / a; }",
    ),
    "containers and exceptions": (
        CPP,
        """#include <stdexcept>
        #include <vector>
        inline int count() { static int n; return ++n; }
        std::vector<int> f(const std::vector<int> &v, unsigned i) {
          if (i == 3) throw std::runtime_error("three"); return {v.at(i), count()}; }""",
    ),
    "Rust": (
        RUST,
        """pub struct P { pub a: u8, pub b: u32 }
        impl P { pub fn add(&mut self, v: &[u32], i: usize) -> Vec<u32> {
            self.b += v[i]; vec![self.b; self.a as usize] } }
        #[no_mangle] pub fn plain(a: i32, b: i32) -> i32 { a / b }""",
    ),
}


@cases(DIFFERENT)
def test_objects_that_behave_differently_are_rejected(compare, language, program):
    require_x86_64()  # where GCC evaluates arguments from the right
    result = compare(program, language)
    assert result.assurance is Assurance.INVALID
    assert "behave differently" in result.reason


@cases(ALIKE)
def test_the_objects_of_a_fair_program_behave_alike(compare, language, program):
    assert "behave alike" in compare(program, language).reason


def test_what_the_optimizer_knows_may_not_decide(compare):
    program = """void slow(int);
      static int h(int x) { if (!__builtin_constant_p(x)) slow(x); return x; }
      int f(void) { int s = 0; for (int i = 0; i < 3; i++) s += h(i); return s; }"""
    assert "behave differently" in compare(program, pair=(ACROSS[1], ("clang@19", "O3"))).reason


def test_rust_that_breaks_the_aliasing_rules_is_rejected(compare):
    program = """#[inline(never)] fn set(a: &mut i32, b: &mut i32) -> i32 { *a = 1; *b = 2; *a }
      pub fn f(mut x: i32) -> i32 {
        let p = &mut x as *mut i32; unsafe { set(&mut *p, &mut *p) } }"""
    assert "behave differently" in compare(program, RUST, RUST_LEVELS).reason


@pytest.mark.parametrize(
    ("program", "flags", "why"),
    [
        ("long f(void) { static int n; return (long)&n; }", (), "two runs of one object"),
        ("float f(float a) { return 1 / (a * 3) / 7 * a / 11; }", ("-ffast-math",), "floating"),
    ],
)
def test_a_difference_that_is_no_fault_of_the_program_is_not_held_against_it(
    compare, program, flags, why
):
    result = compare(program, pair=(("gcc@14", "O0"), ("clang@19", "O2")), flags=flags)
    assert not result.is_rejection
    assert "not compared" in result.reason
    assert why in result.reason


@pytest.mark.parametrize(("target", "flags"), [("cortex-m4", ()), ("rv32imc", ()), ("", ("-m32",))])
def test_objects_for_another_machine_are_compared_in_its_emulator(compare, target, flags):
    require_emulators()
    pair = (("gcc", "Os"), ("clang@19", "Oz")) if target else ACROSS
    fair = (
        "struct s { int t[30]; }; int g(int); void f(struct s *p, int a) { p[0] = p[1]; g(a / 3); }"
    )
    assert "behave alike" in compare(fair, C, pair, flags, target).reason
    unfair = "int f(void) { int n = 3; return __builtin_constant_p(n); }"
    assert (
        "behave differently"
        in compare(unfair, C, (pair[0], (pair[0][0], "O0")), flags, target).reason
    )


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_an_input_that_never_returns_from_code_without_checks_is_left_out(compare, flags):
    require_emulators()
    program = 'int f(signed char a) { if (a == -128) __asm__ volatile("1: jmp 1b"); return a; }'
    result = compare(program, flags=flags)
    assert not result.is_rejection
    assert "no return from code without checks" in result.reason
