"""Delays in the ionosphere and the troposphere."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.geodesy import Position
from gnsswatch.core.jit import kernel, step


@dataclass(frozen=True)
class Ionosphere:
    """The broadcast model's coefficients, lowest power first, in seconds and semicircles."""

    alpha: tuple[float, ...]
    beta: tuple[float, ...]

    def delay_m(self, site: Position, azimuth_rad: Floats, elevation_rad: Floats, tow_s: Floats) -> Floats:
        """The L1 group delay. The times broadcast against the angles."""
        delay_m = np.empty(azimuth_rad.shape)
        sights = azimuth_rad.ravel(), elevation_rad.ravel(), (tow_s + np.zeros(delay_m.shape)).ravel()
        terms = np.array([self.alpha, self.beta], np.float64)
        _fill_delays(terms, site.lat_deg / 180, site.lon_deg / 180, *sights, delay_m.ravel())
        return delay_m


@step
def _cubic(terms: Floats, x: float) -> float:
    return float(terms[0] + x * (terms[1] + x * (terms[2] + x * terms[3])))


@kernel
def _fill_delays(
    terms: Floats,
    lat: float,
    lon: float,
    azimuth_rad: Floats,
    elevation_rad: Floats,
    tow_s: Floats,
    delay_m: Floats,
) -> None:
    """IS-GPS-200, figure 20-4. Angles without a unit are in semicircles."""
    for n in range(delay_m.size):
        elevation = max(elevation_rad[n], 0.0) / math.pi
        earth_angle = 0.0137 / (elevation + 0.11) - 0.022
        pierce_lat = min(max(lat + earth_angle * math.cos(azimuth_rad[n]), -0.416), 0.416)
        pierce_lon = lon + earth_angle * math.sin(azimuth_rad[n]) / math.cos(pierce_lat * math.pi)
        magnetic_lat = pierce_lat + 0.064 * math.cos((pierce_lon - 1.617) * math.pi)
        amplitude_s = max(_cubic(terms[0], magnetic_lat), 0.0)
        period_s = max(_cubic(terms[1], magnetic_lat), 72_000.0)
        phase_rad = 2 * math.pi * ((43_200 * pierce_lon + tow_s[n]) % 86_400 - 50_400) / period_s
        daytime = 1 - phase_rad**2 / 2 + phase_rad**4 / 24 if abs(phase_rad) < 1.57 else 0.0
        slant = 1 + 16 * (0.53 - elevation) ** 3
        delay_m[n] = LIGHT_SPEED_MPS * slant * (5e-9 + amplitude_s * daytime)


NIGHT_IONOSPHERE = Ionosphere((0.0,) * 4, (0.0,) * 4)
"""The model's constant part, which holds before any coefficients have been received."""


def troposphere_delay_m(height_m: float, elevation_rad: Floats) -> Floats:
    """A standard atmosphere's zenith delay, with the mapping function of Black and Eisner."""
    zenith_m = 2.4 * math.exp(-max(height_m, -500.0) / 7600.0)
    delay_m: Floats = zenith_m * 1.001 / np.sqrt(0.002001 + np.sin(elevation_rad) ** 2)
    return delay_m
