"""Ctrl-C and SIGTERM, held back until the pipeline is between two blocks."""

import os
import signal
import time
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.samples import IqSource

if TYPE_CHECKING:
    from gnsswatch.core.arrays import RawSamples
    from gnsswatch.core.records import Epochs


_IMPATIENCE_S = 1.0  # programs such as `timeout` send one signal twice, at once


class StopRequest:
    """A second request ends the process at once."""

    def __init__(self) -> None:
        self._requested_at_s: float | None = None
        self._is_waiting = False

    def __enter__(self) -> "StopRequest":
        self._previous = {
            number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._requested_at_s is None:
            self._requested_at_s = time.monotonic()
            if os.isatty(2):
                os.write(2, b" Stopping. Press Ctrl-C again to leave at once.\n")
        elif time.monotonic() - self._requested_at_s > _IMPATIENCE_S:
            os._exit(128 + number)
        if self._is_waiting:  # a stalled pipe would otherwise never return
            self._is_waiting = False
            raise KeyboardInterrupt

    @property
    def is_requested(self) -> bool:
        return self._requested_at_s is not None

    def check(self) -> None:
        """Raises `KeyboardInterrupt` once a stop has been requested."""
        if self.is_requested:
            raise KeyboardInterrupt

    def guard(self, blocks: Iterator["RawSamples"], *, may_stall: bool) -> Iterator["RawSamples"]:
        """Only a source that may stall is interrupted in mid-block: numba's compiler would swallow that."""
        while True:
            self._is_waiting = may_stall
            try:
                self.check()
                block = next(blocks, None)
            finally:
                self._is_waiting = False
            if block is None:
                return
            yield block


class StoppableSource:
    def __init__(self, source: IqSource, stop: StopRequest, *, may_stall: bool) -> None:
        self._source, self._stop, self._may_stall = source, stop, may_stall
        self.name, self.sample_format, self.first_sample_utc = (
            source.name,
            source.sample_format,
            source.first_sample_utc,
        )
        self.start_s, self.duration_s = source.start_s, source.duration_s
        self.baseline = getattr(source, "baseline", None)
        self.is_at_hand = getattr(source, "is_at_hand", False)

    def blocks(self) -> Iterator["RawSamples"]:
        return self._stop.guard(self._source.blocks(), may_stall=self._may_stall)


class StoppableEpochs:
    def __init__(self, source: EpochSource, stop: StopRequest) -> None:
        self._source, self._stop = source, stop
        self.name, self.first_sample_utc = source.name, source.first_sample_utc
        self.start_s, self.duration_s = source.start_s, source.duration_s

    def epochs(self) -> Iterator["Epochs"]:
        for epochs in self._source.epochs():
            self._stop.check()
            yield epochs
