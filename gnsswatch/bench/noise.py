"""Gaussian noise that depends only on a key and the sample's number.

A hash of the two gives a radius and an angle (Box and Muller). The logarithm and the sine are series,
because numba's own do not vectorise.
"""

import math

import numpy as np

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.jit import kernel, step, vector_step

_RUN_SAMPLES = 2048  # they stay in the first cache between the two passes
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_ONE, _TWO = np.float32(1), np.float32(2)
_LOG_SERIES = tuple(np.float32(2 / power) for power in (7, 5, 3, 1))
_COSINE_SERIES = tuple(np.float32((-1) ** n / math.factorial(2 * n)) for n in (5, 4, 3, 2, 1, 0))
_SINE_SERIES = tuple(np.float32((-1) ** n / math.factorial(2 * n + 1)) for n in (4, 3, 2, 1, 0))


@vector_step
def _series(terms: tuple[np.float32, ...], x: np.float32) -> np.float32:
    total = np.float32(0)
    for term in terms:
        total = total * x + term
    return total


@vector_step
def _log(x: np.float32) -> np.float32:
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    near_one = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    ratio = (near_one - _ONE) / (near_one + _ONE)
    return np.float32(np.int32(exponent)) * np.float32(math.log(2)) + ratio * _series(
        _LOG_SERIES, ratio * ratio
    )


@step
def _fill_uniform(first: np.uint64, i: Floats32, q: Floats32) -> None:
    """`i` from 0 to 2**31, and `q` from minus to plus that."""
    for n in range(i.size):
        bits = (first + np.uint64(n)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        i[n] = np.int32(bits >> np.uint64(33) | np.uint64(1))
        q[n] = np.int32(bits ^ bits >> np.uint64(32))


@vector_step
def _make_gaussian(sigma: np.float32, i: Floats32, q: Floats32) -> None:
    for n in range(i.size):
        radius = sigma * np.sqrt(np.abs(_TWO * _log(i[n] * np.float32(2.0**-31))))
        half_rad = q[n] * np.float32(math.pi / 2**32)
        cos = _series(_COSINE_SERIES, half_rad * half_rad)
        sin = half_rad * _series(_SINE_SERIES, half_rad * half_rad)
        i[n], q[n] = radius * (cos * cos - sin * sin), radius * _TWO * cos * sin


@kernel
def fill_noise(key: np.uint64, first_sample: int, sigma: float, i: Floats32, q: Floats32) -> None:
    for start in range(0, i.size, _RUN_SAMPLES):
        run_i, run_q = i[start : start + _RUN_SAMPLES], q[start : start + _RUN_SAMPLES]
        _fill_uniform(key + np.uint64(first_sample + start), run_i, run_q)
        _make_gaussian(np.float32(sigma), run_i, run_q)
