"""A guess at the cause of a violation, from the two outputs alone. It costs no compile."""

import math
import zlib
from collections import defaultdict

import numpy

from ims.findings.fingerprint import Shape
from ims.values import Oracle

Kind = tuple[Oracle, str]  # with the compiler
Symptom = dict[int, float]  # a sparse vector of length 1

_DIMENSIONS = 256
_FILLERS = frozenset({"mov", "mv", "push", "pop", "ret", "jmp", "b", "nop", "lea", "xor"})


def symptom_of(shape: Shape) -> Symptom:
    features = {
        name: math.copysign(1.5, n) for name, n in (shape.structure | shape.library).items()
    }
    for name, count in shape.instructions.items():
        features[name] = math.copysign(0.4 if name in _FILLERS else 1, count)
    vector: Symptom = defaultdict(float)
    for name, value in features.items():
        vector[zlib.crc32(name.encode()) % _DIMENSIONS] += value
    length = math.hypot(*vector.values()) or 1
    return {at: value / length for at, value in vector.items()}


def likeness(one: Symptom, other: Symptom) -> float:
    return sum(value * other.get(at, 0) for at, value in one.items()) if one or other else 1


class KnownSymptoms:
    """Those that have been paid for. Not thread-safe."""

    def __init__(self) -> None:
        self._columns: dict[Kind, numpy.ndarray] = {}

    def add(self, kind: Kind, symptom: Symptom) -> None:
        column = numpy.zeros((_DIMENSIONS, 1), numpy.float32)
        column[list(symptom), 0] = list(symptom.values())
        self._columns[kind] = numpy.hstack([self._columns.get(kind, column[:, :0]), column])

    def novelty(self, kind: Kind, symptom: Symptom) -> float:
        """From 0 for a symptom that is known, to 1 for one that is like none."""
        if kind not in self._columns:
            return 1
        if not symptom:
            return float(self._columns[kind].any(axis=0).all())
        weights = numpy.array(list(symptom.values()), numpy.float32)[:, None]
        return 1 - max(0, float((self._columns[kind][list(symptom)] * weights).sum(axis=0).max()))
