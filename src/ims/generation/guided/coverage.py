"""Learns which optimizations a program's size depends on, to steer towards the untouched ones.

A weakness in an optimization shows only in a program that needs it. So each batch is compiled once
more with many optimizations off, and the few programs that grow are traced to theirs by halving.
"""

import random
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ims.explain.switches import Switch, switches_for, table_pattern, with_flags
from ims.measuring.batches import Batch
from ims.oracles.comparison import Experiment
from ims.oracles.plan import Plan
from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind, Oracle, Program, Size, Source
from ims.workbench import Workbench

_GCC_PASS = re.compile(r"^ +(tree|rtl)-(\S+?)(\d*) +: +ON$", re.MULTILINE)
_FOLLOWED = 24  # programs, once few switches are left
_FEW_SWITCHES = 32
# In batches, doubled each time. A switch that may explain a violation is soon tried again.
_REST, _SHORT_REST = 30, 3


@dataclass(frozen=True)
class Ablation:
    """The switches to try on one batch."""

    template: Experiment
    switches: Sequence[Switch]

    @property
    def control(self) -> Compilation:
        """The older release, where there is one: what it does is what the newer can have lost."""
        is_version = self.template.oracle is Oracle.VERSION
        return self.template.references[0] if is_version else self.template.suspect


@dataclass(frozen=True)
class Dependence:
    """The programs that break the violation rule when one optimization is off."""

    compiler: str
    switch: Switch
    sources: Sequence[Source]  # none if the compiler fails without it
    is_lost: bool = False  # in the newer release, it makes no difference to any of them


class Coverage:
    """Which switches to try next: those that no recent program has needed. Not thread-safe."""

    def __init__(self, ablations: Sequence[Ablation]) -> None:
        self._ablations = ablations
        self._batches = 0
        self._overtime = 0.0
        self._hits: Counter[tuple[str, str]] = Counter()
        self._wakes: Counter[tuple[str, str]] = Counter()  # at that batch

    def next_ablation(self, rng: random.Random) -> Ablation | None:
        if not self._ablations or self._overtime:
            return None
        self._batches += 1
        ablation = self._ablations[self._batches % len(self._ablations)]
        compiler = ablation.template.comparison.compiler
        awake = [s for s in ablation.switches if self._wakes[compiler, s.name] <= self._batches]
        return replace(ablation, switches=rng.sample(awake, len(awake)))

    def charge(self, overtime: float) -> None:
        """A first trace is always finished, so later batches go untraced until it is paid for."""
        self._overtime = max(self._overtime + overtime, 0)

    def rest(self, compiler: str, switch: Switch, *, briefly: bool = False) -> None:
        key = compiler, switch.name
        self._wakes[key] = self._batches + ((_SHORT_REST if briefly else _REST) << self._hits[key])
        self._hits[key] += 1


def ablations_for(bench: Workbench, plan: Plan, example: Source) -> list[Ablation]:
    """An ablation of all its switches for each compiler that runs here."""
    templates = sorted(plan.templates, key=lambda each: each.oracle is Oracle.VERSION)
    last = {each.comparison.compiler: each.of(Program(example)) for each in templates}
    ablations = (Ablation(each, ()) for each in last.values())
    return [
        replace(each, switches=list(_switches_off(bench, each.control)))
        for each in ablations
        if not each.control.toolchain.remote
    ]


def _switches_off(bench: Workbench, compilation: Compilation) -> Iterator[Switch]:
    families = switches_for(bench, compilation)
    yield from families["off"]
    if compilation.toolchain.kind.optimizer != "gcc":
        yield from families["low"]  # many of LLVM's transformations have only a threshold
        return
    passes: dict[str, dict[str, None]] = {}
    listing = bench.measurer.invoke(compilation, "-fdump-passes").stderr
    for kind, name, run in _GCC_PASS.findall(listing):
        passes.setdefault(name, {})[f"-fdisable-{kind}-{name}{run}"] = None
    named = {re.sub("^-fno-(tree-|ssa-)?", "", each.name) for each in families["off"]}
    for name, flags in passes.items():
        if name not in named and not table_pattern("gcc", "needed_passes").search(name):
            yield Switch(name, tuple(flags))


def dependences(
    batch: Batch, ablation: Ablation, sizes: Mapping[Source, Size], seconds: float
) -> list[Dependence]:
    """What the programs need, as far as `seconds` tell. `sizes` are the control's, best first."""
    found: list[Dependence] = []
    deadline, rule = time.monotonic() + seconds, ablation.template.rule
    compiler = ablation.template.comparison.compiler

    def search(group: Sequence[Switch], sources: list[Source], is_known: bool = False) -> bool:
        """Whether `group` changes anything. If that `is_known`, only a last switch is compiled."""
        if not (group and sources) or (found and time.monotonic() > deadline):
            return False
        if not is_known or len(group) == 1:
            flags = [flag for each in group for flag in each.flags]
            off = batch.sizes(sources, with_flags(ablation.control, flags))
            if off is FailureKind.TIMEOUT or (isinstance(off, FailureKind) and len(group) == 1):
                found.extend(Dependence(compiler, each, ()) for each in group)
                return True
            if not isinstance(off, FailureKind):
                sources = [s for s in off if rule.violated(Oracle.VERSION, off[s], sizes[s])]
        if len(group) <= _FEW_SWITCHES:
            sources = sources[:_FOLLOWED]
        if sources and len(group) == 1:
            is_lost = _is_lost(batch, ablation, group[0], sources)
            found.append(Dependence(compiler, group[0], sources, is_lost))
        elif sources:
            half = len(group) // 2
            search(group[half:], sources, is_known=not search(group[:half], sources))
        return bool(sources)

    search(ablation.switches, list(sizes))
    return found


def _is_lost(batch: Batch, ablation: Ablation, switch: Switch, sources: list[Source]) -> bool:
    if ablation.template.oracle is not Oracle.VERSION:
        return False
    suspect = ablation.template.suspect
    on, off = (batch.sizes(sources, each) for each in (suspect, with_flags(suspect, switch.flags)))
    return on == off and not isinstance(on, FailureKind)
