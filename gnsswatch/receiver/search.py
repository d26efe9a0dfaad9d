"""The FFT search of a short snapshot, over every code phase and a span of Doppler."""

import functools
import math
from typing import NamedTuple, TypeAlias

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers
from gnsswatch.core.codes import mean_chip
from gnsswatch.core.constants import CODE_CHIPS, CODE_PERIOD_S
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.lanes import LANES, add_power
from gnsswatch.core.packing import Packed, unpack
from gnsswatch.core.phasors import mix
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.correlator import code_period_samples
from gnsswatch.receiver.peak_scores import add_up, blank, highest_cells, score
from gnsswatch.receiver.transform import (
    POINT_OF_LINE,
    POINT_OF_OUTPUT,
    POINTS,
    ROOM,
    add_product_power,
    fold,
    get,
    put,
    transform,
)

CELLS = POINTS
"""Each code period is resampled to this many cells."""
MIN_SCORE = 6.1
"""In standard deviations. Noise passes it in about one cell of 10^10."""

_RUN_SAMPLES = 2048  # they stay in the first cache through every step of resampling
_ROW_LINES = CELLS + 8  # rows a power of two apart would evict each other from the cache

_Best: TypeAlias = tuple[float, float, int, int]
"""The score, power, cell and bin of the strongest peak that stands out."""
_NO_PEAK = 0.0, 0.0, 0, 0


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
def _code_spectrum(prn: int) -> Floats32:
    """Conjugated, as a real and an imaginary row. Each runs on past its end, so that it can be shifted."""
    width_chips = CODE_CHIPS / CELLS
    code = mean_chip(prn, np.linspace(0, CODE_CHIPS, CELLS, endpoint=False), width_chips)
    spectrum = np.resize(np.fft.ifft(code) / CELLS, CELLS + LANES)
    return np.array([spectrum.real, spectrum.imag], np.float32)


class Snapshot:
    """The spectra of the first periods of some samples, ready to be met with any PRN.

    Only the bins within one kilohertz are summed and transformed. Every other bin is one of those,
    shifted by whole spectral lines. A window under a kilohertz wide has no bins to share.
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
        _resample(samples.iq[span], cycles_per_sample, self._period_samples / CELLS, cells.reshape(-1))
        self._cells, self._bins = cells, math.ceil(1.5 * periods)
        self._bin_hz = 1 / CODE_PERIOD_S / self._bins
        self._last_bin = math.ceil((window.high_hz - self._centre_hz) / self._bin_hz)
        self._spectra = None
        if 2 * self._last_bin >= self._bins:
            self._spectra = np.empty((sums, self._bins, _ROW_LINES), np.complex64)
            _fill_spectra(cells, ROOM.points, self._spectra)
        self._begun: dict[tuple[int, int], tuple[int, _Best]] = {}

    def search_ahead(self, prn: int, ignore_start_sample: float | None, share: float) -> None:
        """Do this share of what `strongest_peak` would still have to do."""
        key = prn, self._cell_of(ignore_start_sample)
        done, best = self._begun.get(key, (0, _NO_PEAK))
        end = done + round(share * (self._bins - done))
        self._begun[key] = end, self._best_in(*key, done, end, best)

    def _cell_of(self, sample: float | None) -> int:
        return (
            -1 if sample is None else round((sample - self._begin) / (self._period_samples / CELLS)) % CELLS
        )

    def _best_in(self, prn: int, ignored_cell: int, first_bin: int, end_bin: int, best: _Best) -> _Best:
        code, last_bin, room = _code_spectrum(prn), self._last_bin, (ROOM.points, ROOM.power)
        if self._spectra is None:
            return _search_narrow(self._cells, code, self._bins, last_bin, ignored_cell, ROOM.products, *room)
        return _search(self._spectra, code, first_bin, end_bin, last_bin, ignored_cell, best, *room)

    def strongest_peak(self, prn: int, ignore_start_sample: float | None = None) -> Peak | None:
        """The strongest peak that stands out, leaving aside a known one at any Doppler."""
        key, samples_per_cell = (prn, self._cell_of(ignore_start_sample)), self._period_samples / CELLS
        done, best = self._begun.get(key, (0, _NO_PEAK))
        best_score, power, cell, doppler_bin = self._best_in(*key, done, self._bins, best)
        if not power:
            return None
        return Peak(
            prn=prn,
            doppler_hz=self._centre_hz + doppler_bin * self._bin_hz,
            code_start_sample=self._begin + (cell + self._periods // 2 * CELLS) * samples_per_cell,
            score=best_score,
            power=power,
            searched_to_sample=self._begin + self._periods * self._period_samples,
        )


@step
def _area(sums: Complexes, edge: float) -> np.complex64:
    """Under the samples up to this place, from their running sums."""
    whole = int(edge)
    low, high, share = sums[np.uintp(whole)], sums[np.uintp(whole + 1)], np.float32(edge - whole)
    return np.complex64(
        complex(low.real + share * (high.real - low.real), low.imag + share * (high.imag - low.imag))
    )


@kernel
def _resample(samples: Packed, cycles_per_sample: float, samples_per_cell: float, cells: Complexes) -> None:
    """Mix, then give each cell the area of the samples under it."""
    room, sums = np.empty((4, _RUN_SAMPLES), np.float32), np.zeros(_RUN_SAMPLES + 1, np.complex64)
    run_cells = int((_RUN_SAMPLES - 2) / samples_per_cell)
    for first_cell in range(0, cells.size, run_cells):
        run = cells[first_cell : first_cell + run_cells]
        edge = max((first_cell - 0.5) * samples_per_cell + 0.5, 0.0)
        first = int(edge)
        some = samples[first : first + _RUN_SAMPLES]
        i, q = room[0][: some.size], room[1][: some.size]
        unpack(some, i, q)
        mix(i, q, cycles_per_sample * first, cycles_per_sample, room[2:])
        whole = np.complex64(0)
        for n in range(some.size):
            whole += np.complex64(complex(i[n], q[n]))
            sums[n + 1] = whole
        before, opening = _area(sums, edge - first), (first_cell + 0.5) * samples_per_cell + 0.5 - first
        for cell in range(run.size):
            area = _area(sums, opening + cell * samples_per_cell)
            run[cell], before = area - before, area


@kernel
def _fill_spectra(cells: Complexes, points: Floats32, spectra: Complexes) -> None:
    """From (sum, period, cell) to (sum, bin within a kilohertz, line)."""
    bins = spectra.shape[1]
    for group in range(len(cells)):
        for first_bin in range(0, bins, LANES):
            fold(cells[group], first_bin, bins, points)
            transform(points)
            for line in range(CELLS):
                point = points[POINT_OF_LINE[line] * 2 * LANES :]
                for lane in range(min(LANES, bins - first_bin)):
                    spectra[group, first_bin + lane, line] = complex(point[lane], point[LANES + lane])


@kernel
def _search(
    spectra: Complexes,
    code: Floats32,
    first_bin: int,
    end_bin: int,
    last_bin: int,
    ignored_cell: int,
    best: _Best,
    points: Floats32,
    power: Floats32,
) -> _Best:
    """Try these bins within a kilohertz, and their shifts out to `last_bin`, for a better peak."""
    bins = spectra.shape[1]
    room = np.empty(LANES, np.int64), np.empty(LANES)
    for within in range(first_bin, end_bin):
        # The first lane is shifted by so many lines, and each next one by a line less.
        for lines in range((last_bin - within) // bins, -((last_bin + within) // bins) - 1, -LANES):
            power[:] = 0
            for group in range(len(spectra)):
                add_product_power(code, lines, spectra[group, within], points, power)
            best = _bettered(best, power, lines * bins + within, -bins, last_bin, ignored_cell, points, room)
    return best


@kernel
def _search_narrow(
    cells: Complexes,
    code: Floats32,
    bins: int,
    last_bin: int,
    ignored_cell: int,
    products: Floats32,
    points: Floats32,
    power: Floats32,
) -> _Best:
    """With neighbouring bins in the lanes. A kilohertz has so many `bins`."""
    best, room = (0.0, 0.0, 0, 0), (np.empty(LANES, np.int64), np.empty(LANES))
    for first_bin in range(-last_bin, last_bin + 1, LANES):
        power[:] = 0
        for group in range(len(cells)):
            fold(cells[group], first_bin, bins, points)
            transform(points)
            for line in range(CELLS):
                put(products, line, get(points, POINT_OF_LINE[line]) * complex(code[0, line], code[1, line]))
            transform(products)
            for point in range(CELLS):
                add_power(power, point * LANES, get(products, point))
        best = _bettered(best, power, first_bin, np.int64(1), last_bin, ignored_cell, points, room)
    return best


@step
def _bettered(
    best: _Best,
    power: Floats32,
    first_bin: int,
    bins_per_lane: int | np.int64,
    last_bin: int,
    ignored_cell: int,
    points: Floats32,
    room: tuple[Integers, Floats],
) -> _Best:
    """The stronger of `best` and the peaks that stand out in these lanes."""
    cells, peaks = room
    count = CELLS - (blank(power, ignored_cell, 0, LANES) if ignored_cell >= 0 else 0)
    highest_cells(power, points, cells)
    for lane in range(LANES):
        peaks[lane] = power[POINT_OF_OUTPUT[cells[lane]], lane]
        blanked = blank(power, cells[lane], lane, lane + 1)
    add_up(power, points)
    for lane in range(LANES):
        doppler_bin = int(first_bin + lane * bins_per_lane)
        if abs(doppler_bin) <= last_bin and peaks[lane] > best[1]:
            stands = score(peaks[lane], points[lane], points[LANES + lane], count - blanked)
            if stands > MIN_SCORE:
                best = stands, peaks[lane], cells[lane], doppler_bin
    return best
