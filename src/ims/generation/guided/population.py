"""Breeds new programs without the model: reuses its pieces, and varies what is there."""

import random
import textwrap
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from string import Template

from tree_sitter import Node

from ims.generation.guided.batch import BatchResult
from ims.generation.guided.pieces import (
    DRAWN,
    REAL_SHARE,
    ModelPiece,
    PiecePool,
    PieceRole,
    SuccessRates,
    pieces_of,
    role_of,
)
from ims.generation.guided.ranges import Guard, guessed_guards
from ims.generation.guided.real_pieces import real_pieces
from ims.generation.instructions import Edit, MutationInstruction
from ims.generation.places import INDENT, InsertionPoint, Outline, laid_out, unused_names
from ims.generation.programs import Mutant, language_spec, with_headers
from ims.generation.state import Rejection
from ims.syntax.trees import text_of
from ims.values import Source

_FAMILY = 100  # parents from one seed
_REMEMBERED = 100_000  # programs
_FROM_A_SEED = 0.2
_MOST_GROWTH = 80  # bytes beyond its seed; in a larger parent, one weakness hides another
_LONGEST_REAL_SEED = 1000  # characters, all of which are in each prompt
_ATTEMPTS = 4  # for each program wanted
_OBSERVED_TOGETHER = 60  # parents
_FAILURE_COST = 5  # tries

_OPERATOR_FAMILIES = (
    ("<", "<=", ">", ">=", "==", "!="),
    ("&&", "||"),
    ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"),
    ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="),
)
_NUMBERS = (0, 1, 2, 3, 4, 5, 7, 8, 10, 15, 16, 24, 31, 32, 63, 64, 100, 127, 128, 255, 256, 65535)


@dataclass(frozen=True)
class Child:
    """A program that is yet to be compiled, with what gets the credit if it shows something new."""

    program: Mutant
    parent: "Parent"
    piece: ModelPiece | None = None
    instruction: MutationInstruction | None = None  # if the model wrote its last step
    reply: str = ""  # and in which reply


class Parent:
    """A program that compiled, ready to be changed many times."""

    def __init__(self, program: Mutant) -> None:
        self.program = program

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.program.source)

    @cached_property
    def places(self) -> list[InsertionPoint]:
        return self.outline.places(Edit.STATEMENT)

    @cached_property
    def guards(self) -> list[Guard]:
        """Guessed, until the program has been run."""
        return guessed_guards(self.outline, self.places)

    def changed(self, text: str, did: str, piece: ModelPiece | None = None) -> Child:
        quotation, reply = (piece.quotation, piece.reply) if piece else (None, "")
        program = self.program.then(self._source(text), did, piece=quotation, reply=reply)
        # Only added code must not shrink a program.
        return Child(replace(program, code_bytes=0), self, piece)

    def extended(
        self, place: InsertionPoint, text: str, did: str, piece: ModelPiece, *, dead: bool = False
    ) -> Child:
        source = self._source(place.before + text.replace("\n", f"\n{place.indent}") + place.after)
        program = self.program.then(
            source, did, dead=dead, piece=piece.quotation, reply=piece.reply
        )
        return Child(program, self, piece)

    def any_node(self, role: str, rng: random.Random) -> Node | None:
        nodes = self.outline.nodes(role)
        return rng.choice(nodes) if nodes else None

    def _source(self, text: str) -> Source:
        return with_headers(Source(text, self.program.source.language))


class Population:
    """The parents that children are bred from, in a family for each seed. Not thread-safe."""

    def __init__(
        self, seeds: Sequence[Mutant], pool: PiecePool, step_limit: int, *, dead_code: bool = True
    ) -> None:
        self.pool = pool
        self.rates = SuccessRates(prior_tries=10)  # of parents and instructions
        self._seeds = [Parent(each) for each in seeds]
        self._real_seeds: list[Parent] = []
        # Apart, or the first seed to be lucky would crowd the others out.
        self._families: dict[Source, list[Parent]] = {each.source: [] for each in seeds}
        self._seed_bytes = {each.source: each.code_bytes for each in seeds}
        self._step_limit = step_limit
        self._changes = _CHANGES if dead_code else _CHANGES | {_add_dead_code: 0}
        self._unobserved: deque[Parent] = deque(maxlen=_OBSERVED_TOGETHER)
        self._seen = {hash(each.source): None for each in seeds}  # oldest first

    def parent(self, rng: random.Random) -> Parent:
        is_real = self._real_seeds and rng.random() < REAL_SHARE
        seed = rng.choice(self._real_seeds if is_real else self._seeds)
        family = self._families[seed.program.source]
        if not family or rng.random() < _FROM_A_SEED:
            return seed
        drawn = rng.choices(family, k=DRAWN)
        return self.rates.best(drawn, lambda each: self.freshness(each.program))

    def freshness(self, program: Mutant) -> float:
        return self.pool.freshness(program.replies)

    def breed(self, count: int, rng: random.Random) -> list[Child]:
        """Up to `count` children, and none before the model has written something."""
        bred: list[Child] = []
        for _ in range(_ATTEMPTS * count if self.pool else 0):
            parent = self.parent(rng)
            [change] = rng.choices(list(self._changes), list(self._changes.values()))
            child = change(parent, self.pool, rng)
            if child and self.rejection_of(child.program) is None:
                bred.append(child)
                self.rates.tried(parent)
                self.pool.rates.tried(child.piece)
            if len(bred) == count:
                break
        return bred

    def take_unobserved(self) -> list[Parent]:
        """New parents, once there are enough to be worth running."""
        if len(self._unobserved) < _OBSERVED_TOGETHER:
            return []
        return [self._unobserved.pop() for _ in range(_OBSERVED_TOGETHER)]

    def rejection_of(self, program: Mutant) -> Rejection | None:
        """Why `program` is not worth compiling. The second time, it is because it has been seen."""
        if hash(program.source) in self._seen:
            return Rejection.UNCHANGED
        self._seen[hash(program.source)] = None
        if len(self._seen) > _REMEMBERED:
            self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED // 2 :])
        outline = Outline(program.source)
        if outline.root.has_error and not Outline(program.seed).root.has_error:
            return Rejection.COMPILE_ERROR
        return Rejection.UNDEFINED_BEHAVIOUR if outline.has_endless_loop else None

    def learn(
        self, child: Child, result: BatchResult, model: str, rng: random.Random, *, new: bool
    ) -> None:
        """Take pieces and a parent from a judged child. `new`: it has shown something new."""
        program, parent, instruction = child.program, child.parent, child.instruction
        if instruction:
            self.rates.tried(instruction.text)
        if instruction and result.compiles:
            pieces = pieces_of(program.source, parent.program.source, model, instruction.text)
            if self.pool.add(replace(each, reply=child.reply) for each in pieces):
                self.rates.succeeded(instruction.text)
        if result.rejection not in (None, Rejection.MARGINAL):
            self.pool.rates.tried(child.piece, _FAILURE_COST)
            return
        if new:
            self.rates.succeeded(parent)
            self.pool.rates.succeeded(child.piece)
        # The children of a known violation would mostly show it again.
        may_breed = not result.crashes and (new or result.violation is None)
        if (
            may_breed
            and program.baseline is None
            and result.code_bytes != parent.program.code_bytes
        ):
            self._admit(replace(program, code_bytes=result.code_bytes), rng)

    def learn_from_real(self, function: Mutant, result: BatchResult) -> None:
        """Take pieces from a judged function, and take it as a seed if it is short and clean."""
        self.pool.add_real(real_pieces(function.source, function.provenance[0]))
        source, seed = function.source, Parent(replace(function, code_bytes=result.code_bytes))
        is_clean = not (result.rejection or result.crashes or result.violation)
        is_short = len(source.text) <= _LONGEST_REAL_SEED and result.code_bytes <= 2 * _MOST_GROWTH
        if not (is_clean and is_short) or source in self._families:
            return
        if seed.outline.nodes("operator") and any(each.variables.readable for each in seed.places):
            self._real_seeds.append(seed)
            self._families[source], self._seed_bytes[source] = [], result.code_bytes
            self._seen[hash(source)] = None

    def _admit(self, program: Mutant, rng: random.Random) -> None:
        growth = program.code_bytes - self._seed_bytes[program.seed]
        if len(program.steps) >= self._step_limit or growth > _MOST_GROWTH:
            return
        family = self._families[program.seed]
        if len(family) == _FAMILY:
            worst = min(rng.sample(family, 3), key=self.rates.rate)
            family.remove(worst)
            self.rates.forget(worst)
        family.append(Parent(program))
        self._unobserved.append(family[-1])


def _add_statement(parent: Parent, pool: PiecePool, rng: random.Random) -> Child | None:
    piece = pool.pick(PieceRole.STATEMENT, rng)
    if not (piece and parent.places):
        return None
    place = rng.choice(parent.places)
    text = piece.fitted(place.variables, parent.program.source.text, rng)
    return parent.extended(place, text, "add a statement from the pool", piece) if text else None


def _add_dead_code(parent: Parent, pool: PiecePool, rng: random.Random) -> Child | None:
    piece = pool.pick(PieceRole.STATEMENT, rng)
    if not (piece and parent.guards):
        return None
    guard = rng.choice(parent.guards)
    place = parent.places[guard.place]
    keyword, variables = "if", place.variables
    # A loop whose body cannot change its condition may be assumed not to run.
    if piece.writes and guard.variable in variables.assignable and rng.random() < 0.5:
        own = (guard.variable,)
        keyword, variables = "while", replace(variables, writable=own, assignable=own)
    body = piece.fitted(variables, parent.program.source.text, rng)
    if body is None:
        return None
    text = f"{keyword} ({guard.condition}) {{\n{textwrap.indent(body, INDENT)}\n}}"
    did = "add a statement from the pool behind a condition that seems never to hold"
    return parent.extended(place, text, did, piece, dead=True)


def _swap_statement(parent: Parent, pool: PiecePool, rng: random.Random) -> Child | None:
    node, outline = parent.any_node("statement", rng), parent.outline
    if node is None or node in outline.nodes("jump") or outline.declares(node):
        return None
    return _swapped(parent, node, pool.pick(PieceRole.STATEMENT, rng), rng)


def _swap_expression(parent: Parent, pool: PiecePool, rng: random.Random) -> Child | None:
    node = parent.any_node("value", rng)
    if node is None or parent.outline.steers_a_loop(node):
        return None
    return _swapped(parent, node, pool.pick(role_of(node), rng), rng)


def _swapped(
    parent: Parent, node: Node, piece: ModelPiece | None, rng: random.Random
) -> Child | None:
    outline = parent.outline
    variables = outline.variables_at(node.start_byte)
    text = piece and piece.fitted(variables, parent.program.source.text, rng)
    if not (piece and text):
        return None
    is_operand = node.parent in outline.nodes("value") and text_of(node.parent or node)[0] != "("
    whole = outline.replaced(node, f"({text})" if is_operand else text)
    return parent.changed(whole, f"put in a {piece.role} from the pool", piece)


def _wrap(role: str, parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    """Put a value or a statement into a construct that the model seldom writes by itself."""
    node, outline, source = parent.any_node(role, rng), parent.outline, parent.program.source
    wrappers = language_spec(source.language).wrappers.get(role)
    if not (node and wrappers) or node in outline.nodes("jump"):
        return None
    if outline.steers_a_loop(node) or outline.declares(node):
        return None
    variables = outline.variables_at(node.start_byte)
    text = Template(rng.choice(wrappers)).substitute(
        it=outline.text_between(node, node),
        var=rng.choice(variables.readable or ("0",)),
        local=rng.choice(variables.writable or variables.assignable or ("0",)),
        new=next(unused_names(source.text)),
        small=rng.randint(2, 9),
        number=rng.choice(_NUMBERS[6:]),
    )
    whole = laid_out(Source(outline.replaced(node, text), source.language))
    return parent.changed(whole.text, f"put a {role} into another construct")


def _repeat(role: str, parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    """Redundancy is what many optimizations look for, and independent pieces have none."""
    node, outline = parent.any_node(role, rng), parent.outline
    if node is None or not node.child_count or node in outline.nodes("jump"):
        return None
    text, other = outline.text_between(node, node), parent.any_node("value", rng)
    if role == "statement" and not outline.declares(node):
        place = rng.choice(parent.places)
        whole = place.before + text.replace("\n", f"\n{place.indent}") + place.after
    elif role == "value" and other and not outline.steers_a_loop(other):
        whole = outline.replaced(other, f"({text})")
    else:
        return None
    return parent.changed(whole, f"repeat a {role}")


def _vary_number(parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    node = parent.any_node("number", rng)
    if node is None or parent.outline.is_subscript(node):
        return None
    nearby = [int(text_of(node)) + 1] * 4 if text_of(node).isdecimal() else []
    number = rng.choice([*_NUMBERS, *nearby])
    return parent.changed(parent.outline.replaced(node, str(number)), "vary a constant")


def _vary_operator(parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    node = parent.any_node("operator", rng)
    family = next((each for each in _OPERATOR_FAMILIES if node and text_of(node) in each), None)
    if node is None or family is None:
        return None
    return parent.changed(parent.outline.replaced(node, rng.choice(family)), "vary an operator")


def _vary_variable(parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    node = parent.any_node("value", rng)
    if node is None or node.child_count or parent.outline.steers_a_loop(node):
        return None
    names = parent.outline.variables_at(node.start_byte).readable
    text = parent.outline.replaced(node, rng.choice(names or ("0",)))
    return parent.changed(text, "use another variable")


def _vary_type(parent: Parent, _: PiecePool, rng: random.Random) -> Child | None:
    types, spec = parent.outline.types, language_spec(parent.program.source.language)
    node = rng.choice(types) if types else None
    if node is None or text_of(node) not in spec.types:
        return None
    alike = [each for each in types if text_of(each) == text_of(node)]
    changed = [node] if spec.converts_types and rng.random() < 0.7 else alike
    return parent.changed(
        parent.outline.replaced_all(changed, rng.choice(spec.types)), "vary a type"
    )


_CHANGES: dict[Callable[[Parent, PiecePool, random.Random], Child | None], float] = {
    _add_statement: 4,
    _add_dead_code: 3,
    _swap_statement: 1,
    _swap_expression: 4,
    partial(_wrap, "value"): 1.5,
    partial(_wrap, "statement"): 1.5,
    partial(_repeat, "value"): 1,
    partial(_repeat, "statement"): 0.5,
    _vary_number: 1.5,
    _vary_operator: 1,
    _vary_variable: 0.5,
    _vary_type: 1,
}
