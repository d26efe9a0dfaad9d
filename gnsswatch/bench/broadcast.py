"""What the simulated satellites broadcast: their ephemerides, and the data bits that carry them."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gnsswatch.bench.constellation import ISSUE_S, NominalConstellation
from gnsswatch.capture.rinex import read_navigation
from gnsswatch.core import lnav
from gnsswatch.core.arrays import Records
from gnsswatch.core.clock import GPS_LESS_UTC_S
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.orbits import EPHEMERIS

_FRAME_SUBFRAMES = 5
# IS-GPS-200, 20.3.3.5.1.2: a page for no satellite has alternating bits.
_DUMMY_PAGE = int("10" * 91 + "00", 2)


class Broadcast:
    def __init__(self, nav_path: str | None) -> None:
        self._source = read_navigation(Path(nav_path)) if nav_path else NominalConstellation()
        self.ionosphere = lnav.read_ionosphere(lnav.ionosphere_payload(self._source.ionosphere))
        self._issue = functools.lru_cache(maxsize=8)(self._make_issue)
        self._subframe = functools.lru_cache(maxsize=8 * PRN_COUNT)(self._make_subframe)

    def ephemerides(self, gps_s: float) -> Records:
        """By PRN - 1, rounded as the message rounds them. A satellite that does not exist has PRN 0."""
        return self._issue(issue_number(gps_s))

    def bits(self, prn: int, first_bit: int, count: int) -> NDArray[np.int8]:
        """As +1 and -1. Bits count from the GPS origin."""
        first, skipped = divmod(first_bit, lnav.SUBFRAME_BITS)
        subframes = range(first, (first_bit + count - 1) // lnav.SUBFRAME_BITS + 1)
        return np.concatenate([self._subframe(prn, index) for index in subframes])[skipped : skipped + count]

    def _make_issue(self, number: int) -> Records:
        by_prn = np.zeros(PRN_COUNT, EPHEMERIS)
        for ephemeris in self._source.current(number * ISSUE_S):
            prn = int(ephemeris["prn"])
            by_prn[prn - 1] = lnav.read_ephemeris(prn, lnav.ephemeris_payloads(ephemeris))
        return by_prn

    def _make_subframe(self, prn: int, index: int) -> NDArray[np.int8]:
        week, count = divmod(index, lnav.SUBFRAMES_PER_WEEK)
        place = count % _FRAME_SUBFRAMES
        if place < 3:
            ephemeris = self.ephemerides(index * lnav.SUBFRAME_S)[prn - 1].copy()
            ephemeris["week"] = week
            payload = lnav.ephemeris_payloads(ephemeris)[place]
        elif place == 3:
            leap_seconds = sum(field.placed(GPS_LESS_UTC_S) for field in lnav.LEAP_SECONDS)
            payload = lnav.DATA_ID.placed(1) | lnav.ionosphere_payload(self.ionosphere) | leap_seconds
        else:
            payload = lnav.DATA_ID.placed(1) | _DUMMY_PAGE
        payload |= lnav.PREAMBLE_FIELD.placed(lnav.PREAMBLE) | lnav.SUBFRAME_ID.placed(place + 1)
        payload |= lnav.NEXT_SUBFRAME_COUNT.placed((count + 1) % lnav.SUBFRAMES_PER_WEEK)
        text = f"{lnav.encode_subframe(payload):0{lnav.SUBFRAME_BITS}b}"
        return np.where(np.frombuffer(text.encode(), np.uint8) == ord("1"), -1, 1).astype(np.int8)


def issue_number(gps_s: float) -> int:
    """Of the ephemerides that are on the air at this time."""
    return int(gps_s / ISSUE_S + 0.5)
