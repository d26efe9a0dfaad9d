"""Flights to train on, and when each was under attack."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gnsswatch.capture.flight.log import FlightLog, Series, states_of
from gnsswatch.capture.flight.px4 import TIME
from gnsswatch.capture.flight.reading import read_flight
from gnsswatch.capture.tables.columns import Columns, places_of
from gnsswatch.capture.tables.files import open_table
from gnsswatch.core.arrays import Flags
from gnsswatch.core.errors import InputError

_LABEL = "label"
_ATTACKED_BY_WORD = {
    **dict.fromkeys(("benign", "authentic", "normal", "0", "0.0"), 0.0),
    **dict.fromkeys(("malicious", "spoofed", "spoofing", "attack", "1", "1.0"), 1.0),
}
_ATTACK = re.compile(r"(.+)=(\d+(?:\.\d*)?)(?::(\d+(?:\.\d*)?))?")
_SAME_FLIGHT_SHARE = 0.9


class LabelledFlight(NamedTuple):
    flight: FlightLog
    is_attacked: Flags
    """For each fix."""
    onset_s: float | None = None
    origin: str = "taken as benign"

    @property
    def benign_part(self) -> FlightLog:
        return self.flight if self.onset_s is None else self.flight.between(-np.inf, self.onset_s)

    def __str__(self) -> str:
        since = "" if self.onset_s is None else f" from {self.onset_s:.3f} s"
        return f"{len(self.is_attacked):,} fixes, {self.is_attacked.sum():,} attacked{since} ({self.origin})"


def benign(flight: FlightLog) -> LabelledFlight:
    return LabelledFlight(flight, np.zeros(len(flight.fixes), np.bool_))


def read_labelled(logs: Sequence[Path], attacks: Sequence[str]) -> list[LabelledFlight]:
    """An attack is LOG=START or LOG=START:END. Without one, a merged file's labels count."""
    spans_s: dict[Path, list[tuple[float, float]]] = {log.resolve(): [] for log in logs}
    if len(spans_s) < len(logs):
        raise InputError("A log is named twice, which would put the same rows in training and in the test.")
    for attack in attacks:
        if not (match := _ATTACK.fullmatch(attack)) or Path(match[1]).resolve() not in spans_s:
            raise InputError(
                f"--attack {attack}: it has to be LOG=START or LOG=START:END, for one of the logs."
            )
        spans_s[Path(match[1]).resolve()].append((float(match[2]), float(match[3] or np.inf)))
    return [_labelled(log, spans_s[log.resolve()]) for log in logs]


def _labelled(log: Path, spans_s: list[tuple[float, float]]) -> LabelledFlight:
    flight = read_flight(log)
    t_s = flight.fixes["t_s"]
    if spans_s:
        is_within = np.array([(t_s >= start_s) & (t_s <= end_s) for start_s, end_s in spans_s])
        if not is_within.any(axis=1).all():
            first_s, last_s = flight.span_s
            raise InputError(
                f"{log}: an --attack holds no fix. The log runs from {first_s:.1f} to {last_s:.1f} s."
            )
        return LabelledFlight(flight, np.asarray(is_within.any(axis=0)), min(spans_s)[0], "--attack")
    beside = sorted((log if log.is_dir() else log.parent).glob("*merged*.csv"))
    for table in [log] if flight.form == "merged CSV" else beside:
        labels = _read_labels(table)
        if labels and t_s.size and np.isin(t_s, labels.t_s).mean() >= _SAME_FLIGHT_SHARE:
            onsets_s = labels.t_s[labels.values[:, 0] == 1].tolist()
            is_attacked = labels.latest(t_s)[:, 0] == 1
            return LabelledFlight(flight, is_attacked, min(onsets_s, default=None), f"labels of {table.name}")
    return benign(flight)


def _read_labels(path: Path) -> Series | None:
    table = open_table(path, (TIME, _LABEL, "fix_type", "lat", "lat_y", "latitude_deg"))
    places = places_of(path, table.top[0], {TIME: TIME, _LABEL: _LABEL})
    if len(places) < 2:
        return None
    columns = Columns(path, table.read(1, [places[TIME]], [places[_LABEL]]))
    t_s, (words, codes) = columns.numbers(places[TIME], TIME) / 1e6, columns.texts(places[_LABEL], _LABEL)
    attacked = np.array([_ATTACKED_BY_WORD.get(word.lower(), np.nan) for word in words])[codes]
    for row in np.flatnonzero(np.isnan(attacked) & np.isfinite(t_s)).tolist():
        raise columns.error(row, f"{_LABEL} is {words[codes[row]][:40]!r}, and has to be benign or malicious")
    return states_of(t_s, attacked[:, None])
