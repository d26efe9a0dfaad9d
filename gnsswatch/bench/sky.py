"""Every signal at the antenna: true satellites, their echoes, and the false constellation."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.envelopes import beat_m, echoed, false_phasor, lead_cycles, pushed_range_m, strength
from gnsswatch.bench.geometry import Paths, Viewpoint, viewpoints
from gnsswatch.bench.impairments import Impairments
from gnsswatch.bench.scenario import Attack, Scenario
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import (
    CODE_PERIOD_S,
    EPOCHS_PER_S,
    L1_WAVELENGTH_M,
    LIGHT_SPEED_MPS,
    PERIODS_PER_BIT,
    PRN_COUNT,
)


class Signals(NamedTuple):
    """Shaped (signal, knot), for straight lines between the knots."""

    prns: Integers
    periods: Floats
    """Code periods since the first of the signal's `bits`."""
    cycles: Floats
    amplitude: Floats
    """The square root of C/N0."""
    bits: NDArray[np.int8]


class SkyModel:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._broadcast = Broadcast(scenario.sky.nav)
        self._true, self._false = viewpoints(scenario, self._broadcast)
        self._impairments = Impairments(scenario)
        self._true_cycles, self._false_cycles = np.random.default_rng(scenario.seed).random((2, PRN_COUNT, 1))

    def signals(self, t_s: Floats) -> Signals:
        """At these times of the receiver's own clock, which span about a second."""
        scenario = self._scenario
        clock_error_s = self._impairments.clock_error_s(t_s)
        paths = self._true.paths(t_s - clock_error_s)
        faded = self._amplitude(paths, self._true, t_s)
        faded *= self._impairments.fading(paths.prns, paths.elevation_rad, t_s)
        if (attack := scenario.attack) and attack.replaces_sky:
            faded[np.isin(paths.prns, attack.prns or paths.prns)] *= 1 - strength(attack, t_s)
        true = self._arriving(self._true, paths, faded, t_s, clock_error_s)

        parts = [true]
        for echo in scenario.echoes:
            if t_s[-1] < echo.start_s or t_s[0] > echo.end_s:
                continue
            direct = Signals(*(column[true.prns == echo.prn] for column in true))
            periods = direct.periods - echo.delay_m / LIGHT_SPEED_MPS / CODE_PERIOD_S
            cycles, amplitude = echoed(echo, t_s, direct.cycles, direct.amplitude)
            parts.append(direct._replace(periods=periods, cycles=cycles, amplitude=amplitude))
        if attack and not attack.recording and t_s[-1] >= attack.start_s:
            false_paths = paths if self._false is self._true else self._false.paths(t_s - clock_error_s)
            parts.append(self._false_signals(attack, false_paths, t_s, clock_error_s))
        joined = [np.concatenate(columns) for columns in zip(*parts, strict=True)]
        is_on = Signals(*joined).amplitude.any(axis=1)
        return Signals(*(column[is_on] for column in joined))

    def _amplitude(self, paths: Paths, viewpoint: Viewpoint, t_s: Floats) -> Floats:
        sky = self._scenario.sky
        lowness = math.sin(viewpoint.highest_at_start_rad) - np.sin(paths.elevation_rad)
        pattern_db = self._impairments.antenna_ripple_db(paths.sight_enu, t_s)
        return np.asarray(10 ** ((sky.strongest_cn0_dbhz - sky.horizon_loss_db * lowness + pattern_db) / 20))

    def _false_signals(self, attack: Attack, paths: Paths, t_s: Floats, clock_error_s: Floats) -> Signals:
        push_m, drift_m = pushed_range_m(attack, t_s, paths.sight_enu), beat_m(attack, t_s)
        pushed = paths._replace(
            code_m=paths.code_m + push_m + drift_m,
            carrier_m=paths.carrier_m + (0.0 if attack.frequency_locked else push_m) + drift_m,
        )
        over_true = false_phasor(attack, t_s, push_m)
        amplitude = self._amplitude(paths, self._false, t_s) * np.abs(over_true)
        amplitude *= np.isin(paths.prns, attack.prns or paths.prns)[:, None]
        false = self._arriving(self._false, pushed, amplitude, t_s, clock_error_s)
        lead = lead_cycles(attack, over_true, self._false_cycles[paths.prns - 1])
        return false._replace(cycles=false.cycles + lead)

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
        cycles += self._impairments.tuner_cycles(t_s) + self._true_cycles[paths.prns - 1]
        return Signals(
            paths.prns, sent_s / CODE_PERIOD_S - first_bit * PERIODS_PER_BIT, cycles, amplitude, bits
        )
