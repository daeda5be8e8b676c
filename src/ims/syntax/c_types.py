"""C and C++ types, read from declarators as far as the source spells them out."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from tree_sitter import Node

from ims.syntax.trees import text_of

RECORD_NODES = ("struct_specifier", "union_specifier", "class_specifier")
_WRAPPERS = ("parenthesized_declarator", "attributed_declarator", "init_declarator")


class Kind(Enum):
    NAMED = auto()
    POINTER = auto()
    REFERENCE = auto()
    ARRAY = auto()
    FUNCTION = auto()


@dataclass(frozen=True)
class Variable:
    name: str
    type: "Type"
    is_bit_field: bool = False


@dataclass(frozen=True, kw_only=True)
class Type:
    kind: Kind = Kind.NAMED
    text: str = ""  # a name, an array's length, `&` or `&&`, or what follows a parameter list
    qualifiers: str = ""
    inner: "Type | None" = None  # what it points at, holds or returns
    parameters: tuple["Type", ...] = ()
    is_variadic: bool = False
    fields: tuple[Variable, ...] | None = None  # where the declaration defines a record
    enumerators: tuple[str, ...] = ()

    @property
    def target(self) -> "Type":
        assert self.inner is not None
        return self.inner

    @property
    def is_const(self) -> bool:
        return self.target.is_const if self.kind is Kind.ARRAY else "const" in self.qualifiers

    def spelling(self, wrapper: str) -> str:
        """The type as one specifier. `wrapper` makes a specifier of a type name, as typeof does."""
        if self.kind is Kind.NAMED:
            return f"{wrapper}({self.qualifiers} {self.text})"
        if self.kind is Kind.FUNCTION:
            parameters = [each.spelling(wrapper) for each in self.parameters]
            suffix = f"({', '.join(parameters + ['...'] * self.is_variadic)})"
        elif self.kind is Kind.ARRAY:
            suffix = f"[{self.text}]"
        else:
            suffix = self.text or f"* {self.qualifiers}"
        return f"{wrapper}({self.target.spelling(wrapper)} {suffix})"

    def decayed(self) -> "Type":
        """The type that a parameter declared so really has."""
        if self.kind is Kind.ARRAY:
            return Type(kind=Kind.POINTER, inner=self.inner)
        return Type(kind=Kind.POINTER, inner=self) if self.kind is Kind.FUNCTION else self


def declared_variables(declaration: Node) -> list[Variable]:
    """What a declaration, definition, field or parameter declares; a nameless one if nothing."""
    base = _base_type(declaration)
    declarators = declaration.children_by_field_name("declarator")
    return [_apply(each, base) for each in declarators] or [Variable("", base)]


def _qualifiers(node: Node) -> str:
    words = [text_of(child) for child in node.children if child.type == "type_qualifier"]
    words = ["const" if word == "constexpr" else word for word in words]
    return " ".join(word for word in dict.fromkeys(words) if word in ("const", "volatile"))


def _base_type(declaration: Node) -> Type:
    node = declaration.child_by_field_name("type")
    qualifiers = _qualifiers(declaration)
    return replace(specified_type(node) if node else Type(text="int"), qualifiers=qualifiers)


def specified_type(node: Node) -> Type:
    body, name = node.child_by_field_name("body"), node.child_by_field_name("name")
    if node.type not in (*RECORD_NODES, "enum_specifier"):
        return Type(text=" ".join(text_of(node).split()))
    text = f"{node.children[0].type} {text_of(name)}" if name else ""
    if body is None:
        return Type(text=text)
    if node.type == "enum_specifier":
        names = (each.child_by_field_name("name") for each in body.named_children)
        return Type(text=text, enumerators=tuple(text_of(each) for each in names if each))
    members = [each for each in body.named_children if each.type == "field_declaration"]
    return Type(text=text, fields=tuple(field for each in members for field in _fields(each)))


def _fields(member: Node) -> list[Variable]:
    if "static" in specifiers(member):
        return []
    is_bit_field = any(child.type == "bitfield_clause" for child in member.children)
    fields: list[Variable] = []
    for variable in declared_variables(member):
        if not variable.name and not variable.type.text:  # an anonymous struct or union
            fields += variable.type.fields or ()
        elif variable.name and variable.type.kind is not Kind.FUNCTION:
            fields.append(replace(variable, is_bit_field=is_bit_field))
    return fields


def specifiers(declaration: Node) -> set[str]:
    """Words such as `static`, `extern` and `inline`."""
    kinds = ("storage_class_specifier", "type_qualifier", "virtual")
    return {text_of(child) for child in declaration.children if child.type in kinds}


def _apply(declarator: Node | None, inner: Type) -> Variable:
    while declarator is not None:
        kind = declarator.type.removeprefix("abstract_")
        following = declarator.child_by_field_name("declarator")
        if kind in _WRAPPERS:
            following = following or next(iter(declarator.named_children), None)
        elif kind == "pointer_declarator":
            inner = Type(kind=Kind.POINTER, inner=inner, qualifiers=_qualifiers(declarator))
        elif kind == "reference_declarator":
            inner = Type(kind=Kind.REFERENCE, inner=inner, text=declarator.children[0].type)
            following = next(iter(declarator.named_children), None)
        elif kind == "array_declarator":
            size = declarator.child_by_field_name("size")
            inner = Type(kind=Kind.ARRAY, inner=inner, text=text_of(size) if size else "")
        elif kind == "function_declarator":
            inner = _function(declarator, inner)
        else:
            return Variable(text_of(declarator), inner)
        declarator = following
    return Variable("", inner)


def _function(declarator: Node, returns: Type) -> Type:
    listed = declarator.child_by_field_name("parameters")
    nodes = listed.children if listed else []
    old_style = _old_style_parameters(declarator)
    parameters = []
    for node in nodes:
        if node.type == "identifier":
            parameters.append(old_style.get(text_of(node), Type(text="int")))
        elif node.type.endswith("parameter_declaration"):
            parameters.append(declared_variables(node)[0].type)
    if parameters == [Type(text="void")]:
        parameters = []
    trailing = []
    for child in declarator.children:
        if child.type == "trailing_return_type":
            returns = Type(text=re.sub(r"^->\s*", "", text_of(child)))
        elif child.type in ("type_qualifier", "ref_qualifier", "noexcept", "throw_specifier"):
            trailing.append(text_of(child))
    return Type(
        kind=Kind.FUNCTION,
        inner=returns,
        text=" ".join(trailing),
        parameters=tuple(each.decayed() for each in parameters),
        is_variadic=any(node.type in ("variadic_parameter", "...") for node in nodes),
    )


def _old_style_parameters(declarator: Node) -> dict[str, Type]:
    """The declarations between a K&R definition's parameter list and its body."""
    definition = declarator.parent
    while definition and definition.type.endswith("declarator"):
        definition = definition.parent
    children = definition.children if definition else []
    declarations = (child for child in children if child.type == "declaration")
    return {each.name: each.type for node in declarations for each in declared_variables(node)}
