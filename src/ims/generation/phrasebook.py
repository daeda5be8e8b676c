"""What generation knows about each language, and the wording of its prompts, read from data/."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from ims.values import Language, Source


@dataclass(frozen=True, kw_only=True)
class Phrasebook:
    trivial_seed: str  # where the paper's episodes start
    seeds: tuple[str, ...]  # where guided programs start
    query: str  # tree-sitter captures; `Outline` lists them
    forbidden: tuple[str, ...]  # patterns for all that can make a compiler open another file
    types: tuple[str, ...]  # of integers
    converts_types: bool = False  # whether one expression can mix them
    headers: dict[str, str] = field(default_factory=dict)  # header -> names that need it


@dataclass(frozen=True, kw_only=True)
class Prompts:
    rewrite: str
    insert: str
    insert_start: str
    topics: tuple[str, ...]


def data_file(name: str) -> str:
    return files(__package__).joinpath("data", f"{name}.toml").read_text(encoding="utf-8")


@cache
def phrasebook(language: Language) -> Phrasebook:
    return msgspec.convert(_table(language), Phrasebook)


@cache
def prompts() -> Prompts:
    return msgspec.convert(_table("prompts"), Prompts)


def _table(name: str) -> dict[str, Any]:
    table = tomllib.loads(data_file(name))
    return _table(table.pop("like")) | table if "like" in table else table


def forbidden_text(source: Source) -> str | None:
    """The first construct that could make a compiler read a file of the user's, if any.

    It looks at raw text, strings included, so that no parser's opinion has to be trusted.
    """
    text = source.text.replace("\r", "\n")
    matches = (re.search(pattern, text) for pattern in phrasebook(source.language).forbidden)
    return next((match[0].strip() for match in matches if match), None)


def with_headers(source: Source) -> Source:
    """Add the standard headers that the program uses, since models forget them."""
    used = set(re.findall(r"(?:std::)?\w+", source.text))
    missing = [
        f"#include <{header}>\n"
        for header, names in phrasebook(source.language).headers.items()
        if used.intersection(names.split()) and f"<{header}>" not in source.text
    ]
    return Source("".join(missing) + source.text, source.language)
