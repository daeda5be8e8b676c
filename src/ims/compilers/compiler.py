"""`Compiler`, the record that stages ask instead of testing a compiler's name."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ims.compilers.targets import Target
from ims.errors import UsageError
from ims.text import suggestion
from ims.values import Language, Source

Spellings = tuple[str, ...]  # a pinned flag, then older ones; a release may take none of them
Numbers = tuple[int, ...]  # of a version; none for a commit
Ask = Callable[[str], str]  # what a driver prints for one option, or nothing if it fails


class Installation(NamedTuple):
    """What a driver on this machine says of itself."""

    machine: str  # the triple that it emits by default; empty if it is no such compiler after all
    parts: tuple[str, ...] = ()  # files that can be rebuilt while the driver stays the same
    roots: tuple[str, ...] = ()  # the folders that hold it, the one with bin/ last


class VersionManager(NamedTuple):
    """A program such as rustup, whose proxies pick a compiler by folder and environment."""

    name: str
    home_variable: str
    home: str  # without that variable
    drivers: str  # a glob in its home
    settings: str  # the file in its home that names the default compiler

    def folder(self) -> Path:
        return Path(os.environ.get(self.home_variable) or self.home).expanduser().absolute()


class Tracker(NamedTuple):
    """Where a compiler's bugs are filed. Templates are in `reporting/templates`."""

    name: str = "the compiler's tracker"
    url: str = ""
    template: str = "llvm.md"
    is_bugzilla: bool = False  # then a report has Bugzilla's title and fields instead of labels
    labels: str = ""
    regression_labels: str = ""
    components: tuple[tuple[str, str], ...] = ()  # the component or label, by the pass's stage
    test_template: str = ""  # of a test for its own suite
    search: str = ""  # the address of a search, to which words are added
    generated_label: str = ""  # for a program that a model wrote
    policy: str = ""  # what it asks of whoever reports such a program
    crash_name: str = "Crash"
    crash_template: str = "crash.md"
    crash_fields: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Compiler:
    """Fields without a default are enough for every stage but `bisect`.

    The methods suit a command line like GCC's. A compiler that differs overrides them.
    """

    # Recognizing it
    name: str  # as users type it, and its driver's
    product: str  # as reports write it
    banner: str  # a pattern for the answer to `--version`, whose group is the version
    aliases: tuple[str, ...] = ()
    driver_names: str = ""  # a pattern for its drivers on PATH, if not NAME and NAME-VERSION
    cxx_driver: str = ""
    manager: VersionManager | None = None
    version_flags: tuple[str, ...] = ("--version",)  # for the details that a report quotes

    # Compiling
    pinned: Mapping[Language, tuple[Spellings, ...]]  # for each language that it compiles
    levels: tuple[str, ...]
    size_level: str
    plain_level: str = "O1"  # what -O alone means
    reference_levels: tuple[str, ...]  # what the pipeline oracle expects to be no smaller
    level_since: Mapping[str, Numbers] = field(default_factory=dict)  # the first release with it
    object_flag: str = "-c"
    assembly_flag: str = "-S"  # after the usual command, puts assembly in the object's place
    batch_flags: tuple[str, ...] = ()  # keep programs in one file apart; one line for each error
    crash: str = "(?!)"  # a pattern for the line with which it reports its own failure
    no_code_hint: str = "is each one static or inline?"  # why a program may emit no function
    shares_cxx_headers: bool = False  # it has none of its own, and all its releases get one set
    module_cache_variable: str = ""  # names a folder that it is slow to fill

    # What a confined compile may read, besides the system's software
    search_dirs: str = ""  # a pattern for the lists of `-print-search-dirs` that it uses
    prefix_parts: tuple[str, ...] = ()  # in its prefix, besides bin, lib and the like
    system_paths: tuple[str, ...] = ()

    # Other machines
    targets: Literal["none", "one", "some", "all"] = "none"  # how many one installation can emit
    target_hint: str = ""  # how to get one that emits `{target}`

    # Releases
    series_length: int = 1  # how many numbers of a version name a major release
    trunk_is_x0_since: int | None = None  # from this major on, X.0 is trunk and X.1 its release
    provider: str = ""  # of its releases, by default
    archive: str = ""  # the provider of its makers' own downloads
    archive_mirror: str = ""  # the key under `[mirrors]` that adds those to the default releases
    newest: str = "trunk"  # what its makers call their newest build

    # Explaining and reporting
    optimizer: Literal["gcc", "llvm", ""] = ""  # whose options and pass dumps it offers
    llvm_option: tuple[str, ...] = ()  # how it hands the option `{}` to LLVM
    switches_off: tuple[str, ...] = ()  # flags to try that the optimizer does not list
    switches_on: tuple[str, ...] = ()
    line_table_flag: str = "-g1"
    tracker: Tracker = field(default_factory=Tracker)

    def inspect(self, driver: Path, ask: Ask) -> Installation:
        return Installation(ask("-dumpmachine"))

    def level_named(self, text: str) -> str:
        """The level that a user means by "-Os", "Os", "s" or "-Copt-level=s"."""
        name = text.strip().lstrip("-").rpartition("opt-level=")[2]
        level = "O" + name.removeprefix("O").removeprefix("o")
        level = self.plain_level if level == "O" else level
        if level not in self.levels:
            raise UsageError(f"{self.name} has no level {text}.", suggestion(level, self.levels))
        return level

    def level_flag(self, level: str) -> str:
        return f"-{level}"

    def references_for(self, level: str) -> tuple[str, ...]:
        milder = ("Os",) if level == "Oz" else ()
        return tuple(other for other in (*self.reference_levels, *milder) if other != level)

    def pins(self, source: Source, version: Numbers, flags: Sequence[str]) -> tuple[Spellings, ...]:
        """The flags that keep a changed default from passing for a change in optimization."""
        pins = self.pinned[source.language]
        # Otherwise the object holds only the compiler's IR, for the linker to finish.
        return (*pins, ("-ffat-lto-objects",)) if asks_for_lto(flags) else pins

    def refused(self, pinned: Sequence[str], stderr: str, source: Source) -> list[str]:
        """The flags that a failed run complains of. A complaint about the source names its file."""
        complaints = [
            line
            for line in stderr.splitlines()
            if "error: " in line and source.file_name not in line
        ]
        return [f for f in pinned if any(f"{f.lstrip('-')}'" in line for line in complaints)]

    def environment(self, command: Sequence[str]) -> dict[str, str]:
        """The variables that `command` needs."""
        return {}

    def command_for(
        self, target: Target, command: tuple[str, ...], machine: str
    ) -> tuple[str, ...] | None:
        """`command`, which emits `machine`, set up for `target`. None if it cannot emit that."""
        return None

    def target_pins(self, target: Target) -> tuple[str, ...]:
        return ()

    def configured_for(self, target: Target) -> str:
        """What a recipe is told, to build a compiler that can emit `target`."""
        return ""

    def default_releases(self, majors: list[Numbers]) -> list[Numbers]:
        """The major releases, of those given oldest first, that a screen covers by default."""
        return majors

    def explorer_id(self, version: Numbers) -> str:
        """Compiler Explorer's nearest build, or its trunk without numbers. Empty if it has none."""
        return ""


def asks_for_lto(flags: Sequence[str]) -> bool:
    choices = [flag for flag in flags if re.fullmatch(r"-f(no-)?lto(=.*)?", flag)]
    return bool(choices) and choices[-1] != "-fno-lto"


def first_group(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text, re.MULTILINE)) else ""


def files_in(prefix: Path, *patterns: str) -> tuple[str, ...]:
    return tuple(sorted(str(path) for pattern in patterns for path in prefix.glob(pattern)))
