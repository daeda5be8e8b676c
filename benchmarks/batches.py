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
from ims.generation.guided.loop import BATCH
from ims.generation.guided.nominating import hear
from ims.generation.guided.pool import Pool
from ims.generation.guided.stock import Stock
from ims.generation.ledger import Rejection
from ims.generation.phrasebook import phrasebook
from ims.generation.seeds import start_from
from ims.generation.sieve import Sieve
from ims.oracles.check import judge_all
from ims.oracles.plan import Request, make_plan
from ims.oracles.rule import Rule
from ims.values import Language, Source


def bred(bench, plan, sieve, pool, count, rng):
    language = Language.C
    seeds = [start_from(Source(t, language), bench, plan) for t in phrasebook(language).seeds]
    stock, programs = Stock(seeds, pool, step_limit=6), []
    while len(programs) < count:
        batch = stock.breed(BATCH, rng)
        hearings = hear(bench, plan, sieve, [each.program for each in batch])
        for candidate, hearing in zip(batch, hearings, strict=True):
            stock.learn(candidate, hearing, "", rng, new=False)
            if hearing.rejection in (None, Rejection.MARGINAL):
                programs.append(candidate.program)
    return programs[:count]


def one_by_one(bench, plan, sieve, programs):
    judged = ((each, judge_all(bench, plan.comparisons(each.source))) for each in programs)
    return {program.source for program, each in judged if sieve.notable(each)}


def nominated(bench, plan, sieve, programs):
    batches = (programs[at : at + BATCH] for at in range(0, len(programs), BATCH))
    hearings = (each for batch in batches for each in hear(bench, plan, sieve, batch))
    return [each.complaint.judgement.comparison for each in hearings if each.complaint]


def confirmed(bench, sieve, nominees):
    return {each.suspect.source for each in nominees if sieve.notable(judge_all(bench, [each]))}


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
    pool = Pool(Workspace(options.workspace), Language.C)
    if not pool:
        parser.error("the workspace has no pieces of C. Run `ims generate` in it first.")

    heads = "seed|alone, CPU-s|batched|ratio|batched and confirmed|ratio|violations|missed|extra"
    print(f"| {heads.replace('|', ' | ')} |\n{'|---' * 9}|")
    for seed in range(1, options.seeds + 1):
        with cold_bench() as bench:
            plan = make_plan(bench, Language.C, Request())
            sieve = Sieve(Rule.of(bench.settings), picky=True)
            programs = bred(bench, plan, sieve, pool, options.programs, random.Random(seed))
            truth, alone = timed(one_by_one, plan, sieve, programs)
            nominees, batched = timed(nominated, plan, sieve, programs)
            found, confirming = timed(confirmed, sieve, nominees)
        both = batched + confirming
        print(
            f"| {seed} | {alone:.1f} | {batched:.1f} | {alone / batched:.1f} | {both:.1f} "
            f"| {alone / both:.1f} | {len(truth)} | {len(truth - found)} | {len(found - truth)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
