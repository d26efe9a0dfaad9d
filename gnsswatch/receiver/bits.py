"""Finding the edges of the data bits, and summing the taps over each bit."""

import math

from gnsswatch.core.arrays import Complexes, Record
from gnsswatch.core.constants import PERIODS_PER_BIT
from gnsswatch.core.jit import step
from gnsswatch.core.phasors import scaled
from gnsswatch.core.records import PROMPT, TAP_COUNT
from gnsswatch.receiver.channel import BIT_RING, NO_EDGE

_MIN_LEAD = 5


@step
def count_sign_change(channel: Record, place: int) -> None:
    """Note a sign change at this place in the bit, and settle on the edge once one place stands out."""
    counts = channel.sign_changes
    counts[place] += 1
    runner_up = 0
    for other in range(PERIODS_PER_BIT):
        if other != place:
            runner_up = max(runner_up, counts[other])
    if counts[place] < 2 * runner_up + _MIN_LEAD:
        return
    if channel.bit_edge != place:
        if channel.bit_edge != NO_EDGE:  # whole milliseconds went missing, so this is a new lock
            channel.edge_moved_periods = (channel.bit_edge - place) % PERIODS_PER_BIT
            channel.tow_at_start_ms, channel.lock_epochs = math.nan, 0
        channel.bit_edge, channel.bit_periods, channel.bit_count_at_sync = place, 0, channel.bit_count
    channel.edge_is_sure = True


@step
def add_to_sums(channel: Record, taps: Complexes, noise_power: float, periods: int) -> None:
    """Call when `channel.periods` has moved past this integration."""
    if not channel.has_whole_bit:
        weight = math.copysign(periods, taps[PROMPT].real)
        for tap in range(TAP_COUNT):
            channel.signless_sum[tap] += scaled(taps[tap], weight)
        channel.signless_noise += noise_power * periods
        channel.signless_periods += periods
    if channel.bit_edge == NO_EDGE:
        return
    if channel.bit_periods == 0:
        channel.bit_sum[:] = 0
        channel.bit_noise = 0.0
    for tap in range(TAP_COUNT):
        channel.bit_sum[tap] += scaled(taps[tap], periods)
    channel.bit_noise += noise_power * periods
    channel.bit_periods += periods
    if channel.bit_periods == PERIODS_PER_BIT:
        if channel.edge_is_sure:
            _publish(channel, channel.bit_sum, channel.bit_noise, channel.bit_periods)
        channel.has_whole_bit, channel.bit_periods = channel.edge_is_sure, 0
        channel.bits[channel.bit_count % BIT_RING] = channel.bit_sum[PROMPT].real < 0
        channel.bit_count += 1
        channel.last_bit_end_periods = channel.periods


@step
def close_signless_sum(channel: Record) -> None:
    """At the end of an epoch, stand in for the whole bit that the channel does not have yet."""
    if channel.signless_periods and not channel.has_whole_bit:
        _publish(channel, channel.signless_sum, channel.signless_noise, channel.signless_periods)
    channel.signless_sum[:] = 0
    channel.signless_noise, channel.signless_periods = 0.0, 0


@step
def _publish(channel: Record, tap_sums: Complexes, noise_sum: float, periods: int) -> None:
    for tap in range(TAP_COUNT):
        channel.taps[tap] = scaled(tap_sums[tap], 1 / periods)
    channel.noise_floor = noise_sum / periods**2
