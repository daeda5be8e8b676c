"""The experiments on a gap's cause, run on the program and the release that a report shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from ims.explain.dumps import code_around, pipeline_of, rtl_after_expansion
from ims.explain.probe import Probe, take_fingerprint
from ims.explain.reproducer import IrEvidence, IrSearch
from ims.explain.switches import llvm_flags, with_flags
from ims.findings.case import Case
from ims.findings.fingerprint import DecidingPass, Fingerprint, Flip
from ims.oracles.check import validate
from ims.oracles.comparison import Experiment
from ims.reporting.outputs import Output, rerun, shortened, toolchain_named, with_assembly
from ims.toolchains.toolchain import Compilation
from ims.validation.validator import Validator
from ims.values import Assurance, Language, Oracle, Program, Verdict
from ims.workbench import Workbench

_LONGEST_IR = 60


@dataclass(frozen=True, kw_only=True)
class Cause:
    """What the experiments showed. It is empty where they could not be run."""

    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    good: Output | None = None  # what the suspect was studied against
    last_good: Output | None = None  # `good`, if it is an older release and not the reference
    # By "relaxation", "semantic", "cure" and "spoiler": the best option of each kind.
    options: dict[str, str] = field(default_factory=dict)
    runs: dict[str, tuple[Output, ...]] = field(default_factory=dict)  # show those, and "pass"
    code: dict[str, str] = field(default_factory=dict)  # GIMPLE, RTL or LLVM IR, by its caption
    ir: IrEvidence = field(default_factory=IrEvidence)

    @property
    def is_deliberate(self) -> bool:
        """Possibly: an option that relaxes the language's rules closes the gap."""
        return "relaxation" in self.options

    @property
    def deciding_pass(self) -> DecidingPass | None:
        return self.fingerprint.deciding_pass

    def showing(self, shown: Callable[[Output], Output]) -> "Cause":
        runs = {kind: tuple(map(shown, outputs)) for kind, outputs in self.runs.items()}
        return replace(self, runs=runs)


def cause_of(bench: Workbench, case: Case, suspect: Output, reference: Output) -> Cause:
    """Raises ImsError if a compiler fails."""
    experiment = _experiment(bench, case, suspect, reference)
    probe = Probe.of(bench, experiment)
    taken = _without_wrong_code(experiment, probe, take_fingerprint(bench, experiment))
    is_reference = probe.good.toolchain == reference.compilation.toolchain
    good = reference if is_reference else suspect  # otherwise an older release, on the same code
    good = rerun(bench, good, probe.good)
    if not is_reference:  # the symptom is then told from its code
        good = with_assembly(bench, good, case.series.function)
    bad, found = rerun(bench, suspect, probe.bad), taken.deciding_pass
    # No rule of the language asks for dead code, or for what another level does without.
    may_be_needed = case.series.oracle not in (Oracle.DEAD, Oracle.PIPELINE)
    relaxations, cures = taken.relaxations * may_be_needed, taken.telling_cures
    flips: dict[str, tuple[Output, Sequence[Flip]]] = {
        "relaxation": (bad, relaxations),
        "cure": (bad, cures),
        "semantic": (bad, () if relaxations or found or cures else taken.semantic_cures),
        "spoiler": (good, () if found or cures else taken.telling_spoilers),
    }
    best = {kind: (side, each[0]) for kind, (side, each) in flips.items() if each}
    runs: dict[str, tuple[Output, ...]] = {
        kind: (rerun(bench, side, with_flags(side.compilation, flip.flags)),)
        for kind, (side, flip) in best.items()
    }
    code = {}
    if found:
        side = (bad, good)[found.side]
        runs["pass"] = tuple(rerun(bench, side, each) for each in _trials(found, side.compilation))
        captions = (f"{when} {found.name} in {side.name}" for when in ("Before", "After"))
        code = dict(zip(captions, code_around(bench, side.compilation, found), strict=False))
        if not found.on_bad_side:
            code[f"After {found.name} in {bad.name}"] = _after_the_same(bench, probe.bad, found)
    elif taken.in_back_end and probe.bad.toolchain.kind.optimizer == "gcc":
        for side in (bad, good):
            rtl = rtl_after_expansion(bench.measurer, side.compilation)
            code[f"After expand in {side.name}"] = rtl
    ir = IrSearch(bench, probe.rule, probe.bad, probe.good).evidence(taken)
    return Cause(
        fingerprint=taken,
        good=good,
        last_good=None if is_reference else good,
        options={kind: flip.text for kind, (_, flip) in best.items()},
        runs=runs,
        code={c: "\n".join(shortened(e.splitlines(), _LONGEST_IR)) for c, e in code.items() if e},
        ir=replace(ir, reproducer=None) if suspect.source.language is Language.LLVM else ir,
    )


def _experiment(bench: Workbench, case: Case, suspect: Output, reference: Output) -> Experiment:
    """A regression is studied against the last good release, whichever oracle found it."""
    series, ours = case.series, suspect.compilation.toolchain
    if (step := case.regression) and series.oracle is not Oracle.VERSION:
        label = f"{series.compiler}@{step.before.version}"
        older = toolchain_named(bench, label, suspect.source.language, series.target)
        comparison = replace(series.comparison, oracle=Oracle.VERSION)
        experiment = Experiment(comparison, Program(suspect.source), ours, older)
        if not older.absent and experiment.judge(bench.measurer.measure).verdict is Verdict.BAD:
            return experiment
    against = None if series.oracle.uses_one_toolchain else reference.compilation.toolchain
    return Experiment(series.comparison, case.program, ours, against)


def _without_wrong_code(experiment: Experiment, probe: Probe, taken: Fingerprint) -> Fingerprint:
    """Code may shrink because it has become wrong, as when other passes rely on one that is off."""
    validator = Validator(probe.bench)

    def is_invalid(bad: Compilation) -> bool:
        sides = bad, probe.good
        result = validate(validator, experiment.comparison, experiment.program, sides)
        return result.assurance is Assurance.INVALID

    def breaks(flags: Sequence[str]) -> bool:
        changed = with_flags(probe.bad, flags)
        is_new = probe.code(changed) != probe.code(probe.good)
        return is_new and is_invalid(changed) and not is_invalid(probe.bad)

    if (found := taken.deciding_pass) and found.on_bad_side and found.flags and breaks(found.flags):
        taken = replace(taken, deciding_pass=None)
    wrong = list(takewhile(lambda each: breaks(each.flags), taken.telling_cures))
    return replace(taken, cures=tuple(each for each in taken.cures if each not in wrong))


def _after_the_same(bench: Workbench, side: Compilation, found: DecidingPass) -> str:
    """What the other side's pass makes of the code, if it runs once there and changes it."""
    runs = [each for each in pipeline_of(bench, side).runs if each.name == found.name]
    if len(runs) != 1 or runs[0].stage is not found.stage:
        return ""
    return "".join(code_around(bench, side, replace(found, number=runs[0].number))[1:])


def _trials(found: DecidingPass, side: Compilation) -> Iterator[Compilation]:
    if found.flags:
        yield with_flags(side, found.flags)
    elif not found.finished_by:  # which takes more than one command for each size
        for limit in (found.number - 1, found.number):
            yield with_flags(side, llvm_flags(side, f"-opt-bisect-limit={limit}"))
