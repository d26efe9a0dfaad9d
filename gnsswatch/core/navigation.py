"""What the receiver's navigation knows at the end of a second."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Integers, Records
from gnsswatch.core.geodesy import Position

MIN_SATELLITES = 4

_MAX_SOUND_SCATTER_M = 100.0


def is_an_orbit(ephemeris: Records) -> bool:
    """Above the ground, and within what the message can carry (IS-GPS-200, table 20-III)."""
    return bool(2530 < ephemeris["sqrt_a"] < 8192 and 0 <= ephemeris["eccentricity"] < 0.5)


class SatelliteTime(NamedTuple):
    """What one locked channel says the time is. Flight times, up to 20 ms apart, are still in it."""

    prn: int
    tow_s: float
    era_s: float
    """Seconds into the 1024-week era; NaN until this lock has brought a week number."""
    header_s: float
    """The `t_s` at which the last subframe header that bore this time out began."""


class Ranges(NamedTuple):
    """For each satellite with a time and a healthy ephemeris."""

    prns: Integers
    satellite_m: Floats
    measured_m: Floats
    """Pseudoranges without the satellites' clock errors."""


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The arrays over satellites are in the order of the `Ranges`."""

    position: Position
    antenna_m: Floats
    velocity_mps: Floats
    """In ECEF, like `antenna_m`."""
    clock_bias_m: float
    clock_drift_mps: float
    pdop: float
    residuals_m: Floats
    """Measured less predicted, for every satellite: also for one that was left out."""
    weights: Floats
    """Zero for a satellite that was left out."""
    azimuth_rad: Floats
    elevation_rad: Floats

    @functools.cached_property
    def redundancy(self) -> int:
        """Ranges to spare. Leaving a satellite out costs two, because choosing it takes one."""
        return max(2 * int(np.count_nonzero(self.weights)) - len(self.weights) - MIN_SATELLITES, 0)

    @functools.cached_property
    def scatter_m(self) -> float:
        """The error of one range, as the residuals show it. Infinite without redundancy."""
        used_m = self.residuals_m[self.weights > 0]
        return math.sqrt(used_m @ used_m / self.redundancy) if self.redundancy else math.inf

    @property
    def is_sound(self) -> bool:
        """Whether spare ranges bear it out."""
        return self.scatter_m < _MAX_SOUND_SCATTER_M


@dataclass(frozen=True, kw_only=True)
class NavigationReport:
    t_s: float
    times: tuple[SatelliteTime, ...]
    ephemerides: tuple[Records, ...]
    """Those that were read whole in this second, also if they had been read before."""
    ranges: Ranges | None = None
    fix: Fix | None = None
