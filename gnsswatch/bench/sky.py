"""Every signal at the antenna: true satellites, their echoes, and the false constellation."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.geometry import Paths, Viewpoint
from gnsswatch.bench.scenario import Attack, Scenario, Spell
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import (
    CODE_PERIOD_S,
    EPOCHS_PER_S,
    L1_WAVELENGTH_M,
    LIGHT_SPEED_MPS,
    PERIODS_PER_BIT,
    PRN_COUNT,
)

_LABEL_FROM_DB = -10.0
_PUSH_AXES = {"east": 0, "north": 1, "up": 2}
_PUSH_EASE_S = 1.0


class Signals(NamedTuple):
    """Shaped (signal, knot), for straight lines between the knots."""

    prns: Integers
    periods: Floats
    """Code periods since the first of the signal's `bits`."""
    cycles: Floats
    amplitude: Floats
    """The square root of C/N0."""
    bits: NDArray[np.int8]


def strength(spell: Spell, t_s: Floats) -> Floats:
    """From 0 while it is off to 1 while it is fully on."""
    ramp_s = max(spell.ramp_s, 1e-9)
    rising = np.ones_like(t_s) if spell.start_s == spell.ramp_s == 0 else (t_s - spell.start_s) / ramp_s
    return np.asarray(np.clip(np.minimum(rising, (spell.end_s - t_s) / ramp_s), 0, 1))


def attack_labels(scenario: Scenario, t_s: Floats, prns: Integers) -> Integers:
    """The class of each PRN at each time in the samples: the attack's, once its signal is within 10 dB."""
    if (attack := scenario.attack) is None:
        return np.zeros(np.broadcast(t_s, prns).shape, np.int64)
    for gap in sorted(scenario.gaps, key=lambda gap: gap.at_s):
        t_s = t_s + (t_s > gap.at_s) * gap.samples / scenario.front_end.sample_rate_hz
    is_near = strength(attack, t_s) >= 10 ** ((_LABEL_FROM_DB - attack.advantage_db) / 20)
    is_target = np.isin(prns, attack.prns or range(1, PRN_COUNT + 1))
    return np.where(is_near & is_target, int(attack.signal_class), 0)


class SkyModel:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._broadcast = Broadcast(scenario.sky.nav)
        self._true = self._false = Viewpoint(scenario, self._broadcast)
        if (attack := scenario.attack) and (attack.delay_us or any(attack.offset_enu_m)):
            self._false = Viewpoint(scenario, self._broadcast, attack.offset_enu_m, attack.delay_us * 1e-6)
        self._true_cycles, self._false_cycles = np.random.default_rng(scenario.seed).random((2, PRN_COUNT, 1))

    def signals(self, t_s: Floats) -> Signals:
        """At these times of the receiver's own clock, which span about a second."""
        scenario, front_end = self._scenario, self._scenario.front_end
        clock_error_s = t_s * (
            front_end.oscillator_ppm * 1e-6 + front_end.oscillator_drift_ppb_s * 1e-9 * t_s / 2
        )
        paths = self._true.paths(t_s - clock_error_s)
        faded = self._amplitude(paths, self._true)
        for fade in scenario.fades:
            faded[np.isin(paths.prns, fade.prns or paths.prns)] *= 10 ** (
                -fade.loss_db / 20 * strength(fade, t_s)
            )
        true = self._arriving(self._true, paths, faded, t_s, clock_error_s)

        parts = [true]
        for echo in scenario.echoes:
            direct = Signals(*(column[true.prns == echo.prn] for column in true))
            parts.append(
                direct._replace(
                    periods=direct.periods - echo.delay_m / LIGHT_SPEED_MPS / CODE_PERIOD_S,
                    cycles=direct.cycles - echo.delay_m / L1_WAVELENGTH_M + echo.doppler_offset_hz * t_s,
                    amplitude=direct.amplitude * 10 ** (echo.level_db / 20) * strength(echo, t_s),
                )
            )
        if attack := scenario.attack:
            false_paths = paths if self._false is self._true else self._false.paths(t_s - clock_error_s)
            parts.append(self._false_signals(attack, false_paths, t_s, clock_error_s))
        joined = [np.concatenate(columns) for columns in zip(*parts, strict=True)]
        is_on = Signals(*joined).amplitude.any(axis=1)
        return Signals(*(column[is_on] for column in joined))

    def _amplitude(self, paths: Paths, viewpoint: Viewpoint) -> Floats:
        sky = self._scenario.sky
        lowness = math.sin(viewpoint.highest_at_start_rad) - np.sin(paths.elevation_rad)
        return np.asarray(10 ** ((sky.strongest_cn0_dbhz - sky.horizon_loss_db * lowness) / 20))

    def _false_signals(self, attack: Attack, paths: Paths, t_s: Floats, clock_error_s: Floats) -> Signals:
        # The push gathers speed over a second, as no receiver would follow a step in velocity.
        pushing_s = np.maximum(t_s - attack.start_s - attack.ramp_s - attack.push_after_s, 0)
        eased_s = np.minimum(pushing_s, _PUSH_EASE_S)
        push_m = attack.push_mps * (pushing_s - eased_s + eased_s**2 / (2 * _PUSH_EASE_S))
        if attack.push != "time":
            push_m = -paths.sight_enu[..., _PUSH_AXES[attack.push]] * push_m
        beat_m = -L1_WAVELENGTH_M * attack.doppler_offset_hz * (t_s - attack.start_s)
        pushed = paths._replace(
            code_m=paths.code_m + push_m + beat_m,
            carrier_m=paths.carrier_m + (0.0 if attack.frequency_locked else push_m) + beat_m,
        )
        amplitude = (
            self._amplitude(paths, self._false) * 10 ** (attack.advantage_db / 20) * strength(attack, t_s)
        )
        amplitude *= np.isin(paths.prns, attack.prns or paths.prns)[:, None]
        false = self._arriving(self._false, pushed, amplitude, t_s, clock_error_s)
        lead_cycles = (
            self._false_cycles[paths.prns - 1] if attack.phase_deg is None else attack.phase_deg / 360
        )
        return false._replace(cycles=false.cycles + lead_cycles)

    def _arriving(
        self, viewpoint: Viewpoint, paths: Paths, amplitude: Floats, t_s: Floats, clock_error_s: Floats
    ) -> Signals:
        first_bit = math.floor((t_s[0] - clock_error_s[0] - viewpoint.late_s - 0.25) * EPOCHS_PER_S)
        bit_count = math.ceil((t_s[-1] - t_s[0] + 0.5) * EPOCHS_PER_S)
        bits = np.empty((len(paths.prns), bit_count), np.int8)
        for row, prn in zip(bits, paths.prns.tolist(), strict=True):
            row[:] = self._broadcast.bits(prn, viewpoint.start_gps_s * EPOCHS_PER_S + first_bit, bit_count)
        sent_s = t_s - clock_error_s - viewpoint.late_s - paths.code_m / LIGHT_SPEED_MPS
        cycles = -(paths.carrier_m + LIGHT_SPEED_MPS * clock_error_s) / L1_WAVELENGTH_M
        front_end = self._scenario.front_end
        cycles += (
            front_end.tuner_offset_hz + front_end.tuner_drift_hz_s * t_s / 2
        ) * t_s + self._true_cycles[paths.prns - 1]
        return Signals(
            paths.prns, sent_s / CODE_PERIOD_S - first_bit * PERIODS_PER_BIT, cycles, amplitude, bits
        )
