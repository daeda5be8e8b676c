"""The nominees that wait to be confirmed, which costs as much as judging a hundred programs."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from ims.findings.finding import Finding
from ims.generation.guided.nominating import Complaint
from ims.generation.guided.symptoms import KnownSymptoms, symptom_of
from ims.generation.guided.yields import Yields
from ims.generation.lineage import Lineage
from ims.values import Oracle

CAPACITY = 200
LEAST_NOVELTY = 0.2
_CROSS_INTEREST = 0.4  # a compiler that does better by itself is the stronger evidence


@dataclass(frozen=True)
class Nominee:
    program: Lineage
    complaint: Complaint

    @property
    def category(self) -> Hashable:
        return self.complaint.kind, self.complaint.is_doubtful

    @property
    def interest(self) -> float:
        """A gap that is large, in bytes and as a share, in a short program."""
        ours, theirs = (size.code_bytes for size in self.complaint.judgement.sizes)
        weight = _CROSS_INTEREST if self.complaint.kind[0] is Oracle.CROSS else 1
        length = math.sqrt(len(self.program.source.text))
        return weight * math.log(1 + ours - theirs) * (1 - theirs / ours) / length


class Shortlist:
    """Not thread-safe."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._waiting: list[Nominee] = []
        self._known = KnownSymptoms()
        self._yields = Yields(patience=1)
        for stored in (each for finding in findings for each in finding.comparisons):
            if stored.fingerprint:
                symptom = symptom_of(stored.fingerprint.shape)
                self._known.add((stored.oracle, stored.compiler), symptom)

    def is_new(self, complaint: Complaint) -> bool:
        return self._novelty(complaint) >= LEAST_NOVELTY

    def offer(self, nominee: Nominee) -> bool:
        """Says whether it is new enough to wait."""
        if is_new := self.is_new(nominee.complaint):
            self._waiting.append(nominee)
        if len(self._waiting) > 2 * CAPACITY:
            self._sort()
        return is_new

    def take(self) -> Nominee | None:
        self._sort()
        return self._waiting.pop() if self._waiting else None

    def mark_known(self, complaint: Complaint) -> None:
        self._known.add(complaint.kind, complaint.symptom)

    def record(self, nominee: Nominee, *, new_group: bool) -> None:
        self._yields.tried(nominee.category)
        if new_group:
            self._yields.won(nominee.category)

    def _sort(self) -> None:
        novel = ((self._novelty(each.complaint), each) for each in self._waiting)
        scored = [
            (novelty * each.interest * self._yields.rate(each.category) ** 2, at, each)
            for at, (novelty, each) in enumerate(novel)
            if novelty >= LEAST_NOVELTY
        ]
        self._waiting = [each for _, _, each in sorted(scored)[-CAPACITY:]]

    def _novelty(self, complaint: Complaint) -> float:
        return self._known.novelty(complaint.kind, complaint.symptom)
