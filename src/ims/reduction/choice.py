"""From a program and the options of `check` to the one case that is reduced."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from ims.errors import ImsError, UsageError
from ims.findings.case import Case, best_case, leading_violation
from ims.findings.finding import Finding, Series
from ims.findings.validity import require_fair, unfair, validated
from ims.findings.workspace import Workspace
from ims.measuring.functions import function_growth
from ims.oracles.check import Outcome, Violation, check
from ims.oracles.comparison import Experiment
from ims.oracles.plan import Request, experiments_on
from ims.reduction.draft import Draft
from ims.syntax.names import isolating
from ims.toolchains.specs import is_path, refuse_flags
from ims.validation import Validator
from ims.values import Language, Verdict
from ims.workbench import Workbench

_FUNCTIONS_TRIED = 3


@dataclass(frozen=True)
class Reducible:
    """A stored case that has passed validation, with the experiments that a reduction repeats."""

    case: Case
    experiment: Experiment  # shows the violation
    studied: Experiment  # shows its cause best

    @classmethod
    def of(cls, bench: Workbench, case: Case, experiment: Experiment) -> "Reducible":
        with suppress(ImsError):
            if case.regression:
                return cls(case, experiment, case.studied.experiment(bench.catalog))
        return cls(case, experiment, experiment)


def choose(bench: Workbench, workspace: Workspace, given: Finding, request: Request) -> Reducible:
    """A case that the workspace knows, where `request` allows it; or else a new one."""
    name = workspace.file_of(given)
    if given.source.language is Language.LLVM:
        bench.progress.note(
            "Of LLVM IR, ims removes only whole functions and what nothing uses. To shrink their "
            "bodies, give the test of `ims reduce --script` to llvm-reduce."
        )
    if given.id in workspace.ids() and (compilers := _compilers_only(bench, request)) is not None:
        [known] = validated(bench, workspace, [workspace.load(given.id)])
        if case := best_case(known, replace(request, compilers=tuple(compilers))):
            return replayed(bench, require_fair(case, name))
    found = {each.judgement: each.validation for each in _violations(bench, given, request, name)}
    judgement = leading_violation(list(found))
    assert judgement
    series = Series.of(judgement, "reduce", found[judgement])
    given = given.of(given.program.in_standard(judgement.experiment.program.source.standard))
    finding = replace(given, comparisons=(series,), crashes=())
    [finding] = validated(bench, workspace, [workspace.add(finding)[0]])
    case = workspace.update_case(Case(series, series.gaps[0], finding))
    return Reducible.of(bench, case, judgement.experiment)


def replayed(bench: Workbench, case: Case) -> Reducible:
    experiment = case.experiment(bench.catalog)
    judgement = experiment.judge(bench.measurer.measure)
    if judgement.verdict is not Verdict.BAD:
        raise UsageError(
            f"finding {case.finding.id} no longer shows its {experiment.oracle} violation"
            f"{judgement.reason and ': '}{judgement.reason}.",
            f"Measure it again with: ims screen {case.finding.id}",
        )
    return Reducible.of(bench, case, experiment)


def isolated(bench: Workbench, experiment: Experiment) -> Iterator[Experiment]:
    """`experiment` on single functions that violate the rule, the greatest gap first."""
    draft, function = Draft(experiment.program), experiment.comparison.function
    if experiment.comparison.twin:
        return
    for name in [function] if function else _grown(bench, experiment):
        for edit in filter(None, isolating(draft.tokens, name)):
            part = experiment.of(draft.apply(edit))
            if part.judge(bench.measurer.measure).verdict is Verdict.BAD:
                yield part


def _grown(bench: Workbench, experiment: Experiment) -> list[str]:
    """Each reference counts, since the best level for the file need not be a function's best."""
    ours, *references = map(bench.measurer.measure, experiment.compilations)
    rows = [row for each in references if each.size for row in function_growth(each, ours)]
    rows.sort(key=lambda row: -row.growth)
    names = dict.fromkeys(row.name for row in rows if row.growth >= experiment.rule.min_bytes)
    return list(names)[:_FUNCTIONS_TRIED]


def _compilers_only(bench: Workbench, request: Request) -> list[str] | None:
    """The compilers that `request` picks, or None if it describes a comparison of its own."""
    if request.against or request.level or request.flags or request.target:
        return None
    if any(map(is_path, request.compilers)):
        return None
    specs = [bench.catalog.parse(name) for name in request.compilers]
    return None if any(spec.version for spec in specs) else [spec.compiler for spec in specs]


def _violations(
    bench: Workbench, given: Finding, request: Request, name: str
) -> tuple[Violation, ...]:
    language = given.source.language
    refuse_flags(request.against or "")  # a finding has one set of flags
    experiments = experiments_on(bench, given.program, request)
    validator = Validator(bench)
    validator.prepare(language)
    result = check(bench, experiments, validator)
    if result.verdict in (Outcome.INVALID, Outcome.UNPROVEN):
        raise unfair(name, result.reason)
    if result.verdict is Outcome.CLEAN:
        raise UsageError(
            f"no oracle fires on {name}, so there is nothing to keep while it shrinks.",
            "See its sizes with `ims check`; name the releases that differ with --compiler and "
            "--against, or find them with `ims screen`.",
        )
    return result.violations
