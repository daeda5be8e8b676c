"""A report's title, fields and searches, by the conventions of its bug tracker."""

from collections.abc import Iterable, Sequence
from urllib.parse import quote_plus

from ims.compilers import COMPILERS, is_release
from ims.compilers.compiler import Tracker
from ims.findings.case import Case
from ims.reporting.cause import Cause
from ims.reporting.wording import Affected, Wording, commit_name
from ims.values import Verdict, version_numbers

Heading = tuple[str, dict[str, str]]  # a title, and the fields of the tracker's form


def tracker_of(compiler: str) -> Tracker:
    return COMPILERS[compiler].tracker if compiler in COMPILERS else Tracker()


def heading(
    tracker: Tracker, wording: Wording, case: Case, affected: Affected, cause: Cause
) -> Heading:
    """A change that may be deliberate is not tagged as a regression."""
    is_regression, commit = not cause.is_deliberate, commit_name(case.gap.culprit)
    found = cause.deciding_pass
    component = dict(tracker.components).get(found.stage, "") if found else ""
    if tracker.is_bugzilla:
        branches = "/".join(map(str, affected.branches(case.gap.culprit))) * is_regression
        tag = branches and f"[{branches} Regression] "
        pairs = zip(case.series.releases, case.verdicts, strict=True)
        good = _in_bugzilla(case, (row.version for row, its in pairs if its is Verdict.GOOD))
        bad = _in_bugzilla(case, case.bad_versions)
        return f"{tag}{wording.headline}{commit and f' since {commit}'}", {
            "Component": component,
            "Version": _in_bugzilla(case, [case.gap.suspect.version])[0],
            "Keywords": "missed-optimization",
            "Known to work": ", ".join(each for each in good if each not in bad),
            "Known to fail": ", ".join(bad),
            "Target": case.series.target,
        }
    last_good = affected.last_good * is_regression
    labels = tracker.regression_labels if last_good else tracker.labels
    # The first bad release is known only among those that were tried.
    title = f"{last_good and f'Regressed after {last_good}: '}{wording.headline}"
    title = f"{wording.headline} since {commit}" if commit else title
    return title, {"Labels": ", ".join(filter(None, (labels, component)))}


def _in_bugzilla(case: Case, versions: Iterable[str]) -> list[str]:
    """It has one version for all of a year's trunk, such as 17.0."""

    def name(version: str) -> str:
        is_trunk = version_numbers(version) and not is_release(case.series.compiler, version)
        return ".".join(version.split(".")[:2]) if is_trunk else version

    return list(dict.fromkeys(map(name, versions)))


def searches(tracker: Tracker, keywords: Sequence[str], commit: str = "") -> tuple[str, ...]:
    """For open and closed reports with the two best keywords, and for those that name `commit`."""
    queries = filter(None, (" ".join(keywords[:2]), commit))
    return tuple(tracker.search + quote_plus(each) for each in queries if tracker.search)
