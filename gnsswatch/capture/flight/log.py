"""A flight, whatever wrote it. Axes are north-east-down, or forward-right-down on the airframe."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnsswatch.core.arrays import Floats, Integers, Records

HEALTH_NAMES = (
    "satellites",
    "horizontal_accuracy_m",
    "vertical_accuracy_m",
    "speed_accuracy_mps",
    "noise",  # u-blox's noise level, which has no unit
    "jamming_indicator",  # u-blox's, for tones: 0 to 255
    "interference_flag",  # 1 where the receiver itself warns of jamming or spoofing
)
PLACE_NAMES = ("lat_deg", "lon_deg", "height_m")
VELOCITY_NAMES = ("north_mps", "east_mps", "down_mps")
FIX = np.dtype(
    [
        (name, "f8")
        for name in (
            "t_s",
            "fix_type",
            *PLACE_NAMES,
            *VELOCITY_NAMES,
            "speed_mps",
            "course_rad",
            *HEALTH_NAMES,
        )
    ]
)
"""What the log lacks is NaN. So is the place of a row without a 3D fix. Height is above sea level."""

FIX_3D = 3

_LONE_S = 30.0
_MOVING_MPS = 0.5
_MAX_VALUE = 1e6


class Series(NamedTuple):
    t_s: Floats
    """Strictly rising."""
    values: Floats
    """Shaped (time, component)."""

    def latest(self, t_s: Floats, max_age_s: float = np.inf) -> Floats:
        """The last sample at or before each time, and NaN where there is none as fresh as that."""
        if not self.t_s.size:
            return np.full((len(t_s), self.values.shape[1]), np.nan)
        rows = self.t_s.searchsorted(t_s, side="right") - 1
        is_fresh = (rows >= 0) & (t_s - self.t_s[rows] <= max_age_s)
        return np.where(is_fresh[:, None], self.values[rows], np.nan)

    def between(self, start_s: float, end_s: float) -> "Series":
        rows = slice(*self.t_s.searchsorted([start_s, end_s]))
        return Series(self.t_s[rows], self.values[rows])


def no_series(width: int = 3) -> Series:
    return Series(np.empty(0), np.empty((0, width)))


def series_of(t_s: ArrayLike, values: ArrayLike) -> Series:
    """In order of time, without damaged samples. A sensor that only ever reads zero is not there."""
    times_s, table = np.asarray(t_s, np.float64), np.asarray(values, np.float64)
    rows = _orderly_rows(np.where((np.abs(table) < _MAX_VALUE).all(axis=1), times_s, np.nan))
    return Series(times_s[rows], table[rows]) if table[rows].any() else no_series(table.shape[1])


def states_of(t_s: Floats, values: NDArray[Any]) -> Series:
    """Unlike a sensor's samples, these may be rare, and zero."""
    times_s, rows = np.unique(t_s, return_index=True)
    return Series(times_s[np.isfinite(times_s)], values[rows[np.isfinite(times_s)]].astype(np.float64))


def fixes_of(columns: Mapping[str, Any]) -> Records:
    """`FIX` records from some of their columns: in order of time, and each fix once."""
    fixes = np.full(len(columns["t_s"]), np.nan, FIX)
    for name, values in columns.items():
        fixes[name] = values if name == "t_s" else np.where(np.abs(values) < _MAX_VALUE, values, np.nan)
    fixes = fixes[_orderly_rows(fixes["t_s"])]
    lat_deg, lon_deg, height_m = stacked(fixes, PLACE_NAMES).T
    is_placed = (np.abs(lat_deg) <= 90) & (np.abs(lon_deg) <= 360) & np.isfinite(height_m)
    is_placed &= ((lat_deg != 0) | (lon_deg != 0)) & ~(fixes["fix_type"] < FIX_3D)
    for name in (*PLACE_NAMES, *VELOCITY_NAMES):
        fixes[name][~is_placed] = np.nan
    # Drivers write zero for what their receiver does not report.
    if not np.nan_to_num(stacked(fixes, VELOCITY_NAMES)).any():
        fixes[list(VELOCITY_NAMES)] = np.nan
    if not np.nan_to_num(fixes["satellites"]).any():
        fixes["satellites"] = np.nan
    for name in ("horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_mps", "noise"):
        fixes[name][fixes[name] <= 0] = np.nan
    # A moving receiver cannot stay in one place, so that is the same fix logged again.
    state = np.nan_to_num(stacked(fixes, (*PLACE_NAMES, *VELOCITY_NAMES)))
    is_repeat = np.zeros(len(fixes), np.bool_)
    is_repeat[1:] = (state[1:] == state[:-1]).all(axis=1) & (np.hypot(*state[1:, 3:5].T) > _MOVING_MPS)
    return fixes[~is_repeat]


def stacked(records: Records, names: tuple[str, ...]) -> Floats:
    return np.stack([records[name] for name in names], axis=-1)


def _orderly_rows(t_s: Floats) -> Integers:
    """A sample far from all others is stale, from before logging began, or its time is damaged."""
    rows = np.flatnonzero(np.isfinite(t_s))
    rows = rows[np.unique(t_s[rows], return_index=True)[1]]
    if len(rows) < 2:
        return rows
    is_far = np.diff(t_s[rows], prepend=-np.inf, append=np.inf) > _LONE_S
    return np.asarray(rows[~(is_far[:-1] & is_far[1:])])


@dataclass(frozen=True, kw_only=True)
class FlightLog:
    """Times are the autopilot's, in seconds since it was switched on."""

    name: str
    form: str
    fixes: Records
    """`FIX`."""
    force_mps2: Series = field(default_factory=no_series)
    """The accelerometer, on the airframe's axes."""
    acceleration_mps2: Series = field(default_factory=no_series)
    """The same as the autopilot gives it: north-east-down, without gravity."""
    attitude: Series = field(default_factory=lambda: no_series(4))
    """Quaternions that turn the airframe's axes into the Earth's, scalar first."""
    turn_rad_s: Series = field(default_factory=no_series)
    magnetic_gauss: Series = field(default_factory=no_series)
    grounded: Series = field(default_factory=lambda: no_series(1))
    """1 while the autopilot is landed or disarmed."""

    @property
    def span_s(self) -> tuple[float, float]:
        """From the first sample of the GPS or the IMU to the last."""
        sensors = (self.fixes["t_s"], self.force_mps2.t_s, self.acceleration_mps2.t_s, self.attitude.t_s)
        ends_s = [float(t_s[end]) for t_s in sensors if t_s.size for end in (0, -1)] or [0.0]
        return min(ends_s), max(ends_s)

    @property
    def missing_sensors(self) -> tuple[str, ...]:
        is_there = {
            "GPS": self.fixes.size,
            "accelerometer": self.force_mps2.t_s.size or self.acceleration_mps2.t_s.size,
            "attitude": self.attitude.t_s.size,
            "gyroscope": self.turn_rad_s.t_s.size,
            "magnetometer": self.magnetic_gauss.t_s.size,
        }
        return tuple(name for name, samples in is_there.items() if not samples)

    def between(self, start_s: float, end_s: float) -> "FlightLog":
        cut: dict[str, Any] = {
            name: series.between(start_s, end_s)
            for name, series in vars(self).items()
            if isinstance(series, Series)
        }
        return replace(
            self, fixes=self.fixes[slice(*self.fixes["t_s"].searchsorted([start_s, end_s]))], **cut
        )

    def without_health(self) -> "FlightLog":
        fixes = self.fixes.copy()
        fixes[list(HEALTH_NAMES)] = np.nan
        return replace(self, fixes=fixes)
