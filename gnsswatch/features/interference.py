"""What interference does to the whole receiver, against the run's own baseline."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import CODE_NOISE_BANDWIDTH_HZ, EPOCH_S
from gnsswatch.core.jit import step
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.features.channel_residuals import (
    BASELINE_LIFE_S,
    BASELINE_READY_EPOCHS,
    has_baseline,
    is_calm_sky,
)
from gnsswatch.features.ordering import insert, median


class Interference(NamedTuple):
    cn0_loss_db: float
    floor_rise_db: float
    power_rise_db: float
    kurtosis_change: float
    spectrum_change_db: float
    tonality_change_db: float
    satellite_share: float


INTERFERENCE_NAMES = Interference._fields
INTERFERENCE = np.dtype([(name, "f4") for name in INTERFERENCE_NAMES])

QUICK_EPOCHS = 5
UNHARMED_LOSS_DB = 1.5

_BAND_LEARNING_EPOCHS = 50
_STEADY_DB = 0.5
_RECENT_EPOCHS = 150
_SHADED_DB, _MOST_SHADED_SHARE = 2.0, 0.5

BAND_STATE = np.dtype(
    [
        ("epochs", "i8"),
        ("floor_db", "f8"),
        ("power_db", "f8"),
        ("kurtosis", "f8"),
        ("steady_floor_db", "f8"),
        ("base_power_db", "f8"),
        ("base_floor_db", "f8"),
        ("base_kurtosis", "f8"),
        ("calm_floor_db", "f8"),
        ("recent_loss_db", "f8"),
        ("tonality_db", "f8"),
        ("base_tonality_db", "f8"),
        ("spectra", "i8"),
        ("spectrum_change_db", "f8"),
        ("base_spectrum_db", "f8", (SPECTRUM_BINS,)),
    ]
)


@step
def _is_remembered(state: Record, t_s: float) -> bool:
    return bool(has_baseline(state) and t_s - state.seen_at_s < BASELINE_LIFE_S)


@step
def cn0_loss_db(states: Records, t_s: float, room: Floats) -> float:
    """The median over the satellites that have a baseline, those that were lost included."""
    count = 0
    for slot in range(states.size):
        state = states[slot]
        if _is_remembered(state, t_s):
            count = insert(room, count, state.base_level_db - state.quick_level_db)
    return median(room, count)


@step
def shadow_db(states: Records, t_s: float) -> float:
    """Each satellite is noise to the others. This is what they gain when some have faded or gone."""
    faded_snr = 0.0
    for state in states:
        fall_db = state.base_level_db - state.quick_level_db
        if fall_db > _SHADED_DB and _is_remembered(state, t_s):
            faded_snr += 10 ** (state.base_level_db / 10) - 10 ** (state.quick_level_db / 10)
    return -10 * math.log10(1 - min(faded_snr / (EPOCH_S * CODE_NOISE_BANDWIDTH_HZ), _MOST_SHADED_SHARE))


@step
def _update_spectrum(state: Record, row: Record, is_unharmed: bool, room: Floats) -> None:
    """The change is that of the bin which rose most against the typical one, so gain does not count."""
    spectrum_db, base_db, count = row.spectrum_db, state.base_spectrum_db, 0
    state.tonality_db = row.tonality_db
    if state.spectra:
        for place in range(SPECTRUM_BINS):
            count = insert(room, count, spectrum_db[place] - base_db[place])
        state.spectrum_change_db = room[count - 1] - median(room, count)
    if is_unharmed or not state.spectra:
        state.spectra += 1
        weight = 1 / min(state.spectra, _BAND_LEARNING_EPOCHS // 5)
        state.base_tonality_db += (state.tonality_db - state.base_tonality_db) * weight
        for place in range(SPECTRUM_BINS):
            base_db[place] += (spectrum_db[place] - base_db[place]) * weight


@step
def update_band(state: Record, row: Record, loss_db: float, room: Floats, out: Record) -> None:
    """Whatever costs the satellites nothing, such as a gain step or a spur, soon becomes the baseline."""
    out.cn0_loss_db = loss_db
    if math.isnan(row.noise_floor_db):
        return
    state.epochs += 1
    state.floor_db += (row.noise_floor_db - state.floor_db) / min(state.epochs, QUICK_EPOCHS)
    state.power_db += (row.band_power_db - state.power_db) / min(state.epochs, QUICK_EPOCHS)
    state.kurtosis += (row.kurtosis - state.kurtosis) / min(state.epochs, QUICK_EPOCHS)
    is_unharmed = loss_db < UNHARMED_LOSS_DB or state.epochs <= BASELINE_READY_EPOCHS
    if is_unharmed:
        weight = 1 / min(state.epochs, _BAND_LEARNING_EPOCHS)
        state.base_floor_db += (state.floor_db - state.base_floor_db) * weight
        state.base_power_db += (state.power_db - state.base_power_db) * weight
        state.base_kurtosis += (state.kurtosis - state.base_kurtosis) * weight
    if not math.isnan(row.spectrum_db[0]):
        _update_spectrum(state, row, is_unharmed, room)
    out.floor_rise_db = state.floor_db - state.base_floor_db
    out.power_rise_db = state.power_db - state.base_power_db
    out.kurtosis_change = state.kurtosis - state.base_kurtosis
    if state.spectra > 1:
        out.spectrum_change_db = state.spectrum_change_db
        out.tonality_change_db = state.tonality_db - state.base_tonality_db


@step
def write_band_features(state: Record, loss_db: float, sky: Record) -> None:
    """The floor's change is since the satellites last were calm, so a change of gain is soon forgotten."""
    state.recent_loss_db *= 1 - 1 / _RECENT_EPOCHS
    if loss_db > state.recent_loss_db:
        state.recent_loss_db = loss_db
    sky.sky_recent_loss_db, sky.sky_tonality_db = state.recent_loss_db, state.tonality_db
    if is_calm_sky(sky):
        state.calm_floor_db += (state.floor_db - state.calm_floor_db) / max(
            min(state.epochs, _BAND_LEARNING_EPOCHS), 1
        )
    sky.sky_floor_change_db = state.floor_db - state.calm_floor_db


@step
def restart_baselines_on_relief(states: Records, band_state: Record, loss_db: float) -> None:
    """Levels that rise because the floor falls mean that the baselines were learnt under interference.

    A spoofer raises the levels too, but can only add to the floor.
    """
    fall_db = band_state.steady_floor_db - band_state.floor_db
    if not abs(loss_db) > _STEADY_DB:
        band_state.steady_floor_db -= fall_db / max(min(band_state.epochs, QUICK_EPOCHS * 4), 1)
    elif loss_db < 0 and fall_db > -0.5 * loss_db:
        for slot in range(states.size):
            states[slot].epochs = states[slot].base_epochs = states[slot].change_epochs = 0
