"""Which compiler judges each end of a range: its own, or else the nearest that can be had."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ims.bisect.cases import Case
from ims.bisect.compilers import Commits, Releases, read_all
from ims.bisect.ends import display_name, leading_trial
from ims.bisect.hunt import End
from ims.bisect.line import Line
from ims.bisect.options import Options
from ims.bisect.published import Published
from ims.bisect.trials import Reading
from ims.builders.builder import Builder
from ims.errors import ImsError, UsageError

_STEPS_INWARDS = (1, 4, 16)  # commits, from an end that does not build


class UnbuildableEndError(ImsError):
    """Nothing can be said of the cases that have this end."""


@dataclass(frozen=True, kw_only=True)
class Judges:
    builder: Builder
    commits: Commits
    published: Published
    releases: Releases
    options: Options
    skipped: Collection[str]

    def choose(
        self, ends: list[End], line: Line, forks: dict[str, str], cases: Sequence[Case]
    ) -> list[End]:
        """`ends`, each moved inwards if that spares a build, or if it does not build."""
        ends = [self.published.as_named(end, self.releases.target) for end in ends]
        nearest = self.published.nearest_ends(ends, line)
        if nearest != ends and all(map(self.is_ready, nearest)) and self._differ(nearest, cases):
            ends = self._announced(ends, nearest, "has no published build")
        kept = [self.published.truly_named(end) for end in ends]
        ends = self._announced(ends, kept, "shares its commit with another snapshot")
        if self.options.no_build:
            return self._prebuilt_ends(ends, line, forks)
        return self._buildable_ends(ends, line, cases) if self.options.may_build else ends

    def read(self, end: End, cases: Sequence[Case]) -> list[Reading] | None:
        """For all trials of all `cases`, in order. None if `end` does not build."""
        trials = [trial for case in cases for trial in case.trials]
        if end.release:
            return read_all(self.releases.bench, trials, end.release)
        assert end.built
        if not self.builder.cached(end.built):
            self.releases.bench.progress.note(f"Checking the end {display_name(end)}.")
        readings = [reading for reading in self.commits.read(end.built, trials) if reading]
        return readings if len(readings) == len(trials) else None

    def is_ready(self, end: End) -> bool:
        return bool(end.release or (end.built and self.commits.is_ready(end.built)))

    def none_compiles(self, end: End, cases: Sequence[Case]) -> bool:
        """Then the other end could tell nothing, and is not worth a build."""
        readings = self.read(end, cases) or ()
        return all(reading.suspect and reading.size is None for reading in readings)

    def _differ(self, ends: list[End], cases: Sequence[Case]) -> bool:
        """Whether every case changes between `ends`."""
        readings = ((case, [self.read(end, [case]) or [] for end in ends]) for case in cases)
        return all(leading_trial(case, old, new, self.options) for case, (old, new) in readings)

    def _prebuilt_ends(self, ends: list[End], line: Line, forks: dict[str, str]) -> list[End]:
        """For --no-build: an end that would need a build gives way to the nearest that does not."""
        known, installed = self.builder.known(), self.releases.installed
        ready = [
            End(name=commit[:12], commit=commit, built=commit)
            if commit in known and not known[commit].broken
            else End(name=forks[commit], commit=commit, release=installed[forks[commit]])
            for commit in line.commits
            if (commit in known and not known[commit].broken) or forks.get(commit) in installed
        ]
        usable = [end for end in (ends[0], *ready, ends[1]) if self.is_ready(end)]
        if len({end.built or end.name for end in usable}) < 2:
            return ends
        return self._announced(ends, [usable[0], usable[-1]], "has not been built")

    def _buildable_ends(self, ends: list[End], line: Line, cases: Sequence[Case]) -> list[End]:
        older, newer = ends
        if self.builder.width > 1:
            built = dict.fromkeys(end.built for end in ends)
            self.builder.build_all([each for each in built if each and each not in self.skipped])
        steps = [count for count in _STEPS_INWARDS if count < len(line.commits) - 1]
        behind = [line.commits[-1 - count] for count in steps]
        if cases[0].older is None:  # a history seldom builds from its very first commit
            newer = self._first_buildable(newer, behind, cases)
            older = self._first_buildable(older, [line.commits[count] for count in steps], cases)
        else:
            older = self._first_buildable(older, [], cases)
            if self.none_compiles(older, cases):
                return ends
            newer = self._first_buildable(newer, behind, cases)
        return self._announced(ends, [older, newer], "does not build or is skipped")

    def _first_buildable(self, end: End, others: Sequence[str], cases: Sequence[Case]) -> End:
        for each in (end, *(End(name=at[:12], commit=at, built=at) for at in others)):
            if each.built not in self.skipped and self.read(each, cases) is not None:
                return each
        if end.built in self.skipped:
            raise UsageError(f"the end {display_name(end)} is skipped.", "Give another end.")
        raise self._unbuildable(end)

    def _announced(self, asked: list[End], chosen: list[End], why: str) -> list[End]:
        for old, new in zip(asked, chosen, strict=True):
            if old != new:
                self.releases.bench.progress.note(
                    f"{display_name(old)} {why}, so {display_name(new)} is that end."
                )
        return chosen

    def _unbuildable(self, end: End) -> ImsError:
        return UnbuildableEndError(
            f"{self.options.compiler}@{display_name(end)} does not build, so that end cannot be "
            f"checked. Its log: {self.builder.log(end.built or '')}",
            "Give another end. If the machine was at fault, run: ims cache prune --broken",
        )
