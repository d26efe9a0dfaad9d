"""A ground station's log of MAVLink messages (`.tlog`)."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.ardupilot import over_ground
from gnsswatch.capture.flight.log import FlightLog, Series, fixes_of, series_of, states_of
from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.errors import InputError

_GPS, _ATTITUDE, _STATE = "GPS_RAW_INT", "ATTITUDE", "EXTENDED_SYS_STATE"
_IMU_FIELDS = tuple(axis + sensor for sensor in ("acc", "gyro", "mag") for axis in "xyz")
_FIELDS = {
    _GPS: ("fix_type", "lat", "lon", "alt", "vel", "cog", "satellites_visible", "h_acc", "v_acc", "vel_acc"),
    _ATTITUDE: ("roll", "pitch", "yaw"),
    _STATE: ("landed_state",),
    "RAW_IMU": _IMU_FIELDS,
    "SCALED_IMU": _IMU_FIELDS,
    "HIGHRES_IMU": _IMU_FIELDS,
}
_THOUSANDTHS = np.repeat([rotations.GRAVITY_MPS2[2] / 1e3, 1e-3, 1e-3], 3)
_IMU_UNITS = {"RAW_IMU": _THOUSANDTHS, "SCALED_IMU": _THOUSANDTHS, "HIGHRES_IMU": np.ones(9)}
_ON_GROUND = 1
_UNKNOWN_8, _UNKNOWN_16 = 0xFF, 0xFFFF
_REBOOT_S = 2.0
_MAX_STALL_S = 60.0  # a link holds messages back for seconds, and any other clock is off by years


def read_telemetry(path: Path) -> FlightLog:
    tables = _read_tables(path)
    times_s = {kind: _autopilot_times_s(table, tables[_ATTITUDE]) for kind, table in tables.items()}
    imu = max(_IMU_UNITS, key=lambda kind: len(tables[kind]))
    force, turn, magnetic = (
        series_of(times_s[imu], values) for values in np.hsplit(tables[imu][:, 2:] * _IMU_UNITS[imu], 3)
    )
    angles = series_of(times_s[_ATTITUDE], tables[_ATTITUDE][:, 2:])
    return FlightLog(
        name=str(path),
        form="MAVLink telemetry",
        fixes=_fixes(times_s[_GPS], tables[_GPS]),
        force_mps2=force,
        turn_rad_s=turn,
        magnetic_gauss=magnetic,
        attitude=Series(angles.t_s, rotations.from_euler(*angles.values.T)),
        grounded=states_of(times_s[_STATE], tables[_STATE][:, 2:] == _ON_GROUND),
    )


def _read_tables(path: Path) -> dict[str, Floats]:
    """For each kind of message its rows: when it arrived, when it was sent, and then its `_FIELDS`."""
    from pymavlink import mavutil

    # Left to itself it keeps to the first message's protocol, and many logs begin in the old one.
    os.environ["MAVLINK20"] = "1"
    mavutil.set_dialect(mavutil.current_dialect)
    vehicles: dict[int, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    with mavutil.mavlogfile(str(path)) as reader:
        while (message := reader.recv_msg()) is not None:
            if (kind := message.get_type()) in _FIELDS and not _is_of_a_spare_imu(message):
                sent_s = getattr(message, "time_usec", getattr(message, "time_boot_ms", np.nan) * 1e3) / 1e6
                values = [getattr(message, name, np.nan) for name in _FIELDS[kind]]
                vehicles[message.get_srcSystem()][kind].append([reader.timestamp, sent_s, *values])
    rows = _only_vehicle(path, vehicles)
    return {kind: np.array(rows.get(kind, [])).reshape(-1, 2 + len(names)) for kind, names in _FIELDS.items()}


def _is_of_a_spare_imu(message: Any) -> bool:
    return "id" in message.fieldnames and message.id > 0


def _only_vehicle(
    path: Path, vehicles: Mapping[int, Mapping[str, list[list[float]]]]
) -> Mapping[str, list[list[float]]]:
    flown = sorted(system for system, rows in vehicles.items() if _GPS in rows and _ATTITUDE in rows)
    if len(flown) > 1:
        raise InputError(
            f"{path} holds the vehicles {', '.join(map(str, flown))}. "
            "Take one out with: mavlogdump.py --source-system N --output ONE.tlog"
        )
    ranked = sorted(vehicles, key=lambda system: (system in flown, _GPS in vehicles[system]))
    return vehicles[ranked[-1]] if ranked else {}


def _autopilot_times_s(table: Floats, attitude: Floats) -> Floats:
    """The radio delays messages unevenly, so a message's own time is better than that of its arrival.

    But some give UTC or nothing, so the attitude's clock is the reference. It runs on across a reboot.
    """
    arrived_s, sent_s = table[:, :2].T
    if not len(attitude):
        return np.asarray(arrived_s - arrived_s[:1])
    clock_arrived_s, clock_s = attitude[:, :2].T
    lost_s = np.diff(clock_arrived_s) - np.diff(clock_s)
    before_reboots_s = np.append(0, np.cumsum(np.where(np.diff(clock_s) < -_REBOOT_S, lost_s, 0)))
    last = (np.maximum.accumulate(clock_arrived_s).searchsorted(arrived_s, side="right") - 1).clip(0)
    expected_s = clock_s[last] + arrived_s - clock_arrived_s[last]
    own_s = np.where((sent_s > 0) & (np.abs(sent_s - expected_s) < _MAX_STALL_S), sent_s, expected_s)
    return np.asarray(own_s + before_reboots_s[last])


def _fixes(t_s: Floats, table: Floats) -> Records:
    fix_type, lat, lon, alt_mm, speed_cm_s, course_cdeg, satellites, *accuracies_mm = table[:, 2:].T
    speed_mps, course_deg = (
        np.where(raw == _UNKNOWN_16, np.nan, raw / 100) for raw in (speed_cm_s, course_cdeg)
    )
    # A fix is sent again until there is a new one, and type 0 means that no receiver is connected.
    is_new = np.diff(table[:, 1:], axis=0, prepend=-1).any(axis=1, where=~np.isnan(table[:, 1:]))
    return fixes_of(
        {
            "t_s": np.where(is_new & (fix_type > 0), t_s, np.nan),
            "fix_type": fix_type,
            "lat_deg": lat / 1e7,
            "lon_deg": lon / 1e7,
            "height_m": alt_mm / 1e3,
            **over_ground(speed_mps, course_deg),
            "satellites": np.where(satellites == _UNKNOWN_8, np.nan, satellites),
            "horizontal_accuracy_m": accuracies_mm[0] / 1e3,
            "vertical_accuracy_m": accuracies_mm[1] / 1e3,
            "speed_accuracy_mps": accuracies_mm[2] / 1e3,
        }
    )
