"""How an attack, a jammer or a fade develops in time."""

import numpy as np

from gnsswatch.bench.scenario import Attack, Echo, Spell
from gnsswatch.core.arrays import Complexes, Floats
from gnsswatch.core.constants import CHIP_RATE_HZ, L1_WAVELENGTH_M, LIGHT_SPEED_MPS

PUSH_AXES = {"east": 0, "north": 1, "up": 2}

_PUSH_EASE_S = 1.0


def strength(spell: Spell, t_s: Floats) -> Floats:
    """From 0 while it is off to 1 while it is fully on."""
    ramp_s = max(spell.ramp_s, 1e-9)
    starts_on = spell.starts_on or spell.start_s == spell.ramp_s == 0
    rising = np.ones_like(t_s) if starts_on else (t_s - spell.start_s) / ramp_s
    return np.asarray(np.clip(np.minimum(rising, (spell.end_s - t_s) / ramp_s), 0, 1))


def pushed_m(attack: Attack, t_s: Floats) -> Floats:
    """The push gathers speed over a second, as no receiver would follow a step in velocity."""
    pushing_s = np.maximum(t_s - attack.push_start_s, 0)
    eased_s = np.minimum(pushing_s, _PUSH_EASE_S)
    return np.asarray(attack.push_mps * (pushing_s - eased_s + eased_s**2 / (2 * _PUSH_EASE_S)))


def pushed_range_m(attack: Attack, t_s: Floats, sight_enu: Floats) -> Floats:
    """What the push adds to the range along each line of sight."""
    push_m = pushed_m(attack, t_s)
    return push_m if attack.push == "time" else -sight_enu[..., PUSH_AXES[attack.push]] * push_m


def beat_m(attack: Attack, t_s: Floats) -> Floats:
    """What the spoofer's frequency error adds to every range."""
    return -L1_WAVELENGTH_M * attack.doppler_offset_hz * (t_s - attack.start_s)


def lead_cycles(attack: Attack, over_true: Complexes, drawn_cycles: Floats) -> Floats:
    """How far the false carriers lead the true ones, given the `false_phasor` and a random lead."""
    if attack.constant_amplitude:
        return np.asarray(np.angle(over_true) / (2 * np.pi) % 1)
    return drawn_cycles if attack.phase_deg is None else np.full(1, attack.phase_deg / 360)


def echoed(echo: Echo, t_s: Floats, cycles: Floats, amplitude: Floats) -> tuple[Floats, Floats]:
    """The echo's carrier phase and amplitude, from those of the direct signal."""
    return (
        cycles - echo.delay_m / L1_WAVELENGTH_M + echo.doppler_offset_hz * t_s,
        amplitude * 10 ** (echo.level_db / 20) * strength(echo, t_s),
    )


def false_phasor(attack: Attack, t_s: Floats, apart_m: Floats) -> Complexes:
    """A false signal over its true one, from which its code is `apart_m`, before any `phase_deg`.

    At constant amplitude the false signal cancels the true one, and puts its own half a turn away.
    """
    on, gain = strength(attack, t_s), 10 ** (attack.advantage_db / 20)
    if not attack.constant_amplitude:
        return np.asarray(gain * on, np.complex128)
    apart_chips = np.minimum(np.abs(apart_m) * CHIP_RATE_HZ / LIGHT_SPEED_MPS, 1)
    return np.asarray((1 + (gain - 1) * on) * np.exp(1j * np.pi * on) - (1 - on * apart_chips))
