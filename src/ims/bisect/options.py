"""The options and the result of `ims bisect`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from ims.errors import ImsError, UsageError
from ims.findings.finding import Culprit
from ims.oracles.plan import Request
from ims.text import counted
from ims.values import Oracle, Verdict

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class BisectOptions:
    """The search knows only an older and a newer end; `find_fix` says which of them is good."""

    compiler: str
    good: str | None = None  # found by screening when omitted
    bad: str | None = None
    request: Request = field(default_factory=Request)  # its oracles, level, flags and target
    skip: tuple[str, ...] = ()  # revisions, or ranges as A..B
    script: str | None = None
    find_fix: bool = False
    no_build: bool = False
    dry_run: bool = False

    @property
    def may_build(self) -> bool:
        return not (self.no_build or self.dry_run)

    @property
    def change(self) -> str:
        return "fix" if self.find_fix else "regression"

    @property
    def end_verdicts(self) -> tuple[Verdict, Verdict]:
        """What the user calls the older end and the newer one."""
        return self.by_age(Verdict.GOOD, Verdict.BAD)

    def by_age(self, good: _T, bad: _T) -> tuple[_T, _T]:
        """The older end, then the newer. It also turns that order back."""
        return (bad, good) if self.find_fix else (good, bad)

    def culprit(self, status: "BisectStatus", reason: str, older: str, newer: str) -> Culprit:
        """A result that names no commit yet."""
        good, bad = self.by_age(older, newer)
        return Culprit(
            status=status,
            reason=reason,
            compiler=self.compiler,
            good=good,
            bad=bad,
            fix=self.find_fix,
        )


class BisectStatus(StrEnum):
    FOUND = "found"
    RANGE = "range"
    PLANNED = "planned"  # --dry-run
    REFERENCE_IMPROVED = "reference_improved"
    REFERENCE_WORSENED = "reference_worsened"
    MERGE_BASE = "merge_base"  # the change is older than the point where the two ends part
    NOT_REPRODUCED = "not_reproduced"  # a release and its own commit, built here, disagree
    NO_RECIPE = "no_recipe"
    NO_CHANGE = "no_change"
    SWAPPED = "swapped"
    UNMEASURABLE = "unmeasurable"
    NO_RANGE = "no_range"
    OTHER_LANGUAGE = "other_language"


# The case was never searched, because its ends give nothing to search for.
LEFT_OUT = (
    BisectStatus.NO_CHANGE,
    BisectStatus.SWAPPED,
    BisectStatus.UNMEASURABLE,
    BisectStatus.NO_RANGE,
    BisectStatus.OTHER_LANGUAGE,
)


@dataclass(frozen=True, kw_only=True)
class BisectOutcome:
    """The result for one case."""

    id: str | None  # None for a script without a file
    file: str
    oracle: Oracle | None  # None for a script
    level: str | None
    flags: tuple[str, ...]
    target: str
    function: str | None  # None for the whole file
    culprit: Culprit


@dataclass(frozen=True)
class BuildEstimate:
    """The builds that a search still needs."""

    builds: int = 0
    seconds: float | None = 0  # None until a build of the recipe has been timed

    def __add__(self, other: "BuildEstimate") -> "BuildEstimate":
        if self.seconds is None or other.seconds is None:
            return BuildEstimate(self.builds + other.builds, None)
        return BuildEstimate(self.builds + other.builds, self.seconds + other.seconds)

    def __str__(self) -> str:
        builds = f"about {counted(self.builds, 'build')}"
        if not self.seconds:
            return builds
        minutes = self.seconds / 60
        time = f"{minutes / 60:.1f} h" if minutes > 90 else f"{minutes:.0f} min"
        return f"{builds}, {time if minutes >= 1.5 else f'{max(self.seconds, 1):.0f} s'}"


@dataclass(frozen=True, kw_only=True)
class BisectResult:
    outcomes: tuple[BisectOutcome, ...]
    builds: int  # run, not cached
    cpu_seconds: float  # of those builds
    estimate: BuildEstimate  # of a dry run

    def failure(self, *, named: bool) -> ImsError | None:
        """Set when no case could be bisected. `named`: the user chose them."""
        statuses = {outcome.culprit.status for outcome in self.outcomes}
        first = self.outcomes[0]
        if named and statuses <= set(LEFT_OUT):
            if len(self.outcomes) == 1:
                name = first.file or "the script"
                return UsageError(f"nothing to bisect in {name}.", first.culprit.reason)
            return UsageError("none of these cases can be bisected.", "See each one's reason.")
        if BisectStatus.NO_RECIPE in statuses:
            compiler = first.culprit.compiler
            return ImsError(
                f"no commit of {compiler} can be built, so only releases were searched.",
                "Describe its build in ims.toml (see docs/bisect.md), or pass --no-build.",
            )
        return None
