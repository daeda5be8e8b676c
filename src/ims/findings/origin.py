"""How a generated program came to be."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Quotation:
    """A piece as the model first wrote it, in this program or in another."""

    text: str
    model: str
    instruction: str  # what the model had been asked


@dataclass(frozen=True)
class Step:
    instruction: str
    source: str  # the whole program after this step
    piece: Quotation | None = None  # what the step took from the pool


@dataclass(frozen=True, kw_only=True)
class Origin:
    model: str
    strategy: str
    seed: str  # the program that the first step changed
    steps: tuple[Step, ...]
