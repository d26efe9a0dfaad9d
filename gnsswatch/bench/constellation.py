"""The built-in constellation: GPS-like orbits and clocks for any date, with no file needed."""

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.atmosphere import Ionosphere
from gnsswatch.core.constants import EARTH_GM_M3_S2, EARTH_ROTATION_RAD_S, WEEK_S
from gnsswatch.core.orbits import EPHEMERIS

ISSUE_S = 7200.0
"""A new ephemeris comes this often."""

_PLANES, _PER_PLANE = 6, 5
_AXIS_M = 26_559_700.0


class NominalConstellation:
    """Thirty satellites in six planes at 55 degrees. Successive ephemerides describe the same orbits."""

    ionosphere = Ionosphere(
        (1.118e-8, 7.451e-9, -5.96e-8, -5.96e-8), (90_112.0, 16_384.0, -196_608.0, -65_536.0)
    )

    def current(self, gps_s: float) -> Records:
        toe_s = round(gps_s / ISSUE_S) * ISSUE_S
        week, toe_of_week_s = divmod(toe_s, WEEK_S)
        index = np.arange(_PLANES * _PER_PLANE)
        plane, place = index % _PLANES, index // _PLANES
        # Fixed but irregular, so that no two satellites share a Doppler for long.
        quirks = np.sin(np.outer((12.9, 78.2, 37.7, 4.6, 23.1), index + 1.0))

        orbits = np.zeros(index.size, EPHEMERIS)
        orbits["prn"], orbits["week"] = index + 1, week
        orbits["toe_s"] = orbits["toc_s"] = toe_of_week_s
        orbits["iode"] = orbits["iodc"] = toe_s // ISSUE_S % 240
        orbits["sqrt_a"] = _AXIS_M**0.5
        orbits["eccentricity"] = 0.008 + 0.007 * quirks[0]
        orbits["inclination_rad"] = np.radians(55 + quirks[1])
        orbits["perigee_rad"] = 3 * quirks[2]
        along_rad = 2 * np.pi * (place + plane / _PLANES) / _PER_PLANE + 0.1 * quirks[3]
        orbits["m0_rad"] = along_rad - orbits["perigee_rad"] + (EARTH_GM_M3_S2 / _AXIS_M**3) ** 0.5 * toe_s
        orbits["node_rad"] = 2 * np.pi * plane / _PLANES - EARTH_ROTATION_RAD_S * week * WEEK_S
        for angle in ("m0_rad", "node_rad"):
            orbits[angle] = (orbits[angle] + np.pi) % (2 * np.pi) - np.pi
        orbits["af0_s"] = 4e-4 * quirks[4]
        orbits["tgd_s"] = 8e-9 * quirks[0]
        return orbits
