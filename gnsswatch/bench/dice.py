"""Seeded draws, as plain Python values."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

_T = TypeVar("_T")


class Dice:
    def __init__(self, name: str, seed: int) -> None:
        self._rng = np.random.default_rng([seed, *name.encode()])

    def between(self, low: float, high: float) -> float:
        return float(self._rng.uniform(low, high))

    def log_between(self, low: float, high: float) -> float:
        return math.exp(self.between(math.log(low), math.log(high)))

    def signed(self, low: float, high: float) -> float:
        return self.one_of(-1, 1) * self.between(low, high)

    def whole(self, least: int, most: int) -> int:
        return int(self._rng.integers(least, max(most, least) + 1))

    def chance(self, probability: float) -> bool:
        return self.between(0, 1) < probability

    def one_of(self, *choices: _T) -> _T:
        return choices[self.whole(0, len(choices) - 1)]

    def some_of(self, prns: Sequence[int], least: int, most: int) -> tuple[int, ...]:
        return tuple(sorted(self._rng.permutation(prns)[: self.whole(least, most)].tolist()))
