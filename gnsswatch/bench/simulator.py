"""The simulator as a source of samples. They go to memory or to a file, and nowhere else."""

import itertools
import math
from collections.abc import Generator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Protocol

import numpy as np

from gnsswatch.bench.background import Background, unit_amplitude
from gnsswatch.bench.played_sky import Feed, PlayedSky
from gnsswatch.bench.radio import Radio, passband_hz
from gnsswatch.bench.recorded_sky import recorded_feeds
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.sky import SkyModel
from gnsswatch.bench.synthesis import Waveforms, add_signals, signal_room
from gnsswatch.core.arrays import Floats, Floats32, RawSamples
from gnsswatch.core.clock import GPS_LESS_UTC_S
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.lanes import aligned_zeros

_BLOCK_EPOCHS = 10


class _Layer(Protocol):
    def prepare(self, t_s: Floats) -> None:
        """Take the times of the next second's knots."""

    def add(self, knot: int, i: Floats32, q: Floats32) -> None:
        """Add the samples from this knot to the next."""


class _SynthesisedSky:
    def __init__(self, scenario: Scenario) -> None:
        rate_hz = scenario.front_end.sample_rate_hz
        self._sky = SkyModel(scenario)
        self._waveforms = Waveforms(rate_hz, passband_hz(scenario.front_end))
        self._scale = unit_amplitude(rate_hz)

    def prepare(self, t_s: Floats) -> None:
        signals = self._sky.signals(t_s)
        self._signals = signals._replace(amplitude=signals.amplitude * self._scale)
        self._waveforms.prepare(signals.prns)
        self._room = signal_room(len(signals.prns))

    def add(self, knot: int, i: Floats32, q: Floats32) -> None:
        waveforms = self._waveforms
        add_signals(waveforms.tables, waveforms.period_samples, *self._signals, knot, self._room, i, q)


class Simulator:
    """An `IqSource`. Each call of `blocks` gives the same samples. Packed bits come unpacked.

    `feeds` are another generator's samples, which take the place of the true and the false sky.
    """

    start_s = 0.0
    is_at_hand = True

    def __init__(
        self, scenario: Scenario, name: str = "simulation", *, feeds: list[Feed] | None = None
    ) -> None:
        self.scenario = scenario
        self.name = name
        self.sample_format = scenario.front_end.sample_format
        self.duration_s = scenario.duration_s
        self.first_sample_utc: datetime = scenario.start.replace(tzinfo=UTC) - timedelta(
            seconds=GPS_LESS_UTC_S
        )
        self._rate_hz = self.sample_format.sample_rate_hz
        self._is_synthesised = feeds is None and scenario.sky.recording is None
        self._feeds = recorded_feeds(scenario) if feeds is None else feeds
        self._background = Background(scenario)
        self._gaps = [(round(gap.at_s * self._rate_hz), gap.samples) for gap in scenario.gaps]

    def blocks(self) -> Generator[RawSamples, None, None]:
        layers: list[_Layer] = [_SynthesisedSky(self.scenario)] if self._is_synthesised else []
        with ExitStack() as opened:
            if self._feeds:
                layers.append(PlayedSky(self.scenario, self._feeds, opened))
            yield from self._received(layers)

    def _received(self, layers: list[_Layer]) -> Generator[RawSamples, None, None]:
        radio = Radio(self.scenario.front_end)
        components = self.sample_format.datatype.components
        total_samples = round(self.duration_s * self._rate_hz)
        baseband = aligned_zeros(2, math.ceil(self._rate_hz / EPOCHS_PER_S / 16) * 16)
        for second in range(math.ceil(self.duration_s)):
            knots = (
                (second * EPOCHS_PER_S + np.arange(EPOCHS_PER_S + 1)) * self._rate_hz / EPOCHS_PER_S
            ).astype(np.int64)
            for layer in layers:
                layer.prepare(knots / self._rate_hz)
            for first in range(0, EPOCHS_PER_S, _BLOCK_EPOCHS):
                bounds = knots[first : first + _BLOCK_EPOCHS + 1].tolist()
                if bounds[0] >= total_samples:
                    return
                block = np.empty((bounds[-1] - bounds[0], components), radio.dtype)
                for epoch, (begin, end) in enumerate(itertools.pairwise(bounds)):
                    i, q = baseband[:, : end - begin]
                    self._background.fill(begin, i, q)
                    for layer in layers:
                        layer.add(first + epoch, i, q)
                    out = block[begin - bounds[0] : end - bounds[0]].reshape(-1)
                    radio.receive(i, q, self._gain(begin / self._rate_hz), out)
                yield self._without_gaps(block[: total_samples - bounds[0]], bounds[0]).reshape(-1)

    def _gain(self, t_s: float) -> float:
        return 10 ** (sum(step.gain_db for step in self.scenario.gain_steps if step.at_s <= t_s) / 20)

    def _without_gaps(self, block: RawSamples, first_sample: int) -> RawSamples:
        spans = [
            (max(at - first_sample, 0), min(at + count - first_sample, len(block)))
            for at, count in self._gaps
        ]
        lost = [np.arange(begin, end) for begin, end in spans if begin < end]
        return np.delete(block, np.concatenate(lost), axis=0) if lost else block
