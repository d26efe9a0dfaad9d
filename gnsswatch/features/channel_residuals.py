"""One satellite's `field` residuals: smoothed measurements, set against that satellite's own baseline.

The smoothing starts afresh with each lock. The baseline outlives a lock, so that an attacker gains
nothing by breaking one.
"""

import math

from gnsswatch.core.arrays import Record
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.jit import step
from gnsswatch.core.records import PROMPT

BASELINE_READY_EPOCHS = 75
BASELINE_LIFE_S = 300.0

_SMOOTH_EPOCHS = 20
CALM_LEARNING_EPOCHS = 1500
# A baseline that never moved again would soon mistake the satellite's own path for an attack.
_FROZEN_EPOCHS = 3000
_SHARED_LEARNING_EPOCHS = 60_000
_OWN_FALL_DB_S, _SHARED_FALL_DB_S = 1 / 60, 0.05 / 60
_CALM_SKY_LEVEL_DB = 0.3
_CALM_SKY_SIGMAS = 3.5
CALM_SKY_WALK_M = 8.0
_CALM_LEVEL_DB = 1.0
_CALM_SHAPE_SIGMAS = 5.0
_SHAPE_FLOOR = 0.004  # what cross-correlation and the sample grid do to a clean peak
# The code loop levels the nearest pair of taps, unless it lags a drifting tuner. That blurs the shape.
_LAG_EPOCHS, _SHAPE_PER_LAG = 400, 0.35

# For each pair of taps: their difference and their sum in phase with prompt, and their difference across it.
ASYMMETRY, WIDTH, QUADRATURE = range(3)
SHAPE = (3, PROMPT)

BASELINE_FIELDS = [
    ("epochs", "i8"),
    ("snr", "f8"),
    ("amplitude", "f8"),
    ("ripple", "f8"),
    ("quadrature_snr", "f8"),
    ("shape_snr", "f8", SHAPE),
    ("lag", "f8"),
    ("quick_level_db", "f8"),
    ("seen_at_s", "f8"),
    ("base_epochs", "i8"),
    ("base_level_db", "f8"),
    ("base_jitter_db", "f8"),
    ("base_shape", "f8", SHAPE),
    ("wary_epochs", "i8"),
]


@step
def level_db(snr: float) -> float:
    """Signal over noise in one epoch, from their sum over the noise. It bottoms out at 17 dB-Hz."""
    return 10 * math.log10(max(snr - 1, 1.0))


@step
def _jitter_db(state: Record) -> float:
    return 10 * math.log10(2 * state.quadrature_snr + 0.1)


@step
def smooth(state: Record, row: Record) -> None:
    state.epochs += 1
    weight = 1 / min(state.epochs, _SMOOTH_EPOCHS)
    snr = row.PC**2 / row.noise_floor
    amplitude = math.sqrt(snr)
    # Noise alone gives the amplitude a variance of one half.
    ripple = (amplitude - state.amplitude) ** 2 / (0.5 + 1e-4 * snr) if state.epochs > 1 else 1.0
    state.ripple += (min(ripple, 100.0) - state.ripple) * weight
    state.amplitude += (amplitude - state.amplitude) * weight
    state.snr += (snr - state.snr) * weight
    state.quadrature_snr += (row.PQP**2 / row.noise_floor - state.quadrature_snr) * weight
    against_prompt = row.taps[PROMPT].conjugate() * (1 / row.noise_floor)
    shape = state.shape_snr
    for pair in range(PROMPT):
        early, late = (
            row.taps[PROMPT - 1 - pair] * against_prompt,
            row.taps[PROMPT + 1 + pair] * against_prompt,
        )
        shape[ASYMMETRY, pair] += ((late - early).real - shape[ASYMMETRY, pair]) * weight
        shape[WIDTH, pair] += ((late + early).real - shape[WIDTH, pair]) * weight
        shape[QUADRATURE, pair] += ((late - early).imag - shape[QUADRATURE, pair]) * weight
    state.lag += (shape[ASYMMETRY, 0] / state.snr - state.lag) / min(state.epochs, _LAG_EPOCHS)


@step
def has_baseline(state: Record) -> bool:
    return bool(state.base_epochs >= BASELINE_READY_EPOCHS)


@step
def shape_sigma(state: Record, epochs: int) -> float:
    """The noise of a pair of taps over prompt, when this many epochs are set against the baseline."""
    base_snr = 10 ** (state.base_level_db / 10) * min(state.base_epochs, CALM_LEARNING_EPOCHS)
    floor = _SHAPE_FLOOR**2 + (_SHAPE_PER_LAG * state.lag) ** 2
    return math.sqrt(1 / (state.snr * min(state.epochs, epochs)) + 1 / base_snr + floor)


@step
def _largest_change(state: Record, kind: int) -> float:
    """The pair of taps that has moved most from its baseline."""
    largest = 0.0
    for pair in range(PROMPT):
        change = state.shape_snr[kind, pair] / state.snr - state.base_shape[kind, pair]
        largest = change if abs(change) > abs(largest) else largest
    return largest


@step
def write_residuals(state: Record, row: Record, out: Record) -> None:
    out.cn0_dbhz = row.CN0
    out.ripple_db = 10 * math.log10(state.ripple + 0.1)
    if has_baseline(state):
        sigma = shape_sigma(state, 2 * _SMOOTH_EPOCHS)
        out.level_change_db = level_db(state.snr) - state.base_level_db
        out.phase_jitter_change_db = _jitter_db(state) - state.base_jitter_db
        if math.isnan(row.EC):
            return
        out.asymmetry_sigmas = abs(_largest_change(state, ASYMMETRY)) / sigma
        out.width_sigmas = _largest_change(state, WIDTH) / sigma
        out.quadrature_sigmas = abs(_largest_change(state, QUADRATURE)) / sigma
        out.distortion_sigmas = max(out.asymmetry_sigmas, abs(out.width_sigmas), out.quadrature_sigmas)


@step
def is_calm_sky(sky: Record) -> bool:
    return not (
        abs(sky.sky_level_change_db) > _CALM_SKY_LEVEL_DB
        or sky.sky_distortion_sigmas > _CALM_SKY_SIGMAS
        or sky.sky_code_carrier_walk_m > CALM_SKY_WALK_M
    )


@step
def _level_move_db(state: Record, residuals: Record, weight: float, is_calm: bool) -> float:
    """Without calm, a change that all satellites share is hardly learnt: a rise may be a takeover.

    Nor is a fall learnt quickly, or the end of a long blockage would look like one.
    """
    change_db: float = level_db(state.snr) - state.base_level_db
    if is_calm:
        return change_db * weight
    shared_db: float = 0.0 if math.isnan(residuals.sky_level_change_db) else residuals.sky_level_change_db
    own_db = max((change_db - shared_db) * weight, -_OWN_FALL_DB_S * EPOCH_S)
    return own_db + max(shared_db / _SHARED_LEARNING_EPOCHS, -_SHARED_FALL_DB_S * EPOCH_S)


@step
def may_learn(state: Record, is_calm: bool) -> bool:
    """Call once an epoch. A baseline is frozen for the first minute without calm."""
    state.wary_epochs = (
        max(state.wary_epochs - 1, 0) if is_calm else min(state.wary_epochs + 1, 2 * _FROZEN_EPOCHS)
    )
    return bool(is_calm or state.wary_epochs > _FROZEN_EPOCHS)


@step
def learn(state: Record, residuals: Record) -> None:
    """Move the baseline, unless the residuals have grown. The model has no say in this."""
    if state.epochs < _SMOOTH_EPOCHS // 2:
        return
    has_grown = (
        abs(residuals.level_change_db) > _CALM_LEVEL_DB or residuals.distortion_sigmas > _CALM_SHAPE_SIGMAS
    )
    is_calm = not has_baseline(state) or (is_calm_sky(residuals) and not has_grown)
    if may_learn(state, is_calm):
        state.base_epochs += 1
        weight = 1 / min(state.base_epochs, CALM_LEARNING_EPOCHS) if is_calm else 1 / CALM_LEARNING_EPOCHS
        state.base_level_db += _level_move_db(state, residuals, weight, is_calm)
        state.base_jitter_db += (_jitter_db(state) - state.base_jitter_db) * weight
        for kind in range(SHAPE[0]):
            for pair in range(SHAPE[1]):
                change = state.shape_snr[kind, pair] / state.snr - state.base_shape[kind, pair]
                state.base_shape[kind, pair] += change * weight
