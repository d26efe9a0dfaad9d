"""Playing a stream of samples with a delay, a carrier phase and a level that change in time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, RawSamples
from gnsswatch.core.jit import kernel, vector_step
from gnsswatch.core.phasors import RUN_SAMPLES, fill_phasors, phasor

_TAPS = 8
_PHASES = 256
_KAISER_BETA = 3.0
_MAX_SLIP_SAMPLES = 0.06  # in a run that shares one set of taps


class Ray(NamedTuple):
    """One way in which a tape reaches the antenna. Shaped (knot,), for straight lines between the knots."""

    samples: Floats
    """The place on the tape."""
    cycles: Floats
    amplitude: Floats


class Tape:
    """A stream of complex samples that is read forwards. It is silent before its start and after its end."""

    def __init__(self, blocks: Iterator[RawSamples], rate_hz: float, out_rate_hz: float) -> None:
        self._blocks = blocks
        self._taps = _interpolator(min(out_rate_hz / rate_hz, 1.0))
        self._held = np.zeros((2, 0), np.float32)
        self._first = self._end = 0
        self._unread: RawSamples = np.zeros(0, np.int8)
        self._read_samples = 0

    def play(self, rays: list[Ray], knot: int, i: Floats32, q: Floats32) -> None:
        """Add the rays from this knot to the next. Silent ones count for how much of the tape is kept."""
        if not (heard := [ray for ray in rays if ray.amplitude[knot] or ray.amplitude[knot + 1]]):
            return
        reach = self._taps.shape[1]
        self._hold(
            math.floor(min(ray.samples[knot] for ray in rays)) - reach,
            math.ceil(max(ray.samples[knot + 1] for ray in heard)) + reach,
        )
        for ray in heard:
            _add_ray(self._held, self._first, self._taps, *ray, knot, i, q)

    def _hold(self, first: int, end: int) -> None:
        if not self._held.size or first >= self._end:
            self._first = self._end = first
        if end - self._first > self._held.shape[1]:
            kept = self._held[:, first - self._first : self._end - self._first]
            if end - first > self._held.shape[1]:
                self._held = np.empty((2, 2 * (end - first)), np.float32)
            self._held[:, : kept.shape[1]] = kept
            self._first = first
        while self._end < end:
            i, q = self._held[:, self._end - self._first : end - self._first]
            if self._end < 0:
                count = min(-self._end, i.size)
                i[:count] = q[:count] = 0
            else:
                count = self._read_into(i, q)
            self._end += count

    def _read_into(self, i: Floats32, q: Floats32) -> int:
        while (skipped := self._end - self._read_samples) >= self._unread.size // 2:
            self._read_samples += self._unread.size // 2
            self._unread = next(self._blocks, self._unread[:0])
            if not self._unread.size:
                i[:] = q[:] = 0
                return i.size
        return _split(self._unread[2 * skipped :], i, q)


def _interpolator(fraction: float) -> Floats32:
    """Shaped (phase, tap). It passes this fraction of the tape's rate."""
    half = _TAPS // 2 * round(1 / fraction + 0.4)
    offset = np.arange(1 - half, half + 1) - (np.arange(_PHASES)[:, None] + 0.5) / _PHASES
    taps = np.sinc(offset * fraction) * np.i0(_KAISER_BETA * np.sqrt(1 - (offset / half) ** 2))
    return np.asarray(taps / taps.sum(axis=1, keepdims=True), np.float32)


@kernel
def _split(raw: RawSamples, i: Floats32, q: Floats32) -> int:
    count = min(raw.size // 2, i.size)
    for n in range(count):
        i[n], q[n] = raw[2 * n], raw[2 * n + 1]
    return count


@vector_step
def _filter_run(tape: Floats32, taps: Floats32, out: Floats32) -> None:
    a, b, c, d, e, f, g, h = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7]
    for n in range(out.size):
        early = a * tape[n] + b * tape[n + 1] + c * tape[n + 2] + d * tape[n + 3]
        out[n] = early + e * tape[n + 4] + f * tape[n + 5] + g * tape[n + 6] + h * tape[n + 7]


@vector_step
def _resample_run(
    tape: Floats32, taps: Floats32, place: float, step: float, i: Floats32, q: Floats32
) -> None:
    for n in range(i.size):
        first, phase = divmod(int((place + step * n) * _PHASES), _PHASES)
        weights, tape_i, tape_q = taps[phase], tape[0][first:], tape[1][first:]
        sum_i = sum_q = np.float32(0)
        for tap in range(weights.size):
            sum_i += weights[tap] * tape_i[tap]
            sum_q += weights[tap] * tape_q[tap]
        i[n], q[n] = sum_i, sum_q


@vector_step
def _add_turned(run: Floats32, phasors: Floats32, turn: complex, i: Floats32, q: Floats32) -> None:
    turn_cos, turn_sin = np.float32(turn.real), np.float32(turn.imag)
    run_i, run_q, cos, sin = run[0], run[1], phasors[0], phasors[1]
    for n in range(i.size):
        real, imag = cos[n] * turn_cos - sin[n] * turn_sin, cos[n] * turn_sin + sin[n] * turn_cos
        i[n] += run_i[n] * real - run_q[n] * imag
        q[n] += run_i[n] * imag + run_q[n] * real


@kernel
def _add_ray(
    tape: Floats32,
    tape_first: int,
    taps: Floats32,
    samples: Floats,
    cycles: Floats,
    amplitude: Floats,
    knot: int,
    i: Floats32,
    q: Floats32,
) -> None:
    step = (samples[knot + 1] - samples[knot]) / i.size
    cycles_per_sample = (cycles[knot + 1] - cycles[knot]) / i.size
    is_steady = taps.shape[1] == _TAPS and abs(step - 1) * RUN_SAMPLES < _MAX_SLIP_SAMPLES
    run, phasors = np.empty((2, RUN_SAMPLES), np.float32), np.empty((2, RUN_SAMPLES), np.float32)
    fill_phasors(phasors[0], phasors[1], cycles_per_sample)
    turn, advance = phasor(cycles[knot]), phasor(cycles_per_sample * RUN_SAMPLES)
    for start in range(0, i.size, RUN_SAMPLES):
        count = min(RUN_SAMPLES, i.size - start)
        place = samples[knot] - tape_first + step * start + 1 - taps.shape[1] // 2
        if is_steady:
            first, phase = divmod(int((place + (step - 1) * count / 2) * _PHASES), _PHASES)
            for part in range(2):
                _filter_run(tape[part][first:], taps[phase], run[part][:count])
        else:
            _resample_run(tape, taps, place, step, run[0][:count], run[1][:count])
        level = amplitude[knot] + (amplitude[knot + 1] - amplitude[knot]) * start / i.size
        _add_turned(run, phasors, turn * level, i[start : start + count], q[start : start + count])
        turn *= advance
