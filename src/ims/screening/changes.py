"""The regressions and fixes that a signature shows."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from ims.findings.finding import ReleaseSizes, StoredComparison
from ims.values import Size, Verdict


class ChangeKind(StrEnum):
    REGRESSION = "regression"
    FIX = "fix"
    REFERENCE_IMPROVED = "reference_improved"
    REFERENCE_WORSENED = "reference_worsened"


_PHRASES = {
    ChangeKind.REGRESSION: "grew in",
    ChangeKind.FIX: "fixed in",
    ChangeKind.REFERENCE_IMPROVED: "reference shrank in",
    ChangeKind.REFERENCE_WORSENED: "reference grew in",
}


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    before: ReleaseSizes
    after: ReleaseSizes

    def __str__(self) -> str:
        return f"{_PHRASES[self.kind]} {short_version(self.after.version)}"


def short_version(version: str) -> str:
    """As people say it: 13.3 for 13.3.0."""
    return version.removesuffix(".0") if version.count(".") == 2 else version[:12]


def kind_of_change(before: Size, after: Size, now: Verdict) -> ChangeKind:
    """A verdict can flip because the reference moved, which the suspect is not to blame for."""
    if now is Verdict.BAD:
        grew = after.code_bytes > before.code_bytes or after.total_bytes > before.total_bytes
        return ChangeKind.REGRESSION if grew else ChangeKind.REFERENCE_IMPROVED
    shrank = after.code_bytes < before.code_bytes or after.total_bytes < before.total_bytes
    return ChangeKind.FIX if shrank else ChangeKind.REFERENCE_WORSENED


def changes(comparison: StoredComparison) -> list[Change]:
    """Each flip of the verdict, oldest first, stepping over releases without one."""
    known = [
        (release, release.size, verdict)
        for release, verdict in zip(comparison.releases, comparison.verdicts, strict=True)
        if release.size and verdict is not Verdict.UNKNOWN
    ]
    return [
        Change(kind_of_change(old_size, new_size, now), before, after)
        for (before, old_size, then), (after, new_size, now) in pairwise(known)
        if then is not now
    ]


def history_in_words(comparison: StoredComparison) -> str:
    """Such as "grew in 13.3, fixed in 15.2"."""
    if found := changes(comparison):
        return ", ".join(map(str, found))
    if Verdict.BAD in comparison.verdicts:
        return "bad on every release measured"
    return "good on every release measured" if comparison.releases else "not screened"
