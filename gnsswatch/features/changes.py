"""How one satellite's level has moved, in units of how much it usually does.

A fixed antenna's satellites are still and a car's are restless, so the same decibel means more on the first.
"""

import math

from gnsswatch.core.arrays import Record
from gnsswatch.core.jit import step
from gnsswatch.features.channel_residuals import level_db

CHANGE_FIELDS = [
    ("change_epochs", "i8"),
    *[(name, "f8") for name in ("fast_snr", "recent_level_db", "slow_amplitude", "slow_snr")],
    *[(name, "f8") for name in ("last_amplitude", "flutter", "usual_flutter_db", "held_pair_sigmas")],
    *[(name, "f8") for name in ("usual_step_db2", "usual_change_db2", "usual_ripple_db", "restless_since_s")],
]

_FAST_EPOCHS = 10
_RECENT_EPOCHS = 75
_FLUTTER_EPOCHS = 30
_BEAT_EPOCHS = 60
_USUAL_EPOCHS = 1000
_READY_EPOCHS = 50
_RESTLESS_SIGMAS, _RESTFUL_SIGMAS = 4.5, 2.0
_RIPPLE_SIGMA_DB = 1.2
_HELD_EPOCHS, _MOST_HELD_SIGMAS, _CHANCE_SIGMAS = 1000, 12.0, 2.0


@step
def _sigmas(value_db: float, usual_db2: float, least_db2: float) -> float:
    return value_db / math.sqrt(max(usual_db2, least_db2))


@step
def _noise_db2(state: Record) -> float:
    return float(2 / 10 ** (state.recent_level_db / 10) + 0.03**2)


@step
def step_sigmas(state: Record, step_db: float) -> float:
    return _sigmas(step_db, state.usual_step_db2, _noise_db2(state))


@step
def _more_usual(usual_db2: float, value_db: float, least_db2: float, epochs: int) -> float:
    """Outliers count as three sigma, so that an attack inflates the measure only slowly."""
    return usual_db2 + (min(value_db**2, 9 * max(usual_db2, least_db2)) - usual_db2) / min(
        epochs, _USUAL_EPOCHS
    )


@step
def write_changes(state: Record, row: Record, out: Record) -> None:
    """After `write_residuals`. Like a baseline, this state outlives a lock."""
    state.change_epochs += 1
    epochs, snr = state.change_epochs, row.PC**2 / row.noise_floor
    state.fast_snr += (snr - state.fast_snr) / min(epochs, _FAST_EPOCHS)
    state.slow_snr += (snr - state.slow_snr) / min(state.epochs, _BEAT_EPOCHS)
    state.slow_amplitude += (math.sqrt(snr) - state.slow_amplitude) / min(state.epochs, _BEAT_EPOCHS)
    # Noise alone gives this a mean of one. The cap keeps a single step from passing for a beat.
    flutter = (math.sqrt(snr) - state.last_amplitude) ** 2 / (1 + 1e-4 * snr) if state.epochs > 1 else 1.0
    state.flutter += (min(flutter, 4 * state.flutter + 10) - state.flutter) / min(
        state.epochs, _FLUTTER_EPOCHS
    )
    state.last_amplitude, out.flutter_db = math.sqrt(snr), 10 * math.log10(state.flutter + 0.1)
    out.beat_depth = math.sqrt(max(state.slow_snr - state.slow_amplitude**2 - 0.5, 0.0) / state.slow_snr)

    step_db = level_db(state.fast_snr) - state.recent_level_db
    state.recent_level_db += step_db / min(epochs, _RECENT_EPOCHS)
    if epochs <= _READY_EPOCHS:
        state.usual_step_db2 = state.usual_change_db2 = state.held_pair_sigmas = 0.0
        state.usual_flutter_db = out.flutter_db
        state.usual_ripple_db, state.restless_since_s = out.ripple_db, math.nan
        return
    epochs -= _READY_EPOCHS // 2
    noise_db2 = _noise_db2(state)
    out.level_step_db, out.level_step_sigmas = step_db, step_sigmas(state, step_db)
    state.usual_step_db2 = _more_usual(state.usual_step_db2, step_db, noise_db2, epochs)
    out.ripple_change_db = out.ripple_db - state.usual_ripple_db
    state.usual_ripple_db += min(out.ripple_change_db, 2.0) / min(epochs, _USUAL_EPOCHS)
    state.usual_flutter_db += min(out.flutter_db - state.usual_flutter_db, 1.0) / min(epochs, _USUAL_EPOCHS)
    out.unrest_sigmas = max(abs(out.level_step_sigmas), out.ripple_change_db / _RIPPLE_SIGMA_DB)
    change_db = out.level_change_db
    if not math.isnan(change_db):
        out.level_change_sigmas = _sigmas(change_db, state.usual_change_db2, noise_db2)
        state.usual_change_db2 = _more_usual(state.usual_change_db2, change_db, noise_db2, epochs)
        out.unrest_sigmas = max(out.unrest_sigmas, abs(out.level_change_sigmas), out.distortion_sigmas)

    if out.unrest_sigmas < _RESTFUL_SIGMAS:
        state.restless_since_s = math.nan
    elif out.unrest_sigmas > _RESTLESS_SIGMAS and math.isnan(state.restless_since_s):
        state.restless_since_s = row.t_s


@step
def write_overpowering(state: Record, out: Record) -> None:
    """The end of a fade raises the level, and an echo is a second signal. It takes a spoofer to do both."""
    if math.isnan(out.level_change_sigmas):
        return
    sigmas = max(
        (out.flutter_db - state.usual_flutter_db) / _RIPPLE_SIGMA_DB, out.slow_distortion_sigmas / 1.5
    )
    if out.lone_walk_sigmas > sigmas:
        sigmas = out.lone_walk_sigmas
    out.slow_level_change_db = level_db(state.slow_snr) - state.base_level_db
    # The two signals part within seconds, and the raised level stays.
    state.held_pair_sigmas = max(
        state.held_pair_sigmas * (1 - 1 / _HELD_EPOCHS), min(sigmas, _MOST_HELD_SIGMAS)
    )
    out.pair_sigmas, out.held_pair_sigmas = sigmas, state.held_pair_sigmas
    out.overpowered = min(state.held_pair_sigmas - _CHANCE_SIGMAS, max(out.slow_level_change_db, 0.0))
