"""A table made ready for a model: cleaned, in unbroken stretches, and with its residuals."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.capture.tables.layouts import ChannelRows, read_rows
from gnsswatch.capture.tables.stretches import Stretches, at, find_stretches, repeats
from gnsswatch.core.arrays import Flags, Integers, Records
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, OBSERVATION, SignalClass
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.training.tables.residuals import residuals_of

LABEL, TIME = "Output", "t_s"

_ALL = slice(None)
_LOCK, _JUDGED = "lock_epochs", "cn0_dbhz"
_MAX_MAGNITUDE = 1e15  # far beyond any observable, and its square still fits in single precision


class RowCounts(msgspec.Struct, frozen=True, kw_only=True):
    """The last five add up to `read`."""

    read: int
    idle: int
    incomplete: int
    unlabelled: int
    duplicate: int
    used: int

    def __str__(self) -> str:
        return (
            f"{self.used:,} of {self.read:,} rows used; left out: {self.duplicate:,} duplicate, "
            f"{self.incomplete:,} with a value missing, {self.unlabelled:,} unlabelled, {self.idle:,} idle"
        )


@dataclass(frozen=True, kw_only=True)
class Table:
    path: Path
    given: ChannelRows
    """All that the file holds."""
    used: Integers
    """The places in `given` of the rows that a model can take, stretch after stretch."""
    copies: Integers
    originals: Integers
    """The places in `given` of the duplicates, and of the row that each repeats."""
    starts: Flags
    """Which used rows begin a stretch."""
    epoch_s: float
    residuals: Records
    counts: RowCounts

    def stand_ins(self) -> Integers:
        """For each given row, its place in `used`, or that of the row that it repeats, or -1."""
        stand_ins = np.full(self.counts.read, -1)
        stand_ins[self.used] = np.arange(len(self.used))
        stand_ins[self.copies] = stand_ins[self.originals]
        return stand_ins

    def lacks(self, name: str) -> bool:
        return name in FIELD_NAMES and name not in self.given.numbers

    def column(self, name: str, rows: slice | Integers = _ALL) -> NDArray[Any]:
        """Of the used rows. An observable has the receiver's precision, so that it equals a streamed one."""
        if name in PIR_NAMES:
            return self.residuals[name][rows]
        if self.lacks(name):
            return np.full(len(self.used[rows]), np.nan, np.float32)
        values = self.given.numbers[name][self.used[rows]]
        return values.astype(OBSERVATION[name], copy=False) if name in OBSERVABLE_NAMES else values

    def features(self, names: Sequence[str], rows: slice | Integers = _ALL) -> NDArray[np.floating]:
        """(row, feature)."""
        kind = np.float32 if set(names) <= set(FIELD_NAMES) else np.float64
        features = np.empty((len(self.used[rows]), len(names)), kind, order="F")
        for place, name in enumerate(names):
            features[:, place] = self.column(name, rows)
        return features


def read_table(
    path: Path,
    features: Sequence[str],
    window_epochs: int = 10,
    *,
    needs_labels: bool = False,
    may_lack: Sequence[str] = (),
) -> Table:
    """A file or a run folder, for a model that takes these features. Raises `InputError`.

    Of the `field` features in `may_lack`, those that it has no column for are unknown.
    """
    field = [name for name in features if name in FIELD_NAMES]
    required = [*([LABEL] if needs_labels else []), *dict.fromkeys([_JUDGED, *field] if field else [])]
    required = [name for name in required if name == _JUDGED or name not in may_lack]
    optional = [name for name in dict.fromkeys((LABEL, TIME, _LOCK, _JUDGED, *field)) if name not in required]
    given = read_rows(path, required, optional, {LABEL: max(SignalClass)})
    numbers = given.numbers

    is_idle = numbers["PRN"] == 0
    is_busy = numbers["PRN"] > 0
    is_complete = is_busy.copy()
    if len(field) < len(features):
        for name in OBSERVABLE_NAMES:
            is_complete &= (numbers[name] > -_MAX_MAGNITUDE) & (numbers[name] < _MAX_MAGNITUDE)
    if _JUDGED in numbers:
        is_complete &= ~np.isnan(numbers[_JUDGED])
    # A run knows its own locks, and its windows run on through rows that the monitor could not judge.
    is_run = TIME in numbers and _LOCK in numbers and np.isfinite(numbers[_LOCK][is_busy]).all()
    places = np.flatnonzero(is_busy if is_run else is_complete)
    if not is_complete.any():
        raise InputError(f"{path}: none of its {len(is_busy):,} rows has a satellite and every value.")

    copies, originals = (places[:0], places[:0]) if is_run else repeats(numbers, places)
    if copies.size:
        places = np.delete(places, places.searchsorted(copies))
    order, starts, epoch_s = _stretches(given, places, is_run=bool(is_run))
    ordered = order if len(places) == len(is_busy) else places[order]
    pir = residuals_of(numbers, ordered, starts, window_epochs)

    is_used = is_complete[ordered]
    unlabelled = 0
    if needs_labels:
        unlabelled = int(np.count_nonzero(is_used & np.isnan(numbers[LABEL][ordered])))
        is_used &= ~np.isnan(numbers[LABEL][ordered])
    if not is_used.all():
        starts = (starts | np.append(True, ~is_used[:-1]))[is_used]
        pir, ordered = pir[is_used], ordered[is_used]
    if not ordered.size:
        raise InputError(f"{path}: its column {LABEL} is empty.")
    return Table(
        path=path,
        given=given,
        used=ordered,
        copies=copies,
        originals=originals,
        starts=starts,
        epoch_s=epoch_s,
        residuals=pir,
        counts=RowCounts(
            read=len(is_busy),
            idle=int(np.count_nonzero(is_idle)),
            incomplete=int(np.count_nonzero(~is_idle & ~is_complete)),
            unlabelled=unlabelled,
            duplicate=len(copies),
            used=len(ordered),
        ),
    )


def _stretches(given: ChannelRows, places: Integers, *, is_run: bool) -> Stretches:
    tracks = at(given.numbers["PRN"], places).astype(np.int64)
    if given.channels is not None:
        tracks += (PRN_COUNT + 1) * at(given.channels, places)
    if given.scenarios is not None:
        tracks += (tracks.max() + 1) * at(given.scenarios.codes, places)
    t_s = at(given.numbers[TIME if is_run else "RX"], places)
    stretches = find_stretches(tracks, t_s.astype(np.float64, copy=False))
    if is_run:
        stretches.starts[given.numbers[_LOCK][places[stretches.order]] == 0] = True
    return stretches


def shown(path: Path) -> str:
    """Fit for JSON, whatever bytes the name has."""
    return os.fsencode(path).decode(errors="replace")
