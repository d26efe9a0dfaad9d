"""The nine-tap correlator, and the code replicas that it reads.

The code repeats every period. So periods that lie alike on the sample grid are first summed, each turned
by its carrier phase, and only that sum is wiped off and met with the taps. With whole samples a
millisecond ten periods cost little more than one; at other rates each period is a sum of its own.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Complexes, Floats32
from gnsswatch.core.codes import mean_chip, phase_table, table_phases
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CODE_PERIOD_S, CYCLES_PER_CHIP, PRN_COUNT
from gnsswatch.core.jit import inlined, kernel, step, vector_step
from gnsswatch.core.phasors import mix, phasor, turn_into
from gnsswatch.core.records import TAP_COUNT, TAP_OFFSETS_CHIPS
from gnsswatch.receiver.baseband import Baseband

_REPLICA_PEAK = 127
_MARGIN_SAMPLES = 24  # the outer taps at 8 Msps, and rounding
_MAX_SMEAR_CHIPS = 0.04
_MAX_REPLICA_STRETCH_CHIPS = 0.02


class Replica(NamedTuple):
    table: NDArray[np.int8]
    """A `phase_table`."""
    period_samples: float


class Replicas:
    """Every PRN's replica at one sample rate, made when it is first needed."""

    def __init__(self, rate_hz: float) -> None:
        self._samples_per_chip = rate_hz / CHIP_RATE_HZ
        columns = math.ceil(rate_hz * CODE_PERIOD_S * 1.001) + 2 * _MARGIN_SAMPLES
        self.tables = np.zeros((PRN_COUNT, table_phases(self._samples_per_chip), columns), np.int8)
        self.period_samples = np.zeros(PRN_COUNT)

    def get(self, prn: int, period_samples: float) -> Replica:
        table = self.tables[prn - 1]
        if (
            abs(self.period_samples[prn - 1] - period_samples)
            > _MAX_REPLICA_STRETCH_CHIPS * self._samples_per_chip
        ):
            waveform = functools.partial(mean_chip, prn, width_chips=1 / self._samples_per_chip)
            sampled = phase_table(
                waveform, period_samples / CODE_CHIPS, len(table), -_MARGIN_SAMPLES, table.shape[1]
            )
            table[:] = np.rint(_REPLICA_PEAK * sampled)
            self.period_samples[prn - 1] = period_samples
        return Replica(table, float(self.period_samples[prn - 1]))


@inlined
def code_period_samples(rate_hz: float, doppler_hz: float, code_drift_chips_s: float) -> float:
    """`code_drift_chips_s` is the part of the code rate that the carrier does not explain."""
    return rate_hz * CODE_CHIPS / (CHIP_RATE_HZ + doppler_hz / CYCLES_PER_CHIP + code_drift_chips_s)


@vector_step
def _add_turned(i: Floats32, q: Floats32, turn: complex, sum_i: Floats32, sum_q: Floats32) -> None:
    cos, sin = np.float32(turn.real), np.float32(turn.imag)
    for n in range(sum_i.size):
        sum_i[n] += i[n] * cos - q[n] * sin
        sum_q[n] += i[n] * sin + q[n] * cos


@vector_step
def _add_three_turned(
    i: Floats32, q: Floats32, turn: complex, advance: complex, sum_i: Floats32, sum_q: Floats32
) -> None:
    """Three periods in one pass over the sums: the memory sets the pace here, not the arithmetic."""
    turn2, turn3 = turn * advance, turn * advance * advance
    cos1, cos2, cos3 = np.float32(turn.real), np.float32(turn2.real), np.float32(turn3.real)
    sin1, sin2, sin3 = np.float32(turn.imag), np.float32(turn2.imag), np.float32(turn3.imag)
    i2, q2, i3, q3 = i[sum_i.size :], q[sum_i.size :], i[2 * sum_i.size :], q[2 * sum_i.size :]
    for n in range(sum_i.size):
        real = i[n] * cos1 - q[n] * sin1 + i2[n] * cos2 - q2[n] * sin2 + i3[n] * cos3 - q3[n] * sin3
        imag = i[n] * sin1 + q[n] * cos1 + i2[n] * sin2 + q2[n] * cos2 + i3[n] * sin3 + q3[n] * cos3
        sum_i[n] += real
        sum_q[n] += imag


@vector_step
def _three_taps(
    i: Floats32, q: Floats32, first: NDArray[np.int8], second: NDArray[np.int8], third: NDArray[np.int8]
) -> tuple[complex, complex, complex]:
    """Three at a time is what fits the vector registers of AVX2 and NEON."""
    i1 = q1 = i2 = q2 = i3 = q3 = np.float32(0)
    for n in range(i.size):
        code1, code2, code3 = np.float32(first[n]), np.float32(second[n]), np.float32(third[n])
        i1 += i[n] * code1
        q1 += q[n] * code1
        i2 += i[n] * code2
        q2 += q[n] * code2
        i3 += i[n] * code3
        q3 += q[n] * code3
    return complex(i1, q1), complex(i2, q2), complex(i3, q3)


@step
def _tap_place(replica: Replica, into_code_samples: float, tap: int) -> tuple[int, int]:
    """The column and the row at which a tap's replica begins."""
    delay_samples = TAP_OFFSETS_CHIPS[tap] * replica.period_samples / CODE_CHIPS
    phases = len(replica.table)
    return divmod(round((into_code_samples - delay_samples + _MARGIN_SAMPLES) * phases), phases)


@step
def _add_taps(i: Floats32, q: Floats32, replica: Replica, into_code_samples: float, taps: Complexes) -> None:
    table = replica.table
    for tap in range(0, TAP_COUNT, 3):
        column1, row1 = _tap_place(replica, into_code_samples, tap)
        column2, row2 = _tap_place(replica, into_code_samples, tap + 1)
        column3, row3 = _tap_place(replica, into_code_samples, tap + 2)
        one, two, three = _three_taps(
            i, q, table[row1][column1:], table[row2][column2:], table[row3][column3:]
        )
        taps[tap] += one
        taps[tap + 1] += two
        taps[tap + 2] += three


@step
def _sum_periods(
    i: Floats32, q: Floats32, count: int, turn: complex, advance: complex, sum_i: Floats32, sum_q: Floats32
) -> None:
    """Period n is turned by `turn * advance ** n`."""
    turn_into(i, q, turn, sum_i, sum_q)
    done = 1
    while done < count:
        later_i, later_q = i[done * sum_i.size :], q[done * sum_i.size :]
        if count - done >= 3:
            _add_three_turned(later_i, later_q, turn * advance, advance, sum_i, sum_q)
            done, turn = done + 3, turn * advance * advance * advance
        else:
            _add_turned(later_i, later_q, turn * advance, sum_i, sum_q)
            done, turn = done + 1, turn * advance


@step
def correlate(
    samples: Baseband,
    replica: Replica,
    start_sample: float,
    period_samples: float,
    periods: int,
    start_cycles: float,
    doppler_hz: float,
    scratch: Floats32,
    taps: Complexes,
) -> None:
    """Set `taps` to the mean correlation over whole code periods.

    The first period begins at `start_sample`, where the carrier's phase is `start_cycles`. `scratch`
    comes from `new_scratch`. The caller sees to it that `periods_that_fit`.
    """
    length = round(period_samples)
    slip_samples = period_samples - length
    smear_samples = _MAX_SMEAR_CHIPS * period_samples / CODE_CHIPS
    per_sum = int(min(periods, 1 + smear_samples / (abs(slip_samples) + 1e-9)))
    cycles_per_sample = doppler_hz / samples.rate_hz
    sum_i, sum_q = scratch[0][:length], scratch[1][:length]
    scale, advance = complex(1 / (periods * length * _REPLICA_PEAK)), phasor(-cycles_per_sample * length)
    taps[:] = 0
    for done in range(0, periods, per_sum):
        count = min(per_sum, periods - done)
        begins_sample = start_sample + done * period_samples
        first = math.ceil(begins_sample)
        _sum_periods(samples.i[first:], samples.q[first:], count, scale, advance, sum_i, sum_q)
        first_cycles = start_cycles + (first - start_sample) * cycles_per_sample
        mix(sum_i, sum_q, -first_cycles, -cycles_per_sample, scratch[2:])

        # Line the replica up with the middle of the middle period.
        into_code_samples = first - begins_sample - (count - 1) / 2 * slip_samples
        _add_taps(
            sum_i, sum_q, replica, into_code_samples + (replica.period_samples - period_samples) / 2, taps
        )


@inlined
def periods_that_fit(start_sample: float, period_samples: float, end_sample: float) -> int:
    """The correlator rounds to whole samples, and may read two past a period's end."""
    return int((end_sample - 3 - start_sample) / period_samples)


def new_scratch(rate_hz: float) -> Floats32:
    """Four rows, each on a cache line of its own so that vector stores never straddle one."""
    columns = (int(rate_hz * CODE_PERIOD_S * 1.001) // 16 + 1) * 16
    room = np.empty(4 * columns + 16, np.float32)
    skip = -room.ctypes.data % 64 // 4
    return room[skip : skip + 4 * columns].reshape(4, columns)


@kernel
def correlate_each_period(
    samples: Baseband,
    replica: Replica,
    start_sample: float,
    period_samples: float,
    doppler_hz: float,
    scratch: Floats32,
    taps: Complexes,
) -> None:
    """Fill `taps`, shaped (period, tap), along a fixed code rate and Doppler."""
    one = len(taps[:1])  # for a literal 1, numba would compile the correlator a second time
    for period in range(len(taps)):
        begins_sample = start_sample + period * period_samples
        cycles = doppler_hz * period * period_samples / samples.rate_hz
        correlate(
            samples, replica, begins_sample, period_samples, one, cycles, doppler_hz, scratch, taps[period]
        )
