"""What `--releases` says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ims.compilers import COMPILERS
from ims.errors import UsageError
from ims.toolchains.providers.provider import Release
from ims.toolchains.specs import release_version
from ims.toolchains.toolchain import Toolchain
from ims.values import version_numbers

Versioned = TypeVar("Versioned", bound=Release | Toolchain)

DEFAULT, INSTALLED, ALL = "default", "installed", "all"
_PROVIDERS = ("archive", "explorer")


@dataclass(frozen=True, kw_only=True)
class Selection:
    text: str
    via: str = ""  # the one provider that was asked for
    keyword: str = ""
    words: tuple[str, ...] = ()  # a list of releases
    low: tuple[int, ...] = ()
    high: tuple[int, ...] = ()

    def in_range(self, releases: Sequence[Versioned]) -> list[Versioned]:
        """A nightly or a trunk has no place in a range."""
        if not self.low and not self.high:
            return list(releases)
        return [each for each in releases if each.numbers and self.covers(each.numbers)]

    def covers(self, numbers: tuple[int, ...]) -> bool:
        return numbers >= self.low and numbers[: len(self.high)] <= self.high

    def among(self, releases: Sequence[Versioned], compiler: str) -> list[Versioned]:
        """What it picks of `releases`, which are oldest first."""
        releases = self.in_range(releases)
        if self.keyword != DEFAULT:
            return releases
        kind = COMPILERS[compiler]
        final = [each for each in releases if each.numbers and "-" not in each.version]
        majors = {each.numbers[: kind.series_length]: each for each in final or releases}
        return [majors[each] for each in kind.default_releases(list(majors))]


def parse_selection(text: str) -> Selection:
    """default, installed, all, 12.4,13.3 or 12..15, with or without `PROVIDER:` in front."""
    via, colon, rest = text.strip().partition(":")
    if via not in _PROVIDERS:
        via, rest = "", text.strip()
    elif not colon:
        rest = ALL
    if rest == INSTALLED and via:
        raise UsageError(f"--releases {text} means nothing.", f"Use {INSTALLED} or {via}:{ALL}.")
    if rest in (DEFAULT, INSTALLED, ALL):
        return Selection(text=text, via=via, keyword=rest)
    if ".." in rest:
        low, high = (_bound(end, text) for end in rest.split("..", 1))
        if high and low[: len(high)] > high:
            raise UsageError(f"the range {text} runs backwards.", "Put the older release first.")
        return Selection(text=text, via=via, low=low, high=high)
    if words := rest.replace(",", " ").split():
        return Selection(text=text, via=via, words=tuple(words))
    raise UsageError("--releases is empty.", "Try default, installed, all, 12.4,13.3 or 12..15.")


def _bound(end: str, text: str) -> tuple[int, ...]:
    version = release_version(end) if end.strip() else ""
    if version is None:
        raise UsageError(f"cannot read the range {text}.", "Write it like 12..15 or 13.2..")
    return version_numbers(version)
