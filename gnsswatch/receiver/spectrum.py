"""The spectrum of the band around L1."""

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32
from gnsswatch.core.records import SPECTRUM_BINS
from gnsswatch.receiver.baseband import SILENCE_POWER, Baseband

_SEGMENTS = 64
_WINDOW = np.hanning(SPECTRUM_BINS + 1)[:-1].astype(np.float32)
# Uneven steps, so that a periodic pulse cannot fall between all the segments.
_SEGMENT_PLACES = np.sort(np.arange(_SEGMENTS) * (5**0.5 - 1) / 2 % 1)


def spectrum_offsets_hz(rate_hz: float) -> Floats:
    """Each bin's distance from L1."""
    return (np.arange(SPECTRUM_BINS) - SPECTRUM_BINS // 2) * (rate_hz / SPECTRUM_BINS)


def spectrum_db(samples: Baseband, scale: float) -> Floats32:
    """Power per hertz in the recording's own units, lowest frequency first."""
    starts = samples.begin + (_SEGMENT_PLACES * (samples.end - samples.begin - SPECTRUM_BINS)).astype(
        np.int64
    )
    index = starts[:, None] + np.arange(SPECTRUM_BINS)
    spectra = np.fft.fft((samples.i.take(index) + 1j * samples.q.take(index)) * _WINDOW)
    power = np.fft.fftshift((spectra.real**2 + spectra.imag**2).mean(axis=0)) + SILENCE_POWER
    unit_db = 10 * np.log10(samples.rate_hz * float(_WINDOW @ _WINDOW) * scale**2) if scale else np.nan
    return np.asarray(10 * np.log10(power) - unit_db, np.float32)
