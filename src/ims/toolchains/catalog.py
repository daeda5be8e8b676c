"""Finds the toolchain that a name means, and installs it if need be."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ims.cache.leases import Leases, remove_unless_leased
from ims.cache.memo import Memo
from ims.compilers import COMPILERS, is_release
from ims.compilers.gcc import GCC
from ims.compilers.targets import parse_target
from ims.config import Settings
from ims.errors import ImsError, UnavailableError, UsageError
from ims.progress import Progress
from ims.toolchains.local import LocalCompilers
from ims.toolchains.providers.provider import Release
from ims.toolchains.providers.registry import DEBIAN, IMAGE, Providers, provider_of
from ims.toolchains.specs import Spec, is_path, parse_spec
from ims.toolchains.store import ToolchainStore
from ims.toolchains.target_libraries import TargetLibraries, choose_libraries
from ims.toolchains.toolchain import Toolchain, retarget
from ims.values import Language, version_numbers

_DATED = re.compile(r"(\w+)-\d{4}-\d\d-\d\d")


class Catalog:
    """A toolchain that it hands out stays installed or unpacked until `close`."""

    def __init__(self, settings: Settings, progress: Progress, memo: Memo) -> None:
        self._settings = settings
        self._progress = progress
        self.store = ToolchainStore(
            settings.cache_dir / "toolchains", settings.toolchain_budget_gb, progress
        )
        self.providers = Providers(settings, self.store, progress, memo)
        self._local = LocalCompilers(settings.cache_dir / "added-toolchains.txt", memo)
        self.leases = Leases()

    def parse(self, name: str) -> Spec:
        return parse_spec(name, (*COMPILERS, *self._settings.compilers))

    @cached_property
    def everything(self) -> list[Toolchain]:
        """All toolchains on this machine, oldest first. Of equal versions, the last is used."""
        toolchains = map(self._complete, self._local.find() + self.store.toolchains())
        return sorted(toolchains, key=lambda each: (each.compiler, each.numbers, each.version))

    def installed(
        self, compiler: str, target: str = "", leases: Leases | None = None
    ) -> list[Toolchain]:
        """One toolchain for each version, oldest first."""
        usable = self._usable(compiler, target)
        held = (each for each in usable if self.store.hold(each, leases or self.leases))
        return list({each.version: each for each in held}.values())

    def available(self, compiler: str, target: str = "", via: str = "") -> list[Release]:
        """The releases that can be installed, oldest first."""
        return self.providers.releases(compiler, target, via)

    def listings(self, names: Sequence[str]) -> list[Release]:
        """The releases that match `names`, or of every compiler that can be listed."""
        releases, errors = [], []
        for spec in map(self.parse, names or COMPILERS):
            try:
                listed = self.available(spec.compiler, via=spec.via)
                releases += [each for each in listed if spec.matches(each.version)]
            except UnavailableError as error:
                errors.append(error)
        if errors and not releases:
            raise errors[0]
        for failure in errors:
            self._progress.note(f"Some releases are not listed: {failure.message}")
        return releases

    def resolve(
        self,
        name: str,
        language: Language = Language.C,
        target: str = "",
        *,
        may_build: bool = True,
    ) -> Toolchain:
        """The newest installed match for `name`, or else the newest that can be installed."""
        if is_path(name):
            toolchain = self._complete(self._local.at(Path(name)))
            return self._for_target(toolchain, target) if target else toolchain
        spec = self._as_published(self.parse(name))
        if found := self.find(spec, target):
            return found
        if release := self._downloadable(spec, target):
            if self.providers.stand_in(release).absent:
                self.require_consent([release])
            return self.install(release, target)
        return self._built(self.parse(name), language, target, may_build)

    def find(self, spec: Spec, target: str = "") -> Toolchain | None:
        """The best match on this machine, if it has one."""
        if self._has_own_trunk(spec) or self._image(spec, target):
            return None
        matches = [t for t in self._usable(spec.compiler, target) if spec.matches(t.version)]
        if spec.via:
            origin = provider_of(spec.compiler, spec.via, target)
            matches = [each for each in matches if each.origin == origin]
        # A release beats a nightly on PATH, and a dated nightly beats one of unknown age.
        matches.sort(
            key=lambda each: (
                is_release(each.compiler, each.version)
                or (not each.numbers and "-" in each.version)
            )
        )
        if spec.names_release:
            matches.sort(key=lambda each: bool(each.numbers))
        found = next((t for t in reversed(matches) if self.store.hold(t, self.leases)), None)
        if found and found.version != spec.version and _DATED.fullmatch(found.version):
            self._progress.note(f"Using {found.label}; `ims toolchains install {spec}` updates it.")
        return found

    def cached_commit(
        self, compiler: str, commit: str, language: Language, target: str
    ) -> Toolchain | None:
        """The build of `commit`, if it is in the cache. Nothing is built."""
        from ims.toolchains.commits import built_toolchain, recipe_for  # slow to import

        recipe = recipe_for(compiler, self._settings, language, target)
        return built_toolchain(recipe, commit, target, self._settings, self.leases)

    def release(self, spec: Spec, target: str = "") -> Release:
        """The newest release or preview that matches `spec`."""
        if image := self._image(spec, target):
            return image
        if not spec.names_release and (preview := self.providers.preview(spec)):
            return preview
        releases = self.available(spec.compiler, target, spec.via)
        if matches := [release for release in releases if spec.matches(release.version)]:
            return matches[-1]
        kind, elsewhere = COMPILERS.get(spec.compiler), ""
        if kind and kind.archive_mirror and spec.version and not spec.via:
            elsewhere = f"Try {replace(spec, via='archive')} for {kind.product}'s own archives. "
        elif any(release.provider == DEBIAN for release in releases):
            elsewhere = f"Try {replace(spec, via='archive')} for xPack's releases. "
        if target and not releases:
            hint = elsewhere + _how_to_get(spec.compiler, target)
            raise UnavailableError(f"there is no {spec} for {target}.", hint)
        if kind and not (kind.provider or releases):
            hint = "Put it on PATH, or add it with `ims toolchains add PATH`."
            raise UnavailableError(f"{spec} is not installed, and ims cannot download it.", hint)
        versions = ", ".join(release.version for release in releases) or "none"
        raise UsageError(
            f"there is no release {spec} to install. Available: {versions}.",
            f"{elsewhere}Pick one of those, or give the path of a compiler that you have.",
        )

    def require_consent(self, releases: Sequence[Release]) -> None:
        self.providers.require_consent(releases)

    def install(
        self,
        release: Release,
        target: str = "",
        *,
        borrowed: bool = False,
        leases: Leases | None = None,
    ) -> Toolchain:
        """Install `release`. If `borrowed`, it can be evicted once `leases` or the command end."""
        try:
            toolchain = self.providers.install(release, target, leases or self.leases, borrowed)
        finally:
            self._refresh()
        return self._for_target(self._complete(toolchain), target)

    def with_shared_headers(self, toolchain: Toolchain) -> Toolchain:
        """`toolchain` with the C++ headers that a download has brought since it was found."""
        is_local = toolchain.origin in ("path", "added") and not toolchain.target
        return self._complete(toolchain) if is_local and not toolchain.cxx_library else toolchain

    def target_libraries(self, toolchain: Toolchain) -> TargetLibraries | None:
        """The GCC's libraries that `toolchain` uses, if it is a clang for bare metal."""
        target = toolchain.target
        if not (toolchain.kind.shares_cxx_headers and target) or toolchain.remote:
            return None
        if parse_target(target).system:
            return None
        major = (*version_numbers(self._settings.libstdcxx), 0)[0]
        libraries = choose_libraries(self._usable(GCC.name, target), major)
        return libraries if libraries and self.store.hold(libraries.gcc, self.leases) else None

    def evict(self) -> None:
        """Bring the store back within its budget."""
        self.store.make_room(0)
        self._refresh()

    def stand_in(self, release: Release, target: str = "") -> Toolchain:
        """What `install` would give, as far as the cache of measurements can tell."""
        return self._for_target(self._complete(self.providers.stand_in(release)), target)

    def install_named(self, names: Sequence[str], target: str = "") -> list[Toolchain]:
        """Every name is checked before the first download starts."""
        specs = [self.parse(name) for name in names]
        releases = [self._downloadable(self._as_published(spec), target) for spec in specs]
        return [
            self.install(release, target) if release else self._built(spec, Language.C, target)
            for spec, release in zip(specs, releases, strict=True)
        ]

    def add(self, path: Path) -> Toolchain:
        toolchain = self._local.add(path)
        self._refresh()
        return toolchain

    def remove(self, name: str) -> Toolchain:
        """Delete a downloaded toolchain or forget an added one. Its measurements stay."""
        toolchain = self._removable(name)
        folder = self.store.root / self.store.name_of(toolchain)
        self.leases.release(folder)
        if toolchain.origin == "added":
            self._local.forget(toolchain)
        elif not remove_unless_leased(folder):
            raise ImsError(f"another command is using {toolchain.label}.", "Try when it has ended.")
        self._refresh()
        return toolchain

    def close(self) -> None:
        self.leases.release()
        self.providers.close()

    def _usable(self, compiler: str, target: str) -> list[Toolchain]:
        usable = (retarget(each, target) for each in self.everything if each.compiler == compiler)
        return [self._with_target_headers(each) for each in usable if each]

    def _as_published(self, spec: Spec) -> Spec:
        """`spec` in its makers' words. A repository in the settings has a trunk of its own."""
        if spec.version == "stable" and spec.via != IMAGE:
            return replace(spec, version="")
        means_newest = spec.version in ("trunk", "nightly") and not self._has_own_trunk(spec)
        return replace(spec, version=COMPILERS[spec.compiler].newest) if means_newest else spec

    def _has_own_trunk(self, spec: Spec) -> bool:
        if spec.compiler not in COMPILERS:
            return True
        return spec.version == "trunk" and not spec.via and spec.compiler in self._settings.repos

    def _image(self, spec: Spec, target: str) -> Release | None:
        if spec.via == IMAGE:
            return Release(compiler=spec.compiler, version="", provider=IMAGE, source=spec.version)
        images = self.providers.images(spec.compiler, target) if spec.version else []
        matches = [each for each in images if not spec.via and spec.matches(each.version)]
        return max(matches, key=lambda each: each.numbers, default=None)

    def _downloadable(self, spec: Spec, target: str) -> Release | None:
        """The release to download for `spec`; None for what has to be built."""
        if self._has_own_trunk(spec):
            return None
        if spec.names_release or spec.via or self._image(spec, target):
            return self.release(spec, target)
        if spec.version != "trunk":
            return self.providers.preview(spec)
        if target and COMPILERS[spec.compiler].targets == "one":
            return None
        try:
            return self.providers.preview(spec)
        except UnavailableError as error:
            self._progress.note(f"No prebuilt {spec}: {error.message}")
            return None

    def _built(
        self, spec: Spec, language: Language, target: str, may_build: bool = True
    ) -> Toolchain:
        from ims.toolchains.commits import commit_toolchain, recipe_for  # slow to import

        settings, revision = self._settings, spec.version or "trunk"
        recipe = recipe_for(spec.compiler, settings, language, target)
        return commit_toolchain(
            recipe, revision, target, settings, self._progress, self.leases, may_build=may_build
        )

    def _removable(self, name: str) -> Toolchain:
        if is_path(name):
            path = str(Path(name).expanduser().absolute())
            matches = [t for t in self.everything if path in (t.command[0], *t.roots[:1])]
        else:
            spec = self._as_published(self.parse(name))
            of_compiler = (each for each in self.everything if each.compiler == spec.compiler)
            matches = [each for each in of_compiler if spec.matches(each.version)]
        ours = [each for each in matches if each.origin != "path"]
        if not ours:
            raise UsageError(
                f"{name} was not installed or added by ims.", "See: ims toolchains list"
            )
        if len(ours) > 1:
            choices = ", ".join(f"{each.label} ({each.command[0]})" for each in ours)
            raise UsageError(f"{name} could mean {choices}.", "Give the full version or the path.")
        return ours[0]

    def _refresh(self) -> None:
        self.__dict__.pop("everything", None)

    def _complete(self, toolchain: Toolchain) -> Toolchain:
        needs_headers = toolchain.kind.shares_cxx_headers and not toolchain.remote
        return self.providers.conda.with_gcc_libraries(toolchain) if needs_headers else toolchain

    def _with_target_headers(self, toolchain: Toolchain) -> Toolchain:
        libraries = self.target_libraries(toolchain)
        return libraries.lent_to(toolchain) if libraries else toolchain

    def _for_target(self, toolchain: Toolchain, target: str) -> Toolchain:
        if retargeted := retarget(toolchain, target):
            return self._with_target_headers(retargeted)
        hint = _how_to_get(toolchain.dialect, target)
        raise UnavailableError(f"{toolchain.label} cannot compile for {target}.", hint)


def _how_to_get(compiler: str, target: str) -> str:
    """The next step for a user who has no `compiler` for `target`."""
    parsed = parse_target(target)
    if compiler in COMPILERS and (hint := COMPILERS[compiler].target_hint):
        return hint.format(target=parsed)
    *others, last = (name for name, each in COMPILERS.items() if each.targets != "none")
    return f"Only {', '.join(others)} and {last} take --target."
