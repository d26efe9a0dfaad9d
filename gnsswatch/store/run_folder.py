"""The run folder. docs/run-folder.md describes its files."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import msgspec

from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import GpsTime
from gnsswatch.core.records import Event, EventKind, SignalClass, Verdict
from gnsswatch.store.files import pretty_json, read_limited, read_versioned, require_unused, write_whole
from gnsswatch.store.parts import PartWriter, list_parts

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
SUMMARY, EVENTS, REPORT = "summary.json", "events.jsonl", "report.html"
OBSERVABLES, RECEIVER = "observables.parquet", "receiver.parquet"
CLIPS, RECORDING = "clips", "iq"
FLIGHT_VERSION_KEY, FLIGHT_VERSION = "flight_format_version", 1
"""In the settings of a flight's run, whose receiver table has a row for each fix."""

Status = Literal["running", "complete", "interrupted", "failed"]


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    verdict: Verdict
    message: str
    status: Status
    start_s: float
    duration_s: float
    judged_fraction: float
    first_alarm_s: float | None
    satellites: tuple[int, ...]
    position: Position | None
    oscillator_ppm: float | None
    settings: dict[str, Any]
    versions: dict[str, str]


class _EventLine(msgspec.Struct, kw_only=True):
    t_s: float
    kind: EventKind
    utc: datetime | None
    gps_time: GpsTime | None
    signal_class: Literal["simplistic", "intermediate", "sophisticated"] | None = msgspec.field(name="class")
    prns: tuple[int, ...]
    evidence: str
    contributions: dict[str, float] = {}

    def event(self) -> Event:
        fields: dict[str, Any] = msgspec.structs.asdict(self)
        fields["signal_class"] = SignalClass[self.signal_class.upper()] if self.signal_class else None
        return Event(**fields)


def event_line(event: Event) -> msgspec.Struct:
    fields = {name: getattr(event, name) for name in _EventLine.__struct_fields__}
    fields["signal_class"] = event.signal_class.label if event.signal_class else None
    return _EventLine(**fields)


class RunWriter:
    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        """When `durable`, each part and each summary is on the disk itself before it gets its name."""
        require_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._durable = folder, durable
        (folder / EVENTS).touch(exist_ok=False)
        self.observables = PartWriter(folder / OBSERVABLES, durable=durable)
        self.receiver = PartWriter(folder / RECEIVER, durable=durable)

    def write_event(self, event: Event) -> None:
        path = self.folder / EVENTS
        whole_bytes = path.stat().st_size
        try:
            with path.open("ab") as stream:
                stream.write(msgspec.json.encode(event_line(event)) + b"\n")
        except OSError as error:
            os.truncate(path, whole_bytes)  # half a line would spoil the file for JSON readers
            raise OSError(error.errno, error.strerror, str(path)) from None

    def write_summary(self, summary: Summary) -> None:
        write_whole(self.folder / SUMMARY, pretty_json(summary), durable=self._durable)


class Run:
    """A run folder, opened for reading. Raises `InputError`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not (self.folder / SUMMARY).is_file():
            raise InputError(f"{self.folder} is not a run folder: it has no {SUMMARY}.")
        self.summary = read_versioned(self.folder / SUMMARY, Summary, FORMAT_VERSION)

    @property
    def is_flight(self) -> bool:
        return FLIGHT_VERSION_KEY in self.summary.settings

    def events(self) -> list[Event]:
        path = self.folder / EVENTS
        whole_lines = read_limited(path).rpartition(b"\n")[0]
        try:
            lines = msgspec.json.Decoder(_EventLine).decode_lines(whole_lines)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}.") from None
        return [line.event() for line in lines]

    def observables(self) -> "pd.DataFrame":
        return self._table(OBSERVABLES)

    def receiver(self) -> "pd.DataFrame":
        return self._table(RECEIVER)

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        parts = list_parts(self.folder.absolute() / name)  # a relative path may pass for a URI
        return pd.read_parquet(cast(Path, parts))  # pyarrow also takes a list
