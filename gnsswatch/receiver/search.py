"""The FFT search of a short snapshot, over every code phase and a span of Doppler."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers
from gnsswatch.core.codes import mean_chip
from gnsswatch.core.constants import CODE_CHIPS, CODE_PERIOD_S
from gnsswatch.core.jit import kernel, step, vector_step
from gnsswatch.core.phasors import RUN_SAMPLES, mix
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.correlator import code_period_samples

CELLS = 2048
"""Each code period is resampled to this many cells."""
MIN_SCORE = 6.1
"""In standard deviations. Noise passes it in about one cell of 10^10."""

_PEAK_HALF_WIDTH_CELLS = 4
_BINS_PER_PASS = 8  # keeps the correlations in the second cache


class Depth(NamedTuple):
    """Sum this many periods coherently, and add the power of this many such sums."""

    periods: int
    sums: int


GLANCE = Depth(2, 1)  # reaches about 46 dB-Hz
QUICK = Depth(4, 2)  # reaches about 40 dB-Hz
DEEP = Depth(8, 4)  # reaches about 34 dB-Hz
DEEPER = Depth(8, 8)  # reaches about 32 dB-Hz


class Window(NamedTuple):
    """Where to look, and the code drift (see `code_period_samples`) to expect there."""

    low_hz: float
    high_hz: float
    code_drift_chips_s: float = 0.0


class Peak(NamedTuple):
    prn: int
    doppler_hz: float
    code_start_sample: float
    """Of a code period in the middle of the snapshot, which an error in the code rate moves least."""
    score: float
    power: float
    searched_to_sample: float


@functools.cache
def _code_spectrum(prn: int) -> Complexes:
    """Conjugated, and given twice so that a slice is a shift."""
    width_chips = CODE_CHIPS / CELLS
    spectrum = np.fft.fft(mean_chip(prn, np.linspace(0, CODE_CHIPS, CELLS, endpoint=False), width_chips))
    return np.tile(spectrum.conj(), 2).astype(np.complex64)


@functools.cache
def _wipe_offs(periods: int) -> tuple[Complexes, Complexes]:
    """For each Doppler bin within a kilohertz: the turn of each period, and of each cell within one."""
    bins = math.ceil(1.5 * periods)
    cycles_per_period = np.arange(bins)[:, None] / bins
    by_period = np.exp(-2j * np.pi * cycles_per_period * np.arange(periods))
    by_cell = np.exp(-2j * np.pi * cycles_per_period * np.arange(CELLS) / CELLS)
    return by_period.astype(np.complex64), by_cell.astype(np.complex64)


class Snapshot:
    """The spectra of the first periods of some samples, ready to be met with any PRN.

    Only the bins within one kilohertz are summed and transformed. Every other bin is one of those,
    shifted by whole spectral lines.
    """

    def __init__(self, samples: Baseband, window: Window, depth: Depth) -> None:
        self._centre_hz = (window.low_hz + window.high_hz) / 2
        self._begin = samples.begin
        self._period_samples = code_period_samples(
            samples.rate_hz, self._centre_hz, window.code_drift_chips_s
        )
        available = int((samples.end - samples.begin - 1) / self._period_samples)
        periods = min(depth.periods, available)
        sums = min(depth.sums, available // periods)
        self._periods = sums * periods

        span = slice(samples.begin, samples.begin + math.ceil(self._periods * self._period_samples) + 1)
        cells = np.empty((sums, periods, CELLS), np.complex64)
        cycles_per_sample = -self._centre_hz / samples.rate_hz
        i, q = samples.i[span].copy(), samples.q[span].copy()
        _resample(i, q, cycles_per_sample, self._period_samples / CELLS, cells.reshape(-1))
        by_period, by_cell = _wipe_offs(periods)
        self._spectra = np.fft.fft((by_period @ cells) * by_cell, norm="forward")

        self._bin_hz = 1 / CODE_PERIOD_S / len(by_period)
        half_span = math.ceil((window.high_hz - self._centre_hz) / self._bin_hz)
        self._bins = np.arange(-half_span, half_span + 1)

    def strongest_peak(self, prn: int, ignore_start_sample: float | None = None) -> Peak | None:
        """The strongest peak that stands out, leaving aside a known one at any Doppler."""
        samples_per_cell = self._period_samples / CELLS
        ignored_cell = -1
        if ignore_start_sample is not None:
            ignored_cell = round((ignore_start_sample - self._begin) / samples_per_cell) % CELLS
        found = np.empty((len(self._bins), 3))
        room = np.empty((_BINS_PER_PASS, len(self._spectra), CELLS), np.complex64)
        for first in range(0, len(self._bins), _BINS_PER_PASS):
            bins = self._bins[first : first + _BINS_PER_PASS]
            products = room[: len(bins)]
            _multiply(self._spectra, _code_spectrum(prn), bins, products)
            np.fft.ifft(products, out=products)  # type: ignore[arg-type]
            _score_bins(products, ignored_cell, found[first:])
        score, power, cell = found.T
        best = int(np.argmax(power * (score > MIN_SCORE)))
        if not score[best] > MIN_SCORE:
            return None
        return Peak(
            prn=prn,
            doppler_hz=self._centre_hz + float(self._bins[best]) * self._bin_hz,
            code_start_sample=self._begin + float(cell[best] + self._periods // 2 * CELLS) * samples_per_cell,
            score=float(score[best]),
            power=float(power[best]),
            searched_to_sample=self._begin + self._periods * self._period_samples,
        )


@kernel
def _resample(
    i: Floats32, q: Floats32, cycles_per_sample: float, samples_per_cell: float, cells: Complexes
) -> None:
    """Mix in place, then give each cell the area of the samples under it."""
    mix(i, q, 0.0, cycles_per_sample, np.empty((2, RUN_SAMPLES), np.float32))
    sample, whole, before = 0, 0j, 0j
    for cell in range(cells.size):
        edge = (cell + 0.5) * samples_per_cell + 0.5
        while sample + 1 <= edge:
            whole += complex(i[sample], q[sample])
            sample += 1
        share = edge - sample
        area = whole + complex(share * i[sample], share * q[sample])
        cells[cell], before = area - before, area


@vector_step
def _multiply_row(spectrum: Complexes, code: Complexes, product: Complexes) -> None:
    for line in range(CELLS):
        product[line] = spectrum[line] * code[line]


@kernel
def _multiply(spectra: Complexes, code: Complexes, bins: Integers, products: Complexes) -> None:
    for row in range(bins.size):
        lines, within = divmod(bins[row], spectra.shape[1])
        for group in range(len(spectra)):
            _multiply_row(spectra[group, within], code[-lines % CELLS :], products[row, group])


@vector_step
def _add_power(correlation: Complexes, power: Floats32) -> None:
    for cell in range(CELLS):
        power[cell] += (
            correlation[cell].real * correlation[cell].real + correlation[cell].imag * correlation[cell].imag
        )


@vector_step
def _moments(power: Floats32) -> tuple[float, float]:
    first = second = np.float32(0)
    for cell in range(CELLS):
        first += power[cell]
        second += power[cell] * power[cell]
    return float(first), float(second)


@step
def _highest_cell(power: Floats32) -> int:
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorises.
    bits = power.view(np.int32)
    highest = bits[0]
    for cell in range(CELLS):
        highest = max(highest, bits[cell])
    cell = 0
    while bits[cell] != highest:
        cell += 1
    return cell


@step
def _blank(power: Floats32, cell: int) -> int:
    for near in range(cell - _PEAK_HALF_WIDTH_CELLS, cell + _PEAK_HALF_WIDTH_CELLS + 1):
        power[near % CELLS] = 0
    return 2 * _PEAK_HALF_WIDTH_CELLS + 1


@kernel
def _score_bins(correlations: Complexes, ignored_cell: int, found: Floats) -> None:
    """Set each bin's row of `found` to the score, power and cell of its highest peak.

    A peak is scored against a gamma distribution fitted to the rest of its own Doppler bin. A spur, or
    cross-correlation with a strong satellite, fills the whole bin and does not average out. It lifts
    both the fit's mean and its spread, and so scores no higher than noise does.
    """
    power = np.empty(CELLS, np.float32)
    for row in range(len(correlations)):
        power[:] = 0
        for group in range(correlations.shape[1]):
            _add_power(correlations[row, group], power)
        count = CELLS - (_blank(power, ignored_cell) if ignored_cell >= 0 else 0)
        cell = _highest_cell(power)
        peak = power[cell]
        count -= _blank(power, cell)
        first, second = _moments(power)
        mean = first / count
        # The cube root of a gamma variable is close to normal (Wilson and Hilferty).
        root_variance = (second / count - mean**2) / (9 * mean**2)
        score = ((peak / mean) ** (1 / 3) - 1 + root_variance) / math.sqrt(root_variance)
        found[row, 0], found[row, 1], found[row, 2] = score, peak, cell
