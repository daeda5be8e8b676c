"""Narrows a search with the makers' own builds, so that only what they lack is built."""

import atexit
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, product
from math import inf

from ims.bisect.cases import Case
from ims.bisect.compilers import Commits, read_all
from ims.bisect.conclusion import blank_culprit, conclude
from ims.bisect.contents import with_contents
from ims.bisect.hunt import End, Hunt
from ims.bisect.line import Line
from ims.bisect.options import Options, Status
from ims.bisect.search import Cost, Search, next_probe
from ims.builders.builder import Builder
from ims.builders.published.publisher import Offer
from ims.cache.builds import Build
from ims.errors import UnavailableError
from ims.findings.culprit import Culprit
from ims.toolchains.commits import toolchain_of
from ims.toolchains.toolchain import Toolchain
from ims.toolchains.workbench import Workbench
from ims.values import Verdict

_REACHES = (1, 8, 64, 512)  # commits, from an end that has no published build
_TAIL = 0.1  # of a search's weight; a probe there tells little


class Published:
    """For a compiler that has no published builds, it changes nothing."""

    def __init__(
        self, bench: Workbench, builder: Builder, options: Options, skipped: Collection[str]
    ) -> None:
        self._bench = bench
        self._builder = builder
        self._downloads = builder.downloads
        self._options = options
        self._skipped = skipped

    def as_named(self, end: End, target: str) -> End:
        """A nightly or snapshot is judged by its download, even if its commit was built here."""
        if not (self._is_named(end) and end.built and self._was_built(end.built)):
            return end
        with self._outage():
            if self._kinds() and not self._download(end.built):
                self._downloads.fetch(end.built)
        release = self._downloaded_toolchain(end.built, target)
        return End(name=end.name, commit=end.commit, release=release) if release else end

    def truly_named(self, end: End) -> End:
        """One snapshot is kept for a commit, and it need not be the one that was asked for."""
        has_twins = self._builder.recipe.siblings and self._is_named(end)
        download = self._download(end.commit) if has_twins and end.commit else None
        if download and not download.builder.startswith(end.name):
            return replace(end, name=download.builder)
        return end

    def nearest_ends(self, ends: Sequence[End], line: Line) -> list[End]:
        """`ends`, each moved inwards to the nearest download if it would otherwise be built."""
        older = self._nearest(ends[0], line.commits[:-1])
        start = line.positions.get(older.built or "", 0)
        return [older, self._nearest(ends[1], line.commits[:start:-1])]

    def download_next(self, hunts: Iterable[Hunt]) -> bool:
        """Fetch the build that tells the most. False once none can narrow any search."""
        searches = [hunt.search for hunt in hunts if hunt.ends]
        with self._outage():
            for kind, candidates in product(self._kinds(), (_likely, _untried)):
                offers: dict[str, Offer] = {}
                for commits in dict.fromkeys(tuple(candidates(search)) for search in searches):
                    wanted = [commit for commit in commits if commit not in self._skipped]
                    offers |= self._downloads.offers(kind, wanted)
                if commit := next_probe(searches, _only(offers)):
                    self._downloads.take(commit, offers[commit])
                    return True
        return False

    def refuted(self, hunt: Hunt) -> Culprit | None:
        """The result, if a build beside a download is already known to be unlike its own one."""
        sides = _sides(hunt)
        for built, other in (sides, sides[::-1]):
            verdict = hunt.verdicts.get(built, Verdict.UNKNOWN)
            if verdict is Verdict.UNKNOWN or not (self._name(other) and self._was_built(built)):
                continue
            download = self._download(built)
            if download and (toolchain := self._downloaded_toolchain(built, hunt.case.target)):
                [reading] = read_all(self._bench, [hunt.trial], toolchain)
                if hunt.verdict(reading) not in (verdict, Verdict.UNKNOWN):
                    return self._unlike(hunt, built, download.builder)
        return None

    def conclude(self, hunts: Collection[Hunt]) -> dict[Case, Culprit]:
        # First, since confirming one hunt hides a download that has judged the others too.
        names = {hunt: [self._name(commit) for commit in _sides(hunt)] for hunt in hunts}
        return {hunt.case: self._conclude(hunt, names[hunt]) for hunt in hunts}

    def _conclude(self, hunt: Hunt, names: Sequence[str]) -> Culprit:
        culprit = conclude(hunt, self._builder, self._options)
        if not self._builder.recipe.publisher:
            return culprit
        if culprit.commit and any(names) and not all(names):
            side = 0 if names[0] else 1
            culprit = self._confirmed(hunt, culprit, _sides(hunt)[side], names[side])
        elif culprit.commit and all(names) and self._builder.recipe.siblings:
            reason = (
                f"It is the only change of its own repository between {names[0]} and {names[1]}, "
                "but those were built with other siblings too, such as LLVM."
            )
            culprit = _unconfirmed(culprit, Status.RANGE, reason)
        elif all(names):
            culprit = _noted(culprit, f"The builds on either side are {names[0]} and {names[1]}.")
        elif self._options.dry_run:
            kinds = " and ".join(self._downloads.kinds)
            culprit = _noted(culprit, f"The estimate holds only if no {kinds} are to be had.")
        return with_contents(culprit, self._builder)

    def _confirmed(self, hunt: Hunt, culprit: Culprit, commit: str, name: str) -> Culprit:
        """A download and a build from source may differ by their making alone, so build both."""
        if not self._options.may_build or self._builder.from_source(commit).broken:
            return _unconfirmed(
                culprit,
                Status.PLANNED if self._options.dry_run else Status.RANGE,
                f"Not confirmed: one side is {name} and the other was built here, so they "
                f"may differ by their making. That takes a working build of {commit[:12]}.",
            )
        commits = Commits(self._bench, self._builder, hunt.case.target)
        [reading] = commits.read(commit, [hunt.trial])
        if hunt.verdict(reading) is hunt.verdicts[commit]:
            hunt.record(commit, reading)
            return conclude(hunt, self._builder, self._options)
        return self._unlike(hunt, commit, name)

    def _unlike(self, hunt: Hunt, commit: str, name: str) -> Culprit:
        reason = (
            f"Built here, {commit[:12]} does not do what {name} does: they are configured "
            "differently, so no commit can be blamed."
        )
        return blank_culprit(Status.NOT_REPRODUCED, reason, hunt.older, hunt.newer, self._options)

    def _is_named(self, end: End) -> bool:
        publisher = self._builder.history.publisher
        return bool(publisher and publisher.names.fullmatch(end.name))

    def _was_built(self, commit: str) -> bool:
        build = self._builder.built_here(commit)
        return bool(build and not build.broken)

    def _download(self, commit: str) -> Build | None:
        return self._builder.cache.lookup(self._builder.recipe.published_key, commit)

    def _downloaded_toolchain(self, commit: str, target: str) -> Toolchain | None:
        if not ((download := self._download(commit)) and self._builder.cache.unpack(download)):
            return None
        atexit.register(self._builder.cache.release, download)
        return toolchain_of(self._builder, commit, target, download)

    def _name(self, commit: str) -> str:
        """That of the download that stands for `commit`, if one does."""
        build = self._builder.cached(commit)
        return build.builder if build and build.key == self._builder.recipe.published_key else ""

    def _nearest(self, end: End, inwards: Sequence[str]) -> End:
        if not (end.built and self._kinds()) or self._builder.cached(end.built):
            return end
        with self._outage():
            if end.built not in self._skipped and self._downloads.fetch(end.built):
                return end
            for reach in _REACHES:
                near = [commit for commit in inwards[:reach] if commit not in self._skipped]
                offers: dict[str, Offer] = {}
                for kind in reversed(self._kinds()):
                    offers |= self._downloads.offers(kind, near)
                for commit in near:
                    if self._name(commit) or (
                        commit in offers and self._downloads.take(commit, offers[commit])
                    ):
                        return End(name=commit[:12], commit=commit, built=commit)
        return end

    def _kinds(self) -> list[str]:
        return [] if self._options.dry_run else list(self._downloads.kinds)

    @contextmanager
    def _outage(self) -> Iterator[None]:
        """Where nothing would be built instead, what is cached still gives a range."""
        try:
            yield
        except UnavailableError as error:
            if self._options.may_build:
                raise
            self._downloads.kinds.clear()
            self._bench.progress.note(f"Going on without downloads: {error.message}")


def _sides(hunt: Hunt) -> list[str]:
    return [hunt.search.commits[at] for at in hunt.search.bracket()]


def _only(commits: Collection[str]) -> Cost:
    return lambda commit: 1.0 if commit in commits else inf


def _untried(search: Search) -> list[str]:
    return [commit for commit in search.candidates()[:-1] if commit not in search.verdicts]


def _likely(search: Search) -> list[str]:
    good, bad = search.bracket()
    sums = dict(zip(search.candidates(), accumulate(search.weights[good + 1 :]), strict=False))
    total = sums[search.commits[bad]]
    return [commit for commit in _untried(search) if _TAIL < sums[commit] / total < 1 - _TAIL]


def _noted(culprit: Culprit, sentence: str) -> Culprit:
    return replace(culprit, reason=f"{culprit.reason} {sentence}".strip())


def _unconfirmed(culprit: Culprit, status: Status, reason: str) -> Culprit:
    """Without all that would blame its commit."""
    return Culprit(
        status=status,
        reason=reason,
        compiler=culprit.compiler,
        good=culprit.good,
        bad=culprit.bad,
        fix=culprit.fix,
        candidates=culprit.candidates,
    )
