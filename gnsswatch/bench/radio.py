"""The simulated front end: filter, IF, gain, DC and the converter."""

import math

import numpy as np

from gnsswatch.bench.scenario import FrontEnd
from gnsswatch.core.arrays import Floats32, RawSamples
from gnsswatch.core.filters import low_pass
from gnsswatch.core.jit import kernel, vector_step
from gnsswatch.core.phasors import RUN_SAMPLES, mix

_FILTER_RUN = 1024
_BUTTERWORTH_ORDER = 5
_AGC_WEIGHT = 0.5  # an epoch


def passband_hz(front_end: FrontEnd) -> float:
    """The widest band around L1 that the samples can hold, or the front end's own if that is narrower."""
    rate_hz = front_end.sample_rate_hz
    if front_end.format.components == 2:
        room_hz = rate_hz - 2 * abs(front_end.if_hz)
    else:
        room_hz = 2 * abs(math.remainder(front_end.if_hz, rate_hz / 2))
    return min(room_hz, front_end.bandwidth_hz or math.inf)


class Radio:
    """Takes epochs of baseband in order. Its gain is set by the first, unless it has an AGC."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end = front_end
        datatype, rate_hz = front_end.format, front_end.sample_rate_hz
        fraction = passband_hz(front_end) / rate_hz
        self._taps = None
        if fraction < 1 and (front_end.bandwidth_hz or datatype.components == 1):
            design = low_pass if front_end.filter == "linear" else _butterworth
            self._taps = design(4 * math.ceil(4 / fraction), fraction)
        self._kept = np.zeros((2, 0 if self._taps is None else len(self._taps) - 1), np.float32)
        self._samples_done = 0
        self._rms = math.nan

        self.dtype = np.dtype(datatype.numpy_name).newbyteorder("=")
        bits = front_end.bits or min(datatype.component_bits, 16)
        self._is_linear = self.dtype.kind == "f" and front_end.bits is None
        self._half_levels = 2 ** (bits - 1)
        self._rms_levels = self._half_levels / bits  # near the best loading for two bits, and roomy for many
        # A converter narrower than its format writes odd numbers, so that they are symmetric about zero.
        self._spacing, self._offset = (2.0, 1.0) if bits < 8 * self.dtype.itemsize else (1.0, 0.0)
        if self.dtype.kind == "u":
            self._offset += 2 ** (8 * self.dtype.itemsize - 1)

    def receive(self, i: Floats32, q: Floats32, gain: float, out: RawSamples) -> None:
        """May overwrite `i` and `q`."""
        front_end = self._front_end
        is_mirrored = front_end.inverted and front_end.format.components == 1
        shift_hz = -front_end.if_hz if is_mirrored else front_end.if_hz
        if self._taps is not None:
            self._shift(i, q, -front_end.filter_offset_hz)
            _filter(i, self._kept[0], self._taps)
            _filter(q, self._kept[1], self._taps)
            shift_hz += front_end.filter_offset_hz
        self._shift(i, q, shift_hz)
        self._samples_done += i.size
        if front_end.agc or math.isnan(self._rms):
            rms = gain * math.sqrt(float(np.einsum("i,i", i, i)) / i.size)
            self._rms = rms if math.isnan(self._rms) else self._rms + _AGC_WEIGHT * (rms - self._rms)

        scale, dc = gain * self._rms_levels / self._rms, front_end.dc_offset * self._rms_levels
        half_levels = 0 if self._is_linear else self._half_levels
        _convert(
            i,
            q,
            scale,
            -scale if front_end.inverted else scale,
            dc,
            half_levels,
            self._spacing,
            self._offset,
            out,
        )

    def _shift(self, i: Floats32, q: Floats32, by_hz: float) -> None:
        if cycles_per_sample := by_hz / self._front_end.sample_rate_hz:
            _mix(i, q, cycles_per_sample * self._samples_done % 1, cycles_per_sample)


def _butterworth(tap_count: int, fraction: float) -> Floats32:
    """As in a tuner, its delay differs across the band, which skews the correlation peak."""
    poles = np.exp(
        1j * np.pi * (np.arange(_BUTTERWORTH_ORDER) + (_BUTTERWORTH_ORDER + 1) / 2) / _BUTTERWORTH_ORDER
    )
    warped = 1j * np.tan(np.linspace(0, np.pi / 2, 8 * tap_count + 1)) / math.tan(np.pi / 2 * fraction)
    impulse = np.fft.irfft(1 / np.prod(warped[:, None] - poles, axis=1))
    return impulse[:tap_count][::-1].astype(np.float32)


@kernel
def _mix(i: Floats32, q: Floats32, first_cycles: float, cycles_per_sample: float) -> None:
    mix(i, q, first_cycles, cycles_per_sample, np.empty((2, RUN_SAMPLES), np.float32))


@vector_step
def _add_four_taps(samples: Floats32, taps: Floats32, out: Floats32) -> None:
    a, b, c, d = taps[0], taps[1], taps[2], taps[3]
    for n in range(out.size):
        out[n] += a * samples[n] + b * samples[n + 1] + c * samples[n + 2] + d * samples[n + 3]


@kernel
def _filter(samples: Floats32, kept: Floats32, taps: Floats32) -> None:
    """In place. `kept` carries the last inputs from call to call."""
    window = np.empty(kept.size + _FILTER_RUN, np.float32)
    for start in range(0, samples.size, _FILTER_RUN):
        run = samples[start : start + _FILTER_RUN]
        fresh = window[kept.size :]
        for n in range(kept.size):
            window[n] = kept[n]
        for n in range(run.size):
            fresh[n], run[n] = run[n], 0
        for tap in range(0, taps.size, 4):
            _add_four_taps(window[tap:], taps[tap:], run)
        for n in range(kept.size):
            kept[n] = window[run.size + n]


@kernel
def _convert(
    i: Floats32,
    q: Floats32,
    i_scale: float,
    q_scale: float,
    dc: float,
    half_levels: int,
    spacing: float,
    offset: float,
    out: RawSamples,
) -> None:
    """With no levels, values pass unrounded."""
    low, high = np.float32(-half_levels), np.float32(half_levels - 1)
    shift, stretch, middle = np.float32(dc), np.float32(spacing), np.float32(offset)
    for samples, scale in ((i, np.float32(i_scale)), (q, np.float32(q_scale))):
        for n in range(samples.size):
            value = samples[n] * scale + shift
            samples[n] = min(max(np.floor(value), low), high) * stretch + middle if half_levels else value
    if out.size == i.size:
        for n in range(i.size):
            out[n] = i[n]
    else:
        for n in range(i.size):
            out[2 * n], out[2 * n + 1] = i[n], q[n]
