from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from ims.errors import ImsError
from ims.generation import caller
from ims.generation.caller import Caller
from ims.generation.client import Client, Reply, Request, TransientError, UnreachableError
from ims.generation.ledger import Budget, Ending, Ledger, SpentError
from ims.generation.models import Model
from tests.generation.stand_in import Raw, failure

REQUEST = Request(prompt="Hello", max_tokens=200, seed=1)


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(caller, "_FIRST_WAIT", 0.001)
    with closing(Client(server.url, "", timeout=30)) as client:
        yield client


def caller_for(client, ledger):
    return Caller(Model(name="stand-in", client=client, concurrency=1), ledger)


@pytest.mark.parametrize(
    "lost", [Raw(body=b"garbage"), Raw(body=b"{", headers={"Content-Length": 9}), failure(504)]
)
def test_replies_that_are_lost_on_the_way_count_against_the_tokens(server, client, lost):
    server.script, ledger = [lost], Ledger(Budget(tokens=1000))
    with pytest.raises(SpentError):
        caller_for(client, ledger).ask(REQUEST)
    assert ledger.ending is Ending.TOKENS
    assert 0 < sum(each["max_tokens"] for each in server.requests) < ledger.tally.tokens <= 1000


def test_requests_that_are_turned_away_cost_no_tokens(server, client):
    server.script, ledger = [*[failure(429), failure(500)] * 3, "Hi"], Ledger(Budget(tokens=300))
    assert caller_for(client, ledger).ask(REQUEST).text == "Hi"
    assert ledger.tally.tokens == 100


@pytest.mark.parametrize(("hours_gone", "is_waited_for"), [(0, True), (1, False)])
def test_a_restart_after_a_long_bad_spell_is_waited_for_but_not_for_ever(
    client, monkeypatch, hours_gone, is_waited_for
):
    asker = caller_for(client, Ledger(Budget(seconds=8 * 3600)))
    asker.ask(REQUEST)
    faults = [(1, TransientError), (1, UnreachableError), (hours_gone, UnreachableError)]
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(caller, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def ask(*_):
        if not faults:
            return Reply(text="Back")
        hours, fault = faults.pop(0)
        clock.now += 3600 * hours
        raise fault("down")

    monkeypatch.setattr(client, "ask", ask)
    with nullcontext() if is_waited_for else pytest.raises(ImsError, match="no model server"):
        assert asker.ask(REQUEST).text == "Back"
