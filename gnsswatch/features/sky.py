"""What the satellites of one epoch have in common. Spoofing is shared by them; multipath is not."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Integers, Record, Records
from gnsswatch.core.constants import CODE_NOISE_BANDWIDTH_HZ, EPOCH_S
from gnsswatch.core.jit import step
from gnsswatch.features.names import AGREED, CENTRED, FIELD_NAMES, LOWS, MEDIANS, THIRDS
from gnsswatch.features.ordering import MIN_VALUES, insert, median

FAR_PEAK_CHIPS = 3.5
"""No echo is taken to come later than this."""

_NO_COLUMN = -1
_TOGETHER_S = 1.0


def _columns(sky_names: dict[str, str | None]) -> Integers:
    column = {name: place for place, name in enumerate(FIELD_NAMES)}
    return np.array([(column[own], column[sky] if sky else _NO_COLUMN) for own, sky in sky_names.items()])


_CENTRED = _columns(CENTRED)
_MEDIANS = _columns({name: f"sky_{name}" for name in MEDIANS})
_THIRDS = _columns({name: f"sky_third_{name}" for name in THIRDS})
_AGREED = _columns({name: f"sky_agreed_{name}" for name in AGREED})
_LOWS = _columns({name: f"sky_low_{name}" for name in LOWS})
_LEVEL, _SECOND_PEAK = FIELD_NAMES.index("level_change_db"), FIELD_NAMES.index("second_peak_level_db")


@step
def _order_column(matrix: Floats32, column: int, room: Floats) -> int:
    count = 0
    for channel in range(len(matrix)):
        count = insert(room, count, matrix[channel, column])
    return count


@step
def summarise_columns(matrix: Floats32, sky: Floats32, room: Floats) -> None:
    """`matrix` is shaped (channel, feature), and `sky` is one more such row, for the results."""
    for pair in range(len(_AGREED)):
        count = _order_column(matrix, _AGREED[pair, 0], room)
        if count >= MIN_VALUES:
            sky[_AGREED[pair, 1]] = max(room[count // 4], -room[count - 1 - count // 4], 0.0)
    for pair in range(len(_LOWS)):
        if _order_column(matrix, _LOWS[pair, 0], room) >= MIN_VALUES:
            sky[_LOWS[pair, 1]] = room[1]
    for pair in range(len(_CENTRED)):
        column = _CENTRED[pair, 0]
        middle = median(room, _order_column(matrix, column, room))
        for channel in range(len(matrix)):
            matrix[channel, column] = abs(matrix[channel, column] - middle)
        if _CENTRED[pair, 1] != _NO_COLUMN:
            sky[_CENTRED[pair, 1]] = abs(middle)
    for pair in range(len(_MEDIANS)):
        sky[_MEDIANS[pair, 1]] = median(room, _order_column(matrix, _MEDIANS[pair, 0], room))
    for pair in range(len(_THIRDS)):
        count = _order_column(matrix, _THIRDS[pair, 0], room)
        if count >= MIN_VALUES:
            sky[_THIRDS[pair, 1]] = room[count - 3]


@step
def summarise_levels(
    states: Records, rows: Records, matrix: Floats32, features: Records, sky: Record, room: Floats
) -> None:
    count = _order_column(matrix, _LEVEL, room)
    if count >= MIN_VALUES:
        sky.sky_low_level_change_db = room[2]
        sky.sky_level_spread_db = room[count - 1 - count // 4] - room[count // 4]
        power = 0.0
        for place in range(count):
            power += math.exp(room[place] * (math.log(10) / 10))
        sky.sky_power_change_db = 10 * math.log10(power / count)
    signal_hz = strongest_dbhz = 0.0
    for channel in range(rows.size):
        if not math.isnan(features[channel].cn0_dbhz):
            signal_hz += (states[rows[channel].PRN - 1].snr - 1) / EPOCH_S
            strongest_dbhz = max(strongest_dbhz, features[channel].cn0_dbhz)
    sky.sky_power_share, sky.sky_strongest_cn0_dbhz = signal_hz / CODE_NOISE_BANDWIDTH_HZ, strongest_dbhz


@step
def summarise_second_peaks(matrix: Floats32, features: Records, sky: Record, room: Floats) -> None:
    """One far peak may be a mountain's echo, or the search's own mistake, and so says nothing of the sky."""
    judged = far = 0
    for out in features:
        judged += not math.isnan(out.cn0_dbhz)
        far += out.second_peak_chips > FAR_PEAK_CHIPS
    doubled = _order_column(matrix, _SECOND_PEAK, room)
    sky.sky_second_peak_share = doubled / judged
    sky.sky_far_peak_share = far / judged if far > 1 else 0.0
    if doubled > 1:
        sky.sky_second_peak_level_db = room[doubled // 2]


@step
def count_companions(states: Records, rows: Records, features: Records) -> None:
    """For each restless satellite, how many others became so at the same time."""
    for channel in range(rows.size):
        if math.isnan(features[channel].unrest_sigmas):
            continue
        since_s, companions = states[rows[channel].PRN - 1].restless_since_s, 0
        for other in range(rows.size if not math.isnan(since_s) else 0):
            if other != channel and not math.isnan(features[other].unrest_sigmas):
                companions += abs(states[rows[other].PRN - 1].restless_since_s - since_s) < _TOGETHER_S
        features[channel].companions = companions
