"""Copies a C or C++ file's own headers into its text."""

import re
from collections.abc import Callable
from pathlib import Path

from ims.errors import UsageError
from ims.syntax.lexing import NOT_CODE, outside_comments_and_literals
from ims.values import digest

INCLUDE_DEPTH_LIMIT = 200  # as in GCC and clang

_DIRECTIVE = outside_comments_and_literals(
    r'^[ \t]*#[ \t]*(?:include[ \t]*"(?P<header>[^"\n]+)"|(?P<conditional>if|el|endif))'
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*\n", re.MULTILINE)
_GUARD = re.compile(r"\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b(.*)#\s*endif\s*", re.DOTALL)


def with_local_headers(
    text: str, path: Path, read: Callable[[Path], str], check_size: Callable[[str], str]
) -> str:
    """Replace each `#include "x.h"` that lies beside its includer; others are left to `-I`."""

    def expanded(text: str, including: tuple[Path, ...], known: set[Path], guards: int) -> str:
        # A guarded header is left out where it is sure to have been read, or headers that
        # include each other would grow exponentially. Each arm of an `#if` has its own set.
        arms, depth = [known], 0

        def expand(token: re.Match[str]) -> str:
            nonlocal depth
            if word := token["conditional"]:
                if word != "if" and len(arms) > 1:
                    arms.pop()
                depth += {"if": 1, "el": 0, "endif": -1}[word]
                if word != "endif" and depth > guards:
                    arms.append(set(arms[-1]))
            header = token["header"] and _beside(including[-1], token["header"])
            if not header:
                return token[0]
            if header in including or header in arms[-1]:
                return ""
            _require_shallow(including)
            body = _with_once_as_guard(read(header))
            if is_guarded := _is_guarded(body):
                arms[-1].add(header)
            return expanded(body, (*including, header), arms[-1], is_guarded)

        return check_size(_DIRECTIVE.sub(expand, text))

    return expanded(text, (path.resolve(),), set(), 0)


def _beside(includer: Path, name: str) -> Path | None:
    header = includer.parent / name
    return header.resolve() if header.is_file() else None


def _require_shallow(including: tuple[Path, ...]) -> None:
    if len(including) > INCLUDE_DEPTH_LIMIT:
        raise UsageError(
            f"the headers of {including[0]} are nested more than {INCLUDE_DEPTH_LIMIT} deep.",
            "Give a file with fewer of them.",
        )


def _is_guarded(header: str) -> bool:
    """Whether one `#ifndef X`, `#define X` encloses all of it."""
    guard = _GUARD.fullmatch(NOT_CODE.sub("", header))
    if not guard or re.search(rf"#\s*undef\s+{guard[1]}\b", header):
        return False
    depth = 0
    for token in _DIRECTIVE.finditer(guard[2]):
        if depth == 0 and token["conditional"] in ("el", "endif"):
            return False
        depth += {"if": 1, "endif": -1}.get(token["conditional"], 0)
    return True


def _with_once_as_guard(header: str) -> str:
    """`#pragma once` means nothing once the header is inlined."""
    body, pragmas = _PRAGMA_ONCE.subn("", header)
    if not pragmas:
        return header
    guard = f"ONCE_{digest(body)[:8]}"
    return f"#ifndef {guard}\n#define {guard}\n{body}#endif\n"
