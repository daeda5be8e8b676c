"""Makes new programs without the model: reuses its pieces, and varies what is there."""

import random
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from tree_sitter import Node

from ims.generation.guided.pieces import Piece, Role, role_of
from ims.generation.guided.pool import Pool
from ims.generation.guided.ranges import Guard
from ims.generation.instructions import Edit
from ims.generation.lineage import Lineage
from ims.generation.phrasebook import phrasebook
from ims.generation.places import INDENT, Outline, Place
from ims.syntax.trees import text_of
from ims.values import Source

_OPERATOR_FAMILIES = (
    ("<", "<=", ">", ">=", "==", "!="),
    ("&&", "||"),
    ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"),
    ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="),
)
_NUMBERS = (0, 1, 2, 3, 4, 5, 7, 8, 10, 15, 16, 24, 31, 32, 63, 64, 100, 127, 128, 255, 256, 65535)


@dataclass(frozen=True)
class Child:
    program: Lineage
    piece: Piece | None = None


class Parent:
    """A program that compiled, ready to be changed many times."""

    def __init__(self, program: Lineage) -> None:
        self.program = program
        self.guards: list[Guard] = []  # not yet tried

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.program.source)

    @cached_property
    def places(self) -> list[Place]:
        return self.outline.places(Edit.STATEMENT)

    def child(self, pool: Pool, rng: random.Random) -> Child | None:
        [change] = rng.choices(list(_CHANGES), list(_CHANGES.values()))
        return change(self, pool, rng)

    def changed(self, text: str, did: str, piece: Piece | None = None) -> Child:
        source = Source(text, self.program.source.language)
        program = self.program.then(source, did, piece=piece.quotation if piece else None)
        # Only added code must not shrink a program.
        return Child(replace(program, code_bytes=0), piece)

    def extended(
        self, place: Place, text: str, did: str, piece: Piece, *, dead: bool = False
    ) -> Child:
        whole = place.before + text.replace("\n", f"\n{place.indent}") + place.after
        source = Source(whole, self.program.source.language)
        return Child(self.program.then(source, did, dead=dead, piece=piece.quotation), piece)

    def any_node(self, role: str, rng: random.Random) -> Node | None:
        nodes = self.outline.nodes(role)
        return rng.choice(nodes) if nodes else None


def _add_statement(parent: Parent, pool: Pool, rng: random.Random) -> Child | None:
    piece = pool.pick(Role.STATEMENT, rng)
    if not (piece and parent.places):
        return None
    place = rng.choice(parent.places)
    text = piece.fitted(place.variables, parent.program.source.text, rng)
    return parent.extended(place, text, "add a statement from the pool", piece) if text else None


def _add_dead_code(parent: Parent, pool: Pool, rng: random.Random) -> Child | None:
    piece = pool.pick(Role.STATEMENT, rng)
    if not (piece and parent.guards):
        return None
    guard = parent.guards.pop(rng.randrange(len(parent.guards)))
    place = parent.places[guard.place]
    body = piece.fitted(place.variables, parent.program.source.text, rng)
    if body is None:
        return None
    text = f"if ({guard.condition}) {{\n{textwrap.indent(body, INDENT)}\n}}"
    did = "add a statement from the pool behind a condition that never held"
    return parent.extended(place, text, did, piece, dead=True)


def _swap_statement(parent: Parent, pool: Pool, rng: random.Random) -> Child | None:
    node, outline = parent.any_node("statement", rng), parent.outline
    if node is None or node in outline.nodes("jump") or outline.declares(node):
        return None
    return _swapped(parent, node, pool.pick(Role.STATEMENT, rng), rng)


def _swap_expression(parent: Parent, pool: Pool, rng: random.Random) -> Child | None:
    node = parent.any_node("value", rng)
    if node is None or parent.outline.steers_a_loop(node):
        return None
    return _swapped(parent, node, pool.pick(role_of(node), rng), rng)


def _swapped(parent: Parent, node: Node, piece: Piece | None, rng: random.Random) -> Child | None:
    outline = parent.outline
    variables = outline.variables_at(node.start_byte)
    text = piece and piece.fitted(variables, parent.program.source.text, rng)
    if not (piece and text):
        return None
    is_operand = node.parent in outline.nodes("value") and text_of(node.parent or node)[0] != "("
    whole = outline.replaced(node, f"({text})" if is_operand else text)
    return parent.changed(whole, f"put in a {piece.role} from the pool", piece)


def _vary_number(parent: Parent, _: Pool, rng: random.Random) -> Child | None:
    node = parent.any_node("number", rng)
    if node is None or parent.outline.is_subscript(node):
        return None
    nearby = [int(text_of(node)) + 1] * 4 if text_of(node).isdecimal() else []
    number = rng.choice([*_NUMBERS, *nearby])
    return parent.changed(parent.outline.replaced(node, str(number)), "vary a constant")


def _vary_operator(parent: Parent, _: Pool, rng: random.Random) -> Child | None:
    node = parent.any_node("operator", rng)
    family = next((each for each in _OPERATOR_FAMILIES if node and text_of(node) in each), None)
    if node is None or family is None:
        return None
    return parent.changed(parent.outline.replaced(node, rng.choice(family)), "vary an operator")


def _vary_variable(parent: Parent, _: Pool, rng: random.Random) -> Child | None:
    node = parent.any_node("value", rng)
    if node is None or node.child_count or parent.outline.steers_a_loop(node):
        return None
    names = parent.outline.variables_at(node.start_byte).readable
    text = parent.outline.replaced(node, rng.choice(names or ("0",)))
    return parent.changed(text, "use another variable")


def _vary_type(parent: Parent, _: Pool, rng: random.Random) -> Child | None:
    types, book = parent.outline.types, phrasebook(parent.program.source.language)
    node = rng.choice(types) if types else None
    if node is None or text_of(node) not in book.types:
        return None
    alike = [each for each in types if text_of(each) == text_of(node)]
    changed = [node] if book.converts_types and rng.random() < 0.7 else alike
    return parent.changed(
        parent.outline.replaced_all(changed, rng.choice(book.types)), "vary a type"
    )


_CHANGES: dict[Callable[[Parent, Pool, random.Random], Child | None], float] = {
    _add_statement: 4,
    _add_dead_code: 3,
    _swap_statement: 1,
    _swap_expression: 4,
    _vary_number: 1,
    _vary_operator: 1,
    _vary_variable: 0.5,
    _vary_type: 1,
}
