"""Our receiver's epochs, reduced to what GNSS-SDR would have measured on the same samples."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from gnsswatch.bench.cases import Generator
from gnsswatch.bench.scenario import Scenario
from gnsswatch.capture.gnss_sdr.epochs import CN0_SMOOTHING, DUMPS, UDP, EpochMaker, Output, no_measurements
from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import (
    CODE_NOISE_BANDWIDTH_HZ,
    CODE_PERIOD_S,
    EPOCH_S,
    LIGHT_SPEED_MPS,
    PERIODS_PER_BIT,
    PRN_COUNT,
)
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import Epochs
from gnsswatch.core.samples import IqSource
from gnsswatch.monitor.pipeline import receive

OUTPUTS = {"udp": UDP, "dumps": DUMPS}

_SETTLING_EPOCHS = 25
_RELOCK_EPOCHS = 400  # to acquire, find the bits and read the time
# With its 1 ms integrations GNSS-SDR gives a signal up at about this C/N0.
_LOST_BELOW_DBHZ = 29.0
_CHANNEL = np.dtype([("lock", "i8"), ("epochs", "i8"), ("hidden_until", "i8"), ("cn0_dbhz", "f8")])


def reduced(run: Iterable[Epochs], seed: int, output: Output) -> Iterator[Epochs]:
    """GNSS-SDR is taken to have locked before the run."""
    rng, channels, maker = np.random.default_rng(seed), np.zeros(PRN_COUNT, _CHANNEL), None
    for number, epochs in enumerate(run):
        rows = epochs.channels
        if maker is None:
            maker = EpochMaker(output, float(epochs.band["t_s"][0]) - EPOCH_S)
        noise = rng.standard_normal((*rows.shape, 2, PERIODS_PER_BIT)) * math.sqrt(0.5)
        # Given their sum, a bit's code periods differ only by noise that sums to nothing.
        noise -= noise.mean(axis=-1, keepdims=True)
        measurements = no_measurements(len(rows))
        wait_epochs = _RELOCK_EPOCHS if number else _SETTLING_EPOCHS
        _reduce(channels, rows, noise, wait_epochs, output.prompt_s == EPOCH_S, measurements)
        yield from maker.feed(measurements)


@step
def _moments_cn0_dbhz(row: Record, noise: Floats, sigma: float) -> float:
    """The M2M4 estimate over one bit's code periods, which falls back on the mean of prompt I."""
    second = fourth = in_phase = 0.0
    for period in range(PERIODS_PER_BIT):
        i, q = row.PIP + sigma * noise[0, period], row.PQP + sigma * noise[1, period]
        second += (i * i + q * q) / PERIODS_PER_BIT
        fourth += (i * i + q * q) ** 2 / PERIODS_PER_BIT
        in_phase += abs(i) / PERIODS_PER_BIT
    power = math.sqrt(2 * second**2 - fourth) if 2 * second**2 > fourth else in_phase**2
    return 10 * math.log10((power + 1e-30) / (second - power + 1e-30) / CODE_PERIOD_S)


@kernel
def _reduce(
    channels: Records, rows: Records, noise: Floats, wait_epochs: int, sums_bits: bool, measurements: Records
) -> None:
    for epoch in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if not (row.PRN and row.PC > 0):
                continue
            channel, out = channels[row.PRN - 1], measurements[epoch, row.PRN - 1]
            if row.lock_epochs == 0 or not row.locked or row.CN0 < _LOST_BELOW_DBHZ:
                channel.lock += 1
                channel.epochs, channel.hidden_until = 0, wait_epochs
            channel.epochs += 1
            # Our floor counts the satellite's own power, which its prompt does not see as noise.
            others_share = 1 / (1 + 10 ** (row.CN0 / 10) / CODE_NOISE_BANDWIDTH_HZ)
            sigma = math.sqrt(row.noise_floor * others_share * PERIODS_PER_BIT)
            cn0_dbhz = _moments_cn0_dbhz(row, noise[epoch, column], sigma)
            channel.cn0_dbhz += (cn0_dbhz - channel.cn0_dbhz) * max(CN0_SMOOTHING, 1 / channel.epochs)
            if channel.epochs > channel.hidden_until:
                spread = 0.0 if sums_bits else sigma
                out.prompt_i = row.PIP + spread * noise[epoch, column, 0, -1]
                out.prompt_q = row.PQP + spread * noise[epoch, column, 1, -1]
                out.lock, out.cn0_dbhz, out.doppler_hz = channel.lock, channel.cn0_dbhz, row.TCD
                out.phase_cycles, out.code_delay_s = row.CP, row.code_range_m / LIGHT_SPEED_MPS
                out.tow_s, out.rx_s = row.TOW, row.RX


class _ReducedSource:
    """An `EpochSource`."""

    def __init__(self, generator: Generator, output: Output, scenario: Scenario) -> None:
        self._source = cast(IqSource, generator.source(scenario))
        self._output, self._seed = output, scenario.seed
        self.name, self.first_sample_utc = self._source.name, self._source.first_sample_utc
        self.start_s, self.duration_s = self._source.start_s, self._source.duration_s

    def epochs(self) -> Iterator[Epochs]:
        return reduced(receive(self._source, threads=1), self._seed, self._output)


def reduced_generator(generator: Generator, form: str) -> Generator:
    """`form` is a key of `OUTPUTS`."""
    source = functools.partial(_ReducedSource, generator, OUTPUTS[form])
    return dataclasses.replace(
        generator, name=f"{generator.name} (reduced to GNSS-SDR's {form})", source=source
    )
