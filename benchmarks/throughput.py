"""Distinct validated groups in equal CPU time: `guided`, `paper` and Csmith, side by side.

    python -m benchmarks.throughput [--cpu-seconds 120] [--seeds 3] [--keep DIR] [GENERATOR]...

A generator is guided, paper, csmith or csmith-small; `guided:smollm2-360m` names its model. Each
run starts with an empty workspace, pool and measurement cache. Its CPU time is that of ims, the
model, the compilers and validation: all of `ims generate`. The groups are counted afterwards by
`ims group`, and the signatures by `ims screen`.
"""

import argparse
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import csmith
from benchmarks.campaigns import Allowance, cold_bench, cpu_seconds, untimed_campaign
from ims.findings.workspace import Workspace
from ims.generation.campaign import generate
from ims.grouping.groups import By, group_findings
from ims.grouping.workspace import group_workspace
from ims.oracles.plan import Request
from ims.screening.screen import screen
from ims.values import Assurance, Language

HEADS = (
    *("generator", "seed", "CPU-s", "calls", "tokens", "programs", "findings", "groups"),
    *("by signature", "groups by oracle", "median lines", "CPU-s to group"),
)


def run(generator, seed, options, workspace):
    """Prints its row, and returns its groups for each CPU-hour."""
    name, _, model = generator.partition(":")
    allowance, lines = Allowance(options.cpu_seconds), []
    with cold_bench(model=model or None) as bench:
        if name in csmith.OPTIONS:
            state = csmith.generate_with_csmith(bench, workspace, name, seed, allowance, lines)
        else:
            campaign = untimed_campaign(
                language=options.language,
                strategy=name,
                random_seed=seed,
            )
            state = generate(bench, workspace, campaign, allowance)
        if state.error:
            raise state.error
        start = cpu_seconds()
        groups = [
            group
            for group in group_workspace(bench, workspace)
            if any(is_validated(each.finding) for each in group.members)
        ]
        grouping = cpu_seconds() - start
        findings = list(filter(is_validated, workspace.findings()))
        signatures = count_signatures(bench, workspace, findings, options.releases)
    counts, leads = state.counts, [group.representative for group in groups]
    oracles = Counter(str(each.case.series.oracle) for each in leads if each.case)
    lines = lines or [each.source.text.count("\n") for each in findings]
    print_row(
        *(generator, seed, f"{allowance.spent:.0f}", counts.model_calls, counts.tokens),
        *(counts.programs, len(findings), len(groups), signatures),
        ", ".join(f"{count} {oracle}" for oracle, count in oracles.most_common()),
        f"{statistics.median(lines):g}" if lines else "",
        f"{grouping:.0f}",
    )
    return len(groups) * 3600 / allowance.spent


def is_validated(finding):
    assurances = {each.validation.assurance for each in finding.comparisons}
    return bool(assurances & {Assurance.PROVED, Assurance.SAMPLED})


def count_signatures(bench, workspace, findings, releases):
    if not findings or releases == "none":
        return ""
    screened = screen(bench, workspace, findings, Request(), releases).files
    return len(group_findings((each.finding for each in screened), by=By.SIGNATURE))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generators", nargs="*", default=["guided", "paper", *csmith.OPTIONS])
    parser.add_argument("--cpu-seconds", type=float, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--language", type=Language, default=Language.C)
    parser.add_argument("--releases", default="installed", help="for the signatures, or none")
    parser.add_argument("--keep", type=Path, help="a new folder for the workspaces")
    options = parser.parse_args()

    print_row(*HEADS)
    print_row(*["---"] * len(HEADS))
    rates = {each: [] for each in options.generators}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            for generator in options.generators:
                workspace = Workspace((options.keep or Path(scratch)) / f"{generator}-{seed}")
                rates[generator].append(run(generator, seed, options, workspace))
    for generator, each in rates.items():
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{generator}: {statistics.fmean(each):.0f} groups a CPU-hour ({spread})")


if __name__ == "__main__":
    main()
