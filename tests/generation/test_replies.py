import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ims.generation import replies
from ims.generation.instructions import Edit
from ims.generation.places import Outline
from ims.syntax.trees import parse
from ims.values import Language, Source

RECORDED = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data/replies.jsonl").read_text().splitlines()
]
PARENT = Source("int f(int a) {\n    int r = 0;\n    return r;\n}\n", Language.C)
CHILD = "int f(int a) {\n    if (a)\n        return 2;\n    return 0;\n}\n"


def recorded(mode):
    return [record for record in RECORDED if record["mode"] == mode]


def fullest(*arguments, **options):
    return next(replies.with_statements(*arguments, **options), None)


def source_of(record, key):
    return Source(record[key], Language(record["language"]))


@pytest.mark.parametrize("record", recorded("whole"), ids=lambda record: "-".join(record["tags"]))
def test_recorded_chat_replies_give_their_program_without_main_or_prose(record):
    parent = Source(record["parent"].split("int main")[0], Language(record["language"]))
    program = replies.program_in(record["reply"], parent)
    if "lost_f" in record["tags"] and "int f(" not in record["program"]:
        assert program is None or "main" not in program.text
    elif record["valid"]:
        expected = Source(record["program"].split("int main")[0], program.language)
        assert replies.same_code(program, replies.without_comments(expected))
    elif program:
        assert not any(text in program.text for text in ("```", "main(", "Here"))


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>Try ```c\nint f(int a) {{ return 9; }}\n``` first.</think>\n```c\n{CHILD}```",
        f"```c\nint f(int a) {{ return 9; }}\n```\n</think>\n```c\n{CHILD}```",
        f"Before:\n```c\n{PARENT.text}```\nAfter:\n```c\n{CHILD}```",
        f"```sh\ngcc f.c\n```\n```C\n{CHILD}```",
        f"Sure, here it is:\n\n{CHILD}\nThis returns 2 for {{most}} inputs.",
        f"```c\n{CHILD}\nint main() {{\n    printf(",
        f"```c\n// The function.\n{CHILD}\nint main(void) {{ return f(1); }}\n```",
        f"```c\n{CHILD}```".replace("\n", "\r\n"),
    ],
)
def test_the_program_is_found_among_whatever_else_a_reply_holds(reply):
    assert replies.program_in(reply, PARENT).text == CHILD


@pytest.mark.parametrize("reply", ["", "I cannot help.", f"<think>```c\n{CHILD}```", "```c\n```"])
def test_a_reply_without_an_answer_gives_no_program(reply):
    assert replies.program_in(reply, PARENT) is None


def inserted(piece, only_one=False):
    place = Outline(PARENT).places(Edit.STATEMENT)[-1]
    program = fullest(PARENT, place, piece, only_one=only_one)
    return program and program.text.removeprefix("int f(int a) {\n    int r = 0;\n    ")


@pytest.mark.parametrize(
    ("piece", "expected"),
    [
        ("if (a) {\n        r++;", "if (a) {\n        r++;\n    }\n    return r;\n}\n"),
        ("r++;\n    r = (a +", "r++;\n    return r;\n}\n"),
        ("r++; // up\n}\nint main() {}", "r++;\n    return r;\n}\n"),
        ("r++;\n    return r * 2;\n    r--;", "r++;\n    return r * 2;\n}\n"),
        ("if (a >", None),
    ],
)
def test_a_piece_is_cut_and_closed_to_whole_statements(piece, expected):
    assert inserted(piece) == expected


def test_a_rust_block_that_is_a_value_gets_its_semicolon_and_nothing_after_its_tail():
    parent = Source("pub fn f(mut a: i32) -> i32 {\n    a\n}\n", Language.RUST)
    [place] = Outline(parent).places(Edit.STATEMENT)
    program = fullest(parent, place, "a = if a > 1 { 2 } else { 3", only_one=False)
    assert program.text.endswith("{ 3\n    };\n    a\n}\n")
    assert not any(p.before.strip()[-1] in "23" for p in Outline(program).places(Edit.STATEMENT))


def test_a_piece_also_has_shorter_readings_but_none_with_an_empty_block():
    place = Outline(PARENT).places(Edit.STATEMENT)[-1]
    readings = replies.with_statements(PARENT, place, "if (a) {\nr++;\nb++;", only_one=False)
    assert [each.text.count("++") for each in readings] == [2, 1]


def test_a_dead_piece_ends_with_its_first_statement():
    assert inserted("if (r) a++;\n    r++;", only_one=True) == "if (r) a++;\n    return r;\n}\n"


@pytest.mark.parametrize("record", recorded("snip")[:5], ids=lambda record: record["instruction"])
def test_recorded_pieces_never_leave_a_syntax_error(record):
    parent = source_of(record, "parent")
    place = Outline(parent).places(Edit.STATEMENT)[-1]
    for lead_in in ("if (", "if (a > 9) {\n if (", "while (", "struct S {", "int *p = &"):
        program = fullest(parent, place, lead_in + record["reply"], only_one=False)
        assert program is None or not parse(program).has_error


FRAGMENTS = st.sampled_from(
    [*"{}()[];\n\"'é\0", "```", "if (a)", "return r;", "//", "/*", "int f(int a)", "main", "r++;"]
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(FRAGMENTS, max_size=25).map("".join))
def test_any_reply_gives_nothing_or_a_program_that_keeps_the_function(reply):
    place = Outline(PARENT).places(Edit.STATEMENT)[-1]
    whole = replies.program_in(reply, PARENT)
    assert whole is None or "f" in whole.text
    pieced = fullest(PARENT, place, reply, only_one=False)
    assert pieced is None or pieced.text.startswith("int f(int a) {\n    int r = 0;\n")
