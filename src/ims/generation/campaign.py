"""A campaign: checks its seeds, then runs a strategy's loop on threads until a budget is spent."""

import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ims.corpus.files import BUILT_IN, corpus_files, is_project
from ims.errors import UsageError
from ims.execution.process import cancel_all
from ims.execution.scope import start_thread
from ims.findings.files import FileFinder
from ims.findings.workspace import Workspace
from ims.generation.evaluate import Evaluator, prepare_validation, stored_shapes
from ims.generation.guided.candidates import CandidateQueue
from ims.generation.guided.coverage import Coverage, ablations_for
from ims.generation.guided.loop import GuidedLoop
from ims.generation.guided.pieces import PiecePool
from ims.generation.guided.population import Population
from ims.generation.instructions import MutationInstruction, built_in_instructions
from ims.generation.mining import Miner
from ims.generation.models.connection import DEFAULT_TIMEOUT, open_model
from ims.generation.mutation import Inserter, Rewriter
from ims.generation.paper import PaperLoop
from ims.generation.programs import language_spec
from ims.generation.seeds import built_in_seeds, measure_seeds, project_files, read_seeds
from ims.generation.state import CampaignBudget, CampaignEndedError, CampaignState, Ending
from ims.oracles.plan import Plan, Request, make_plan
from ims.values import Language, Oracle
from ims.workbench import Workbench

_TICK = 0.25  # seconds
_STEP_LIMITS = {"guided": 6, "paper": 10}

_Loop = Callable[[random.Random], None]


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """The options of one run of `generate`."""

    language: Language | None = None  # None: that of the seed files, or C
    request: Request = field(default_factory=Request)
    strategy: str = "guided"
    budget: CampaignBudget = field(default_factory=CampaignBudget)
    instructions: tuple[MutationInstruction, ...] = ()  # none: the strategy's own
    seed_files: tuple[Path, ...] = ()  # also folders and databases; none: the strategy's own seeds
    random_seed: int = field(default_factory=lambda: random.getrandbits(31))
    step_limit: int | None = None
    concurrency: int | None = None
    model_timeout: float = DEFAULT_TIMEOUT
    grouping: bool = True  # fingerprint each finding, to say whether it joins a known group


def generate(
    bench: Workbench,
    workspace: Workspace,
    campaign: Campaign,
    watch: Callable[[CampaignState], None] = lambda _: None,
) -> CampaignState:
    """Store findings as they are made. `watch` is called a few times a second meanwhile.

    Once the loop runs, Ctrl-C or an error ends it in good order and is left in the state.
    """
    is_guided = campaign.strategy == "guided"
    projects = [each for each in campaign.seed_files if is_project(each)]
    singles = [each for each in campaign.seed_files if each not in projects]
    finder = FileFinder(bench, campaign.request)
    sources = read_seeds(singles, campaign.language, finder, may_fail=not projects)
    language = next((each.language for each in sources.values()), campaign.language)
    files = project_files(bench, projects, language, may_fail=not sources)
    language = files[0].language if files else language or Language.C
    language_spec(language)  # refuses one that cannot be generated
    plan = make_plan(bench, language, campaign.request, newest=True)
    given = campaign.instructions or built_in_instructions(language, paper=not is_guided)
    instructions = _instructions_for(plan, given, is_guided)
    state = CampaignState(campaign.budget)
    # A user who names seeds wants findings in those, unless a corpus is named too.
    is_mined = is_guided and not (campaign.seed_files and bench.settings.corpus == BUILT_IN)
    corpus = corpus_files(bench, language) if is_mined else []
    miner = Miner(bench, plan, state, files, corpus, random.Random(campaign.random_seed))
    seeds = miner.first_seeds()
    seeds += measure_seeds(sources, bench, plan, may_fail=not seeds)
    if projects and not seeds:
        raise UsageError(
            f"no {language.display_name} function in {projects[0]} can be a seed.",
            "Give its compile_commands.json, or what it needs with --flag, --target or --language.",
        )
    seeds = seeds or built_in_seeds(bench, plan, trivial=not is_guided)
    step_limit = campaign.step_limit or _STEP_LIMITS[campaign.strategy]
    evaluator = Evaluator(
        bench,
        workspace,
        plan,
        state,
        strategy=campaign.strategy,
        strict=is_guided and not campaign.request.oracles,
        grouping=campaign.grouping,
    )
    prepare_validation(bench, language)

    workers = bench.workers  # a cluster that is not there must fail before tokens are spent
    threads = CampaignThreads(state, campaign.random_seed)
    with open_model(
        bench.settings, bench.progress, state, campaign.concurrency, campaign.model_timeout
    ) as model:
        if is_guided:
            pool, dead_code = PiecePool(workspace, language), Oracle.DEAD in plan.oracles
            population = Population(seeds, pool, step_limit, dead_code=dead_code)
            queue = CandidateQueue(stored_shapes(workspace), population.freshness)
            coverage = Coverage(workers.submit(ablations_for, plan, seeds[0].source).result())
            writer = Inserter(model, instructions)
            guided = GuidedLoop(writer, evaluator, population, queue, coverage, miner)
            threads.add(guided.write_until_spent, lambda: model.concurrency)
            threads.add(guided.judge_until_spent, lambda: workers.count)
        else:
            paper = PaperLoop(Rewriter(model, instructions), evaluator, seeds, step_limit)
            threads.add(paper.run_until_spent, lambda: model.concurrency)
        state.start(model.name)
        threads.run(watch)
    is_wasted = state.ending is Ending.TOKENS and state.counts.trouble
    if (state.ending is Ending.TIME or is_wasted) and not state.counts.model_calls:
        state.error = model.failure()
    return state


class CampaignThreads:
    """The threads of a campaign, and the clock that ends them."""

    def __init__(self, state: CampaignState, random_seed: int) -> None:
        self._state = state
        self._random_seed = random_seed
        self._loops: list[tuple[_Loop, Callable[[], int], list[threading.Thread]]] = []

    def add(self, loop: _Loop, wanted: Callable[[], int]) -> None:
        """Run `loop` on `wanted()` threads, which grows as workers join a cluster."""
        self._loops.append((loop, wanted, []))

    def run(self, watch: Callable[[CampaignState], None]) -> None:
        """Return once the campaign has ended, and all its threads with it."""
        state = self._state
        try:
            self._start_missing()
            while not state.stopped.is_set() and self._is_busy(_TICK):
                watch(state)
                if state.budget.seconds and state.elapsed >= state.budget.seconds:
                    state.stop(Ending.TIME)
                self._start_missing()
        except KeyboardInterrupt:
            state.stop(Ending.INTERRUPTED)
        finally:
            state.stop(state.ending or Ending.ERROR)
            while self._is_busy(0.02):
                cancel_all()
        watch(state)

    def _start_missing(self) -> None:
        for number, (loop, wanted, threads) in enumerate(self._loops):
            for index in range(len(threads), max(wanted(), 1)):
                rng = random.Random(f"{self._random_seed} {number} {index}")
                threads.append(start_thread(partial(self._run_one, loop, rng)))

    def _run_one(self, loop: _Loop, rng: random.Random) -> None:
        try:
            loop(rng)
        except (CampaignEndedError, KeyboardInterrupt):
            pass
        except Exception as error:
            self._state.stop(Ending.ERROR, error)

    def _is_busy(self, timeout: float) -> bool:
        """Whether any thread still runs after waiting a little for one."""
        alive = [each for _, _, threads in self._loops for each in threads if each.is_alive()]
        if alive:
            alive[0].join(timeout)
        return bool(alive)


def _instructions_for(
    plan: Plan, instructions: tuple[MutationInstruction, ...], is_guided: bool
) -> list[MutationInstruction]:
    dead = [each for each in instructions if each.dead]
    if plan.oracles != {Oracle.DEAD}:
        return list(instructions)
    if not dead:
        raise UsageError(
            "the dead oracle needs dead instructions, and the list has none.",
            "Set `dead = true` on some, or in a plain list use the word dead.",
        )
    # Guided programs grow by live steps too, though only a dead step meets that oracle.
    return list(instructions) if is_guided else dead
