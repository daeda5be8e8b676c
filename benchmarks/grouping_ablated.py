"""Real `cross` and `pipeline` gaps of the newest compilers, labelled by the statement at fault.

Programs with one label differ in types, constants and neighbours, as generated ones do. Two
statements may show one weakness, so the precision on these cases is a lower bound.
"""

from collections import defaultdict

from grouping_programs import CASES_PER_CAUSE, GRAMMAR, random_programs, size_alone, sizes_in_batch

from ims.oracles.rule import Rule
from ims.values import Oracle

NEWEST = ("gcc@16.2", "clang@23")
PROGRAMS = {"tuning": 330, "held-out": 360}
NOTABLE = Rule(min_bytes=6)

GCC, CLANG = NEWEST
COMPARISONS = [
    ((GCC, "Oz"), (CLANG, "Oz")),
    ((CLANG, "Oz"), (GCC, "Oz")),
    ((GCC, "Os"), (GCC, "O2")),
    ((CLANG, "Oz"), (CLANG, "O2")),
]


def ablated_cases(bench, name):
    """Yield the text and the cause of programs whose gap goes with exactly one statement."""
    how = {
        side: {"toolchain": bench.catalog.resolve(side[0]), "level": side[1]}
        for pair in COMPARISONS
        for side in pair
    }

    def in_batches(programs):
        sources = [each.source for each in programs]
        return {side: sizes_in_batch(bench, sources, **how[side]) for side in how}

    own = set(GRAMMAR["statements"][name])
    programs = random_programs(name, PROGRAMS[name], f"{name} ablated")
    programs = [each for each in programs if own.intersection(each.statements)]
    sizes = in_batches(programs)
    programs = [p for p in programs if _widest(p, lambda side, source: sizes[side][source])]
    for side, more in in_batches([p.without(s) for p in programs for s in p.statements]).items():
        sizes[side] |= more
    texts = defaultdict(dict)
    for program in programs:
        cause = _cause(program, lambda side, source: sizes[side][source])
        wanted = cause and cause[1] in own and len(texts[cause]) < CASES_PER_CAUSE
        if wanted and cause == _cause(program, lambda side, s: size_alone(bench, s, **how[side])):
            texts[cause][program.source.text] = None
    for cause, found in texts.items():
        yield from ((text, " ".join(cause)) for text in found if len(found) > 1)


def _widest(program, size):
    """The comparison with the largest notable gap."""
    gaps = {}
    for pair in COMPARISONS:
        bad, good = (size(side, program.source) for side in pair)
        if bad and good and NOTABLE.violated(Oracle.CROSS, bad, good):
            gaps[pair] = NOTABLE.gap(bad, good)
    return max(gaps, key=gaps.get, default=None)


def _cause(program, size):
    """The compiler, and the one statement without which two thirds of the gap are gone."""
    if not (pair := _widest(program, size)):
        return None

    def gap(variant):
        return NOTABLE.gap(*(size(side, variant.source) for side in pair))

    needed = [s for s in program.statements if 3 * gap(program.without(s)) <= gap(program)]
    return (pair[0][0], needed[0]) if len(needed) == 1 else None
