"""As far as released compilers go, for a compiler whose commits cannot be built."""

from dataclasses import replace

from ims.bisect.cases import Case
from ims.bisect.compilers import Releases, read_all
from ims.bisect.conclusion import blank_culprit
from ims.bisect.ends import leading_trial, why_left_out
from ims.bisect.hunt import End, Hunt
from ims.bisect.line import NEWER_END, OLDER_END
from ims.bisect.narrowing import narrow, release_search, versions_between
from ims.bisect.options import Options, Status
from ims.builders.history import TRUNK
from ims.errors import ImsError, UsageError
from ims.findings.culprit import Culprit
from ims.screening.changes import short_version
from ims.toolchains.specs import release_version


def narrow_by_releases(
    case: Case, releases: Releases, options: Options, obstacle: ImsError
) -> tuple[Hunt | None, Culprit]:
    """`obstacle` is why no commit can be built."""
    older, newer = (_end(name, releases, obstacle) for name in (case.older, case.newer))
    assert older.release and newer.release
    if older.release.numbers >= newer.release.numbers:
        good, bad = options.by_age(older.name, newer.name)
        problem = "the same release" if older.release == newer.release else "swapped"
        raise UsageError(
            f"the ends --good {good} and --bad {bad} are {problem}.",
            "Give the older release as --good; with --find-fix, as --bad.",
        )
    before, after = (
        read_all(releases.bench, case.trials, r) for r in (older.release, newer.release)
    )
    leading = leading_trial(case, before, after, options)
    if leading is None:
        status, reason = why_left_out(case, (older, newer), before, after, options)
        return None, blank_culprit(status, reason, older, newer, options)
    trial, ends = leading
    hunt = Hunt(
        case=case, trial=trial, find_fix=options.find_fix, older=older, newer=newer, ends=ends
    )
    versions = versions_between(releases, older.name, newer.name)
    narrow([hunt], versions, releases)
    search = release_search(hunt, versions)
    names = {OLDER_END: older.name, NEWER_END: newer.name}
    *others, (start, end) = (
        [short_version(names.get(search.commits[at], search.commits[at])) for at in step]
        for step in search.steps()
    )
    status = Status.RANGE if options.no_build else Status.NO_RECIPE
    reason = f"Releases put it between {start} and {end}. To go further: {obstacle.message}"
    culprit = blank_culprit(status, reason, End(name=start), End(name=end), options)
    return hunt, replace(culprit, others=tuple(map("..".join, others)))


def _end(name: str | None, releases: Releases, obstacle: ImsError) -> End:
    version = "" if name == TRUNK else release_version(name or "")
    if version is None:
        raise obstacle
    release = releases.named(version)
    if release is None:
        raise UsageError(
            f"unknown release {releases.compiler}@{name}.", "See: ims toolchains list --available"
        )
    if name == TRUNK:
        releases.bench.progress.note(f"trunk cannot be built, so {release.label} is that end.")
    return End(name=release.version, release=release)
