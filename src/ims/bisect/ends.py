"""Resolves the two ends of a range, and checks that a case really changes between them."""

from collections.abc import Sequence

from ims.bisect.cases import Case
from ims.bisect.compilers import Releases
from ims.bisect.hunt import End
from ims.bisect.options import Options, Status
from ims.bisect.trials import Reading, Trial
from ims.builders.history import History
from ims.builders.revisions import resolve
from ims.errors import UsageError
from ims.screening.changes import short_version
from ims.toolchains.specs import release_version
from ims.values import Verdict


def locate(history: History, older: str | None, newer: str, options: Options) -> tuple[End, End]:
    """The ends' commits. Raises if there is nothing between them to search."""
    tip = resolve(history, newer)
    if older is None:
        earlier = (v for v, at in history.releases.items() if history.fork_point(at, tip) != tip)
        older = next(earlier, None) or history.root(tip)
    start = resolve(history, older)
    good, bad = options.by_age(older, newer)
    base = history.fork_point(start, tip)
    if start == tip:
        raise UsageError(
            f"--good {good} and --bad {bad} are the same commit, {tip[:12]}.",
            "Give two different ends, or leave one out to have it found.",
        )
    if base is None:
        raise UsageError(
            f"{older} and {newer} have no history in common in {history.repository.name}.",
            "If that is a shallow clone, run `git fetch --unshallow` in it.",
        )
    if base == tip:
        order = "newer" if options.find_fix else "older"
        other = "leave out" if options.find_fix else "add"
        raise UsageError(
            f"the ends are swapped: --good must be {order}, but {older} comes after {newer}.",
            f"Try --good {bad} --bad {good}, or {other} --find-fix, which looks for a fix.",
        )
    return End(name=older, commit=start), End(name=newer, commit=tip)


def with_compiler(end: End, history: History, releases: Releases) -> End:
    """Choose what judges `end`: its released binary, or else a build."""
    assert end.commit
    version = next((v for v, commit in history.releases.items() if commit == end.commit), None)
    is_named_release = version and release_version(end.name)
    if version and (version in releases.installed or (is_named_release and releases.may_download)):
        release = releases.named(version)
        if release:
            return End(name=end.name, commit=end.commit, release=release)
    return End(name=end.name, commit=end.commit, built=history.stand_in(end.commit))


def leading_trial(
    case: Case, older: Sequence[Reading], newer: Sequence[Reading], options: Options
) -> tuple[Trial, tuple[Reading, Reading]] | None:
    """The first of the case's trials whose verdict changes as asked, with its two readings."""
    for trial, before, after in zip(case.trials, older, newer, strict=True):
        if trial.separates(*((after, before) if options.find_fix else (before, after))):
            return trial, (before, after)
    return None


def why_left_out(
    case: Case,
    ends: tuple[End, End],
    older: Sequence[Reading],
    newer: Sequence[Reading],
    options: Options,
) -> tuple[Status, str]:
    """For a case with no leading trial: what is wrong with its ends, and the next step."""
    if not case.trials:
        return Status.UNMEASURABLE, "The dead oracle needs NAME.base.EXT beside the case."
    first, second = (display_name(end) for end in ends)
    if leading_trial(case, newer, older, options):
        good, bad = options.by_age(ends[0].name, ends[1].name)
        flag, change = ("", "a regression") if options.find_fix else (" --find-fix", "a fix")
        return Status.SWAPPED, (
            f"It is bad at --good {good} and good at --bad {bad}, which is {change}. Try: "
            f"ims bisect {case.file} --compiler {options.compiler} --good {bad} --bad {good}{flag}"
        )
    trial, before, after = case.trials[0], older[0], newer[0]
    for name, reading in ((first, before), (second, after)):
        if trial.verdict(reading, before, after) is Verdict.UNKNOWN:
            return Status.UNMEASURABLE, (
                f"{options.compiler}@{name} {reading.problem.rstrip('.')}. "
                "Choose another end, or correct the case."
            )
    advice = f"{case.release_history} Try other ends, or leave them out to have them found.".strip()
    if before.size is None or after.size is None:
        return Status.NO_CHANGE, f"The script calls both ends {before.scripted}. Try other ends."
    old, new = map(case.comparisons[0].rule.bytes_of, (before.size, after.size))
    sizes = (
        f"{first} and {second} both compile it to {old} bytes"
        if old == new
        else f"It is {old} bytes at {first} and {new} at {second}, which changes no verdict"
    )
    if trial.verdict(before, after, after) is trial.verdict(after, after, after) is Verdict.BAD:
        sizes += " (bad at both)"
    change = "fix" if options.find_fix else "regression"
    return Status.NO_CHANGE, f"{sizes}, so there is no {change} between them. {advice}"


def display_name(end: End) -> str:
    is_hash = end.commit and end.commit.startswith(end.name) and len(end.name) > 12
    return short_version(end.name) if is_hash or release_version(end.name) == end.name else end.name
