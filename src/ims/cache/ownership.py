"""A cache holds programs that get run, so one that came with an `ims.toml` needs consent."""

import os
import platform
from contextlib import suppress
from pathlib import Path

from ims.cache.files import write_atomically
from ims.config import SETTINGS_FILE, Settings, only_the_file_sets
from ims.errors import UsageError
from ims.progress import Progress
from ims.values import digest

_STAMP = ".made-here"


def require_own_cache(settings: Settings, progress: Progress) -> None:
    folder = settings.cache_dir
    if not (only_the_file_sets("cache_dir") and folder.resolve().is_relative_to(Path.cwd())):
        return
    folder.mkdir(parents=True, exist_ok=True)
    stamp = digest(platform.node(), str(os.getuid()), str(folder.stat().st_ino)).encode()
    with suppress(OSError):
        if (folder / _STAMP).read_bytes() == stamp:
            return
    doubt = f"{SETTINGS_FILE} names the cache {folder}, which was not made here"
    is_filled = any(_STAMP not in each.name for each in folder.iterdir())
    if is_filled and not progress.confirm(f"{doubt}. Run the compilers in it?"):
        raise UsageError(
            f"{doubt} and may hold programs.",
            "Pass --yes once if you trust it, or set IMS_CACHE_DIR to your own.",
        )
    write_atomically(folder / _STAMP, stamp)
