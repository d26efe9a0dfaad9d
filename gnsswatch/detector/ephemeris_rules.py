"""Each broadcast ephemeris against `--nav`, and against the one before it."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gnsswatch.core.arrays import Record, Records
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.navigation import NavigationReport, SatelliteTime
from gnsswatch.core.orbits import EPHEMERIS
from gnsswatch.core.records import Finding, SignalClass
from gnsswatch.detector.wording import length, prn_list
from gnsswatch.features.ephemerides import Difference, difference, is_borrowed, is_same_issue

if TYPE_CHECKING:
    from gnsswatch.capture.rinex import NavigationFile

_STANDS_S = 70.0  # a satellite repeats its ephemeris every 30 s, and one reading may fail


class _Conflict(NamedTuple):
    t_s: float
    difference: Difference
    is_certain: bool
    """Parity lets a rare error through, so what was read only once may be wrong."""


class _Conflicts:
    def __init__(self, of_same_issue: str, of_other_issue: str) -> None:
        self.by_prn: dict[int, _Conflict] = {}
        self._words = {True: of_same_issue, False: of_other_issue}

    def note(self, prn: int, t_s: float, found: Difference | None, is_certain: bool) -> None:
        if found and found.distance_m > found.limit_m:
            self.by_prn[prn] = _Conflict(t_s, found, is_certain)
        else:
            self.by_prn.pop(prn, None)

    def finding(self, t_s: float) -> Finding | None:
        """One satellite may have been moved or repaired, but it then sends a new issue."""
        self.by_prn = {prn: one for prn, one in self.by_prn.items() if t_s - one.t_s < _STANDS_S}
        conflicts = list(self.by_prn.values())
        if len(conflicts) < 2 and not any(c.is_certain and c.difference.is_same_issue for c in conflicts):
            return None
        worst = max(conflict.difference for conflict in conflicts)
        words = self._words[worst.is_same_issue].format(prn_list(self.by_prn))
        return Finding(
            t_s=t_s,
            evidence=f"{words}, by {'up to ' * (len(conflicts) > 1)}{length(worst.distance_m)}",
            prns=tuple(sorted(self.by_prn)),
            signal_class=SignalClass.INTERMEDIATE if worst.is_same_issue else SignalClass.SIMPLISTIC,
        )


class EphemerisRules:
    def __init__(self, nav: "NavigationFile | None") -> None:
        self._nav = nav
        self._last_read = np.zeros(PRN_COUNT, EPHEMERIS)
        self._accepted = np.zeros(PRN_COUNT, EPHEMERIS)
        self._accepted_was_repeated = [False] * PRN_COUNT
        self._with_nav = _Conflicts(
            "the broadcast ephemeris of {} differs from the same issue in --nav",
            "the broadcast ephemeris of {} puts the satellite elsewhere than --nav does",
        )
        self._with_earlier = _Conflicts(
            "the ephemeris of {} changed without a new issue number",
            "the ephemeris of {} jumped by far more than an upload moves it",
        )

    def check(self, report: NavigationReport, residuals: Record) -> dict[str, Finding | None]:
        if report.ephemerides:
            self._read(report, residuals)
        return {
            "nav": self._with_nav.finding(report.t_s),
            "ephemeris": self._with_earlier.finding(report.t_s),
        }

    def _read(self, report: NavigationReport, residuals: Record) -> None:
        fresh = np.array(list(report.ephemerides), EPHEMERIS)
        slots = fresh["prn"].astype(np.int64) - 1
        times = {time.prn: time for time in report.times}
        was_read = [
            one.tobytes() == self._last_read[slot].tobytes() for one, slot in zip(fresh, slots, strict=True)
        ]
        self._last_read[slots] = fresh
        distances_m = []
        for ephemeris, slot, is_repeat in zip(fresh, slots.tolist(), was_read, strict=True):
            if slot + 1 in times:
                for rule in (self._against_nav, self._against_earlier):
                    if found := rule(ephemeris, report.t_s, times[slot + 1], is_repeat):
                        distances_m.append(found.distance_m)
        residuals["ephemeris_difference_m"] = max(distances_m, default=math.nan)

        if not self._with_earlier.finding(report.t_s):
            for slot, is_repeat in zip(slots.tolist(), was_read, strict=True):
                if is_repeat and self._with_earlier.by_prn.pop(slot + 1, None):
                    self._accept(self._last_read[slot], is_repeat)

    def _against_nav(
        self, ephemeris: Records, t_s: float, time: SatelliteTime, is_repeat: bool
    ) -> Difference | None:
        if self._nav is None or math.isnan(time.era_s):
            return None
        trusted = self._nav.usable(self._nav.in_era(time.era_s))
        own = trusted[trusted["prn"] == time.prn]
        found = (
            difference(ephemeris, own[is_same_issue(own, ephemeris).argmax()], time.tow_s)
            if own.size
            else None
        )
        self._with_nav.note(time.prn, t_s, _unless_borrowed(found, ephemeris, trusted), is_repeat)
        return found

    def _against_earlier(
        self, ephemeris: Records, t_s: float, time: SatelliteTime, is_repeat: bool
    ) -> Difference | None:
        slot = int(ephemeris["prn"]) - 1
        earlier, found = self._accepted[slot], None
        if earlier["prn"]:
            is_same = ephemeris.tobytes() == earlier.tobytes()
            found = Difference(0.0, 0.0, True) if is_same else difference(ephemeris, earlier, time.tow_s)
        conflict = _unless_borrowed(found, ephemeris, self._last_read)
        self._with_earlier.note(slot + 1, t_s, conflict, is_repeat and self._accepted_was_repeated[slot])
        if found is None or found.distance_m <= found.limit_m:
            self._accept(ephemeris, is_repeat)
        return found

    def _accept(self, ephemeris: Records, is_repeat: bool) -> None:
        slot = int(ephemeris["prn"]) - 1
        self._accepted[slot], self._accepted_was_repeated[slot] = ephemeris, is_repeat


def _unless_borrowed(found: Difference | None, ephemeris: Records, known: Records) -> Difference | None:
    return None if found and found.distance_m > found.limit_m and is_borrowed(ephemeris, known) else found
