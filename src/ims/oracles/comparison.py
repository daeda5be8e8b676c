"""A suspect compilation against its reference, and the verdict on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ims.oracles.rule import Rule
from ims.toolchains.dialects import DIALECTS
from ims.toolchains.toolchain import Compilation, Toolchain
from ims.values import Measurement, Oracle, Size, Source, Verdict

Measure = Callable[[Compilation], Measurement]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Later stages judge it again with one field swapped: the toolchain, flags or source."""

    oracle: Oracle
    suspect: Compilation
    baseline: Source | None = None  # the reference of `dead`
    against: Toolchain | None = None  # the reference of `version` and `cross`

    @property
    def references(self) -> tuple[Compilation, ...]:
        """The candidates, of which the smallest is the reference."""
        suspect = self.suspect
        if self.oracle is Oracle.PIPELINE:
            levels = DIALECTS[suspect.toolchain.dialect].references_for(suspect.level)
            return tuple(replace(suspect, level=level) for level in levels)
        if self.oracle is Oracle.DEAD:
            return (replace(suspect, source=self.baseline),) if self.baseline else ()
        return (replace(suspect, toolchain=self.against),) if self.against else ()

    @property
    def compilations(self) -> tuple[Compilation, ...]:
        return (self.suspect, *self.references)

    def on(self, toolchain: Toolchain) -> "Comparison":
        return replace(self, suspect=replace(self.suspect, toolchain=toolchain))

    def with_source(self, source: Source, baseline: Source | None = None) -> "Comparison":
        return replace(self, suspect=replace(self.suspect, source=source), baseline=baseline)


@dataclass(frozen=True)
class Measured:
    compilation: Compilation
    measurement: Measurement

    @property
    def name(self) -> str:
        return f"{self.compilation.toolchain.label} -{self.compilation.level}"


@dataclass(frozen=True, kw_only=True)
class Judgement:
    comparison: Comparison
    verdict: Verdict
    suspect: Measured
    reference: Measured

    @property
    def sizes(self) -> tuple[Size, Size]:
        """Of the suspect and the reference, unless the verdict is unknown."""
        ours, theirs = self.suspect.measurement.size, self.reference.measurement.size
        assert ours and theirs
        return ours, theirs

    @property
    def reason(self) -> str:
        """Why the verdict is unknown."""
        for side in (self.suspect, self.reference):
            if failure := side.measurement.failure:
                is_baseline = side.compilation.source != self.suspect.compilation.source
                return f"{side.name}{', on the baseline,' if is_baseline else ''} {failure.reason}"
        return ""


def smallest_reference(comparison: Comparison, measure: Measure) -> Measured:
    def total_then_code(candidate: Measured) -> tuple[bool, int, int]:
        size = candidate.measurement.size
        return (False, size.total_bytes, size.code_bytes) if size else (True, 0, 0)

    return min(
        (Measured(each, measure(each)) for each in comparison.references), key=total_then_code
    )


def judge(comparison: Comparison, measure: Measure, rule: Rule) -> Judgement:
    suspect = Measured(comparison.suspect, measure(comparison.suspect))
    reference = smallest_reference(comparison, measure)
    verdict = rule.verdict(comparison.oracle, suspect.measurement.size, reference.measurement.size)
    return Judgement(comparison=comparison, verdict=verdict, suspect=suspect, reference=reference)
