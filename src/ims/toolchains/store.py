"""The folders that downloaded toolchains live in."""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from ims.cache.files import locked, remove_folder, staged_folder
from ims.cache.seals import is_intact, sealed_folder
from ims.errors import UnavailableError
from ims.progress import Progress
from ims.toolchains.toolchain import Toolchain

_MANIFEST = "toolchain.json"
# Stands for the store's path in a manifest, so that the cache can be moved.
_STORE = b"$STORE"
_DOWNLOAD_LIFETIME = 7 * 24 * 3600


class Store:
    """A folder is here whole or not at all, however many commands ask for it at once."""

    def __init__(self, root: Path, progress: Progress) -> None:
        self.root = root
        self._progress = progress
        self._reported: set[Path] = set()
        self._encoded_root = msgspec.json.encode(str(root))[1:-1]

    def ensure(self, name: str, fill: Callable[[Path], object]) -> Path:
        """The folder `name`, first made by `fill` in a staging folder if it is missing."""
        folder = self.root / name
        if not is_intact(folder):
            with self._installing(name):
                if not is_intact(folder):
                    with sealed_folder(folder) as staging:
                        fill(staging)
        return folder

    def ensure_toolchain(self, name: str, fill: Callable[[Path], Toolchain]) -> Toolchain:
        """Like `ensure`. `fill` describes the toolchain by the paths that it will have."""
        folder = self.root / name
        if toolchain := self._read(folder):
            return toolchain
        with self._installing(name):
            if toolchain := self._read(folder):
                return toolchain
            with sealed_folder(folder) as staging:  # it replaces a damaged one
                toolchain = fill(staging)
                manifest = msgspec.json.encode(toolchain).replace(self._encoded_root, _STORE)
                (staging / _MANIFEST).write_bytes(manifest)
        return toolchain

    def extend(self, name: str, part: str, fill: Callable[[Path], object]) -> None:
        """Add the subfolder `part` to `name`, from a staging folder that `fill` makes it in."""
        destination = self.root / name / part
        if not destination.is_dir():
            with self._installing(name):
                if not destination.is_dir():
                    with staged_folder(self.downloads(name) / "part") as staging:
                        fill(staging)
                        (staging / part).rename(destination)

    def borrowing(self) -> AbstractContextManager[None]:
        """Held while a screen makes room for a release and installs it."""
        return self._installing("a release")

    def downloads(self, name: str = "") -> Path:
        """Where the archives of `name` lie until they are unpacked."""
        return self.root / ".downloads" / name

    def has_intact(self, folder: Path) -> bool:
        if is_intact(folder):
            return True
        if folder.is_dir() and folder not in self._reported:
            self._reported.add(folder)
            self._progress.note(f"{folder} is damaged, and counts as not installed.")
        return False

    def toolchains(self) -> list[Toolchain]:
        return [toolchain for folder in self.folders() if (toolchain := self._read(folder))]

    def folders(self) -> list[Path]:
        return sorted(self.root.glob("[!.]*"))

    def name_of(self, toolchain: Toolchain) -> str:
        """The name of its folder; empty if it does not belong here."""
        folders = map(Path, toolchain.roots[:1])
        return next((folder.name for folder in folders if folder.parent == self.root), "")

    def remove(self, name: str) -> bool:
        """Remove `name`, unless somebody holds a lease on it."""
        lease = self.open_lease(name)
        try:
            fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_folder(self.root / name)
        except BlockingIOError:
            return False
        finally:
            os.close(lease)
        return True

    def drop_leftovers(self) -> None:
        """What killed installs left. A recent download stays, since it can be resumed."""
        for staging in self.root.glob(".*.partial"):
            name = staging.name[1:].removesuffix(".partial")
            with suppress(OSError), FileLock(self.root / ".locks" / name, blocking=False):
                shutil.rmtree(staging)
        for doomed in self.root.glob(".*.removed"):
            shutil.rmtree(doomed, ignore_errors=True)
        for archive in self.downloads().glob("*/*"):
            with suppress(OSError):
                if time.time() - archive.stat().st_mtime > _DOWNLOAD_LIFETIME:
                    archive.unlink()

    def open_lease(self, name: str) -> int:
        (self.root / ".locks").mkdir(parents=True, exist_ok=True)
        return os.open(self._lease_file(name), os.O_RDONLY | os.O_CREAT, 0o666)

    def last_used(self, name: str) -> int:
        with suppress(OSError):
            return self._lease_file(name).stat().st_mtime_ns
        return 0

    def _lease_file(self, name: str) -> Path:
        return self.root / ".locks" / f"{name}.lease"

    @contextmanager
    def _installing(self, name: str) -> Iterator[None]:
        try:
            with locked(self.root / ".locks" / name, self._progress, f"to install {name}"):
                yield
                shutil.rmtree(self.downloads(name), ignore_errors=True)
        except OSError as error:
            raise UnavailableError(
                f"could not install {name} in {self.root}: {error.strerror or error}.",
                "Free some disk space, or set IMS_CACHE_DIR to another folder.",
            ) from error

    def _read(self, folder: Path) -> Toolchain | None:
        try:
            manifest = (folder / _MANIFEST).read_bytes().replace(_STORE, self._encoded_root)
            toolchain = msgspec.json.decode(manifest, type=Toolchain)
        except (OSError, msgspec.DecodeError):
            return None
        return toolchain if all(map(self.has_intact, map(Path, toolchain.roots))) else None


class Leases:
    """Keeps toolchains from being removed, until `release` or the end of the process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: dict[str, int] = {}
        self._lock = threading.Lock()

    def hold(self, toolchain: Toolchain) -> bool:
        """False if it is not there. The lease then covers it once it is installed."""
        name = self._store.name_of(toolchain)
        if not name:
            return True
        with self._lock, suppress(OSError):  # nothing is removed from a read-only store
            if name not in self._held:
                self._held[name] = lease = self._store.open_lease(name)
                fcntl.flock(lease, fcntl.LOCK_SH)
                os.utime(lease)
        return (self._store.root / name).is_dir()

    def close(self) -> None:
        self.release()

    def release(self, only: Toolchain | None = None) -> None:
        with self._lock:
            for name in self._held.keys() & ({self._store.name_of(only)} if only else self._held):
                os.close(self._held.pop(name))
