"""The violations that wait to be confirmed, and a cheap guess at which of them are new.

Confirming one costs as much as judging a hundred programs, so the order matters.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy

from ims.explain.shape import FILLERS
from ims.explain.switches import Switch
from ims.findings.fingerprint import Shape
from ims.generation.guided.pieces import SuccessRates
from ims.generation.programs import Mutant
from ims.oracles.comparison import Judgement
from ims.values import Oracle

ViolationKind = tuple[Oracle, str]  # with the compiler
Symptom = dict[int, float]  # a sparse vector of length 1

_DIMENSIONS = 256
CAPACITY = 200
LEAST_NOVELTY = 0.2
_CROSS_INTEREST = 0.4  # a compiler that does better by itself is the stronger evidence
_LOST_NOVELTY = 100  # an experiment counts for more than the look of an output


def symptom_of(shape: Shape) -> Symptom:
    """A guess at the cause of a violation, from its two outputs alone. It costs no compile."""
    features = {
        name: math.copysign(1.5, n) for name, n in (shape.structure | shape.library).items()
    }
    for name, count in shape.instructions.items():
        features[name] = math.copysign(0.4 if name in FILLERS else 1, count)
    vector: Symptom = defaultdict(float)
    for name, value in features.items():
        vector[zlib.crc32(name.encode()) % _DIMENSIONS] += value
    length = math.hypot(*vector.values()) or 1
    return {at: value / length for at, value in vector.items()}


def likeness(one: Symptom, other: Symptom) -> float:
    return sum(value * other.get(at, 0) for at, value in one.items()) if one or other else 1


class KnownSymptoms:
    """The symptoms of the violations that have been confirmed or stored. Not thread-safe."""

    def __init__(self) -> None:
        self._columns: dict[ViolationKind, numpy.ndarray] = {}

    def add(self, kind: ViolationKind, symptom: Symptom) -> None:
        column = _column(symptom)
        self._columns[kind] = numpy.hstack([self._columns.get(kind, column[:, :0]), column])

    def remove(self, kind: ViolationKind, symptom: Symptom) -> None:
        """Undo one `add`."""
        columns = self._columns.pop(kind)
        if columns.shape[1] > 1:
            at = (columns == _column(symptom)).all(axis=0).argmax()
            self._columns[kind] = numpy.delete(columns, at, axis=1)

    def novelty(self, kind: ViolationKind, symptom: Symptom) -> float:
        """From 0 for a symptom that is known, to 1 for one that is like none."""
        if kind not in self._columns:
            return 1
        if not symptom:
            return float(self._columns[kind].any(axis=0).all())
        weights = numpy.array(list(symptom.values()), numpy.float32)[:, None]
        return 1 - max(0, float((self._columns[kind][list(symptom)] * weights).sum(axis=0).max()))


def _column(symptom: Symptom) -> numpy.ndarray:
    column = numpy.zeros((_DIMENSIONS, 1), numpy.float32)
    column[list(symptom), 0] = list(symptom.values())
    return column


@dataclass(frozen=True, kw_only=True)
class LeadViolation:
    """The violation by which a program would be grouped, with its symptom."""

    judgement: Judgement
    symptom: Symptom
    is_doubtful: bool = False  # dead code that no compiler removes is most often live
    lost: Switch | None = None  # an optimization that shrinks it, but only in the older release

    @property
    def kind(self) -> ViolationKind:
        comparison = self.judgement.experiment.comparison
        return comparison.oracle, comparison.compiler


@dataclass(frozen=True)
class Candidate:
    """A program that has a violation in its batch, and is not yet judged alone."""

    program: Mutant
    violation: LeadViolation

    @property
    def category(self) -> Hashable:
        return self.violation.kind, self.violation.is_doubtful, self.program.is_mined

    @property
    def interest(self) -> float:
        """High for a gap that is large, in bytes and as a share, in a short program."""
        judgement = self.violation.judgement
        ours, theirs = map(judgement.rule.bytes_of, judgement.sizes)
        weight = _CROSS_INTEREST if self.violation.kind[0] is Oracle.CROSS else 1
        length = math.sqrt(len(self.program.source.text))
        return weight * math.log(1 + ours - theirs) * (1 - theirs / ours) / length


class CandidateQueue:
    """Candidates, the most promising first and without those that look known. Not thread-safe."""

    def __init__(
        self, stored: Iterable[tuple[Oracle, str, Shape]], freshness: Callable[[Mutant], float]
    ) -> None:
        self._freshness = freshness
        self._explained: set[tuple[ViolationKind, Switch]] = set()
        # By `is_mined`, since a real function is too long to compete with a bred program.
        self._waiting: dict[bool, list[Candidate]] = {False: [], True: []}
        self._known = KnownSymptoms()
        self._rates = SuccessRates(prior_tries=1)
        for oracle, compiler, shape in stored:
            self._known.add((oracle, compiler), symptom_of(shape))

    def is_new(self, violation: LeadViolation) -> bool:
        return self._novelty(violation) >= LEAST_NOVELTY

    def offer(self, candidate: Candidate) -> bool:
        """Queue `candidate` if it looks new, and say whether it does."""
        waiting = self._waiting[candidate.program.is_mined]
        if is_new := self.is_new(candidate.violation):
            waiting.append(candidate)
        if len(waiting) > 2 * CAPACITY:
            self._sort(waiting)
        return is_new

    def take(self, *, mined: bool = False) -> Candidate | None:
        self._sort(waiting := self._waiting[mined])
        return waiting.pop() if waiting else None

    def mark_known(self, violation: LeadViolation) -> None:
        self._known.add(violation.kind, violation.symptom)

    def unmark(self, violation: LeadViolation) -> None:
        self._known.remove(violation.kind, violation.symptom)

    def record(self, candidate: Candidate, *, stored: bool, new_group: bool) -> None:
        if stored and candidate.violation.lost:
            self._explained.add((candidate.violation.kind, candidate.violation.lost))
        self._rates.tried(candidate.category)
        if new_group:
            self._rates.succeeded(candidate.category)

    def _sort(self, waiting: list[Candidate]) -> None:
        novel = ((self._novelty(each.violation), each) for each in waiting)
        scored = [
            (novelty * self._promise(each), at, each)
            for at, (novelty, each) in enumerate(novel)
            if novelty >= LEAST_NOVELTY
        ]
        waiting[:] = [each for _, _, each in sorted(scored)[-CAPACITY:]]

    def _promise(self, candidate: Candidate) -> float:
        rate = self._rates.rate(candidate.category)
        return candidate.interest * rate**2 * self._freshness(candidate.program)

    def _novelty(self, violation: LeadViolation) -> float:
        if violation.lost and (violation.kind, violation.lost) not in self._explained:
            return _LOST_NOVELTY
        return self._known.novelty(violation.kind, violation.symptom)
