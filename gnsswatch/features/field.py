"""The `field` features: nothing in them names a satellite, a place, a time, a gain or a front end."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Record, Records
from gnsswatch.core.constants import CHIP_RATE_HZ, EPOCH_S, PRN_COUNT
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.features.carrier_turn import TURN_FIELDS, follow_carriers, write_turn
from gnsswatch.features.changes import CHANGE_FIELDS, write_changes, write_overpowering
from gnsswatch.features.channel_residuals import (
    BASELINE_FIELDS,
    BASELINE_LIFE_S,
    learn,
    level_db,
    smooth,
    write_residuals,
)
from gnsswatch.features.code_carrier import (
    CODE_FIELDS,
    TUNER_STATE,
    follow_code,
    hold_kink,
    kink_weights,
    learn_tuner,
    write_code_carrier,
)
from gnsswatch.features.interference import (
    BAND_STATE,
    INTERFERENCE,
    INTERFERENCE_NAMES,
    QUICK_EPOCHS,
    cn0_loss_db,
    restart_baselines_on_relief,
    shadow_db,
    update_band,
    write_band_features,
)
from gnsswatch.features.jolt import JOLT_FIELDS, JOLT_STATE, follow_jolts, write_jolt
from gnsswatch.features.names import CHANNEL_NAMES, FIELD, FIELD_NAMES
from gnsswatch.features.peak_shape import SHAPE_FIELDS, has_peak, write_peak_shape
from gnsswatch.features.sky import (
    count_companions,
    summarise_columns,
    summarise_levels,
    summarise_second_peaks,
)
from gnsswatch.features.withdrawal import WITHDRAWAL_STATE, follow_withdrawal, forget_evidence

__all__ = ["FIELD", "FIELD_NAMES", "FieldResiduals"]

_CHANNEL_STATE = np.dtype(
    [
        *BASELINE_FIELDS,
        *CHANGE_FIELDS,
        *SHAPE_FIELDS,
        *CODE_FIELDS,
        *JOLT_FIELDS,
        *TURN_FIELDS,
        ("newcomer_until_s", "f8"),
    ]
)
_FIRST_USABLE_EPOCH = 2
_FIRST_SKY_COLUMN = len(CHANNEL_NAMES)
_OPENING_EPOCHS = 100
_NEWCOMER_S = 60.0
# A loss of whole data bits moves each code by its own few metres, and so does a spoofer that lets go.
_CODE_SETTLING_S = 4.0
_FARTHEST_PEAK_CHIPS = 8.0
_ECHO_DOPPLER_HZ = 600.0  # off a wall, at 50 m/s


class FieldResiduals:
    def __init__(self) -> None:
        self._channels = np.zeros(PRN_COUNT, _CHANNEL_STATE)
        self._channels["seen_at_s"] = -math.inf
        self._band, self._jolt = np.zeros(1, BAND_STATE), np.zeros(1, JOLT_STATE)
        self._tuner, self._withdrawal = np.zeros(1, TUNER_STATE), np.zeros(1, WITHDRAWAL_STATE)
        self._jolt["at_s"] = self._withdrawal["at_s"] = -math.inf

    def update(self, rows: Records, band: Records) -> tuple[Records, Records]:
        """Returns `FIELD` by (epoch, channel), and `INTERFERENCE` by epoch.

        A channel that cannot be judged in an epoch has NaN throughout; any other has a `cn0_dbhz`.
        """
        matrix = np.full((*rows.shape, len(FIELD_NAMES)), np.nan, np.float32)
        sky = np.full((len(band), len(FIELD_NAMES)), np.nan, np.float32)
        interference = np.full((len(band), len(INTERFERENCE_NAMES)), np.nan, np.float32).view(INTERFERENCE)
        features = matrix.view(FIELD)[..., 0]
        states = self._channels, self._band, self._jolt, self._tuner, self._withdrawal, kink_weights()
        _update(*states, rows, band, matrix, features, sky, sky.view(FIELD)[:, 0], interference[:, 0])
        return features, interference[:, 0]


@step
def _begin_lock(state: Record, row: Record, band_epochs: int) -> None:
    t_s, state.quick_level_db = row.t_s, level_db(1 + 10 ** (row.CN0 / 10) * EPOCH_S)
    state.epochs, state.held_pair_sigmas = 0, 0.0
    if t_s - state.seen_at_s > BASELINE_LIFE_S:
        state.base_epochs = state.change_epochs = state.wary_epochs = 0
        state.walk_m = state.lone_walk_m = 0.0
        state.newcomer_until_s = t_s + _NEWCOMER_S if band_epochs > _OPENING_EPOCHS else -math.inf


@step
def _update_channel(
    state: Record,
    tuner: Record,
    row: Record,
    disturbed: bool,
    is_settling: bool,
    weights: Floats,
    out: Record,
) -> None:
    state.quick_level_db += (level_db(row.PC**2 / row.noise_floor) - state.quick_level_db) / QUICK_EPOCHS
    is_sound = row.locked and row.PC > 0 and row.lock_epochs >= _FIRST_USABLE_EPOCH and has_peak(state, row)
    follow_code(state, tuner, row, is_sound and not is_settling, weights)
    if disturbed or not is_sound:
        return
    state.seen_at_s = row.t_s
    smooth(state, row)
    write_residuals(state, row, out)
    write_changes(state, row, out)
    write_turn(state, out)
    write_peak_shape(state, row, out)
    write_code_carrier(state, tuner, out)
    write_overpowering(state, out)
    out.is_newcomer = row.t_s < state.newcomer_until_s
    out.second_peak_level_db = row.second_peak_db
    if not math.isnan(row.second_peak_db):
        chips = min(abs(row.second_peak_delay_us) * 1e-6 * CHIP_RATE_HZ, _FARTHEST_PEAK_CHIPS)
        out.second_peak_chips = (
            _FARTHEST_PEAK_CHIPS if abs(row.second_peak_doppler_hz) > _ECHO_DOPPLER_HZ else chips
        )


@step
def _share_and_learn(
    states: Records, rows: Records, matrix: Floats32, features: Records, sky: Floats32
) -> None:
    for channel in range(rows.size):
        if not math.isnan(features[channel].cn0_dbhz):
            for column in range(_FIRST_SKY_COLUMN, sky.size):
                matrix[channel, column] = sky[column]
            learn(states[rows[channel].PRN - 1], features[channel])


@kernel
def _update(
    states: Records,
    band_states: Records,
    jolts: Records,
    tuners: Records,
    withdrawals: Records,
    weights: Floats,
    rows: Records,
    band: Records,
    matrix: Floats32,
    features: Records,
    sky_matrix: Floats32,
    sky_features: Records,
    interference: Records,
) -> None:
    """`matrix` and `features` are two views of the same numbers, and so are the two for the sky."""
    room, band_state = np.empty(SPECTRUM_BINS), band_states[0]
    for epoch in range(band.size):
        t_s, sky = band[epoch].t_s, sky_features[epoch]
        follow_jolts(jolts[0], states, rows[epoch], t_s, band_state.recent_loss_db, room)
        follow_carriers(states, rows[epoch], room)
        is_settling = t_s - max(jolts[0].at_s, withdrawals[0].at_s) < _CODE_SETTLING_S
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if row.PRN:
                if row.lock_epochs == 0:
                    _begin_lock(states[row.PRN - 1], row, band_state.epochs)
                _update_channel(
                    states[row.PRN - 1],
                    tuners[0],
                    row,
                    band[epoch].disturbed,
                    is_settling,
                    weights,
                    features[epoch, column],
                )
        summarise_columns(matrix[epoch], sky_matrix[epoch], room)
        summarise_levels(states, rows[epoch], matrix[epoch], features[epoch], sky, room)
        summarise_second_peaks(matrix[epoch], features[epoch], sky, room)
        count_companions(states, rows[epoch], features[epoch])
        if follow_withdrawal(withdrawals[0], sky, t_s):
            forget_evidence(states, tuners[0], jolts[0])
        write_jolt(jolts[0], t_s, sky)
        hold_kink(tuners[0], sky)
        learn_tuner(tuners[0], states, rows[epoch], sky, room)
        loss_db = cn0_loss_db(states, t_s, room)
        update_band(band_state, band[epoch], loss_db, room, interference[epoch])
        interference[epoch].satellite_share = sky.sky_power_share
        write_band_features(band_state, loss_db, sky)
        sky.sky_shadow_db = shadow_db(states, t_s)
        _share_and_learn(states, rows[epoch], matrix[epoch], features[epoch], sky_matrix[epoch])
        restart_baselines_on_relief(states, band_state, loss_db)
