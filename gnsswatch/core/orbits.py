"""Broadcast ephemerides, and where they put a satellite and its clock."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Integers, Record, Records
from gnsswatch.core.constants import EARTH_GM_M3_S2, EARTH_ROTATION_RAD_S, LIGHT_SPEED_MPS
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.jit import inlined, kernel, step

_FIELDS = (
    "prn", "week", "health", "accuracy_index", "iodc", "iode",
    "toc_s", "af0_s", "af1_s_s", "af2_s_s2", "tgd_s",
    "toe_s", "sqrt_a", "eccentricity", "m0_rad", "delta_n_rad_s", "perigee_rad",
    "node_rad", "node_rate_rad_s", "inclination_rad", "inclination_rate_rad_s",
    "cuc_rad", "cus_rad", "crc_m", "crs_m", "cic_rad", "cis_rad",
)  # fmt: skip
EPHEMERIS = np.dtype([(name, "f8") for name in _FIELDS])
MAX_EPHEMERIS_AGE_S = 4 * 3600.0

_RELATIVITY_S = -4.442807633e-10  # IS-GPS-200, 20.3.3.3.3.1


@inlined
def clock_offset_s(ephemeris: Records, tow_s: Floats) -> Floats:
    """How far a satellite's L1 C/A time is ahead of GPS time, without the relativistic term."""
    age_s = wrap_week_s(tow_s - ephemeris["toc_s"])
    drift = ephemeris["af1_s_s"] + ephemeris["af2_s_s2"] * age_s
    offset_s: Floats = ephemeris["af0_s"] + drift * age_s - ephemeris["tgd_s"]
    return offset_s


def satellite_state(ephemeris: Records, tow_s: Floats) -> tuple[Floats, Floats]:
    """ECEF position (..., 3) and whole clock offset at a GPS time (IS-GPS-200, table 20-IV).

    The ephemerides and the times broadcast against each other.
    """
    which = np.arange(ephemeris.size).reshape(ephemeris.shape)
    which, tow_s = which + np.zeros(np.shape(tow_s), np.int64), tow_s + np.zeros(ephemeris.shape)
    position_m, clock_s = np.empty((*which.shape, 3)), np.empty(which.shape)
    _fill_states(
        ephemeris.flatten(), which.ravel(), tow_s.ravel(), position_m.reshape(-1, 3), clock_s.ravel()
    )
    return position_m, clock_s


@kernel
def _fill_states(
    ephemerides: Records, which: Integers, tow_s: Floats, position_m: Floats, clock_s: Floats
) -> None:
    for n in range(which.size):
        ephemeris = ephemerides[which[n]]
        clock_s[n] = clock_offset_s(ephemeris, tow_s[n]) + _locate(ephemeris, tow_s[n], position_m[n])


@step
def _locate(orbit: Record, tow_s: float, position_m: Floats) -> float:
    """Returns the clock's relativistic term."""
    age_s = wrap_week_s(tow_s - orbit.toe_s)
    eccentricity, axis_m = orbit.eccentricity, orbit.sqrt_a**2
    mean_rad = orbit.m0_rad + (math.sqrt(EARTH_GM_M3_S2 / axis_m**3) + orbit.delta_n_rad_s) * age_s
    anomaly_rad = mean_rad + eccentricity * math.sin(mean_rad)
    for _ in range(2):  # Newton: enough for the 0.03 that GPS orbits stay under
        miss_rad = anomaly_rad - eccentricity * math.sin(anomaly_rad) - mean_rad
        anomaly_rad -= miss_rad / (1 - eccentricity * math.cos(anomaly_rad))
    sin_e, cos_e = math.sin(anomaly_rad), math.cos(anomaly_rad)

    latitude_rad = (
        math.atan2(math.sqrt(1 - eccentricity**2) * sin_e, cos_e - eccentricity) + orbit.perigee_rad
    )
    sin_2, cos_2 = math.sin(2 * latitude_rad), math.cos(2 * latitude_rad)
    latitude_rad += orbit.cus_rad * sin_2 + orbit.cuc_rad * cos_2
    radius_m = axis_m * (1 - eccentricity * cos_e) + orbit.crs_m * sin_2 + orbit.crc_m * cos_2
    tilt_rad = orbit.inclination_rad + orbit.inclination_rate_rad_s * age_s
    tilt_rad += orbit.cis_rad * sin_2 + orbit.cic_rad * cos_2
    node_rad = orbit.node_rad + orbit.node_rate_rad_s * age_s - EARTH_ROTATION_RAD_S * (age_s + orbit.toe_s)

    along_m, across_m = radius_m * math.cos(latitude_rad), radius_m * math.sin(latitude_rad)
    level_m = across_m * math.cos(tilt_rad)
    sin_node, cos_node = math.sin(node_rad), math.cos(node_rad)
    position_m[0] = along_m * cos_node - level_m * sin_node
    position_m[1] = along_m * sin_node + level_m * cos_node
    position_m[2] = across_m * math.sin(tilt_rad)
    return float(_RELATIVITY_S * eccentricity * orbit.sqrt_a * sin_e)


def path_length_m(satellite_m: Floats, antenna_m: Floats) -> Floats:
    """The distance that a signal travels, with the Earth turning under it on the way."""
    swept_m2 = satellite_m[..., 0] * antenna_m[..., 1] - satellite_m[..., 1] * antenna_m[..., 0]
    straight_m = np.sqrt(((satellite_m - antenna_m) ** 2).sum(axis=-1))
    length_m: Floats = straight_m + EARTH_ROTATION_RAD_S / LIGHT_SPEED_MPS * swept_m2
    return length_m
