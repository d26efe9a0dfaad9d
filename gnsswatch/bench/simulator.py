"""The simulator as a source of samples. They go to memory or to a file, and nowhere else."""

import itertools
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from gnsswatch.bench.background import Background
from gnsswatch.bench.broadcast import LEAP_SECONDS
from gnsswatch.bench.radio import Radio, passband_hz
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.sky import SkyModel
from gnsswatch.bench.synthesis import Waveforms, add_signals
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCHS_PER_S

_BLOCK_EPOCHS = 10


class Simulator:
    """An `IqSource`. Each call of `blocks` gives the same samples. Packed bits come unpacked."""

    start_s = 0.0

    def __init__(self, scenario: Scenario, name: str = "simulation") -> None:
        self.scenario = scenario
        self.name = name
        self.sample_format = scenario.front_end.sample_format
        self.duration_s = scenario.duration_s
        self.first_sample_utc: datetime = scenario.start.replace(tzinfo=UTC) - timedelta(seconds=LEAP_SECONDS)
        self._rate_hz = self.sample_format.sample_rate_hz
        self._waveforms = Waveforms(self._rate_hz, passband_hz(scenario.front_end))
        self._background = Background(scenario)
        self._gaps = [(round(gap.at_s * self._rate_hz), gap.samples) for gap in scenario.gaps]

    def blocks(self) -> Iterator[RawSamples]:
        sky, radio = SkyModel(self.scenario), Radio(self.scenario.front_end)
        components = self.sample_format.datatype.components
        total_samples = round(self.duration_s * self._rate_hz)
        baseband = np.empty((2, math.ceil(self._rate_hz / EPOCHS_PER_S / 16) * 16), np.float32)
        for second in range(math.ceil(self.duration_s)):
            knots = (
                (second * EPOCHS_PER_S + np.arange(EPOCHS_PER_S + 1)) * self._rate_hz / EPOCHS_PER_S
            ).astype(np.int64)
            signals = sky.signals(knots / self._rate_hz)
            # Noise has unit variance in I and in Q.
            signals = signals._replace(amplitude=signals.amplitude * math.sqrt(2 / self._rate_hz))
            self._waveforms.prepare(signals.prns)
            for first in range(0, EPOCHS_PER_S, _BLOCK_EPOCHS):
                bounds = knots[first : first + _BLOCK_EPOCHS + 1].tolist()
                if bounds[0] >= total_samples:
                    return
                block = np.empty((bounds[-1] - bounds[0], components), radio.dtype)
                for epoch, (begin, end) in enumerate(itertools.pairwise(bounds)):
                    i, q = baseband[:, : end - begin]
                    self._background.fill(begin, i, q)
                    waveforms = self._waveforms
                    add_signals(waveforms.tables, waveforms.period_samples, *signals, first + epoch, i, q)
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
