"""Simulated flights, and the files that other programs would make of them."""

import functools
import struct
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from gnsswatch.bench.flight.simulator import simulate_flight
from gnsswatch.bench.flight.ulog_writer import topics_of, write_ulog
from gnsswatch.capture.flight.log import Series
from gnsswatch.detector.flight.alarms import judge
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import Student

GPS = "vehicle_gps_position"
SEED = 2_000_000  # neither trained nor reported on


@functools.cache
def calm(seed=0, duration_s=120, style="mission", gps_rate_hz=5, imu_rate_hz=50, crashes=False):
    options = {"gps_rate_hz": gps_rate_hz, "imu_rate_hz": imu_rate_hz, "crashes": crashes}
    return simulate_flight(SEED + seed, duration_s, style=style, has_faults=False, **options)


def at(flight, elapsed_s):
    return flight.span_s[0] + elapsed_s


def changed(flight, start_s, end_s=np.inf, **changes):
    """With each of these columns of the fixes passed through a function, from one time to another."""
    fixes = flight.fixes.copy()
    rows = (fixes["t_s"] >= start_s) & (fixes["t_s"] < end_s)
    for name, change in changes.items():
        fixes[name][rows] = change(fixes[name][rows])
    return replace(flight, fixes=fixes)


def with_gap(flight, start_s, end_s):
    def kept(t_s):
        return (t_s < start_s) | (t_s > end_s)

    sensors = {
        name: Series(one.t_s[kept(one.t_s)], one.values[kept(one.t_s)])
        for name, one in vars(flight).items()
        if isinstance(one, Series)
    }
    return replace(flight, fixes=flight.fixes[kept(flight.fixes["t_s"])], **sensors)


def judged(flight, **options):
    return judge(Evidence(flight, Student.read(), **options))


def ulog(path, flight, **options):
    write_ulog(path, topics_of(flight, **options))
    return path


def merged(flight):
    """As the UAV Attack Dataset was made: an outer join, with straight lines by row."""
    topics = {name: pd.DataFrame(one) for name, one in topics_of(flight, old_fields=True).items()}
    gps = topics[GPS].rename(columns={name: f"{name}_y" for name in ("lat", "lon", "alt", "eph", "epv")})
    attitude = topics["vehicle_attitude"]
    attitude["q[0]"] += 2e-4 * np.random.default_rng(0).normal(size=len(attitude))  # a real one never rests
    table = gps.merge(attitude, how="outer", on="timestamp")
    table = table.merge(topics["sensor_combined"], how="outer", on="timestamp")
    table = table.astype(float).interpolate(limit_direction="both").astype({"timestamp": int})
    return table.assign(lat_x=1.0, eph=99.0, label="benign")


def _euler_rad(flight):
    return Rotation.from_quat(flight.attitude.values, scalar_first=True).as_euler("xyz")


def dataflash(path, flight):
    """As ArduPilot 4 writes it, with a second GPS and IMU that give nonsense."""
    layouts = {
        "GPS": ("QBBBLLefff", "<QBBBiiifff", "TimeUS,I,Status,NSats,Lat,Lng,Alt,Spd,GCrs,VZ"),
        "GPA": ("QBCCC", "<QBHHH", "TimeUS,I,HAcc,VAcc,SAcc"),
        "IMU": ("QBfffffff", "<QBfffffff", "TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ,T"),
        "ATT": ("Qfff", "<Qfff", "TimeUS,Roll,Pitch,Yaw"),
    }
    rows = []
    for fix in flight.fixes:
        place = round(fix["lat_deg"] * 1e7), round(fix["lon_deg"] * 1e7), round(fix["height_m"] * 100)
        motion = fix["speed_mps"], np.degrees(fix["course_rad"]) % 360, fix["down_mps"]
        rows.append((fix["t_s"], "GPS", (0, 3, int(fix["satellites"]), *place, *motion)))
        rows.append((fix["t_s"], "GPS", (1, 3, 4, 5, 6, 7, 0, 0, 0)))
        rows.append((fix["t_s"], "GPA", (0, round(fix["horizontal_accuracy_m"] * 100), 200, 30)))
    for t_s, turn, force in zip(*flight.turn_rad_s, flight.force_mps2.values, strict=True):
        rows += [(t_s, "IMU", (1, *[9.0] * 7)), (t_s, "IMU", (0, *turn, *force, 45.0))]
    rows += [
        (t_s, "ATT", np.degrees(one))
        for t_s, one in zip(flight.attitude.t_s, _euler_rad(flight), strict=True)
    ]
    content = []
    for number, (name, (form, packing, columns)) in enumerate(layouts.items()):
        texts = (text.encode() for text in (name, form, columns))
        content.append(
            b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, 3 + struct.calcsize(packing), *texts)
        )
    for t_s, name, values in sorted(rows, key=lambda row: row[0]):
        head = b"\xa3\x95" + bytes([list(layouts).index(name)])
        content.append(head + struct.pack(layouts[name][1], round(t_s * 1e6), *values))
    path.write_bytes(b"".join(content))
    return path


def telemetry(flight, *, system=1, arrival_s=1.7e9, gps_clock_s=0.0, stall_s=1e-6):
    """The bytes of a `.tlog`. It opens with a ground station's heartbeat in MAVLink 1."""
    from pymavlink.dialects.v20 import ardupilotmega

    link, rows = ardupilotmega.MAVLink(None, srcSystem=system), []
    for fix in flight.fixes:
        place = round(fix["lat_deg"] * 1e7), round(fix["lon_deg"] * 1e7), round(fix["height_m"] * 1e3)
        motion = round(fix["speed_mps"] * 100), round(np.degrees(fix["course_rad"]) % 360 * 100)
        stamp, accuracy_mm = (
            round((fix["t_s"] + gps_clock_s) * 1e6),
            round(fix["horizontal_accuracy_m"] * 1e3),
        )
        message = link.gps_raw_int_encode(stamp, 3, *place, 90, 90, *motion, 12, h_acc=accuracy_mm)
        rows += [(fix["t_s"], message), (fix["t_s"] + 0.05, message)]
    for t_s, force in zip(*flight.force_mps2, strict=True):
        milli_g = (force / 9.80665e-3).round().astype(int).tolist()
        rows.append((t_s, link.raw_imu_encode(round(t_s * 1e6), *milli_g, 1, 2, 3, 200, 0, 400)))
    for t_s, angles in zip(flight.attitude.t_s, _euler_rad(flight), strict=True):
        rows.append((t_s, link.attitude_encode(round(t_s * 1e3), *angles, 0, 0, 0)))
    first = link.heartbeat_encode(6, 8, 0, 0, 0).pack(link, force_mavlink1=True)
    content = [struct.pack(">Q", round(arrival_s * 1e6)) + first]
    for place, (t_s, message) in enumerate(sorted(rows, key=lambda row: row[0])):
        let_through_s = np.ceil(t_s / stall_s) * stall_s + place * 1e-6
        content.append(struct.pack(">Q", round((arrival_s + let_through_s) * 1e6)) + message.pack(link))
    return b"".join(content)
