"""ArduPilot's DataFlash log (`.bin`), with the fields of 2014 and of today."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.log import FlightLog, Series, fixes_of, series_of, states_of
from gnsswatch.core.arrays import Floats, Records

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


def _read_tables(path: Path) -> dict[str, Floats]:
    """For each kind of message the first instance's rows: the time, and then its `_FIELDS`."""
    from pymavlink.DFReader import DFReader_binary

    rows: dict[str, dict[int, list[list[float]]]] = {kind: defaultdict(list) for kind in _FIELDS}
    with DFReader_binary(str(path), zero_time_base=True) as reader:
        layouts = {form.name: _layout(form.columns) for form in reader.formats.values()}
        t_s, kinds = np.nan, set(_FIELDS)
        while (message := reader.recv_match(type=kinds)) is not None:
            kind = message.get_type()
            clock, instance = layouts[kind]
            if clock:  # an old event has no time of its own
                t_s = getattr(message, clock) * _TIME_UNITS_S[clock]
            values = [getattr(message, name, np.nan) for name in _FIELDS[kind]]
            rows[kind][getattr(message, instance) if instance else 0].append([t_s, *values])
    return {kind: _first_instance(rows[kind], 1 + len(fields)) for kind, fields in _FIELDS.items()}


def _layout(columns: Sequence[str]) -> tuple[str, str]:
    clock, instance = (
        next((name for name in names if name in columns), "") for names in (_TIME_UNITS_S, _INSTANCE_FIELDS)
    )
    return clock, instance


def _first_instance(instances: Mapping[int, Any], width: int) -> Floats:
    return np.array(instances[min(instances)] if instances else [], np.float64).reshape(-1, width)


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
