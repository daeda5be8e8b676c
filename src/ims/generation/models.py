"""Opens the model that the user named, or else the embedded one."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ims.config import Settings
from ims.errors import UsageError
from ims.generation.client import Client
from ims.generation.embedded import server, weights
from ims.progress import Progress

DEFAULT_TIMEOUT = 300.0
_REMOTE_CONCURRENCY = 8


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    client: Client
    concurrency: int
    embedded: bool = False  # small, slow, and served by llama.cpp


@contextmanager
def open_model(
    settings: Settings,
    progress: Progress,
    concurrency: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Iterator[Model]:
    """A key in the environment names no service, so by itself it changes nothing."""
    local = None if settings.base_url else _local_weights(settings, progress)
    if local is None:
        with closing(Client(_checked(settings.base_url), _api_key(settings), timeout)) as client:
            name = settings.model or _only_model(client)
            yield Model(name=name, client=client, concurrency=concurrency or _REMOTE_CONCURRENCY)
        return
    name, path = local
    slots = concurrency or server.SLOTS
    with (
        server.serving(path, settings.jobs, slots, progress) as local_server,
        closing(
            Client(local_server.base_url, local_server.api_key, timeout, direct=True)
        ) as client,
    ):
        yield Model(name=name, client=client, concurrency=slots, embedded=True)


def _local_weights(settings: Settings, progress: Progress) -> tuple[str, Path] | None:
    if not settings.model:
        return weights.default_weights(settings.cache_dir, progress)
    for name, model in weights.embedded_models().items():
        if settings.model.lower() in (name, model.repo.lower()):
            return name, weights.weights_of(name, settings.cache_dir, progress)
    if not settings.model.endswith(".gguf"):
        return None
    path = Path(settings.model).expanduser()
    if not path.is_file():
        raise UsageError(f"there is no file {path}.", "Check the path given to --model.")
    return path.stem, path


def _checked(base_url: str | None) -> str | None:
    try:
        parts = urlsplit(base_url or "")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if base_url and not (usable and base_url.isprintable()):
        raise UsageError(
            "the base URL is not an HTTP address.",
            "Give one such as --base-url http://localhost:11434/v1",
        )
    return base_url


def _api_key(settings: Settings) -> str:
    key = (os.environ.get("IMS_API_KEY") or os.environ.get("OPENAI_API_KEY") or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(
            "the API key holds a character that no key has.",
            "Set IMS_API_KEY or OPENAI_API_KEY again.",
        )
    if not (key or settings.base_url or os.environ.get("OPENAI_BASE_URL")):
        raise UsageError(
            f"{settings.model} is not an embedded model, and there is no API key for OpenAI.",
            "Set OPENAI_API_KEY, name a server with --base-url, or give --model one of: "
            f"{', '.join(weights.embedded_models())}.",
        )
    return key


def _only_model(client: Client) -> str:
    names = client.model_names()
    if len(names) != 1:
        raise UsageError(
            f"{client.address} lists {len(names) or 'no'} models.",
            f"Give --model one of: {', '.join(names[:20])}." if names else "Name one with --model.",
        )
    return names[0]
