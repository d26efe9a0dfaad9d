"""One satellite's `field` residuals: smoothed measurements, set against that satellite's own baseline.

The smoothing starts afresh with each lock. The baseline outlives a lock, so that an attacker gains
nothing by breaking one.
"""

import math

import numpy as np

from gnsswatch.core.arrays import Record
from gnsswatch.core.constants import EPOCH_S, L1_WAVELENGTH_M
from gnsswatch.core.jit import step
from gnsswatch.core.records import PROMPT

BASELINE_READY_EPOCHS = 75
BASELINE_LIFE_S = 300.0

_SMOOTH_EPOCHS = 20
_RATE_SMOOTH_EPOCHS = 50
_WALK_EPOCHS = 500
_CODE_SETTLED_EPOCHS = 100
_QUICK_LEARNING_EPOCHS = 150
_CALM_LEARNING_EPOCHS = 1500
# A baseline that never moved again would, within the hour, mistake the satellite's own path for an attack.
_WARY_LEARNING_EPOCHS = 60_000
_CALM_LEVEL_DB = 1.0
_CALM_SHAPE_SIGMAS = 5.0
_SHAPE_FLOOR = 0.004  # what cross-correlation and the sample grid do to a clean peak

# For each pair of taps: their difference and their sum in phase with prompt, and their difference across it.
_ASYMMETRY, _WIDTH, _QUADRATURE = range(3)
_SHAPE = (3, PROMPT)

CHANNEL_STATE = np.dtype(
    [
        ("epochs", "i8"),
        ("snr", "f8"),
        ("amplitude", "f8"),
        ("ripple", "f8"),
        ("quadrature_snr", "f8"),
        ("shape_snr", "f8", _SHAPE),
        ("code_less_carrier_m", "f8"),
        ("rate_epochs", "i8"),
        ("rate_mps", "f8"),
        ("walk_m", "f8"),
        ("quick_level_db", "f8"),
        ("seen_at_s", "f8"),
        ("base_epochs", "i8"),
        ("base_level_db", "f8"),
        ("base_jitter_db", "f8"),
        ("base_shape", "f8", _SHAPE),
        ("base_rate_epochs", "i8"),
        ("base_rate_mps", "f8"),
    ]
)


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
        shape[_ASYMMETRY, pair] += ((late - early).real - shape[_ASYMMETRY, pair]) * weight
        shape[_WIDTH, pair] += ((late + early).real - shape[_WIDTH, pair]) * weight
        shape[_QUADRATURE, pair] += ((late - early).imag - shape[_QUADRATURE, pair]) * weight

    code_less_carrier_m = row.code_range_m - L1_WAVELENGTH_M * row.CP
    if row.lock_epochs > _CODE_SETTLED_EPOCHS and not math.isnan(state.code_less_carrier_m):
        step_m = code_less_carrier_m - state.code_less_carrier_m
        state.rate_epochs += 1
        state.rate_mps += (step_m / EPOCH_S - state.rate_mps) / min(state.rate_epochs, _RATE_SMOOTH_EPOCHS)
        if state.base_rate_epochs >= _QUICK_LEARNING_EPOCHS:
            state.walk_m += step_m - state.base_rate_mps * EPOCH_S - state.walk_m / _WALK_EPOCHS
    state.code_less_carrier_m = code_less_carrier_m


@step
def _shape_sigmas(state: Record, kind: int) -> float:
    """The pair of taps that has moved most from its baseline, in units of its noise."""
    epochs = min(state.epochs, 2 * _SMOOTH_EPOCHS)
    base_snr = 10 ** (state.base_level_db / 10) * min(state.base_epochs, _CALM_LEARNING_EPOCHS)
    sigma = math.sqrt(1 / (state.snr * epochs) + 1 / base_snr + _SHAPE_FLOOR**2)
    largest = 0.0
    for pair in range(PROMPT):
        change = state.shape_snr[kind, pair] / state.snr - state.base_shape[kind, pair]
        largest = change if abs(change) > abs(largest) else largest
    return largest / sigma


@step
def write_residuals(state: Record, row: Record, out: Record) -> None:
    out.cn0_dbhz = row.CN0
    out.ripple_db = 10 * math.log10(state.ripple + 0.1)
    out.second_peak_level_db = row.second_peak_db
    if state.base_epochs >= BASELINE_READY_EPOCHS:
        out.level_change_db = level_db(state.snr) - state.base_level_db
        out.phase_jitter_change_db = _jitter_db(state) - state.base_jitter_db
        out.asymmetry_sigmas = abs(_shape_sigmas(state, _ASYMMETRY))
        out.width_sigmas = _shape_sigmas(state, _WIDTH)
        out.quadrature_sigmas = abs(_shape_sigmas(state, _QUADRATURE))
        out.distortion_sigmas = max(out.asymmetry_sigmas, abs(out.width_sigmas), out.quadrature_sigmas)
    if state.base_rate_epochs >= _QUICK_LEARNING_EPOCHS and state.rate_epochs >= _RATE_SMOOTH_EPOCHS:
        out.range_rate_error_mps = abs(state.rate_mps - state.base_rate_mps)
        out.code_carrier_walk_m = abs(state.walk_m)


@step
def _learning_weight(epochs: int, is_calm: bool) -> float:
    """A plain mean at first, and later a slow one. `epochs` counts this one."""
    if is_calm or epochs <= BASELINE_READY_EPOCHS:
        return 1 / min(epochs, _CALM_LEARNING_EPOCHS)
    return 1 / _WARY_LEARNING_EPOCHS


@step
def learn(state: Record, residuals: Record, sky_is_calm: bool) -> None:
    """Move the baseline, unless the residuals have grown. The model has no say in this."""
    if state.epochs < _SMOOTH_EPOCHS // 2:
        return
    has_grown = (
        abs(residuals.level_change_db) > _CALM_LEVEL_DB or residuals.distortion_sigmas > _CALM_SHAPE_SIGMAS
    )
    is_calm = sky_is_calm and not has_grown
    weight = _learning_weight(state.base_epochs + 1, is_calm)
    state.base_epochs += is_calm or state.base_epochs < BASELINE_READY_EPOCHS
    state.base_level_db += (level_db(state.snr) - state.base_level_db) * weight
    state.base_jitter_db += (_jitter_db(state) - state.base_jitter_db) * weight
    for kind in range(_SHAPE[0]):
        for pair in range(_SHAPE[1]):
            state.base_shape[kind, pair] += (
                state.shape_snr[kind, pair] / state.snr - state.base_shape[kind, pair]
            ) * weight
    if state.rate_epochs >= _RATE_SMOOTH_EPOCHS:
        is_calm = is_calm or state.base_rate_epochs < _QUICK_LEARNING_EPOCHS
        state.base_rate_mps += (state.rate_mps - state.base_rate_mps) * _learning_weight(
            state.base_rate_epochs + 1, is_calm
        )
        state.base_rate_epochs += is_calm
