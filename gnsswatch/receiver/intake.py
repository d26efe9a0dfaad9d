"""Raw samples, in pieces of any size, to conditioned epochs.

A *tick* is ten epochs, counted from the first sample. Nothing here depends on the satellites, so it can
run ahead of the channels.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Integers, RawSamples, Records
from gnsswatch.core.constants import EPOCH_S, EPOCHS_PER_S
from gnsswatch.core.lanes import LANES, aligned_zeros
from gnsswatch.core.records import BAND, unknown
from gnsswatch.core.samples import SampleFormat
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.channel import GRID
from gnsswatch.receiver.frontend import Frontend
from gnsswatch.receiver.spectrum import measure_spectrum

TICK_EPOCHS = 10

_KEPT_S = 0.012  # a channel's next integration begins up to 10 ms before the end of a tick
_UNKNOWN_BAND = unknown(BAND)


class Piece(NamedTuple):
    """Some new epochs of one tick."""

    samples: Baseband
    """From the start of the tick. Before them lies the end of the tick before."""
    grid: Records
    """From the start of the tick."""
    band: Records
    """Of the new epochs."""
    ends_tick: bool
    tick_end_sample: int


class Intake:
    def __init__(self, sample_format: SampleFormat, start_s: float) -> None:
        self._frontend = Frontend(sample_format)
        self.rate_hz = self._frontend.rate_hz
        self._start_s = start_s
        self._waiting: list[RawSamples] = []
        self._waiting_components = 0
        self._epochs_done = 0
        self._kept_samples = math.ceil(self.rate_hz * _KEPT_S / LANES) * LANES
        capacity = self._kept_samples + math.ceil(self.rate_hz * EPOCH_S * TICK_EPOCHS) + 1
        self._buffers = deque([aligned_zeros(capacity).view(np.uint32)])
        self._last_noise_power, self._last_end = 0.0, self._kept_samples
        self._plan_tick()

    def keep_pieces(self, count: int) -> None:
        """Let each piece's samples stay valid while so many more pieces are taken."""
        self._buffers.extend(aligned_zeros(self._buffers[0].size).view(np.uint32) for _ in range(count))

    def feed(self, raw: RawSamples) -> Iterator[Piece]:
        """Take any number of whole samples, and yield the epochs that they complete."""
        self._waiting.append(raw)
        self._waiting_components += raw.size
        # The first tick is searched before it is tracked, so it has to be there whole.
        while (count := self._epochs_waiting()) >= (1 if self._epochs_done else TICK_EPOCHS):
            ends_tick = (self._epochs_done + count) % TICK_EPOCHS == 0
            yield self._convert(count, ends_tick)
        if self._waiting:  # the source may fill the same buffer again
            self._waiting[-1] = self._waiting[-1].copy()

    def finish(self) -> Iterator[Piece]:
        """Call at the end of the input, for one that is shorter than a tick."""
        if count := self._epochs_waiting():
            yield self._convert(count, ends_tick=True)

    def _plan_tick(self) -> None:
        epochs = np.arange(self._epochs_done, self._epochs_done + TICK_EPOCHS + 1)
        instants = epochs * self.rate_hz / EPOCHS_PER_S
        instants -= math.floor(instants[0]) - self._kept_samples
        self._bounds: Integers = instants.astype(np.int64)
        self._grid = np.zeros(TICK_EPOCHS, GRID)
        self._grid["end_sample"] = instants[1:]
        self._grid["t_s"] = self._start_s + epochs[1:] / EPOCHS_PER_S

    def _epochs_waiting(self) -> int:
        """Up to the end of this tick."""
        ahead = self._bounds[self._epochs_done % TICK_EPOCHS :]
        waiting_samples = self._waiting_components // self._frontend.components_per_sample
        return int(ahead.searchsorted(ahead[0] + waiting_samples, side="right")) - 1

    def _take_raw(self, sample_count: int) -> RawSamples:
        components = sample_count * self._frontend.components_per_sample
        joined = self._waiting[0] if len(self._waiting) == 1 else np.concatenate(self._waiting)
        self._waiting = [joined[components:]] if joined.size > components else []
        self._waiting_components -= components
        return joined[:components]

    def _convert(self, count: int, ends_tick: bool) -> Piece:
        first = self._epochs_done % TICK_EPOCHS
        if first == 0:
            kept = self._buffers[0][self._last_end - self._kept_samples : self._last_end]
            self._buffers.rotate()
            self._buffers[0][: self._kept_samples] = kept
        bounds, grid = self._bounds[first : first + count + 1], self._grid[: first + count]
        band = _UNKNOWN_BAND.repeat(count)
        band["t_s"] = grid["t_s"][first:]
        raw = self._take_raw(int(bounds[-1] - bounds[0]))
        noise_power = self._frontend.convert(raw, bounds, self._buffers[0], band)
        # An integration may begin in the epoch before. Across a gain step, the higher floor is the safe one.
        grid["noise_power"][first:] = np.maximum(noise_power, [self._last_noise_power, *noise_power[:-1]])
        self._last_noise_power, self._last_end = noise_power[-1], int(bounds[-1])
        samples = Baseband(self._buffers[0], self.rate_hz, self._kept_samples, self._last_end)
        self._epochs_done += count
        piece = Piece(samples, grid, band, ends_tick, int(self._bounds[-1]))
        if ends_tick:
            measure_spectrum(samples, self._frontend.scale, band)
            self._plan_tick()
        return piece
