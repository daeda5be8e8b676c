"""The plain values that every layer shares."""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum


class Language(StrEnum):
    C = "c"
    CPP = "cpp"
    RUST = "rust"
    SWIFT = "swift"

    @property
    def suffix(self) -> str:
        return ".rs" if self is Language.RUST else f".{self.value}"

    @property
    def display_name(self) -> str:
        return "C++" if self is Language.CPP else self.value.capitalize()


def language_named(name: str) -> Language | None:
    """As people type it in an option or after a Markdown fence."""
    name = name.lower()
    name = {"c++": "cpp", "cxx": "cpp", "cc": "cpp", "rs": "rust"}.get(name, name)
    return next((each for each in Language if each == name), None)


class Oracle(StrEnum):
    DEAD = "dead"
    PIPELINE = "pipeline"
    VERSION = "version"
    CROSS = "cross"

    @property
    def uses_one_toolchain(self) -> bool:
        """Whether the suspect and its reference are compiled by the same toolchain."""
        return self in (Oracle.DEAD, Oracle.PIPELINE)


class Verdict(StrEnum):
    GOOD = "good"
    BAD = "bad"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Source:
    """A program that stands alone: local headers are already part of its text."""

    text: str
    language: Language

    def __post_init__(self) -> None:
        # One kind of line end, so that a finding keeps its id through editors and git.
        if "\r" in self.text:
            object.__setattr__(self, "text", re.sub(r"\r\n?", "\n", self.text))

    @property
    def file_name(self) -> str:
        # Fixed, because a path can end up in the object (assert, Rust panics).
        return f"case{self.language.suffix}"


@dataclass(frozen=True)
class Size:
    code_bytes: int
    total_bytes: int


class FailureKind(StrEnum):
    ERROR = "error"  # the compiler rejected the source or a flag
    NO_CODE = "no_code"  # it compiled, but the object's size would mean nothing
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNAVAILABLE = "unavailable"  # the toolchain could not be installed or run


@dataclass(frozen=True)
class Failure:
    """Why a compilation has no size. `reason` is one line; `log` is the compiler's output."""

    kind: FailureKind
    reason: str
    log: str = ""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The result of one compilation: a size or a failure, never both."""

    size: Size | None = None
    failure: Failure | None = None
    undefined: tuple[str, ...] = ()  # symbols whose cost is not counted, such as `memset`
    command: tuple[str, ...] = ()  # run in a folder that holds `Source.file_name`


class Assurance(StrEnum):
    PROVED = "proved"
    SAMPLED = "sampled"
    UNCHECKED = "unchecked"
    INVALID = "invalid"


@dataclass(frozen=True)
class Validation:
    """How sure it is that a program is a fair test, and why."""

    assurance: Assurance
    reason: str = ""
    rejected_by: str = ""  # for INVALID: the filter, "undefined_behaviour" or "live_code"


def digest(*parts: str) -> str:
    """A hash of `parts` that differs whenever their boundaries do."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape")
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()


def version_numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: (12, 4, 0) for "12.4.0", () for "trunk"."""
    match = re.match(r"\d+(\.\d+)*(?![\w])", version)
    return tuple(map(int, match[0].split("."))) if match else ()
