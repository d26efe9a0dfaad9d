"""Clock and position against their prediction from an earlier fix."""

import math
import statistics
from collections import deque
from typing import NamedTuple

from gnsswatch.core.constants import LIGHT_SPEED_MPS, WEEK_S
from gnsswatch.core.navigation import Fix
from gnsswatch.features.navigation import Second
from gnsswatch.features.ranging import CODE_PERIOD_M

_RATES_KEPT, _MIN_RATES = 10, 3
_CONSECUTIVE_S = 2.5
# Lost samples that a channel rides out, of just under a code period, set its time back by up to 1.5 chips.
_CLOCK_STEP_M = 500.0
_CLOCK_RATE_ERROR_MPS = 20.0
_CLOCK_ACCELERATION_MPS2 = 6.0  # 20 ppb/s, beyond the change that the Dopplers show
_VEHICLE_ACCELERATION_MPS2 = 20.0
_POSITION_STEP_M = 100.0
_MAX_STALE_EDGE_M = 10.5 * CODE_PERIOD_M


class Mark(NamedTuple):
    """A sound fix, placed in time."""

    t_s: float
    tow_s: float
    fix: Fix
    locks: frozenset[tuple[int, int]]

    @classmethod
    def of(cls, second: Second, fix: Fix, prns: list[int]) -> "Mark":
        tow_s = float(second.rows["RX"][second.rows["PRN"].argmax()]) - fix.clock_bias_m / LIGHT_SPEED_MPS
        return cls(second.report.t_s, tow_s, fix, frozenset((prn, second.lock_starts[prn]) for prn in prns))


class Jump(NamedTuple):
    """The limits are what an oscillator and a vehicle can explain, before the fixes' own errors."""

    across_s: float
    clock_m: float
    """Positive when the signals come later than predicted. Lost samples make it negative."""
    clock_limit_m: float
    position_m: float
    position_limit_m: float

    @property
    def late_m(self) -> float:
        """`clock_m`, without the whole code periods by which stale bit edges may have put the clock ahead."""
        if 0 < self.clock_m < _MAX_STALE_EDGE_M:
            return abs(math.remainder(self.clock_m, CODE_PERIOD_M))
        return self.clock_m


class JumpMeter:
    def __init__(self) -> None:
        self.anchor: Mark | None = None
        # The clock's rate by the codes, less that by the Dopplers, which hold the tuner's error too.
        self._rate_offsets_mps: deque[float] = deque(maxlen=_RATES_KEPT)
        self._stale_edge_m = 0.0

    def measure(self, mark: Mark) -> Jump | None:
        if (anchor := self.anchor) is None:
            return None
        across_s = mark.t_s - anchor.t_s
        clock_m, clock_limit_m = self._beyond_dopplers_m(anchor, mark), math.inf
        if len(offsets_mps := self._rate_offsets_mps) >= _MIN_RATES:
            usual_mps = statistics.median(offsets_mps)
            clock_m -= usual_mps * across_s
            drift_change_mps = abs(mark.fix.clock_drift_mps - anchor.fix.clock_drift_mps)
            doubt_mps = _CLOCK_RATE_ERROR_MPS + 2 * (max(offsets_mps) - usual_mps) + drift_change_mps / 2
            doubt_mps += _CLOCK_ACCELERATION_MPS2 * across_s / 2
            clock_limit_m = _CLOCK_STEP_M + self._stale_edge_m + doubt_mps * across_s
        else:
            clock_m = math.nan

        # The antenna also moved while samples were being lost.
        moving_s = max(across_s, math.remainder(mark.tow_s - anchor.tow_s, WEEK_S))
        mean_mps = (anchor.fix.velocity_mps + mark.fix.velocity_mps) / 2
        position_m = math.hypot(*(mark.fix.antenna_m - anchor.fix.antenna_m - mean_mps * moving_s).tolist())
        position_limit_m = _POSITION_STEP_M + _VEHICLE_ACCELERATION_MPS2 * moving_s**2 / 4
        return Jump(across_s, clock_m, clock_limit_m, position_m, position_limit_m)

    def accept(self, mark: Mark) -> None:
        """Predict from this fix from now on."""
        anchor, self.anchor = self.anchor, mark
        if anchor is None or not anchor.locks & mark.locks:
            self._stale_edge_m = 0.0
            return
        step_m = self._beyond_dopplers_m(anchor, mark)
        if (across_s := mark.t_s - anchor.t_s) < _CONSECUTIVE_S:
            self._rate_offsets_mps.append(step_m / across_s)
        if step_m < -CODE_PERIOD_M / 2:  # a header moves a time in whole bits, so it may overshoot a loss
            self._stale_edge_m = _MAX_STALE_EDGE_M

    @staticmethod
    def _beyond_dopplers_m(anchor: Mark, mark: Mark) -> float:
        across_s = mark.t_s - anchor.t_s
        gained_m = LIGHT_SPEED_MPS * math.remainder(across_s - (mark.tow_s - anchor.tow_s), WEEK_S)
        return gained_m - (anchor.fix.clock_drift_mps + mark.fix.clock_drift_mps) / 2 * across_s
