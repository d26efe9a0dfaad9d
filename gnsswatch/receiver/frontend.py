"""Raw samples to complex baseband: scale, DC, spectrum sense, IF and decimation, and band statistics."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Integers, RawSamples, Record, Records
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.filters import low_pass
from gnsswatch.core.jit import kernel, step, vector_step
from gnsswatch.core.phasors import RUN_SAMPLES, mix
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.receiver.baseband import SILENCE_POWER, noise_weights, tap_noise_power

_MIN_DECIMATED_RATE_HZ = 4e6
_TAPS_PER_PHASE = 6

_STATE = np.dtype([("scale", "f8"), ("mixer_cycles", "f8")])


class _Settings(NamedTuple):
    components: int
    q_sign: float
    lowest: float
    highest: float
    mixer_cycles_per_sample: float
    decimation: int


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
        self._filter = low_pass(tap_count, 0.9 / self.decimation)
        self._delay_raw_samples = (tap_count + 1) / 2 - self.decimation
        wide_samples = math.ceil(raw_rate_hz * EPOCH_S) + 2 * tap_count if self.decimation > 1 else 0
        self._wide = np.zeros((2, wide_samples), np.float32)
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
        )

    @property
    def scale(self) -> float:
        """Output units per raw unit; 0 until the samples have varied."""
        return float(self._state["scale"][0])

    def raw_sample(self, baseband_sample: float) -> float:
        return baseband_sample * self.decimation - self._delay_raw_samples

    def convert(self, raw: RawSamples, bounds: Integers, i: Floats32, q: Floats32, band: Records) -> Floats:
        """Fill `i` and `q` between the first and the last bound, one epoch from each bound to the next.

        Writes each epoch's statistics to `band`, and returns its `tap_noise_power`.
        """
        raw = raw.view()
        raw.flags.writeable = False  # numba would compile once more for a writeable array
        noise_power = np.empty(len(band))
        weights = noise_weights(self.rate_hz)
        _convert(
            raw,
            bounds,
            self._settings,
            self._state,
            self._filter,
            self._wide,
            weights,
            i,
            q,
            band,
            noise_power,
        )
        return noise_power


@vector_step
def _split(raw: RawSamples, i_scale: float, q_scale: float, i: Floats32, q: Floats32) -> tuple[float, float]:
    """Returns the means."""
    to_i, to_q = np.float32(i_scale), np.float32(q_scale)
    sum_i = sum_q = np.float32(0)
    if raw.size == i.size:
        for n in range(i.size):
            value_i = np.float32(raw[n]) * to_i
            i[n], q[n] = value_i, 0
            sum_i += value_i
    else:
        for n in range(i.size):
            value_i, value_q = np.float32(raw[2 * n]) * to_i, np.float32(raw[2 * n + 1]) * to_q
            i[n], q[n] = value_i, value_q
            sum_i += value_i
            sum_q += value_q
    return float(sum_i) / i.size, float(sum_q) / i.size


@vector_step
def _remove_dc(i: Floats32, q: Floats32, mean_i: float, mean_q: float) -> tuple[float, float]:
    """Returns the mean power and the mean of its square."""
    dc_i, dc_q = np.float32(mean_i), np.float32(mean_q)
    second = fourth = np.float32(0)
    for n in range(i.size):
        value_i, value_q = i[n] - dc_i, q[n] - dc_q
        i[n], q[n] = value_i, value_q
        power = value_i * value_i + value_q * value_q
        second += power
        fourth += power * power
    return float(second) / i.size, float(fourth) / i.size


@vector_step
def _clipped_fraction(raw: RawSamples, lowest: float, highest: float) -> float:
    if math.isnan(lowest):
        return math.nan
    low, high = raw.dtype.type(lowest), raw.dtype.type(highest)
    count = np.float32(0)
    for n in range(raw.size):
        count += np.float32(1) if (raw[n] == low) | (raw[n] == high) else np.float32(0)
    return float(count) / raw.size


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
def _unpack(
    raw: RawSamples, settings: _Settings, state: Record, i: Floats32, q: Floats32, row: Record
) -> None:
    row.clipped_fraction = _clipped_fraction(raw, settings.lowest, settings.highest)
    if _is_constant(raw, settings.components):
        i[:], q[:] = 0, 0
        return
    if state.scale == 0:
        state.scale = _unit_scale(raw, settings.components)
    mean_i, mean_q = _split(raw, state.scale, state.scale * settings.q_sign, i, q)
    power, power_squared = _remove_dc(i, q, mean_i, mean_q)
    if power > SILENCE_POWER:
        row.band_power_db = 10 * math.log10(power / state.scale**2)
        row.kurtosis = power_squared / power**2 * (1.5 if settings.components == 2 else 1.0)


@step
def _remove_if(i: Floats32, q: Floats32, cycles_per_sample: float, state: Record, room: Floats32) -> None:
    if cycles_per_sample:
        mix(i, q, state.mixer_cycles, cycles_per_sample, room)
        state.mixer_cycles = (state.mixer_cycles + cycles_per_sample * i.size) % 1


@vector_step
def _add_branch(wide: Floats32, taps: Floats32, factor: int, branch: Floats32, out: Floats32) -> None:
    """Add to `out` the part of the filter that meets every `factor`th sample."""
    for n in range(out.size + _TAPS_PER_PHASE - 1):
        branch[n] = wide[np.uintp(n * factor)]
    a, b, c = taps[0], taps[factor], taps[2 * factor]
    d, e, f = taps[3 * factor], taps[4 * factor], taps[5 * factor]
    for n in range(out.size):
        first_half = a * branch[n] + b * branch[n + 1] + c * branch[n + 2]
        out[n] += first_half + d * branch[n + 3] + e * branch[n + 4] + f * branch[n + 5]


@step
def _decimate(wide: Floats32, taps: Floats32, factor: int, branch: Floats32, out: Floats32) -> None:
    """`wide` opens with the samples kept from the epoch before, and is left so for the next one."""
    out[:] = 0
    for start in range(0, out.size, RUN_SAMPLES):
        for phase in range(factor):
            run = out[start : start + RUN_SAMPLES]
            _add_branch(wide[start * factor + phase :], taps[phase:], factor, branch, run)
    for n in range(taps.size - factor):
        wide[n] = wide[out.size * factor + n]


@kernel
def _convert(
    raw: RawSamples,
    bounds: Integers,
    settings: _Settings,
    states: Records,
    taps: Floats32,
    wide: Floats32,
    weights: Floats,
    all_i: Floats32,
    all_q: Floats32,
    band: Records,
    noise_power: Floats,
) -> None:
    factor, state = settings.decimation, states[0]
    stride = factor * settings.components
    room = np.empty((2, RUN_SAMPLES + _TAPS_PER_PHASE), np.float32)
    for epoch in range(band.size):
        begin, end = bounds[epoch], bounds[epoch + 1]
        i, q = all_i[begin:end], all_q[begin:end]
        fresh = slice(taps.size - factor, taps.size - factor + i.size * factor)
        into_i, into_q = (wide[0][fresh], wide[1][fresh]) if factor > 1 else (i, q)
        components = raw[(begin - bounds[0]) * stride : (end - bounds[0]) * stride]
        _unpack(components, settings, state, into_i, into_q, band[epoch])
        _remove_if(into_i, into_q, settings.mixer_cycles_per_sample, state, room)
        if factor > 1:
            _decimate(wide[0], taps, factor, room[0], i)
            _decimate(wide[1], taps, factor, room[0], q)
        noise_power[epoch] = tap_noise_power(i, q, weights)
        if not math.isnan(band[epoch].band_power_db):
            band[epoch].noise_floor_db = 10 * math.log10(noise_power[epoch] / state.scale**2)
