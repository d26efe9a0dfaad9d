"""GPS time against itself, against the sample clock, and against `--date` and `--nav`."""

import math
from collections.abc import Iterator
from datetime import datetime

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import Record
from gnsswatch.core.constants import WEEK_S
from gnsswatch.core.gpstime import gps_calendar, gps_seconds
from gnsswatch.core.records import Event, EventKind, Finding, SignalClass
from gnsswatch.detector.wording import prn_list, span
from gnsswatch.features.sky_time import ERA_S, SkyTime, is_older
from gnsswatch.receiver.timekeeping import MAX_CLOCK_ERROR, SAME_TIME_S

# No lock outlives a longer loss of samples: the satellite has moved by many chips.
_MAX_RIDDEN_LOSS_S = 10.0
_MAX_LOSS_S = 86_400.0
_SETTLING_S = 15.0
_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


def _finding(t_s: float, evidence: str, prns: tuple[int, ...]) -> Finding:
    return Finding(t_s=t_s, evidence=evidence, prns=prns, signal_class=SignalClass.SIMPLISTIC)


class TwoTimes:
    """A false sky of another time, tracked beside the true one."""

    def __init__(self) -> None:
        self._stands = False

    def check(self, skies: list[SkyTime], residuals: Record) -> Finding | None:
        if len(skies) < 2:
            residuals["time_spread_s"], self._stands = 0.0 if skies else math.nan, False
            return None
        most, rest = skies[:2]
        residuals["time_spread_s"] = ahead_s = rest.ahead_of_s(most)
        behind, ahead = (most, rest) if ahead_s > 0 else (rest, most)
        # Lost samples leave a channel behind, but only until its next header.
        self._stands |= abs(ahead_s) > _MAX_RIDDEN_LOSS_S or not is_older(behind, ahead)
        if not self._stands:
            return None
        evidence = (
            f"two GPS times at once: {prn_list(rest.prns)} are {span(ahead_s)} "
            f"{'ahead of' if ahead_s > 0 else 'behind'} {prn_list(most.prns)}"
        )
        return _finding(rest.t_s, evidence, rest.prns)


class TimeJump:
    """Lost samples move GPS time forwards against the sample clock, and nothing moves it back."""

    def __init__(self) -> None:
        self._trusted: SkyTime | None = None
        self._before_last_jump: SkyTime | None = None
        self._first_s = math.inf

    def doubt(self, t_s: float) -> None:
        """Other evidence has shown a false time. One that was only just taken on trust may be that one."""
        if t_s < self._first_s + _SETTLING_S:
            self._trusted, self._first_s = None, math.inf

    def check(self, sky: SkyTime, residuals: Record) -> Finding | None:
        if (trusted := self._trusted) is None:
            self._trusted, self._first_s = sky, sky.t_s
            return None
        if is_older(sky, trusted):
            return None
        residuals["time_jump_s"] = jump_s = sky.ahead_of_s(trusted)
        if _agree(sky, trusted) or 0 < jump_s <= _MAX_LOSS_S:
            if not _agree(sky, trusted):
                self._before_last_jump = trusted
            self._trusted = sky.with_week_of(trusted)
            return None
        if (before := self._before_last_jump) and _agree(sky, before):
            # What passed for lost samples was a false time, and is over.
            self._trusted, self._before_last_jump = sky.with_week_of(before), None
        size = f"{'forwards' if jump_s > 0 else 'back'} by {span(jump_s)}"
        if math.isnan(sky.era_s - trusted.era_s):
            size += ", modulo a week"
        return _finding(sky.t_s, f"GPS time jumped {size}, which lost samples cannot explain", sky.prns)


def _agree(sky: SkyTime, earlier: SkyTime) -> bool:
    return abs(sky.ahead_of_s(earlier)) < SAME_TIME_S + MAX_CLOCK_ERROR * (sky.t_s - earlier.t_s)


class WrongDate:
    """`--date` may name any moment of the recording."""

    def __init__(self, site: Site, end_s: float | None) -> None:
        self._first_s, self._last_s = site.date_span_s()
        self._date_text, self._end_s = site.date_text, end_s
        self._has_agreed = False

    def check(self, sky: SkyTime) -> Finding | None:
        if self._has_agreed:  # lost samples may carry it past the date, and other jumps have their own rule
            return None
        has_week = not math.isnan(sky.era_s)
        first_s, last_s = self._first_s - max((self._end_s or 0.0) - sky.t_s, 0.0), self._last_s + sky.t_s
        middle_s = (first_s + last_s) / 2
        now_s, period_s = (sky.era_s, ERA_S) if has_week else (sky.tow_s, WEEK_S)
        off_s = math.remainder(now_s - middle_s, period_s)
        if abs(off_s) <= last_s - middle_s:
            self._has_agreed = has_week
            return None
        if has_week:
            said = f"{gps_calendar(max(middle_s + off_s, now_s % ERA_S)):%Y-%m-%d %H:%M}"
        else:
            said = f"a {_DAYS[int(sky.tow_s // 86_400)]} at {gps_calendar(sky.tow_s):%H:%M}"
        return _finding(
            sky.t_s, f"the signal's GPS time is {said}, but --date is {self._date_text}", sky.prns
        )


class NavCoverage:
    """A file of another day looks just like a false time, so by itself this is never an alarm."""

    def __init__(self, site: Site, first_sample_utc: datetime | None) -> None:
        self._site = site
        self._stated_start_s = gps_seconds(first_sample_utc) if first_sample_utc else math.nan
        self._was_covered: bool | None = None

    def check(self, sky: SkyTime) -> Iterator[Event]:
        if (nav := self._site.nav) is None or math.isnan(sky.era_s):
            return
        gps_s = nav.in_era(sky.era_s)
        was_covered, self._was_covered = self._was_covered, nav.covers(gps_s, gps_s)
        if self._was_covered or was_covered is False:
            return
        stated_s = self._stated_start_s + sky.t_s
        if was_covered:
            cause = "the run has left that span"
        elif abs(math.remainder(stated_s - gps_s, ERA_S)) < 86_400:
            cause = "the recording's own date agrees with the signal, so the file is of another day"
        elif self._site.date:
            cause = "the file is of another day, or the time is false"
        elif nav.covers(stated_s, stated_s):
            cause = (
                "the recording's own date agrees with the file, so the time may be false; --date would tell"
            )
        else:
            cause = "the file is of another day, or the time is false; --date would tell"
        evidence = (
            f"--nav is not used: {nav.describe_span()}, and the signal says "
            f"{gps_calendar(gps_s):%Y-%m-%d %H:%M}; {cause}"
        )
        yield Event(t_s=sky.t_s, kind=EventKind.RECEIVER, evidence=evidence)
