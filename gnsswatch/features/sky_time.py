"""What time the satellites say it is: against each other, and against the sample clock."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gnsswatch.core.constants import WEEK_S
from gnsswatch.core.gpstime import BROADCAST_WEEKS
from gnsswatch.core.navigation import SatelliteTime
from gnsswatch.receiver.timekeeping import SAME_TIME_S

ERA_S = BROADCAST_WEEKS * WEEK_S

# One channel can decode wrongly, and one satellite can be faulty.
_MIN_GROUP = 2
_SAME_HEADER_S = 0.1


class SkyTime(NamedTuple):
    """The time that a group of satellites agrees on."""

    t_s: float
    prns: tuple[int, ...]
    tow_s: float
    era_s: float
    """NaN until two of them agree on the week."""
    header_s: float
    """When the last header that two of them confirmed began."""

    def ahead_of_s(self, other: "SkyTime") -> float:
        """Beyond the samples that lie between the two. Without both weeks, it is modulo a week."""
        between_s = self.t_s - other.t_s
        if math.isnan(era_s := self.era_s - other.era_s - between_s):
            return math.remainder(self.tow_s - other.tow_s - between_s, WEEK_S)
        return math.remainder(era_s, ERA_S)

    def with_week_of(self, other: "SkyTime") -> "SkyTime":
        """For a time that has lost its week with its locks."""
        if not math.isnan(self.era_s):
            return self
        return self._replace(era_s=other.era_s + self.t_s - other.t_s + self.ahead_of_s(other))


def sky_times(t_s: float, times: Sequence[SatelliteTime]) -> list[SkyTime]:
    """One for each group that agrees on the time and on the week, the largest first."""
    skies = []
    for same_tow in _groups(times, lambda time: time.tow_s, WEEK_S):
        weeks = _groups([t for t in same_tow if not math.isnan(t.era_s)], lambda time: time.era_s, ERA_S)
        if len(weeks) > 1:
            skies += [_sky_time(t_s, group, group[0].era_s) for group in weeks]
        else:
            skies.append(_sky_time(t_s, same_tow, weeks[0][0].era_s if weeks else math.nan))
    return sorted(skies, key=lambda sky: -len(sky.prns))


def is_older(sky: SkyTime, other: SkyTime) -> bool:
    """Whether its last header came before the other's, so that samples may have been lost since."""
    return sky.header_s < other.header_s - _SAME_HEADER_S


def _groups(
    times: Sequence[SatelliteTime], seconds: Callable[[SatelliteTime], float], period_s: float
) -> list[list[SatelliteTime]]:
    groups: dict[float, list[SatelliteTime]] = {}
    for time in times:
        time_s = seconds(time)
        for first_s, group in groups.items():
            if abs(math.remainder(time_s - first_s, period_s)) < SAME_TIME_S:
                group.append(time)
                break
        else:
            groups[time_s] = [time]
    return [group for group in groups.values() if len(group) >= _MIN_GROUP]


def _sky_time(t_s: float, group: list[SatelliteTime], era_s: float) -> SkyTime:
    header_s = sorted(time.header_s for time in group)[-_MIN_GROUP]
    return SkyTime(t_s, tuple(time.prn for time in group), group[0].tow_s, era_s, header_s)
