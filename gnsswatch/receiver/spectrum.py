"""The spectrum of the band around L1."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Records
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.lanes import LANES, add_power
from gnsswatch.core.packing import Packed, imaginary, real
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.receiver.baseband import SILENCE_POWER, Baseband
from gnsswatch.receiver.transform import POINT_OF_LINE, POINTS, ROOM, fold, get, output_order, transform

_SEGMENTS = 64
_FINE_FOLDS, _FINE_BINS = 4, 128
# The alternating sign moves L1 to the middle bin.
_WINDOW = (np.hanning(SPECTRUM_BINS + 1)[:-1] * (-1) ** np.arange(SPECTRUM_BINS)).astype(np.float32)
_WINDOW_POWER = float(_WINDOW @ _WINDOW)
# Uneven steps, so that a periodic pulse cannot fall between all the segments.
_SEGMENT_PLACES = np.sort(np.arange(_SEGMENTS) * (5**0.5 - 1) / 2 % 1)
_BIN_OF_POINT = -output_order(SPECTRUM_BINS) % SPECTRUM_BINS


def spectrum_offsets_hz(rate_hz: float) -> Floats:
    """Each bin's distance from L1."""
    return np.linspace(-rate_hz / 2, rate_hz / 2, SPECTRUM_BINS, endpoint=False)


def measure_spectrum(samples: Baseband, scale: float, band: Records) -> None:
    """Set the last row's `tonality_db`, and its `spectrum_db`: power per hertz in the recording's units."""
    unit_db = 10 * math.log10(samples.rate_hz * _WINDOW_POWER * scale**2) if scale else math.nan
    _measure(samples.iq[samples.begin : samples.end], unit_db, ROOM.points, ROOM.power, band)


@step
def _add_segments(samples: Packed, places: Floats, points: Floats32, power: Floats32) -> None:
    for lane in range(LANES):
        segment = samples[int(places[lane] * (samples.size - SPECTRUM_BINS)) :]
        for n in range(SPECTRUM_BINS):
            points[2 * n * LANES + lane] = real(segment[n]) * _WINDOW[n]
            points[(2 * n + 1) * LANES + lane] = imaginary(segment[n]) * _WINDOW[n]
    transform(points[: 2 * LANES * SPECTRUM_BINS])
    for point in range(SPECTRUM_BINS):
        add_power(power, _BIN_OF_POINT[point] * LANES, get(points, point))


@step
def _tonality_db(points: Floats32) -> float:
    """How far the fine spectrum is made of lines: 0 for noise of any colour.

    A jammer that sweeps the whole band may leave the coarse spectrum flat, but it repeats itself.
    """
    squares = expected = SILENCE_POWER
    for first in range(0, POINTS, _FINE_BINS // _FINE_FOLDS):
        total = 0.0
        for line in range(first, first + _FINE_BINS // _FINE_FOLDS):
            at = np.uintp(POINT_OF_LINE[line] * 2 * LANES)
            for lane in range(_FINE_FOLDS):
                i, q = points[at + np.uintp(lane)], points[at + np.uintp(LANES + lane)]
                power = np.float64(i * i + q * q)
                total += power
                squares += power * power
        expected += 2 * total**2 / (_FINE_BINS + 1)
    return 10 * math.log10(squares / expected)


@kernel
def _measure(samples: Packed, unit_db: float, points: Floats32, power: Floats32, band: Records) -> None:
    row = band[band.size - 1]
    power[:SPECTRUM_BINS] = 0
    for first in range(0, _SEGMENTS, LANES):
        _add_segments(samples, _SEGMENT_PLACES[first:], points, power)
    for place in range(SPECTRUM_BINS):
        row.spectrum_db[place] = 10 * math.log10(power[place].sum() / _SEGMENTS + SILENCE_POWER) - unit_db

    latest, last = np.empty(_FINE_FOLDS * POINTS, np.complex64), samples[-_FINE_FOLDS * POINTS :]
    for n in range(last.size):
        latest[n] = complex(real(last[n]), imaginary(last[n]))
    fold(latest.reshape(_FINE_FOLDS, POINTS), np.int64(0), _FINE_FOLDS, points)  # type: ignore[arg-type]
    transform(points)
    row.tonality_db = _tonality_db(points)
