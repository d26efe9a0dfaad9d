"""The simulator's kernels: noise, and signals added to it."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers
from gnsswatch.core.codes import ca_chips, phase_table, table_phases
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CODE_PERIOD_S, PERIODS_PER_BIT, PRN_COUNT
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.lanes import LANES, aligned_zeros, load, store, weighted
from gnsswatch.core.phasors import RUN_SAMPLES, fill_phasors, phasor, product, scaled

_WAVEFORM_PEAK = 90  # leaves room in eight bits for the filter's ringing
_STEPS_PER_CHIP = 64
_CIRCLE_STEPS = 4096
_BLOCK_SAMPLES = 4 * LANES  # they stay in registers while every signal is added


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


@step
def _add_blocks(
    tables: NDArray[np.int8],
    places: Integers,
    turns: Complexes,
    onward: Complexes,
    phasors: Floats32,
    i: Floats32,
    q: Floats32,
) -> None:
    """Whole blocks only. Each signal has its flat place in the tables, and its turn at the first sample."""
    cos, sin = phasors[0], phasors[1]
    for n in range(0, i.size - _BLOCK_SAMPLES + 1, _BLOCK_SAMPLES):
        a, b = load(i, q, n), load(i, q, n + LANES)
        c, d = load(i, q, n + 2 * LANES), load(i, q, n + 3 * LANES)
        for signal in range(places.size):
            turn, at, row = turns[signal], places[signal] + n, signal * _BLOCK_SAMPLES
            a += weighted(load(cos, sin, row) * turn, tables, at)
            b += weighted(load(cos, sin, row + LANES) * turn, tables, at + LANES)
            c += weighted(load(cos, sin, row + 2 * LANES) * turn, tables, at + 2 * LANES)
            d += weighted(load(cos, sin, row + 3 * LANES) * turn, tables, at + 3 * LANES)
            turns[signal] = product(turn, onward[signal])
        for place, lanes in enumerate((a, b, c, d)):
            store(i, q, n + place * LANES, lanes)


@step
def _add_singly(
    code: NDArray[np.int8],
    turn: complex,
    cycles_per_sample: float,
    first: int,
    end: int,
    i: Floats32,
    q: Floats32,
) -> None:
    if first < end and turn != 0:
        turn, advance = turn * phasor(cycles_per_sample * first), phasor(cycles_per_sample)
        for n in range(first, end):
            i[n] += code[n] * turn.real
            q[n] += code[n] * turn.imag
            turn = product(turn, advance)


def signal_room(count: int) -> Floats32:
    return aligned_zeros(2, count, _BLOCK_SAMPLES)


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
    room: Floats32,
    i: Floats32,
    q: Floats32,
) -> None:
    """Add the stretch of every signal that runs from this knot to the next. See `Signals`.

    `room` comes from `signal_room`.
    """
    (_, phases, columns), codes, places = tables.shape, tables.reshape(-1), np.empty(prns.size, np.int64)
    carriers, advances = np.empty(prns.size, np.complex128), np.empty(prns.size, np.complex128)
    turns, onward = np.empty(prns.size, np.complex64), np.empty(prns.size, np.complex64)
    cycles_per_sample = (cycles[:, knot + 1] - cycles[:, knot]) / i.size
    periods_per_sample = (periods[:, knot + 1] - periods[:, knot]) / i.size
    level_per_sample = (amplitude[:, knot + 1] - amplitude[:, knot]) / i.size
    for signal in range(prns.size):
        fill_phasors(room[0, signal], room[1, signal], cycles_per_sample[signal])
        carriers[signal] = phasor(cycles[signal, knot]) * (1 / _WAVEFORM_PEAK)
        advances[signal] = phasor(cycles_per_sample[signal] * RUN_SAMPLES)
        onward[signal] = phasor(cycles_per_sample[signal] * _BLOCK_SAMPLES)

    for start in range(0, i.size, RUN_SAMPLES):
        run_i, run_q = i[start : start + RUN_SAMPLES], q[start : start + RUN_SAMPLES]
        size = run_i.size
        for signal in range(prns.size):
            position = periods[signal, knot] + periods_per_sample[signal] * start
            place = (position - math.floor(position)) * period_samples + 0.5 / phases
            row = (prns[signal] - 1) * phases + int((place - int(place)) * phases)
            places[signal] = row * columns + int(place)
            bit = min(max(int(position * (1 / PERIODS_PER_BIT)), 0), bits.shape[1] - 2)
            unsigned = scaled(carriers[signal], amplitude[signal, knot] + level_per_sample[signal] * start)
            turns[signal] = turn = scaled(unsigned, bits[signal, bit])
            carriers[signal] = product(carriers[signal], advances[signal])

            # Two things are left to do sample by sample: a last part of a block, and a change of bit.
            left_periods = (bit + 1) * PERIODS_PER_BIT - position
            if size < RUN_SAMPLES or left_periods < periods_per_sample[signal] * size:
                code, pace = codes[places[signal] :], cycles_per_sample[signal]
                _add_singly(code, turn, pace, size - size % _BLOCK_SAMPLES, size, run_i, run_q)
                edge = max(math.ceil(left_periods / periods_per_sample[signal]), 0)
                _add_singly(code, unsigned * bits[signal, bit + 1] - turn, pace, edge, size, run_i, run_q)
        _add_blocks(tables, places, turns, onward, room, run_i, run_q)
