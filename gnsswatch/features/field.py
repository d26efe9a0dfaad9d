"""The `field` features: nothing in them names a satellite, a place, a time, a gain or a front end."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Record, Records
from gnsswatch.core.constants import CODE_NOISE_BANDWIDTH_HZ, EPOCH_S, PRN_COUNT
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.features.channel_residuals import (
    BASELINE_LIFE_S,
    CHANNEL_STATE,
    learn,
    level_db,
    smooth,
    write_residuals,
)
from gnsswatch.features.interference import (
    BAND_STATE,
    INTERFERENCE,
    INTERFERENCE_NAMES,
    QUICK_EPOCHS,
    cn0_loss_db,
    restart_baselines_on_relief,
    update_band,
)
from gnsswatch.features.ordering import MIN_VALUES, insert, median

CHANNEL_NAMES = (
    "cn0_dbhz",
    "level_change_db",
    "ripple_db",
    "phase_jitter_change_db",
    "asymmetry_sigmas",
    "width_sigmas",
    "quadrature_sigmas",
    "distortion_sigmas",
    "range_rate_error_mps",
    "code_carrier_walk_m",
    "second_peak_level_db",
)
SKY_NAMES = (
    "sky_level_change_db",
    "sky_third_level_change_db",
    "sky_low_level_change_db",
    "sky_level_spread_db",
    "sky_ripple_db",
    "sky_third_ripple_db",
    "sky_distortion_sigmas",
    "sky_third_distortion_sigmas",
    "sky_range_rate_error_mps",
    "sky_code_carrier_walk_m",
    "sky_second_peak_share",
    "sky_power_share",
)
"""The same for every channel of an epoch."""
FIELD_NAMES = CHANNEL_NAMES + SKY_NAMES
FIELD = np.dtype([(name, "f4") for name in FIELD_NAMES])

_COLUMN = {name: column for column, name in enumerate(FIELD_NAMES)}
_LEVEL, _RIPPLE, _DISTORTION = _COLUMN["level_change_db"], _COLUMN["ripple_db"], _COLUMN["distortion_sigmas"]
_RATE, _WALK = _COLUMN["range_rate_error_mps"], _COLUMN["code_carrier_walk_m"]

_FIRST_USABLE_EPOCH = 2
_CALM_SKY_LEVEL_DB = 0.3
_CALM_SKY_SIGMAS = 3.5
_CALM_SKY_WALK_M = 8.0


class FieldResiduals:
    def __init__(self) -> None:
        self._channels = np.zeros(PRN_COUNT, CHANNEL_STATE)
        self._band = np.zeros(1, BAND_STATE)

    def update(self, rows: Records, band: Records) -> tuple[Records, Records]:
        """Returns `FIELD` by (epoch, channel), and `INTERFERENCE` by epoch.

        A channel that cannot be judged in an epoch has NaN throughout; any other has a `cn0_dbhz`.
        """
        matrix = np.full((*rows.shape, len(FIELD_NAMES)), np.nan, np.float32)
        interference = np.full((len(band), len(INTERFERENCE_NAMES)), np.nan, np.float32).view(INTERFERENCE)[
            :, 0
        ]
        features = matrix.view(FIELD)[..., 0]
        _update(self._channels, self._band, rows, band, matrix, features, interference)
        return features, interference


@step
def _order_column(matrix: Floats32, column: int, room: Floats) -> int:
    count = 0
    for channel in range(len(matrix)):
        count = insert(room, count, matrix[channel, column])
    return count


@step
def _median_and_third(ordered: Floats, count: int) -> tuple[float, float]:
    """The third largest shows an attack on a few satellites, which the median hides."""
    return median(ordered, count), ordered[count - 3] if count >= MIN_VALUES else math.nan


@step
def _spread_and_third_lowest(ordered: Floats, count: int) -> tuple[float, float]:
    if count < MIN_VALUES:
        return math.nan, math.nan
    return ordered[count - 1 - count // 4] - ordered[count // 4], ordered[2]


@step
def _update_channel(state: Record, row: Record, disturbed: bool, out: Record) -> None:
    if row.lock_epochs == 0:
        state.epochs = state.rate_epochs = 0
        if row.t_s - state.seen_at_s > BASELINE_LIFE_S:
            state.base_epochs, state.base_rate_epochs, state.walk_m = 0, 0, 0.0
    state.quick_level_db += (level_db(row.PC**2 / row.noise_floor) - state.quick_level_db) / QUICK_EPOCHS
    if row.locked and row.PC > 0 and row.lock_epochs >= _FIRST_USABLE_EPOCH and not disturbed:
        state.seen_at_s = row.t_s
        smooth(state, row)
        write_residuals(state, row, out)
    else:
        state.code_less_carrier_m = math.nan


@step
def _summarise_sky(states: Records, rows: Records, matrix: Floats32, features: Records, room: Floats) -> None:
    levels = _order_column(matrix, _LEVEL, room)
    level_change_db, third_level_change_db = _median_and_third(room, levels)
    level_spread_db, low_level_change_db = _spread_and_third_lowest(room, levels)
    ripple_db, third_ripple_db = _median_and_third(room, _order_column(matrix, _RIPPLE, room))
    distortions = _order_column(matrix, _DISTORTION, room)
    distortion_sigmas, third_distortion_sigmas = _median_and_third(room, distortions)
    rate_error_mps = median(room, _order_column(matrix, _RATE, room))
    walk_m = median(room, _order_column(matrix, _WALK, room))
    judged = doubled = 0
    signal_hz = 0.0
    for channel in range(rows.size):
        if not math.isnan(features[channel].cn0_dbhz):
            judged += 1
            doubled += not math.isnan(rows[channel].second_peak_db)
            signal_hz += (states[rows[channel].PRN - 1].snr - 1) / EPOCH_S
    is_calm = not (
        abs(level_change_db) > _CALM_SKY_LEVEL_DB
        or distortion_sigmas > _CALM_SKY_SIGMAS
        or walk_m > _CALM_SKY_WALK_M
    )
    for channel in range(rows.size):
        out = features[channel]
        if not math.isnan(out.cn0_dbhz):
            out.sky_level_change_db, out.sky_third_level_change_db = level_change_db, third_level_change_db
            out.sky_level_spread_db, out.sky_low_level_change_db = level_spread_db, low_level_change_db
            out.sky_ripple_db, out.sky_third_ripple_db = ripple_db, third_ripple_db
            out.sky_distortion_sigmas, out.sky_third_distortion_sigmas = (
                distortion_sigmas,
                third_distortion_sigmas,
            )
            out.sky_range_rate_error_mps, out.sky_code_carrier_walk_m = rate_error_mps, walk_m
            out.sky_second_peak_share = doubled / judged
            out.sky_power_share = signal_hz / CODE_NOISE_BANDWIDTH_HZ
            learn(states[rows[channel].PRN - 1], out, is_calm)


@kernel
def _update(
    states: Records,
    band_states: Records,
    rows: Records,
    band: Records,
    matrix: Floats32,
    features: Records,
    interference: Records,
) -> None:
    """`matrix` and `features` are two views of the same numbers."""
    room = np.empty(SPECTRUM_BINS)
    for epoch in range(band.size):
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if row.PRN:
                _update_channel(states[row.PRN - 1], row, band[epoch].disturbed, features[epoch, column])
        _summarise_sky(states, rows[epoch], matrix[epoch], features[epoch], room)
        loss_db = cn0_loss_db(states, band[epoch].t_s, room)
        update_band(band_states[0], band[epoch], loss_db, room, interference[epoch])
        restart_baselines_on_relief(states, band_states[0], loss_db)
