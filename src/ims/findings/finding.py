"""A finding as it is stored. These classes are the format of `finding.json`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cache

from ims.compilers import COMPILERS, is_release
from ims.findings.fingerprint import Fingerprint, Flip
from ims.findings.weight import Weight
from ims.oracles.comparison import Comparison, Judgement, Measured
from ims.values import (
    Program,
    Provenance,
    Scope,
    Size,
    Source,
    Validation,
    Verdict,
    digest,
    short_version,
    version_numbers,
)

ID_LENGTH = 12

Order = tuple[int, tuple[int, ...], bool, tuple[int, ...], str]  # from `release_order`


@dataclass(frozen=True, kw_only=True)
class Side:
    """One compilation and what came of it."""

    toolchain: str  # a label, never a path: opening a workspace must not name a program to run
    level: str
    size: Size
    command: tuple[str, ...]
    undefined: tuple[str, ...] = ()
    scope: Scope | None = None  # None if `size` is the whole file's

    @classmethod
    def of(cls, measured: Measured) -> "Side":
        compilation, measurement = measured.compilation, measured.measurement
        assert measurement.size
        return cls(
            toolchain=compilation.toolchain.label,
            level=compilation.level,
            size=measurement.size,
            command=measurement.command,
            undefined=measurement.undefined,
            scope=compilation.scope,
        )

    @property
    def version(self) -> str:
        return self.toolchain.partition("@")[2]

    @property
    def name(self) -> str:
        return f"{self.toolchain} -{self.level}"


@dataclass(frozen=True)
class Position:
    """Where a commit or a nightly lies in its compiler's history, so that sorting needs no git."""

    before: tuple[int, ...] = ()  # it precedes releases from this version on; empty if unknown
    # Ancestors of the trunk commit that it starts from, then its own. Empty for a nightly.
    depth: tuple[int, ...] = ()
    # For a commit on a branch: those screened with it that neither contain it nor are part of it.
    diverged: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CommitInfo:
    """A commit as a bug report names it."""

    hash: str
    subject: str
    author: str
    date: str  # of the commit, as YYYY-MM-DD
    name: str = ""  # the project's own name for it, such as GCC's r14-1234
    link: str = ""


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """`status` is "found", "range", or the reason why there is no commit to name.

    With `fix`, the search was for the commit that made the case good, and `first_bad` is that.
    """

    status: str
    first_bad: str | None = None
    last_good: str | None = None  # the build that stood for its parent, and gave `before`
    candidates: tuple[str, ...] = ()  # full hashes, oldest first
    reason: str = ""  # what a reader should know beyond the status, in sentences
    compiler: str = ""
    good: str = ""  # the ends that were searched, as releases or as they were typed
    bad: str = ""
    fix: bool = False
    commit: CommitInfo | None = None
    inside: tuple[CommitInfo, ...] = ()  # of a rollup, an upgrade or a short range
    before: Size | None = None  # of the suspect, at the commit's parent
    after: Size | None = None
    share: float | None = None  # of the change in code bytes between the two ends
    others: tuple[str, ...] = ()  # older steps in the same direction, each as "FROM..TO"
    position: Position | None = None  # of the last candidate

    @property
    def is_located(self) -> bool:
        return self.status in ("found", "range")


@dataclass(frozen=True)
class Pair:
    """The two compilations that show a violation."""

    suspect: Side
    reference: Side

    @property
    def sizes(self) -> tuple[Size, Size]:
        return self.suspect.size, self.reference.size

    @property
    def toolchains(self) -> tuple[str, str]:
        return self.suspect.toolchain, self.reference.toolchain


@dataclass(frozen=True, kw_only=True)
class Reduction(Pair):
    """A smaller program with the same gap, and its own two sizes."""

    file: str  # its copy for people, relative to the finding's folder
    source: str
    baseline: str | None = None
    validation: Validation
    finished: bool = True  # False if the search ran out of time


@dataclass(frozen=True, kw_only=True)
class Trials:
    """What grouping has tried. The keys name options, such as "cure -fno-ivopts"."""

    sides: tuple[str, ...] = ()  # the two compilations that they were tried on
    closes: dict[str, bool] = field(default_factory=dict)  # whether another case's option does
    # For each cure, the share of ordinary functions that it shrinks, less those that it grows.
    breadths: dict[str, float] = field(default_factory=dict)
    reduction: str = ""  # a digest of the reduced program, if they were tried on that as well
    cures: tuple[Flip, ...] = ()  # what a search found on the reduced program


@dataclass(frozen=True, kw_only=True)
class Gap(Pair):
    """One regression or one long-standing weakness, with all that was found out about it."""

    found_by: str = "screen"  # the command
    culprit: Culprit | None = None
    fix: Culprit | None = None  # from `bisect --find-fix`
    fingerprint: Fingerprint | None = None
    trials: Trials | None = None
    reduction: Reduction | None = None
    weight: Weight | None = None

    @classmethod
    def of(cls, suspect: Measured, reference: Measured, found_by: str = "screen") -> "Gap":
        return cls(Side.of(suspect), Side.of(reference), found_by=found_by)

    @property
    def culprits(self) -> list[Culprit]:
        return [each for each in (self.culprit, self.fix) if each]

    @property
    def fair_reduction(self) -> Reduction | None:
        """None also if validation has rejected it."""
        reduction = self.reduction
        return None if not reduction or reduction.validation.is_rejection else reduction


@dataclass(frozen=True, kw_only=True)
class ReleaseSizes:
    """What one release or commit gives in a screen."""

    version: str
    size: Size | None = None
    reference_size: Size | None = None  # for `dead` and `pipeline`
    reason: str = ""  # why a size is missing
    cxx_library: str = ""
    position: Position | None = None  # of a commit or a nightly
    tag: str = ""  # the release that a commit was asked for as

    @property
    def order(self) -> Order:
        return release_order(self.version, self.position)

    @property
    def name(self) -> str:
        return self.tag or short_version(self.version)


@dataclass(frozen=True, kw_only=True)
class Series(Comparison):
    """A comparison of one program across releases. A finding keeps only those with a gap."""

    validation: Validation | None = None  # None until the program has been validated
    releases: tuple[ReleaseSizes, ...] = ()  # oldest first
    gaps: tuple[Gap, ...] = ()  # the one that the signature goes by first
    other_culprits: tuple[Culprit, ...] = ()  # of regressions that no gap shows

    @classmethod
    def over(cls, comparison: Comparison) -> "Series":
        """An empty one."""
        return cls(**{each.name: getattr(comparison, each.name) for each in fields(Comparison)})

    @classmethod
    def of(
        cls, judgement: Judgement, found_by: str, validation: Validation | None = None
    ) -> "Series":
        gap = Gap.of(judgement.suspect, judgement.reference, found_by)
        return replace(
            cls.over(judgement.experiment.comparison), gaps=(gap,), validation=validation
        )

    @property
    def comparison(self) -> Comparison:
        """Its question, without the answers."""
        return Comparison(**{each.name: getattr(self, each.name) for each in fields(Comparison)})

    @property
    def is_invalid(self) -> bool:
        """Whether validation has rejected the program, or has not proved its added code dead."""
        return bool(self.validation and self.validation.is_rejection)

    @property
    def culprits(self) -> list[Culprit]:
        """Every result of a bisection, fixes included."""
        return [*(each for gap in self.gaps for each in gap.culprits), *self.other_culprits]

    @property
    def measured_releases(self) -> list[ReleaseSizes]:
        return [each for each in self.releases if each.size]

    @property
    def verdicts(self) -> list[Verdict]:
        return self.verdicts_by(self.gaps[0] if self.gaps else None)

    @property
    def signature(self) -> str:
        return "".join(verdict.mark for verdict in self.verdicts)

    @property
    def versions(self) -> set[str]:
        """The releases and commits that it knows a verdict of."""
        found = (each.first_bad for each in self.culprits)
        return {*(each.version for each in self.releases), *filter(None, found)}

    def verdicts_by(self, gap: Gap | None) -> list[Verdict]:
        pair = gap.sizes if gap else None
        return [
            self.rule.verdict_in_series(self.oracle, each.size, each.reference_size, pair)
            for each in self.releases
        ]

    def replacing(self, old: Gap, new: Gap) -> "Series":
        gaps = (new if each.toolchains == old.toolchains else each for each in self.gaps)
        return replace(self, gaps=tuple(gaps))

    def order(self, version: str) -> Order:
        known = (each.order for each in self.releases if each.version == version)
        return next(known, release_order(version))

    def is_placed(self, release: ReleaseSizes) -> bool:
        """Whether it is known which of the other releases are older than `release`."""
        position = release.position
        if position is None:
            if version_numbers(release.version):
                return not self._is_among_previews(release.version)
            return not re.search(r"\d", release.version)  # without a date or hash, it is the newest
        if any(self._has_diverged(release, each) for each in self.releases):
            return False
        # A nightly has no depth to compare with the commits of its own release cycle.
        return bool(position.depth) or not any(
            each.position and each.position.depth and each.position.before == position.before
            for each in self.releases
        )

    def _is_among_previews(self, version: str) -> bool:
        """A number such as 17.0.0 does not say which of its cycle's commits are older."""
        if self.compiler not in COMPILERS or is_release(self.compiler, version):
            return False
        length = COMPILERS[self.compiler].series_length
        cycles = {each.position.before[:length] for each in self.releases if each.position}
        return version_numbers(version)[:length] in cycles

    def are_unordered(self, one: str, other: str) -> bool:
        """Whether two versions are commits of which neither is the older."""
        rows = [each for each in self.releases if each.version in (one, other)]
        return any(self._has_diverged(a, b) for a in rows for b in rows)

    @staticmethod
    def _has_diverged(release: ReleaseSizes, other: ReleaseSizes) -> bool:
        """Releases, and commits of different release cycles, have an order wherever they lie."""
        ours, theirs = release.position, other.position
        if release.tag or not (ours and theirs):
            return False
        return ours.before == theirs.before and other.version in ours.diverged

    def with_releases(self, releases: Iterable[ReleaseSizes]) -> "Series":
        """Add `releases`. One that cannot be measured today keeps the size that it had."""
        merged = {each.version: each for each in self.releases}
        for new in releases:
            old = merged.get(new.version, new)
            merged[new.version] = replace(
                new if new.size or not old.size else old,
                position=new.position or old.position,
                tag=new.tag or old.tag,
            )
        return replace(self, releases=tuple(sorted(merged.values(), key=lambda each: each.order)))


@dataclass(frozen=True, kw_only=True)
class Crash:
    """A compilation that the compiler did not survive."""

    toolchain: str
    level: str
    reason: str
    log: str
    command: tuple[str, ...]

    @classmethod
    def of(cls, measured: Measured) -> "Crash":
        failure = measured.measurement.failure
        assert failure
        return cls(
            toolchain=measured.compilation.toolchain.label,
            level=measured.compilation.level,
            reason=failure.reason,
            log=failure.log,
            command=measured.measurement.command,
        )


@dataclass(frozen=True, kw_only=True)
class Quotation:
    """A piece as the model first wrote it, in this program or in another; or one of real code."""

    text: str
    model: str
    instruction: str  # what the model had been asked
    provenance: Provenance | None = None  # then no model was asked


@dataclass(frozen=True)
class Step:
    instruction: str
    source: str  # the whole program after this step
    piece: Quotation | None = None  # what the step took from the pool


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How a generated program came to be."""

    model: str  # empty if all of the code is real
    strategy: str
    seed: str  # the program that the first step changed
    steps: tuple[Step, ...]
    provenance: tuple[Provenance, ...] = ()  # of the real code in it: the seed's, then the pieces'

    @property
    def is_mined(self) -> bool:
        """Whether the program is a real function as it was cut out."""
        return bool(self.provenance) and not self.steps


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One program, with all that is known about it."""

    source: Source
    baseline: Source | None = None
    file: str = ""  # as first given; empty for a generated program
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    origin: Origin | None = None
    comparisons: tuple[Series, ...] = ()
    crashes: tuple[Crash, ...] = ()

    @property
    def id(self) -> str:
        baseline = self.baseline.text if self.baseline else ""
        source = self.source
        return digest(source.language, source.text, baseline, *source.file_key)[:ID_LENGTH]

    @property
    def kind(self) -> str:
        return "crash" if self.crashes else "size" if self.comparisons else "clean"

    @property
    def program(self) -> Program:
        return Program(self.source, self.baseline)

    def of(self, program: Program) -> "Finding":
        """Itself, or for another `program`, a new finding from the same file."""
        if program == self.program:
            return self
        return Finding(source=program.source, baseline=program.baseline, file=self.file)

    def reduced(self, reduction: Reduction) -> Program:
        baseline = reduction.baseline
        edit = self.source.with_text
        return Program(edit(reduction.source), None if baseline is None else edit(baseline))

    def comparison_like(self, other: Comparison) -> Series | None:
        return next((each for each in self.comparisons if each.key == other.key), None)

    def with_comparison(self, comparison: Series) -> "Finding":
        """Add `comparison`, in place of the one with its key."""
        by_key = {each.key: each for each in (*self.comparisons, comparison)}
        return replace(self, comparisons=tuple(by_key.values()))

    def with_crash(self, crash: Crash) -> "Finding":
        by_key = {(each.toolchain, each.level): each for each in (*self.crashes, crash)}
        return replace(self, crashes=tuple(by_key.values()))


def is_commit(version: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40,64}", version))


@cache
def release_order(version: str, position: Position | None = None) -> Order:
    """Sorts releases by number, and commits and nightlies among them by their `position`.

    Those without one come last. A nightly's name holds its date, but a hash says nothing.
    """
    name = "" if is_commit(version) else version
    if position:
        return 0 if position.before else 1, position.before, False, position.depth, name
    numbers = version_numbers(version)
    return (0, numbers, True, (), "") if numbers else (2, (), False, (), name)
