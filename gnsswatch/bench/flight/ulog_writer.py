"""A flight as a PX4 ULog, with the topics and fields that gnsswatch reads."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.capture.flight.log import FlightLog
from gnsswatch.capture.flight.px4 import GPS_FIELDS, GPS_TOPICS, SOURCES, TIME
from gnsswatch.core.arrays import Floats

_HEADER = b"ULog\x01\x12\x35\x01" + bytes(8)
_TYPE_NAMES = {"<u8": "uint64_t", "<i4": "int32_t", "<f4": "float", "<f8": "double"}
_DATA_HEAD = [("size", "<u2"), ("kind", "S1"), ("topic", "<u2")]
_WRITTEN_TOPICS = {
    "force_mps2": "sensor_combined",
    "attitude": "vehicle_attitude",
    "turn_rad_s": "vehicle_angular_velocity",
    "magnetic_gauss": "vehicle_magnetometer",
}


def topics_of(flight: FlightLog, *, old_fields: bool = False) -> dict[str, dict[str, NDArray[Any]]]:
    def stamps(t_s: Floats) -> dict[str, NDArray[Any]]:
        return {TIME: (t_s * 1e6).round().astype("<u8")}

    topics = {GPS_TOPICS[0]: stamps(flight.fixes["t_s"])}
    for column, fields in GPS_FIELDS.items():
        name, unit = list(fields.items())[-1 if old_fields else 0]
        values = flight.fixes[column] / unit
        topics[GPS_TOPICS[0]][name] = values if unit == 1 else np.nan_to_num(values).round().astype("<i4")
    for sensor, topic in _WRITTEN_TOPICS.items():
        t_s, values = getattr(flight, sensor)
        if t_s.size:
            topics[topic] = stamps(t_s) | dict(
                zip(SOURCES[sensor][topic], values.T.astype("<f4"), strict=True)
            )
    return topics


def write_ulog(path: Path, topics: Mapping[str, Mapping[str, NDArray[Any]]]) -> None:
    """Samples are written in order of time, as a logger does."""
    formats, additions, samples = [], [], []
    for number, (topic, fields) in enumerate(topics.items()):
        formats.append(_message(b"F", f"{topic}:{_declared(fields)}".encode()))
        additions.append(_message(b"A", struct.pack("<BH", 0, number) + topic.encode()))
        rows = np.empty(
            len(fields[TIME]), _DATA_HEAD + [(name, one.dtype.str) for name, one in fields.items()]
        )
        rows["size"], rows["kind"], rows["topic"] = rows.itemsize - 3, b"D", number
        for name, values in fields.items():
            rows[name] = values
        samples += rows.view(f"V{rows.itemsize}").tolist()
    order = np.concatenate([fields[TIME] for fields in topics.values()]).argsort(kind="stable").tolist()
    path.write_bytes(b"".join([_HEADER, *formats, *additions, *(samples[row] for row in order)]))


def _message(kind: bytes, content: bytes) -> bytes:
    return struct.pack("<H", len(content)) + kind + content


def _declared(fields: Mapping[str, NDArray[Any]]) -> str:
    """An array is declared once, with its length."""
    declared = {}
    for field, values in fields.items():
        name, _, place = field.rstrip("]").partition("[")
        declared[name] = _TYPE_NAMES[values.dtype.str] + (f"[{int(place) + 1}]" if place else "")
    return "".join(f"{kind} {name};" for name, kind in declared.items())
