"""An `ims.toml` may be someone else's, so it needs consent to direct the API key."""

import os
from urllib.parse import urlsplit

from ims.config import SETTINGS_FILE, Settings, only_the_file_sets
from ims.errors import UsageError
from ims.progress import Progress

_KEY_VARIABLES = ("IMS_API_KEY", "OPENAI_API_KEY")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def confirm_key_recipient(settings: Settings, progress: Progress) -> None:
    if not (any(map(os.environ.get, _KEY_VARIABLES)) and only_the_file_sets("base_url")):
        return
    try:
        host = urlsplit(settings.base_url or "").hostname
    except ValueError:
        return  # no request can go there
    if host and host not in _THIS_MACHINE:
        doubt = f"{SETTINGS_FILE} would send your API key to {host}"
        if not progress.confirm(f"{doubt}. Go on?"):
            raise UsageError(f"{doubt}.", "Pass --yes if you trust it, or set IMS_BASE_URL.")
