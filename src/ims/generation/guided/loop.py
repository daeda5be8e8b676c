"""The guided loop. Some threads ask the model; others breed, judge batches and confirm."""

import random
import threading
from collections.abc import Sequence
from dataclasses import replace

from ims.generation.evaluate import Evaluator
from ims.generation.guided.batch import (
    BatchResult,
    is_known_upstream,
    judge_batch,
    trimmed,
    violation_alone,
)
from ims.generation.guided.candidates import Candidate, CandidateQueue, LeadViolation
from ims.generation.guided.coverage import Coverage, Dependence
from ims.generation.guided.population import Child, Population
from ims.generation.guided.ranges import can_observe, false_guards
from ims.generation.mining import Miner
from ims.generation.mutation import Inserter
from ims.generation.programs import Mutant, language_spec, with_headers
from ims.generation.state import CampaignEndedError, Rejection
from ims.syntax.layout import formatted
from ims.values import Oracle, Source, digest

BATCH = 150  # programs
_FIRST_REPLIES = 8
_PROGRAMS_A_PIECE = 3  # in one batch; more would only repeat the few pieces of a young pool
_PROGRAMS_A_CANDIDATE = 50
_FUNCTIONS_A_CANDIDATE = 20  # real ones
_NEW_GROUP_BONUS = 0.6  # so that more candidates are confirmed while most start a group
_MOST_SAVED = 4  # candidates that may be confirmed in a row
_EXAMPLES = 3
_UNFAIR = (Rejection.UNDEFINED_BEHAVIOUR, Rejection.LIVE_CODE, Rejection.UNCHECKED)
_IDLE = 0.2  # seconds


class GuidedLoop:
    """Shares the work between writing, mining, judging and confirming.

    Each batch that is judged earns a quota of replies to ask for and of candidates to confirm.
    """

    def __init__(
        self,
        writer: Inserter,
        evaluator: Evaluator,
        population: Population,
        queue: CandidateQueue,
        coverage: Coverage,
        miner: Miner,
    ) -> None:
        self._writer = writer
        self._evaluator = evaluator
        self._state = evaluator.state
        self._miner = miner
        self._lock = threading.Lock()  # for all below
        self._population = population
        self._queue = queue
        self._coverage = coverage
        self._written: list[Child] = []  # by the model, for the next batch
        self._reply_quota = float(_FIRST_REPLIES)
        self._replies_awaited = 0
        self._confirm_quota = 1.0
        self._mined_quota = 0.0

    def write_until_spent(self, rng: random.Random) -> None:
        while not self._state.ending:
            with self._lock:
                is_wanted = self._reply_quota >= 1
                if is_wanted:
                    self._state.begin_programs(1)
                    self._reply_quota -= 1
                    self._replies_awaited += 1
            if not is_wanted:
                self._state.pause(_IDLE)
                continue
            try:
                self._write(rng)
            finally:
                with self._lock:
                    self._replies_awaited -= 1

    def judge_until_spent(self, rng: random.Random) -> None:
        """Judge and confirm. When the budget runs out, finish the replies already asked for."""
        while True:
            if self._mine(rng):
                continue
            with self._lock:
                candidate = self._next_candidate()
                batch = [] if candidate else self._next_batch(rng)
                is_over = bool(self._state.ending) and not self._replies_awaited
            if candidate:
                self._confirm(candidate)
            elif batch:
                self._judge(batch, rng)
            elif is_over:
                raise CampaignEndedError
            else:
                self._state.pause(_IDLE)

    def _write(self, rng: random.Random) -> None:
        with self._lock:
            parent = self._population.parent(rng)
        mutation = self._writer.mutate(parent.program, rng, self._population.rates.rate)
        instruction = mutation.instruction
        reply = digest(*(each.text for each in mutation.readings))[:12]
        with self._lock:
            if not mutation.readings:
                self._dismiss(Rejection.NO_CODE)
            # The first reading was granted with the request.
            for source in mutation.readings[: 1 + self._take_programs(len(mutation.readings) - 1)]:
                program = parent.program.then(
                    with_headers(source), instruction.text, dead=instruction.dead, reply=reply
                )
                if rejection := self._population.rejection_of(program):
                    self._dismiss(rejection)
                else:
                    self._written.append(
                        Child(program, parent, instruction=instruction, reply=reply)
                    )
        self._writer.model.pace(mutation.readings)

    def _dismiss(self, why: Rejection) -> None:
        self._state.count(programs=1)
        self._state.reject(why)

    def _take_programs(self, programs: int) -> int:
        """How many more `programs` the budget allows, which may be none."""
        try:
            return self._state.begin_programs(programs) if programs > 0 else 0
        except CampaignEndedError:
            return 0

    def _next_candidate(self) -> Candidate | None:
        candidate = self._queue.take() if self._confirm_quota >= 1 else None
        self._confirm_quota -= candidate is not None
        return candidate

    def _next_batch(self, rng: random.Random) -> list[Child]:
        batch, self._written = self._written, []
        if not self._state.ending:
            room = min(BATCH - len(batch), _PROGRAMS_A_PIECE * len(self._population.pool))
            bred = self._population.breed(max(room, 0), rng)
            batch += bred[: self._take_programs(len(bred))]
        if not batch and not self._replies_awaited:
            self._reply_quota = max(self._reply_quota, 1)
        return batch

    def _mine(self, rng: random.Random) -> bool:
        """Judge or confirm real functions, if it is their turn and any are left."""
        with self._miner.turn(self._evaluator.bench.workers.count) as is_granted:
            if not is_granted or self._state.ending:
                return False
            with self._lock:
                is_due = self._mined_quota >= 1 or self._miner.is_exhausted
                candidate = self._queue.take(mined=True) if is_due else None
                self._mined_quota -= is_due
            if candidate:
                self._confirm(candidate)
            elif self._miner.is_exhausted:
                return False
            elif functions := self._miner.next_batch():
                self._judge_real(functions[: self._take_programs(len(functions))], rng)
            return True

    def _judge_real(self, functions: Sequence[Mutant], rng: random.Random) -> None:
        results = self._results(functions, rng) if functions else []
        self._state.count(mined=len(functions))
        with self._lock:
            for function, (result, _) in zip(functions, results, strict=True):
                self._population.learn_from_real(function, result)
            self._mined_quota += len(functions) / _FUNCTIONS_A_CANDIDATE

    def _judge(self, batch: Sequence[Child], rng: random.Random) -> None:
        results = self._results([each.program for each in batch], rng)
        workers = self._evaluator.bench.workers.count
        with self._lock:
            for child, (result, is_new) in zip(batch, results, strict=True):
                self._population.learn(child, result, self._state.model, rng, new=is_new)
            # Replies that a slow model never gave are not asked for all at once later.
            spec = language_spec(batch[0].program.source.language)
            quota = self._reply_quota + len(batch) / spec.programs_a_reply
            self._reply_quota = min(quota, BATCH)
            quota = self._confirm_quota + max(len(batch) / _PROGRAMS_A_CANDIDATE, 1)
            self._confirm_quota = min(quota, _MOST_SAVED * workers)
        self._observe()

    def _results(
        self, programs: Sequence[Mutant], rng: random.Random
    ) -> list[tuple[BatchResult, bool]]:
        """Judge a batch and queue its candidates. With each result, whether it shows any news."""
        evaluator = self._evaluator
        with self._lock:
            ablation = self._coverage.next_ablation(rng)
        results, needed, overtime = evaluator.on_a_worker(
            judge_batch, evaluator.plan, evaluator.noise, programs, ablation
        )
        self._state.count(
            programs=len(programs),
            compilable=sum(each.compiles for each in results),
            episodes=sum(len(each.steps) == 1 for each in programs),
        )
        pairs, needs = list(zip(programs, results, strict=True)), _examples_of(needed)
        with self._lock:
            self._coverage.charge(overtime)
            for need in needed:
                self._coverage.rest(need.compiler, need.switch, briefly=need.is_lost)
            news = [self._offer(p, result, needs.get(p.source)) for p, result in pairs]
        for program in (program for program, result in pairs if result.crashes):
            evaluator.evaluate(program, evaluator.judge(program))
        return list(zip(results, news, strict=True))

    def _observe(self) -> None:
        """Run new parents, to learn the conditions behind which their code would be dead."""
        evaluator, plan = self._evaluator, self._evaluator.plan
        with self._lock:
            parents = self._population.take_unobserved()
        sources = [each.program.source for each in parents]
        if not (sources and Oracle.DEAD in plan.oracles):
            return
        toolchain = plan.yardstick(sources[0]).toolchain
        if can_observe(sources[0].language, toolchain):
            found = evaluator.on_a_worker(false_guards, toolchain, sources)
            with self._lock:
                for parent, guards in zip(parents, found, strict=True):
                    parent.guards = guards

    def _offer(self, program: Mutant, result: BatchResult, need: Dependence | None) -> bool:
        violation = result.violation
        if (
            violation
            and need
            and need.is_lost
            and violation.kind == (Oracle.VERSION, need.compiler)
        ):
            violation = replace(violation, lost=need.switch)
        is_new = bool(violation and self._queue.offer(Candidate(program, violation)))
        if result.rejection or violation:
            self._state.reject(result.rejection or Rejection.PASSED_OVER)
        return is_new or bool(need)

    def _confirm(self, candidate: Candidate) -> None:
        """Trim `candidate`, judge it alone, and store it if it still looks new."""
        evaluator, program, first = self._evaluator, candidate.program, candidate.violation
        self._state.reject(Rejection.PASSED_OVER, -1)
        if self._is_known(candidate, first):
            return
        # A real function is better evidence as it is, but of several causes a lost one must stay.
        if first.kind[0] is not Oracle.DEAD and (first.lost or not program.is_mined):
            source = evaluator.on_a_worker(trimmed, first, evaluator.noise)
            if source != program.source:
                program = program.then(formatted(source), "trim what the violation does not need")
            program = replace(program, baseline=None)
        judged = evaluator.judge(program)
        violation = evaluator.on_a_worker(violation_alone, judged, evaluator.noise)
        if violation and self._is_known(candidate, violation):
            return
        with self._lock:
            is_new = bool(violation and self._queue.is_new(replace(violation, lost=first.lost)))
            for each in filter(None, (first, violation)):
                self._queue.mark_known(each)
        evaluation = evaluator.evaluate(program, judged, lambda _: is_new)
        found = evaluation.found
        is_unfair = not found and evaluation.rejection in _UNFAIR
        is_new_group = bool(found and not found.like)
        with self._lock:
            self._queue.record(candidate, stored=bool(found), new_group=is_new_group)
            self._confirm_quota += _NEW_GROUP_BONUS * is_new_group
            # An unfair program must not hide the fair ones that look like it.
            for each in filter(None, (first, violation) if is_unfair else ()):
                self._queue.unmark(each)
            if found or is_unfair:
                self._population.pool.findings.update(program.replies)
            if found and first.lost:
                self._coverage.rest(first.kind[1], first.lost)

    def _is_known(self, candidate: Candidate, violation: LeadViolation) -> bool:
        """If upstream knows the cause, what looks like it or led to it is chosen less."""
        if not self._evaluator.on_a_worker(is_known_upstream, violation.judgement):
            return False
        self._state.reject(Rejection.KNOWN)
        with self._lock:
            for each in (candidate.violation, violation):
                self._queue.mark_known(each)
            self._queue.record(candidate, stored=False, new_group=False)
            self._population.pool.findings.update(candidate.program.replies)
        return True


def _examples_of(needed: Sequence[Dependence]) -> dict[Source, Dependence]:
    """A few programs for each optimization, and other ones for each where there is a choice."""
    examples: dict[Source, Dependence] = {}
    for each in sorted(needed, key=lambda each: (not each.is_lost, len(each.sources))):
        free = [source for source in each.sources if source not in examples]
        examples |= dict.fromkeys(free[:_EXAMPLES], each)
    return examples
