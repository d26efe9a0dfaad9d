"""Medians of a few values, inside a kernel and without allocating."""

import math

from gnsswatch.core.arrays import Floats
from gnsswatch.core.jit import step

MIN_VALUES = 3


@step
def insert(ordered: Floats, count: int, value: float) -> int:
    """Keeps the first `count` values in order, and returns the new count. NaN is left out."""
    if math.isnan(value):
        return count
    place = count
    while place and ordered[place - 1] > value:
        ordered[place] = ordered[place - 1]
        place -= 1
    ordered[place] = value
    return count + 1


@step
def median(ordered: Floats, count: int) -> float:
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count >= MIN_VALUES else math.nan
