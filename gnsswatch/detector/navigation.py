"""Findings from navigation and from what the user knows. docs/site.md gives each rule and its threshold."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import Record, Records
from gnsswatch.core.records import Epochs, Event, Finding, unknown
from gnsswatch.detector import place_rules, time_rules
from gnsswatch.detector.clock_rules import ClockRule
from gnsswatch.detector.ephemeris_rules import EphemerisRules
from gnsswatch.features.navigation import NAVIGATION, Second
from gnsswatch.features.sky_time import SkyTime, sky_times

_UNKNOWN = unknown(NAVIGATION)
_RETOLD_AFTER_S = 60.0


class Checked(NamedTuple):
    residuals: Records
    """`NAVIGATION`, shaped (epoch,)."""
    findings: tuple[Finding, ...] = ()
    """Every contradiction that stands."""
    news: tuple[Finding, ...] = ()
    """Those of them that have just begun."""
    events: tuple[Event, ...] = ()


class NavigationChecks:
    def __init__(
        self,
        site: Site,
        *,
        end_s: float | None = None,
        first_sample_utc: datetime | None = None,
        clock: ClockRule | None = None,
    ) -> None:
        self._position, self._clock = site.position, clock
        self._two_times, self._time_jump = time_rules.TwoTimes(), time_rules.TimeJump()
        self._wrong_date = time_rules.WrongDate(site, end_s) if site.date else None
        self._coverage = time_rules.NavCoverage(site, first_sample_utc)
        self._ephemerides = EphemerisRules(site.nav)
        self._away = place_rules.AwayFromSite(site.position) if site.position else None
        self._misfit, self._fix_jump = place_rules.RangeMisfit(), place_rules.FixJump()
        self._seconds_shown: Counter[str] = Counter()
        self._last_found_s: dict[str, float] = {}

    def learners(self) -> dict[str, object]:
        """The rules that remember more than the last few seconds."""
        return {
            "time_jump": self._time_jump,
            "fix_jump": self._fix_jump,
            "ephemeris_rules": self._ephemerides,
        }

    def update(self, epochs: Epochs) -> Checked:
        residuals = _UNKNOWN.repeat(len(epochs.band))
        if (report := epochs.navigation) is None:
            return Checked(residuals)
        second, row = Second(report, epochs.channels[-1]), residuals[-1]
        skies = sky_times(report.t_s, [time for time in report.times if time.prn in second.strong])
        by_rule = self._check_time(skies, row) | self._ephemerides.check(report, row)
        by_rule |= self._check_place(second, row)
        found = {rule: finding for rule, finding in by_rule.items() if finding}
        news = [
            finding
            for rule, finding in found.items()
            if rule not in self._last_found_s or report.t_s - self._last_found_s[rule] > _RETOLD_AFTER_S
        ]
        self._last_found_s |= dict.fromkeys(found, report.t_s)
        events = tuple(self._coverage.check(skies[0])) if len(skies) == 1 else ()
        return Checked(residuals, tuple(found.values()), tuple(news), events)

    def _check_time(self, skies: list[SkyTime], row: Record) -> dict[str, Finding | None]:
        found = {"two times": self._two_times.check(skies, row)}
        if self._wrong_date:
            found["date"] = next(filter(None, map(self._wrong_date.check, skies)), None)
        if any(found.values()):
            self._time_jump.doubt(skies[0].t_s)
        elif len(skies) == 1:
            found["time jump"] = self._time_jump.check(skies[0], row)
        if self._clock and len(skies) == 1:
            found["clock"] = self._clock.check(skies[0])
        return found

    def _check_place(self, second: Second, row: Record) -> dict[str, Finding | None]:
        shown = {
            "position": self._away.check(second, row) if self._away else None,
            "count": place_rules.too_many_satellites(second),
            "horizon": place_rules.below_horizon(second, self._position),
            "misfit": self._misfit.check(second, row),
            "fix jump": self._fix_jump.check(second, row),
        }
        for rule, finding in shown.items():
            self._seconds_shown[rule] = self._seconds_shown[rule] + 1 if finding else 0
        lasting = {rule: shown[rule] for rule in shown if self._seconds_shown[rule] >= place_rules.LASTING_S}
        if "position" in lasting:  # a return to the true place must not count as a jump
            self._fix_jump.forget()
        return lasting
