"""Raw samples to complex baseband: scale, DC, spectrum sense, IF and decimation, and band statistics."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Integers, RawSamples, Record, Records
from gnsswatch.core.filters import low_pass
from gnsswatch.core.jit import kernel, step, vector_step
from gnsswatch.core.lanes import (
    LANES,
    aligned_zeros,
    load,
    load_row,
    spread,
    store_row,
    store_totals,
    weighted,
)
from gnsswatch.core.packing import Packed, pack
from gnsswatch.core.phasors import mix, scaled
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.receiver.baseband import SILENCE_POWER, noise_weights, tap_noise_power

_MIN_DECIMATED_RATE_HZ = 4e6
_TAPS_PER_PHASE = 6
_CACHED_SAMPLES = 2048  # so many raw ones at a time stay in the first cache through all the steps
_COUNTED_COMPONENTS = 1 << 15  # their count fits 16 bits, of which a register holds many

_STATE = np.dtype([("scale", "f8"), ("mixer_cycles", "f8")])


class _Settings(NamedTuple):
    components: int
    q_sign: float
    lowest: float
    highest: float
    mixer_cycles_per_sample: float
    decimation: int
    kept: int
    """The raw samples that the filter needs of the run before."""


def choose_decimation(rate_hz: float) -> int:
    """Go down to 4 to 8 Msps, with whole samples a millisecond if possible: those correlate faster."""
    factors = range(max(int(rate_hz // _MIN_DECIMATED_RATE_HZ), 1), int(rate_hz // 8e6), -1)
    return next((factor for factor in factors if rate_hz % (1000 * factor) == 0), factors[0])


class Frontend:
    """Its output is in units of the first samples' standard deviation, whatever their own scale."""

    def __init__(self, sample_format: SampleFormat) -> None:
        datatype, raw_rate_hz = sample_format.datatype, sample_format.sample_rate_hz
        self.decimation = choose_decimation(raw_rate_hz)
        self.rate_hz = raw_rate_hz / self.decimation
        self.components_per_sample = datatype.components * self.decimation

        tap_count = _TAPS_PER_PHASE * self.decimation if self.decimation > 1 else 1
        self._filter = aligned_zeros(math.ceil(tap_count / LANES) * LANES)
        self._filter[:tap_count] = low_pass(tap_count, 0.9 / self.decimation)
        self._delay_raw_samples = (tap_count + 1) / 2 - self.decimation
        self._room = aligned_zeros(4, _CACHED_SAMPLES + 2 * self._filter.size)
        self._state = np.zeros(1, _STATE)

        sense = -1.0 if sample_format.inverted else 1.0
        has_rails = datatype[1] != "f" and datatype is not Datatype.CI1
        rails = np.iinfo(datatype.numpy_name) if has_rails else None
        self._settings = _Settings(
            components=datatype.components,
            q_sign=sense,
            lowest=float(rails.min) if rails else math.nan,
            highest=float(rails.max) if rails else math.nan,
            # Real samples hold both images, and the one at minus the IF is the mirrored one.
            mixer_cycles_per_sample=-sample_format.if_hz
            / raw_rate_hz
            * (sense if datatype.components == 1 else 1),
            decimation=self.decimation,
            kept=tap_count - self.decimation,
        )

    @property
    def scale(self) -> float:
        """Output units per raw unit; 0 until the samples have varied."""
        return float(self._state["scale"][0])

    def raw_sample(self, baseband_sample: float) -> float:
        return baseband_sample * self.decimation - self._delay_raw_samples

    def convert(self, raw: RawSamples, bounds: Integers, samples: Packed, band: Records) -> Floats:
        """Fill `samples` between the first and the last bound, one epoch from each bound to the next.

        Writes each epoch's statistics to `band`, and returns its `tap_noise_power`.
        """
        raw = np.ascontiguousarray(raw).view()
        raw.flags.writeable = False  # numba would compile once more for a writeable array
        noise_power = np.empty(len(band))
        weights = noise_weights(self.rate_hz)
        settings, state, taps = self._settings, self._state, self._filter
        _convert(raw, bounds, settings, state, taps, self._room, weights, samples, band, noise_power)
        return noise_power


@step
def _means(raw: RawSamples, components: int, room: Floats32) -> complex:
    """Summed as they lie, so that I is in the even lanes and Q in the odd ones."""
    first = second = spread(0j)
    whole = raw.size - raw.size % (4 * LANES)
    for n in range(0, whole, 4 * LANES):
        first += load_row(raw, n)
        second += load_row(raw, n + 2 * LANES)
    store_row(room, 0, first + second)
    even = odd = 0.0
    for n in range(0, 2 * LANES, 2):
        even, odd = even + room[n], odd + room[n + 1]
    for n in range(whole, raw.size):
        even, odd = (even, odd + raw[n]) if n % 2 else (even + raw[n], odd)
    return scaled(complex(even, odd) if components == 2 else complex(even + odd), components / raw.size)


@vector_step
def _split(raw: RawSamples, dc: complex, i_scale: float, q_scale: float, i: Floats32, q: Floats32) -> None:
    dc_i, dc_q, to_i, to_q = (
        np.float32(dc.real),
        np.float32(dc.imag),
        np.float32(i_scale),
        np.float32(q_scale),
    )
    if raw.size == i.size:
        for n in range(i.size):
            i[n], q[n] = (np.float32(raw[n]) - dc_i) * to_i, 0
    else:
        for n in range(i.size):
            i[n], q[n] = (np.float32(raw[2 * n]) - dc_i) * to_i, (np.float32(raw[2 * n + 1]) - dc_q) * to_q


@vector_step
def _power_sums(i: Floats32, q: Floats32) -> tuple[float, float]:
    """Of the power, and of its square."""
    second = fourth = np.float32(0)
    for n in range(i.size):
        power = i[n] * i[n] + q[n] * q[n]
        second += power
        fourth += power * power
    return float(second), float(fourth)


@vector_step
def _clipped_fraction(raw: RawSamples, lowest: float, highest: float) -> float:
    if math.isnan(lowest):
        return math.nan
    low, high = raw.dtype.type(lowest), raw.dtype.type(highest)
    count = 0
    for start in range(0, raw.size, _COUNTED_COMPONENTS):
        run, clipped = raw[start : start + _COUNTED_COMPONENTS], np.uint16(0)
        for n in range(run.size):
            clipped = np.uint16(clipped + np.uint16((run[n] == low) | (run[n] == high)))
        count += int(clipped)
    return count / raw.size


@step
def _is_constant(raw: RawSamples, components: int) -> bool:
    n = components
    while n < raw.size and raw[n] == raw[n - components]:
        n += 1
    return n >= raw.size


@step
def _unit_scale(raw: RawSamples, components: int) -> float:
    """One over the standard deviation, taken from sample to sample so that DC does not count."""
    total = 0.0
    for n in range(components, raw.size):
        total += (np.float64(raw[n]) - np.float64(raw[n - components])) ** 2
    return math.sqrt(2 * raw.size / total)


@step
def _remove_if(i: Floats32, q: Floats32, cycles_per_sample: float, state: Record, room: Floats32) -> None:
    if cycles_per_sample:
        mix(i, q, state.mixer_cycles, cycles_per_sample, room)
        state.mixer_cycles = (state.mixer_cycles + cycles_per_sample * i.size) % 1


@step
def _decimate(wide: Floats32, taps: Floats32, factor: int, kept: int, i: Floats32, q: Floats32) -> None:
    """The rows of `wide` open with the samples kept from the call before, and are left so for the next one.

    Two outputs go side by side, and share each vector of taps. An odd one out spills into spare room.
    """
    wide_i, wide_q = wide[0], wide[1]
    for n in range(0, i.size, 2):
        first = second = spread(0j)
        for tap in range(0, taps.size, LANES):
            first += weighted(load(wide_i, wide_q, n * factor + tap), taps, tap)
            second += weighted(load(wide_i, wide_q, (n + 1) * factor + tap), taps, tap)
        store_totals(i, q, n, first, second)
    for n in range(kept):
        wide_i[n], wide_q[n] = wide_i[i.size * factor + n], wide_q[i.size * factor + n]


@step
def _condition(
    raw: RawSamples,
    settings: _Settings,
    state: Record,
    scale: float,
    taps: Floats32,
    room: Floats32,
    samples: Packed,
) -> tuple[float, float]:
    """One epoch. Returns the raw samples' mean power, and the mean of its square."""
    factor, dc = settings.decimation, _means(raw, settings.components, room[2])
    stride, kept, run_samples = factor * settings.components, settings.kept, _CACHED_SAMPLES // factor
    second = fourth = 0.0
    for start in range(0, samples.size, run_samples):
        run = samples[start : start + run_samples]
        i, q = room[0][kept : kept + run.size * factor], room[1][kept : kept + run.size * factor]
        _split(raw[start * stride : (start + run.size) * stride], dc, scale, scale * settings.q_sign, i, q)
        sums = _power_sums(i, q)
        second, fourth = second + sums[0], fourth + sums[1]
        _remove_if(i, q, settings.mixer_cycles_per_sample, state, room[2:])
        if factor > 1:
            i, q = room[2][: run.size], room[3][: run.size]
            _decimate(room, taps, factor, kept, i, q)
        pack(i, q, run)
    return second / (samples.size * factor), fourth / (samples.size * factor)


@kernel
def _convert(
    raw: RawSamples,
    bounds: Integers,
    settings: _Settings,
    states: Records,
    taps: Floats32,
    room: Floats32,
    weights: Floats,
    all_samples: Packed,
    band: Records,
    noise_power: Floats,
) -> None:
    state, stride = states[0], settings.decimation * settings.components
    for epoch in range(band.size):
        row, samples = band[epoch], all_samples[bounds[epoch] : bounds[epoch + 1]]
        components = raw[(bounds[epoch] - bounds[0]) * stride :][: samples.size * stride]
        row.clipped_fraction = _clipped_fraction(components, settings.lowest, settings.highest)
        is_silent = _is_constant(components, settings.components)
        if state.scale == 0 and not is_silent:
            state.scale = _unit_scale(components, settings.components)
        scale = 0.0 if is_silent else state.scale
        power, power_squared = _condition(components, settings, state, scale, taps, room, samples)
        noise_power[epoch] = tap_noise_power(samples, weights)
        if power > SILENCE_POWER:
            row.band_power_db = 10 * math.log10(power / scale**2)
            row.kurtosis = power_squared / power**2 * (1.5 if settings.components == 2 else 1.0)
            row.noise_floor_db = 10 * math.log10(noise_power[epoch] / scale**2)
