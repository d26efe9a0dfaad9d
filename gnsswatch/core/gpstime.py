"""GPS weeks and seconds of week."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import WEEK_S
from gnsswatch.core.jit import inlined

GPS_ORIGIN = datetime(1980, 1, 6)
BROADCAST_WEEKS = 1024

_Seconds = TypeVar("_Seconds", float, Floats)


@inlined
def wrap_week_s(difference_s: _Seconds) -> _Seconds:
    """A difference of two seconds of week, taken the short way round."""
    return difference_s - WEEK_S * ((difference_s + WEEK_S / 2) // WEEK_S)


def gps_seconds(calendar: datetime) -> float:
    """Seconds since the GPS origin, for a calendar date on the GPS time scale."""
    return (calendar.replace(tzinfo=None) - GPS_ORIGIN).total_seconds()


def gps_calendar(seconds: float) -> datetime:
    return GPS_ORIGIN + timedelta(seconds=seconds)


def full_week(week_mod_1024: int, near: datetime) -> int:
    """The week with this broadcast number that lies closest to a known date."""
    eras = round((gps_seconds(near) / WEEK_S - week_mod_1024) / BROADCAST_WEEKS)
    return week_mod_1024 + BROADCAST_WEEKS * max(eras, 0)


@dataclass(frozen=True, kw_only=True)
class GpsTime:
    """Time as decoded from the signal. `week` is known only when a date settles the era."""

    tow_s: float
    week_mod_1024: int | None
    week: int | None

    def shifted(self, seconds: float) -> "GpsTime":
        """Rounded to the microsecond."""
        weeks, tow_s = divmod(self.tow_s + seconds, WEEK_S)
        return GpsTime(
            tow_s=round(tow_s, 6),
            week_mod_1024=None
            if self.week_mod_1024 is None
            else (self.week_mod_1024 + int(weeks)) % BROADCAST_WEEKS,
            week=None if self.week is None else self.week + int(weeks),
        )
