"""Which releases a screen covers. Nothing is installed here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ims.cache.leases import Leases
from ims.compilers import COMPILERS
from ims.errors import ImsError, UnavailableError, UsageError
from ims.findings.finding import Position, is_commit, release_order
from ims.progress import Progress
from ims.screening.order import commit_position, history_of, preview_position
from ims.screening.selection import DEFAULT, INSTALLED, parse_selection
from ims.toolchains.providers.provider import Release
from ims.toolchains.providers.registry import IMAGE, provider_of
from ims.toolchains.specs import Spec, release_version
from ims.toolchains.toolchain import Toolchain
from ims.values import Language, version_numbers
from ims.workbench import Workbench

if TYPE_CHECKING:
    from ims.builders.history import History


@dataclass(frozen=True, kw_only=True)
class ReleaseSet:
    compiler: str
    toolchains: tuple[Toolchain, ...] = ()  # oldest first; an absent one stands for a release
    failed: tuple[tuple[str, str], ...] = ()  # each version that cannot be had, and why
    known: int = 0  # how many releases there are; 0 if that was not asked
    not_installed: int = 0  # how many that were asked for are left out for that reason
    target: str = ""
    positions: Mapping[str, Position] = field(default_factory=dict, compare=False)  # by version
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)  # of built releases

    @property
    def count(self) -> int:
        return len(self.toolchains) + len(self.failed)

    def including(self, toolchains: Iterable[Toolchain]) -> "ReleaseSet":
        added = dict.fromkeys(toolchains)
        versions = {each.version for each in added}
        if len(versions) < len({each.identity for each in added}):
            raise UsageError(
                f"two of the {self.compiler} toolchains have one version, and a screen keeps "
                "sizes by version.",
                "Compare them with: ims check FILE --compiler ONE --against OTHER",
            )
        kept = (each for each in self.toolchains if each.version not in versions)
        ordered = sorted(
            (*kept, *added), key=lambda t: release_order(t.version, self.positions.get(t.version))
        )
        return replace(self, toolchains=tuple(ordered))

    def without(self, reasons: Mapping[Toolchain, str]) -> "ReleaseSet":
        failed = ((each.version, reasons[each]) for each in self.toolchains if each in reasons)
        kept = tuple(each for each in self.toolchains if each not in reasons)
        return replace(self, toolchains=kept, failed=(*self.failed, *failed))

    def swapping(self, others: Mapping[Toolchain, Toolchain]) -> "ReleaseSet":
        return replace(self, toolchains=tuple(others.get(each, each) for each in self.toolchains))


class ReleaseChooser:
    def __init__(
        self, bench: Workbench, selection: str, leases: Leases | None = None, *, mixed: bool = False
    ) -> None:
        """`leases` hold the installed toolchains that it picks; by default the catalog's do.

        A `mixed` list may name releases of several compilers, since no option has named one.
        """
        self._is_mixed = mixed
        self.selection = parse_selection(selection)
        self.stand_ins: dict[Toolchain, Release] = {}
        self._catalog = bench.catalog
        self._progress = bench.progress
        self._settings = bench.settings
        self._leases = leases
        self._names: dict[Toolchain, dict[str, None]] = defaultdict(dict)  # as they were typed
        self._given_up: set[Release] = set()

    def give_up(self, stand_ins: Iterable[Toolchain]) -> None:
        """From now on, pick what is installed in their place."""
        self._given_up.update(self.stand_ins[each] for each in stand_ins)

    def choose(self, compiler: str, language: Language, target: str = "") -> ReleaseSet:
        if not self.selection.words and compiler in COMPILERS:
            return self._from_listing(compiler, target)
        words = self._words_for(compiler) or self._own_releases(compiler, language, target)
        specs = [self._spec(compiler, word) for word in words]
        return self._set(compiler, [self._one(each, language, target) for each in specs], target)

    def named(self, name: str, language: Language, target: str) -> Toolchain:
        toolchain = self._catalog.resolve(name, language, target)
        self._names[toolchain][name.partition("@")[2]] = None
        return toolchain

    def in_order(
        self, releases: ReleaseSet, language: Language, others: Iterable[str] = ()
    ) -> ReleaseSet:
        """With the positions of its commits and nightlies, and of the commits among `others`."""
        unnumbered = [each for each in releases.toolchains if not each.numbers]
        built = [each for each in unnumbered if each.origin == "commit"]
        previews = {t.version: preview_position(t) for t in unnumbered if t not in built}
        positions = {version: each for version, each in previews.items() if each}
        tags = {}
        if built:
            commits = {*(each.version for each in built), *filter(is_commit, others)}
            # A cached build needs no repository, so none is cloned for this.
            with (
                suppress(ImsError),
                history_of(releases.compiler, language, self._settings, Progress()) as history,
            ):
                commits = set(filter(history.has, commits))
                positions |= {each: commit_position(history, each, commits) for each in commits}
                tags = {each.version: _tag(history, self._names[each]) for each in built}
            for each in (each for each in built if len(self._names[each]) > 1):
                names = " and ".join(self._names[each])
                self._progress.note(f"{names} are one compiler: no commit between them changes it.")
            if lost := [each.version[:12] for each in built if each.version not in positions]:
                self._progress.note(
                    f"The place of {', '.join(lost)} in the history of {releases.compiler} is "
                    "unknown. Name a repository that has it, under [repos] in ims.toml."
                )
        return replace(releases, positions=positions, tags=tags).including(())

    def is_meant_for(self, compiler: str) -> bool:
        """False where a list of versions is meant for another compiler, as 19,20 is not for gcc."""
        named = {word.partition("@")[0] for word in self.selection.words if "@" in word}
        return compiler in named if named & COMPILERS.keys() else self.misfit(compiler) is None

    def misfit(self, compiler: str) -> UsageError | UnavailableError | None:
        """Why the list of versions is not one of this compiler's."""
        try:
            for word in self._words_for(compiler):
                spec = self._spec(compiler, word)
                if spec.names_release and not self._catalog.find(spec):
                    self._catalog.release(spec)
        except (UsageError, UnavailableError) as error:
            return error
        return None

    def _words_for(self, compiler: str) -> tuple[str, ...]:
        words = self.selection.words
        others = tuple(f"{each}@" for each in COMPILERS if self._is_mixed and each != compiler)
        return tuple(word for word in words if not word.startswith(others)) or words

    def _own_releases(self, compiler: str, language: Language, target: str) -> list[str]:
        """The revisions of a compiler from the settings, whose releases are its tags."""
        from ims.builders.cached import CachedBuilds  # slow to import
        from ims.toolchains.commits import recipe_for

        selection = self.selection
        if selection.keyword == DEFAULT:
            return ["trunk"]
        if selection.keyword == INSTALLED:
            cached = CachedBuilds(
                recipe_for(compiler, self._settings, language, target), self._settings
            )
            return [commit for commit, build in cached.known().items() if not build.broken]
        with history_of(compiler, language, self._settings, self._progress) as history:
            history.fetch()
            known = list(history.releases)
            if wanted := [each for each in known if selection.covers(version_numbers(each))]:
                return [history.tag_of(each) for each in wanted]
        raise UsageError(
            f"no release of {compiler} matches --releases {selection.text}. "
            f"Its releases: {', '.join(known) or 'none'}.",
            f"List its tags in --releases, or set release_tag under [compilers.{compiler}].",
        )

    def _from_listing(self, compiler: str, target: str) -> ReleaseSet:
        selection = self.selection
        installed = self._catalog.installed(compiler, target, self._leases)
        if selection.via:
            origin = provider_of(compiler, selection.via, target)
            installed = [each for each in installed if each.origin == origin]
        if selection.keyword == INSTALLED:
            return self._set(compiler, installed, target)
        try:
            available = self._catalog.available(compiler, target, selection.via)
        except UnavailableError as error:
            if selection.via and not installed:
                raise
            self._progress.note(f"Going on with the installed {compiler} releases: {error}")
            return self._set(compiler, selection.in_range(installed), target)
        images = (each for each in available if each.provider == IMAGE)
        candidates: list[Release | Toolchain] = [*available, *installed, *images]
        known = sorted({c.version: c for c in candidates}.values(), key=lambda c: c.numbers)
        wanted = selection.among(known, compiler)
        if given_up := self._given_up.intersection(wanted):
            kept = [each for each in wanted if each not in self._given_up]
            wanted = list({c.version: c for c in (*selection.in_range(installed), *kept)}.values())
        releases = self._set(compiler, wanted, target)
        return replace(releases, known=len(known), not_installed=len(given_up))

    def _spec(self, compiler: str, word: str) -> Spec:
        via = f"{self.selection.via}:" if self.selection.via else ""
        if via and compiler not in COMPILERS:
            raise UsageError(f"{self.selection.via} has no {compiler}.", f"Leave out {via}")
        is_tag = compiler in COMPILERS and release_version(word) and "-" in word
        names_compiler = "@" in word or is_tag
        spec = self._catalog.parse(word if names_compiler else f"{compiler}@{via}{word}")
        if spec.compiler != compiler:
            raise UsageError(f"{word} is not a release of {compiler}.", "Change --compiler.")
        return replace(spec, via=spec.via or self.selection.via)

    def _one(self, spec: Spec, language: Language, target: str) -> Release | Toolchain:
        if not spec.names_release or spec.compiler not in COMPILERS:
            return self.named(str(spec), language, target)
        return self._catalog.find(spec, target) or self._catalog.release(spec, target)

    def _set(self, compiler: str, wanted: Iterable[Release | Toolchain], target: str) -> ReleaseSet:
        toolchains, failed = [], []
        for each in wanted:
            if isinstance(each, Toolchain):
                toolchains.append(each)
                continue
            try:
                toolchains.append(self._catalog.stand_in(each, target))
                self.stand_ins[toolchains[-1]] = each
            except UnavailableError as error:
                failed.append((each.version, error.message))
        releases = ReleaseSet(compiler=compiler, failed=tuple(failed), target=target)
        return releases.including(toolchains)


def _tag(history: "History", names: Iterable[str]) -> str:
    """Those of `names` that will always mean this build. Two tags can share one."""
    tags = (n for n in names if n in history.releases or history.commit(f"refs/tags/{n}"))
    return "=".join(tags)
