"""The commit that a user's word means."""

import re
from datetime import date

from ims.builders.history import TRUNK, History
from ims.errors import UsageError
from ims.values import version_numbers

_COUNTED_NAME = re.compile(r"r(\d+)-(\d+)(?:-g([0-9a-f]+))?")
_VERSION = re.compile(r"\d{1,3}(\.\d+)*")
_NAMED_VERSION = re.compile(
    rf"(?:releases/)?(?:(?P<name>[a-z]+)-|v)?(?P<version>{_VERSION.pattern})(?:-release)?", re.I
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def resolve(history: History, revision: str) -> str:
    """The hash of a version, tag, branch, hash, date, r14-1234, nightly or "trunk"."""
    revision = (history.publisher and history.publisher.revision(revision)) or revision
    moves = revision == TRUNK or _DATE.fullmatch(revision) or history.branch(revision)
    commit = None if moves else _find(history, revision)
    if commit is None:
        history.fetch()
        commit = _find(history, revision)
    if commit is None:
        newest = ", ".join(list(history.releases)[-4:]) or "it has no release tags"
        raise UsageError(
            f"unknown revision {revision} in {history.repository.name}.",
            f"Give a release ({newest}), a tag, a branch, a commit hash, a date (YYYY-MM-DD) "
            "or trunk. A local clone may need a `git fetch --tags`.",
        )
    return commit


def _find(history: History, revision: str) -> str | None:
    recipe = history.recipe
    if revision == TRUNK:
        return history.trunk()
    if release := _release(history, revision):
        return release
    if recipe.basepoint_tag and (match := _COUNTED_NAME.fullmatch(revision)):
        return history.commit(match[3]) if match[3] else _counted(history, match[1], int(match[2]))
    if named := history.commit(revision) or history.branch(revision):
        return named
    if _DATE.fullmatch(revision):
        return _on_date(history, revision)
    if spelt := _NAMED_VERSION.fullmatch(revision):
        name = (spelt["name"] or "").lower()
        # As rust is rustc's name, and llvm, which starts its tags, is clang's.
        if any(own.startswith(name) for own in (recipe.compiler, recipe.release_tag)):
            return _release(history, spelt["version"])
    return None


def _release(history: History, version: str) -> str | None:
    """The commit of the newest tagged version that starts with `version`."""
    wanted = version_numbers(version) if _VERSION.fullmatch(version) else None
    matches = (
        commit
        for each, commit in reversed(history.releases.items())
        if wanted and (*version_numbers(each), 0)[: len(wanted)] == wanted
    )
    return next(matches, None)


def _counted(history: History, major: str, count: int) -> str | None:
    """Counting starts on trunk and goes on along that release's branch."""
    start = history.commit(f"refs/tags/{history.recipe.basepoint_tag}{major}")
    branch = history.branch(f"releases/{history.recipe.compiler}-{major}")
    tip = branch or _release(history, major) or history.trunk()
    commits = [start, *history.between(start, tip)] if start and tip else []
    return commits[count] if count < len(commits) else None


def _on_date(history: History, day: str) -> str | None:
    """Trunk as it was when `day` ended in UTC."""
    try:
        date.fromisoformat(day)
    except ValueError:
        return None
    if not (trunk := history.trunk()):
        return None
    before = f"--before={day} 23:59:59 +0000"
    return history.repository.git.rev_list("-1", "--first-parent", before, trunk) or None
