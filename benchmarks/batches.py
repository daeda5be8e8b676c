"""Programs judged for each CPU-second, in batches and with one process for each compile.

    python -m benchmarks.batches [--programs 300] [--seeds 3] WORKSPACE

The programs are bred from the pieces that `ims generate` has left in WORKSPACE, and are those
that compile without a warning of undefined behaviour. Every oracle that applies judges each.
"""

import argparse
import random
from pathlib import Path

from benchmarks.campaigns import cold_bench, cpu_seconds
from ims.findings.workspace import Workspace
from ims.generation.evaluate import NoiseFilter
from ims.generation.guided.batch import judge_batch
from ims.generation.guided.loop import BATCH
from ims.generation.guided.pieces import PiecePool
from ims.generation.guided.population import Population
from ims.generation.seeds import built_in_seeds
from ims.generation.state import Rejection
from ims.oracles.check import judge_all
from ims.oracles.plan import Request, make_plan
from ims.oracles.rule import Rule
from ims.values import Language, Program


def bred(bench, plan, noise, pool, count, rng):
    seeds = built_in_seeds(bench, plan, trivial=False)
    population, programs = Population(seeds, pool, step_limit=6), []
    while len(programs) < count:
        batch = population.breed(BATCH, rng)
        results, *_ = judge_batch(bench, plan, noise, [each.program for each in batch])
        for child, result in zip(batch, results, strict=True):
            population.learn(child, result, "", rng, new=False)
            if result.rejection in (None, Rejection.MARGINAL):
                programs.append(child.program)
    return programs[:count]


def one_by_one(bench, plan, noise, programs):
    judged = ((each, judge_all(bench, plan.experiments(Program(each.source)))) for each in programs)
    return {program.source for program, each in judged if noise.notable(each)}


def in_batches(bench, plan, noise, programs):
    batches = (programs[at : at + BATCH] for at in range(0, len(programs), BATCH))
    results = (each for batch in batches for each in judge_batch(bench, plan, noise, batch)[0])
    return [each.violation.judgement.experiment for each in results if each.violation]


def confirmed(bench, noise, candidates):
    return {each.suspect.source for each in candidates if noise.notable(judge_all(bench, [each]))}


def timed(work, *arguments):
    with cold_bench() as bench:
        start = cpu_seconds()
        return work(bench, *arguments), cpu_seconds() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--programs", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    pool = PiecePool(Workspace(options.workspace), Language.C)
    if not pool:
        parser.error("the workspace has no pieces of C. Run `ims generate` in it first.")

    heads = "seed|alone, CPU-s|batched|ratio|batched and confirmed|ratio|violations|missed|extra"
    print(f"| {heads.replace('|', ' | ')} |\n{'|---' * 9}|")
    for seed in range(1, options.seeds + 1):
        with cold_bench() as bench:
            plan = make_plan(bench, Language.C, Request())
            noise = NoiseFilter(Rule.of(bench.settings), strict=True)
            programs = bred(bench, plan, noise, pool, options.programs, random.Random(seed))
            truth, alone = timed(one_by_one, plan, noise, programs)
            candidates, batched = timed(in_batches, plan, noise, programs)
            found, confirming = timed(confirmed, noise, candidates)
        both = batched + confirming
        print(
            f"| {seed} | {alone:.1f} | {batched:.1f} | {alone / batched:.1f} | {both:.1f} "
            f"| {alone / both:.1f} | {len(truth)} | {len(truth - found)} | {len(found - truth)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
