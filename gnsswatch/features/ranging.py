"""How well the ranges fit a place, and how far reflections could have moved a fix.

A loss of whole milliseconds can pass unnoticed, and leaves the older locks that much behind the newer ones.
So ranges are compared modulo a code period wherever the locks may differ in age.
"""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import CODE_PERIOD_S, LIGHT_SPEED_MPS
from gnsswatch.core.geodesy import Position
from gnsswatch.core.navigation import Fix, Ranges
from gnsswatch.core.orbits import path_length_m

ECHO_ERROR_M = 500.0
"""A channel that follows an echo is up to 1 km late. Half of that is common, and goes to the clock."""
CODE_PERIOD_M = CODE_PERIOD_S * LIGHT_SPEED_MPS

_MULTIPATH_ERROR_M = 50.0  # an echo at -6 dB, through a 2 MHz filter
_MIN_SCATTER_M = 1.5
_CHANCE_WITHIN_MULTIPATH, _CHANCE_BEYOND_MULTIPATH = 1e-6, 1e-3
_FIT_STEPS = 6


class ErrorBound(NamedTuple):
    horizontal_m: float
    vertical_m: float


def error_bound(fix: Fix) -> ErrorBound:
    """The residuals tell how large the range errors are. With few to spare they tell little."""
    level = np.cos(fix.elevation_rad)
    east, north = level * np.sin(fix.azimuth_rad), level * np.cos(fix.azimuth_rad)
    design = np.column_stack([east, north, np.sin(fix.elevation_rad), np.ones_like(level)])
    gain = np.linalg.pinv(design * fix.weights[:, None]) * fix.weights
    return ErrorBound(_bound_m(fix, gain[:2]), _bound_m(fix, gain[2:3]))


def _bound_m(fix: Fix, gain: Floats) -> float:
    """`gain` takes range errors to position errors, and is shaped (axis, satellite)."""
    worst_gain = math.hypot(*np.abs(gain).sum(axis=1))
    if not (spare := fix.redundancy):
        return ECHO_ERROR_M * worst_gain
    sigma_m = max(fix.scatter_m, _MIN_SCATTER_M) * float(np.linalg.norm(gain, 2))
    # The tail of Student's distribution in two dimensions.
    sure_m, likely_m = (
        sigma_m * math.sqrt(spare * (chance ** (-2 / spare) - 1))
        for chance in (_CHANCE_WITHIN_MULTIPATH, _CHANCE_BEYOND_MULTIPATH)
    )
    return min(sure_m, max(likely_m, _MULTIPATH_ERROR_M * worst_gain), ECHO_ERROR_M * worst_gain)


def only(ranges: Ranges, prns: set[int]) -> Ranges:
    keep = [prn in prns for prn in ranges.prns.tolist()]
    return Ranges(ranges.prns[keep], ranges.satellite_m[keep], ranges.measured_m[keep])


def spread_at_m(ranges: Ranges, antenna_m: Floats) -> float:
    """How far apart the ranges' errors lie for an antenna at a known place, without the worst of them."""
    misses_m = np.sort((ranges.measured_m - path_length_m(ranges.satellite_m, antenna_m)) % CODE_PERIOD_M)
    return float(((np.roll(misses_m, 2) - misses_m) % CODE_PERIOD_M).min())


def without_slips(ranges: Ranges, near_m: Floats) -> Ranges:
    """Take whole code periods out of each range. `near_m` has to be right to some tens of kilometres."""
    periods = (ranges.measured_m - path_length_m(ranges.satellite_m, near_m)) / CODE_PERIOD_M
    common = np.angle(np.exp(2j * np.pi * periods).sum()) / (2 * np.pi)
    return ranges._replace(measured_m=ranges.measured_m - np.rint(periods - common) * CODE_PERIOD_M)


def misfit_m(ranges: Ranges) -> float:
    """The rms residual of the best fit that leaves any one satellite out. It takes six to show any."""
    count = len(ranges.prns)
    is_used = 1 - np.eye(count)
    antennas_m, design = np.zeros((count, 1, 3)), np.ones((count, count, 4))
    measured_m = ranges.measured_m - np.median(ranges.measured_m)
    for _ in range(_FIT_STEPS):
        paths_m = path_length_m(ranges.satellite_m, antennas_m)
        design[..., :3] = (antennas_m - ranges.satellite_m) / paths_m[..., None]
        used, misses_m = design * is_used[..., None], ((measured_m - paths_m) * is_used)[..., None]
        steps_m = np.linalg.pinv(used) @ misses_m
        antennas_m = (antennas_m + steps_m[:, None, :3, 0]).clip(-1e8, 1e8)
    return math.sqrt(((misses_m - used @ steps_m) ** 2).sum(axis=(1, 2)).min() / (count - 1))


def elevations_deg(ranges: Ranges, place: Position) -> Floats:
    return np.degrees(place.look_angles_rad(ranges.satellite_m - place.ecef_m())[1])
