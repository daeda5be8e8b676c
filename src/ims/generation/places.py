"""Where a piece can go in a program, and which names it may use there."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import tree_sitter
from tree_sitter import Node

from ims.generation.instructions import Edit
from ims.generation.programs import language_spec
from ims.syntax.layout import formatted
from ims.syntax.trees import grammar, parse, text_of
from ims.values import Language, Source

INDENT = "    "
_ELEMENTS = 3  # of an array, that count as variables


@dataclass(frozen=True, kw_only=True)
class Variables:
    """The names in scope. An element such as `p[1]` or a member such as `s->x` counts as one."""

    readable: tuple[str, ...]  # all the numbers
    assignable: tuple[str, ...]  # without the loops' counters
    writable: tuple[str, ...]  # and without the parameters
    others: frozenset[str]  # what is declared but is no number


@dataclass(frozen=True, kw_only=True)
class InsertionPoint:
    before: str
    after: str
    indent: str = ""
    line: str = ""  # the line that the place is on
    depth: int = 0  # blocks around it, not counting the function's own
    final_jump: str = ""  # the `return` or the like with which `after` starts, if any
    variables: Variables


class Outline:
    """A program's nodes by their role, whatever its language.

    The `LanguageSpec`'s query captures `function`, `block`, `statement`, `jump` (a statement that
    leaves its block), `scope`, `loop`, `condition` and `last_parameter`; the numeric variables
    `parameter` and `local`; an `array` of numbers; a `record` or a `record_pointer`, and their
    `field`s; every name that is `declared` or `constant`, and all that is `written`; each `value`,
    `number`, `operator` and `type`; and each `prototype`.
    """

    def __init__(self, source: Source) -> None:
        self.root = parse(source)
        self._text = source.data
        captures = tree_sitter.QueryCursor(_query(source.language)).captures(self.root)
        self._nodes: dict[str, list[Node]] = defaultdict(list)
        for role, nodes in captures.items():
            self._nodes[role] = sorted(set(nodes), key=lambda node: node.byte_range)

    def nodes(self, role: str) -> list[Node]:
        return self._nodes[role]

    def places(self, edit: Edit) -> list[InsertionPoint]:
        """The places where `edit` can be made, in source order."""
        if edit is Edit.STATEMENT:
            return self._statement_places()
        role = "condition" if edit is Edit.CONDITION else "last_parameter"
        return [self._place(node.end_byte) for node in self.nodes(role)]

    def variables_at(self, offset: int) -> Variables:
        def in_scope(role: str) -> list[Node]:
            names = (name for name in self.nodes(role) if name.end_byte <= offset)
            return [name for name in names if self._is_in_scope(name, offset)]

        parameters, locals_ = in_scope("parameter"), in_scope("local")
        cells = [f"{text_of(each)}[{at}]" for each in in_scope("array") for at in range(_ELEMENTS)]
        for role, sign in ("record_pointer", "->"), ("record", "."):
            members = itertools.product(in_scope(role), self.nodes("field"))
            cells += [f"{text_of(record)}{sign}{text_of(field)}" for record, field in members]
        readable = (*_texts(parameters + locals_), *cells)
        writable = (*_texts([each for each in locals_ if not self._is_counter(each)]), *cells)
        constants = {text_of(each) for each in self.nodes("constant")}
        writable = tuple(each for each in writable if re.split(r"\W", each)[0] not in constants)
        given = _texts([each for each in parameters if not self._is_counter(each)])
        return Variables(
            readable=readable,
            assignable=writable + given,
            writable=writable,
            others=frozenset(_texts(in_scope("declared"))).difference(readable),
        )

    def declares(self, statement: Node) -> bool:
        """Whether the statements after it may use a name of its."""
        scopes = (self._scope_of(n) for n in self.nodes("declared") if holds(statement, n))
        return any(scope is None or not holds(statement, scope) for scope in scopes)

    def steers_a_loop(self, node: Node) -> bool:
        return any(
            holds(loop, node) and node.end_byte <= _body(loop).start_byte
            for loop in self.nodes("loop")
        )

    def is_subscript(self, node: Node) -> bool:
        return self._text[: node.start_byte].rstrip().endswith((b"[", b":"))

    @property
    def has_endless_loop(self) -> bool:
        """Whether a loop writes nothing that its condition reads, or has no condition or exit."""
        for loop in self.nodes("loop"):
            if loop.type == "for_expression" or loop.child_by_field_name("item"):
                continue  # over a range
            condition = loop.child_by_field_name("condition")
            start = loop.child_by_field_name("initializer")
            writes = [n for n in self.nodes("written") if holds(loop, n)]
            written = " ".join(text_of(n) for n in writes if not (start and holds(start, n)))
            read = text_of(condition) if condition else ""
            if names := words_in(read) - {"true"}:
                may_end = names & words_in(written) or re.search(r"\w\(", read)
            else:
                may_end = re.search(r"\b(break|return|goto)\b", text_of(loop))
            if not may_end:
                return True
        return False

    @property
    def types(self) -> list[Node]:
        """Whole types, but none in a prototype, which the programs of a batch must agree on."""
        types, fixed = self.nodes("type"), self.nodes("prototype")
        return [n for n in types if n.parent not in types and not any(holds(p, n) for p in fixed)]

    @property
    def is_worth_compiling(self) -> bool:
        return not (self.root.has_error or self.has_endless_loop)

    def text_between(self, first: Node, last: Node) -> str:
        """The text from `first` to `last`, without the indentation of its first line."""
        text = self._text[first.start_byte : last.end_byte].decode()
        return text.replace(f"\n{self._indent_at(first.start_byte)}", "\n")

    def replaced(self, node: Node, text: str) -> str:
        return self.replaced_all(
            [node], text.replace("\n", f"\n{self._indent_at(node.start_byte)}")
        )

    def replaced_all(self, nodes: Sequence[Node], text: str) -> str:
        starts = (0, *(node.end_byte for node in nodes))
        ends = (*(node.start_byte for node in nodes), None)
        return text.join(self._text[a:b].decode() for a, b in zip(starts, ends, strict=True))

    def _statement_places(self) -> list[InsertionPoint]:
        jumps = set(self.nodes("jump"))
        places = []
        for statement in self.nodes("statement"):
            if statement.is_extra or statement.type == "case_statement":
                continue
            if statement.prev_named_sibling in jumps:
                continue
            if statement in jumps:
                places.append(self._between_lines(statement, statement.start_byte, jump=True))
            else:
                places.append(self._between_lines(statement, statement.end_byte, jump=False))
        # The place after a statement is also the place before the jump that follows it.
        return list({place.before: place for place in places}.values())

    def _between_lines(self, statement: Node, offset: int, *, jump: bool) -> InsertionPoint:
        line, indent = self._line_at(statement.start_byte), self._indent_at(statement.start_byte)
        if not line.lstrip().startswith(text_of(statement).split("\n")[0].rstrip()):
            indent += INDENT  # it shares its line with the start of its block
        before, after = self._text[:offset].decode(), self._text[offset:].decode()
        return self._place(
            offset,
            before=f"{before.rstrip()}\n{indent}",
            after=f"\n{indent}{after}" if jump else after,
            indent=indent,
            final_jump=text_of(statement) if jump else "",
        )

    def _place(self, offset: int, **known: str) -> InsertionPoint:
        return InsertionPoint(
            before=known.get("before", self._text[:offset].decode()),
            after=known.get("after", self._text[offset:].decode()),
            indent=known.get("indent", ""),
            final_jump=known.get("final_jump", ""),
            line=self._line_at(offset),
            depth=len(self._around(offset)) - 1,
            variables=self.variables_at(offset),
        )

    def _around(self, offset: int) -> list[Node]:
        return [block for block in self.nodes("block") if _surrounds(block, offset)]

    @cached_property
    def _scopes(self) -> set[Node]:
        return set(self.nodes("scope"))

    def _scope_of(self, name: Node) -> Node | None:
        scope = name.parent
        if scope and scope.type == "function_declarator":  # its name is known outside it
            return None
        while scope and scope not in self._scopes:
            scope = scope.parent
        return scope

    def _is_in_scope(self, name: Node, offset: int) -> bool:
        scope = self._scope_of(name)
        return scope is None or _surrounds(scope, offset)

    def _is_counter(self, name: Node) -> bool:
        return self._scope_of(name) in self.nodes("loop")

    def _indent_at(self, offset: int) -> str:
        line = self._line_at(offset)
        return line[: len(line) - len(line.lstrip())]

    def _line_at(self, offset: int) -> str:
        start = self._text.rfind(b"\n", 0, offset) + 1
        return self._text[start:].split(b"\n", 1)[0].decode()


def holds(outer: Node | range, inner: Node) -> bool:
    start, end = (outer.start, outer.stop) if isinstance(outer, range) else outer.byte_range
    return start <= inner.start_byte and inner.end_byte <= end


def laid_out(source: Source) -> Source:
    """`source` with a statement a line, and the indent by which a model's reply is cut."""
    width = source.language.facts.indent
    text = formatted(source).text
    return source.with_text(re.sub(r"(?m)^ +", lambda run: INDENT * (len(run[0]) // width), text))


def unused_names(text: str) -> Iterator[str]:
    taken = set(re.findall(r"\w+", text))
    names = itertools.chain("ijkmntuvwxyz", (f"v{number}" for number in itertools.count(1)))
    return (name for name in names if name not in taken)


def _texts(nodes: list[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(text_of, nodes)))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", text))


def _body(loop: Node) -> Node:
    return loop.child_by_field_name("body") or loop.named_children[-1]


def _surrounds(node: Node, offset: int) -> bool:
    """A node that ends with its own brace does not hold the offset just after it."""
    braceless = node.type == "statements"
    return node.start_byte <= offset < node.end_byte + braceless


@cache
def _query(language: Language) -> tree_sitter.Query:
    return tree_sitter.Query(grammar(language), language_spec(language).query)
