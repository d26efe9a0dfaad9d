"""The spectrum of the band around L1."""

import math

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers
from gnsswatch.core.jit import kernel
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.receiver.baseband import SILENCE_POWER, Baseband

_SEGMENTS = 64
_FINE_GROUPS, _FINE_BINS = 64, 128
# The alternating sign moves L1 to the middle bin.
_WINDOW = (np.hanning(SPECTRUM_BINS + 1)[:-1] * (-1) ** np.arange(SPECTRUM_BINS)).astype(np.float32)
# Uneven steps, so that a periodic pulse cannot fall between all the segments.
_SEGMENT_PLACES = np.sort(np.arange(_SEGMENTS) * (5**0.5 - 1) / 2 % 1)


def spectrum_offsets_hz(rate_hz: float) -> Floats:
    """Each bin's distance from L1."""
    return np.linspace(-rate_hz / 2, rate_hz / 2, SPECTRUM_BINS, endpoint=False)


def spectrum_db(samples: Baseband, scale: float) -> Floats32:
    """Power per hertz in the recording's own units, lowest frequency first."""
    starts = samples.begin + (_SEGMENT_PLACES * (samples.end - samples.begin - SPECTRUM_BINS)).astype(
        np.int64
    )
    segments = np.empty((_SEGMENTS, SPECTRUM_BINS), np.complex64)
    _windowed(samples.i, samples.q, starts, _WINDOW, segments)
    squares = np.square(np.fft.fft(segments, norm="forward").view(np.float32)).sum(axis=0)
    power = (squares[::2] + squares[1::2]) * (SPECTRUM_BINS**2 / _SEGMENTS) + SILENCE_POWER
    unit_db = 10 * np.log10(samples.rate_hz * float(_WINDOW @ _WINDOW) * scale**2) if scale else np.nan
    return np.asarray(10 * np.log10(power) - unit_db, np.float32)


def tonality_db(samples: Baseband) -> float:
    """How far the last samples' fine spectrum is made of lines: 0 for noise of any colour.

    A jammer that sweeps the whole band may leave the coarse spectrum flat, but it repeats itself.
    """
    span = slice(samples.end - _FINE_GROUPS * _FINE_BINS, samples.end)
    joined = np.empty(_FINE_GROUPS * _FINE_BINS, np.complex64)
    joined.real, joined.imag = samples.i[span], samples.q[span]
    return _tonality_db(np.fft.fft(joined, norm="forward").reshape(_FINE_GROUPS, _FINE_BINS))


@kernel
def _tonality_db(groups: Complexes) -> float:
    squares = expected = SILENCE_POWER
    for group in groups:
        total = 0.0
        for line in group:
            power = np.float64(line.real * line.real + line.imag * line.imag)
            total += power
            squares += power**2
        expected += 2 * total**2 / (_FINE_BINS + 1)
    return 10 * math.log10(squares / expected)


@kernel
def _windowed(i: Floats32, q: Floats32, starts: Integers, window: Floats32, segments: Complexes) -> None:
    for segment in range(starts.size):
        later_i, later_q = i[starts[segment] :], q[starts[segment] :]
        for n in range(window.size):
            segments[segment, n] = complex(later_i[n] * window[n], later_q[n] * window[n])
