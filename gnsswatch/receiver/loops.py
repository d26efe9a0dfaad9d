"""Discriminators, loop filters and level estimates, for one integration of one channel."""

import math

from gnsswatch.core.arrays import Record
from gnsswatch.core.constants import CODE_NOISE_BANDWIDTH_HZ
from gnsswatch.core.jit import inlined, step

PRESENT_HZ = 300.0
"""A signal counts as present above this C/N0, 25 dB-Hz."""
PHASE_LOCKED = 0.3

_LEVEL_TIME_S = 0.5
_LOCK_TIME_S = 0.1
# Without a cap, a strong signal would seem present long after it had gone.
_PRESENCE_CAP_HZ = 5000.0
_FLL_TIME_S = 0.15
_DLL_SETTLED_RAD_S = 0.8


@step
def phase_error_cycles(prompt: complex) -> float:
    """Positive when the signal leads the replica. Blind to the data bit."""
    return math.atan2(prompt.imag * math.copysign(1.0, prompt.real), abs(prompt.real)) / (2 * math.pi)


@step
def frequency_error_hz(previous: complex, prompt: complex, interval_s: float, same_bit: bool) -> float:
    """Positive when the signal's frequency is above the replica's."""
    turn = prompt * previous.conjugate()
    cycles = math.atan2(turn.imag, turn.real) / (2 * math.pi) if same_bit else phase_error_cycles(turn)
    return cycles / interval_s


@step
def code_error_chips(early: complex, prompt: complex, late: complex, power: float) -> float:
    """Positive when the replica lags the signal. `power` is the prompt's."""
    return min(max(((early - late) * prompt.conjugate()).real / (2 * power), -0.5), 0.5)


@inlined
def cn0_dbhz(level_hz: float) -> float:
    """C/N0 from a signal's power over the floor's density, of which the signal itself is a part."""
    others_share = max(1 - level_hz / CODE_NOISE_BANDWIDTH_HZ, 0.01)
    return 10 * math.log10(max(level_hz, 10.0) / others_share)


@step
def update_levels(channel: Record, prompt: complex, snr: float, interval_s: float, age_s: float) -> None:
    """`snr` is the prompt's power, noise included, over the noise alone."""
    level_hz = (snr - 1) / interval_s
    channel.level_hz += (level_hz - channel.level_hz) * interval_s / min(age_s + 0.04, _LEVEL_TIME_S)
    weight = interval_s / _LOCK_TIME_S
    channel.presence_hz += (min(level_hz, _PRESENCE_CAP_HZ) - channel.presence_hz) * weight
    power = prompt.real**2 + prompt.imag**2
    cos_twice = (prompt.real**2 - prompt.imag**2) / power if power else 0.0
    channel.phase_lock += (cos_twice - channel.phase_lock) * weight

    channel.absent_s = 0.0 if channel.presence_hz > PRESENT_HZ else channel.absent_s + interval_s
    settled = channel.edge_is_sure and channel.phase_lock > PHASE_LOCKED
    channel.unsettled_s = 0.0 if settled else channel.unsettled_s + interval_s


@step
def compare_half_bits(channel: Record, second_half: complex) -> None:
    """The phase loop can lock 50 Hz off, and then the two halves of every bit have opposite signs."""
    agreement = math.copysign(1.0, (second_half * channel.previous_prompt.conjugate()).real)
    channel.half_bit_agreement += 0.1 * (agreement - channel.half_bit_agreement)


@step
def steer_phase(channel: Record, error_cycles: float, interval_s: float) -> None:
    """A third-order loop with a Kalman filter's steady gains: wide for strong signals, narrow for weak."""
    # The quick estimate is capped, but it is the first to know of a sudden fade.
    level_hz = channel.presence_hz if channel.presence_hz < _PRESENCE_CAP_HZ / 2 else channel.level_hz
    natural_rad_s = min(max(60 * (max(level_hz, 1.0) / 1e4) ** 0.45, 18.0), 60.0)
    alpha = 1 - math.exp(-2 * natural_rad_s * interval_s)
    beta = 2 * (2 - alpha) - 4 * math.sqrt(1 - alpha)
    gamma = beta**2 / (2 * alpha)
    # The error was measured half an interval ago.
    channel.carrier_cycles += (alpha + beta / 2 + gamma / 8) * error_cycles
    channel.doppler_hz += (beta + gamma / 2) * error_cycles / interval_s
    channel.doppler_rate_hz_s += gamma * error_cycles / interval_s**2


@step
def steer_frequency(channel: Record, error_hz: float, interval_s: float) -> None:
    """Assists the phase loop while that is out of lock, when its Doppler rate means little."""
    weight = interval_s / _FLL_TIME_S
    channel.doppler_hz += error_hz * weight
    channel.doppler_rate_hz_s *= 1 - weight


@step
def steer_code(channel: Record, error_chips: float, interval_s: float, age_s: float) -> float:
    """A second-order loop that narrows with age. Returns the chips by which to advance the replica.

    The carrier steers the code, so the integrator holds only what a tuner's offset adds.
    """
    natural_rad_s = max(3 / (age_s + 0.5), _DLL_SETTLED_RAD_S)
    channel.code_drift_chips_s += 0.5 * natural_rad_s**2 * interval_s * error_chips
    return 2 * natural_rad_s * interval_s * error_chips
