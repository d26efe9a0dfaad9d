"""How an attack, a jammer or a fade develops in time."""

import numpy as np

from gnsswatch.bench.scenario import Attack, Spell
from gnsswatch.core.arrays import Complexes, Floats
from gnsswatch.core.constants import CHIP_RATE_HZ, LIGHT_SPEED_MPS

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


def false_phasor(attack: Attack, t_s: Floats, apart_m: Floats) -> Complexes:
    """A false signal over its true one, from which its code is `apart_m`, before any `phase_deg`.

    At constant amplitude the false signal cancels the true one, and puts its own half a turn away.
    """
    on, gain = strength(attack, t_s), 10 ** (attack.advantage_db / 20)
    if not attack.constant_amplitude:
        return np.asarray(gain * on, np.complex128)
    apart_chips = np.minimum(np.abs(apart_m) * CHIP_RATE_HZ / LIGHT_SPEED_MPS, 1)
    return np.asarray((1 + (gain - 1) * on) * np.exp(1j * np.pi * on) - (1 - on * apart_chips))
