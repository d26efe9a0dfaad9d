"""A scenario's ephemerides as a RINEX 2 navigation file, for another generator to read."""

import math
from collections.abc import Collection

import numpy as np

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.constellation import ISSUE_S
from gnsswatch.capture.rinex import ACCURACY_BOUNDS_M, RECORD_LINES
from gnsswatch.core.arrays import Record
from gnsswatch.core.clock import GPS_LESS_UTC_S
from gnsswatch.core.constants import WEEK_S
from gnsswatch.core.gpstime import gps_calendar, wrap_week_s

_FIT_INTERVAL_H = 4


def rinex_text(broadcast: Broadcast, prns: Collection[int], first_gps_s: float, last_gps_s: float) -> str:
    """A set of records every two hours, from before the first time to after the last.

    A satellite that the broadcast loses on the way keeps its last ephemeris.
    """
    alpha, beta = broadcast.ionosphere.alpha, broadcast.ionosphere.beta
    header = {
        "RINEX VERSION / TYPE": f"{2.11:9.2f}{'':11}N: GPS NAV DATA",
        "PGM / RUN BY / DATE": "gnsswatch",
        "ION ALPHA": "  " + "".join(f"{term:12.4E}" for term in alpha),
        "ION BETA": "  " + "".join(f"{term:12.4E}" for term in beta),
        # GPS-SDR-SIM takes the ionosphere only from a header that has these two as well.
        "DELTA-UTC: A0,A1,T,W": f"   {_numbers([0, 0])}{0:9}{int(first_gps_s // WEEK_S):9}",
        "LEAP SECONDS": f"{GPS_LESS_UTC_S:6}",
        "END OF HEADER": "",
    }
    lines = [f"{content:60}{label:20}" for label, content in header.items()]
    latest = broadcast.ephemerides(first_gps_s)
    for issue in range(math.floor(first_gps_s / ISSUE_S), math.ceil(last_gps_s / ISSUE_S) + 1):
        issued = broadcast.ephemerides(issue * ISSUE_S)
        latest = np.where(issued["prn"] > 0, issued, latest)
        for ephemeris in latest[np.isin(latest["prn"], list(prns))]:
            lines += _record(ephemeris, issue * ISSUE_S)
    return "\n".join(lines) + "\n"


def _record(ephemeris: Record, toc_gps_s: float) -> list[str]:
    """GPS-SDR-SIM tells the sets apart by their epochs, so every clock is restated for the set's own."""
    values = {name: float(ephemeris[name]) for name in ephemeris.dtype.names}
    age_s = wrap_week_s(toc_gps_s - values["toc_s"])
    values["af0_s"] += (values["af1_s_s"] + values["af2_s_s2"] * age_s) * age_s
    values["af1_s_s"] += 2 * values["af2_s_s2"] * age_s
    values["accuracy_index"] = (*ACCURACY_BOUNDS_M, 8192)[int(values["accuracy_index"])]
    rows = [[values[name] if name else 0.0 for name in names] for names in RECORD_LINES]
    rows[5][2] = (toc_gps_s + wrap_week_s(values["toe_s"] - toc_gps_s)) // WEEK_S
    rows[7] = [(toc_gps_s - ISSUE_S / 2) % WEEK_S, _FIT_INTERVAL_H, 0, 0]
    at = gps_calendar(toc_gps_s)
    epoch = f"{values['prn']:2.0f} {at:%y}{at.month:3}{at.day:3}{at.hour:3}{at.minute:3}{at.second:5.1f}"
    return [epoch + _numbers(rows[0][1:])] + ["   " + _numbers(row) for row in rows[1:]]


def _numbers(values: list[float]) -> str:
    return "".join(f"{value:19.12E}" for value in values).replace("E", "D")
