"""GPS ephemerides from RINEX 2 and 3 navigation files, plain or gzipped."""

import functools
import gzip
import itertools
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.atmosphere import NIGHT_IONOSPHERE, Ionosphere
from gnsswatch.core.constants import PRN_COUNT, WEEK_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.gpstime import BROADCAST_WEEKS, gps_calendar, gps_seconds, wrap_week_s
from gnsswatch.core.navigation import is_an_orbit
from gnsswatch.core.orbits import EPHEMERIS, MAX_EPHEMERIS_AGE_S

MAX_LINES = 2_000_000

_NUMBER_WIDTH = 19
# The numbers of a GPS record, line by line. The first of all is the epoch.
RECORD_LINES = (
    (None, "af0_s", "af1_s_s", "af2_s_s2"),
    ("iode", "crs_m", "delta_n_rad_s", "m0_rad"),
    ("cuc_rad", "eccentricity", "cus_rad", "sqrt_a"),
    ("toe_s", "cic_rad", "node_rad", "cis_rad"),
    ("inclination_rad", "crc_m", "perigee_rad", "node_rate_rad_s"),
    ("inclination_rate_rad_s", None, None, None),
    ("accuracy_index", "health", "tgd_s", "iodc"),
    (),
)
# IS-GPS-200, 20.3.3.3.1.3: the largest error that each accuracy index stands for.
ACCURACY_BOUNDS_M = (2.4, 3.4, 4.85, 6.85, 9.65, 13.65, 24, 48, 96, 192, 384, 768, 1536, 3072, 6144)

_Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True, kw_only=True)
class NavigationFile:
    name: str
    ephemerides: Records
    ionosphere: Ionosphere

    @functools.cached_property
    def toe_s(self) -> Floats:
        """Each record's reference time, since the GPS origin."""
        return np.asarray(self.ephemerides["week"] * WEEK_S + self.ephemerides["toe_s"])

    @functools.cached_property
    def span_s(self) -> tuple[float, float]:
        """A file may hold a stale record of a dead satellite, so the bulk gives the span."""
        first_s, last_s = np.quantile(self.toe_s, [0.02, 0.98], method="nearest").tolist()
        return first_s, last_s

    def describe_span(self) -> str:
        first, last = map(gps_calendar, self.span_s)
        return f"{self.name} covers {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} GPS time"

    def covers(self, first_s: float, last_s: float) -> bool:
        """Whether it serves at some time between these two."""
        is_near = (self.toe_s >= first_s - MAX_EPHEMERIS_AGE_S) & (self.toe_s <= last_s + MAX_EPHEMERIS_AGE_S)
        return bool(is_near.any())

    def in_era(self, era_s: float) -> float:
        """Seconds into a 1024-week era, as the time since the GPS origin that lies nearest to this file."""
        return self.span_s[0] + math.remainder(era_s - self.span_s[0], BROADCAST_WEEKS * WEEK_S)

    def usable(self, gps_s: float) -> Records:
        """The records that serve at a time since the GPS origin, the nearest first."""
        age_s = np.abs(self.toe_s - gps_s)
        by_age = np.argsort(age_s, kind="stable")
        return np.asarray(self.ephemerides[by_age[age_s[by_age] <= MAX_EPHEMERIS_AGE_S]])

    def current(self, gps_s: float) -> Records:
        """Each satellite's ephemeris that lies nearest to a time since the GPS origin."""
        usable = self.usable(gps_s)
        if not usable.size:
            raise InputError(f"{self.describe_span()}, not {gps_calendar(gps_s):%Y-%m-%d %H:%M}.")
        return usable[np.unique(usable["prn"], return_index=True)[1]]


def read_navigation(path: Path) -> NavigationFile:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as text:
            lines = _numbered(iter(lambda: text.readline(1000), ""))
            version, ionosphere = _read_header(lines)
            ephemerides = list(_read_records(lines, version))
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    if not ephemerides:
        raise InputError(f"{path}: it holds no GPS ephemeris.")
    name = os.fsencode(path).decode(errors="replace")
    return NavigationFile(name=name, ephemerides=np.stack(ephemerides), ionosphere=ionosphere)


def _numbered(lines: Iterable[str]) -> _Lines:
    for number, line in enumerate(lines, start=1):
        if number > MAX_LINES:
            raise ValueError(f"it is longer than the limit of {MAX_LINES:,} lines")
        if line.strip():
            yield number, line.rstrip().upper()


def _number(text: str) -> float:
    if not math.isfinite(value := float(text.replace("D", "E"))):
        raise ValueError(f"{text.strip()} is not a number")
    return value


def _read_header(lines: _Lines) -> tuple[int, Ionosphere]:
    _, first = next(lines, (0, ""))
    if "RINEX VERSION" not in first or first[20:21] != "N" or first.split()[0][0] not in "23":
        raise ValueError("it does not open as a GPS or mixed RINEX 2 or 3 navigation file does")
    terms = {"A": NIGHT_IONOSPHERE.alpha, "B": NIGHT_IONOSPHERE.beta}
    for _, line in lines:
        if line.endswith("END OF HEADER"):
            return int(first.split()[0][0]), Ionosphere(terms["A"], terms["B"])
        if line.endswith(("ION ALPHA", "ION BETA")):
            terms[line[64]] = tuple(_number(line[n : n + 12]) for n in range(2, 50, 12))
        elif line.startswith(("GPSA", "GPSB")):
            terms[line[3]] = tuple(_number(line[n : n + 12]) for n in range(5, 53, 12))
    raise ValueError("its header has no end")


def _read_records(lines: _Lines, version: int) -> Iterator[Records]:
    for number, line in lines:
        if version == 3 and not line.startswith("G"):
            continue
        rest = [text for _, text in itertools.islice(lines, len(RECORD_LINES) - 1)]
        try:
            ephemeris = _read_record([line, *rest], indent=version + 1)
        except ValueError:
            raise ValueError(f"the record at line {number} is cut off or has a bad number") from None
        if 1 <= ephemeris["prn"] <= PRN_COUNT and is_an_orbit(ephemeris):
            yield ephemeris


def _read_record(lines: list[str], indent: int) -> Records:
    ephemeris = np.zeros((), EPHEMERIS)
    for line, names in zip(lines, RECORD_LINES, strict=True):
        for name, start in zip(names, itertools.count(indent, _NUMBER_WIDTH), strict=False):
            if name:
                ephemeris[name] = _number(line[start : start + _NUMBER_WIDTH])
    prn, year, month, day, hour, minute, second = (
        int(float(word)) for word in lines[0][: indent + _NUMBER_WIDTH].lstrip("G").split()
    )
    if year < 100:
        year += 1900 if year >= 80 else 2000
    toc_s = gps_seconds(datetime(year, month, day, hour, minute, second))
    ephemeris["prn"] = prn
    ephemeris["toc_s"] = toc_s % WEEK_S
    # Writers disagree on whether the week field rolls over, but the epoch is a full date.
    ephemeris["week"] = (toc_s + wrap_week_s(float(ephemeris["toe_s"]) - toc_s)) // WEEK_S
    ephemeris["accuracy_index"] = np.searchsorted(ACCURACY_BOUNDS_M, ephemeris["accuracy_index"])
    return ephemeris
