"""GPS-SDR-SIM's motion files: ECEF or latitude, longitude and height as CSV, or NMEA GGA."""

import csv
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position

ROWS_PER_S = 10
MAX_FILE_MB = 32

_HEIGHTS_M = (-500, 100_000)
_MAX_SPEED_MPS = 12_000
# Files round their positions by up to a wavelength, which a carrier loop would feel as jolts.
_SMOOTHING = np.array([math.comb(8, n) for n in range(9)]) / 2**8
_CUBIC_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_SENTENCE = re.compile(r"\W*\$[A-Z]{5}\b", re.IGNORECASE)
_COLUMN_NAMES = ("t|time.*", "x|lat.*", "y|lon.*", "z|h|height.*|alt.*")
_LAYOUT = "Rows are time,x,y,z or time,latitude,longitude,height"

_Rows = Iterator[tuple[int, list[str]]]


class Track:
    def __init__(self, name: str, ecef_m: Floats) -> None:
        """`ecef_m` is shaped (row, 3)."""
        self.start = Position.from_ecef(ecef_m[0])
        self._name, self._rows = name, len(ecef_m)
        enu_m = (ecef_m - ecef_m[0]) @ self.start.enu_axes().T
        # An odd reflection keeps the position and the velocity at either end.
        margin = _SMOOTHING.size // 2 + 1
        padded_m = np.pad(enu_m, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
        self._controls_m = np.stack([np.convolve(axis, _SMOOTHING, "valid") for axis in padded_m.T], axis=-1)

    def check_lasts(self, duration_s: float) -> None:
        if duration_s > self._rows / ROWS_PER_S:
            raise InputError(
                f"{self._name}: its {self._rows} rows last {self._rows / ROWS_PER_S:g} s at {ROWS_PER_S} "
                f"rows a second, whatever their times say, and duration_s is {duration_s:g}."
            )

    def travelled_enu_m(self, t_s: Floats) -> Floats:
        """Shaped (time, 3), with a continuous acceleration. Beyond either end the motion goes straight on."""
        inside = np.clip(t_s * ROWS_PER_S, 0, self._rows - 1)
        row = np.minimum(inside.astype(np.int64), self._rows - 2)
        controls_m = self._controls_m[row[:, None] + np.arange(4)]
        weights = (inside - row)[:, None] ** np.arange(4) @ _CUBIC_B_SPLINE
        beyond_m = (t_s * ROWS_PER_S - inside)[:, None] * (controls_m[:, 2] - controls_m[:, 1])
        return np.asarray(np.einsum("tc,tca->ta", weights, controls_m) + beyond_m)


def read_track(path: str) -> Track:
    """Raises `InputError`. A file that has not changed is read only once."""
    try:
        status = Path(path).stat()
        if not Path(path).is_file() or status.st_size > MAX_FILE_MB << 20:
            raise ValueError(f"a motion file is a text file of at most {MAX_FILE_MB} MB")
        return _read(path, (status.st_mtime_ns, status.st_size))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. Save it as that.") from None
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


@functools.lru_cache(maxsize=4)
def _read(path: str, _version: tuple[int, int]) -> Track:
    lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    middle = lines[len(lines) // 2 :][:10]
    delimiter = max(",;\t", key=lambda mark: sum(line.count(mark) for line in middle) * (1 + (mark != ",")))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip())
    is_nmea = any(map(_SENTENCE.match, lines[:100]))
    places = dict(_gga_places(rows) if is_nmea else _table_places(rows))
    if len(places) < 2:
        raise ValueError(f"it has fewer than two positions. {_LAYOUT}, or NMEA GGA sentences")

    numbers, ecef_m = list(places), np.array(list(places.values()))
    if not _HEIGHTS_M[0] <= (height_m := Position.from_ecef(ecef_m[0]).height_m) <= _HEIGHTS_M[1]:
        raise ValueError(
            f"line {numbers[0]} is at a height of {height_m:.0f} m, and a track has to start between "
            f"{_HEIGHTS_M[0]} and {_HEIGHTS_M[1]} m. {_LAYOUT}, in metres and degrees"
        )
    steps_m = np.linalg.norm(np.diff(ecef_m, axis=0), axis=1)
    for row in np.flatnonzero(steps_m * ROWS_PER_S > _MAX_SPEED_MPS):
        raise ValueError(f"line {numbers[row + 1]} lies {steps_m[row]:.0f} m from the position 0.1 s before")
    return Track(path, ecef_m)


def _table_places(rows: _Rows) -> Iterator[tuple[int, Floats]]:
    has_begun = False
    for line, cells in rows:
        if not has_begun and not any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in cells[1:]):
            _check_heading(line, cells)
            continue
        has_begun = True
        if len(cells) < 4 or any(cells[4:]):
            raise ValueError(f"line {line} has {len(cells)} columns and not 4. {_LAYOUT}")
        first, second, third = (_number(line, cell) for cell in cells[1:4])
        is_ecef = math.hypot(first, second) > 1000
        yield line, np.array([first, second, third]) if is_ecef else _ecef_m(line, first, second, third)


def _check_heading(line: int, cells: list[str]) -> None:
    for column, cell in enumerate(cells if len(cells) >= 4 else []):
        word = re.split("[^a-z]", cell.lower())[0]
        if any(re.fullmatch(names, word) for names in _COLUMN_NAMES[1:column] + _COLUMN_NAMES[column + 1 :]):
            raise ValueError(f"line {line} has {cell!r} as column {column + 1}. {_LAYOUT}")


def _gga_places(rows: _Rows) -> Iterator[tuple[int, Floats]]:
    for line, cells in rows:
        if not re.search(r"\$\w\wGGA", cells[0], re.IGNORECASE):
            continue
        if len(cells) < 12:
            raise ValueError(f"the GGA sentence at line {line} is cut off")
        if cells[6] == "0" or not cells[2]:
            raise ValueError(f"the GGA sentence at line {line} has no fix")
        lat_deg, lon_deg = _degrees(line, cells[2], cells[3], "NS"), _degrees(line, cells[4], cells[5], "EW")
        altitude_m, geoid_m = _number(line, cells[9]), _number(line, cells[11] or "0")
        yield line, _ecef_m(line, lat_deg, lon_deg, altitude_m + geoid_m)


def _degrees(line: int, text: str, side: str, sides: str) -> float:
    degrees, minutes = divmod(_number(line, text), 100)
    if side.upper() not in tuple(sides) or degrees < 0 or minutes >= 60:
        raise ValueError(f"line {line} has {text},{side} for degrees and minutes, then {' or '.join(sides)}")
    return (degrees + minutes / 60) * (1 if side.upper() == sides[0] else -1)


def _ecef_m(line: int, lat_deg: float, lon_deg: float, height_m: float) -> Floats:
    if abs(lat_deg) > 90 or not -180 <= lon_deg <= 360:
        raise ValueError(f"line {line} has a latitude of {lat_deg:g} and a longitude of {lon_deg:g} degrees")
    return Position(lat_deg, lon_deg, height_m).ecef_m()


def _number(line: int, text: str) -> float:
    if not re.fullmatch(r"[-+]?(\d{1,9}(\.\d*)?|\.\d+)([eE](-\d+|\+?0*\d))?", text):
        raise ValueError(f"line {line} has {text[:30]!r} where a number such as -1234.5 belongs")
    return float(text)
