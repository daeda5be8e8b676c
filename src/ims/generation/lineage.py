"""A generated program, with the steps that led to it."""

from dataclasses import dataclass

from ims.findings.origin import Origin, Quotation, Step
from ims.values import Source


@dataclass(frozen=True, kw_only=True)
class Lineage:
    source: Source
    seed: Source
    baseline: Source | None = None  # it without the dead code of its latest steps
    steps: tuple[Step, ...] = ()
    code_bytes: int = 0  # until it is measured, the least that it may have

    def then(
        self, source: Source, did: str, *, dead: bool = False, piece: Quotation | None = None
    ) -> "Lineage":
        return Lineage(
            source=source,
            seed=self.seed,
            baseline=(self.baseline or self.source) if dead else None,
            steps=(*self.steps, Step(did, source.text, piece)),
            code_bytes=self.code_bytes,
        )

    def origin(self, model: str, strategy: str) -> Origin:
        return Origin(model=model, strategy=strategy, seed=self.seed.text, steps=self.steps)
