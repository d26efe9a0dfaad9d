"""A stretch of conditioned samples, and the noise that a correlator would see in it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_PERIOD_S
from gnsswatch.core.jit import kernel, vector_step
from gnsswatch.core.packing import Packed, imaginary, real

SILENCE_POWER = 1e-24
"""Stands in for the noise of samples that are all zero, so that ratios stay finite."""

_NOISE_RUN = 512
_NOISE_STRIDE = 1861  # a prime, so that no pulse train stays between the runs


class Baseband(NamedTuple):
    """The samples from `begin` to `end` of a buffer. All positions count from the buffer's start."""

    iq: Packed
    rate_hz: float
    begin: int
    end: int

    @property
    def duration_s(self) -> float:
        return (self.end - self.begin) / self.rate_hz

    def first(self, duration_s: float) -> "Baseband":
        return self._replace(end=min(self.end, self.begin + round(duration_s * self.rate_hz)))

    def last(self, duration_s: float) -> "Baseband":
        return self._replace(begin=max(self.begin, self.end - round(duration_s * self.rate_hz)))

    def noise_power(self) -> float:
        return tap_noise_power(self.iq[self.begin : self.end], noise_weights(self.rate_hz))


@functools.cache
def noise_weights(rate_hz: float) -> Floats:
    """The replica's autocorrelation at whole samples, scaled for `tap_noise_power`."""
    chips_per_sample = CHIP_RATE_HZ / rate_hz
    lags = np.arange(math.ceil(1 / chips_per_sample) + 1)
    # The code's triangle, blurred twice by the one-sample window that the replica is averaged over.
    blur = np.linspace(-1, 1, 65)
    triangle = np.maximum(1 - np.abs(lags[:, None] + blur) * chips_per_sample, 0)
    weights: Floats = np.average(triangle, axis=1, weights=1 - np.abs(blur))
    weights[1:] *= 2
    return weights / (rate_hz * CODE_PERIOD_S)


@vector_step
def _dot(samples: Packed, others: Packed) -> float:
    total = np.float32(0)
    for n in range(others.size):
        total += real(samples[n]) * real(others[n]) + imaginary(samples[n]) * imaginary(others[n])
    return total  # type: ignore[return-value]


@kernel
def tap_noise_power(samples: Packed, weights: Floats) -> float:
    """The power that a tap with no signal collects in one code period, averaged over all codes.

    It follows from the samples' own autocorrelation, so it holds for any front-end filter. About a
    quarter of one epoch's samples give it to 0.05 dB.
    """
    total, count = 0.0, 0
    for start in range(0, samples.size - weights.size, _NOISE_STRIDE):
        length = min(_NOISE_RUN, samples.size - weights.size - start)
        for lag in range(weights.size):
            later = slice(start + lag, start + lag + length)
            total += weights[lag] * _dot(samples[start:], samples[later])
        count += length
    return max(total / count, SILENCE_POWER)
