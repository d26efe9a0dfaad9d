"""The simulator's kernels: noise, and signals added to it."""

import functools
import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.codes import ca_chips, phase_table, table_phases
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CODE_PERIOD_S, PERIODS_PER_BIT, PRN_COUNT
from gnsswatch.core.jit import kernel, step, vector_step
from gnsswatch.core.phasors import RUN_SAMPLES, fill_phasors, phasor

_WAVEFORM_PEAK = 90  # leaves room in eight bits for the filter's ringing
_STEPS_PER_CHIP = 64
_NOISE_BITS = 16
_CIRCLE_STEPS = 4096
_CACHE_LINE_BYTES = 64
_PIECE_SAMPLES = 4 * RUN_SAMPLES  # with one signal's tables, it stays in the first-level cache


def aligned_zeros(*shape: int) -> Floats32:
    """Starts on a cache line, so that no vector straddles two."""
    count, item_bytes = math.prod(shape), np.dtype(np.float32).itemsize
    room = np.zeros(count + _CACHE_LINE_BYTES // item_bytes, np.float32)
    first = -room.ctypes.data % _CACHE_LINE_BYTES // item_bytes
    return room[first : first + count].reshape(shape)


class Waveforms:
    """Each PRN's code as it leaves an ideal filter, made when it is first needed."""

    def __init__(self, rate_hz: float, bandwidth_hz: float) -> None:
        self.period_samples = rate_hz * CODE_PERIOD_S
        self._samples_per_chip = rate_hz / CHIP_RATE_HZ
        self._bandwidth_hz = bandwidth_hz
        columns = math.ceil(self.period_samples) + RUN_SAMPLES + 1
        self.tables = np.zeros((PRN_COUNT, table_phases(self._samples_per_chip), columns), np.int8)
        self._made: set[int] = set()

    def prepare(self, prns: Integers) -> None:
        for prn in set(prns.tolist()) - self._made:
            table = self.tables[prn - 1]
            waveform = filtered_code(prn, self._bandwidth_hz)
            table[:] = np.rint(
                _WAVEFORM_PEAK * phase_table(waveform, self._samples_per_chip, len(table), 0, table.shape[1])
            )
            self._made.add(prn)


def filtered_code(prn: int, bandwidth_hz: float) -> Callable[[Floats], Floats]:
    """The code behind an ideal filter, as a function of the position in chips."""
    spectrum = np.fft.rfft(np.repeat(ca_chips(prn), _STEPS_PER_CHIP))
    fine = np.fft.irfft(spectrum[: int(bandwidth_hz / 2 * CODE_PERIOD_S)], CODE_CHIPS * _STEPS_PER_CHIP)
    return functools.partial(_interpolate, fine)


def _interpolate(fine: Floats, position_chips: Floats) -> Floats:
    position = position_chips * _STEPS_PER_CHIP - 0.5
    below = np.floor(position).astype(np.int64)
    low, high = fine.take(below, mode="wrap"), fine.take(below + 1, mode="wrap")
    return np.asarray(low + (high - low) * (position - below))


@functools.cache
def normal_quantiles() -> Floats32:
    count, normal = 1 << _NOISE_BITS, NormalDist()
    return np.array([normal.inv_cdf((n + 0.5) / count) for n in range(count)], np.float32)


@kernel
def fill_noise(
    key: np.uint64, first_sample: int, quantiles: Floats32, sigma: float, i: Floats32, q: Floats32
) -> None:
    """Gaussian noise that depends only on the key and the sample's number: a hash picks the quantiles."""
    scale, mask = np.float32(sigma), np.uint64(quantiles.size - 1)
    for n in range(i.size):
        bits = (key + np.uint64(first_sample + n)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        i[n] = scale * quantiles[bits >> np.uint64(48) & mask]
        q[n] = scale * quantiles[bits >> np.uint64(32) & mask]


@functools.cache
def unit_circle() -> NDArray[np.complex64]:
    return np.exp(2j * np.pi * np.arange(_CIRCLE_STEPS) / _CIRCLE_STEPS).astype(np.complex64)


@kernel
def add_carrier(
    circle: NDArray[np.complex64],
    amplitude: float,
    centre_cycles: float,
    sweep_cycles: float,
    period_samples: float,
    duty: float,
    first_sample: int,
    i: Floats32,
    q: Floats32,
) -> None:
    """A carrier that sweeps once a period and is on for part of it. Frequencies are in cycles a sample.

    It is silent while it lies outside the sampled band, as it would be behind the anti-alias filter.
    """
    place, stride = first_sample / period_samples % 1, 1 / period_samples
    first_cycles = centre_cycles * first_sample % 1
    for n in range(i.size):
        if place < duty and abs(centre_cycles + sweep_cycles * (place - 0.5)) <= 0.5:
            cycles = (
                first_cycles + centre_cycles * n + sweep_cycles * period_samples * place * (place - 1) / 2
            )
            point = circle[int(cycles * _CIRCLE_STEPS) & (_CIRCLE_STEPS - 1)]
            i[n] += amplitude * point.real
            q[n] += amplitude * point.imag
        place += stride
        place -= place >= 1


@vector_step
def _add_run(
    code: NDArray[np.int8], cos: Floats32, sin: Floats32, turn: complex, i: Floats32, q: Floats32
) -> None:
    turn_cos, turn_sin = np.float32(turn.real), np.float32(turn.imag)
    for n in range(i.size):
        chip = np.float32(code[n])
        i[n] += chip * (cos[n] * turn_cos - sin[n] * turn_sin)
        q[n] += chip * (cos[n] * turn_sin + sin[n] * turn_cos)


@step
def _add_run_with_bits(
    code: NDArray[np.int8],
    phasors: Floats32,
    turn: complex,
    position: float,
    periods_per_sample: float,
    bits: NDArray[np.int8],
    i: Floats32,
    q: Floats32,
) -> None:
    """`position` is the first sample's, in code periods since the first of the `bits`."""
    cos, sin = phasors[0], phasors[1]
    bit = min(max(int(position * (1 / PERIODS_PER_BIT)), 0), bits.size - 2)
    left_periods = (bit + 1) * PERIODS_PER_BIT - position
    if left_periods >= periods_per_sample * i.size:
        _add_run(code, cos, sin, turn * bits[bit], i, q)
    else:
        edge = max(math.ceil(left_periods / periods_per_sample), 0)
        _add_run(code, cos, sin, turn * bits[bit], i[:edge], q[:edge])
        _add_run(code[edge:], cos[edge:], sin[edge:], turn * bits[bit + 1], i[edge:], q[edge:])


@kernel
def add_signals(
    tables: NDArray[np.int8],
    period_samples: float,
    prns: Integers,
    periods: Floats,
    cycles: Floats,
    amplitude: Floats,
    bits: NDArray[np.int8],
    knot: int,
    phasors: Floats32,
    i: Floats32,
    q: Floats32,
) -> None:
    """Add the stretch of every signal that runs from this knot to the next. See `Signals`.

    `phasors` is room for their tables, shaped (signal, 2, `RUN_SAMPLES`).
    """
    count, phases = i.size, tables.shape[1]
    turns, advances = np.empty(prns.size, np.complex128), np.empty(prns.size, np.complex128)
    for signal in range(prns.size):
        cycles_per_sample = (cycles[signal, knot + 1] - cycles[signal, knot]) / count
        fill_phasors(phasors[signal, 0], phasors[signal, 1], cycles_per_sample)
        turns[signal] = phasor(cycles[signal, knot]) * (1 / _WAVEFORM_PEAK)
        advances[signal] = phasor(cycles_per_sample * RUN_SAMPLES)

    for piece in range(0, count, _PIECE_SAMPLES):
        for signal in range(prns.size):
            level_per_sample = (amplitude[signal, knot + 1] - amplitude[signal, knot]) / count
            periods_per_sample = (periods[signal, knot + 1] - periods[signal, knot]) / count
            for start in range(piece, min(piece + _PIECE_SAMPLES, count), RUN_SAMPLES):
                position = periods[signal, knot] + periods_per_sample * start
                place = (position - math.floor(position)) * period_samples + 0.5 / phases
                column = int(place)
                _add_run_with_bits(
                    tables[prns[signal] - 1, int((place - column) * phases)][column:],
                    phasors[signal],
                    turns[signal] * (amplitude[signal, knot] + level_per_sample * start),
                    position,
                    periods_per_sample,
                    bits[signal],
                    i[start : start + RUN_SAMPLES],
                    q[start : start + RUN_SAMPLES],
                )
                turns[signal] *= advances[signal]
