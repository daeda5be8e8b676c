"""The guided loop. Some threads ask the model; others breed, judge batches and confirm."""

import random
import threading
from collections.abc import Sequence
from dataclasses import replace

from ims.generation.caller import Caller
from ims.generation.examiner import Examiner
from ims.generation.guided.nominating import Hearing, complaint_alone, hear
from ims.generation.guided.ranges import can_observe, false_guards
from ims.generation.guided.shortlist import Nominee, Shortlist
from ims.generation.guided.stock import Candidate, Stock
from ims.generation.guided.trimming import trimmed
from ims.generation.ledger import Rejection, SpentError
from ims.generation.phrasebook import with_headers
from ims.generation.writers import Inserter
from ims.syntax.layout import formatted
from ims.values import Oracle

BATCH = 150  # programs
PROGRAMS_A_REPLY = 50
_FIRST_REPLIES = 8
_PROGRAMS_A_PIECE = 3  # in one batch; more would only repeat the few pieces of a young pool
_PROGRAMS_A_NOMINEE = 50
_REFUND = 0.6  # of a nominee that starts a group, so that more are confirmed while most do
_MOST_SAVED = 4  # nominees that may be confirmed in a row
_IDLE = 0.2  # seconds


class GuidedLoop:
    def __init__(
        self,
        writer: Inserter,
        caller: Caller,
        examiner: Examiner,
        stock: Stock,
        shortlist: Shortlist,
    ) -> None:
        self._writer = writer
        self._caller = caller
        self._examiner = examiner
        self._ledger = examiner.ledger
        self._lock = threading.Lock()  # for all below
        self._stock = stock
        self._shortlist = shortlist
        self._inbox: list[Candidate] = []
        self._replies_owed = float(_FIRST_REPLIES)
        self._replies_awaited = 0
        self._nominees_owed = 1.0

    def write_until_spent(self, rng: random.Random) -> None:
        while not self._ledger.ending:
            with self._lock:
                is_wanted = self._replies_owed >= 1
                if is_wanted:
                    self._ledger.begin_programs(1)
                    self._replies_owed -= 1
                    self._replies_awaited += 1
            if not is_wanted:
                self._ledger.pause(_IDLE)
                continue
            try:
                self._write(rng)
            finally:
                with self._lock:
                    self._replies_awaited -= 1

    def judge_until_spent(self, rng: random.Random) -> None:
        """When the programs or tokens run out, it finishes what has been paid for."""
        while True:
            with self._lock:
                nominee = self._next_nominee()
                batch = [] if nominee else self._next_batch(rng)
                is_over = bool(self._ledger.ending) and not self._replies_awaited
            if nominee:
                self._confirm(nominee)
            elif batch:
                self._judge(batch, rng)
            elif is_over:
                raise SpentError
            else:
                self._ledger.pause(_IDLE)

    def _write(self, rng: random.Random) -> None:
        with self._lock:
            parent = self._stock.parent(rng)
        mutation = self._writer.mutate(parent.program, rng, self._stock.yields.rate)
        instruction = mutation.instruction
        with self._lock:
            if not mutation.readings:
                self._dismiss(Rejection.NO_CODE)
            # The first reading was granted with the request.
            for source in mutation.readings[: 1 + self._more(len(mutation.readings) - 1)]:
                program = parent.program.then(
                    with_headers(source), instruction.text, dead=instruction.dead
                )
                if objection := self._stock.objection(program):
                    self._dismiss(objection)
                else:
                    self._inbox.append(Candidate(program, parent, instruction=instruction))
        self._caller.pace(next(iter(mutation.readings), None))

    def _dismiss(self, why: Rejection) -> None:
        self._ledger.count(programs=1)
        self._ledger.reject(why)

    def _more(self, programs: int) -> int:
        try:
            return self._ledger.begin_programs(programs) if programs > 0 else 0
        except SpentError:
            return 0

    def _next_nominee(self) -> Nominee | None:
        nominee = self._shortlist.take() if self._nominees_owed >= 1 else None
        self._nominees_owed -= nominee is not None
        return nominee

    def _next_batch(self, rng: random.Random) -> list[Candidate]:
        batch, self._inbox = self._inbox, []
        if not self._ledger.ending:
            room = min(BATCH - len(batch), _PROGRAMS_A_PIECE * len(self._stock.pool))
            bred = self._stock.breed(max(room, 0), rng)
            batch += bred[: self._more(len(bred))]
        if not batch and not self._replies_awaited:
            self._replies_owed = max(self._replies_owed, 1)
        return batch

    def _judge(self, batch: Sequence[Candidate], rng: random.Random) -> None:
        examiner, programs = self._examiner, [each.program for each in batch]
        hearings = examiner.on_a_worker(hear, examiner.plan, examiner.sieve, programs)
        self._ledger.count(
            programs=len(batch),
            compilable=sum(each.compiles for each in hearings),
            episodes=sum(len(each.steps) == 1 for each in programs),
        )
        with self._lock:
            for candidate, hearing in zip(batch, hearings, strict=True):
                self._learn(candidate, hearing, rng)
            # Replies that a slow model never gave are not asked for all at once later.
            owed = self._replies_owed + len(batch) / PROGRAMS_A_REPLY
            self._replies_owed = min(owed, BATCH)
            owed = self._nominees_owed + max(len(batch) / _PROGRAMS_A_NOMINEE, 1)
            self._nominees_owed = min(owed, _MOST_SAVED * examiner.bench.workers.count)
        for program, hearing in zip(programs, hearings, strict=True):
            if hearing.crashes:
                examiner.examine(program, examiner.judge(program))
        self._observe()

    def _observe(self) -> None:
        examiner, plan = self._examiner, self._examiner.plan
        with self._lock:
            parents = self._stock.take_unobserved()
        sources = [each.program.source for each in parents]
        if not (sources and Oracle.DEAD in plan.oracles):
            return
        toolchain = plan.yardstick(sources[0]).toolchain
        if can_observe(sources[0].language, toolchain):
            found = examiner.on_a_worker(false_guards, toolchain, sources)
            with self._lock:
                for parent, guards in zip(parents, found, strict=True):
                    parent.guards = guards

    def _learn(self, candidate: Candidate, hearing: Hearing, rng: random.Random) -> None:
        complaint = hearing.complaint
        is_new = bool(complaint and self._shortlist.offer(Nominee(candidate.program, complaint)))
        if hearing.rejection or complaint:
            self._ledger.reject(hearing.rejection or Rejection.PASSED_OVER)
        self._stock.learn(candidate, hearing, self._ledger.model, rng, new=is_new)

    def _confirm(self, nominee: Nominee) -> None:
        examiner, program, first = self._examiner, nominee.program, nominee.complaint
        self._ledger.reject(Rejection.PASSED_OVER, -1)
        if first.kind[0] is not Oracle.DEAD:
            source = examiner.on_a_worker(trimmed, first, examiner.sieve)
            if source != program.source:
                program = program.then(formatted(source), "trim what the violation does not need")
            program = replace(program, baseline=None)
        judged = examiner.judge(program)
        complaint = examiner.on_a_worker(complaint_alone, judged, examiner.sieve)
        with self._lock:
            is_new = complaint is not None and self._shortlist.is_new(complaint)
            for each in filter(None, (first, complaint)):
                self._shortlist.mark_known(each)
        found = examiner.examine(program, judged, lambda _: is_new).found
        is_new_group = bool(found and not found.like)
        with self._lock:
            self._shortlist.record(nominee, new_group=is_new_group)
            self._nominees_owed += _REFUND * is_new_group
