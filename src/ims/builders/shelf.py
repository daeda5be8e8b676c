"""The cached builds that serve one recipe. Reading them needs no git and no engine."""

import shutil
from pathlib import Path

from ims.builders.recipe import Recipe
from ims.cache.builds import Build, BuildCache
from ims.config import Settings


class Shelf:
    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self.recipe = recipe
        self.cache = BuildCache.of(settings)
        self._settings = settings

    def known(self) -> dict[str, Build]:
        """Every commit that needs no build."""
        keys = (*self.recipe.serving_keys, self.recipe.published_key)
        commits = {b.commit for key in keys for b in self.cache.entries(key)}
        return {commit: build for commit in commits if (build := self.cached(commit))}

    def cached(self, commit: str) -> Build | None:
        """Its working build from source, or else its download, or else its failure."""
        build = self.built_here(commit)
        if (build and not build.broken) or not self.recipe.publisher:
            return build
        return self.download(commit) or build

    def download(self, commit: str) -> Build | None:
        return self.cache.lookup(self.recipe.published_key, commit)

    def download_name(self, commit: str) -> str:
        """That of the download that stands for `commit`, if one does."""
        build = self.cached(commit)
        return build.builder if build and build.key == self.recipe.published_key else ""

    def works_here(self, commit: str) -> bool:
        """Whether it has a working build from source."""
        build = self.built_here(commit)
        return bool(build and not build.broken)

    def built_here(self, commit: str) -> Build | None:
        for key in self.recipe.serving_keys:
            build = self.cache.lookup(key, commit)
            # A failure for another language or in another place may not be one here.
            applies = build and key == self.recipe.key and build.builder == self._settings.builder
            if build and build.builder == "host" and any(map(shutil.which, build.missing)):
                continue  # what it lacked is there now
            if build and (applies or not build.broken):
                return build
        return None

    def log(self, commit: str) -> Path:
        return self.cache.path(self.recipe.key, commit, ".log")
