"""Real code is judged, seeds and feeds a campaign, and keeps its credit."""

import json
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ims import Session
from ims.corpus.files import files_under
from ims.generation import mining
from ims.generation.campaign import Campaign
from ims.generation.campaign import generate as run_campaign
from ims.generation.guided.batch import BatchResult
from ims.generation.guided.pieces import PiecePool
from ims.generation.guided.population import Population
from ims.generation.guided.real_pieces import real_pieces
from ims.generation.programs import Mutant
from ims.generation.state import CampaignBudget, CampaignState, Ending
from ims.measuring.batches import Batch
from ims.oracles.plan import Request, make_plan
from ims.values import Language, Oracle, Provenance, Source
from tests.support import ims, ims_json, require_x86_64, toolchain

GCC = "gcc@14.2"
LIBRARY = """\
// SPDX-License-Identifier: ISC
#include "pair.h"
void flip(pair_t *p) { word t = p->a; p->a = p->b; p->b = t; }
word scaled(word n) { return n * SCALE; }
"""
HEADER = "typedef unsigned word;\ntypedef struct { word a, b; } pair_t;\n#define SCALE 77\n"
REAL = Provenance(project="p", file="a.c", function="g", licence="MIT")


@pytest.fixture
def library(bench, tmp_path):
    require_x86_64()
    toolchain(bench, GCC)
    (tmp_path / "lib/include").mkdir(parents=True)
    (tmp_path / "lib/pair.c").write_text(LIBRARY)
    (tmp_path / "lib/include/pair.h").write_text(HEADER)
    return tmp_path / "lib"


@pytest.fixture
def generate(server, library):
    server.script = ["I would rather not."]
    return ("generate", "--base-url", server.url, "--oracle", "pipeline", "--compiler")


@pytest.fixture
def plan(bench, library):
    return make_plan(bench, Language.C, Request(oracles=(Oracle.PIPELINE,), compilers=(GCC,)))


@pytest.fixture
def only_mining(server, monkeypatch):
    """A mutant would race with the real functions to become the first finding."""
    server.script = ["I would rather not."]
    monkeypatch.setattr(Population, "breed", lambda *_: [])


def test_a_real_function_becomes_a_finding_with_its_licence(only_mining, server, library, tmp_path):
    with Session(tmp_path / "ims-findings", yes=True) as session:
        result = session.generate(
            base_url=server.url, oracle="pipeline", compiler=GCC, corpus=str(library), findings=1
        )
    [found] = result.findings
    [credit] = found.provenance
    assert (credit.file, credit.function, credit.licence) == ("pair.c", "flip", "ISC")
    assert result.mined == 2 and "scaled" not in (tmp_path / found.file).read_text()
    shown = ims("show", found.id, cwd=tmp_path).stdout
    assert "From flip in lib, pair.c (licence: ISC)" in shown and "Written by" not in shown


@pytest.mark.parametrize("seeds", ["lib", "lib/compile_commands.json"])
def test_a_project_gives_the_seeds_and_what_is_skipped_is_named(generate, server, library, seeds):
    bad = {
        "lost.c": '#include "lost.h"\n',
        "broken.c": "int f(int a) { return b; }",
        "data.c": "int table[3];",
        "binary.c": "\0\1\2\0\0\0\3",
        "other.cpp": "int f(int a) { return a; }",
    }
    for name, text in bad.items():
        (library / name).write_text(text)
    if seeds != "lib":
        commands = [
            {"directory": str(library), "file": name, "command": f"cc -Iinclude -c {name}"}
            for name in (*bad, "pair.c")
        ]
        (library.parent / seeds).write_text(json.dumps(commands))
    options = ("--seed-file", seeds, "--strategy", "paper", "--programs", 3)
    done = ims(*generate, GCC, *options, cwd=library.parent)
    assert done.returncode == 0, done.stderr
    skipped = "".join(line for line in done.stderr.splitlines() if line.startswith("Skipping"))
    assert [name for name in (*bad, "pair.c") if f", {name}:" not in skipped] == ["pair.c"]
    assert ["typedef unsigned word" in str(request) for request in server.requests] == [True] * 3


def test_a_folder_without_a_usable_function_stops_before_the_model(generate, server, library):
    (library / "include/pair.h").unlink()
    done = ims(*generate, GCC, "--seed-file", "lib", cwd=library.parent)
    assert (done.returncode, server.requests) == (2, [])
    assert "pair.h" in done.stderr and "compile_commands.json" in done.stderr


def test_a_latin_1_file_without_a_function_is_skipped_by_name(generate, library):
    (library / "names.c").write_bytes(b'const char name[] = "caf\xe9";\n')
    done = ims(*generate, GCC, "--seed-file", "lib", "--programs", 8, cwd=library.parent)
    assert done.returncode == 0 and "names.c: it defines no function" in done.stderr, done.stderr


def test_the_papers_loop_mines_nothing(generate, tmp_path):
    options = ("--corpus", "lib", "--strategy", "paper", "--programs", 8)
    assert ims_json(*generate, GCC, *options, cwd=tmp_path)["mined"] == 0


def test_a_known_cause_is_rejected_and_not_stored(only_mining, bench, server, workspace, library):
    toolchain(bench, "clang@19")
    (library / "pair.c").write_text("void clear(int *p) { for (int i = 0; i < 40; i++) p[i] = 0; }")
    campaign = Campaign(
        request=Request(oracles=(Oracle.PIPELINE,), compilers=("clang@19",)),
        budget=CampaignBudget(seconds=600, findings=1),
        seed_files=(library,),
    )

    def watch(state):
        if state.counts.rejections["known"]:
            state.stop(Ending.INTERRUPTED)

    bench = replace(bench, settings=replace(bench.settings, base_url=server.url, model="stand-in"))
    counts = run_campaign(bench, workspace, campaign, watch).counts
    assert (counts.rejections["known"], counts.findings) == (1, [])


def test_mining_keeps_to_its_share_of_the_time(bench, plan, monkeypatch):
    clock = SimpleNamespace(elapsed=0.0, budget=CampaignBudget())
    monkeypatch.setattr(mining, "time", SimpleNamespace(monotonic=lambda: clock.elapsed))
    miner, mined = mining.Miner(bench, plan, clock, [], [], random.Random(1)), 0
    for _ in range(1000):
        with miner.turn(1) as is_granted, miner.turn(1) as is_granted_twice:
            assert not is_granted_twice
            mined += is_granted
            clock.elapsed += 1
    assert mined == 250


def test_mining_keeps_to_its_share_of_the_programs(bench, plan, library):
    state = CampaignState(CampaignBudget(programs=7))
    miner = mining.Miner(bench, plan, state, [], files_under(bench, library), random.Random(1))
    assert len(miner.next_batch()) == 1 and miner.is_exhausted


def test_functions_with_the_same_types_and_prototypes_share_a_file(bench, plan):
    common = "typedef struct { int n; } box; typedef int (*visit)(int); int get(box *, visit);\n"
    sources = [
        Source(f"{common}int f(box *b) {{ return get(b, 0) + {n}; }}", Language.C) for n in "12"
    ]
    estimates = Batch(bench.measurer).measure(sources, plan.yardstick(sources[0]))
    assert [each.is_shared for each in estimates.values()] == [True, True]


@pytest.mark.parametrize(
    ("language", "text", "pieces"),
    [
        (
            Language.C,
            "int g(S *s, T t) { if (s->n > get(s, 1 + t) - 2) s->n = t; log(t + 1 + 2); "
            "while (t) { if (t & 1 | 2) break; } return (T)(s->p[0] + 1) * 2; }",
            {"if (v1 > v2 - 2) v1 = v3;", "v1 > v2 - 2", "v1 + 1 + 2", "v1 & 1 | 2"},
        ),
        (
            Language.RUST,
            "fn g(s: &S) -> u32 { (s.n.wrapping_add(s.at(1)) >> 3) & 7 }",
            {"(v1.wrapping_add(v2) >> 3) & 7"},
        ),
    ],
)
def test_a_real_piece_needs_nothing_of_its_function(language, text, pieces):
    assert {each.quotation.text for each in real_pieces(Source(text, language), REAL)} == pieces


def test_children_credit_a_real_seed_or_piece_and_the_pool_stores_neither(workspace):
    own = Source("int f(int a) {\n    int b = a + 1;\n    return b;\n}\n", Language.C)
    real = own.with_text("int g(int n) {\n    int r = (n + 511) / 512;\n    return r;\n}\n")
    pool, rng = PiecePool(workspace, Language.C), random.Random(1)
    [piece] = real_pieces(own.with_text("void h(int a) { a += a * 9; }"), REAL)
    quotation = replace(piece.quotation, model="m", provenance=None)
    pool.add([replace(piece, quotation=quotation, reply="r")])
    population = Population([Mutant(source=own, seed=own)], pool, step_limit=6)
    function = Mutant(source=real, seed=real, provenance=(REAL,))
    population.learn_from_real(function, BatchResult(code_bytes=9))
    children = [each.program for each in population.breed(300, rng)]
    origins = {(each.seed, bool(each.origin("m", "guided").provenance)) for each in children}
    assert origins == {(own, False), (own, True), (real, True)}
    for each in children:
        if each.seed == own:
            assert bool(each.provenance) == ("511" in each.source.text)
        else:
            assert bool(each.origin("m", "guided").model) == ("r" in each.replies)
    assert len(PiecePool(workspace, Language.C)) == 1
