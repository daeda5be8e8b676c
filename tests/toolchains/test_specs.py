import pytest
from hypothesis import given
from hypothesis import strategies as st

from ims.errors import UsageError
from ims.toolchains.specs import Spec, is_path, parse_spec, with_compiler_of

KNOWN = ("gcc", "clang", "rustc", "swiftc")


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("gcc", Spec("gcc")),
        ("gcc-12.4", Spec("gcc", "12.4")),
        ("releases/gcc-12.4.0", Spec("gcc", "12.4.0")),
        ("gcc@releases/gcc-12.4.0", Spec("gcc", "12.4.0")),
        ("gcc12", Spec("gcc", "12")),
        ("GCC 12.4.0", Spec("gcc", "12.4.0")),
        ("llvm@19", Spec("clang", "19")),
        ("llvmorg-19.1.7", Spec("clang", "19.1.7")),
        ("swift-6.0-RELEASE", Spec("swiftc", "6.0")),
        ("gcc@trunk", Spec("gcc", "trunk")),
    ],
)
def test_spellings_of_a_toolchain(text, spec):
    assert not is_path(text)
    assert parse_spec(text, KNOWN) == spec


@pytest.mark.parametrize(
    ("suspects", "against"),
    [(["gcc@13", "gcc-14.2"], "gcc@12"), (["gcc", "clang"], "12"), (["./cc"], "12"), ([], "12")],
)
def test_bare_version_is_of_the_suspects_compiler(suspects, against):
    assert with_compiler_of(suspects, "12") == against


def test_bare_version_alone_is_refused_with_its_spelling():
    with pytest.raises(UsageError, match="gcc@12"):
        parse_spec("12", KNOWN)


def test_hash_of_digits_is_no_release():
    assert not parse_spec("gcc@1234567", KNOWN).names_release


def test_partial_version_matches_whole_numbers_only():
    assert Spec("rustc", "1.8").matches("1.8.0")
    assert not Spec("rustc", "1.8").matches("1.81.0")


@given(st.text())
def test_any_text_is_parsed_or_refused(text):
    try:
        assert parse_spec(text, KNOWN).compiler in KNOWN
    except UsageError as error:
        assert error.hint
