"""GPS time against the computer's clock, on live input. docs/monitor.md gives the rules."""

import math
from datetime import UTC, datetime

from gnsswatch.core.clock import GPS_LESS_UTC_S, ComputerClock, Stamp
from gnsswatch.core.constants import WEEK_S
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.core.records import Finding, SignalClass
from gnsswatch.detector.wording import span
from gnsswatch.features.sky_time import ERA_S, SkyTime, is_older

_SAME_TIME_S = 2.0  # a radio's buffers, and one leap second
_MAX_CLOCK_ERROR = 500e-6  # the fastest that NTP slews
_FRESH_HEADER_S = 30.0


class ClockRule:
    """Each comparison is at the last subframe header, because samples may have been lost since."""

    def __init__(self, clock: ComputerClock) -> None:
        self._clock = clock
        self._last: SkyTime | None = None
        self._last_origin_s = 0.0
        self._backlog_s = 0.0
        """How much older the samples are on arrival than they have been at best."""

    def check(self, sky: SkyTime) -> Finding | None:
        if sky.t_s - sky.header_s > _FRESH_HEADER_S:
            return None
        arrival = self._clock.arrivals.at(sky.header_s)
        evidence = self._offset(sky, arrival) if self._clock.is_trusted else self._change(sky, arrival)
        if not evidence:
            return None
        return Finding(t_s=sky.t_s, evidence=evidence, prns=sky.prns, signal_class=SignalClass.SIMPLISTIC)

    def _offset(self, sky: SkyTime, arrival: Stamp) -> str:
        now = datetime.fromtimestamp(arrival.unix_s + sky.t_s - arrival.t_s, UTC)
        told_s, period_s = (sky.tow_s, WEEK_S) if math.isnan(sky.era_s) else (sky.era_s, ERA_S)
        ahead_s = math.remainder(told_s - gps_seconds(now) - GPS_LESS_UTC_S, period_s)
        if -_SAME_TIME_S - self._clock.max_backlog_s <= ahead_s <= _SAME_TIME_S:
            return ""
        return (
            f"GPS time is {span(ahead_s)} {'ahead of' if ahead_s > 0 else 'behind'} this computer's clock"
            f"{', modulo a week' if period_s == WEEK_S else ''}, which --trust-clock says is right"
        )

    def _change(self, sky: SkyTime, arrival: Stamp) -> str:
        """A jump of GPS time against the samples has to be as long as the time for which none came."""
        origin_s = arrival.steady_s - arrival.t_s
        if last := self._last:
            if is_older(sky, last):
                return ""
            jump_s, missed_s = sky.ahead_of_s(last), origin_s - self._last_origin_s
            excess_s = math.remainder(jump_s - missed_s, WEEK_S)
            drift_s = _MAX_CLOCK_ERROR * abs(sky.t_s - last.t_s + missed_s)
            slack_s = _SAME_TIME_S + drift_s
            is_explained = -slack_s - self._clock.max_backlog_s <= excess_s <= slack_s + self._backlog_s
            if abs(jump_s) > slack_s and not is_explained:
                return (
                    f"GPS time jumped {span(excess_s)} {'ahead of' if excess_s > 0 else 'behind'} this "
                    "computer's steady clock, which lost samples cannot explain"
                )
            self._backlog_s = max(self._backlog_s - excess_s - drift_s, 0.0)
        self._last, self._last_origin_s = sky, origin_s
        return ""
