"""What a gap is worth, as it is stored: its effect on real code, and whether upstream knows it."""

from dataclasses import dataclass

from ims.values import Provenance


@dataclass(frozen=True)
class KnownCause:
    """A cause that the compiler's makers know of, or have chosen."""

    name: str
    url: str


@dataclass(frozen=True)
class RealFunction:
    """A function of the corpus that shows a gap's cause."""

    provenance: Provenance
    bad_bytes: int
    good_bytes: int

    @property
    def excess(self) -> int:
        return self.bad_bytes - self.good_bytes

    def __str__(self) -> str:
        return f"{self.provenance.place}: {self.bad_bytes} bytes against {self.good_bytes}"


@dataclass(frozen=True, kw_only=True)
class Impact:
    """The corpus, compiled as the bad side of a gap is, and again without the gap's cause."""

    by: str  # "cure", "commits" or "releases"; two releases differ in much else too
    bad: str  # such as "gcc@14.2.0 -Os"
    good: str  # the cure's flags, or the earlier commit or release
    projects: tuple[str, ...]
    corpus_bytes: int  # of code and data, on the bad side
    saved_bytes: int  # negative if the good side is the larger
    shown_by: tuple[RealFunction, ...]  # the largest excess first

    @property
    def worth(self) -> int:
        """The bytes that speak for a report, or if negative, against the cure."""
        if self.by == "releases":
            return sum(each.excess for each in self.shown_by)
        return self.saved_bytes if self.shown_by else min(self.saved_bytes, 0)

    @property
    def summary(self) -> str:
        """Such as "-fno-tree-pre saves 115 of 40,725 bytes; 3 functions show the same cause"."""
        saved, count = self.saved_bytes, len(self.shown_by)
        change, whole = f"{abs(saved):,}", f"{self.corpus_bytes:,} bytes"
        if self.by == "cure":
            total = f"{self.good} {'costs' if saved < 0 else 'saves'} {change} of {whole}"
        else:
            total = f"{self.good} gives {change} {'more' if saved < 0 else 'fewer'} than {whole}"
            total += ", all other changes included" * (self.by == "releases")
        shown = {0: "no function shows", 1: "1 function shows"}.get(
            count, f"{count} functions show"
        )
        return f"{total}; {shown} the same difference"


@dataclass(frozen=True, kw_only=True)
class Weight:
    question: str  # digests of what was weighed, and on what
    corpus: str
    impact: Impact | None = None  # None without a corpus, or without a cure or a step to try on it
    known: KnownCause | None = None
