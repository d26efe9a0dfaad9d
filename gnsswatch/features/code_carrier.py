"""Code against carrier, which a frequency-locked push parts.

So does a tuner's offset, on all satellites alike, which is the baseline. A tuner that drifts does it
smoothly, and by moving the carrier. So the start of a push is a kink, on top of a parabola, that shows
both in code less carrier and in the code itself.
"""

import functools
import math

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import EPOCH_S, L1_WAVELENGTH_M
from gnsswatch.core.jit import step
from gnsswatch.features.channel_residuals import CALM_LEARNING_EPOCHS, CALM_SKY_WALK_M, may_learn
from gnsswatch.features.ordering import insert, median

_SETTLED_EPOCHS = 100
_LEAST_CN0_DBHZ = 29.0
_HELD_EPOCHS, _MOST_HELD_SIGMAS = 1000, 6.0
_RATE_EPOCHS = 50
_WALK_EPOCHS = 500
_TUNER_READY_EPOCHS = 150
_EPOCHS_PER_POINT = 20
_POINTS = 60
_KINK_AGES = (4, 9, 16, 28)  # in points
_RATE_POINTS = 10
_POINTS_PER_INDEPENDENT = 2.5
_NOISE_M2_AT_UNIT_SNR, _NOISE_FLOOR_M = 600.0, 0.5
_WALK_M2_AT_UNIT_SNR, _WALK_FLOOR_M = 400.0, 1.5
_WALK_M_PER_SIGMA = 2.5
_CHANCE_KINK_SIGMAS = 0.8
_DRIFT_MPS_PER_SIGMA = 15.0  # as the code loop narrows, its lag behind a drifting tuner has a kink too

TUNER_STATE = np.dtype(
    [
        *[(name, "i8") for name in ("epochs", "wary_epochs")],
        *[(name, "f8") for name in ("rate_mps", "shared_rate_mps", "held_kink_sigmas", "held_agreed_sigmas")],
    ]
)
CODE_FIELDS = [
    ("parted_m", "f8"),
    ("rate_epochs", "i8"),
    ("rate_mps", "f8"),
    ("walk_m", "f8"),
    ("lone_walk_m", "f8"),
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
def follow_code(state: Record, tuner: Record, row: Record, is_sound: bool, weights: Floats) -> None:
    """Call for every epoch of a lock, judged or not."""
    parted_m = row.code_range_m - L1_WAVELENGTH_M * row.CP
    step_m, state.parted_m = parted_m - state.parted_m, parted_m
    if row.lock_epochs < _SETTLED_EPOCHS or not is_sound or row.CN0 < _LEAST_CN0_DBHZ or math.isnan(parted_m):
        state.points, state.rate_epochs, state.kink_sigmas = 0, 0, math.nan
        state.walk_m -= state.walk_m / _RATE_EPOCHS
        state.lone_walk_m -= state.lone_walk_m / _RATE_EPOCHS
        return
    if state.points:
        state.rate_epochs += 1
        state.rate_mps += (step_m / EPOCH_S - state.rate_mps) / min(state.rate_epochs, _RATE_EPOCHS)
        if tuner.epochs >= _TUNER_READY_EPOCHS:
            state.walk_m += step_m - tuner.rate_mps * EPOCH_S - state.walk_m / _WALK_EPOCHS
        if state.rate_epochs >= _RATE_EPOCHS and math.isfinite(tuner.shared_rate_mps):
            lone_m = (state.rate_mps - tuner.shared_rate_mps) * EPOCH_S
            state.lone_walk_m += lone_m - state.lone_walk_m / _WALK_EPOCHS
    if row.lock_epochs % _EPOCHS_PER_POINT == 0:
        _add_point(state, row, weights)


@step
def _add_point(state: Record, row: Record, weights: Floats) -> None:
    code_m, parted_m = state.code_points_m, state.parted_points_m
    for age in range(_POINTS - 1, 0, -1):
        code_m[age], parted_m[age] = code_m[age - 1], parted_m[age - 1]
    code_m[0], parted_m[0] = row.code_range_m, state.parted_m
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
def learn_tuner(tuner: Record, states: Records, rows: Records, sky: Record, room: Floats) -> None:
    count = 0
    for row in rows:
        if row.PRN and states[row.PRN - 1].rate_epochs >= _RATE_EPOCHS:
            count = insert(room, count, states[row.PRN - 1].rate_mps)
    rate_mps = tuner.shared_rate_mps = median(room, count)
    if not math.isnan(rate_mps) and may_learn(tuner, not sky.sky_code_carrier_walk_m > CALM_SKY_WALK_M):
        tuner.epochs += 1
        tuner.rate_mps += (rate_mps - tuner.rate_mps) / min(tuner.epochs, CALM_LEARNING_EPOCHS)


@step
def _push_sigmas(tuner: Record, walk_m: float) -> float:
    """A walk counts as far as a kink has shown that it is no drift."""
    return float(min(max(tuner.held_kink_sigmas - _CHANCE_KINK_SIGMAS, 0.0), walk_m / _WALK_M_PER_SIGMA))


@step
def _held(held_sigmas: float, sigmas: float) -> float:
    held_sigmas *= 1 - 1 / _HELD_EPOCHS
    return min(sigmas, _MOST_HELD_SIGMAS) if sigmas > held_sigmas else held_sigmas


@step
def hold_kink(tuner: Record, sky: Record) -> None:
    """A kink passes out of the window while the push goes on."""
    if sky.sky_range_rate_error_mps > 0:
        drift_sigmas = sky.sky_range_rate_error_mps / _DRIFT_MPS_PER_SIGMA
        sky.sky_code_kink_sigmas -= min(drift_sigmas, sky.sky_code_kink_sigmas)
        sky.sky_agreed_code_kink_sigmas -= min(drift_sigmas, sky.sky_agreed_code_kink_sigmas)
    tuner.held_kink_sigmas = _held(tuner.held_kink_sigmas, sky.sky_code_kink_sigmas)
    tuner.held_agreed_sigmas = _held(tuner.held_agreed_sigmas, sky.sky_agreed_code_kink_sigmas)
    sky.sky_held_kink_sigmas = tuner.held_kink_sigmas
    sky.sky_held_agreed_kink_sigmas = tuner.held_agreed_sigmas
    if not math.isnan(sky.sky_code_carrier_walk_m):
        sky.sky_push_sigmas = _push_sigmas(tuner, sky.sky_code_carrier_walk_m)


@step
def write_code_carrier(state: Record, tuner: Record, out: Record) -> None:
    """The kink and the divergence are left with their signs, and with what all satellites share."""
    if tuner.epochs >= _TUNER_READY_EPOCHS and state.rate_epochs >= _RATE_EPOCHS:
        out.range_rate_error_mps = abs(state.rate_mps - tuner.rate_mps)
        out.code_carrier_walk_m = abs(state.walk_m)
        out.push_sigmas = _push_sigmas(tuner, out.code_carrier_walk_m)
    if state.rate_epochs >= _RATE_EPOCHS:
        sigma_m = math.sqrt(_WALK_M2_AT_UNIT_SNR / state.snr + _WALK_FLOOR_M**2)
        out.lone_walk_sigmas = abs(state.lone_walk_m) / sigma_m
    out.code_kink_sigmas = state.kink_sigmas
    if state.points > _RATE_POINTS:
        parted_m = state.parted_points_m[0] - state.parted_points_m[_RATE_POINTS]
        out.lone_divergence_mps = parted_m / (_RATE_POINTS * _EPOCHS_PER_POINT * EPOCH_S)
