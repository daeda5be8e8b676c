"""Recognizes, by experiment, the causes that upstream.toml lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from ims.explain.search import DECISIVE
from ims.explain.switches import llvm_flags, with_flags
from ims.findings.weight import KnownCause
from ims.oracles.comparison import Judgement
from ims.toolchains.toolchain import Compilation
from ims.values import Measurement, Oracle, Program, Verdict
from ims.workbench import Workbench

TABLE = Path(__file__).with_suffix(".toml").read_text()

_SHARE = 0.75  # of a gap, that a known cause must explain; more than that left over may be news


@dataclass(frozen=True)
class _Experiment:
    """A change that must close the gap."""

    add: str = ""  # flags for the suspect
    level: str = ""  # for the suspect
    undone_by: str = ""  # flags that must then open the gap again
    replace: tuple[str, str] | None = None  # a pattern in the program, and its replacement


@dataclass(frozen=True)
class _Entry:
    name: str
    url: str
    compilers: tuple[str, ...]
    experiments: tuple[_Experiment, ...]  # any one is enough
    levels: tuple[str, ...] = ()  # of the suspect; none for all
    mentions: str = ""  # a pattern for the program
    fixed_in: int = 0  # the first major release in which such a gap is news again
    regresses: bool = False  # else it is old, and so a regression that it could hide is news


def known_cause_of(
    bench: Workbench, violation: Judgement, *, is_regression: bool = False, cure: Sequence[str] = ()
) -> KnownCause | None:
    """Given the flags of a `cure`, it is enough for a known cause to save as much as they do."""
    if violation.verdict is not Verdict.BAD:
        return None
    suspect, enough = violation.suspect.compilation, _SHARE * violation.excess
    if cure and (cured := bench.measurer.measure(with_flags(suspect, cure)).size):
        saved = violation.rule.gap(violation.sizes[0], cured)
        enough = min(enough, max(saved, DECISIVE * violation.excess))
    is_regression |= violation.experiment.oracle is Oracle.VERSION
    for entry in _entries():
        if (
            suspect.toolchain.dialect in entry.compilers
            and suspect.level in (entry.levels or (suspect.level,))
            and not (entry.fixed_in and _is_from(suspect, entry.fixed_in))
            and (entry.regresses or not is_regression)
            and re.search(entry.mentions, suspect.source.text)
            and any(_closes_gap(bench, violation, each, enough) for each in entry.experiments)
        ):
            return KnownCause(entry.name, entry.url)
    return None


def _is_from(compilation: Compilation, major: int) -> bool:
    """A commit has no number, and is taken to be new."""
    numbers = compilation.toolchain.numbers
    return not numbers or numbers[0] >= major


@cache
def _entries() -> list[_Entry]:
    return msgspec.toml.decode(TABLE, type=dict[str, list[_Entry]])["cause"]


def _closes_gap(
    bench: Workbench, violation: Judgement, experiment: _Experiment, enough: float
) -> bool:
    measure, rule, ours = bench.measurer.measure, violation.rule, violation.sizes[0]
    if experiment.replace:
        (pattern, text), program = experiment.replace, violation.experiment.program
        sources = (program.source, program.baseline)
        source, baseline = (s and s.with_text(re.sub(pattern, text, s.text)) for s in sources)
        if source is None or source == program.source:
            return False
        after = violation.experiment.of(Program(source, baseline)).judge(measure)
        return after.verdict is not Verdict.UNKNOWN and (
            violation.excess - rule.gap(*after.sizes) >= enough
        )

    def saved(measurement: Measurement) -> int | None:
        return rule.gap(ours, measurement.size) if measurement.size else None

    suspect = violation.suspect.compilation
    changed = _with(replace(suspect, level=experiment.level or suspect.level), experiment.add)
    gain = saved(measure(changed)) or 0
    if gain < enough or not experiment.undone_by:
        return gain >= enough
    left = saved(measure(_with(changed, experiment.undone_by)))
    return left is not None and gain - left >= enough


def _with(compilation: Compilation, flags: str) -> Compilation:
    option = flags.removeprefix("-mllvm ")
    words = flags.split() if option == flags else llvm_flags(compilation, option)
    return with_flags(compilation, words)
