"""The whole of `flight check`, report and all, beside the time that pyulog takes to load the same log."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from gnsswatch.bench.flight.simulator import simulate_flight
from gnsswatch.bench.flight.ulog_writer import topics_of, write_ulog
from gnsswatch.capture.flight.reading import require_library
from gnsswatch.monitor.flight import check_flight

_MINUTES, _GPS_RATE_HZ, _IMU_RATE_HZ = 20, 10, 200
_REPEATS = 5


class Speed(msgspec.Struct, frozen=True, kw_only=True):
    """CPU seconds, each the least of several runs. So start-up is left out."""

    format_version: int = 1
    log_mb: float
    duration_s: float
    pyulog_s: float
    check_s: float


def measure_speed(log: Path | None = None) -> Speed:
    """By default on a simulated log, in which every topic is one that the check has to read."""
    require_library("pyulog", "Timing")
    from pyulog import ULog

    with tempfile.TemporaryDirectory() as scratch:
        path, runs = log or Path(scratch) / "simulated.ulg", Path(scratch)
        if log is None:
            flight = simulate_flight(1, _MINUTES * 60, gps_rate_hz=_GPS_RATE_HZ, imu_rate_hz=_IMU_RATE_HZ)
            write_ulog(path, topics_of(flight))
        summary = check_flight(path, runs / "first")
        times_s = [
            (_cpu_s(ULog, str(path)), _cpu_s(check_flight, path, runs / str(number)))
            for number in range(_REPEATS)
        ]
        pyulog_s, check_s = (round(min(column), 4) for column in zip(*times_s, strict=True))
        log_mb = round(path.stat().st_size / 1e6, 1)
    return Speed(log_mb=log_mb, duration_s=summary.duration_s, pyulog_s=pyulog_s, check_s=check_s)


def _cpu_s(work: Callable[..., object], *arguments: object) -> float:
    began_s = time.process_time()
    work(*arguments)
    return time.process_time() - began_s
