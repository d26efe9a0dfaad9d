"""The Fourier transform, of one signal in each lane at once.

numpy takes several times as long for each of them.
"""

import threading

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats32, Integers
from gnsswatch.core.jit import step
from gnsswatch.core.lanes import LANES, Lanes, aligned_zeros, load, spread, store, times_j
from gnsswatch.core.phasors import phasor_lanes

POINTS = 2048

_ROOTS = np.exp(2j * np.pi * np.arange(POINTS) / POINTS).astype(np.complex64)
_CACHED_POINTS = 128  # so many stay in the first cache


def output_order(points: int) -> Integers:
    """Which output each point holds after `transform`."""
    if points == 2:
        return np.arange(2)
    return np.concatenate([4 * output_order(points // 4) + quarter for quarter in range(4)])


OUTPUT_ORDER = output_order(POINTS)
POINT_OF_LINE = np.argsort(-OUTPUT_ORDER % POINTS)
"""Where `transform` leaves each line of the usual spectrum, whose exponent is negative."""


class _Room(threading.local):
    """Kept from call to call: fresh pages would cost more than the arithmetic."""

    def __init__(self) -> None:
        self.points, self.power = aligned_zeros(POINTS * 2 * LANES), aligned_zeros(POINTS, LANES)


ROOM = _Room()


@step
def get(points: Floats32, point: int) -> Lanes:
    return load(points, points[LANES:], point * 2 * LANES)  # type: ignore[no-any-return]


@step
def put(points: Floats32, point: int, lanes: Lanes) -> None:
    store(points, points[LANES:], point * 2 * LANES, lanes)


@step
def _four(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    even, odd, even_less, odd_less = a + c, b + d, a - c, times_j(b - d)
    return even + odd, even_less + odd_less, even - odd, even_less - odd_less


@step
def _quarter(points: Floats32, first: int, end: int, size: int) -> None:
    """Turn each transform of this size into four of a quarter of it."""
    gap, pace = size // 4, POINTS // size
    for n in range(gap):
        root = np.uintp(n * pace)
        one, two, three = _ROOTS[root], _ROOTS[root + root], _ROOTS[root + root + root]
        for at in range(first + n, end, size):
            a, b, c, d = _four(
                get(points, at), get(points, at + gap), get(points, at + 2 * gap), get(points, at + 3 * gap)
            )
            put(points, at, a)
            put(points, at + gap, b * one)
            put(points, at + 2 * gap, c * two)
            put(points, at + 3 * gap, d * three)


@step
def _eight(points: Floats32, at: int) -> None:
    even = _four(get(points, at), get(points, at + 2), get(points, at + 4), get(points, at + 6))
    odd = _four(get(points, at + 1), get(points, at + 3), get(points, at + 5), get(points, at + 7))
    diagonal = np.float32(0.5**0.5)
    turned = (
        odd[0],
        (odd[1] + times_j(odd[1])) * diagonal,
        times_j(odd[2]),
        (times_j(odd[3]) - odd[3]) * diagonal,
    )
    for n in range(4):
        put(points, at + 2 * n, even[n] + turned[n])
        put(points, at + 2 * n + 1, even[n] - turned[n])


@step
def transform(points: Floats32) -> None:
    """In place and unscaled: output k is the sum of input n times exp(2 pi j n k / count).

    There are 128, 512 or 2048 points.
    """
    size = count = points.size // (2 * LANES)
    while size > _CACHED_POINTS:
        for first in range(0, count, size):
            _quarter(points, first, first + size, size)
        size //= 4
    for first in range(0, count, _CACHED_POINTS):
        size = _CACHED_POINTS
        while size > 8:
            _quarter(points, first, first + _CACHED_POINTS, size)
            size //= 4
        for at in range(first, first + _CACHED_POINTS, 8):
            _eight(points, at)


@step
def fold(rows: Complexes, first_bin: int, bins: int, points: Floats32) -> None:
    """Sum consecutive rows of `POINTS` samples, after moving lane n down by (first_bin + n) / bins lines."""
    by_row = phasor_lanes(-first_bin / bins, -1 / bins, points)
    by_point = phasor_lanes(-first_bin / bins / POINTS, -1 / bins / POINTS, points)
    turn = spread(1 + 0j)
    for point in range(POINTS):
        total = spread(0j)
        for row in range(len(rows) - 1, -1, -1):
            total = total * by_row + spread(rows[np.uintp(row), point])
        put(points, point, total * turn)
        turn *= by_point
