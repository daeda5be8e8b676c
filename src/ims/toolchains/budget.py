"""Keeps the store within its disk budget, by evicting what only a screen asked for."""

import shutil
from contextlib import suppress
from pathlib import Path

from ims.cache.files import disk_usage
from ims.progress import Progress
from ims.toolchains.store import Store

# Files in a toolchain's folder. Two, so that naming it wins whichever command comes last.
_BORROWED = ".borrowed"
_NAMED = ".named"

_SPARE_DISK = 1_000_000_000


class Budget:
    def __init__(self, store: Store, gigabytes: float, progress: Progress) -> None:
        self._store = store
        self._limit = int(gigabytes * 1e9)
        self._progress = progress
        self._sizes: dict[Path, int] = {}
        self._has_warned = False

    def mark(self, name: str, *, borrowed: bool) -> None:
        with suppress(OSError):
            (self._store.root / name / (_BORROWED if borrowed else _NAMED)).touch()

    def may_evict(self, name: str) -> bool:
        folder = self._store.root / name
        return (folder / _BORROWED).exists() and not (folder / _NAMED).exists()

    def size_of(self, name: str) -> int:
        folder = self._store.root / name
        if folder not in self._sizes:
            with suppress(OSError):  # another command is evicting it
                self._sizes[folder] = disk_usage(folder)
        return self._sizes.get(folder, 0)

    def make_room(self, needed: int) -> None:
        """Evict, least recently used first, until `needed` more bytes fit the budget and disk."""
        names = [folder.name for folder in self._store.folders()]
        if not names:
            return
        self._store.drop_leftovers()
        used = sum(map(self.size_of, names))
        free = shutil.disk_usage(self._store.root).free - _SPARE_DISK
        room = min(self._limit - used, free)
        for name in sorted(names, key=self._store.last_used):
            with suppress(OSError):
                if room < needed and self.may_evict(name) and self._store.remove(name):
                    room += self.size_of(name)
                    used -= self.size_of(name)
        if used > self._limit and not self._has_warned:
            self._has_warned = True
            self._progress.note(
                f"Toolchains that were named or are in use take {used / 1e9:.1f} GB, more than "
                f"toolchain_budget_gb ({self._limit / 1e9:g}), so others are not kept after use."
            )
