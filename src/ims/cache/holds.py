"""Keeps a folder from being removed while some command uses it. A hold dies with its holder."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from ims.cache.files import remove_folder


def hold(folder: Path) -> int:
    """A descriptor to close when done. The caller has the lock that removals take too."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def remove_unless_held(folder: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_folder(folder)
        finally:
            os.close(descriptor)
