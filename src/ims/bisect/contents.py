"""What is inside a result that is more than one change: a rollup, an upgrade or a range."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ims.bisect.options import Status
from ims.builders.builder import Builder
from ims.builders.repository import Repository
from ims.builders.siblings import Sibling, Siblings
from ims.errors import ImsError
from ims.findings.culprit import CommitInfo, Culprit

_MOST_LISTED = 200
_ROLLUP = re.compile(r"Rollup of \d+ pull requests?")
# The subject of such a merge names only a branch. Its title is the first line of the body.
_PULL_REQUEST = re.compile(r"(?:Auto merge of|Rollup merge of|Merge pull request) (#\d+)")
_FORMAT = "%x01%H%x00%s%x00%an%x00%cs%x00%b"


def with_contents(culprit: Culprit, builder: Builder) -> Culprit:
    repository, link = builder.history.repository, builder.recipe.link
    if not culprit.commit:
        is_short = culprit.status == Status.RANGE and 0 < len(culprit.candidates) <= _MOST_LISTED
        listed = culprit.candidates if is_short else ()
        inside = _log(repository, link, "--no-walk=unsorted", *listed) if listed else []
        return replace(culprit, inside=tuple(inside))
    commit = culprit.commit.hash
    [titled] = _log(repository, link, "-1", commit)
    sentences, inside = [culprit.reason], []
    if " " in builder.history.fields(commit, "%P")[0]:
        inside, remark = _between(repository, link, f"{commit}^1", f"{commit}^2")
        sentences.append(remark)
    if _ROLLUP.search(titled.subject):
        sentences.append(
            f"It is a rollup of {len(inside)} pull requests, whose page links a build of each."
        )
    for sibling, old, new in _moved_siblings(culprit, builder):
        commits, remark = _of_sibling(builder.siblings, sibling, old, new)
        sentences += [_upgrade(sibling, old, new), remark]
        inside += commits
    return replace(
        culprit,
        commit=replace(culprit.commit, subject=titled.subject),
        reason=" ".join(filter(None, sentences)),
        inside=tuple(inside),
    )


def _moved_siblings(culprit: Culprit, builder: Builder) -> Iterator[tuple[Sibling, str, str]]:
    """Each that differs between the culprit and its parent, with its two hashes."""
    assert culprit.commit and culprit.last_good
    old, new = (_hashes(commit, builder) for commit in (culprit.last_good, culprit.commit.hash))
    for sibling in builder.siblings.of(culprit.commit.hash) if old and new else ():
        before, after = old.get(sibling.name), new.get(sibling.name)
        if before and after and before != after:
            yield sibling, before, after


def _hashes(commit: str, builder: Builder) -> dict[str, str]:
    if builder.recipe.submodules:
        return {each.name: each.commit for each in builder.siblings.of(commit)}
    build = builder.cached(commit)
    return dict(build.siblings) if build else {}


def _upgrade(sibling: Sibling, old: str, new: str) -> str:
    move = f"from {old[:12]} to {new[:12]}"
    if sibling.url.startswith("https://github.com/"):
        move += f" ({sibling.url.removesuffix('.git')}/compare/{old[:12]}...{new[:12]})"
    if not sibling.commit:
        return f"Its sibling {sibling.name} moved too, {move}, so the cause may be there."
    if sibling.name == "llvm-project":
        return f"It is an LLVM upgrade, {move}, so the cause is probably a commit of LLVM."
    return f"It moves the submodule {sibling.name} {move}."


def _of_sibling(
    siblings: Siblings, sibling: Sibling, old: str, new: str
) -> tuple[list[CommitInfo], str]:
    """The list is an extra, so a bad clone must not cost the result."""
    try:
        if siblings.is_at_hand(sibling):
            commits, remark = _between(siblings.repository(sibling), "", old, new)
            return [replace(each, name=sibling.name) for each in commits], remark
    except ImsError as error:
        setting = f'"{siblings.setting(sibling)}" under [repos]'
        return [], f"Its commits are not listed: {error.message} Correct {setting}."
    return [], ""


def _between(repository: Repository, link: str, old: str, new: str) -> tuple[list[CommitInfo], str]:
    """The commits, and a sentence if there are more."""
    span = ("--first-parent", new, f"^{old}")
    commits = _log(repository, link, "--reverse", f"--max-count={_MOST_LISTED}", *span)
    total = int(repository.git.rev_list("--count", *span)) if commits else 0
    return commits, f"The newest {len(commits)} of {total} are listed." * (total > len(commits))


def _log(repository: Repository, link: str, *arguments: str) -> list[CommitInfo]:
    """Empty if the clone lacks a commit."""
    listing = repository.git.rev_list(f"--format={_FORMAT}", *arguments, with_exceptions=False)
    text = listing.encode(errors="surrogateescape").decode(errors="replace")
    commits = []
    for record in text.split("\x01")[1:]:
        commit, subject, author, date, body = record.split("\0")
        title = body.partition("\n")[0]
        if title and (request := _PULL_REQUEST.match(subject)):
            subject = f"{title} ({request[1]})"
        url = link.format(hash=commit)
        commits.append(CommitInfo(hash=commit, subject=subject, author=author, date=date, link=url))
    return commits
