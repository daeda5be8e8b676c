"""Takes a fingerprint by probing the two sides of a gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ims.explain.constructs import constructs_added, constructs_with_excess
from ims.explain.passes import PassSearch
from ims.explain.places import bytes_by_place
from ims.explain.search import DECISIVE, decisive_options
from ims.explain.shape import repeats_a_function, shape_between
from ims.explain.sides import Sides
from ims.explain.switches import Families, Switch, relaxations_for, switches_for, with_flags
from ims.findings.fingerprint import METHOD, Fingerprint, Flip, Shape
from ims.measuring.disassembly import Function
from ims.oracles.comparison import Experiment
from ims.values import FailureKind, Oracle, Source
from ims.workbench import Workbench

# Compiles for each side. A count and not a time, so that every machine gets the same result.
_BUDGET = 24
# Into how many groups each family is cut at first. The last is searched first.
_GROUPS = {"on": 1, "high": 2, "low": 2, "off": 4}


@dataclass(frozen=True)
class Probe(Sides):
    """Tries options on a bad and a good compilation, and compares their outputs."""

    def flip(self, switch: Switch, *, cure: bool) -> Flip | None:
        """What `switch` does to its side, if it is the gap that it closes.

        One that moves both sides alike, such as a frame pointer, has nothing to do with the gap.
        """
        moved = self._moved(switch.flags, cure=cure)
        if moved is None or moved < DECISIVE * self.gap:
            return None
        drift = self._moved(switch.flags, cure=not cure) or 0
        if (left := self.gap - moved - drift) > DECISIVE * self.gap:
            return None
        return Flip(name=switch.name, flags=switch.flags, bytes=moved, exact=left == 0, drift=drift)

    def flips(self, *, cure: bool) -> tuple[Flip, ...]:
        side = self.bad if cure else self.good
        if side.toolchain.remote:
            return ()  # dozens of requests for each case are too much to ask of a service
        gap, before = self.gap, self.sizes[not cure]

        def effect(group: Sequence[Switch]) -> float | None:
            flags = [flag for each in group for flag in each.flags]
            after = self.bench.measurer.measure(with_flags(side, flags))
            if after.size:
                return (self.rule.bytes_of(after.size) - before) / (-gap if cure else gap)
            # Looking for the option that hangs would cost the whole timeout at every step.
            return 0 if after.failure and after.failure.kind is FailureKind.TIMEOUT else None

        families = switches_for(self.bench, side)
        newcomers = self._newcomers(families) if cure else set()
        groups: list[list[Switch]] = []
        for name, parts in _GROUPS.items():
            groups += _cut([each for each in families[name] if each not in newcomers], parts)
        groups += ([each for each in families[name] if each in newcomers] for name in _GROUPS)
        # More of a transformation often grows the code, and so hides the one that shrinks it.
        masked = {*newcomers, *families["on"], *families["high"]} if cure else ()
        switches = decisive_options(groups, effect, _BUDGET, masked)
        flips = filter(None, (self.flip(switch, cure=cure) for switch in switches))
        return tuple(sorted(flips, key=lambda each: (not each.exact, -each.bytes, each.name)))

    def relaxations(self) -> tuple[Flip, ...]:
        """The narrowest option that closes the gap by relaxing the language's rules."""
        if self.bad.toolchain.remote:
            return ()

        def effect(group: Sequence[Switch]) -> float | None:
            moved = self._moved([flag for each in group for flag in each.flags], cure=True)
            return None if moved is None else moved / self.gap

        known = relaxations_for(self.bad)
        switches = sorted(decisive_options([known], effect, _BUDGET), key=known.index)
        flips = filter(None, (self.flip(switch, cure=True) for switch in switches))
        # A good side that gains as much keeps to the rule too, so the rule demands no such gap.
        return tuple(each for each in flips if -each.drift < self.gap)[:1]

    def shape(self) -> Shape:
        bad, good = (self.bench.measurer.measure(each) for each in (self.bad, self.good))
        return shape_between(*self.outputs(), bad.undefined, good.undefined)

    def constructs(self, baseline: Source | None) -> dict[str, int]:
        source, measurer = self.bad.source, self.bench.measurer
        if self.good.source != source:
            return constructs_added(source, self.good.source)
        bad, good = (bytes_by_place(measurer, each) for each in (self.bad, self.good))
        return constructs_with_excess(source, baseline, bad, good)

    def outputs(self) -> tuple[list[Function], list[Function]]:
        return self.bench.measurer.disassembly(self.bad), self.bench.measurer.disassembly(self.good)

    def _newcomers(self, families: Families) -> set[Switch]:
        """The options that came with the bad release, as the code that they control did."""
        bad, good = self.bad.toolchain, self.good.toolchain
        if bad == good or bad.dialect != good.dialect or good.remote:
            return set()
        known = {each.name for old in switches_for(self.bench, self.good).values() for each in old}
        return {each for family in families.values() for each in family if each.name not in known}

    def _moved(self, flags: Sequence[str], *, cure: bool) -> int | None:
        """The bytes by which `flags` move one side towards the other."""
        side = self.bad if cure else self.good
        before, after = self.bytes_of(side), self.bytes_of(side, flags)
        if before is None or after is None:
            return None
        return before - after if cure else after - before


def take_fingerprint(
    bench: Workbench, experiment: Experiment, *, sketch: bool = False
) -> Fingerprint:
    """Raises ImsError if a compiler fails. Does not use the pool."""
    probe, passes = Probe.of(bench, experiment), PassSearch.of(bench, experiment)
    # The baseline never had the dead code, so how it is optimized says nothing of the cause.
    is_one_program = experiment.oracle is not Oracle.DEAD
    bad_output, good_output = probe.outputs()
    return Fingerprint(
        method=METHOD,
        gap=probe.gap,
        is_sketch=sketch,
        cures=() if sketch else probe.flips(cure=True),
        spoilers=probe.flips(cure=False) if is_one_program and not sketch else (),
        relaxations=() if sketch else probe.relaxations(),
        deciding_pass=None if sketch else passes.deciding_pass(),
        in_back_end=not sketch and passes.is_in_back_end,
        constructs=probe.constructs(experiment.program.baseline),
        shape=probe.shape(),
        same_function_twice=repeats_a_function(bad_output) and not repeats_a_function(good_output),
    )


def _cut(switches: list[Switch], parts: int) -> Iterator[list[Switch]]:
    for part in range(parts):
        yield switches[part * len(switches) // parts : (part + 1) * len(switches) // parts]
