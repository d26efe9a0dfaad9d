"""PX4's topics as a flight. They come from a ULog, or from the CSV files made of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnsswatch.capture.flight.log import (
    VELOCITY_NAMES,
    FlightLog,
    Series,
    fixes_of,
    no_series,
    series_of,
    states_of,
)
from gnsswatch.core.arrays import Floats, Records

Topic: TypeAlias = Mapping[str, NDArray[Any]]

TIME = "timestamp"
GPS_TOPICS = ("vehicle_gps_position", "sensor_gps")
# For each of our columns, the fields that may hold it and their units. PX4 1.15 renamed the first three.
GPS_FIELDS = {
    "lat_deg": {"latitude_deg": 1.0, "lat": 1e-7},
    "lon_deg": {"longitude_deg": 1.0, "lon": 1e-7},
    "height_m": {"altitude_msl_m": 1.0, "alt": 1e-3},
    "north_mps": {"vel_n_m_s": 1.0},
    "east_mps": {"vel_e_m_s": 1.0},
    "down_mps": {"vel_d_m_s": 1.0},
    "speed_mps": {"vel_m_s": 1.0},
    "course_rad": {"cog_rad": 1.0},
    "fix_type": {"fix_type": 1.0},
    "satellites": {"satellites_used": 1.0},
    "horizontal_accuracy_m": {"eph": 1.0},
    "vertical_accuracy_m": {"epv": 1.0},
    "speed_accuracy_mps": {"s_variance_m_s": 1.0},  # a standard deviation, whatever its name
    "noise": {"noise_per_ms": 1.0},
    "jamming_indicator": {"jamming_indicator": 1.0},
}
_WARNINGS = ("jamming_state", "spoofing_state")
_WARNED = 2
_HAS_VELOCITY, _LANDED = "vel_ned_valid", "landed"
_STEP_VELOCITY, _STEP_US = "delta_velocity", "delta_velocity_dt"


def _axes(name: str, count: int = 3) -> tuple[str, ...]:
    return tuple(f"{name}[{axis}]" for axis in range(count))


# For each series, the topics that may hold it. The one with most samples is taken.
SOURCES: dict[str, dict[str, tuple[str, ...]]] = {
    "force_mps2": {
        "sensor_combined": _axes("accelerometer_m_s2"),
        "vehicle_acceleration": _axes("xyz"),
        "vehicle_imu": (*_axes(_STEP_VELOCITY), _STEP_US),
    },
    "acceleration_mps2": {"vehicle_local_position": ("ax", "ay", "az")},
    "attitude": {"vehicle_attitude": _axes("q", 4)},
    "turn_rad_s": {"sensor_combined": _axes("gyro_rad"), "vehicle_angular_velocity": _axes("xyz")},
    "magnetic_gauss": {
        "vehicle_magnetometer": _axes("magnetometer_ga"),
        "sensor_combined": _axes("magnetometer_ga"),
    },
    "grounded": {"vehicle_land_detected": (_LANDED,)},
}


def _fields_by_topic() -> dict[str, tuple[str, ...]]:
    gps = (*(name for names in GPS_FIELDS.values() for name in names), *_WARNINGS, _HAS_VELOCITY)
    fields = dict.fromkeys(GPS_TOPICS, gps)
    for topics in SOURCES.values():
        for topic, names in topics.items():
            fields[topic] = (*fields.get(topic, ()), *names)
    return fields


FIELDS = _fields_by_topic()
"""All that is read of each topic, besides its time."""


def read_ulog(path: Path) -> FlightLog:
    from pyulog import ULog

    with path.open("rb") as stream:
        found = ULog(stream, list(FIELDS)).data_list
    first_instances = {data.name: data.data for data in sorted(found, key=lambda data: -data.multi_id)}
    return flight_of(str(path), "PX4 ULog", first_instances)


def flight_of(name: str, form: str, topics: Mapping[str, Topic]) -> FlightLog:
    sensors: dict[str, Any] = {
        sensor: max(
            (_series(topics.get(topic, {}), fields) for topic, fields in sources.items()),
            key=lambda series: series.t_s.size,
        )
        for sensor, sources in SOURCES.items()
    }
    fixes = max((_fixes(topics.get(topic, {TIME: np.empty(0)})) for topic in GPS_TOPICS), key=len)
    return FlightLog(name=name, form=form, fixes=fixes, **sensors)


def _times_s(topic: Topic) -> Floats:
    return np.asarray(np.where(topic[TIME] > 0, topic[TIME] / 1e6, np.nan))


def _series(topic: Topic, fields: tuple[str, ...]) -> Series:
    if not set(fields) <= set(topic):
        return no_series(len(fields) - (_STEP_US in fields))
    values = np.stack([topic[name] for name in fields], axis=1, dtype=np.float64)
    if _STEP_US in fields:
        values = values[:, :3] / np.where(values[:, 3:] > 0, values[:, 3:] / 1e6, np.nan)
    return (states_of if fields == (_LANDED,) else series_of)(_times_s(topic), values)


def _fixes(topic: Topic) -> Records:
    columns = {"t_s": _times_s(topic)}
    for column, fields in GPS_FIELDS.items():
        if name := next((name for name in fields if name in topic), None):
            columns[column] = topic[name].astype(np.float64) * fields[name]
    if _HAS_VELOCITY in topic:
        for column in set(VELOCITY_NAMES) & set(columns):
            columns[column][topic[_HAS_VELOCITY] == 0] = np.nan
    if states := [topic[name] >= _WARNED for name in _WARNINGS if name in topic]:
        columns["interference_flag"] = np.any(states, axis=0).astype(np.float64)
    return fixes_of(columns)
