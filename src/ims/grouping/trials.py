"""Tries one case's options on other cases, and on ordinary programs. The results are stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from ims.errors import ImsError, UnavailableError
from ims.explain.probe import Probe
from ims.explain.store import is_current, with_fingerprint
from ims.explain.switches import Switch
from ims.findings.case import Case
from ims.findings.finding import Finding
from ims.findings.fingerprint import Fingerprint, Flip
from ims.findings.workspace import Workspace
from ims.grouping.rarity import ordinary_programs
from ims.grouping.traits import CURE, SPOILER, Traits, flips_of, trials_of
from ims.measuring.objects import parse_object, summarize
from ims.toolchains.toolchain import Compilation
from ims.values import Oracle, Program, digest
from ims.workbench import Workbench

# How many options of other cases each case gets in one step, so that the cost stays linear.
_MOST = 24

Job = tuple[Case, Mapping[str, Flip]]  # with other cases' options to try on it, by clue


def cure_jobs(cases: Iterable[tuple[Case, Traits]]) -> Iterator[Job]:
    """The commonest specific cures, for each case of the same origin that has not had them."""
    lots = defaultdict(list)
    for case, traits in cases:
        lots[traits.origin].append((case, traits.cures))
    return (job for lot in lots.values() for job in _jobs(lot))


def join_jobs(groups: Iterable[Sequence[Case]]) -> Iterator[Job]:
    """For regressions that seem to belong together: every option that one of them reacts to."""
    for group in groups:
        if len(group) > 1 and group[0].is_regression and not all(c.first_bad for c in group):
            yield from _jobs([(each, flips_of(each).keys()) for each in group])


class Trier:
    """Runs jobs, and passes over a case from then on once its compilers have failed."""

    def __init__(self, bench: Workbench, workspace: Workspace) -> None:
        self._bench = bench
        self._workspace = workspace
        self._failed: set[tuple[str, ...]] = set()

    def run(self, jobs: Iterable[Job]) -> list[Finding]:
        """The findings that have changed."""
        usable = [job for job in jobs if self._has_compilers(job[0])]
        changed = set()
        if usable:
            with self._bench.progress.task("Trying cures", len(usable)) as task:
                for case in self._bench.pool.map(lambda job: self._run(*job), usable):
                    changed |= {case.finding.id} if case else set()
                    task.advance()
        return [self._workspace.load(each) for each in changed]

    def _has_compilers(self, case: Case) -> bool:
        """Not in the pool, since the user may be asked. A service is spared so many requests."""
        compilers = (case.series.target, *case.side_names)
        if self._failed & {compilers, (case.finding.id, *compilers)}:
            return False
        try:
            return not case.studied.experiment(self._bench.catalog).toolchain.remote
        except ImsError as error:
            self._bench.progress.note(f"Some joins are not tested: {error}")
            self._failed.add(compilers)
            return False

    def _run(self, case: Case, wanted: Mapping[str, Flip]) -> Case | None:
        try:
            if is_current(case):
                stored = self._tried(case, wanted)
            else:
                stored = with_fingerprint(self._bench, self._workspace, case)
            if stored.gap != case.gap and is_current(stored):
                return stored
        except ImsError as error:
            name = self._workspace.file_of(case.finding)
            self._bench.progress.note(f"No cures are tried on {name}: {error.message}")
        self._failed.add((case.finding.id, case.series.target, *case.side_names))
        return None

    def _tried(self, case: Case, wanted: Mapping[str, Flip]) -> Case:
        experiment = case.studied.experiment(self._bench.catalog)
        probes, trials = [Probe.of(self._bench, experiment)], trials_of(case)
        if reduced := _reduced(case):
            with suppress(UnavailableError):  # it may have lost the gap to a later screen
                probes.append(Probe.of(self._bench, experiment.of(reduced)))
        if trials.reduction != _digest(reduced):
            found = (
                each for probe in probes[1:] for each in _telling(probe, probe.flips(cure=True))
            )
            closes = {clue: True for clue, works in trials.closes.items() if works}
            trials = replace(trials, closes=closes, reduction=_digest(reduced), cures=tuple(found))
        cures = flips_of(replace(case, gap=replace(case.gap, trials=trials)))
        closes = dict.fromkeys(wanted, False)
        for probe, (clue, each) in product(probes, wanted.items()):
            switch, is_cure = Switch(each.name, each.flags), clue.startswith(CURE)
            if not closes[clue] and (flip := probe.flip(switch, cure=is_cure)):
                closes[clue] = True
                cures |= {clue: flip} if _telling(probe, [flip]) else {}
        breadths = {
            clue: self._breadth(probes[0].bad, each.flags)
            for clue, each in cures.items()
            if clue.startswith(CURE) and clue not in trials.breadths
        }
        now = replace(trials, closes=trials.closes | closes, breadths=trials.breadths | breadths)
        return self._workspace.update_case(case, lambda gap: replace(gap, trials=now))

    def _breadth(self, bad: Compilation, cure: tuple[str, ...]) -> float:
        """The share of ordinary functions that it shrinks, less those it grows; 1 if unknown."""
        programs = ordinary_programs()
        source = next(programs[each] for each in bad.toolchain.kind.pinned if each in programs)

        def sizes(flags: tuple[str, ...]) -> dict[str, int]:
            how = Compilation(source=source, toolchain=bad.toolchain, level=bad.level, flags=flags)
            binary = parse_object(self._bench.measurer.object_code(how))
            return summarize(binary).functions if binary else {}

        before, after = sizes(()), sizes(cure)
        moves = [after.get(name, size) - size for name, size in before.items()]
        net = sum((each < 0) - (each > 0) for each in moves)
        return round(max(net, 0) / len(before), 2) if before and after else 1


def _jobs(lot: Sequence[tuple[Case, Iterable[str]]]) -> Iterator[Job]:
    """Each case comes with the clues of the options that it offers to the others."""
    offered = {clue: flip for case, _ in lot for clue, flip in flips_of(case).items()}
    counts = Counter(clue for _, clues in lot for clue in clues if clue in offered)
    commonest = sorted(counts, key=lambda clue: (-counts[clue], clue))[:_MOST]
    for case in (case for case, _ in lot if is_current(case)):
        trials, own = trials_of(case), flips_of(case)
        known = {*trials.closes, *own}
        if case.studied.series.oracle is Oracle.DEAD:  # its good side never had the dead code
            known |= {clue for clue in commonest if clue.startswith(SPOILER)}
        wanted = {clue: offered[clue] for clue in commonest if clue not in known}
        is_unweighed = any(clue.startswith(CURE) and clue not in trials.breadths for clue in own)
        if wanted or is_unweighed or trials.reduction != _digest(_reduced(case)):
            yield case, wanted


def _reduced(case: Case) -> Program | None:
    """A cure closes little of a gap that has other causes too, until a reduction removes those.

    Regressions have bisection instead, and a reduction can change what they react to.
    """
    reduction = case.gap.fair_reduction
    if reduction is None or case.is_regression:
        return None
    return case.finding.reduced(reduction)


def _digest(program: Program | None) -> str:
    return digest(program.source.text)[:12] if program else ""


def _telling(probe: Probe, cures: Iterable[Flip]) -> list[Flip]:
    return Fingerprint(gap=probe.gap, cures=tuple(cures)).telling_cures
