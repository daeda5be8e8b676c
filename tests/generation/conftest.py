import pytest

from tests.generation.stand_in import StandIn


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(autouse=True)
def no_outside_service(monkeypatch):
    """So that a developer's own key and server are never used."""
    for name in ("IMS_API_KEY", "IMS_MODEL", "IMS_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
