"""Delays in the ionosphere and the troposphere."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.geodesy import Position


@dataclass(frozen=True)
class Ionosphere:
    """The broadcast model's coefficients, lowest power first, in seconds and semicircles."""

    alpha: tuple[float, ...]
    beta: tuple[float, ...]

    def delay_m(self, site: Position, azimuth_rad: Floats, elevation_rad: Floats, tow_s: Floats) -> Floats:
        """The L1 group delay (IS-GPS-200, figure 20-4). Angles inside are in semicircles."""
        elevation = np.maximum(elevation_rad, 0.0) / np.pi
        earth_angle = 0.0137 / (elevation + 0.11) - 0.022
        pierce_lat = np.clip(site.lat_deg / 180 + earth_angle * np.cos(azimuth_rad), -0.416, 0.416)
        pierce_lon = site.lon_deg / 180 + earth_angle * np.sin(azimuth_rad) / np.cos(pierce_lat * np.pi)
        magnetic_lat = pierce_lat + 0.064 * np.cos((pierce_lon - 1.617) * np.pi)
        amplitude_s = np.maximum(np.polyval(self.alpha[::-1], magnetic_lat), 0.0)
        period_s = np.maximum(np.polyval(self.beta[::-1], magnetic_lat), 72_000.0)
        phase_rad = 2 * np.pi * ((43_200 * pierce_lon + tow_s) % 86_400 - 50_400) / period_s
        daytime = np.where(np.abs(phase_rad) < 1.57, 1 - phase_rad**2 / 2 + phase_rad**4 / 24, 0.0)
        slant = 1 + 16 * (0.53 - elevation) ** 3
        delay_m: Floats = LIGHT_SPEED_MPS * slant * (5e-9 + amplitude_s * daytime)
        return delay_m


NIGHT_IONOSPHERE = Ionosphere((0.0,) * 4, (0.0,) * 4)
"""The model's constant part, which holds before any coefficients have been received."""


def troposphere_delay_m(height_m: float, elevation_rad: Floats) -> Floats:
    """A standard atmosphere's zenith delay, with the mapping function of Black and Eisner."""
    zenith_m = 2.4 * math.exp(-max(height_m, -500.0) / 7600.0)
    delay_m: Floats = zenith_m * 1.001 / np.sqrt(0.002001 + np.sin(elevation_rad) ** 2)
    return delay_m
