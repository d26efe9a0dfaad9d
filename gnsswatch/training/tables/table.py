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
from gnsswatch.capture.tables.stretches import Stretches, find_stretches, places_in_stretch, repeats
from gnsswatch.core.arrays import Flags, Integers, Records
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, OBSERVATION, SignalClass
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.features.pir import PIR, PIR_NAMES, PirResiduals

LABEL, TIME = "Output", "t_s"

_LOCK, _JUDGED = "lock_epochs", "cn0_dbhz"
_KERNEL_ROW = np.dtype([(name, OBSERVATION[name]) for name in (*OBSERVABLE_NAMES, _LOCK)], align=True)
_BLOCK_ROWS = 4096  # they stay in the processor's cache while their columns are filled in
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
    stand_ins: Integers
    """For each given row, its place in `used`, or that of the row that it repeats, or -1."""
    starts: Flags
    """Which used rows begin a stretch."""
    epoch_s: float
    residuals: Records
    counts: RowCounts

    def column(self, name: str) -> NDArray[Any]:
        """Of the used rows. An observable has the receiver's precision, so that it equals a streamed one."""
        if name in PIR_NAMES:
            return self.residuals[name]
        values = self.given.numbers[name][self.used]
        return values.astype(OBSERVATION[name], copy=False) if name in OBSERVABLE_NAMES else values

    def features(self, names: Sequence[str]) -> NDArray[np.floating]:
        """(row, feature)."""
        is_field = set(names) <= set(FIELD_NAMES)
        features = np.empty((len(self.used), len(names)), np.float32 if is_field else np.float64, order="F")
        for place, name in enumerate(names):
            features[:, place] = self.column(name)
        return features


def read_table(
    path: Path, features: Sequence[str], window_epochs: int = 10, *, needs_labels: bool = False
) -> Table:
    """A file or a run folder, for a model that takes these features. Raises `InputError`."""
    residuals, field = PirResiduals(window_epochs), [name for name in features if name in FIELD_NAMES]
    required = [*([LABEL] if needs_labels else []), *dict.fromkeys([_JUDGED, *field] if field else [])]
    optional = [name for name in (LABEL, TIME, _LOCK, _JUDGED) if name not in required]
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
        places = np.setdiff1d(places, copies, assume_unique=True)
    order, starts, epoch_s = _stretches(given, places, is_run=bool(is_run))
    ordered = places[order]
    pir = _residuals(residuals, numbers, ordered, starts)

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
    stand_ins = np.full(len(is_busy), -1)
    stand_ins[ordered] = np.arange(len(ordered))
    stand_ins[copies] = stand_ins[originals]
    return Table(
        path=path,
        given=given,
        used=ordered,
        stand_ins=stand_ins,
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


def _residuals(
    kernel: PirResiduals, numbers: dict[str, NDArray[Any]], ordered: Integers, starts: Flags
) -> Records:
    residuals, lock_epochs = np.empty((len(ordered), len(PIR_NAMES))), places_in_stretch(starts)
    buffer = np.empty(_BLOCK_ROWS, _KERNEL_ROW)
    for start in range(0, len(ordered), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        rows = buffer[: len(ordered[block])]
        with np.errstate(over="ignore"):
            for name in OBSERVABLE_NAMES:
                rows[name] = numbers[name].take(ordered[block])
        rows[_LOCK] = lock_epochs[block]
        residuals[block] = kernel.update(rows[:, None]).view(np.float64)
    return residuals.view(PIR)[:, 0]


def _stretches(given: ChannelRows, places: Integers, *, is_run: bool) -> Stretches:
    tracks = given.numbers["PRN"][places].astype(np.int64)
    if given.channels is not None:
        tracks += (PRN_COUNT + 1) * given.channels[places]
    if given.scenarios is not None:
        tracks += (tracks.max() + 1) * given.scenarios.codes[places]
    stretches = find_stretches(tracks, given.numbers[TIME if is_run else "RX"][places].astype(np.float64))
    if is_run:
        stretches.starts[given.numbers[_LOCK][places[stretches.order]] == 0] = True
    return stretches


def shown(path: Path) -> str:
    """Fit for JSON, whatever bytes the name has."""
    return os.fsencode(path).decode(errors="replace")
