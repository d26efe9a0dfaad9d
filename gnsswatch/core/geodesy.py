"""WGS 84 coordinates and look angles."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Floats

_EQUATOR_RADIUS_M = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_2 = _FLATTENING * (2 - _FLATTENING)


def _normal_radius_m(lat_rad: float) -> float:
    return _EQUATOR_RADIUS_M / math.sqrt(1 - _ECCENTRICITY_2 * math.sin(lat_rad) ** 2)


@dataclass(frozen=True)
class Position:
    lat_deg: float
    lon_deg: float
    height_m: float
    """Above the ellipsoid."""

    @classmethod
    def from_ecef(cls, ecef_m: Floats) -> "Position":
        x_m, y_m, z_m = ecef_m.tolist()
        axis_distance_m = math.hypot(x_m, y_m)
        lifted_z_m = z_m
        for _ in range(6):
            lat_rad = math.atan2(lifted_z_m, axis_distance_m)
            lifted_z_m = z_m + _normal_radius_m(lat_rad) * _ECCENTRICITY_2 * math.sin(lat_rad)
        height_m = math.hypot(axis_distance_m, lifted_z_m) - _normal_radius_m(lat_rad)
        return cls(math.degrees(lat_rad), math.degrees(math.atan2(y_m, x_m)), height_m)

    def ecef_m(self) -> Floats:
        lat_rad = math.radians(self.lat_deg)
        radius_m = _normal_radius_m(lat_rad)
        ecef_m: Floats = (radius_m + self.height_m) * self.enu_axes()[2]
        ecef_m[2] -= radius_m * _ECCENTRICITY_2 * math.sin(lat_rad)
        return ecef_m

    def enu_axes(self) -> Floats:
        """Rows are the unit vectors east, north and up, in ECEF."""
        lat_rad, lon_rad = math.radians(self.lat_deg), math.radians(self.lon_deg)
        sin_lat, cos_lat = math.sin(lat_rad), math.cos(lat_rad)
        sin_lon, cos_lon = math.sin(lon_rad), math.cos(lon_rad)
        return np.array(
            [
                [-sin_lon, cos_lon, 0.0],
                [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
                [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat],
            ]
        )

    def offset_enu_m(self, other: "Position") -> Floats:
        """Where `other` lies from here."""
        return self.enu_axes() @ (other.ecef_m() - self.ecef_m())

    def look_angles_rad(self, sight_ecef: Floats) -> tuple[Floats, Floats]:
        """Azimuth (clockwise from north) and elevation of lines of sight, shaped (..., 3)."""
        local = sight_ecef @ self.enu_axes().T
        east, north, up = local[..., 0], local[..., 1], local[..., 2]
        return np.arctan2(east, north) % (2 * np.pi), np.arctan2(up, np.hypot(east, north))
