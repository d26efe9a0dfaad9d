"""What an honest sky suffers on its way in: the antenna's pattern, fading, and the oscillator.

Each random process is a sum of seeded sinusoids, so that it can be read at any time and in any order.
"""

import numpy as np

from gnsswatch.bench.envelopes import strength
from gnsswatch.bench.geometry import travelled_enu_m
from gnsswatch.bench.scenario import Scenario
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import PRN_COUNT

_CLOCK_EDGES_HZ = np.geomspace(0.003, 24, 65)  # signals are computed 50 times a second
_FADING_WAVES = 6
_LOBES = 5


class Impairments:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        front_end, rng = scenario.front_end, np.random.default_rng([scenario.seed, 1])

        self._clock_hz = rng.uniform(_CLOCK_EDGES_HZ[:-1], _CLOCK_EDGES_HZ[1:])
        self._clock_rad = rng.uniform(0, 2 * np.pi, self._clock_hz.size)
        # The spectra of white and of random-walk frequency noise that have these Allan deviations at 1 s.
        wander = 1.5 * (front_end.frequency_wander_adev / (np.pi * self._clock_hz)) ** 2
        density = 2 * front_end.phase_noise_adev**2 + wander
        self._clock_s = np.sqrt(2 * density * np.diff(_CLOCK_EDGES_HZ)) / (2 * np.pi * self._clock_hz)

        self._fading_hz = scenario.sky.fading_hz * rng.random((PRN_COUNT, _FADING_WAVES, 1))
        self._fading_rad = rng.uniform(0, 2 * np.pi, self._fading_hz.shape)
        self._lobe_rad, self._lobe_offsets_rad = rng.normal(0, 1.5, (3, _LOBES)), rng.uniform(0, 7, _LOBES)

    def clock_error_s(self, t_s: Floats) -> Floats:
        """Of the oscillator that drives both tuner and sample clock."""
        front_end = self._scenario.front_end
        error_s = t_s * (front_end.oscillator_ppm * 1e-6 + front_end.oscillator_drift_ppb_s * 1e-9 * t_s / 2)
        error_s -= front_end.warm_up_ppm * 1e-6 * front_end.warm_up_s * np.expm1(-t_s / front_end.warm_up_s)
        if self._clock_s.any():
            waves = np.sin(2 * np.pi * self._clock_hz * t_s[:, None] + self._clock_rad)
            error_s += (waves - np.sin(self._clock_rad)) @ self._clock_s
        return error_s

    def tuner_cycles(self, t_s: Floats) -> Floats:
        front_end = self._scenario.front_end
        return (front_end.tuner_offset_hz + front_end.tuner_drift_hz_s * t_s / 2) * t_s

    def antenna_ripple_db(self, sight_enu: Floats, t_s: Floats) -> Floats | float:
        """For lines of sight shaped (satellite, time, 3). The pattern turns with the vehicle."""
        if not (ripple_db := self._scenario.sky.antenna_ripple_db):
            return 0.0
        before_m, after_m = (travelled_enu_m(self._scenario.motion, t_s + step_s) for step_s in (0, 0.5))
        # A hair to the north gives an antenna that stands still a heading.
        ahead = (after_m - before_m) @ [1j, 1, 0] + 0.01
        level = (sight_enu @ [1j, 1, 0]) * (np.abs(ahead) / ahead)
        body = np.stack([level.real, level.imag, sight_enu[..., 2]], axis=-1)
        lobes = np.cos(body @ self._lobe_rad + self._lobe_offsets_rad).sum(axis=-1)
        return np.asarray(ripple_db * np.abs(level) * lobes * (2 / _LOBES) ** 0.5)

    def fading(self, prns: Integers, elevation_rad: Floats, t_s: Floats) -> Floats:
        """The factor on each true signal's amplitude, shaped (satellite, time)."""
        gain_db = np.zeros((len(prns), len(t_s)))
        if fading_db := self._scenario.sky.fading_db:
            waves = np.sin(2 * np.pi * self._fading_hz[prns - 1] * t_s + self._fading_rad[prns - 1])
            lowness = 1 - 0.7 * np.sin(elevation_rad)
            gain_db += fading_db * lowness * waves.sum(axis=1) * (2 / _FADING_WAVES) ** 0.5
        for fade in self._scenario.fades:
            if t_s[-1] >= fade.start_s and t_s[0] <= fade.end_s:
                is_faded = (prns[:, None] == fade.prns).any(axis=1) if fade.prns else slice(None)
                gain_db[is_faded] -= fade.loss_db * strength(fade, t_s)
        return np.asarray(10 ** (gain_db / 20))
