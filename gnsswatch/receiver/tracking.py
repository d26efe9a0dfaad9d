"""The tracking kernel: every channel through every epoch of a block."""

import math

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers, Record, Records
from gnsswatch.core.constants import (
    CODE_CHIPS,
    CODE_PERIOD_S,
    EPOCH_S,
    LIGHT_SPEED_MPS,
    PERIODS_PER_BIT,
    WEEK_S,
)
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import EARLY, LATE, PROMPT, TAP_COUNT
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.bits import add_to_sums, close_signless_sum, count_sign_change
from gnsswatch.receiver.correlator import (
    SYNCED_PERIODS,
    Replica,
    code_period_samples,
    correlate,
    periods_that_fit,
)
from gnsswatch.receiver.loops import (
    PHASE_LOCKED,
    cn0_dbhz,
    code_error_chips,
    compare_half_bits,
    frequency_error_hz,
    phase_error_cycles,
    steer_code,
    steer_frequency,
    steer_phase,
    update_levels,
)

_MAX_ABSENT_S = 1.0
_MAX_UNSETTLED_S = 12.0
_FALSE_LOCK_AGREEMENT = -0.4


@step
def _has_failed(channel: Record) -> bool:
    is_false = channel.half_bit_agreement < _FALSE_LOCK_AGREEMENT
    return bool(is_false or channel.absent_s > _MAX_ABSENT_S or channel.unsettled_s > _MAX_UNSETTLED_S)


@step
def _steer_carrier(channel: Record, prompt: complex, periods: int) -> None:
    interval_s = periods * CODE_PERIOD_S
    error_cycles = phase_error_cycles(prompt)
    if channel.periods == 0:  # acquisition gives no phase, so take the first one seen
        channel.carrier_cycles += error_cycles
        channel.epoch_cycles += error_cycles
        return
    steer_phase(channel, error_cycles, interval_s)
    if periods == SYNCED_PERIODS:
        channel.worst_phase_error_cycles = max(channel.worst_phase_error_cycles, abs(error_cycles))
    same_bit = channel.edge_is_sure and channel.bit_periods == periods
    if same_bit and periods == SYNCED_PERIODS:
        compare_half_bits(channel, prompt)
    if channel.phase_lock < PHASE_LOCKED and (same_bit or periods == 1):
        error_hz = frequency_error_hz(channel.previous_prompt, prompt, interval_s, same_bit)
        steer_frequency(channel, error_hz, interval_s)


@step
def _close_loops(channel: Record, taps: Complexes, noise_power: float, periods: int) -> float:
    """Returns the chips by which to advance the replica."""
    prompt = taps[PROMPT]
    interval_s, age_s = periods * CODE_PERIOD_S, channel.periods * CODE_PERIOD_S
    power = prompt.real**2 + prompt.imag**2
    update_levels(channel, prompt, power * periods / noise_power, interval_s, age_s)
    if channel.absent_s:  # coast, rather than follow noise
        channel.doppler_rate_hz_s = 0.0
        return 0.0
    _steer_carrier(channel, prompt, periods)
    if not channel.edge_is_sure and prompt.real * channel.previous_prompt.real < 0:
        count_sign_change(channel, channel.periods % PERIODS_PER_BIT)
    channel.previous_prompt = prompt
    # Half of this integration's own power keeps the loop's gain bounded when the level jumps.
    usual_power = max(channel.level_hz * CODE_PERIOD_S, 1 / periods) * noise_power
    error_chips = code_error_chips(taps[EARLY], prompt, taps[LATE], (usual_power + power) / 2)
    return steer_code(channel, error_chips, interval_s, age_s)


@step
def _integrate_once(
    channel: Record, replica: Replica, samples: Baseband, epoch: Record, scratch: Floats32, taps: Complexes
) -> bool:
    """Run the channel's next integration, if it ends within the epoch."""
    periods = SYNCED_PERIODS if channel.edge_is_sure and channel.bit_periods % SYNCED_PERIODS == 0 else 1
    doppler_hz = channel.doppler_hz + channel.doppler_rate_hz_s * periods * CODE_PERIOD_S / 2
    period_samples = code_period_samples(samples.rate_hz, doppler_hz, channel.code_drift_chips_s)
    start_sample = channel.code_start_sample
    if periods_that_fit(start_sample, period_samples, epoch.end_sample) < periods:
        return False
    correlate(
        samples,
        replica,
        start_sample,
        period_samples,
        periods,
        channel.carrier_cycles,
        doppler_hz,
        scratch,
        taps,
    )

    channel.doppler_hz += channel.doppler_rate_hz_s * periods * CODE_PERIOD_S
    advance_chips = _close_loops(channel, taps, epoch.noise_power, periods)
    elapsed_samples = (periods - advance_chips / CODE_CHIPS) * period_samples
    channel.code_start_sample += elapsed_samples
    channel.carrier_cycles += doppler_hz * elapsed_samples / samples.rate_hz
    channel.periods += periods
    add_to_sums(channel, taps, epoch.noise_power, periods)
    return True


@step
def _measure_ranges(channel: Record, rate_hz: float, epoch: Record, row: Record) -> None:
    """Carry the replica on to the instant at which the epoch ends, and read code and carrier there."""
    ahead_samples = epoch.end_sample - channel.code_start_sample
    ahead_s = ahead_samples / rate_hz
    cycles = channel.carrier_cycles + (channel.doppler_hz + channel.doppler_rate_hz_s * ahead_s / 2) * ahead_s
    row.CP = -cycles
    row.DO = (cycles - channel.epoch_cycles) / EPOCH_S
    row.TCD = channel.doppler_hz + channel.doppler_rate_hz_s * ahead_s
    channel.epoch_cycles = cycles

    period_samples = code_period_samples(rate_hz, channel.doppler_hz, channel.code_drift_chips_s)
    sent_s = (channel.periods + ahead_samples / period_samples) * CODE_PERIOD_S
    if channel.lock_epochs == 0:
        channel.range_origin_s = epoch.t_s - sent_s
    row.code_range_m = LIGHT_SPEED_MPS * (epoch.t_s - sent_s - channel.range_origin_s)
    row.RX = epoch.rx_s
    row.TOW = (channel.tow_at_start_ms * CODE_PERIOD_S + sent_s) % WEEK_S
    row.PD = LIGHT_SPEED_MPS * wrap_week_s(row.RX - row.TOW)


@step
def _report_epoch(channel: Record, rate_hz: float, epoch: Record, row: Record) -> None:
    row.t_s, row.PRN, row.lock_epochs = epoch.t_s, channel.prn, channel.lock_epochs
    _measure_ranges(channel, rate_hz, epoch, row)
    close_signless_sum(channel)
    for tap in range(TAP_COUNT):
        row.taps[tap] = channel.taps[tap]
    row.EC, row.PC, row.LC = abs(row.taps[EARLY]), abs(row.taps[PROMPT]), abs(row.taps[LATE])
    row.PIP, row.PQP = row.taps[PROMPT].real, row.taps[PROMPT].imag
    row.noise_floor, row.CN0 = channel.noise_floor, cn0_dbhz(channel.level_hz)
    row.locked, row.bit_synced = channel.absent_s == 0, channel.has_whole_bit
    row.phase_lock = channel.phase_lock
    row.phase_error_cycles = channel.worst_phase_error_cycles if channel.has_whole_bit else math.nan
    row.second_peak_db, row.second_peak_delay_us = channel.second_peak_db, channel.second_peak_delay_us
    row.second_peak_doppler_hz, row.range_residual_m = (
        channel.second_peak_doppler_hz,
        channel.range_residual_m,
    )
    row.azimuth_deg, row.elevation_deg = channel.azimuth_deg, channel.elevation_deg
    channel.worst_phase_error_cycles = 0.0
    channel.lock_epochs += 1


@kernel
def track(
    channels: Records,
    slots: Integers,
    tables: NDArray[np.int8],
    table_period_samples: Floats,
    samples: Baseband,
    grid: Records,
    scratch: Floats32,
    rows: Records,
) -> None:
    """Fill `rows`, shaped (epoch, column). Column n is channel `slots[n]`."""
    taps = np.empty(TAP_COUNT, np.complex128)
    for index in range(grid.size):
        epoch = grid[index]
        for column, slot in enumerate(slots):
            channel = channels[slot]
            if _has_failed(channel):
                channel.prn = 0
            if channel.prn:
                replica = Replica(tables[slot], table_period_samples[slot])
                while _integrate_once(channel, replica, samples, epoch, scratch, taps):
                    pass
                _report_epoch(channel, samples.rate_hz, epoch, rows[index, column])
