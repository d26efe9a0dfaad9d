"""The start of a push that moves the code and leaves the carrier.

A tuner that drifts also parts code from carrier, but smoothly, and by moving the carrier. So this looks
for a kink, on top of a parabola, that shows both in code less carrier and in the code itself.
"""

import functools
import math

import numpy as np

from gnsswatch.core.arrays import Floats, Record
from gnsswatch.core.constants import EPOCH_S, L1_WAVELENGTH_M
from gnsswatch.core.jit import step
from gnsswatch.features.channel_residuals import CODE_SETTLED_EPOCHS

_EPOCHS_PER_POINT = 20
_POINTS = 60
_KINK_AGES = (4, 9, 16, 28)  # in points
_RATE_POINTS = 10
_POINTS_PER_INDEPENDENT = 2.5
_NOISE_M2_AT_UNIT_SNR, _NOISE_FLOOR_M = 600.0, 0.5

KINK_FIELDS = [
    ("points", "i8"),
    ("code_points_m", "f8", (_POINTS,)),
    ("parted_points_m", "f8", (_POINTS,)),
    ("kink_sigmas", "f8"),
]


@functools.cache
def kink_weights() -> Floats:
    """By the count of points, the kink's age and the point, newest first. Unit noise gives unit output."""
    weights = np.zeros((_POINTS + 1, len(_KINK_AGES), _POINTS))
    for count in range(2 * _KINK_AGES[0], _POINTS + 1):
        ages = np.arange(count)
        parabolas = np.linalg.qr(np.vander(ages, 3))[0]
        kinks = np.maximum(np.array([age for age in _KINK_AGES if 2 * age <= count])[:, None] - ages, 0)
        unexplained = kinks - kinks @ parabolas @ parabolas.T
        weights[count, : len(kinks), :count] = unexplained / np.linalg.norm(unexplained, axis=1)[:, None]
    return weights / math.sqrt(_POINTS_PER_INDEPENDENT)


@step
def follow_code(state: Record, row: Record, weights: Floats) -> None:
    """Call for every epoch of a lock, judged or not."""
    if row.lock_epochs < CODE_SETTLED_EPOCHS or not row.locked:
        state.points, state.kink_sigmas = 0, math.nan
        return
    if row.lock_epochs % _EPOCHS_PER_POINT:
        return
    code_m, parted_m = state.code_points_m, state.parted_points_m
    for age in range(_POINTS - 1, 0, -1):
        code_m[age], parted_m[age] = code_m[age - 1], parted_m[age - 1]
    code_m[0], parted_m[0] = row.code_range_m, row.code_range_m - L1_WAVELENGTH_M * row.CP
    state.points = min(state.points + 1, _POINTS)
    largest_m = 0.0
    for kink in range(len(_KINK_AGES)):
        in_code_m = in_parted_m = 0.0
        for age in range(state.points):
            in_code_m += weights[state.points, kink, age] * code_m[age]
            in_parted_m += weights[state.points, kink, age] * parted_m[age]
        both_m = math.copysign(min(abs(in_code_m), abs(in_parted_m)), in_parted_m)
        largest_m = both_m if abs(both_m) > abs(largest_m) else largest_m
    if largest_m:
        state.kink_sigmas = largest_m / math.sqrt(_NOISE_M2_AT_UNIT_SNR / state.snr + _NOISE_FLOOR_M**2)


@step
def write_code_kink(state: Record, out: Record) -> None:
    """Both are left with their signs, and with what all satellites share."""
    out.code_kink_sigmas = state.kink_sigmas
    if state.points > _RATE_POINTS:
        parted_m = state.parted_points_m[0] - state.parted_points_m[_RATE_POINTS]
        out.lone_divergence_mps = parted_m / (_RATE_POINTS * _EPOCHS_PER_POINT * EPOCH_S)
