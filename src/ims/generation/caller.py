"""Asks the model within the token budget, and outlasts a server's bad spells."""

import random
import time
from collections import deque
from dataclasses import replace
from functools import partial

from ims.errors import ImsError
from ims.generation.client import (
    LostReplyError,
    Reply,
    Request,
    RequestRefusedError,
    TransientError,
    UnreachableError,
    estimate_tokens,
)
from ims.generation.ledger import Ledger
from ims.generation.models import Model
from ims.values import Source

_FIRST_WAIT = 0.5  # seconds, doubled after each failure
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 600.0
_RESTART_PATIENCE = 120.0  # for a server that has answered and is now gone
_PATIENCE = 600.0  # for any other trouble, when no time budget would end it
_SHORTEST_REPLY = 64  # tokens
_USELESS_STREAK = 20  # replies
_USELESS_LIMIT = 100


class Caller:
    """Thread-safe."""

    def __init__(self, model: Model, ledger: Ledger) -> None:
        self._model = model
        self._ledger = ledger
        self._failing_since: float | None = None
        self._gone_since: float | None = None
        self._useless = 0
        self._recent: deque[int] = deque(maxlen=1000)

    def ask(self, request: Request) -> Reply:
        wait = _FIRST_WAIT
        while True:
            try:
                return self._ask_once(request)
            except TransientError as trouble:
                self._ledger.tally.trouble = str(trouble)
                self._give_up_if_hopeless(trouble, wait)
                asked = min(trouble.retry_after, _LONGEST_RETRY_AFTER)
                self._ledger.pause(max(wait * random.uniform(0.75, 1.25), asked))
                if isinstance(trouble, RequestRefusedError) and self._ledger.tally.model_calls:
                    return Reply(text="")  # others work, so the fault is in this prompt
            wait = min(2 * wait, _LONGEST_WAIT)

    def pace(self, program: Source | None) -> None:
        """Slow down while replies arrive in good order but hold nothing new."""
        with self._ledger.lock:
            is_new = program is not None and hash(program) not in self._recent
            self._useless = 0 if is_new else self._useless + 1
            self._recent.append(hash(program))
        if (excess := self._useless - _USELESS_STREAK) > 0:
            self._ledger.tally.trouble = f"its last {self._useless} replies held no new program"
            if self._useless > _USELESS_LIMIT and self._ledger.budget.seconds is None:
                raise self.failure()
            self._ledger.pause(min(0.1 * excess, _LONGEST_WAIT))

    def _ask_once(self, request: Request) -> Reply:
        client, name = self._model.client, self._model.name
        prompt = estimate_tokens(request.prompt)
        least = prompt + min(request.max_tokens, _SHORTEST_REPLY)
        with self._ledger.holding_tokens(least, prompt + request.max_tokens) as granted:
            affordable = replace(request, max_tokens=granted - prompt)
            try:
                reply = self._ledger.await_or_abandon(partial(client.ask, name, affordable))
            except LostReplyError:
                if self._ledger.budget.tokens is not None:
                    self._charge(prompt, affordable.max_tokens)
                raise
            self._charge(reply.prompt_tokens, reply.reply_tokens)
        with self._ledger.lock:
            self._ledger.tally.model_calls += 1
            self._ledger.tally.trouble = ""
            self._failing_since = self._gone_since = None
        return reply

    def _charge(self, prompt_tokens: int, reply_tokens: int) -> None:
        with self._ledger.lock:
            self._ledger.tally.prompt_tokens += prompt_tokens
            self._ledger.tally.reply_tokens += reply_tokens

    def _give_up_if_hopeless(self, trouble: TransientError, wait: float) -> None:
        now, is_gone = time.monotonic(), isinstance(trouble, UnreachableError)
        with self._ledger.lock:
            failing_since = self._failing_since = self._failing_since or now
            # Apart, since a server is most often restarted after a long bad spell.
            gone_since = self._gone_since = (self._gone_since or now) if is_gone else None
        never_worked = not self._ledger.tally.model_calls and wait > 2 * _FIRST_WAIT
        if gone_since:
            if self._model.embedded:
                raise ImsError(
                    "the embedded model's server has died.",
                    "It may have run out of memory. Run again, perhaps with a lower --concurrency.",
                )
            if never_worked or now - gone_since > _RESTART_PATIENCE:
                raise self._model.client.unreachable()
        refuses_all = never_worked and isinstance(trouble, RequestRefusedError)
        is_endless = self._ledger.budget.seconds is None and now - failing_since > _PATIENCE
        if refuses_all or is_endless:
            raise self.failure()

    def failure(self) -> ImsError:
        trouble = self._ledger.tally.trouble or "none came in the time given"
        return ImsError(
            f"{self._model.name} at {self._model.client.address} gives no usable reply: {trouble}.",
            "See the server's log, and check --model and --base-url.",
        )
