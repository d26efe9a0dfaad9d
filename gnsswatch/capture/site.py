"""What a user knows to be true of a site: where the antenna is, the day, and a trusted ephemeris."""

import datetime as dt
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import GPS_ORIGIN, gps_seconds

if TYPE_CHECKING:
    from gnsswatch.capture.rinex import NavigationFile

PositionLike: TypeAlias = Position | Sequence[float] | str
DateLike: TypeAlias = dt.date | str

_HEIGHTS_M = (-1_000.0, 100_000.0)
_LAST_DATE = dt.datetime(2200, 1, 1)
_HOUR_S = 3600.0
_ZONES_H = (-12, 14)

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_ANGLE = rf"([-+]?{_NUMBER})(?: ?°(?: ?({_NUMBER}) ?'(?: ?({_NUMBER}) ?\")?)?)?"
_COMMA = r"(?: ?[,;] ?| )"
_POSITION = (
    rf"([NS])? ?{_ANGLE}(?: ?([NS]))?{_COMMA}([EW])? ?{_ANGLE}(?: ?([EW]))?{_COMMA}([-+]?{_NUMBER})(?: ?M)?"
)
# Maps and word processors write their own minus, degree, minute and second signs.
_PLAIN_SIGNS = str.maketrans("\u2212\u00ba\u2032\u2019\u2033\u201d", "-°''\"\"", "()[]")


@dataclass(frozen=True, kw_only=True)
class Site:
    """Each part is optional, and each is evidence. Raises `InputError`."""

    position: Position | None = None
    nav: "NavigationFile | None" = None
    date: dt.datetime | None = None

    def __post_init__(self) -> None:
        if self.position:
            _check_position(self.position)
        if self.date and not GPS_ORIGIN <= self.date.replace(tzinfo=None) < _LAST_DATE:
            raise InputError(
                f"--date {self.date_text} is not between 1980-01-06, when GPS time began, and 2200."
            )
        if self.nav and self.date and not self.nav.covers(*self.date_span_s()):
            raise InputError(f"{self.nav.describe_span()}, not --date {self.date_text}.")

    @classmethod
    def of(
        cls,
        position: PositionLike | None = None,
        nav: str | os.PathLike[str] | None = None,
        date: DateLike | None = None,
    ) -> "Site":
        """From values as a user gives them."""
        return cls(
            position=None if position is None else _as_position(position),
            date=None if date is None else _as_datetime(date),
            nav=None if nav is None else _read_nav(Path(nav)),
        )

    @property
    def date_text(self) -> str:
        return str(self.date).removesuffix(" 00:00:00")

    def date_span_s(self) -> tuple[float, float]:
        """The GPS times that `date` can mean: midnight stands for its day, and no zone for any zone."""
        assert self.date
        first_s = gps_seconds(self.date) - _HOUR_S
        last_s = first_s + (26 if self.date.time() == dt.time() else 2) * _HOUR_S
        if (zone := self.date.utcoffset()) is None:
            return first_s - _ZONES_H[1] * _HOUR_S, last_s - _ZONES_H[0] * _HOUR_S
        return first_s - zone.total_seconds(), last_s - zone.total_seconds()

    def settings(self) -> dict[str, Any]:
        """For a run's summary."""
        return {
            "position": asdict(self.position) if self.position else None,
            "nav": self.nav.name if self.nav else None,
            "date": self.date,
        }


def _read_nav(path: Path) -> "NavigationFile":
    from gnsswatch.capture.rinex import read_navigation

    return read_navigation(path)


def _check_position(place: Position) -> None:
    for name, value, low, high in (
        ("latitude", place.lat_deg, -90, 90),
        ("longitude", place.lon_deg, -180, 360),
        ("height", place.height_m, *_HEIGHTS_M),
    ):
        if not low <= value <= high:
            raise InputError(
                f"--position has a {name} of {value:g}, outside {low:g} to {high:g}. "
                "It is LAT,LON,HEIGHT, in degrees and metres."
            )


def _as_position(value: PositionLike) -> Position:
    if isinstance(value, Position):
        return value
    try:
        return _parse_position(value) if isinstance(value, str) else Position(*map(float, value))
    except (TypeError, ValueError):
        raise InputError(
            f"--position {value!r} is not LAT,LON,HEIGHT in degrees and metres. "
            "Write it as 48.8584,2.2945,60 or 33.8568S,151.2153E,25."
        ) from None


def _parse_position(text: str) -> Position:
    match = re.fullmatch(_POSITION, " ".join(text.translate(_PLAIN_SIGNS).upper().split()))
    if not match:
        raise ValueError
    parts = match.groups(default="")
    return Position(_degrees(*parts[:5]), _degrees(*parts[5:10]), float(parts[10]))


def _degrees(before: str, degrees: str, minutes: str, seconds: str, after: str) -> float:
    signs = before + after + "-" * degrees.startswith("-")
    arc_minutes, arc_seconds = float(minutes or 0), float(seconds or 0)
    if len(signs) > 1 or max(arc_minutes, arc_seconds) >= 60:
        raise ValueError
    size_deg = abs(float(degrees)) + arc_minutes / 60 + arc_seconds / 3600
    return -size_deg if signs in ("S", "W", "-") else size_deg


def _as_datetime(value: DateLike) -> dt.datetime:
    if isinstance(value, dt.date):
        return value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    text = re.sub(
        r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)",
        lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}",
        re.sub(r" ?(UTC|Z)$", "Z", str(value).strip().upper()),
    )
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"--date {value!r} is not a date. Write it as 2012-09-14 or 2012-09-14T12:45Z."
        ) from None
