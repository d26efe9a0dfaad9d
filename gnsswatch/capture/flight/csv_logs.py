"""PX4's topics as CSV: the files that `ulog2csv` writes, and the UAV Attack Dataset's merged one."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gnsswatch.capture.flight.log import PLACE_NAMES, FlightLog
from gnsswatch.capture.flight.px4 import FIELDS, GPS_FIELDS, GPS_TOPICS, TIME, Topic, flight_of
from gnsswatch.capture.tables.columns import Columns, places_of, require_columns
from gnsswatch.capture.tables.files import open_table
from gnsswatch.core.arrays import Flags, Floats
from gnsswatch.core.errors import InputError

_GPS = GPS_TOPICS[0]
_TOPIC_FILE = re.compile(rf"(?:(.*)_)?({'|'.join(FIELDS)})_(\d+)\.csv", re.IGNORECASE)
# The estimator has these fields too, so the merge gave the receiver's a suffix.
_SHARED_FIELDS, _RECEIVERS = ("lat", "lon", "alt", "eph", "epv"), "_y"
_MERGED_SENSORS = ("sensor_combined", "vehicle_local_position", "vehicle_attitude", "vehicle_magnetometer")
_WHOLE_FIELDS = ("lat", "lon", "alt", "satellites_used", "noise_per_ms")
_BEND, _BEND_SHARE = 5e-6, 2.5e-9  # rounding to a spreadsheet's ten digits bends a line by less
_ROUNDED_UNITS = 1000


def read_topic_folder(folder: Path) -> FlightLog:
    matches = [(match, path) for path in folder.iterdir() if (match := _TOPIC_FILE.fullmatch(path.name))]
    matches = [(match, path) for match, path in matches if not path.name.startswith(".")]
    logs = sorted({match[1] or "" for match, _ in matches})
    if not logs:
        raise InputError(
            f"{folder}: it has none of ulog2csv's files, such as LOG_{_GPS}_0.csv. Name the log itself."
        )
    if len(logs) > 1:
        raise InputError(f"{folder}: it has the files of {' and '.join(logs[:2])}. Give each log a folder.")
    first_instances = {
        match[2].lower(): path for match, path in sorted(matches, key=lambda one: -int(one[0][3]))
    }
    topics = {
        topic: _read_fields(path, FIELDS[topic])
        for topic, path in first_instances.items()
        if path.stat().st_size
    }
    for topic in set(GPS_TOPICS) & set(topics):
        _require_places(first_instances[topic], topics[topic])
    return flight_of(str(folder), "ulog2csv files", topics)


def read_merged(path: Path) -> FlightLog:
    """One topic's file is read too, as a log that lacks the others."""
    others = {name for topic in _MERGED_SENSORS for name in FIELDS[topic]}
    marked = [name + _RECEIVERS for name in _SHARED_FIELDS]
    given = _read_fields(path, [*FIELDS[_GPS], *marked, *sorted(others)])
    if any(name in given for name in marked):
        given = {
            name.removesuffix(_RECEIVERS) if name in marked else name: values
            for name, values in given.items()
            if name not in _SHARED_FIELDS
        }
    _require_places(path, given)
    order = np.argsort(given[TIME], kind="stable")
    topics: dict[str, Topic] = {
        topic: {name: given[name][order] for name in (TIME, *FIELDS[topic]) if name in given}
        for topic in (_GPS, *_MERGED_SENSORS)
    }
    if others & set(given):
        topics = {topic: _as_logged(fields) for topic, fields in topics.items()}
    return flight_of(str(path), "merged CSV", topics)


def _read_fields(path: Path, fields: Sequence[str]) -> dict[str, Floats]:
    try:
        return _read_whole_rows(path, fields)
    except InputError as error:
        with _less_unfinished_line(path) as whole:
            try:
                return _read_whole_rows(whole, fields)
            except InputError as other:
                raise InputError(str(other).replace(str(whole), str(path))) from error


@contextmanager
def _less_unfinished_line(path: Path) -> Iterator[Path]:
    """A log may be cut off in the middle of a row."""
    whole, newline, unfinished = path.read_bytes().rpartition(b"\n")
    if not newline or not unfinished:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / path.name).write_bytes(whole + newline)
        yield Path(folder) / path.name


def _read_whole_rows(path: Path, fields: Sequence[str]) -> dict[str, Floats]:
    names = {name: name for name in (TIME, *fields)}
    table = open_table(path, names)
    places = places_of(path, table.top[0], names)
    require_columns(path, places, [TIME])
    if len(table.top) == 1:
        return {name: np.empty(0) for name in places}
    columns = Columns(path, table.read(1, list(places.values()), []))
    return {name: columns.numbers(place, name).astype(np.float64) for name, place in places.items()}


def _require_places(path: Path, given: Topic) -> None:
    for column in PLACE_NAMES:
        if not any(name in given for name in GPS_FIELDS[column]):
            raise InputError(f"{path}: it has no column {' or '.join(GPS_FIELDS[column])} from the receiver.")
    for name, in_degrees in (("lat", "latitude_deg"), ("lon", "longitude_deg")):
        values = given.get(name, np.empty(0))
        if in_degrees in given or (values := np.unique(values[np.abs(values) > 0])).size < 1:
            continue
        if np.abs(values).max() <= 360:
            raise InputError(
                f"{path}: {name} seems to be in degrees, and not 1e-7 of one. Call it {in_degrees}."
            )
        if not (values % _ROUNDED_UNITS).any() and len(np.unique(given.get("alt", 0))) > 2:
            raise InputError(f"{path}: {name} has lost its last digits, as spreadsheets save long numbers.")


def _as_logged(topic: Topic) -> Topic:
    """The merge drew straight lines, by row, between a topic's samples, so its rows look ahead.

    The samples themselves are where the lines bend.
    """
    names = [name for name in topic if name != TIME]
    if not names:
        return topic
    table = np.stack([topic[name] for name in names], axis=1)
    is_first = np.diff(topic[TIME], prepend=-np.inf) > 0
    rows = np.flatnonzero(is_first & np.isfinite(table).any(axis=1))
    is_sample = _bends(np.nan_to_num(table[rows]))
    for name in set(_WHOLE_FIELDS) & set(names):
        is_sample &= ~(topic[name][rows] % 1 > 0)
    return {name: values[rows[is_sample]] for name, values in topic.items()}


def _bends(table: Floats) -> Flags:
    """Where a value is held instead, the first row that has it. But the opening rows may be filled back."""
    moves = np.diff(table, axis=0, prepend=np.nan, append=np.nan)
    is_straight = np.abs(np.diff(moves, axis=0)) <= _BEND + _BEND_SHARE * np.abs(table)
    is_new = np.asarray((moves[:-1] != 0).any(axis=1))
    if is_new[1:].any():
        is_new[0], is_new[is_new[1:].argmax()] = False, True
    return np.asarray(is_new & ~is_straight.all(axis=1))
