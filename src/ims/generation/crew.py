"""The threads of a campaign, and the clock that ends them."""

import random
import threading
from collections.abc import Callable

from ims.execution.process import cancel_all
from ims.generation.ledger import Ending, Ledger, SpentError

Duty = Callable[[random.Random], None]

_TICK = 0.25  # seconds


class Crew:
    def __init__(self, ledger: Ledger, random_seed: int) -> None:
        self._ledger = ledger
        self._random_seed = random_seed
        self._duties: list[tuple[Duty, Callable[[], int], list[threading.Thread]]] = []

    def assign(self, duty: Duty, wanted: Callable[[], int]) -> None:
        """`wanted` is asked again and again, since workers can join a cluster at any time."""
        self._duties.append((duty, wanted, []))

    def work(self, watch: Callable[[Ledger], None]) -> None:
        ledger = self._ledger
        try:
            self._start_missing()
            while not ledger.stopped.is_set() and self._is_busy(_TICK):
                watch(ledger)
                if ledger.budget.seconds and ledger.elapsed >= ledger.budget.seconds:
                    ledger.stop(Ending.TIME)
                self._start_missing()
        except KeyboardInterrupt:
            ledger.stop(Ending.INTERRUPTED)
        finally:
            ledger.stop(ledger.ending or Ending.ERROR)
            while self._is_busy(0.02):
                cancel_all()
        watch(ledger)

    def _start_missing(self) -> None:
        for number, (duty, wanted, threads) in enumerate(self._duties):
            for place in range(len(threads), max(wanted(), 1)):
                rng = random.Random(f"{self._random_seed} {number} {place}")
                threads.append(threading.Thread(target=self._do, args=(duty, rng)))
                threads[-1].start()

    def _do(self, duty: Duty, rng: random.Random) -> None:
        try:
            duty(rng)
        except (SpentError, KeyboardInterrupt):
            pass
        except Exception as error:
            self._ledger.stop(Ending.ERROR, error)

    def _is_busy(self, patience: float) -> bool:
        """Whether any thread still runs after waiting a little for one."""
        alive = [each for _, _, threads in self._duties for each in threads if each.is_alive()]
        if alive:
            alive[0].join(patience)
        return bool(alive)
