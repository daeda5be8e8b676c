"""The parents and pieces that programs are bred from."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ims.generation.guided.breeding import Parent
from ims.generation.guided.nominating import Hearing
from ims.generation.guided.pieces import Piece, pieces_of
from ims.generation.guided.pool import Pool
from ims.generation.guided.yields import Yields
from ims.generation.instructions import Instruction
from ims.generation.ledger import Rejection
from ims.generation.lineage import Lineage
from ims.generation.phrasebook import forbidden_text, with_headers
from ims.generation.places import Outline
from ims.values import Source

_FAMILY = 100  # parents from one seed
_REMEMBERED = 100_000  # programs
_FROM_A_SEED = 0.2
_MOST_GROWTH = 80  # bytes beyond its seed; in a larger parent, one weakness hides another
_ATTEMPTS = 4  # for each program wanted
_OBSERVED_TOGETHER = 60  # parents
_FAILURE_COST = 5  # tries


@dataclass(frozen=True)
class Candidate:
    program: Lineage
    parent: Parent
    piece: Piece | None = None
    instruction: Instruction | None = None  # if the model wrote its last step


class Stock:
    """Not thread-safe."""

    def __init__(self, seeds: Sequence[Lineage], pool: Pool, step_limit: int) -> None:
        self.pool = pool
        self.yields = Yields(patience=10)  # of parents and instructions
        self._seeds = [Parent(each) for each in seeds]
        # Apart, or the first seed to be lucky would crowd the others out.
        self._families: dict[Source, list[Parent]] = {each.source: [] for each in seeds}
        self._seed_bytes = {each.source: each.code_bytes for each in seeds}
        self._step_limit = step_limit
        self._unobserved: deque[Parent] = deque(maxlen=_OBSERVED_TOGETHER)
        self._seen = {hash(each.source): None for each in seeds}  # oldest first

    def parent(self, rng: random.Random) -> Parent:
        seed = rng.choice(self._seeds)
        family = self._families[seed.program.source]
        return self.yields.pick(family, rng) if family and rng.random() > _FROM_A_SEED else seed

    def breed(self, count: int, rng: random.Random) -> list[Candidate]:
        """Up to `count`, and none before the model has written something."""
        bred: list[Candidate] = []
        for _ in range(_ATTEMPTS * count if self.pool else 0):
            parent = self.parent(rng)
            if child := parent.child(self.pool, rng):
                program = replace(child.program, source=with_headers(child.program.source))
                if self.objection(program) is None:
                    bred.append(Candidate(program, parent, child.piece))
                    self.yields.tried(parent)
                    self.pool.yields.tried(child.piece)
            if len(bred) == count:
                break
        return bred

    def take_unobserved(self) -> list[Parent]:
        """New parents, once there are enough to be worth running."""
        if len(self._unobserved) < _OBSERVED_TOGETHER:
            return []
        return [self._unobserved.pop() for _ in range(_OBSERVED_TOGETHER)]

    def objection(self, program: Lineage) -> Rejection | None:
        """Why it is not worth compiling. The second time, that is because it has been seen."""
        if hash(program.source) in self._seen:
            return Rejection.UNCHANGED
        self._seen[hash(program.source)] = None
        if len(self._seen) > _REMEMBERED:
            self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED // 2 :])
        if forbidden_text(program.source):
            return Rejection.FORBIDDEN
        outline = Outline(program.source)
        if outline.root.has_error and not Outline(program.seed).root.has_error:
            return Rejection.COMPILE_ERROR
        return Rejection.UNDEFINED_BEHAVIOUR if outline.has_endless_loop else None

    def learn(
        self, candidate: Candidate, hearing: Hearing, model: str, rng: random.Random, *, new: bool
    ) -> None:
        """`new` says that it has a violation with a symptom that is not yet known."""
        program, parent, instruction = candidate.program, candidate.parent, candidate.instruction
        if instruction:
            self.yields.tried(instruction.text)
        if instruction and hearing.compiles:
            pieces = pieces_of(program.source, parent.program.source, model, instruction.text)
            if self.pool.add(pieces):
                self.yields.won(instruction.text)
        if hearing.rejection not in (None, Rejection.MARGINAL):
            self.pool.yields.tried(candidate.piece, _FAILURE_COST)
            return
        if new:
            self.yields.won(parent)
            self.pool.yields.won(candidate.piece)
        # The children of a known violation would mostly show it again.
        is_fertile = not hearing.crashes and (new or hearing.complaint is None)
        if (
            is_fertile
            and program.baseline is None
            and hearing.code_bytes != parent.program.code_bytes
        ):
            self._admit(replace(program, code_bytes=hearing.code_bytes), rng)

    def _admit(self, program: Lineage, rng: random.Random) -> None:
        growth = program.code_bytes - self._seed_bytes[program.seed]
        if len(program.steps) >= self._step_limit or growth > _MOST_GROWTH:
            return
        family = self._families[program.seed]
        if len(family) == _FAMILY:
            worst = min(rng.sample(family, 3), key=self.yields.rate)
            family.remove(worst)
            self.yields.forget(worst)
        family.append(Parent(program))
        self._unobserved.append(family[-1])
