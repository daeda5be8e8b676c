"""Narrows a range with released compilers, which cost a download at most."""

import math
from collections.abc import Sequence

from ims.bisect.compilers import Releases, read_all
from ims.bisect.hunt import Hunt
from ims.bisect.line import NEWER_END, OLDER_END, Line
from ims.bisect.search import Search, next_probe
from ims.builders.history import History
from ims.values import version_numbers


def releases_on(
    line: Line, tip: str, history: History, releases: Releases, older: str | None
) -> dict[str, str]:
    """For each commit of `line` that a release has forked from, that release. Oldest first."""
    forks: dict[str, list[str]] = {}
    trunk = history.trunk() or tip
    for version, commit in reversed(history.releases.items()):
        if commit in (older, tip) or not releases.is_to_be_had(version):
            continue
        fork = history.fork_point(commit, tip)
        if not fork or (tip != trunk and fork not in (commit, history.fork_point(commit, trunk))):
            continue  # a later release, which shares only its past with the line
        if (at := history.stand_in(fork)) not in line.positions:
            break  # this release and the rest are older than the line
        forks.setdefault(at, []).insert(0, version)
    # The oldest release of a branch is the most like the commit that it forked from.
    installed = releases.installed
    return {
        at: min(forks[at], key=lambda version: version not in installed)
        for at in sorted(forks, key=line.positions.__getitem__)
    }


def narrow(hunts: Sequence[Hunt], versions: Sequence[str], releases: Releases) -> None:
    """Judge every installed one of `versions`, then download as few others as will do."""

    def judge(version: str) -> None:
        toolchain = releases.optional(version)
        trials = [hunt.trial for hunt in hunts]
        readings = read_all(releases.bench, trials, toolchain) if toolchain else None
        for at, hunt in enumerate(hunts):
            hunt.releases[version] = hunt.verdict(readings[at] if readings else None)

    for version in versions:
        if version in releases.installed:
            judge(version)
    while version_to_fetch := next_probe(
        [release_search(hunt, versions) for hunt in hunts],
        lambda _: 1.0 if releases.may_download else math.inf,
    ):
        judge(version_to_fetch)


def release_search(hunt: Hunt, versions: Sequence[str]) -> Search:
    return Search((OLDER_END, *versions, NEWER_END), [1.0] * (len(versions) + 2), hunt.releases)


def versions_between(releases: Releases, older: str, newer: str) -> list[str]:
    """For a compiler whose history is not at hand, so that only version numbers give an order."""
    known = {*releases.installed, *(releases.downloadable if releases.may_download else ())}
    low, high = version_numbers(older), version_numbers(newer)
    inside = (version for version in known if low < version_numbers(version) < high)
    return sorted(inside, key=version_numbers)
