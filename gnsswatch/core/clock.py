"""The computer's clocks, and when each sample arrived by them."""

import bisect
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

GPS_LESS_UTC_S = 18
"""Since 2017."""

_KEPT_S = 60.0


def steady_s() -> float:
    """A clock that nobody sets. On Linux it also counts a suspension."""
    boot_clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_clock is None else time.clock_gettime(boot_clock)


class Stamp(NamedTuple):
    t_s: float
    steady_s: float
    unix_s: float


class Arrivals:
    """The stamps of the last minute of signal."""

    def __init__(self, stamps: Iterable[Stamp] = ()) -> None:
        self.stamps = deque(stamps)

    def add(self, stamp: Stamp) -> None:
        self.stamps.append(stamp)
        while self.stamps[0].t_s < stamp.t_s - _KEPT_S:
            self.stamps.popleft()

    def at(self, t_s: float) -> Stamp:
        """Counted back from the next stamp, because a gap may lie between the one before and this sample."""
        place = bisect.bisect_left(self.stamps, t_s, key=lambda stamp: stamp.t_s)
        after = self.stamps[min(place, len(self.stamps) - 1)]
        early_s = after.t_s - t_s
        return Stamp(t_s, after.steady_s - early_s, after.unix_s - early_s)

    def utc(self, t_s: float) -> datetime:
        return datetime.fromtimestamp(self.at(t_s).unix_s, UTC)


@dataclass(frozen=True)
class ComputerClock:
    arrivals: Arrivals
    is_trusted: bool
    """Whether its time of day is evidence. Its rate always is."""
    max_backlog_s: float
    """How old a sample may be when it arrives."""

    def copy(self) -> "ComputerClock":
        return ComputerClock(Arrivals(self.arrivals.stamps), self.is_trusted, self.max_backlog_s)
