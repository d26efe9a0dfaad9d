"""Low-pass filter design."""

import numpy as np

from gnsswatch.core.arrays import Floats32


def low_pass(tap_count: int, bandwidth_fraction: float) -> Floats32:
    """A windowed sinc with unit gain. It passes this fraction of the sample rate, both sides counted."""
    offset = np.arange(tap_count) - (tap_count - 1) / 2
    taps = np.sinc(offset * bandwidth_fraction) * np.kaiser(tap_count, 5.0)
    return np.asarray(taps / taps.sum(), np.float32)
