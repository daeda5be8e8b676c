"""What building a commit is likely to cost, given what has been built."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ims.bisect.options import Forecast
from ims.bisect.search import Search, imagined_probes

# As shares of a build from nothing.
_NEW_ERA = 0.8  # all but configure and the support libraries
_VISITED_ERA = 0.25  # ccache has the objects, but generators run again
_SAME_ERA = 0.06
_QUANTILES = (0.2, 0.55, 0.9)


@dataclass(frozen=True, kw_only=True)
class Costs:
    eras: Mapping[str, str]  # empty where every build starts from nothing
    built: tuple[str, ...]  # in the build tree, which is now at the last of them
    forbidden: Collection[str]
    clean_seconds: float | None

    def __call__(self, commit: str) -> float:
        if commit in self.forbidden:
            return math.inf
        if not (self.eras and self.built):
            return 1.0
        era = self.eras.get(commit, commit)
        if era == self.eras.get(self.built[-1]):
            return _SAME_ERA
        return _VISITED_ERA if era in map(self.eras.get, self.built) else _NEW_ERA

    def after(self, commits: Sequence[str]) -> "Costs":
        return replace(self, built=(*self.built, *commits))

    def forecast(self, searches: Sequence[Search], first: Sequence[str] = ()) -> Forecast:
        """The builds still to come: `first`, then those of the searches."""
        plans = [
            (*first, *imagined_probes(searches, self.after(first).after, quantile))
            for quantile in _QUANTILES
        ]
        builds = math.ceil(statistics.fmean(map(len, plans)))
        share = statistics.fmean(
            sum(self.after(plan[:at])(commit) for at, commit in enumerate(plan)) for plan in plans
        )
        is_timed = self.clean_seconds is not None or not builds
        return Forecast(builds, share * (self.clean_seconds or 0) if is_timed else None)
