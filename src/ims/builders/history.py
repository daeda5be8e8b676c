"""A compiler's commits: the one that a name means, releases, and what lies between two commits."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeVar

from ims.builders.publishers import PUBLISHERS, Publisher
from ims.builders.recipe import Recipe
from ims.builders.repository import Repository, as_file, open_repository
from ims.cache.memo import Memo
from ims.compilers import COMPILERS, is_release
from ims.config import Settings
from ims.errors import UsageError
from ims.progress import Progress
from ims.values import digest, version_numbers

TRUNK = "trunk"

_TRUNK_NAMES = (TRUNK, "master", "main")
_LOOK_BACK = 64  # commits at a time
_LIKELY_FILE = 10.0
_UNLIKELY_FILE = 0.2

T = TypeVar("T")

_COUNTED_NAME = re.compile(r"r(\d+)-(\d+)(?:-g([0-9a-f]+))?")
_VERSION = re.compile(r"\d{1,3}(\.\d+)*")
_NAMED_VERSION = re.compile(
    rf"(?:releases/)?(?:(?P<name>[a-z]+)-|v)?(?P<version>{_VERSION.pattern})(?:-release)?", re.I
)
_UNRELEASED = re.compile(r"\d+(\.\d+)+(-nightly|-beta[.\d]*|-dev)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class WeightedCommit(NamedTuple):
    """A commit, and what its files that are part of the compiler say of it."""

    commit: str
    weight: float  # how likely it is to change what the compiler emits; 0 if it cannot
    is_core: bool  # a build across it starts afresh


class History:
    """One recipe's commits. Ranges follow first parents, so a merge is a single change."""

    def __init__(
        self,
        repository: Repository,
        recipe: Recipe,
        publisher: Publisher | None = None,
        memo: Memo | None = None,
    ) -> None:
        self.publisher = publisher
        self.repository = repository
        self._git = repository.git
        self.recipe = recipe
        self._memo = memo
        self._tagged: dict[tuple[str, str], list[str]] = {}
        patterns = (recipe.core, recipe.likely, recipe.unlikely)
        matchers = (recipe.ignored_files(), *map(recipe.matcher, patterns))
        self._is_ignored, self._is_core, self._is_likely, self._is_unlikely = (
            cache(each.match_file) for each in matchers
        )
        self._rules = digest(*(repr([p.pattern for p in each.patterns]) for each in matchers))

    def fetch(self) -> None:
        self.repository.fetch()
        self.__dict__.pop("releases", None)
        self._tagged.clear()

    @cached_property
    def releases(self) -> dict[str, str]:
        """The commit of each tagged version, oldest first."""
        return self._releases()

    def releases_that(self, relation: Literal["contains", "merged"], commit: str) -> list[str]:
        """The versions that contain `commit`, or that are merged into it, oldest first."""
        if (relation, commit) not in self._tagged:
            self._tagged[relation, commit] = list(self._releases(f"--{relation}={commit}"))
        return self._tagged[relation, commit]

    def tag_of(self, version: str) -> str:
        tags = self._git.tag("--points-at", self.releases[version]).split()
        return str(next(tag for tag in tags if self.recipe.version_of(tag) == version))

    def depth(self, commit: str) -> int:
        """How many commits it contains, which is more than any of its ancestors does."""
        return self._remembered(
            ("depth", commit), int, lambda: int(self._git.rev_list("--count", commit))
        )

    def _releases(self, *filters: str) -> dict[str, str]:
        listing = self._git.for_each_ref(
            "--format=%(refname:lstrip=2) %(objectname) %(*objectname)", *filters, "refs/tags"
        )
        found = {
            version: hashes[-1]
            for tag, *hashes in map(str.split, listing.splitlines())
            if (version := self.recipe.version_of(tag))
        }
        return dict(sorted(found.items(), key=lambda item: version_numbers(item[0])))

    def commit(self, revision: str) -> str | None:
        found = self._git.rev_parse(
            "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}",
            with_exceptions=False,
        )  # fmt: skip
        return str(found) if re.fullmatch("[0-9a-f]{40,}", found) else None

    def branch(self, name: str) -> str | None:
        """A local branch, unless its copy from origin is further on."""
        local = self.commit(f"refs/heads/{name}")
        remote = self.commit(f"refs/remotes/origin/{name}")
        is_behind = local and remote and self.fork_point(remote, local) == local
        return remote if is_behind else local or remote

    def trunk(self) -> str | None:
        """Trunk's tip at the last fetch. A renamed trunk keeps its old name, so the newest wins."""
        tips = filter(None, map(self.branch, _TRUNK_NAMES))
        newest = max(tips, key=lambda tip: int(self.fields(tip, "%ct")[0]), default=None)
        return newest or self.commit("HEAD")

    def has(self, commit: str) -> bool:
        return self.commit(commit) is not None

    def parents(self, commit: str) -> list[str]:
        return self.fields(commit, "%P")[0].split()

    def fork_point(self, commit: str, tip: str, *others: str) -> str | None:
        """The newest of `tip` and its first parents that `commit` or one of `others` contains."""

        def find() -> str:
            excluded = (f"^{each}" for each in (commit, *others))
            only_on_tip = self._git.rev_list("--first-parent", tip, *excluded).split()
            return (self.commit(f"{only_on_tip[-1]}^") or "") if only_on_tip else tip

        return self._remembered(("fork", commit, tip, *others), str, find) or None

    def have_diverged(self, one: str, other: str) -> bool:
        """Whether neither of two commits contains the other."""

        def find() -> bool:
            return self._git.merge_base(one, other, with_exceptions=False) not in (one, other)

        return self._remembered(("diverged", *sorted((one, other))), bool, find)

    def changes(self, base: str | None, tip: str) -> list[WeightedCommit]:
        """The commits after `base` up to `tip` that can change the compiler, oldest first."""
        return self._relevant(self._log(tip, *[f"^{base}"] * bool(base)))

    def between(self, base: str, tip: str) -> list[str]:
        """Every commit after `base` up to `tip`, oldest first."""
        return str(self._git.rev_list("--first-parent", "--reverse", tip, f"^{base}")).split()

    def root(self, commit: str) -> str:
        return str(self._git.rev_list("--first-parent", "--max-parents=0", commit))

    def commit_to_build(self, commit: str) -> str:
        """The commit to build for `commit`: the last one that could change the compiler."""
        while True:
            recent = self._log(f"--max-count={_LOOK_BACK}", commit)
            if relevant := self._relevant(recent):
                return relevant[-1].commit
            if len(recent) < _LOOK_BACK:
                return recent[0].commit
            commit = recent[0].commit

    def fields(self, commit: str, *placeholders: str) -> list[str]:
        """The values of git's format `placeholders`, such as "%an"."""
        shown = self._git.rev_list("-1", f"--format={'%x00'.join(placeholders)}", commit)
        text = shown.partition("\n")[2].encode(errors="surrogateescape").decode(errors="replace")
        return [str(value) for value in text.split("\0")]

    def counted_name(self, commit: str) -> str:
        """GCC's r14-1234, or nothing for a project that has no such names."""
        if not (start := self.recipe.basepoint_tag):
            return ""
        described = self._git.describe(
            "--tags", "--long", "--first-parent", f"--match={start}*", commit, with_exceptions=False
        )
        match = re.match(rf"{re.escape(start)}(\d+-\d+)-g", described)
        return f"r{match[1]}" if match else ""

    def _relevant(self, changes: Sequence[WeightedCommit]) -> list[WeightedCommit]:
        relevant = self.publisher.always_relevant() if self.publisher else ()
        return [change for change in changes if change.weight or change.commit in relevant]

    def _remembered(self, question: Sequence[str], shape: type[T], find: Callable[[], T]) -> T:
        """The answer to a `question` about hashes, memoized unless the clone is shallow."""
        if not self._memo or (self.repository.common_dir / "shallow").exists():
            return find()
        key = digest("history", *question)
        if (answer := self._memo.get(key, shape)) is None:
            self._memo.set(key, answer := find())
        return answer

    def _log(self, *arguments: str) -> list[WeightedCommit]:
        question = ("log", self._rules, *arguments)
        return self._remembered(question, list[WeightedCommit], lambda: self._read_log(arguments))

    def _read_log(self, arguments: Sequence[str]) -> list[WeightedCommit]:
        listing = self._git.rev_list("--first-parent", "--reverse", "--parents", *arguments)
        pairs = [line.split()[:2] for line in listing.splitlines()]
        with as_file("".join(f"{' '.join(pair)}\n" for pair in pairs).encode()) as questions:
            # Without renames git needs no file contents, which a blobless clone would download.
            answer = self.repository.read_files(
                "diff_tree", "--stdin", "-r", "-z", "--root", "--always", "--name-only",
                "--no-renames", istream=questions,
            )  # fmt: skip
        files: dict[str, list[str]] = {pair[0]: [] for pair in pairs}
        current: list[str] = []
        for word in filter(None, answer.split("\0")):
            if word in files:
                current = files[word]
            elif not self._is_ignored(word):
                current.append(word)
        return [
            WeightedCommit(commit, self._weight(names), any(map(self._is_core, names)))
            for commit, names in files.items()
        ]

    def _weight(self, files: Sequence[str]) -> float:
        """A commit's weight. It grows slowly with `files`: a sweeping change is seldom deep."""
        telling = [name for name in files if not self._is_unlikely(name)]
        if not telling:
            return _UNLIKELY_FILE if files else 0.0
        factor = _LIKELY_FILE if any(map(self._is_likely, telling)) else 1.0
        return factor * (1 + math.log10(len(telling)))


@contextmanager
def open_history(recipe: Recipe, settings: Settings, progress: Progress) -> Iterator[History]:
    with (
        open_repository(recipe.repo, settings, progress) as repository,
        closing(Memo(settings.cache_dir / "measurements")) as memo,
    ):
        maker = PUBLISHERS.get(recipe.publisher)
        publisher = maker(recipe, repository, settings) if maker else None
        yield History(repository, recipe, publisher, memo)


def resolve(history: History, revision: str) -> str:
    """The hash of a version, tag, branch, hash, date, r14-1234, nightly or "trunk"."""
    revision = (history.publisher and history.publisher.revision(revision)) or revision
    moves = revision == TRUNK or _DATE.fullmatch(revision) or history.branch(revision)
    moves = moves or _unreleased(history, revision)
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
            return _release(history, spelt["version"]) or _unreleased(history, spelt["version"])
    return _unreleased(history, revision)


def _release(history: History, version: str) -> str | None:
    """The commit of the newest tagged version that starts with `version`."""
    wanted = version_numbers(version) if _VERSION.fullmatch(version) else None
    matches = (
        commit
        for each, commit in reversed(history.releases.items())
        if wanted and (*version_numbers(each), 0)[: len(wanted)] == wanted
    )
    return next(matches, None)


def _unreleased(history: History, version: str) -> str | None:
    """For the version of a build of trunk, such as 17.0.0: where that major leaves trunk."""
    compiler, numbers = history.recipe.compiler, version_numbers(version)
    if is_release(compiler, version) or not _UNRELEASED.fullmatch(version):
        return None
    if not (numbers and compiler in COMPILERS and history.releases and (trunk := history.trunk())):
        return None
    length = COMPILERS[compiler].series_length
    majors = {version_numbers(v)[:length]: at for v, at in reversed(history.releases.items())}
    if first := majors.get(numbers[:length]):
        return history.fork_point(first, trunk)
    *start, last = newest = max(majors)
    # One major may have branched off without a release yet.
    return trunk if newest < numbers[:length] <= (*start, last + 2) else None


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
