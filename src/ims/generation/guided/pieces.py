"""Cuts what the model wrote into pieces, and fits a piece into another program."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from itertools import accumulate

from tree_sitter import Node

from ims.findings.origin import Quotation
from ims.generation.places import Outline, Variables, holds, unused_names
from ims.syntax.trees import text_of
from ims.values import Source

_LONGEST = 400  # characters
# A name, an element or a member; but not the member alone, nor the end of a number.
_NAME = re.compile(r"(?<![\w'\\])(?<![^.]\.)(?<!->)[^\W\d]\w*(?:\[\d+\]|->\w+)?")
_BOOLEAN_OPERATORS = {"<", "<=", ">", ">=", "==", "!=", "&&", "||", "!"}


class Role(StrEnum):
    STATEMENT = "statement"
    CONDITION = "condition"
    VALUE = "value"


@dataclass(frozen=True, kw_only=True)
class Piece:
    role: Role
    quotation: Quotation
    reads: tuple[str, ...]  # numeric variables of the program around it
    writes: tuple[str, ...]
    declares: tuple[str, ...]
    needs: tuple[str, ...]  # other names of that program, such as an array's or a function's

    @property
    def form(self) -> str:
        """Equal for pieces that differ only in their variables' names and in layout."""
        names = {*self.reads, *self.writes, *self.declares}
        found = (name for name in _NAME.findall(self.quotation.text) if name in names)
        numbered = {name: f"${at}" for at, name in enumerate(dict.fromkeys(found))}
        return "".join(_renamed(self.quotation.text, numbered).split())

    def fitted(self, variables: Variables, program: str, rng: random.Random) -> str | None:
        """Its text with its variables rebound to `variables`, if it can stand among those."""
        if not variables.others.issuperset(self.needs) or not variables.readable:
            return None
        # A write to a parameter is often never read, and so changes nothing.
        targets = variables.writable if rng.random() < 0.8 else variables.assignable
        if self.writes and not targets:
            return None
        names = dict(zip(self.writes, _spread(targets, (), rng), strict=False))
        sources = _spread(variables.readable, names.values(), rng)
        names |= zip(self.reads, sources, strict=False)
        names |= zip(self.declares, unused_names(program + " ".join(self.needs)), strict=False)
        return _renamed(self.quotation.text, names)


def role_of(expression: Node) -> Role:
    while expression.type in ("parenthesized_expression", "tuple_expression"):
        expression = next(iter(expression.named_children), expression.children[0])
    is_boolean = any(child.type in _BOOLEAN_OPERATORS for child in expression.children)
    return Role.CONDITION if is_boolean else Role.VALUE


def pieces_of(mutant: Source, parent: Source, model: str, instruction: str) -> Iterator[Piece]:
    """The statements and expressions that `mutant` has added or changed."""
    outline = Outline(mutant)
    new = _changed(mutant.text.encode(), parent.text.encode())
    for role, first, last in _spans(outline, new):
        text = outline.text_between(first, last)
        if len(text) > _LONGEST:
            continue
        quotation = Quotation(text=text, model=model, instruction=instruction)
        piece = _piece(outline, role, range(first.start_byte, last.end_byte), quotation)
        if role is not Role.STATEMENT:
            if piece.reads and not piece.writes:
                yield piece
        elif piece.writes or piece.needs or "return" in text:  # else it has no effect
            yield piece


def _changed(new: bytes, old: bytes) -> range:
    """The lines from the first to the last that differ, not counting added headers."""
    lines = new.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, lines))]
    edits = SequenceMatcher(None, old.splitlines(keepends=True), lines, False).get_opcodes()
    changed = [
        at
        for kind, _, _, first, end in edits
        for at in range(first, end)
        if kind != "equal" and not lines[at].startswith(b"#include")
    ]
    return range(starts[changed[0]], starts[changed[-1] + 1]) if changed else range(0)


def _spans(outline: Outline, new: range) -> Iterator[tuple[Role, Node, Node]]:
    def is_new(node: Node) -> bool:
        return node.start_byte < new.stop and new.start < node.end_byte

    jumps = set(outline.nodes("jump"))
    movable = (n for n in outline.nodes("statement") if n.type != "case_statement")
    statements = [n for n in movable if is_new(n) and n not in jumps]
    for node in statements:
        yield Role.STATEMENT, node, node
        # A declaration is of use only with the statements after it.
        run = [each for each in statements if each.parent == node.parent]
        if node == run[0] != run[-1]:
            yield Role.STATEMENT, node, run[-1]
    for node in filter(is_new, outline.nodes("value")):
        if node.child_count and node.type != "parenthesized_expression":
            yield role_of(node), node, node


def _piece(outline: Outline, role: Role, span: range, quotation: Quotation) -> Piece:
    variables = outline.variables_at(span.start)
    declared = {text_of(node) for node in outline.nodes("declared") if holds(span, node)}
    written = {text_of(node) for node in outline.nodes("written") if holds(span, node)}
    names = [name for name in dict.fromkeys(_NAME.findall(quotation.text)) if name not in declared]
    bound = [name for name in names if name in variables.readable]
    stems = {re.split(r"\W", name)[0] for name in names if name not in bound} - declared
    return Piece(
        role=role,
        quotation=quotation,
        reads=tuple(name for name in bound if name not in written),
        writes=tuple(name for name in bound if name in written),
        declares=tuple(sorted(declared)),
        needs=tuple(sorted(stems & variables.others)),
    )


def _renamed(text: str, names: dict[str, str]) -> str:
    def renamed(name: re.Match[str]) -> str:
        stem = re.split(r"\W", name[0])[0]
        return names.get(name[0]) or names.get(stem, stem) + name[0][len(stem) :]

    return _NAME.sub(renamed, text)


def _spread(choices: Sequence[str], used: Iterable[str], rng: random.Random) -> Iterator[str]:
    """Each at random and only once while any is left, those `used` last."""
    taken = set(used)
    yield from sorted(choices, key=lambda name: (name in taken, rng.random()))
    while choices:
        yield rng.choice(choices)
