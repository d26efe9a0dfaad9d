"""The Fourier transform, of one signal in each lane at once.

numpy takes several times as long for each of them.
"""

import threading

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats32, Integers
from gnsswatch.core.jit import step
from gnsswatch.core.lanes import (
    LANES,
    Lanes,
    add_power,
    aligned_zeros,
    load,
    load_row,
    spread,
    store_row,
    times_j,
)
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
POINT_OF_OUTPUT = np.argsort(OUTPUT_ORDER)
POINT_OF_LINE = np.argsort(-OUTPUT_ORDER % POINTS)
"""Where `transform` leaves each line of the usual spectrum, whose exponent is negative."""


class _Room(threading.local):
    """Kept from call to call: fresh pages would cost more than the arithmetic."""

    def __init__(self) -> None:
        self.points, self.power = aligned_zeros(POINTS * 2 * LANES), aligned_zeros(POINTS, LANES)
        self.products = aligned_zeros(POINTS * 2 * LANES)


ROOM = _Room()


@step
def get(points: Floats32, point: int) -> Lanes:
    return load_row(points, point * 2 * LANES)  # type: ignore[no-any-return]


@step
def put(points: Floats32, point: int, lanes: Lanes) -> None:
    store_row(points, point * 2 * LANES, lanes)


@step
def _four(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    even, odd, even_less, odd_less = a + c, b + d, a - c, times_j(b - d)
    return even + odd, even_less + odd_less, even - odd, even_less - odd_less


@step
def _split(points: Floats32, at: int, gap: int, root: int, four: tuple[Lanes, Lanes, Lanes, Lanes]) -> None:
    a, b, c, d = _four(*four)
    put(points, at, a)
    put(points, at + gap, b * _ROOTS[np.uintp(root)])
    put(points, at + 2 * gap, c * _ROOTS[np.uintp(2 * root)])
    put(points, at + 3 * gap, d * _ROOTS[np.uintp(3 * root)])


@step
def _every(points: Floats32, at: int, gap: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return get(points, at), get(points, at + gap), get(points, at + 2 * gap), get(points, at + 3 * gap)


@step
def _quarter(points: Floats32, first: int, size: int) -> None:
    """Turn a transform of this size into four of a quarter of it."""
    gap = size // 4
    for n in range(gap):
        _split(points, first + n, gap, n * (POINTS // size), _every(points, first + n, gap))


@step
def _eights(points: Floats32, first: int) -> None:
    """Turn a transform of `_CACHED_POINTS` into transforms of eight."""
    _quarter(points, first, _CACHED_POINTS)
    for at in range(first, first + _CACHED_POINTS, _CACHED_POINTS // 4):
        _quarter(points, at, _CACHED_POINTS // 4)


@step
def _eight(points: Floats32, at: int) -> tuple[Lanes, ...]:
    (a, b, c, d), (e, f, g, h) = _four(*_every(points, at, 2)), _four(*_every(points, at + 1, 2))
    diagonal = np.float32(0.5**0.5)
    f, g, h = (f + times_j(f)) * diagonal, times_j(g), (times_j(h) - h) * diagonal
    return a + e, a - e, b + f, b - f, c + g, c - g, d + h, d - h


@step
def transform(points: Floats32) -> None:
    """In place and unscaled: output k is the sum of input n times exp(2 pi j n k / count).

    There are 128, 512 or 2048 points.
    """
    size = count = points.size // (2 * LANES)
    while size > _CACHED_POINTS:
        for first in range(0, count, size):
            _quarter(points, first, size)
        size //= 4
    for first in range(0, count, _CACHED_POINTS):
        _eights(points, first)
        for at in range(first, first + _CACHED_POINTS, 8):
            outputs = _eight(points, at)
            for n in range(8):
                put(points, at + n, outputs[n])


@step
def _product(lanes: Floats32, shift: int, common: Complexes, n: int) -> Lanes:
    return load(lanes[0], lanes[1], (n - shift) & (POINTS - 1)) * common[np.uintp(n)]  # type: ignore[no-any-return]


@step
def add_product_power(
    lanes: Floats32, shift: int, common: Complexes, points: Floats32, power: Floats32
) -> None:
    """Add the power of a product's `transform`, with neither the product nor the outputs going to memory.

    Input n of lane k is `common[n]` times element `n - shift + k` of `lanes`, a real and an imaginary row.
    """
    gap = POINTS // 4
    for n in range(gap):
        a, b = _product(lanes, shift, common, n), _product(lanes, shift, common, n + gap)
        c, d = _product(lanes, shift, common, n + 2 * gap), _product(lanes, shift, common, n + 3 * gap)
        _split(points, n, gap, n, (a, b, c, d))
    for first in range(0, POINTS, _CACHED_POINTS):
        if first % gap == 0:
            _quarter(points, first, gap)
        _eights(points, first)
        for at in range(first, first + _CACHED_POINTS, 8):
            outputs = _eight(points, at)
            for n in range(8):
                add_power(power, (at + n) * LANES, outputs[n])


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
