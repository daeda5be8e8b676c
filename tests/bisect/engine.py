"""The real container engine, for the tests that need one."""

from contextlib import closing

import docker

from ims.execution.containers import LABEL, EngineError, connect
from tests.support import require

BASE_IMAGE = "debian:bookworm-slim"


def require_engine():
    try:
        with connect() as engine:
            ready = engine.has_image(BASE_IMAGE)
    except EngineError:
        ready = False
    require(ready, f"needs a container engine that has {BASE_IMAGE}")


def containers_of(pid):
    with closing(docker.from_env()) as client:
        return client.api.containers(all=True, filters={"label": f"{LABEL}={pid}"})
