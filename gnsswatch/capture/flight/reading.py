"""Opening a flight log of any form."""

import contextlib
import io
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gnsswatch.capture.flight.ardupilot import read_dataflash
from gnsswatch.capture.flight.log import FlightLog
from gnsswatch.capture.flight.px4 import read_ulog
from gnsswatch.capture.flight.telemetry import read_telemetry
from gnsswatch.core.errors import InputError

MAX_LOG_GB = 4
FORMS = "a PX4 .ulg, a folder of ulog2csv's files, a merged .csv, or an ArduPilot .bin or .tlog"

_ULOG_OPENING, _DATAFLASH_OPENING = b"ULog\x01\x12\x35", b"\xa3\x95"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_flight(log: str | os.PathLike[str]) -> FlightLog:
    """A log that was cut off is read as far as it goes. Raises `InputError`."""
    path = Path(log)
    try:
        with np.errstate(invalid="ignore"):  # damaged samples may be signalling NaNs
            flight = _read(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from None
    if flight.span_s == (0, 0):
        raise InputError(f"{path}: it has no GPS, IMU or attitude samples. A log is {FORMS}.")
    return flight


def _read(path: Path) -> FlightLog:
    if path.is_dir():
        from gnsswatch.capture.flight.csv_logs import read_topic_folder

        return read_topic_folder(path)
    if path.stat().st_size > MAX_LOG_GB << 30:
        raise InputError(f"{path}: it is larger than the limit of {MAX_LOG_GB} GB.")
    if not path.is_file():
        raise InputError(f"{path}: a log has to be a file or a folder.")
    with path.open("rb") as stream:
        opening = stream.read(len(_ULOG_OPENING))
    if opening == _ULOG_OPENING:
        return _with_library("pyulog", read_ulog, path)
    if opening.startswith(_DATAFLASH_OPENING):
        return _with_library("pymavlink", read_dataflash, path)
    if opening and path.suffix.lower() == ".tlog":
        return _with_library("pymavlink", read_telemetry, path)
    if opening and path.suffix.lower() in _TABLE_SUFFIXES:
        from gnsswatch.capture.flight.csv_logs import read_merged

        return read_merged(path)
    raise InputError(f"{path}: it is {'not a flight log' if opening else 'empty'}. A log is {FORMS}.")


def require_library(library: str, purpose: str) -> None:
    if find_spec(library) is None:
        raise InputError(
            f'{purpose} needs {library}. In the clone of gnsswatch, run: pip install ".[flight]"'
        )


def _with_library(library: str, read: Callable[[Path], FlightLog], path: Path) -> FlightLog:
    require_library(library, f"Reading {path}")
    # Both libraries print a line for each byte that they skip.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            return read(path)
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # they raise all sorts, and plain Exception too
            raise InputError(f"{path}: it is damaged, or ends within its header ({error}).") from None
