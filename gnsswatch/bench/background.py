"""All that reaches the front end and is no satellite: noise, and the jammer."""

import math

import numpy as np

from gnsswatch.bench.envelopes import strength
from gnsswatch.bench.noise import fill_noise
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.synthesis import add_carrier, unit_circle
from gnsswatch.core.arrays import Floats, Floats32


def unit_amplitude(rate_hz: float) -> float:
    """Of a signal at 0 dB-Hz over the thermal noise."""
    return math.sqrt(2 / rate_hz)


class Background:
    """Thermal noise has unit variance in I and in Q. A jammer's power is held for each call."""

    def __init__(self, scenario: Scenario) -> None:
        self._jammer, self._attack = scenario.jammer, scenario.attack
        self._rate_hz = scenario.front_end.sample_rate_hz
        self._key = np.random.SeedSequence(scenario.seed).generate_state(1, np.uint64)[0]

    def fill(self, first_sample: int, i: Floats32, q: Floats32) -> None:
        self.fill_noise(first_sample, i, q)
        jammer = self._jammer
        if jammer and jammer.kind != "noise" and (power := self._jammer_power(first_sample)):
            add_carrier(
                unit_circle(),
                math.sqrt(2 * power),
                jammer.offset_hz / self._rate_hz,
                jammer.sweep_hz / self._rate_hz if jammer.kind == "chirp" else 0.0,
                jammer.period_us * 1e-6 * self._rate_hz,
                jammer.duty if jammer.kind == "pulsed" else 1.0,
                first_sample,
                i,
                q,
            )

    def fill_noise(self, first_sample: int, i: Floats32, q: Floats32) -> None:
        """The Gaussian part alone."""
        power = 1.0
        if self._jammer and self._jammer.kind == "noise":
            power += self._jammer_power(first_sample)
        if (attack := self._attack) and attack.noise_db is not None:
            power += float(strength(attack, self._time_s(first_sample))) ** 2 * 10 ** (attack.noise_db / 10)
        fill_noise(self._key, first_sample, math.sqrt(power), i, q)

    def _jammer_power(self, sample: int) -> float:
        jammer = self._jammer
        return (
            float(strength(jammer, self._time_s(sample)) ** 2 * 10 ** (jammer.over_noise_db / 10))
            if jammer
            else 0.0
        )

    def _time_s(self, sample: int) -> Floats:
        return np.array(sample / self._rate_hz)
