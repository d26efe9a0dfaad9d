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
from gnsswatch.core.constants import (
    CHIP_RATE_HZ,
    CODE_CHIPS,
    CODE_PERIOD_S,
    CYCLES_PER_CHIP,
    PERIODS_PER_BIT,
    PRN_COUNT,
)
from gnsswatch.core.jit import inlined, kernel, step
from gnsswatch.core.lanes import (
    LANES,
    Lanes,
    aligned_zeros,
    load,
    load_packed,
    spread,
    store,
    total,
    weighted,
)
from gnsswatch.core.phasors import phasor, phasor_lanes, scaled
from gnsswatch.core.records import TAP_COUNT, TAP_OFFSETS_CHIPS
from gnsswatch.receiver.baseband import Baseband

SYNCED_PERIODS = PERIODS_PER_BIT // 2
"""The length of an integration, once the edges of the bits are known."""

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
        columns = math.ceil(rate_hz * CODE_PERIOD_S * 1.001) + 2 * _MARGIN_SAMPLES + LANES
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


@step
def _tap_place(replica: Replica, into_code_samples: float, tap: int) -> int:
    """The flat index at which a tap's replica begins."""
    delay_samples = TAP_OFFSETS_CHIPS[tap] * replica.period_samples / CODE_CHIPS
    phases, columns = replica.table.shape
    column, row = divmod(round((into_code_samples - delay_samples + _MARGIN_SAMPLES) * phases), phases)
    return row * columns + column  # type: ignore[no-any-return]


@step
def _summed_periods(
    samples: Baseband, at: int, length: int, count: int, advance: complex
) -> tuple[Lanes, Lanes]:
    """Period n is turned by `advance ** n`. Clenshaw's recurrence halves the multiplications.

    Each of its steps waits for the one before, so two vectors go side by side.
    """
    later = last = next_later = next_last = spread(0j)
    twice_cos = np.float32(2 * advance.real)
    for period in range(count - 1, 0, -1):
        place = at + period * length
        later, last = load_packed(samples.iq, place) - last + later * twice_cos, later
        next_later, next_last = (
            load_packed(samples.iq, place + LANES) - next_last + next_later * twice_cos,
            next_later,
        )
    return (
        load_packed(samples.iq, at) - last + later * advance,
        load_packed(samples.iq, at + LANES) - next_last + next_later * advance,
    )


@step
def _store_turned(out: Floats32, at: int, pair: tuple[Lanes, Lanes], turn: Lanes, onward: complex) -> None:
    store(out[0], out[1], at, pair[0] * turn)
    store(out[0], out[1], at + LANES, pair[1] * (turn * onward))


@step
def _wipe_off(
    samples: Baseband, first: int, length: int, count: int, cycles: float, per_sample: float, out: Floats32
) -> None:
    """Sum `count` periods from `first` on, where the carrier's phase is `cycles`, and remove the carrier."""
    advance, onward = phasor(-per_sample * length), phasor(-per_sample * LANES)
    opening, by_pair = phasor_lanes(-cycles, -per_sample, out[0]), onward * onward
    # The pairs at both ends overlap the rest, which lie where no vector straddles two cache lines.
    skipped, last = -first % (2 * LANES), length - 2 * LANES
    turn = opening * phasor(-per_sample * skipped)
    for n in range(skipped, last, 2 * LANES):
        if count == SYNCED_PERIODS:  # with the usual count as a constant, its loop is unrolled
            pair = _summed_periods(samples, first + n, length, int(np.int64(SYNCED_PERIODS)), advance)
        else:
            pair = _summed_periods(samples, first + n, length, count, advance)
        _store_turned(out, n, pair, turn, onward)
        turn *= by_pair
    for n in range(0, last + 1, last):
        turn = opening * phasor(-per_sample * n)
        _store_turned(out, n, _summed_periods(samples, first + n, length, count, advance), turn, onward)
    store(out[0], out[1], length, spread(0j))


@step
def _add_taps(
    wiped: Floats32, length: int, replica: Replica, into_code_samples: float, taps: Complexes
) -> None:
    """Three at a time is what fits the vector registers of every processor."""
    i, q, table = wiped[0], wiped[1], replica.table
    left_out = (TAP_COUNT - taps.size) // 2
    for tap in range(0, taps.size, 3):
        first = _tap_place(replica, into_code_samples, left_out + tap)
        second = _tap_place(replica, into_code_samples, left_out + tap + 1)
        third = _tap_place(replica, into_code_samples, left_out + tap + 2)
        one = two = three = spread(0j)
        for n in range(0, length, LANES):
            lanes = load(i, q, n)
            one += weighted(lanes, table, first + n)
            two += weighted(lanes, table, second + n)
            three += weighted(lanes, table, third + n)
        taps[tap] += total(one)
        taps[tap + 1] += total(two)
        taps[tap + 2] += total(three)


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
    """Set `taps`, all nine or the middle three, to the mean correlation over whole code periods.

    The first period begins at `start_sample`, where the carrier's phase is `start_cycles`. `scratch`
    comes from `new_scratch`. The caller sees to it that `periods_that_fit`.
    """
    length = round(period_samples)
    slip_samples = period_samples - length
    smear_samples = _MAX_SMEAR_CHIPS * period_samples / CODE_CHIPS
    per_sum = int(min(periods, 1 + smear_samples / (abs(slip_samples) + 1e-9)))
    cycles_per_sample = doppler_hz / samples.rate_hz
    taps[:] = 0
    for done in range(0, periods, per_sum):
        count = min(per_sum, periods - done)
        begins_sample = start_sample + done * period_samples
        first = math.ceil(begins_sample)
        first_cycles = start_cycles + (first - start_sample) * cycles_per_sample
        _wipe_off(samples, first, length, count, first_cycles, cycles_per_sample, scratch)

        # Line the replica up with the middle of the middle period.
        into_code_samples = first - begins_sample - (count - 1) / 2 * slip_samples
        into_code_samples += (replica.period_samples - period_samples) / 2
        _add_taps(scratch, length, replica, into_code_samples, taps)
    for tap in range(taps.size):
        taps[tap] = scaled(taps[tap], 1 / (periods * length * _REPLICA_PEAK))


@inlined
def periods_that_fit(start_sample: float, period_samples: float, end_sample: float) -> int:
    """The correlator rounds to whole samples, and may read two past a period's end."""
    return int((end_sample - 3 - start_sample) / period_samples)


def new_scratch(rate_hz: float) -> Floats32:
    return aligned_zeros(2, (int(rate_hz * CODE_PERIOD_S * 1.001) // LANES + 3) * LANES)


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
