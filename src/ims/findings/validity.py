"""Validates stored findings, which a screen does not, and refuses those that are no fair test."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ims.errors import ImsError, UsageError
from ims.findings.case import Case, case_with_key
from ims.findings.finding import Finding, Pair, Reduction, Series
from ims.findings.workspace import Workspace
from ims.oracles.check import validate, with_faults_shared
from ims.oracles.comparison import Experiment
from ims.validation import Validator
from ims.values import Assurance, Language, Program, Validation, digest
from ims.workbench import Workbench

_UNSETTLED = (Assurance.UNCHECKED, Assurance.UNPROVEN)
_NOT_INSTALLED = "is not installed"
_NOT_COMPILED = Validation(Assurance.UNCHECKED, "it does not compile here")


def validated(bench: Workbench, workspace: Workspace, findings: Sequence[Finding]) -> list[Finding]:
    """`findings` as they are stored once all is validated with today's rules and means."""
    validator = Validator(bench)

    def outdated() -> list[Finding]:
        means = cache(validator.means)
        return [
            finding
            for finding in findings
            if not all(_is_current(validator, means, finding, s) for s in finding.comparisons)
        ]

    def validate_all(finding: Finding) -> Finding:
        results = {s.key: _revalidated(bench, validator, finding, s) for s in finding.comparisons}
        shared = with_faults_shared([(s, results[s.key][0]) for s in finding.comparisons])
        for series, validation in zip(finding.comparisons, shared, strict=True):
            stamp = _stamp(validator.means, finding, series, series.gaps, validation)
            own, reductions = results[series.key]
            results[series.key] = (
                (own if own is validation else replace(validation, means=stamp)),
                reductions,
            )

        def record(now: Finding) -> Finding:
            merged = (_with_results(each, results.get(each.key)) for each in now.comparisons)
            return replace(now, comparisons=tuple(merged))

        return workspace.update(finding.id, record)

    for language in dict.fromkeys(each.source.language for each in outdated()):
        validator.prepare(language)
    pending, done = outdated(), {}
    with bench.progress.task("Validating", len(pending)) as task:
        for finding in bench.pool.map(validate_all, pending):
            done[finding.id] = finding
            task.advance()
    return [done.get(finding.id, finding) for finding in findings]


_Means = Callable[[Language, str, tuple[str, ...], bool], str]
_Results = tuple[Validation, dict[Reduction, Validation]]


def _stamp(
    means: _Means, finding: Finding, series: Series, pairs: Sequence[Pair], result: Validation
) -> str:
    """Any further compiler may settle an open result, and a screen can move a gap to others."""
    is_open = result.assurance in _UNSETTLED or result.reason.endswith(_NOT_INSTALLED)
    sides = (side.name for pair in pairs for side in (pair.suspect, pair.reference))
    return digest(means(finding.source.language, series.target, series.flags, is_open), *sides)[:12]


def _is_current(validator: Validator, means: _Means, finding: Finding, series: Series) -> bool:
    stored: list[tuple[Validation | None, Sequence[Pair]]] = [(series.validation, series.gaps)]
    stored += [(each.validation, [each]) for each in _reductions(series)]
    return all(
        old
        and old.rules == validator.rules
        and old.means == _stamp(means, finding, series, pairs, old)
        for old, pairs in stored
    )


def _reductions(series: Series) -> list[Reduction]:
    return [gap.reduction for gap in series.gaps if gap.reduction]


def _revalidated(
    bench: Workbench, validator: Validator, finding: Finding, series: Series
) -> _Results:
    def again(old: Validation | None, program: Program, pairs: Sequence[Pair]) -> Validation:
        results = [_validate_pair(bench, validator, series, program, each) for each in pairs]
        results = results or [validate(validator, series, program, None)]
        new = next((each for each in results if each.is_rejection), results[0])
        if _NOT_COMPILED in results:  # for want of a header, say, so it is tried again each time
            return old or _NOT_COMPILED
        # What was shown stands, where this machine only lacks the means to show it again.
        if old and new.assurance in _UNSETTLED and old.assurance not in _UNSETTLED:
            lacks_means = old.is_rejection and validator.missing(finding.source.language)
            new = old if old.rules == validator.rules or lacks_means else new
        stamp = _stamp(validator.means, finding, series, pairs, new)
        return replace(new, rules=validator.rules, means=stamp)

    reductions = {r: again(r.validation, finding.reduced(r), [r]) for r in _reductions(series)}
    return again(series.validation, finding.program, series.gaps), reductions


def _validate_pair(
    bench: Workbench, validator: Validator, series: Series, program: Program, pair: Pair
) -> Validation:
    """No compiler is downloaded for this."""
    toolchains = []
    for label in pair.toolchains:
        try:
            installed = bench.catalog.installed(label.partition("@")[0], series.target)
        except ImsError:  # its compiler or target is not known here
            installed = []
        if not any(each.label == label for each in installed):
            alone = validate(validator, series, program, None)
            if alone.assurance not in (Assurance.PROVED, Assurance.SAMPLED):
                return alone
            reason = f"the two objects were not compared, since {label} {_NOT_INSTALLED}"
            return replace(alone, reason=f"{alone.reason}; {reason}")
        language = program.source.language
        toolchains.append(bench.catalog.resolve(label, language, series.target, may_build=False))
    experiment = Experiment(
        series.comparison, program.as_seen_by(series.oracle), toolchains[0], toolchains[1]
    )
    references = [each for each in experiment.references if each.level == pair.reference.level]
    if not references:
        return validate(validator, series, program, None)
    sides = (
        replace(experiment.suspect, scope=pair.suspect.scope),
        replace(references[0], scope=pair.reference.scope),
    )
    if not all(bench.measurer.measure(side).size for side in sides):
        return _NOT_COMPILED
    return validate(validator, series, program, sides)


def _with_results(series: Series, results: _Results | None) -> Series:
    if results is None:
        return series
    validation, reductions = results
    gaps = (
        replace(gap, reduction=replace(gap.reduction, validation=reductions[gap.reduction]))
        if gap.reduction and gap.reduction in reductions
        else gap
        for gap in series.gaps
    )
    return replace(series, validation=validation, gaps=tuple(gaps))


def require_fair(case: Case, name: str) -> Case:
    """`case`, without a reduction that is no fair test itself."""
    if case.series.validation and case.series.is_invalid:
        raise unfair(name, case.series.validation.reason)
    if case.gap.reduction and case.gap.reduction.validation.is_rejection:
        gap = replace(case.gap, reduction=None)
        return Case(case.series.replacing(case.gap, gap), gap, case.finding)
    return case


def fair_case_with_key(bench: Workbench, workspace: Workspace, finding: Finding, key: str) -> Case:
    [finding] = validated(bench, workspace, [finding])
    return require_fair(case_with_key(finding, key), f"finding {finding.id}")


def unfair(name: str, reason: str) -> UsageError:
    return UsageError(
        f"{name} is no fair test, so it shows no compiler bug: {reason.rstrip('.')}.",
        "Correct the program, then run `ims check` on it.",
    )
