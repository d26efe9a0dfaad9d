"""A CSV of a user's recordings and what is true in them. docs/bench.md describes the columns."""

import csv
import difflib
import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from gnsswatch.bench.outcome import UNKNOWN_CLASS, Subject, or_never
from gnsswatch.bench.truth import Truth
from gnsswatch.capture.options import RecordingOptions, parse_hz
from gnsswatch.capture.recording import open_recording
from gnsswatch.capture.tables.headers import csv_top, plain
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import CLASS_BY_WORD, SignalClass
from gnsswatch.monitor.opening import acquire

_T = TypeVar("_T")

MAX_BYTES = 4 << 20
MAX_RECORDINGS = 10_000

_COLUMNS = (
    *("path", "attack", "onset_s", "end_s", "family", "name", "class", "notes"),
    *("preset", "format", "rate", "if", "invert", "start_s", "duration_s"),
)
_ALIASES = {"file": "path", "kind": "attack", "rate_hz": "rate", "if_hz": "if"} | {
    name.removesuffix("_s"): name for name in _COLUMNS if name.endswith("_s")
}
_NAMES = {plain(heading): _ALIASES.get(heading, heading) for heading in (*_COLUMNS, *_ALIASES)}
_ATTACKS = {name: name for name in ("none", "spoofing", "jamming")}
_ANSWERS = {"yes": True, "no": False, "true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True, kw_only=True)
class RecordedCase:
    family: str
    name: str
    key: str
    path: Path
    options: RecordingOptions
    truth: Truth
    signal_class: SignalClass | None
    is_simulated = False

    def subject(self) -> Subject:
        return Subject(
            source=open_recording(self.path, self.options),
            truth=self.truth,
            labels=self._labels,
            is_unaligned=self.signal_class is SignalClass.SIMPLISTIC,
        )

    def _labels(self, t_s: Floats, prns: Integers) -> Integers:
        is_spoofed = (t_s >= or_never(self.truth.spoofing_s)) & (t_s < or_never(self.truth.end_s))
        return np.where(is_spoofed, self.signal_class or UNKNOWN_CLASS, SignalClass.AUTHENTIC)


def read_manifest(path: Path) -> list[RecordedCase]:
    """Checks every row, and then the opening of every recording. Raises `InputError`."""
    cases: dict[int, RecordedCase] = {}
    lines_by_key: dict[str, int] = {}
    for line, cells in _rows(path):
        with _located(path, line):
            if len(cases) == MAX_RECORDINGS:
                raise InputError(f"a manifest may list up to {MAX_RECORDINGS:,} recordings.")
            cases[line] = case = _case(path.absolute().parent, cells)
            if (first := lines_by_key.setdefault(case.key, line)) != line:
                raise InputError(f"it repeats line {first}.")
    if not cases:
        raise InputError(f"{path}: it lists no recordings.")
    for line, case in cases.items():
        with _located(path, line):
            acquire(open_recording(case.path, case.options))
    return list(cases.values())


@contextmanager
def _located(path: Path, line: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _column(heading: str) -> str:
    return _NAMES.get(name := plain(heading), name)


def _table(path: Path) -> list[tuple[int, list[str]]]:
    """The header and the rows below it that hold anything, each with its line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: it is larger than the limit of {MAX_BYTES >> 20} MB.")
        top = csv_top(text, list(_NAMES))
        if top and {"path", "attack"} <= set(map(_column, top.lines[top.header].cells)):
            rows = [(line, [cell.strip() for cell in cells]) for line, cells in top.lines[top.header :]]
            return [(line, cells) for line, cells in rows if any(cells)]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{path}: it is not CSV ({error}).") from None
    raise InputError(
        f"{path}: no line names the columns path and attack, between commas, semicolons or tabs."
    )


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's cells that are not empty, by column."""
    (header_line, headings), *rows = _table(path)
    names = [_column(heading) for heading in headings]
    with _located(path, header_line):
        for heading, name in zip(headings, names, strict=True):
            if name and name not in _COLUMNS:
                known = difflib.get_close_matches(name, _COLUMNS, 1) or _COLUMNS
                raise InputError(f"unknown column {heading!r}. Use {', '.join(known)}, or remove it.")
            if name and names.count(name) > 1:
                raise InputError(f"the column {name} is there twice.")
    for line, cells in rows:
        named = list(zip(names + [""] * len(cells), cells, strict=False))
        if strays := [cell for name, cell in named if cell and not name]:
            raise InputError(f"{path}, line {line}: {strays[0]!r} is in a column that has no name.")
        yield line, {name: cell for name, cell in named if cell}


def _case(folder: Path, cells: dict[str, str]) -> RecordedCase:
    if "path" not in cells or "\0" in cells["path"]:
        raise InputError("it has no path.")
    attack, signal_class = _choice(cells, "attack", _ATTACKS), _choice(cells, "class", CLASS_BY_WORD)
    if attack is None:
        raise InputError("attack is empty. Write spoofing, jamming or none.")
    if signal_class is not None and bool(signal_class) != (attack == "spoofing"):
        raise InputError(f"the class {signal_class.label} does not go with the attack {attack}.")
    options = RecordingOptions(
        preset=cells.get("preset"),
        format=cells.get("format"),
        rate_hz=parse_hz(cells["rate"]) if "rate" in cells else None,
        if_hz=parse_hz(cells["if"]) if "if" in cells else None,
        invert=_choice(cells, "invert", _ANSWERS),
        start_s=_seconds(cells, "start_s") or 0.0,
        duration_s=_seconds(cells, "duration_s"),
    )
    path = folder / cells["path"]
    recording = open_recording(path, options)
    if recording.duration_s is None:
        raise InputError(f"{path}: it is not a file with an end.")
    truth = _truth(attack, cells, recording.start_s, recording.start_s + recording.duration_s)
    family = cells.get("family", "benign" if attack == "none" else attack)
    name = cells.get("name", cells["path"])
    # The file's identity is in the key, so that a changed row or recording is run again.
    changed_ns = path.stat().st_mtime_ns if path.exists() else None
    samples = (recording.sample_format, recording.first_sample, recording.sample_count)
    identity = (cells["path"], changed_ns, samples, family, name, truth, signal_class)
    return RecordedCase(
        family=family,
        name=name,
        key=hashlib.sha256(ascii(identity).encode()).hexdigest()[:20],
        path=path,
        options=options,
        truth=truth,
        signal_class=signal_class,
    )


def _truth(attack: str, cells: Mapping[str, str], start_s: float, stop_s: float) -> Truth:
    onset_s, end_s = _seconds(cells, "onset_s"), _seconds(cells, "end_s")
    if attack == "none":
        if onset_s is not None or end_s is not None:
            raise InputError("it has no attack, so leave onset_s and end_s empty.")
        return Truth()
    if onset_s is None:
        raise InputError(f"{attack} needs an onset_s. Write 0 if it is on from the start.")
    if onset_s >= stop_s:
        raise InputError(f"onset_s {onset_s:g} is not before the end of the recording, at {stop_s:g} s.")
    onset_s = max(onset_s, start_s)
    if or_never(end_s) <= onset_s:
        raise InputError(f"end_s {end_s:g} has to come after {onset_s:g} s, where the attack is first seen.")
    if attack == "jamming":
        return Truth(interference_s=onset_s, jamming_s=onset_s, end_s=end_s)
    return Truth(spoofing_s=onset_s, spoofing_counts_from_s=onset_s, end_s=end_s)


def _choice(cells: Mapping[str, str], column: str, choices: Mapping[str, _T]) -> _T | None:
    if column in cells and cells[column].lower() not in choices:
        raise InputError(f"{column} is {cells[column]!r}. Use one of {', '.join(choices)}.")
    return choices.get(cells.get(column, "").lower())


def _seconds(cells: Mapping[str, str], column: str) -> float | None:
    if column not in cells:
        return None
    text = cells[column]
    # A comma before three digits may mark thousands, so only other commas are taken as decimal.
    number = text if re.search(r",\d{3}\b", text) else text.replace(",", ".")
    try:
        seconds = float(number.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InputError(f"{column} is {text!r}. Write seconds from the first sample, as 1200 or 120.5.")
    return seconds
