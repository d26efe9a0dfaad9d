"""ArduPilot's DataFlash log (`.bin`), with the fields of 2014 and of today."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.log import FlightLog, Series, fixes_of, series_of, states_of
from gnsswatch.core.arrays import Floats, Integers, Records

_FIELDS = {
    "GPS": ("Status", "NSats", "Lat", "Lng", "Alt", "Spd", "GCrs", "VZ"),
    "GPA": ("HAcc", "VAcc", "SAcc"),
    "UBX3": ("hAcc", "vAcc", "sAcc"),
    "UBX1": ("noisePerMS", "jamInd"),
    "IMU": ("AccX", "AccY", "AccZ", "GyrX", "GyrY", "GyrZ"),
    "ATT": ("Roll", "Pitch", "Yaw"),
    "MAG": ("MagX", "MagY", "MagZ"),
    "EV": ("Id",),
}
# The first that a message has. In an old GPS message TimeMS is the time of week; in a new IMU one T is heat.
_TIME_UNITS_S = {"TimeUS": 1e-6, "T": 1e-3, "TimeMS": 1e-3}
_INSTANCE_FIELDS = ("I", "Instance")
_DISARMED, _LANDED, _NOT_LANDED = 11, 18, 28
_HEADER_BYTES = 3
_NO_RECEIVER = 0
_MAX_HEALTH_AGE_S = 10.0


def read_dataflash(path: Path) -> FlightLog:
    tables = _read_tables(path)

    def series(kind: str, columns: slice = slice(3), scale: float = 1.0) -> Series:
        return series_of(tables[kind][:, 0], tables[kind][:, 1:][:, columns] * scale)

    angles = series("ATT", scale=np.pi / 180)
    events = tables["EV"][np.isin(tables["EV"][:, 1], (_DISARMED, _LANDED, _NOT_LANDED))]
    return FlightLog(
        name=str(path),
        form="ArduPilot DataFlash",
        fixes=_fixes(tables["GPS"], max(tables["GPA"], tables["UBX3"], key=len), tables["UBX1"]),
        force_mps2=series("IMU"),
        turn_rad_s=series("IMU", slice(3, 6)),
        attitude=Series(angles.t_s, rotations.from_euler(*angles.values.T)),
        magnetic_gauss=series("MAG", scale=1e-3),
        grounded=states_of(events[:, 0], events[:, 1:] != _NOT_LANDED),
    )


class _Messages(NamedTuple):
    places: Integers
    """In the file."""
    columns: dict[str, Floats]
    t_s: Floats | None
    """An old event has no time of its own."""


def _read_tables(path: Path) -> dict[str, Floats]:
    """For each kind of message the first instance's rows: the time, and then its `_FIELDS`."""
    from pymavlink.DFReader import DFReader_binary

    with DFReader_binary(str(path), zero_time_base=True) as reader:
        by_kind = {kind: _messages(reader, kind) for kind in _FIELDS}
    tables = {}
    for kind, (places, columns, t_s) in by_kind.items():
        table = np.full((len(places), 1 + len(_FIELDS[kind])), np.nan)
        table[:, 0] = _latest_times_s(by_kind.values(), places) if t_s is None else t_s
        for place, name in enumerate(_FIELDS[kind], 1):
            table[:, place] = columns.get(name, np.nan)
        instances = next(
            (columns[name] for name in _INSTANCE_FIELDS if name in columns), np.zeros(len(table))
        )
        tables[kind] = table[instances == instances.min(initial=np.inf)]
    return tables


def _messages(reader: Any, kind: str) -> _Messages:
    """All at once, from the library's index. One by one, it takes a second for each 2 MB."""
    from pymavlink.DFReader import FORMAT_TO_STRUCT

    if (form := reader.formats.get(reader.name_to_id.get(kind))) is None or form.name != kind:
        return _Messages(np.empty(0, np.int64), {}, np.empty(0))
    codes = (FORMAT_TO_STRUCT[letter][0] for letter in form.msg_fmts)
    layout = np.dtype([("", f"V{code[:-1]}" if code.endswith("s") else f"<{code}") for code in codes])
    if _HEADER_BYTES + layout.itemsize != form.len:
        raise ValueError(f"the fields of {kind} do not add up to its length")
    places = np.array(reader.offsets[form.type], np.int64) + _HEADER_BYTES
    places = places[places + layout.itemsize <= reader.data_len]
    bodies = np.ndarray(
        reader.data_len - layout.itemsize + 1, f"V{layout.itemsize}", reader.data_map, strides=1
    )
    rows = bodies[places].view(layout)
    wanted = {*_FIELDS[kind], *_TIME_UNITS_S, *_INSTANCE_FIELDS}
    columns = {
        name: rows[f"f{place}"].astype(np.float64) / (1 / (unit or 1))
        for place, (name, unit) in enumerate(zip(form.columns, form.msg_mults, strict=False))
        if name in wanted
    }
    t_s = next((columns[name] * unit_s for name, unit_s in _TIME_UNITS_S.items() if name in columns), None)
    return _Messages(places, columns, t_s)


def _latest_times_s(kinds: Iterable[_Messages], places: Integers) -> Floats:
    """Of the last message before each of these places that has a time."""
    timed = np.concatenate([np.column_stack([one.places, one.t_s]) for one in kinds if one.t_s is not None])
    return states_of(timed[:, 0], timed[:, 1:]).latest(places.astype(np.float64))[:, 0]


def _fixes(gps: Floats, accuracies: Floats, front_end: Floats) -> Records:
    t_s, status, satellites, lat_deg, lon_deg, height_m, speed_mps, course_deg, down_mps = gps[
        gps[:, 1] != _NO_RECEIVER
    ].T
    (horizontal_m, vertical_m, speed_accuracy_mps), (noise, jamming_indicator) = (
        states_of(table[:, 0], table[:, 1:]).latest(t_s, _MAX_HEALTH_AGE_S).T
        for table in (accuracies, front_end)
    )
    return fixes_of(
        {
            "t_s": t_s,
            "fix_type": status,
            "lat_deg": lat_deg,
            "lon_deg": lon_deg,
            "height_m": height_m,
            **over_ground(speed_mps, course_deg),
            "down_mps": down_mps,
            "satellites": satellites,
            "horizontal_accuracy_m": horizontal_m,
            "vertical_accuracy_m": vertical_m,
            "speed_accuracy_mps": speed_accuracy_mps,
            "noise": noise,
            "jamming_indicator": jamming_indicator,
        }
    )


def over_ground(speed_mps: Floats, course_deg: Floats) -> dict[str, Floats]:
    """As columns of `FIX`."""
    course_rad = np.radians(course_deg)
    return {
        "speed_mps": speed_mps,
        "course_rad": (course_rad + np.pi) % (2 * np.pi) - np.pi,
        "north_mps": speed_mps * np.cos(course_rad),
        "east_mps": speed_mps * np.sin(course_rad),
    }
