"""Remembers what has led to something new, in order to choose it more often."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


class Yields:
    """Wins for each try. What is untried is taken to win once in `patience` tries."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._tries: Counter[Hashable] = Counter()
        self._wins: Counter[Hashable] = Counter()

    def tried(self, choice: Hashable, times: int = 1) -> None:
        self._tries[choice] += times

    def won(self, choice: Hashable) -> None:
        self._wins[choice] += 1

    def forget(self, choice: Hashable) -> None:
        del self._tries[choice], self._wins[choice]

    def rate(self, choice: Hashable) -> float:
        return (self._wins[choice] + 1) / (self._tries[choice] + self._patience)

    def pick(self, choices: Sequence[T], rng: random.Random) -> T:
        """The best of a few, which costs the same however many there are."""
        return max(rng.choices(choices, k=3), key=self.rate)
