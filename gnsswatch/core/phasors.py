"""Turning samples by a steadily advancing phase."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.jit import step, vector_step
from gnsswatch.core.lanes import LANES, Lanes, load_row

RUN_SAMPLES = 512
"""A phasor table covers this many samples, and is turned as a whole from one run to the next."""


@step
def phasor(cycles: float) -> complex:
    angle_rad = 2 * math.pi * (cycles - math.floor(cycles))
    return complex(math.cos(angle_rad), math.sin(angle_rad))


@step
def product(a: complex, b: complex) -> complex:
    """For inner loops. From Python 3.14 on, `*` minds infinities, and numba makes a call of it."""
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@step
def scaled(a: complex, factor: float) -> complex:
    """As `product`, with a real number."""
    return complex(a.real * factor, a.imag * factor)


@step
def phasor_lanes(first_cycles: float, cycles_per_lane: float, room: Floats32) -> Lanes:
    """`room` takes two floats for each lane."""
    turn, advance = phasor(first_cycles), phasor(cycles_per_lane)
    for lane in range(LANES):
        room[lane], room[LANES + lane] = turn.real, turn.imag
        turn = product(turn, advance)
    return load_row(room, 0)  # type: ignore[no-any-return]


@vector_step
def turn_into(i: Floats32, q: Floats32, turn: complex, out_i: Floats32, out_q: Floats32) -> None:
    cos, sin = np.float32(turn.real), np.float32(turn.imag)
    for n in range(out_i.size):
        out_i[n] = i[n] * cos - q[n] * sin
        out_q[n] = i[n] * sin + q[n] * cos


@step
def fill_phasors(cos: Floats32, sin: Floats32, cycles_per_sample: float) -> None:
    """Fill a table whose length is a power of two, by doubling it."""
    cos[0], sin[0] = 1.0, 0.0
    turn = phasor(cycles_per_sample)
    filled = 1
    while filled < cos.size:
        turn_into(cos, sin, turn, cos[filled : 2 * filled], sin[filled : 2 * filled])
        turn = product(turn, turn)
        filled *= 2


@vector_step
def _mix_run(i: Floats32, q: Floats32, cos: Floats32, sin: Floats32, turn: complex) -> None:
    turn_cos, turn_sin = np.float32(turn.real), np.float32(turn.imag)
    for n in range(i.size):
        real = cos[n] * turn_cos - sin[n] * turn_sin
        imag = cos[n] * turn_sin + sin[n] * turn_cos
        i[n], q[n] = i[n] * real - q[n] * imag, i[n] * imag + q[n] * real


@step
def mix(i: Floats32, q: Floats32, first_cycles: float, cycles_per_sample: float, room: Floats32) -> None:
    """Multiply sample n, in place, by exp(2 pi j (first_cycles + n cycles_per_sample)).

    `room` is for the table: two rows of at least `RUN_SAMPLES`.
    """
    cos, sin = room[0][:RUN_SAMPLES], room[1][:RUN_SAMPLES]
    fill_phasors(cos, sin, cycles_per_sample)
    turn, advance = phasor(first_cycles), phasor(cycles_per_sample * RUN_SAMPLES)
    for start in range(0, i.size, RUN_SAMPLES):
        _mix_run(i[start : start + RUN_SAMPLES], q[start : start + RUN_SAMPLES], cos, sin, turn)
        turn = product(turn, advance)
