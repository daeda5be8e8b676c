"""How soon `ims generate` finds a case of each kind that the paper found, on releases of its time.

    python -m benchmarks.paper_kinds KIND [--seed 1] [--keep DIR]

The run has the embedded model, the built-in seeds and every oracle, and is not told the kind.
It ends at the first such finding, which is printed, or after 30 minutes of two cores.
"""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.campaigns import Allowance, cold_bench, cpu_seconds, untimed_campaign
from ims.findings.case import cases_of
from ims.findings.workspace import Workspace
from ims.generation.campaign import generate
from ims.generation.places import Outline, holds
from ims.generation.state import Ending
from ims.oracles.plan import Request
from ims.values import Language, Oracle

CPU_SECONDS = 3600
CONSTANT_VECTOR = re.compile(r"std::vector<[\w ]+> \w+( = )?[{(][-\d, ]+[)}];")
ARRAY_ITERATION = re.compile(r"\bin &?\[|\w\]\.(into_)?iter\(\)")


def nested_loops(source):
    loops = Outline(source).nodes("loop")
    return sum(any(outer != each and holds(outer, each) for outer in loops) for each in loops)


def is_dead_nested_loop(case):
    finding, is_dead = case.finding, case.series.oracle is Oracle.DEAD
    return is_dead and nested_loops(finding.source) > nested_loops(finding.baseline)


def is_constant_vector(case):
    """Only the larger side allocates it."""
    sides = case.gap.suspect, case.gap.reference
    ours, theirs = (any("operator new" in name for name in each.undefined) for each in sides)
    return ours and not theirs and CONSTANT_VECTOR.search(case.finding.source.text)


def is_array_iteration(case):
    """By its text, and with a gap of at least half of the code."""
    ours, theirs = (each.code_bytes for each in case.gap.sizes)
    return ours >= 2 * theirs and ARRAY_ITERATION.search(case.finding.source.text)


KINDS = {
    "c": (Language.C, ("gcc@14.2", "clang@19"), is_dead_nested_loop),
    "swift": (Language.SWIFT, ("swiftc@6.0",), is_dead_nested_loop),
    "cpp": (Language.CPP, ("gcc@14.2", "clang@19"), is_constant_vector),
    "rust": (Language.RUST, ("rustc@1.83",), is_array_iteration),
}


def run(options, folder):
    language, compilers, is_wanted = KINDS[options.kind]
    workspace, looked_at, found = Workspace(folder), set(), []
    allowance = Allowance(CPU_SECONDS)

    def watch(state):
        allowance(state)
        for new in {each.id for each in state.counts.findings[:]} - looked_at:
            looked_at.add(new)
            found.extend(filter(is_wanted, cases_of(workspace.load(new))))
        if found:
            state.stop(Ending.FINDINGS)

    campaign = untimed_campaign(
        language=language,
        request=Request(compilers=compilers),
        random_seed=options.seed,
    )
    with cold_bench() as bench:
        state = generate(bench, workspace, campaign, watch)
    if state.error:
        raise state.error
    print(f"{state.counts.programs} programs, {len(looked_at)} findings", state.counts.rejections)
    print(f"{'found' if found else 'none'} in {state.elapsed:.0f} s, {cpu_seconds():.0f} CPU-s")
    for case in found[:1]:
        sides = (f"{each.name}: {each.size}" for each in (case.gap.suspect, case.gap.reference))
        print(case.series.oracle, *sides, case.series.validation.assurance, sep="; ")
        print(case.finding.source.text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the workspace")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options, (options.keep or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
