"""Gathers what a bug report states. Each figure in it is measured on the program that it shows."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ims.compilers import is_release
from ims.corpus.weighing import Weigher
from ims.errors import ImsError
from ims.execution import process
from ims.findings.case import Case
from ims.findings.finding import Crash, Finding, Gap, is_commit, release_order
from ims.findings.gaps import same_gap, settled
from ims.findings.weight import Impact, KnownCause, Weight
from ims.oracles.comparison import Experiment
from ims.reporting.cause import Cause, cause_of
from ims.reporting.commands import PortableCommand, plain_flags
from ims.reporting.flags import SpareFlags
from ims.reporting.outputs import (
    Output,
    as_reported,
    outputs_of,
    rerun,
    toolchain_named,
    with_assembly,
)
from ims.reporting.regression_tests import RegressionTest, regression_test
from ims.reporting.trackers import tracker_of
from ims.reporting.variants import Variant, variants_of
from ims.screening.order import preview_position
from ims.screening.releases import ReleaseSet
from ims.screening.series import SeriesPlan
from ims.toolchains.toolchain import Compilation, Toolchain
from ims.values import Oracle, Verdict
from ims.workbench import Workbench

# The rest of what a compiler says about itself names folders of this machine, or is noise.
_VERSION_LINE = re.compile(
    r"(?i)(?!.*[ =]\.*/)(.*\bversion\b|rustc \d|(target|host|commit-\w+|release): )"
)


@dataclass(frozen=True, kw_only=True)
class ReportEvidence:
    outputs: tuple[Output, ...]  # the suspect, then any reference, with every pinned flag
    # The same with only the flags that they need, then any last good release that is neither.
    shown: tuple[Output, ...]
    versions: dict[str, str]  # what each compiler says of itself, by label
    case: Case | None = None  # None for a crash
    cause: Cause = field(default_factory=Cause)
    variants: tuple[Variant, ...] = ()
    test: RegressionTest | None = None
    impact: Impact | None = None  # on real code: of the cause's cure, or else of the regression
    known: KnownCause | None = None
    crashes: tuple[Crash, ...] = ()  # the reported one first
    left_out: tuple[str, ...] = ()  # flags of a crash that could not be checked


def evidence_of_size(bench: Workbench, case: Case) -> ReportEvidence:
    case = as_reported(case)
    plan = _plan(bench, case)
    case = _on_newest_release(bench, _on_releases(bench, case, plan), plan)
    outputs, series = outputs_of(bench, case), case.series
    versions = _versions(bench, outputs, series.target)
    if missing := dict.fromkeys(each.toolchain for each in outputs if not each.assembly):
        bench.progress.note(
            f"The report lacks the assembly of {' and '.join(missing)}, and names no cause. "
            "To have both, install or add that with `ims toolchains`."
        )
        return ReportEvidence(outputs=outputs, shown=outputs, versions=versions, case=case)
    cause = _cause(bench, case, *outputs)
    compared = (*outputs, *filter(None, [cause.last_good]))
    stated = [each.compilation for runs in (compared, *cause.runs.values()) for each in runs]
    rows = (side for each in plan.experiments for side in each.sides(bench.measurer.measure))
    stated += (each.compilation for each in rows if each and each.measurement.size)
    spare = SpareFlags.of(bench.measurer, stated)

    def brief(output: Output) -> Output:
        return rerun(bench, output, spare.removed_from(output.compilation))

    shown = tuple(with_assembly(bench, brief(each), series.function) for each in compared)
    by_function = series.is_of_a_function and not series.rule.total_only
    tracker = tracker_of(series.compiler)
    case = replace(case, gap=replace(case.gap, fingerprint=cause.fingerprint))
    weight = _weight(bench, case, cause)
    return ReportEvidence(
        outputs=outputs,
        shown=shown,
        versions=versions | _versions(bench, compared[2:], series.target),
        case=case,
        impact=weight.impact if weight else None,
        known=weight.known if weight else None,
        cause=cause.showing(brief),
        variants=tuple(variants_of(bench, case, outputs)),
        test=regression_test(bench, tracker, shown[0], shown[-1], by_function=by_function),
    )


def evidence_of_crash(bench: Workbench, finding: Finding, crashes: list[Crash]) -> ReportEvidence:
    """The report is about the newest release that crashes."""
    newest = max(crashes, key=lambda each: release_order(each.toolchain.partition("@")[2]))
    compiler = newest.toolchain.partition("@")[0]
    compilation, left_out = _compilation_of_crash(bench, finding, newest)
    command = PortableCommand.of(compilation, newest.command)
    output = Output(
        toolchain=newest.toolchain,
        level=newest.level,
        source=finding.source,
        compilation=compilation,
        command=command,
    )
    log = newest.log.replace(f"{bench.settings.cache_dir}/", "")
    others = [c for c in crashes if c != newest and c.toolchain.startswith(f"{compiler}@")]
    return ReportEvidence(
        outputs=(output,),
        shown=(output,),
        versions=_versions(bench, (output,), ""),
        crashes=(replace(newest, log=log), *others),
        left_out=tuple(left_out),
    )


def _compilation_of_crash(
    bench: Workbench, finding: Finding, crash: Crash
) -> tuple[Compilation, list[str]]:
    """With the flags that it goes without."""
    source = finding.source
    toolchain = toolchain_named(bench, crash.toolchain, source.language, "")
    compilation = Compilation(source=source, toolchain=toolchain, level=crash.level)
    pins = [flag for pin in compilation.pins for flag in pin]
    flags, left_out = plain_flags(crash.command, pins)
    return replace(compilation, flags=tuple(flags), pinned=False), left_out


def _plan(bench: Workbench, case: Case) -> SeriesPlan:
    """On every installed release and trunk, and on the screened commits that are still built."""
    series, language = case.series, case.finding.source.language

    def named(version: str) -> Toolchain:
        return toolchain_named(bench, f"{series.compiler}@{version}", language, series.target)

    installed = bench.catalog.installed(series.compiler, series.target)
    positions = {t.version: at for t in installed if not t.numbers and (at := preview_position(t))}
    lacking = (row.version for row in series.releases if is_commit(row.version) and not row.size)
    built = (each for each in map(named, lacking) if not each.absent)
    releases = ReleaseSet(
        compiler=series.compiler, toolchains=(*installed, *built), positions=positions
    )
    return SeriesPlan(series, case.program, releases)


def _on_releases(bench: Workbench, case: Case, plan: SeriesPlan) -> Case:
    measured, gap = bench.measure_all(plan.compilations), case.gap
    series = case.series.with_releases(plan.assess(measured.__getitem__).releases)
    if gap.reduction is None:  # else the sizes of its commits are another program's
        series = settled(series)
        gap = same_gap(series, gap) or gap
    return Case(series, gap, case.finding)


def _on_newest_release(bench: Workbench, case: Case, plan: SeriesPlan) -> Case:
    """The gap on the last release that has it; for a growth, against the last good one."""
    series, gap = case.series, case.gap
    toolchains = {each.version: each for each in plan.releases.toolchains}
    against: Toolchain | None = None
    if not series.oracle.uses_one_toolchain:
        language = case.finding.source.language
        against = toolchain_named(bench, gap.reference.toolchain, language, series.target)
        last_good = case.began.before if case.is_growth and case.began else None
        if last_good and last_good.order > series.order(gap.reference.version):
            against = toolchains.get(last_good.version, against)
    later = (each for each in case.bad_versions if series.order(each) > case.place)
    for version in (gap.suspect.version, *(e for e in later if is_release(series.compiler, e))):
        if version not in toolchains or (against and against.absent):
            continue
        experiment = Experiment(series.comparison, case.program, toolchains[version], against)
        judgement = experiment.judge(bench.measurer.measure)
        if judgement.verdict is not Verdict.BAD:
            continue
        found = Gap.of(judgement.suspect, judgement.reference)
        has_grown = series.rule.violated(series.oracle, found.suspect.size, case.gap.suspect.size)
        if series.oracle is Oracle.VERSION and has_grown:
            break  # that is another regression
        gap = replace(gap, suspect=found.suspect, reference=found.reference)
    return Case(series.replacing(case.gap, gap), gap, case.finding)


def _cause(bench: Workbench, case: Case, suspect: Output, reference: Output) -> Cause:
    try:
        return cause_of(bench, case, suspect, reference)
    except ImsError as error:
        bench.progress.note(f"The report names no cause: {error.message}")
        return Cause()


def _weight(bench: Workbench, case: Case, cause: Cause) -> Weight | None:
    """A stored one is of another program or release. None if a release would be downloaded."""
    gap = (case if "cure" in cause.options else case.studied).gap
    language, target = case.finding.source.language, case.series.target
    sides = (gap.suspect, gap.reference)
    if any(toolchain_named(bench, each.toolchain, language, target).absent for each in sides):
        return None
    return Weigher(bench).weight_of(case)


def _versions(bench: Workbench, outputs: tuple[Output, ...], target: str) -> dict[str, str]:
    versions = {}
    for output in outputs:
        lines = []
        toolchain = toolchain_named(bench, output.toolchain, output.source.language, target)
        if not (toolchain.absent or toolchain.remote):
            flags = toolchain.kind.version_flags
            with suppress(OSError):
                done = process.run((*toolchain.command, *flags), timeout=30)
                lines = (done.stdout + done.stderr).splitlines() if done.ok else []
        kept = filter(_VERSION_LINE.match, lines)
        versions[output.toolchain] = "\n".join(kept).strip() or output.toolchain.replace("@", " ")
    return versions
