"""Keeping a live run's IQ: a clip around each alarm, and with `--record` all of it."""

import dataclasses
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gnsswatch.capture.live import LiveSource
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.records import Event, EventKind
from gnsswatch.core.samples import Datatype
from gnsswatch.monitor.baseline import Baseline
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.iq_file import IqFile
from gnsswatch.monitor.learnt import snapshot
from gnsswatch.monitor.pipeline import EPHEMERIDES, Pipeline
from gnsswatch.monitor.recorder import PART_S
from gnsswatch.store.disk import Disk, Lane
from gnsswatch.store.run_folder import CLIPS, RECORDING

BEFORE_S = AFTER_S = 10.0

_MAX_WAITING_BYTES = 256 << 20
_ALARMS = (EventKind.SPOOFING, EventKind.JAMMING)
_TOO_SLOW = "the disk is too slow"

UtcAt: TypeAlias = Callable[[float], datetime | None]


class _Piece(NamedTuple):
    first_sample: int
    raw: RawSamples
    follows_gap: bool


class Keeper(ABC):
    """It is given samples before they are judged, and writes them after: by then the run folder exists."""

    def __init__(self, source: LiveSource, disk: Disk, utc_at: UtcAt) -> None:
        self._format = source.sample_format
        if self._format.datatype is Datatype.CI1:  # SigMF has no packed bits
            self._format = dataclasses.replace(self._format, datatype=Datatype.CI8)
        self._source, self._disk, self._utc_at = source, disk, utc_at
        self._lane = Lane("iq", _MAX_WAITING_BYTES, is_patient=not source.driver.is_live)
        self._pieces: deque[_Piece] = deque()
        self._samples = 0

    def take(self, raw: RawSamples, *, follows_gap: bool) -> None:
        self._pieces.append(_Piece(self._samples, raw, follows_gap))
        self._samples += raw.size // self._format.datatype.components

    @abstractmethod
    def follow(self, block: Block) -> None: ...

    def close(self) -> None:
        self._lane.close()

    def _sample_at(self, t_s: float) -> int:
        return round((t_s - self._source.start_s) * self._format.sample_rate_hz)

    def _begin_capture(self, file: IqFile, sample: int) -> None:
        # Half a sample on, so that a gap just before it counts as past.
        file.begin_capture(self._utc_at(self._source.start_s + (sample + 0.5) / self._format.sample_rate_hz))


class WholeRecording(Keeper):
    def __init__(self, source: LiveSource, disk: Disk, utc_at: UtcAt) -> None:
        super().__init__(source, disk, utc_at)
        self._file = IqFile(
            disk.folder / RECORDING, self._format, source.start_s, disk, self._lane, is_clip=False
        )
        self._has_gap, self._has_news, self._has_begun = True, True, False
        self._described_s = -float(PART_S)

    def follow(self, block: Block) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._begin_capture(self._file, 0)
            self._describe(block.t_s)
        self._write_pieces()
        for event in block.events:
            if event.kind in _ALARMS:
                self._file.annotate(event, self._samples - self._sample_at(event.t_s))
                self._has_news = True
        if self._has_news and block.t_s - self._described_s >= PART_S:
            self._describe(block.t_s)

    def close(self) -> None:
        if self._has_begun:
            self._write_pieces()
            self._describe(self._described_s)
            self._file.close()
        super().close()

    def _describe(self, t_s: float) -> None:
        self._file.describe(f"GPS L1 from {self._source.name}.")
        self._described_s, self._has_news = t_s, False

    def _write_pieces(self) -> None:
        while self._pieces:
            piece = self._pieces.popleft()
            # After a gap the backlog has to halve, or the file would be all gaps.
            if not self._lane.has_room(_MAX_WAITING_BYTES // 2 if self._has_gap else piece.raw.nbytes):
                self._disk.note("part of the IQ", _TOO_SLOW)
                self._has_gap = True
                continue
            if self._has_gap or piece.follows_gap:
                self._disk.note("part of the IQ", "")
                self._begin_capture(self._file, piece.first_sample)
                self._has_gap, self._has_news = False, True
            self._file.append(piece.raw)


@dataclass
class _Clip:
    file: IqFile
    next_sample: int
    end_sample: int
    description: str
    learnt: dict[str, Any]


class Clips(Keeper):
    """A clip begins on a whole second of the run, so that its replay has the same epochs."""

    def __init__(self, source: LiveSource, disk: Disk, utc_at: UtcAt, pipeline: Pipeline) -> None:
        super().__init__(source, disk, utc_at)
        self._pipeline = pipeline
        self._learnt = deque([(source.start_s, snapshot(pipeline.learners()))])
        self._open: list[_Clip] = []
        self._count = 0

    def follow(self, block: Block) -> None:
        for clip in self._open:
            self._extend(clip)
        for event in block.events:
            if event.kind in _ALARMS:
                self._begin(event)
        for clip in [clip for clip in self._open if clip.next_sample >= clip.end_sample]:
            self._finish(clip)
        if block.t_s - self._learnt[-1][0] > 1 - EPOCH_S / 2:
            self._learnt.append((block.t_s, snapshot(self._pipeline.learners())))
            while self._learnt[1][0] <= block.t_s - BEFORE_S:
                self._learnt.popleft()
            first_sample = self._sample_at(self._learnt[0][0])
            while len(self._pieces) > 1 and self._pieces[1].first_sample <= first_sample:
                self._pieces.popleft()

    def close(self) -> None:
        for clip in list(self._open):
            self._extend(clip)
            self._finish(clip)
        super().close()

    def _begin(self, alarm: Event) -> None:
        self._count += 1
        if not self._lane.has_room(0):
            self._disk.note("clips", _TOO_SLOW)
            return
        start_s, learnt = self._learnt[0]
        # An ephemeris takes longer to read than the clip has before its alarm.
        then, now = learnt[EPHEMERIDES], self._pipeline.learners()[EPHEMERIDES]
        learnt = learnt | {EPHEMERIDES: np.where(then["prn"] > 0, then, np.asarray(now))}
        stem = self._disk.folder / CLIPS / f"{self._count:04d}-{alarm.kind}"
        file = IqFile(stem, self._format, start_s, self._disk, self._lane, is_clip=True)
        description = f"GPS L1 from {self._source.name}, around the {alarm.kind} alarm at {alarm.t_s:.2f} s."
        clip = _Clip(
            file, self._sample_at(start_s), self._sample_at(alarm.t_s + AFTER_S), description, learnt
        )
        self._begin_capture(file, clip.next_sample)
        file.annotate(alarm, clip.next_sample - self._sample_at(alarm.t_s))
        self._describe(clip)  # first, so that a kill leaves a clip that opens
        self._extend(clip)
        self._open.append(clip)

    def _extend(self, clip: _Clip) -> None:
        components, unwritten = self._format.datatype.components, []
        for piece in reversed(self._pieces):
            unwritten.append(piece)
            if piece.first_sample <= clip.next_sample:
                break
        for first_sample, raw, follows_gap in reversed(unwritten):
            begin, end = (components * (n - first_sample) for n in (clip.next_sample, clip.end_sample))
            if (part := raw[begin : max(end, 0)]).size:
                if follows_gap and not begin:
                    self._begin_capture(clip.file, first_sample)
                clip.file.append(part)
                clip.next_sample += part.size // components

    def _describe(self, clip: _Clip) -> None:
        clock = self._pipeline.clock and self._pipeline.clock.copy()
        clip.file.describe(clip.description, partial(Baseline.of, self._pipeline.site, clock, clip.learnt))

    def _finish(self, clip: _Clip) -> None:
        self._describe(clip)
        clip.file.close()
        self._open.remove(clip)
