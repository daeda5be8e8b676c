"""Sorts the words of a project's command into what is kept and what is not."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

_DRIVER = re.compile(
    r"(?:(?P<triple>[\w.]+(?:-[\w.]+)*?)-)?(?P<name>gcc|g\+\+|cc|c\+\+|clang\+\+|clang)(-[\d.]+)?"
)
# LLVM's own options, which are many: keep those that set a number or a switch.
_PLAIN_LLVM_OPTION = re.compile(r"--?(?!load|.*(file|dump|dot|view|print))[\w-]+(=-?\w+)?")

Flags = dict[str, list[tuple[str, ...]]]  # by table of flags.toml; "input" for other words


def split_driver(words: Sequence[str]) -> tuple[str, str, Sequence[str]]:
    """The compiler's path, the triple in its name, and its arguments.

    What comes before it is a launcher, such as ccache or `env CCACHE_DIR=x ccache`.
    """
    for index, word in enumerate(words):
        if "=" not in word and word[:1] != "-" and (match := _DRIVER.fullmatch(Path(word).name)):
            if index and words[index - 1] in ("-x", "-o", "-I"):
                break
            return word, match["triple"] or "", words[index + 1 :]
    return words[0], "", words[1:]


def sort_flags(arguments: Sequence[str]) -> Flags:
    flags: Flags = defaultdict(list)
    for kind, words in _classify(_without_cc1_wrapping(arguments)):
        is_unsafe = words[0] == "-mllvm" and not _PLAIN_LLVM_OPTION.fullmatch(words[-1])
        # A release rejects -Wno-error=X for a warning that it lacks, but not -Wno-X.
        portable = tuple(re.sub("^-Wno-error=", "-Wno-", word) for word in words)
        flags["refused" if is_unsafe else kind].append(portable)
    return flags


@cache
def _tables() -> list[tuple[str, frozenset[str], re.Pattern[str]]]:
    tables = tomllib.loads(Path(__file__).with_name("flags.toml").read_text())
    return [
        (kind, frozenset(table.get("pair", ())), re.compile("|".join(table["flag"]), re.DOTALL))
        for kind, table in tables.items()
    ]


def _classify(arguments: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    words = iter(arguments)
    for word in words:
        if kind := next((kind for kind, pairs, _ in _tables() if word in pairs), None):
            value = next(words, None)
            yield ("refused", (word,)) if value is None else (kind, (word, value))
        elif word.startswith("-") and word != "--":
            kinds = (kind for kind, _, pattern in _tables() if pattern.fullmatch(word))
            yield next(kinds, "refused"), (word,)
        else:
            yield "input", (word,)


def _without_cc1_wrapping(arguments: Sequence[str]) -> list[str]:
    """CMake names the header that it precompiles as `-Xclang -include -Xclang FILE`."""
    return "\0".join(arguments).replace("-Xclang\0-include\0-Xclang\0", "-include\0").split("\0")
