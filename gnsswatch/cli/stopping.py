"""Ctrl-C and SIGTERM, held back until the pipeline is between two blocks."""

import signal
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

from gnsswatch.core.samples import IqSource

if TYPE_CHECKING:
    from gnsswatch.core.arrays import RawSamples


class StopRequest:
    def __init__(self) -> None:
        self._is_requested = self._is_reading = False

    def __enter__(self) -> "StopRequest":
        self._previous = {
            number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._is_requested = True
        if self._is_reading:  # a stalled pipe would otherwise never return
            self._is_reading = False
            raise KeyboardInterrupt

    def guard(self, blocks: Iterator["RawSamples"]) -> Iterator["RawSamples"]:
        """Raises `KeyboardInterrupt` in place of the next block, once a stop has been requested."""
        while not self._is_requested:
            self._is_reading = True
            try:
                block = next(blocks, None)
            finally:
                self._is_reading = False
            if block is None:
                return
            yield block
        raise KeyboardInterrupt


class StoppableSource:
    def __init__(self, source: IqSource, stop: StopRequest) -> None:
        self._source, self._stop = source, stop
        self.name, self.sample_format, self.first_sample_utc = (
            source.name,
            source.sample_format,
            source.first_sample_utc,
        )
        self.start_s, self.duration_s = source.start_s, source.duration_s

    def blocks(self) -> Iterator["RawSamples"]:
        return self._stop.guard(self._source.blocks())
