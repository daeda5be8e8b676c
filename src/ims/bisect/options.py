"""What a bisection is asked, and what it answers."""

from dataclasses import dataclass, field
from enum import StrEnum

from ims.findings.culprit import Culprit
from ims.oracles.plan import Request
from ims.values import Oracle


@dataclass(frozen=True, kw_only=True)
class Options:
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

    def by_age(self, good: str | None, bad: str | None) -> tuple[str | None, str | None]:
        """The older end, then the newer. It also turns that order back."""
        return (bad, good) if self.find_fix else (good, bad)


class Status(StrEnum):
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
    Status.NO_CHANGE,
    Status.SWAPPED,
    Status.UNMEASURABLE,
    Status.NO_RANGE,
    Status.OTHER_LANGUAGE,
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    id: str | None  # None for a script without a file
    file: str
    oracle: Oracle | None  # None for a script
    level: str | None
    flags: tuple[str, ...]
    target: str
    culprit: Culprit


@dataclass(frozen=True)
class Forecast:
    builds: int = 0
    seconds: float | None = 0  # None until a build of the recipe has been timed

    def __add__(self, other: "Forecast") -> "Forecast":
        if self.seconds is None or other.seconds is None:
            return Forecast(self.builds + other.builds, None)
        return Forecast(self.builds + other.builds, self.seconds + other.seconds)

    def __str__(self) -> str:
        builds = f"about {self.builds} build{'s' * (self.builds != 1)}"
        if not self.seconds:
            return builds
        minutes = self.seconds / 60
        time = f"{minutes / 60:.1f} h" if minutes > 90 else f"{minutes:.0f} min"
        return f"{builds}, {time if minutes >= 1.5 else f'{max(self.seconds, 1):.0f} s'}"


@dataclass(frozen=True, kw_only=True)
class BisectResult:
    outcomes: tuple[Outcome, ...]
    builds: int  # run, not cached
    cpu_seconds: float  # of those builds
    forecast: Forecast  # of a dry run
