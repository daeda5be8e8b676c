"""Command lines that Typer would refuse although their meaning is plain."""

import os
from collections.abc import Collection, Sequence
from itertools import takewhile

_FLAGS_OF_EVERY_COMMAND = ("--json", "--yes", "-y")


def as_meant(words: Sequence[str], commands: Collection[str]) -> list[str]:
    """Allow `ims help screen`, `ims --json list` and a file named like `-O2.c`."""
    options = list(takewhile(lambda word: word != "--", words))
    rest = words[len(options) :]
    early = list(takewhile(_FLAGS_OF_EVERY_COMMAND.__contains__, options))
    if options[:1] == ["help"]:
        options = [*options[1:], "--help"]
    elif early and any(word in commands for word in options):
        options = options[len(early) :] + early
    return [*(f"./{word}" if _is_dashed_file(word) else word for word in options), *rest]


def _is_dashed_file(word: str) -> bool:
    # No option has a dot but in its value, so a stray file called `--json` changes nothing.
    return word.startswith("-") and "." in word and "=" not in word and os.path.isfile(word)  # noqa: PTH113
