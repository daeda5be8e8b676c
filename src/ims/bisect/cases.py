"""From findings to the cases of a bisection: what to ask of each, and between which ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ims.bisect.options import Options
from ims.bisect.trials import ScriptTrial, SizeTrial, Trial
from ims.builders.history import TRUNK
from ims.findings.finding import Finding, StoredComparison
from ims.oracles.rule import Rule
from ims.screening.changes import ChangeKind, changes, history_in_words
from ims.toolchains.dialects import Dialect
from ims.toolchains.specs import release_version
from ims.values import Language, Oracle, Verdict, version_numbers

# Oracles that share a level and flags share one search, led by the first that changes.
_PREFERENCE = (Oracle.DEAD, Oracle.VERSION, Oracle.CROSS, Oracle.PIPELINE)


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    finding: Finding | None
    file: str
    trials: tuple[Trial, ...]
    target: str
    older: str | None = None  # None for the start of the history
    newer: str = TRUNK

    @property
    def language(self) -> Language:
        return self.finding.source.language if self.finding else Language.C

    @property
    def comparisons(self) -> list[StoredComparison]:
        return [trial.stored for trial in self.trials if isinstance(trial, SizeTrial)]

    @property
    def release_history(self) -> str:
        """What screening knows, as a sentence."""
        screened = [each for each in self.comparisons if each.releases]
        return f"Across releases: {history_in_words(screened[0])}." if screened else ""


def cases_of(
    finding: Finding | None, file: str, options: Options, dialect: Dialect, rule: Rule
) -> Iterator[Case]:
    """One case for each level, set of flags and target that `finding` is compared at."""
    older, newer = options.by_age(options.good, options.bad)
    blank = Case(
        finding=finding,
        file=file,
        trials=(),
        target=options.request.target,
        older=older,
        newer=newer or TRUNK,
    )
    if options.script or finding is None:
        source = finding.source if finding else None
        yield replace(blank, trials=(ScriptTrial(options.script or "", source),))
        return
    for known in _settings_of(finding, options, dialect, rule):
        trials = tuple(SizeTrial(finding, each) for each in _comparisons(finding, known, options))
        yield replace(blank, trials=trials, target=known[0].target)


def with_screened_ends(case: Case, options: Options) -> Case | None:
    """Fill in the omitted ends from the releases' sizes, or None if they show no way to."""
    older, newer = options.by_age(options.good, options.bad)
    wanted = ChangeKind.FIX if options.find_fix else ChangeKind.REGRESSION
    lowest, highest = _numbers(older), _numbers(newer)
    steps = [
        (change.before.version, change.after.version)
        for comparison in case.comparisons
        for change in changes(comparison)
        if change.kind is wanted
        and version_numbers(change.after.version)[: len(lowest) or None] > lowest
        and (not highest or version_numbers(change.before.version) < highest)
    ]
    if steps and (not newer or highest):
        before, after = max(steps, key=lambda step: version_numbers(step[1]))
        return replace(case, older=older or before, newer=newer or after)
    if older:
        return case
    # No release shows the change, so it may lie between one of them and a later commit.
    newer = newer or next(_commits_seen_bad(case, options), None)
    start = _newest_release(case, Verdict.BAD if options.find_fix else Verdict.GOOD, highest)
    return replace(case, older=start, newer=newer) if start and newer else None


def _numbers(end: str | None) -> tuple[int, ...]:
    return version_numbers(release_version(end or "") or "")


def _commits_seen_bad(case: Case, options: Options) -> Iterator[str]:
    for comparison in case.comparisons if not options.find_fix else ():
        if comparison.witness and not _numbers(version := comparison.witness.suspect.version):
            yield version


def _newest_release(case: Case, wanted: Verdict, below: tuple[int, ...]) -> str | None:
    versions = [
        release.version
        for comparison in case.comparisons
        for release, verdict in zip(comparison.releases, comparison.verdicts, strict=True)
        if verdict is wanted and (numbers := _numbers(release.version))
        if not below or numbers < below
    ]
    return max(versions, key=version_numbers, default=None)


def _settings_of(
    finding: Finding, options: Options, dialect: Dialect, rule: Rule
) -> Sequence[list[StoredComparison]]:
    """The finding's comparisons in groups that compile alike, or else one new comparison."""
    request = options.request
    level = dialect.level_named(request.level) if request.level else None
    groups = defaultdict(list)
    for stored in finding.comparisons:
        if (
            stored.compiler == options.compiler
            and level in (None, stored.level)
            and request.flags in ((), stored.flags)
            and request.target in ("", stored.target)
        ):
            groups[stored.level, stored.flags, stored.target].append(stored)
    new = StoredComparison(
        oracle=Oracle.VERSION,
        compiler=options.compiler,
        level=level or dialect.size_level,
        flags=request.flags,
        target=request.target,
        rule=rule,
        found_by="bisect",
    )
    return list(groups.values()) or [[new]]


def _comparisons(
    finding: Finding, known: list[StoredComparison], options: Options
) -> list[StoredComparison]:
    by_oracle = {each.oracle: each for each in known}
    first = known[0]
    if not first.pinned:
        return known  # a project's file is compared as its project says, and in no other way
    comparisons = [
        by_oracle.get(oracle)
        or StoredComparison(
            # Between two ends, a new `cross` comparison would ask what `version` does.
            oracle=Oracle.VERSION if oracle is Oracle.CROSS else oracle,
            compiler=first.compiler,
            level=first.level,
            flags=first.flags,
            target=first.target,
            pinned=first.pinned,
            rule=first.rule,
            found_by="bisect",
        )
        for oracle in _PREFERENCE
        if oracle in (options.request.oracles or _PREFERENCE)
        and (oracle is not Oracle.DEAD or finding.baseline)
    ]
    distinct = {each.key: by_oracle.get(each.oracle, each) for each in comparisons}
    return sorted(distinct.values(), key=lambda each: each.witness is None)
