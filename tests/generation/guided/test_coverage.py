"""Which optimizations a program needs, by real compiles, and the built-in seeds."""

import math
import random
import shlex
from dataclasses import replace

import pytest

from ims.explain.switches import Switch
from ims.generation.guided.coverage import Coverage, ablations_for, dependences
from ims.generation.seeds import built_in_seeds, built_in_sources
from ims.measuring.batches import Batch
from ims.oracles.plan import Request, make_plan
from ims.values import Language, Oracle
from tests.support import c, require_x86_64, toolchain

GCC = "gcc@14.2"
STORES = c("void f(char *p) { p[0] = 1; p[1] = 2; p[2] = 3; p[3] = 4; }\n")
JUMPS = c("int g(int), h(int);\nint f(int a) { return a ? g(a) : h(a); }\n")
PLAIN = c("int f(int a) { return a; }\n")
MERGING, SIBLINGS = "-fno-store-merging", "-fno-optimize-sibling-calls"


@pytest.fixture
def ablation(bench, tmp_path):
    """Of a release that has lost store merging."""
    require_x86_64()
    real, later = shlex.join(toolchain(bench, GCC).command), tmp_path / "gcc"
    later.write_text(f'#!/bin/sh\nexec {real} {MERGING} "$@"\n')
    later.chmod(0o755)
    request = Request(oracles=(Oracle.VERSION,), compilers=(str(later),), against=GCC)
    [ablation] = ablations_for(bench, make_plan(bench, Language.C, request), PLAIN)
    return ablation


def test_each_need_is_traced_to_its_switch_and_a_lost_one_is_told(bench, ablation):
    names = (MERGING, "-fno-ivopts", SIBLINGS, "bswap", "-fno-gcse")
    chosen = [each for each in ablation.switches if each.name in names]
    assert len(chosen) == len(names)
    ablation, batch = (
        replace(ablation, switches=[*chosen, Switch("refused", ("-fnone",))]),
        Batch(bench.measurer),
    )
    sizes = batch.sizes([STORES, JUMPS, PLAIN], ablation.control)
    found = dependences(batch, ablation, sizes, math.inf)
    assert {each.switch.name: (list(each.sources), each.is_lost) for each in found} == {
        MERGING: ([STORES], True),
        SIBLINGS: ([JUMPS], False),
        "refused": ([], False),
    }


def test_a_switch_that_was_needed_rests_and_comes_back(ablation):
    coverage, rng, switch = Coverage([ablation]), random.Random(1), ablation.switches[0]
    coverage.rest("gcc", switch)
    awake = [switch in coverage.next_ablation(rng).switches for _ in range(40)]
    assert not awake[0] and awake[-1] and awake == sorted(awake)


def test_batches_go_untraced_until_a_long_trace_is_paid_for(ablation):
    coverage, rng = Coverage([ablation]), random.Random(1)
    traced = []
    for overtime in (-50, 5, -2, -2, -2):
        coverage.charge(overtime)
        traced.append(coverage.next_ablation(rng) is not None)
    assert traced == [True, False, False, False, True]


@pytest.mark.parametrize(
    ("language", "compiler"),
    [
        (Language.C, GCC),
        (Language.CPP, GCC),
        (Language.RUST, "rustc@1.81"),
        (Language.SWIFT, "swiftc"),
    ],
)
def test_every_built_in_seed_compiles(bench, language, compiler):
    require_x86_64()
    toolchain(bench, compiler, language)
    plan = make_plan(bench, language, Request(oracles=(Oracle.PIPELINE,), compilers=(compiler,)))
    taken = {each.source for each in built_in_seeds(bench, plan, trivial=False)}
    assert [each.text for each in built_in_sources(language) if each not in taken] == []
