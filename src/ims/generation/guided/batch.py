"""The jobs that compile many programs as one file: judging a batch, and trimming a candidate."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice

from ims.explain.shape import shape_between
from ims.explain.switches import with_flags
from ims.explain.upstream import known_cause_of
from ims.generation.evaluate import NoiseFilter, unless_machine_failed
from ims.generation.guided.candidates import LeadViolation, Symptom, likeness, symptom_of
from ims.generation.guided.coverage import Ablation, Dependence, dependences
from ims.generation.places import Outline
from ims.generation.programs import Mutant
from ims.generation.state import Rejection
from ims.measuring.batches import Batch, Estimate, measure_alone
from ims.oracles.check import Judged
from ims.oracles.comparison import Experiment, Judgement, Measured
from ims.oracles.plan import Plan
from ims.syntax import shrinking
from ims.syntax.names import Names
from ims.syntax.tokens import Edit, Tokens
from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind, Oracle, Program, Source, Verdict
from ims.workbench import Workbench

_PASSES = (shrinking.statements, shrinking.nesting, shrinking.variables, shrinking.expressions)
_ROUNDS = 5
_ATTEMPTS = 32  # a round
_LEAST_SHARE_OF_GAP = 0.5
_LEAST_LIKENESS = 0.5
_ABLATION_BONUS = 15

Estimator = Callable[[Compilation], Estimate]


@dataclass(frozen=True, kw_only=True)
class BatchResult:
    """What a batch says of one program."""

    compiles: bool = True
    code_bytes: int = 0
    rejection: Rejection | None = None
    violation: LeadViolation | None = None
    crashes: bool = False


def judge_batch(
    bench: Workbench,
    plan: Plan,
    noise: NoiseFilter,
    programs: Sequence[Mutant],
    ablation: Ablation | None = None,
) -> tuple[list[BatchResult], list[Dependence], float]:
    """Judge `programs` under every oracle, to say which deserve to be judged alone.

    The `ablation` then gets as much time as that took, and more the more programs have regressed.
    The last result is the seconds by which it overran that, or is negative.
    """
    batch, start = Batch(bench.measurer), time.monotonic()
    yardsticks = [plan.yardstick(each.source) for each in programs]
    estimates = _estimate_all(batch, yardsticks)
    results = [_filtered(p, y, estimates[y]) for p, y in zip(programs, yardsticks, strict=True)]
    experiments = {
        at: plan.experiments(Program(program.source, program.baseline))
        for at, (program, result) in enumerate(zip(programs, results, strict=True))
        if not (result.rejection or result.crashes)
    }
    wanted = (c for each in experiments.values() for one in each for c in one.compilations)
    estimates |= _estimate_all(batch, [each for each in wanted if each not in estimates])
    for at, each in experiments.items():
        results[at] = _judged(results[at], each, estimates.__getitem__, noise)
    kinds = [each.violation.kind[0] for each in results if each.violation]
    share = 1 + _ABLATION_BONUS * kinds.count(Oracle.VERSION) / len(programs)
    allowed = share * (time.monotonic() - start)
    if ablation is None:
        return results, [], -allowed
    fair = [at for at in experiments if not (results[at].rejection or results[at].crashes)]
    fair.sort(key=lambda at: (not results[at].violation, results[at].code_bytes))
    controls = (replace(ablation.control, source=programs[at].source) for at in fair)
    sizes = {
        each.source: size
        for each in controls
        if estimates[each].is_shared and (size := estimates[each].measurement.size)
    }
    deadline = time.monotonic() + allowed
    needed = dependences(batch, ablation, sizes, allowed)
    return results, needed, time.monotonic() - deadline


def _estimate_all(batch: Batch, compilations: Sequence[Compilation]) -> dict[Compilation, Estimate]:
    """Measure `compilations` with one compile for each toolchain and level."""
    alike: dict[tuple[object, ...], dict[Source, Compilation]] = defaultdict(dict)
    for each in compilations:
        alike[each.toolchain, each.level][each.source] = each
    return {
        by_source[source]: estimate
        for by_source in alike.values()
        for source, estimate in batch.measure(
            list(by_source), next(iter(by_source.values()))
        ).items()
    }


def violation_alone(bench: Workbench, judged: Judged, noise: NoiseFilter) -> LeadViolation | None:
    """The violation of a program that was judged outside any batch."""
    return _violation(judged, lambda each: measure_alone(bench.measurer, each), noise)


def is_known_upstream(bench: Workbench, violation: Judgement) -> bool:
    """It is judged again, since sizes from a batch cannot be set against those of a lone file."""
    return known_cause_of(bench, violation.experiment.judge(bench.measurer.measure)) is not None


def _symptom_between(bad: Estimate, good: Estimate) -> Symptom:
    undefined = bad.measurement.undefined, good.measurement.undefined
    return symptom_of(shape_between(bad.functions(), good.functions(), *undefined))


def _filtered(program: Mutant, yardstick: Compilation, estimate: Estimate) -> BatchResult:
    measurement = unless_machine_failed(yardstick, estimate.measurement)
    if measurement.failure and measurement.failure.kind is FailureKind.CRASH:
        return BatchResult(crashes=True)
    if measurement.size is None:
        return BatchResult(compiles=False, rejection=Rejection.COMPILE_ERROR)
    if estimate.is_suspicious:
        return BatchResult(rejection=Rejection.UNDEFINED_BEHAVIOUR)
    if measurement.size.code_bytes < program.code_bytes:
        return BatchResult(rejection=Rejection.MONOTONIC_SIZE)
    return BatchResult(code_bytes=measurement.size.code_bytes)


def _judged(
    first: BatchResult, experiments: list[Experiment], estimate: Estimator, noise: NoiseFilter
) -> BatchResult:
    estimates = {c: estimate(c) for each in experiments for c in each.compilations}
    judged = Judged(
        judgements=tuple(each.judge(lambda c: estimates[c].measurement) for each in experiments),
        measured=tuple(Measured(c, each.measurement) for c, each in estimates.items()),
    )
    if judged.failed(FailureKind.CRASH):
        return replace(first, crashes=True)
    if judged.failed(FailureKind.NO_CODE) or any(e.is_suspicious for e in estimates.values()):
        return replace(first, rejection=Rejection.UNDEFINED_BEHAVIOUR)
    if judged.failed(FailureKind.TIMEOUT):  # so that it has no children, which would hang too
        return replace(first, rejection=Rejection.COMPILE_ERROR)
    if violation := _violation(judged, estimate, noise):
        return replace(first, violation=violation)
    return replace(first, rejection=Rejection.MARGINAL if judged.bad else None)


def _violation(judged: Judged, estimate: Estimator, noise: NoiseFilter) -> LeadViolation | None:
    lead = noise.leading(judged)
    if lead is None:
        return None
    on_dead_code = [j.verdict for j in judged.judgements if j.experiment.oracle is Oracle.DEAD]
    return LeadViolation(
        judgement=lead,
        symptom=_symptom_between(
            *(estimate(s.compilation) for s in (lead.suspect, lead.reference))
        ),
        is_doubtful=lead.experiment.oracle is Oracle.DEAD and Verdict.GOOD not in on_dead_code,
    )


def trimmed(bench: Workbench, violation: LeadViolation, noise: NoiseFilter) -> Source:
    """The program without what `violation` does not need, found a batch of attempts at a time.

    Most candidates are a known weakness with other code around it, which shows once that is gone.
    """
    first = violation.judgement
    batch, source = Batch(bench.measurer), first.suspect.compilation.source
    sides = first.suspect.compilation, first.reference.compilation
    symptom, least_gap = violation.symptom, _LEAST_SHARE_OF_GAP * first.excess
    if violation.lost:  # of several causes, that one must stay
        sides = with_flags(sides[1], violation.lost.flags), sides[1]
        symptom = _symptom_between(*(measure_alone(bench.measurer, each) for each in sides))
        least_gap = noise.rule.min_bytes

    def still_violates(bad: Estimate, good: Estimate) -> bool:
        ours, theirs = bad.measurement.size, good.measurement.size
        if bad.is_suspicious or good.is_suspicious or not (ours and theirs):
            return False
        return (
            noise.rule.excess(ours, theirs) >= least_gap
            and noise.is_notable(first.experiment, ours, theirs)
            and likeness(_symptom_between(bad, good), symptom) >= _LEAST_LIKENESS
        )

    def survivors(attempts: list[Source]) -> list[Source]:
        bad = batch.measure(attempts, sides[0])
        # Many attempts leave too little code to hold the gap.
        large = [a for a in bad if (s := bad[a].measurement.size) and s.code_bytes > least_gap]
        good = batch.measure(large, sides[1])
        return [each for each in large if still_violates(bad[each], good[each])]

    combined: list[Source] = []
    for _ in range(_ROUNDS):
        tokens = Tokens(source)
        edits = (edit for each in _PASSES for edit in each(tokens))
        attempts = dict(islice(_applied(tokens, edits), _ATTEMPTS))
        passed = sorted(survivors([*attempts, *combined]), key=lambda each: len(each.text))
        if not passed:
            break
        source = passed[0]
        # Edits that pass one by one often pass together, which the next round finds out.
        together = accumulate((attempts[each] for each in passed if each in attempts), _both)
        combined = [a for a, _ in _applied(tokens, together) if len(a.text) < len(source.text)]
    return source


def _both(one: Edit, other: Edit) -> Edit:
    return {**one, **other} if one.keys().isdisjoint(other) else one


def _applied(tokens: Tokens, edits: Iterable[Edit]) -> Iterator[tuple[Source, Edit]]:
    names, seen = Names(tokens), {tokens.source}
    for edit in edits:
        if edit and not names.are_left_undeclared_by(edit):
            attempt = tokens.apply(edit)
            if attempt not in seen and len(attempt.text) < len(tokens.source.text):
                seen.add(attempt)
                outline = Outline(attempt)
                if outline.nodes("statement") and outline.is_worth_compiling:
                    yield attempt, edit
