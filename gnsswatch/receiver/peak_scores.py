"""How far the highest peak of each Doppler bin stands out.

Power is shaped (point, lane): the cells in the transform's `OUTPUT_ORDER`, and a bin to a lane.
"""

import math

import numpy as np

from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.core.jit import step, vector_step
from gnsswatch.core.lanes import LANES
from gnsswatch.receiver.transform import OUTPUT_ORDER, POINT_OF_OUTPUT, POINTS

_PEAK_HALF_WIDTH_CELLS = 4
_RUN_CELLS = 16  # so many cells of every lane make a loop that is long enough to vectorise
_RUN = _RUN_CELLS * LANES


@step
def blank(power: Floats32, cell: int, first_lane: int, end_lane: int) -> int:
    """Returns the number of cells."""
    for near in range(cell - _PEAK_HALF_WIDTH_CELLS, cell + _PEAK_HALF_WIDTH_CELLS + 1):
        for lane in range(first_lane, end_lane):
            power[POINT_OF_OUTPUT[near % POINTS], lane] = 0
    return 2 * _PEAK_HALF_WIDTH_CELLS + 1


@step
def highest_cells(power: Floats32, room: Floats32, cells: Integers) -> None:
    # Floats that are not negative sort as their bits do, and the lowest bits can carry the point.
    bits, highest = power.reshape(-1).view(np.int32), room[:_RUN].view(np.int32)
    highest[:] = 0
    for first in range(0, POINTS, _RUN_CELLS):
        run = bits[first * LANES :]
        for n in range(_RUN):
            highest[n] = max(highest[n], np.int32(run[n] & -POINTS | first))
    for lane in range(LANES):
        best = lane
        for n in range(lane, _RUN, LANES):
            best = n if highest[n] > highest[best] else best
        cells[lane] = OUTPUT_ORDER[highest[best] % POINTS + best // LANES]


@vector_step
def add_up(power: Floats32, room: Floats32) -> None:
    """Leave `room` opening with each lane's sum, and then each lane's sum of squares."""
    values, sums, squares = power.reshape(-1), room[:_RUN], room[_RUN : 2 * _RUN]
    room[: 2 * _RUN] = 0
    for first in range(0, values.size, _RUN):
        run = values[first:]
        for n in range(_RUN):
            sums[n] += run[n]
            squares[n] += run[n] * run[n]
    for n in range(LANES, _RUN):
        sums[n % LANES] += sums[n]
        squares[n % LANES] += squares[n]
    for lane in range(LANES):
        room[LANES + lane] = squares[lane]


@step
def score(peak: float, total: float, total_of_squares: float, count: int) -> float:
    """In standard deviations of a gamma distribution fitted to the rest of the peak's own bin.

    A spur, or cross-correlation with a strong satellite, fills the whole bin and does not average out. It
    lifts both the fit's mean and its spread, and so scores no higher than noise does.
    """
    mean = total / count
    # The cube root of a gamma variable is close to normal (Wilson and Hilferty).
    root_variance = (total_of_squares / count - mean**2) / (9 * mean**2)
    return (math.pow(peak / mean, 1 / 3) - 1 + root_variance) / math.sqrt(root_variance)
