"""Weighs cases: tries their cure or their step on the corpus, and asks whether they are known."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from ims.corpus.files import CorpusFile, corpus_files
from ims.errors import ImsError, UsageError
from ims.explain import upstream
from ims.explain.shape import FILLERS, shape_between
from ims.explain.store import fingerprint_of
from ims.explain.switches import llvm_flags, with_flags
from ims.findings.case import Case
from ims.findings.fingerprint import Fingerprint, Flip, Shape
from ims.findings.gaps import belongs_to
from ims.findings.weight import Impact, RealFunction, Weight
from ims.findings.workspace import Workspace
from ims.grouping.groups import Group, group_findings, without_guesses
from ims.measuring.disassembly import Function
from ims.measuring.functions import function_growth, short_name, source_name
from ims.oracles.comparison import Measured
from ims.oracles.rule import Rule
from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind, Language, Measurement, Oracle, Size, digest, short_version
from ims.workbench import Workbench

_METHOD = "4"  # raise it when a change outdates stored weights


@dataclass(frozen=True)
class _Contrast:
    """Two ways to compile, of which the second lacks a gap's cause."""

    by: str
    bad: Compilation
    good: Compilation
    good_name: str
    # The same two with the cause taken away, by means too crude for a workaround.
    without_cause: tuple[Compilation, Compilation] | None = None


class Weigher:
    """Looks for the corpus of a language once, and only if a case can be tried on it."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._corpus = cache(partial(corpus_files, bench))

    def ranked(self, workspace: Workspace, groups: list[Group]) -> list[Group]:
        """`groups` in their order once a case of each has a stored weight."""
        members = (group.representative for group in without_guesses(groups))
        stale = [m.case for m in members if m.case and not m.is_invalid and self._is_stale(m.case)]
        if not stale:
            return groups
        with self._bench.progress.task("Weighing on real code", len(stale)) as task:
            for case in stale:
                if weight := self.weight_of(_as_reduced(self._bench, case)):
                    weight = replace(
                        weight, question=_question(case), corpus=_digest_of(self._files_for(case))
                    )
                    workspace.update_case(case, partial(replace, weight=weight))
                task.advance()
        ids = {member.id for group in groups for member in group.members}
        again = group_findings(workspace.findings(), workspace.marks())
        return [group for group in again if group.id in ids]

    def weight_of(self, case: Case) -> Weight | None:
        """None if its compilers are gone."""
        bench, files = self._bench, self._files_for(case)
        try:
            violation = case.experiment(bench.catalog).judge(bench.measurer.measure)
            contrast = _contrast(bench, case) if files and _can_be_tried(case) else None
        except ImsError as error:
            bench.progress.note(f"Some cases are not weighed: {error}")
            return None
        # What is left of a reduced program's gap will not be reported apart from its cure.
        cure = flip.flags if case.gap.fair_reduction and (flip := _cure(case)) else ()
        return Weight(
            question=_question(case),
            corpus=_digest_of(files),
            impact=_impact(bench, contrast, files, case.series.rule) if contrast else None,
            known=upstream.known_cause_of(
                bench, violation, is_regression=case.is_regression, cure=cure
            ),
        )

    def _is_stale(self, case: Case) -> bool:
        """A weight outlives the corpus, which may only be out of reach today."""
        weight, files = case.gap.weight, self._files_for(case)
        if weight is None or weight.question != _question(case):
            return True
        return bool(files) and weight.corpus != _digest_of(files)

    def _files_for(self, case: Case) -> list[CorpusFile]:
        language = case.finding.source.language
        if not (_can_be_tried(case) or case.gap.reduction):
            return []
        return self._corpus(Language.C if language is Language.LLVM else language)


def _as_reduced(bench: Workbench, case: Case) -> Case:
    """With the program that would be reported, which may have kept only one of several causes."""
    if not (reduction := case.gap.fair_reduction):
        return case
    gap = case.gap if belongs_to(case, reduction) else replace(case.gap, culprit=None)
    reduced = replace(case, finding=case.finding.of(case.finding.reduced(reduction)))
    try:
        fingerprint = fingerprint_of(bench, reduced)
    except ImsError:  # such as a step between releases that only the original shows
        return case
    return replace(reduced, gap=replace(gap, fingerprint=fingerprint))


def _cure(case: Case) -> Flip | None:
    return next(iter(case.gap.fingerprint.telling_cures), None) if case.gap.fingerprint else None


def _can_be_tried(case: Case) -> bool:
    return bool(_cure(case)) or case.studied.series.oracle is Oracle.VERSION


def _question(case: Case) -> str:
    cure, reduction = _cure(case), case.gap.fair_reduction
    causes = (
        case.first_bad or "",
        cure.text if cure else "",
        reduction.source if reduction else "",
    )
    return digest(_METHOD, upstream.TABLE, case.gap.suspect.name, *case.side_names, *causes)[:12]


def _digest_of(files: Sequence[CorpusFile]) -> str:
    return digest(*(each.checksum for each in files))[:12]


def _contrast(bench: Workbench, case: Case) -> _Contrast | None:
    """The cure; else the first bad commit and its parent, if still built; else two releases."""
    series, fingerprint, culprit = case.series, case.gap.fingerprint, case.gap.culprit
    cure = _cure(case)
    # A report looks for its cure on the newest release, and grouping on the first that is bad.
    is_of_the_step = not (cure and fingerprint) or fingerprint.bad == case.side_names[0]
    experiment = (case.studied if is_of_the_step else case).experiment(bench.catalog)
    suspect, reference = experiment.sides(bench.measurer.measure)
    bad = suspect.compilation
    if bad.toolchain.remote or reference is None:
        return None
    if cure:
        return _Contrast("cure", bad, with_flags(bad, cure.flags), cure.text)
    if culprit and culprit.first_bad and culprit.last_good:
        after, before = (
            bench.catalog.cached_commit(series.compiler, each, bad.source.language, series.target)
            for each in (culprit.first_bad, culprit.last_good)
        )
        if after and before:
            bad, good = (replace(bad, toolchain=each) for each in (after, before))
            return _Contrast("commits", bad, good, f"its parent {short_version(before.version)}")
    good = reference.compilation
    if good.toolchain.remote:
        return None
    without_cause = _without_cause(bench, bad, good, fingerprint) if fingerprint else None
    return _Contrast("releases", bad, good, good.toolchain.label, without_cause)


def _without_cause(
    bench: Workbench, bad: Compilation, good: Compilation, fingerprint: Fingerprint
) -> tuple[Compilation, Compilation] | None:
    """The two with an option, or without the deciding pass, if that closes half of their gap."""
    pairs = [(with_flags(bad, each.flags), good) for each in fingerprint.cures[:1]]
    if found := fingerprint.deciding_pass:
        flags = found.flags or llvm_flags(bad, f"-opt-disable={found.name}")
        ours, theirs = with_flags(bad, flags), with_flags(good, flags)
        # The other release may not have that pass.
        pairs += [(ours, theirs), (ours, good) if found.on_bad_side else (bad, theirs)]

    def gap(pair: tuple[Compilation, Compilation]) -> float:
        larger, smaller = (bench.measurer.measure(each).size for each in pair)
        return larger.total_bytes - smaller.total_bytes if larger and smaller else math.inf

    return next((each for each in pairs if 2 * gap(each) <= gap((bad, good))), None)


def _impact(
    bench: Workbench, contrast: _Contrast, files: Sequence[CorpusFile], rule: Rule
) -> Impact | None:
    """Over the files that both sides compile."""
    measurer, hangs = bench.measurer, threading.Event()
    sides = contrast.bad, contrast.good
    bad, good = (measurer.measure(each) for each in sides)
    larger, smaller = map(measurer.disassembly, sides)
    symptom = _features(shape_between(larger, smaller, bad.undefined, good.undefined))
    is_isolated = contrast.by != "releases"
    # Nearly any two releases differ in moves, so without an experiment those show nothing.
    can_tell = is_isolated or contrast.without_cause or {name for name, _ in symptom} - FILLERS

    def measured(file: CorpusFile, like: Compilation) -> Measured:
        compilation = file.compilation(like)
        measurer.object_code(compilation)  # first, so that one compile serves both
        measurement = measurer.measure(compilation)
        if measurement.failure and measurement.failure.kind is FailureKind.TIMEOUT:
            hangs.set()
        return Measured(compilation, measurement)

    def compare(file: CorpusFile) -> tuple[Size, Size, list[RealFunction]] | None:
        if hangs.is_set():
            return None
        try:
            ours, theirs = (measured(file, like) for like in sides)
        except UsageError:  # it cannot be read
            return None
        if not (ours.measurement.size and theirs.measurement.size):
            return None
        alike = _showing(bench, file, ours, theirs, symptom, rule, is_isolated)
        shown = list(alike) if can_tell else []
        if shown and contrast.without_cause:
            pair = (measured(file, like).measurement for like in contrast.without_cause)
            shown = _with_gap_closed(shown, *pair)
        return ours.measurement.size, theirs.measurement.size, shown

    rows = {f: row for f, row in zip(files, bench.pool.map(compare, files), strict=True) if row}
    if not rows or hangs.is_set():
        return None
    shown = (function for _, _, functions in rows.values() for function in functions)
    return Impact(
        by=contrast.by,
        bad=f"{contrast.bad.toolchain.label} -{contrast.bad.level}",
        good=contrast.good_name,
        projects=tuple(dict.fromkeys(each.provenance.release for each in rows)),
        corpus_bytes=sum(ours.total_bytes for ours, _, _ in rows.values()),
        saved_bytes=sum(ours.total_bytes - theirs.total_bytes for ours, theirs, _ in rows.values()),
        shown_by=tuple(sorted(shown, key=lambda each: -each.excess)),
    )


def _with_gap_closed(
    functions: Sequence[RealFunction], bad: Measurement, good: Measurement
) -> list[RealFunction]:
    """Those that have at most half of their gap left between `bad` and `good`."""
    left = defaultdict(list)  # overloads share a name
    for row in function_growth(good, bad) if bad.size and good.size else ():
        smaller, larger = row.sizes
        left[short_name(row.name)].append(larger.total_bytes - smaller.total_bytes)
    return [
        f for f in functions if 2 * max(left[f.provenance.function], default=math.inf) <= f.excess
    ]


def _showing(
    bench: Workbench,
    file: CorpusFile,
    bad: Measured,
    good: Measured,
    symptom: set[tuple[str, bool]],
    rule: Rule,
    is_isolated: bool,
) -> Iterator[RealFunction]:
    """The functions that are larger on the bad side, and differ there as the case does.

    Unless one change `is_isolated`, a function must not differ in much else.
    """
    grown = [
        row
        for row in function_growth(good.measurement, bad.measurement)
        if row.before
        and row.sizes[1].total_bytes - row.sizes[0].total_bytes - row.moved >= rule.min_bytes
    ]
    codes: list[dict[str, list[Function]]] = [defaultdict(list), defaultdict(list)]
    for code, side in zip(codes, (bad, good), strict=True):
        for each in bench.measurer.disassembly(side.compilation) if grown else ():
            code[source_name(each.name)].append(each)
    for row in grown:
        ours, theirs = ([f for n in (row.name, *row.includes) for f in code[n]] for code in codes)
        calls = ([i.symbol for f in side for i in f.instructions] for side in (ours, theirs))
        features = _features(shape_between(ours, theirs, *calls))
        wanted = symptom if is_isolated else symptom | features
        if 2 * len(symptom & features) >= max(len(wanted), 1):
            provenance = file.provenance_of(short_name(row.name))
            yield RealFunction(provenance, row.sizes[1].total_bytes, row.sizes[0].total_bytes)


def _features(shape: Shape) -> set[tuple[str, bool]]:
    """What the bad side has more of (True) or less of."""
    counts = shape.structure | shape.library | shape.instructions
    features = {(name, count > 0) for name, count in counts.items()}
    return {each for each in features if each[0] not in FILLERS} or features
