"""The plain values that every layer shares."""

import hashlib
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from ims.text import to_bytes, to_text

if TYPE_CHECKING:
    from ims.languages import LanguageFacts


class Language(StrEnum):
    C = "c"
    CPP = "cpp"
    RUST = "rust"
    SWIFT = "swift"
    LLVM = "llvm"

    @property
    def facts(self) -> "LanguageFacts":
        from ims.languages import facts_of  # `ims --help` needs no TOML parser

        return facts_of(self.value)

    @property
    def suffix(self) -> str:
        return self.facts.suffixes[0]

    @property
    def display_name(self) -> str:
        return self.facts.display_name


def language_named(name: str) -> Language | None:
    """The language that people mean by `name`, in an option or after a Markdown fence."""
    return next((each for each in Language if name.lower() in (each, *each.facts.aliases)), None)


class Oracle(StrEnum):
    DEAD = "dead"
    PIPELINE = "pipeline"
    VERSION = "version"
    CROSS = "cross"
    EQUIVALENT = "equivalent"

    @property
    def uses_one_toolchain(self) -> bool:
        """Whether the suspect and its reference are compiled by the same toolchain."""
        return self in (Oracle.DEAD, Oracle.PIPELINE, Oracle.EQUIVALENT)


class Verdict(StrEnum):
    GOOD = "good"
    BAD = "bad"
    UNKNOWN = "unknown"

    @property
    def mark(self) -> str:
        """Its character in a signature."""
        return {Verdict.BAD: "X", Verdict.GOOD: "."}.get(self, "?")


_LIBRARY_INCLUDE = re.compile(r"#\s*include\s*<\w[\w/+-]*(\.\w+)?>")
_TRIPLE = re.compile(r'^\s*target triple\s*=\s*"(\w[\w.-]*)"', re.MULTILINE)


def names_standard(flags: tuple[str, ...]) -> bool:
    return any(re.fullmatch(r"--?(std|ansi|edition)(=.*)?", flag) for flag in flags)


@dataclass(frozen=True)
class Source:
    """A program, with the headers, modules and data beside it that the compiler reads."""

    text: str
    language: Language
    files: tuple[tuple[str, bytes], ...] = ()  # by relative path, sorted
    folder: str = ""  # where the text lies among `files`, if it reads `../x.h`
    standard: str = ""  # such as "C++20", if it needs a later version than the pinned one

    def __post_init__(self) -> None:
        # One kind of line end, so that a finding keeps its id through editors and git.
        if "\r" in self.text:
            object.__setattr__(self, "text", re.sub(r"\r\n?", "\n", self.text))

    @property
    def file_name(self) -> str:
        # Fixed, because a path can end up in the object (assert, Rust panics).
        return f"case{self.language.suffix}"

    @property
    def path(self) -> str:
        """What the compiler is given, in the folder that `write` has filled."""
        return str(PurePath(self.folder, self.file_name))

    @property
    def data(self) -> bytes:
        return to_bytes(self.text)

    @property
    def whole_text(self) -> str:
        """The text of all its files, to search for a word."""
        return "\n".join((self.text, *(to_text(data) for _, data in self.files)))

    @property
    def may_read_files(self) -> bool:
        """False only if its text can name no file but a library's header."""
        reads = self.language.facts.reads_files
        return bool(reads and re.search(reads, _LIBRARY_INCLUDE.sub("", self.text)))

    @property
    def file_key(self) -> tuple[str, ...]:
        """Its other files and its standard, as parts for `digest`. Most programs have neither."""
        parts = (part for name, data in self.files for part in (name, to_text(data)))
        files = (self.folder, *parts) if self.files else ()
        return (*files, self.standard) if self.standard else files

    @property
    def standard_spellings(self) -> tuple[str, ...]:
        """The flag for `standard`, then older ones. Every release that has it takes the last."""
        return tuple(self.language.facts.standards.get(self.standard, ()))

    @property
    def later_standards(self) -> list[str]:
        names = ["", *self.language.facts.standards]
        return names[names.index(self.standard) + 1 :]

    @property
    def triple(self) -> str:
        """The target that LLVM IR says it is for."""
        found = self.language is Language.LLVM and _TRIPLE.search(self.text)
        return found[1] if found else ""

    def with_text(self, text: str) -> "Source":
        """An edit of this program. It leaves the other files behind once it cannot read them."""
        alone = Source(text, self.language, standard=self.standard)
        return replace(self, text=text) if self.files and alone.may_read_files else alone

    def write(self, root: Path) -> None:
        write_files(root, (*self.files, (self.path, self.data)))


@dataclass(frozen=True)
class Program:
    """A source and, if it has dead code, its baseline: the same source without that code."""

    source: Source
    baseline: Source | None = None

    def as_seen_by(self, oracle: Oracle) -> "Program":
        """Only the `dead` oracle has a use for the baseline."""
        return self if oracle is Oracle.DEAD else Program(self.source)

    def in_standard(self, standard: str) -> "Program":
        baseline = self.baseline and replace(self.baseline, standard=standard)
        return Program(replace(self.source, standard=standard), baseline)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where some real code comes from, and on what terms."""

    project: str
    version: str = ""
    file: str
    function: str = ""
    licence: str  # an SPDX expression; for the user's code also "see LICENSE" or "unknown"
    authors: str = ""
    url: str = ""

    @property
    def release(self) -> str:
        return f"{self.project} {self.version}".strip()

    @property
    def place(self) -> str:
        """Such as "lfs_crc in littlefs 2.11, lfs_util.c"."""
        file = f"{self.release}, {self.file}"
        return f"{self.function} in {file}" if self.function else file

    def __str__(self) -> str:
        terms = (self.authors and f"by {self.authors}", f"licence: {self.licence}", self.url)
        return f"{self.place} ({'; '.join(filter(None, terms))})"


def write_files(root: Path, files: tuple[tuple[str, bytes], ...]) -> None:
    for name, data in files:
        if "/" in name:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


@dataclass(frozen=True)
class Size:
    code_bytes: int
    total_bytes: int

    @property
    def data_bytes(self) -> int:
        return self.total_bytes - self.code_bytes

    def __str__(self) -> str:
        """Such as "26", or "26+5" with data."""
        return f"{self.code_bytes}+{self.data_bytes}" if self.data_bytes else str(self.code_bytes)


@dataclass(frozen=True)
class Piece:
    """A function of an object with its clones, or a section of data."""

    name: str  # starts with a dot for data
    size: Size
    uses: tuple[str, ...]  # the pieces that it refers to, once for each reference

    @property
    def is_function(self) -> bool:
        return not self.name.startswith(".")


@dataclass(frozen=True)
class Scope:
    """One function, with what it refers to, but for the functions that are measured `apart`."""

    function: str
    apart: tuple[str, ...] = ()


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
    command: tuple[str, ...] = ()  # run in a folder that `Source.write` has filled
    pieces: tuple[Piece, ...] = ()  # none from a service that keeps the object to itself


class Assurance(StrEnum):
    PROVED = "proved"
    SAMPLED = "sampled"
    UNCHECKED = "unchecked"
    UNPROVEN = "unproven"  # added code may not be dead, or a loop over a buffer may not end
    INVALID = "invalid"


@dataclass(frozen=True)
class Validation:
    """How sure it is that a program is a fair test, and why."""

    assurance: Assurance
    reason: str = ""
    rejected_by: str = ""  # the filter, "undefined_behaviour" or "live_code"
    rules: str = ""  # stands for the version of ims that decided, once it is stored
    means: str = ""  # likewise for the sandbox and compilers that it had

    @property
    def is_rejection(self) -> bool:
        """Whether a difference in size is no violation."""
        return self.assurance in (Assurance.UNPROVEN, Assurance.INVALID)


def digest(*parts: str) -> str:
    """A hash of `parts` that differs whenever their boundaries do."""
    hasher = hashlib.sha256()
    for part in parts:
        data = to_bytes(part)
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()


@cache
def version_numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: (12, 4, 0) for "12.4.0", () for "trunk"."""
    match = re.match(r"\d+(\.\d+)*(?![\w])", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def short_version(version: str) -> str:
    """As people say it: 13.3 for 13.3.0, and 12 digits of a hash."""
    if re.fullmatch("[0-9a-f]+", version):
        return version[:12]
    return version.removesuffix(".0") if version.count(".") == 2 else version
