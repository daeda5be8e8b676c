"""Cases with certain labels: random programs against regressions planted in real compilers."""

import shlex
import tomllib
from collections import Counter, defaultdict

from grouping_programs import CASES_PER_CAUSE, DATA, random_programs, size_alone, sizes_in_batch

from ims.oracles.rule import Rule
from ims.values import Oracle

PLANTS = tomllib.loads((DATA / "plants.toml").read_text())

PROGRAMS = {"tuning": 190, "held-out": 180}  # tried on each compiler
LEVELS = {"gcc": "Os", "clang": "Oz"}
FIRST_VERSION = {"tuning": 80, "held-out": 90}

# It hides its flags when asked for its options, as a changed source would.
WRAPPER = """#!/bin/sh
case " $* " in
  *" --version "*) echo "{banner}";;
  *" -Q "*|*-print-all-options*) exec {real} "$@";;
  *) exec {real} {flags} "$@";;
esac
"""
BANNERS = {"gcc": "gcc (planted) {}.1.0", "clang": "clang version {}.1.0"}


def planted_releases(bench, name, compiler):
    """Write a wrapper for the base and for each release. Returns their paths."""
    real = shlex.join(bench.catalog.resolve(PLANTS["bases"][compiler]).command)
    releases, paths = PLANTS[name][compiler], []
    for count in range(len(releases) + 1):
        version = FIRST_VERSION[name] + count
        flags = " ".join(commit for release in releases[:count] for commit in release)
        text = WRAPPER.format(banner=BANNERS[compiler].format(version), real=real, flags=flags)
        path = bench.settings.cache_dir / "planted" / f"{compiler}-{version}"
        if not path.exists() or path.read_text() != text:  # else its measurements stay valid
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
        paths.append(path)
    return paths


def planted_cases(bench, name, compiler):
    """Yield the text and the cause of programs that regressed.

    The cause is the plant that brings over half of the growth. Without one, there is no label.
    """
    toolchain = bench.catalog.resolve(PLANTS["bases"][compiler])
    commits = [commit for release in PLANTS[name][compiler] for commit in release]

    def after(count):
        flags = tuple(" ".join(commits[:count]).split())
        return {"toolchain": toolchain, "level": LEVELS[compiler], "flags": flags}

    programs = random_programs(name, PROGRAMS[name], f"{name} {compiler}")
    sources = list(dict.fromkeys(each.source for each in programs))
    suspects = _bisect_all(sources, len(commits), lambda s, n: sizes_in_batch(bench, s, **after(n)))
    tally = Counter()
    for source in sources:
        if (count := suspects.get(source)) and tally[count] < CASES_PER_CAUSE:
            good, parent, child, bad = (
                size_alone(bench, source, **after(n)) for n in (0, count - 1, count, len(commits))
            )
            rule = Rule()
            dominates = 2 * rule.gap(child, parent) > rule.gap(bad, good)
            if dominates and rule.violated(Oracle.VERSION, bad, good):
                tally[count] += 1
                yield source.text, f"{compiler} {commits[count - 1]}"


def _bisect_all(sources, commits, measure):
    """After how many commits each source that regressed has half of its growth."""
    good, bad = measure(sources, 0), measure(sources, commits)
    ranges = {
        each: (0, commits)
        for each in sources
        if good[each] and bad[each] and Rule().violated(Oracle.VERSION, bad[each], good[each])
    }
    while waiting := [each for each, (low, high) in ranges.items() if high - low > 1]:
        lots = defaultdict(list)
        for each in waiting:
            lots[ranges[each]].append(each)
        for (low, high), lot in lots.items():
            middle = (low + high) // 2
            for each, size in measure(lot, middle).items():
                is_bad = 2 * size.code_bytes > good[each].code_bytes + bad[each].code_bytes
                ranges[each] = (low, middle) if is_bad else (middle, high)
    return {each: high for each, (_, high) in ranges.items()}
