"""A live run's folder, written and kept compact behind the pipeline's back."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import numpy as np

from gnsswatch.core.arrays import Flags, Floats
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import STATES, Event, Verdict
from gnsswatch.monitor.block import Block, observable_columns, receiver_columns
from gnsswatch.store.compaction import compact
from gnsswatch.store.disk import ALARM_SHARE, QUIET_SHARE, Disk, Lane
from gnsswatch.store.files import sync
from gnsswatch.store.run_folder import EVENTS, RunWriter, Summary

MERGED_PARTS = 75
"""Ten minutes."""
KEPT_AROUND_S = 60.0
"""Thinning leaves this much either side of an event or an alarm."""

_UNMERGED_PARTS = 8  # more than `KEPT_AROUND_S`, so that what comes after a stretch is known
_MAX_WAITING_BYTES = 32 << 20
_ALARM_STATES = [STATES.index(Verdict.JAMMING), STATES.index(Verdict.SPOOFING)]
_ROWS = "the tables"


class LiveWriter:
    """An event is in its file when `write_event` returns. All else is written by other threads."""

    def __init__(self, disk: Disk, *, thin: bool, is_patient: bool) -> None:
        self._disk, self._thin = disk, thin
        self._run = RunWriter(disk.folder, durable=True)
        disk.keep_reserve()
        self._lane = Lane("tables", 0 if is_patient else _MAX_WAITING_BYTES, is_patient=is_patient)
        self._merging = Lane("compaction", 0, is_patient=False)
        self._merge: Future[object] | None = None
        self._unwritten: deque[Event] = deque()
        self._summary: Summary | None = None
        self._busy_s: deque[tuple[float, float]] = deque()
        self._part_ends_s: deque[float] = deque()

    def write_event(self, event: Event) -> None:
        self._note_busy(event.t_s, event.t_s)
        self._unwritten.append(event)
        self._write_events()

    def write_rows(self, blocks: Sequence[Block]) -> None:
        states = np.concatenate([np.empty(0, np.int8), *(block.states for block in blocks)])
        if is_alarm := bool(np.isin(states, _ALARM_STATES).any()):
            self._note_busy(blocks[0].t_s, blocks[-1].t_s)
        size_bytes = sum(block.channels.nbytes + block.field.nbytes + block.pir.nbytes for block in blocks)
        if self._lane.has_room(size_bytes):
            self._lane.submit(partial(self._store_rows, blocks, size_bytes, is_alarm), size_bytes)
        else:
            self._disk.note(_ROWS, "the disk is too slow")
        self._write_events()
        self._merge_when_due()

    def write_summary(self, summary: Summary) -> None:
        self._summary = summary
        if summary.status == "running":
            self._lane.submit(self._store_summary)
        else:
            self._run.write_summary(summary)

    def close(self) -> None:
        """Waits for every write. Raises `OSError` if the disk has cost the run any data."""
        self._merging.close()
        self._disk.release_reserve()
        self._write_events()
        self._lane.close()
        if self._disk.failure:
            raise self._disk.failure

    def _write_events(self) -> None:
        """Those that the disk refuses wait in memory."""
        if not self._unwritten:
            return
        try:
            while self._unwritten:
                self._disk.insist(partial(self._run.write_event, self._unwritten[0]))
                self._unwritten.popleft()
        except OSError as error:
            self._disk.fail("events", error)
        else:
            self._disk.note("events", "")
        self._lane.submit(self._sync_events)

    def _sync_events(self) -> None:
        try:
            sync(self._disk.folder / EVENTS)
        except OSError as error:
            self._disk.fail("events", error)

    def _store_summary(self) -> None:
        assert self._summary
        try:
            self._disk.insist(partial(self._run.write_summary, self._summary))
        except OSError as error:
            self._disk.fail("the summary", error)
        else:
            self._disk.note("the summary", "")

    def _store_rows(self, blocks: Sequence[Block], size_bytes: int, is_alarm: bool) -> None:
        def write() -> int:
            written_bytes = self._run.observables.write(observable_columns(blocks))
            return written_bytes + self._run.receiver.write(receiver_columns(blocks))

        if (
            self._disk.store(_ROWS, size_bytes, write, share=ALARM_SHARE if is_alarm else QUIET_SHARE)
            and blocks
        ):
            self._part_ends_s.append(blocks[-1].t_s)

    def _note_busy(self, first_s: float, last_s: float) -> None:
        if not self._thin:
            return
        first_s, last_s = first_s - KEPT_AROUND_S, last_s + KEPT_AROUND_S
        while self._busy_s and first_s <= self._busy_s[-1][1]:
            before = self._busy_s.pop()
            first_s, last_s = min(first_s, before[0]), max(last_s, before[1])
        self._busy_s.append((first_s, last_s))

    def _merge_when_due(self) -> None:
        if len(self._part_ends_s) < MERGED_PARTS + _UNMERGED_PARTS or (
            self._merge and not self._merge.done()
        ):
            return
        end_s = [self._part_ends_s.popleft() for _ in range(MERGED_PARTS)][-1]
        keep = (
            partial(_worth_keeping, list(self._busy_s), self._summary.start_s)
            if self._thin and self._summary
            else None
        )
        while self._busy_s and self._busy_s[0][1] < end_s:
            self._busy_s.popleft()
        for table in (self._run.observables, self._run.receiver):
            self._merge = self._merging.submit(partial(self._compact, table.take_oldest(MERGED_PARTS), keep))

    def _compact(self, parts: list[Path], keep: "partial[Flags] | None") -> None:
        """A merge that fails, or has no room, leaves the small parts as they are."""
        try:
            if self._disk.has_room(sum(part.stat().st_size for part in parts)):
                self._disk.count(compact(parts, keep))
        except (OSError, InputError) as error:
            self._disk.news.append(f"parts were not merged: {error}")


def _worth_keeping(busy_s: list[tuple[float, float]], start_s: float, t_s: Floats) -> Flags:
    """Of a quiet stretch, the epochs that end a second: they have the fix and a spectrum."""
    keep = np.rint((t_s - start_s) * EPOCHS_PER_S) % EPOCHS_PER_S == 0
    for first_s, last_s in busy_s:
        keep |= (first_s <= t_s) & (t_s <= last_s)
    return np.asarray(keep)
