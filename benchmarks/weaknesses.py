"""How many weaknesses `ims generate --oracle version` finds, of some 40 planted in a compiler.

    python -m benchmarks.weaknesses FOLDER [--compiler gcc|clang] [--cpu-seconds 480] [--keep DIR]

A wrapper passes as a later release, and switches the optimizations off unseen. Only those are
planted that one of the C files in FOLDER shows, such as GCC's gcc.dg/tree-ssa. One is found when a
finding breaks the violation rule with that one alone off. The goal is 80% in 480 CPU-seconds.
"""

import argparse
import random
import shlex
import tempfile
import tomllib
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.campaigns import Allowance, cold_bench, untimed_campaign
from ims.config import load_settings
from ims.findings.workspace import Workspace
from ims.generation.campaign import generate
from ims.measuring.batches import Batch
from ims.oracles.plan import Request
from ims.oracles.rule import Rule
from ims.text import to_text
from ims.toolchains.toolchain import Compilation
from ims.values import Language, Oracle, Source, digest
from ims.workbench import open_workbench

PLANTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
MOST_PLANTS, MOST_FILES, LONGEST_FILE, BATCH = 40, 600, 1500, 100
WRAPPER = """#!/bin/sh
case " $* " in
  *" --version "*) echo "{banner} 99.1.0";;
  *" -Q "*|*-print-all-options*|*-fdump-passes*) exec {real} "$@";;
  *) exec {real} {flags} "$@";;
esac
"""


def grew(on, off):
    return bool(on and off) and Rule().violated(Oracle.VERSION, off, on)


def shown_by_real_code(bench, base, plants, folder):
    texts = (to_text(each.read_bytes()) for each in sorted(folder.glob("*.c")))
    short = [t for t in texts if t.isascii() and len(t) < LONGEST_FILE and "#" not in t]
    sources = [Source(each, Language.C) for each in random.Random(0).sample(short, len(short))]
    batch, lots = Batch(bench.measurer), []

    def is_shown(plant):
        off = replace(base, flags=tuple(plant.split()))
        for at, first in enumerate(range(0, min(len(sources), MOST_FILES), BATCH)):
            if at == len(lots):
                estimates = batch.measure(sources[first : first + BATCH], base)
                lots.append({s: e.measurement.size for s, e in estimates.items() if e.is_shared})
            sizes = batch.sizes(list(lots[at]), off)
            if isinstance(sizes, dict) and any(grew(lots[at][s], sizes[s]) for s in sizes):
                return True
        return False

    for plant in plants:
        key = digest("shown", base.toolchain.identity, plant, *short)
        if bench.memo.get(key, bool) is None:
            bench.memo.set(key, is_shown(plant))
        if bench.memo.get(key, bool):
            yield plant


def run(options, folder):
    table = PLANTS[options.compiler]
    with open_workbench(load_settings()) as bench:
        real = bench.catalog.resolve(table["base"])
        base = Compilation(
            source=Source("", Language.C), toolchain=real, level=real.kind.size_level
        )
        drawn = random.Random(options.seed).sample(table["plants"], len(table["plants"]))
        plants = list(islice(shown_by_real_code(bench, base, drawn, options.folder), MOST_PLANTS))
    wrapper = folder / options.compiler
    wrapper.write_text(
        WRAPPER.format(
            banner=table["banner"], real=shlex.join(real.command), flags=" ".join(plants)
        )
    )
    wrapper.chmod(0o755)
    workspace, allowance = Workspace(folder / "workspace"), Allowance(options.cpu_seconds)
    campaign = untimed_campaign(
        request=Request(
            oracles=(Oracle.VERSION,), compilers=(str(wrapper),), against=table["base"]
        ),
        random_seed=options.seed,
    )
    with cold_bench() as bench:
        state = generate(bench, workspace, campaign, allowance)
        if state.error:
            raise state.error
        findings = [replace(base, source=each.source) for each in workspace.findings()]

        def size(finding, plant=""):
            return bench.measurer.measure(replace(finding, flags=tuple(plant.split()))).size

        missed = [p for p in plants if not any(grew(size(f), size(f, p)) for f in findings)]
    counts = state.counts
    print(f"{counts.model_calls} replies, {counts.programs} programs, {len(findings)} findings")
    print(f"rejected: {dict(counts.rejections)}", *(f"missed: {each}" for each in missed), sep="\n")
    print(
        f"found {len(plants) - len(missed)} of {len(plants)} in {allowance.spent:.0f} CPU-seconds"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--compiler", choices=PLANTS, default="gcc")
    parser.add_argument("--cpu-seconds", type=float, default=480)
    parser.add_argument("--seed", type=int, default=1, help="draws the plants, too")
    parser.add_argument("--keep", type=Path, help="a folder for the wrapper and the workspace")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options, (options.keep or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
