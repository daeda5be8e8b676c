"""What a C or C++ source defines, and what it leaves to other files."""

import re
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from ims.syntax.c_types import (
    RECORD_NODES,
    Kind,
    Type,
    Variable,
    declared_variables,
    specified_type,
    specifiers,
)
from ims.syntax.trees import parse, text_of, walk
from ims.values import Language, Source

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+(?:\s*\((?!\*))?|\s+|.""",
    re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class Symbol:
    """A function or a variable outside any function."""

    name: str  # within its namespace: "f" or "Shape::area"
    namespace: tuple[str, ...]
    type: Type
    is_defined: bool
    is_private: bool  # other files cannot use it, or need not get it from this one
    attributes: str  # the declaration without its body

    @property
    def full_name(self) -> str:
        return "::".join((*self.namespace, self.name))

    @property
    def is_function(self) -> bool:
        return self.type.kind is Kind.FUNCTION


@dataclass
class Declarations:
    symbols: list[Symbol] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)  # by typedef name, or "struct tag"
    scoped_types: dict[str, Type] = field(default_factory=dict)  # by their full C++ names
    has_static_locals: bool = False
    has_uninitialized: bool = False  # a local variable, or a result, that may have no value
    language: Language = Language.C

    def resolved(self, of: Type) -> Type:
        """`of` with its typedef names and tags replaced by their definitions, if known."""
        for _ in range(len(self.types)):
            known = self.types.get(of.text) if of.kind is Kind.NAMED else None
            if known is None or of.fields is not None or of.enumerators:
                break
            of = replace(known, qualifiers=f"{of.qualifiers} {known.qualifiers}".strip())
        return of

    @property
    def exported_functions(self) -> list[Symbol]:
        private = {self._identity(each) for each in self.symbols if each.is_private}
        defined = (each for each in self.symbols if each.is_function and each.is_defined)
        return [each for each in defined if self._identity(each) not in private]

    @property
    def undefined(self) -> list[Symbol]:
        defined = {self._identity(each) for each in self.symbols if each.is_defined}
        latest = {self._identity(each): each for each in self.symbols}
        return [each for identity, each in latest.items() if identity not in defined]

    @property
    def mutable_variables(self) -> list[Symbol]:
        defined = {s.full_name: s for s in self.symbols if s.is_defined and not s.is_function}
        return [each for each in defined.values() if not self.resolved(each.type).is_const]

    def _identity(self, symbol: Symbol) -> object:
        if self.language is Language.C:
            return symbol.name
        parameters = tuple(replace(each, qualifiers="") for each in symbol.type.parameters)
        return symbol.full_name, parameters, "const" in symbol.type.text


def read_declarations(source: Source) -> Declarations:
    """`source` should have its macros expanded and its conditionals decided."""
    root = parse(_with_explicit_int(source) if source.language is Language.C else source)
    found = Declarations(language=source.language)
    _read_scope(root, (), found)
    for node in walk(root):
        found.has_uninitialized |= _may_lack_value(node)
        if node.type == "declaration" and node.parent and node.parent.type == "compound_statement":
            words = specifiers(node)
            if words & {"static", "thread_local"} and not words & {"const", "constexpr"}:
                found.has_static_locals = True
            elif "extern" in words or _declares_c_function(node, source):
                _read_declaration(node, (), found)
    return found


def _with_explicit_int(source: Source) -> Source:
    """The grammar does not know that `f(a) {...}` returns an int."""
    depth, at_start, text = 0, True, []
    for token in _TOKEN.findall(source.text):
        if (
            depth == 0
            and at_start
            and re.fullmatch(r"(?!__|(int|void|char|long)\b)\w+\s*\(", token)
        ):
            text.append("int ")
        text.append(token)
        if not (token.isspace() or token.startswith(("/", "#")) or token in ("static", "extern")):
            depth += (token == "{") - (token == "}")
            at_start = token in (";", "}")
    return replace(source, text="".join(text))


def _may_lack_value(node: Node) -> bool:
    if node.type == "function_definition" and (body := node.child_by_field_name("body")):
        returns = declared_variables(node)[0].type.inner
        last = [child.type for child in body.named_children if child.type != "comment"][-1:]
        return returns != Type(text="void") and last != ["return_statement"]
    if node.type == "declaration" and node.parent and node.parent.type != "translation_unit":
        declarators = node.children_by_field_name("declarator")
        return any(each.type != "init_declarator" for each in declarators)
    return node.type in ("ERROR", "goto_statement", "case_statement", "field_declaration")


def _declares_c_function(node: Node, source: Source) -> bool:
    return source.language is Language.C and declared_variables(node)[0].type.kind is Kind.FUNCTION


def _read_scope(scope: Node, namespace: tuple[str, ...], found: Declarations) -> None:
    for node in scope.named_children:
        body, name = node.child_by_field_name("body"), node.child_by_field_name("name")
        if node.type == "namespace_definition" and body:
            _read_scope(body, (*namespace, text_of(name) if name else ""), found)
        elif node.type == "linkage_specification" and body:
            _read_scope(body if body.type == "declaration_list" else node, namespace, found)
        elif node.type in (*RECORD_NODES, "enum_specifier"):
            _read_type(node, namespace, "", found)
        elif node.type in ("declaration", "function_definition", "type_definition"):
            if specifier := node.child_by_field_name("type"):
                _read_type(specifier, namespace, "", found)
            _read_declaration(node, namespace, found)
        elif node.type.startswith("preproc_") or node.type == "ERROR":
            _read_scope(node, namespace, found)


def _read_type(node: Node, namespace: tuple[str, ...], owner: str, found: Declarations) -> None:
    body, name = node.child_by_field_name("body"), node.child_by_field_name("name")
    if body is None:
        return
    if name and name.type == "type_identifier":
        defined = specified_type(node)
        owner += f"{text_of(name)}::"
        found.types[defined.text] = defined
        found.scoped_types["::".join(filter(None, (*namespace, owner[:-2])))] = defined
    for member in body.named_children:
        if specifier := member.child_by_field_name("type"):
            _read_type(specifier, namespace, owner, found)
        if name and member.type in ("field_declaration", "declaration"):
            _read_declaration(member, namespace, found, owner)


def _read_declaration(
    node: Node, namespace: tuple[str, ...], found: Declarations, owner: str = ""
) -> None:
    words = specifiers(node)
    body = node.child_by_field_name("body")
    attributes = text_of(node).removesuffix(text_of(body) if body else "")
    declarators = node.children_by_field_name("declarator")
    for variable, declarator in zip(declared_variables(node), declarators, strict=False):
        if node.type == "type_definition":
            if "vector_size" not in attributes:  # which makes it quite another type
                _add_typedef(variable, namespace, found)
            continue
        if variable.type.kind is not Kind.FUNCTION:
            if owner:
                continue
            is_defined = "extern" not in words or declarator.type == "init_declarator"
        elif re.search(r"=\s*(0|delete|default)\s*;$", attributes):
            continue
        else:
            is_defined = body is not None
        is_inline = bool(words & {"inline", "constexpr"}) and (
            found.language is Language.CPP or (is_defined and "extern" not in words)
        )
        found.symbols.append(
            Symbol(
                name=owner + variable.name,
                namespace=namespace,
                type=variable.type,
                is_defined=is_defined,
                is_private=("static" in words and not owner) or "" in namespace or is_inline,
                attributes=attributes,
            )
        )


def _add_typedef(typedef: Variable, namespace: tuple[str, ...], found: Declarations) -> None:
    named = typedef.type
    if named.kind is Kind.NAMED and not named.text:
        named = replace(named, text=typedef.name)
        found.scoped_types["::".join(filter(None, (*namespace, typedef.name)))] = named
    found.types[typedef.name] = named
