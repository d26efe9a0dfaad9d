"""One ephemeris against another of the same satellite."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.orbits import EPHEMERIS, MAX_EPHEMERIS_AGE_S, satellite_state

_FIT_HALF_INTERVAL_S = 2 * 3600.0
_ROUNDING_M = 3.0
# Over four days of real broadcasts, issues differed by up to 7 m within their fit interval, and 112 m beyond.
_UPLOAD_M, _STALE_UPLOAD_M = 50.0, 500.0
# One number from each of subframes 1 to 3, with its last bit.
_FINGERPRINTS = {"af0_s": 5e-10, "m0_rad": 2e-9, "perigee_rad": 2e-9}


class Difference(NamedTuple):
    distance_m: float
    """Between the two orbits, plus that between the two clocks."""
    limit_m: float
    is_same_issue: bool


def is_same_issue(one: Records, other: Records) -> Records:
    return np.asarray((one["iode"] == other["iode"]) & (one["toe_s"] == other["toe_s"]))


def difference(ephemeris: Records, reference: Records, tow_s: float) -> Difference | None:
    """None when either is too old, or marks the satellite unhealthy: it may be manoeuvring."""
    pair = np.array([ephemeris, reference], EPHEMERIS)
    age_s = float(np.abs(wrap_week_s(tow_s - pair["toe_s"])).max())
    if age_s > MAX_EPHEMERIS_AGE_S or pair["health"].any():
        return None
    positions_m, clocks_s = satellite_state(pair, np.array(tow_s))
    distance_m = math.dist(*positions_m.tolist()) + LIGHT_SPEED_MPS * abs(float(clocks_s[0] - clocks_s[1]))
    if is_same_issue(ephemeris, reference):
        return Difference(distance_m, _ROUNDING_M, True)
    return Difference(distance_m, _UPLOAD_M if age_s <= _FIT_HALF_INTERVAL_S else _STALE_UPLOAD_M, False)


def is_borrowed(ephemeris: Records, known: Records) -> bool:
    """Whether part of it is another satellite's, as a channel on a cross-correlation peak reads it."""
    others = known[known["prn"] != ephemeris["prn"]]
    return any(
        ephemeris[name] and (np.abs(others[name] - ephemeris[name]) < last_bit).any()
        for name, last_bit in _FINGERPRINTS.items()
    )
