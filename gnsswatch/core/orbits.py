"""Broadcast ephemerides, and where they put a satellite and its clock."""

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.constants import EARTH_GM_M3_S2, EARTH_ROTATION_RAD_S, LIGHT_SPEED_MPS
from gnsswatch.core.gpstime import wrap_week_s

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
    age_s = wrap_week_s(tow_s - ephemeris["toe_s"])
    eccentricity, axis_m = ephemeris["eccentricity"], ephemeris["sqrt_a"] ** 2
    mean_rad = (
        ephemeris["m0_rad"] + (np.sqrt(EARTH_GM_M3_S2 / axis_m**3) + ephemeris["delta_n_rad_s"]) * age_s
    )
    anomaly_rad = mean_rad + eccentricity * np.sin(mean_rad)
    for _ in range(2):  # Newton: enough for the 0.03 that GPS orbits stay under
        miss_rad = anomaly_rad - eccentricity * np.sin(anomaly_rad) - mean_rad
        anomaly_rad = anomaly_rad - miss_rad / (1 - eccentricity * np.cos(anomaly_rad))
    sin_e, cos_e = np.sin(anomaly_rad), np.cos(anomaly_rad)

    latitude_rad = np.arctan2(np.sqrt(1 - eccentricity**2) * sin_e, cos_e - eccentricity)
    latitude_rad += ephemeris["perigee_rad"]
    sin_2, cos_2 = np.sin(2 * latitude_rad), np.cos(2 * latitude_rad)
    latitude_rad += ephemeris["cus_rad"] * sin_2 + ephemeris["cuc_rad"] * cos_2
    radius_m = axis_m * (1 - eccentricity * cos_e) + ephemeris["crs_m"] * sin_2 + ephemeris["crc_m"] * cos_2
    tilt_rad = ephemeris["inclination_rad"] + ephemeris["inclination_rate_rad_s"] * age_s
    tilt_rad += ephemeris["cis_rad"] * sin_2 + ephemeris["cic_rad"] * cos_2
    node_rad = ephemeris["node_rad"] + ephemeris["node_rate_rad_s"] * age_s
    node_rad -= EARTH_ROTATION_RAD_S * (age_s + ephemeris["toe_s"])

    along_m, across_m = radius_m * np.cos(latitude_rad), radius_m * np.sin(latitude_rad)
    level_m = across_m * np.cos(tilt_rad)
    sin_node, cos_node = np.sin(node_rad), np.cos(node_rad)
    position_m = np.stack(
        [
            along_m * cos_node - level_m * sin_node,
            along_m * sin_node + level_m * cos_node,
            across_m * np.sin(tilt_rad),
        ],
        axis=-1,
    )
    relativity_s = _RELATIVITY_S * eccentricity * ephemeris["sqrt_a"] * sin_e
    return position_m, clock_offset_s(ephemeris, tow_s) + relativity_s


def path_length_m(satellite_m: Floats, antenna_m: Floats) -> Floats:
    """The distance that a signal travels, with the Earth turning under it on the way."""
    swept_m2 = satellite_m[..., 0] * antenna_m[..., 1] - satellite_m[..., 1] * antenna_m[..., 0]
    straight_m = np.sqrt(((satellite_m - antenna_m) ** 2).sum(axis=-1))
    length_m: Floats = straight_m + EARTH_ROTATION_RAD_S / LIGHT_SPEED_MPS * swept_m2
    return length_m
