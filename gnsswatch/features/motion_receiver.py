"""What a flight's GPS receiver gives away by itself: its health, and a track at odds with its velocity."""

from typing import NamedTuple

import numpy as np

from gnsswatch.capture.flight.log import VELOCITY_NAMES, stacked
from gnsswatch.core.arrays import Flags, Floats, Records
from gnsswatch.core.jit import kernel
from gnsswatch.features.motion import anchors, local_track_m, stated_error_m, trusted_fixes
from gnsswatch.features.motion_imu import running_sum

WALK_S = 30.0
TOP_SPEED_MPS = 44.0  # 100 mph: the distillation paper's limit of a small drone's mobility


class _Change(NamedTuple):
    """A field is worse once it has moved both by a share of its baseline and by an amount."""

    share: float
    amount: float


_WORSE = {
    "satellites": _Change(-0.25, -3.0),
    "horizontal_accuracy_m": _Change(0.5, 1.0),
    "speed_accuracy_mps": _Change(1.0, 0.4),
    "noise": _Change(0.2, 10.0),
    "jamming_indicator": _Change(0.5, 50.0),
    "interference_flag": _Change(0.0, 0.6),
}
_LEARNING_S = 10.0
_BETTER_MEMORY_S, _MEMORY_S, _WORSE_MEMORY_S = 10.0, 30.0, 300.0

_MAX_WALK_STEP_S = 1.6
_GLITCH_S = 2.0
_WALK_FLOOR_M, _WALK_PER_ERROR_M, _WALK_PER_PATH_M = 6.0, 2.0, 0.02
_WALK_LAG_S = 0.4  # a receiver's velocity may lag its position
_REACH_FLOOR_M, _REACH_PER_ERROR_M, _REACH_PER_SPEED = 100.0, 3.0, 1.5


class Health(NamedTuple):
    baseline: Floats
    is_worse: Flags


def health_of(fixes: Records) -> dict[str, Health]:
    """Each field against the flight's own baseline, which begins with the first good fix."""
    t_s, has_begun = fixes["t_s"], np.logical_or.accumulate(trusted_fixes(fixes))
    weights_s = np.diff(t_s, prepend=t_s[:1]).clip(max=2.0)
    return {
        name: Health(*_follow(weights_s, np.where(has_begun, fixes[name], np.nan), *change))
        for name, change in _WORSE.items()
    }


@kernel
def _follow(weights_s: Floats, values: Floats, share: float, amount: float) -> tuple[Floats, Flags]:
    baselines, is_worse = np.full(len(values), np.nan), np.zeros(len(values), np.bool_)
    baseline, learnt_s, sign = np.nan, 0.0, np.sign(amount)
    for row in range(len(values)):
        baselines[row] = baseline
        if np.isnan(values[row]):
            continue
        if np.isnan(baseline):
            baseline = values[row]
        change = values[row] - baseline
        is_worse[row] = learnt_s >= _LEARNING_S and sign * change >= max(abs(share) * baseline, abs(amount))
        learnt_s += weights_s[row]
        memory_s = min(_MEMORY_S if sign * change > 0 else _BETTER_MEMORY_S, learnt_s + 1)
        baseline += change * weights_s[row] / (_WORSE_MEMORY_S if is_worse[row] else memory_s)
    return baselines, is_worse


class Excess(NamedTuple):
    distance_m: Floats
    limit_m: Floats
    """Both are NaN where nothing can be said."""

    @property
    def is_over(self) -> Flags:
        return self.distance_m > self.limit_m


def walk_of(fixes: Records, is_upset: Flags) -> Excess:
    """How far the track has left the sum of its own velocities, over the last `WALK_S`.

    Position comes from the code and velocity from the carrier, so a spoofer has to move both.
    """
    t_s, track_m = fixes["t_s"], local_track_m(fixes)[:, :2]
    velocity_mps = stacked(fixes, VELOCITY_NAMES[:2])
    is_good = trusted_fixes(fixes) & np.isfinite(velocity_mps).all(axis=1) & ~is_upset
    steps_s = np.diff(t_s)
    is_linked = is_good[1:] & is_good[:-1] & (steps_s <= _MAX_WALK_STEP_S)
    told_m = np.where(is_linked[:, None], (velocity_mps[1:] + velocity_mps[:-1]) / 2 * steps_s[:, None], 0)
    apart_m, path_m = track_m - running_sum(told_m), running_sum(np.hypot(*told_m.T))
    unbroken_since_s = np.maximum.accumulate(np.where(np.append(False, is_linked), -np.inf, t_s))
    start_s = np.maximum(unbroken_since_s, t_s - WALK_S)
    # From two starts, because either may be a glitch.
    first, second = (t_s.searchsorted(start_s + wait_s).clip(max=len(t_s) - 1) for wait_s in (0, _GLITCH_S))
    distance_m = np.minimum(*(np.hypot(*(apart_m - apart_m[rows]).T) for rows in (first, second)))
    error_m = stated_error_m(fixes)[:, 0]
    limit_m = (
        _WALK_FLOOR_M
        + _WALK_PER_ERROR_M * np.maximum(error_m, error_m[first])
        + _WALK_PER_PATH_M * (path_m - path_m[first])
        + _WALK_LAG_S * np.hypot(*(velocity_mps - velocity_mps[first]).T)
    )
    is_known = is_good & (t_s > start_s + _GLITCH_S)
    return Excess(np.where(is_known, distance_m, np.nan), np.where(is_known, limit_m, np.nan))


def leap_of(fixes: Records) -> Excess:
    """For a fix that stays where the one before it went: how far that went, and how far a drone could.

    It needs no IMU, and holds across a gap in the log or a long loss of the fix.
    """
    t_s, track_m, error_m = fixes["t_s"], local_track_m(fixes), stated_error_m(fixes)[:, 0]
    speed_mps = np.fmax(TOP_SPEED_MPS, _REACH_PER_SPEED * fixes["speed_mps"])
    arrival, origin_of = anchors(t_s, np.isfinite(track_m[:, 0])), anchors(t_s, trusted_fixes(fixes))
    origin = origin_of[arrival]

    def leap(start: Records, end: Records) -> Excess:
        slack_m = _REACH_FLOOR_M + _REACH_PER_ERROR_M * np.maximum(error_m[start], error_m[end])
        distance_m = np.linalg.norm(track_m[end] - track_m[start], axis=1)
        return Excess(distance_m, slack_m + speed_mps[start] * (t_s[end] - t_s[start]))

    went, earlier = leap(origin, arrival), origin_of[origin]
    stays = leap(origin, np.arange(len(t_s))).is_over & (earlier < origin) & ~leap(earlier, origin).is_over
    return Excess(np.where(stays, went.distance_m, np.nan), np.where(stays, went.limit_m, np.nan))
