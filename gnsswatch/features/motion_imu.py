"""What the IMU felt, asked at any time and answered from the samples up to that time.

The autopilot's position and velocity are never used, because a spoofer drags them along.
"""

import numpy as np

from gnsswatch.capture.flight.log import FlightLog, Series, no_series
from gnsswatch.capture.flight.rotations import GRAVITY_MPS2, rotated, tilt_deg, unit
from gnsswatch.core.arrays import Flags, Floats, Integers

_SHAKE_WINDOW_S = 1.5
_RUNNING_MPS2 = 0.25  # motors shake an airframe by more, and an accelerometer at rest by less
_BLOW_MPS2, _BLOW_TO_SHAKE = 20.0, 6.0
_TUMBLE_RAD_S = 6.0
_OVERTURNED_DEG, _BANKED_DEG = 100.0, 35.0
_MAX_ATTITUDE_STEP_S = 0.6
_AFTERMATH_S = 5.0


def running_sum(values: Floats) -> Floats:
    """Row n is the sum of the rows before n."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])


def happened_within(moments_s: Floats, start_s: Floats, end_s: Floats) -> Flags:
    return np.asarray(moments_s.searchsorted(end_s, side="right") > moments_s.searchsorted(start_s))


class Inertial:
    """A sample holds until the next. Vectors are north-east-down."""

    def __init__(self, flight: FlightLog) -> None:
        turned = _earth_acceleration(flight.force_mps2, flight.attitude)
        given = flight.acceleration_mps2
        is_raw = turned.t_s.size > 0 and flight.force_mps2.t_s.size >= given.t_s.size
        self.is_there = is_raw or given.t_s.size > 0
        self._t_s, self._mps2 = (turned if is_raw else given) if self.is_there else _NOTHING
        held_s = np.diff(self._t_s)[:, None]
        gained_mps = self._mps2[:-1] * held_s
        self._mps = running_sum(gained_mps)
        self._m = running_sum((self._mps[:-1] + gained_mps / 2) * held_s)
        self._age_s2 = running_sum(held_s[:, 0] ** 2 / 2)
        self._scatter_m2_s2 = running_sum((np.diff(self._mps2, axis=0) * held_s.clip(max=1)) ** 2 / 2)
        self._note_upsets(flight.force_mps2 if is_raw else given, flight.attitude)
        self._grounded = flight.grounded

    def velocity_mps(self, t_s: Floats) -> Floats:
        """Only its differences mean anything."""
        rows, age_s = self._held(t_s)
        return np.asarray(self._mps[rows] + self._mps2[rows] * age_s[:, None])

    def position_m(self, t_s: Floats) -> Floats:
        """Only its second differences mean anything."""
        rows, age_s = self._held(t_s)
        return np.asarray(self._m[rows] + (self._mps[rows] + self.velocity_mps(t_s)) / 2 * age_s[:, None])

    def mean_age_s(self, start_s: Floats, end_s: Floats) -> Floats:
        """How stale the held sample was. It is infinite before the first."""
        first, last = (self._age_s2[rows] + age_s**2 / 2 for rows, age_s in map(self._held, (start_s, end_s)))
        return np.where(self.is_there & (start_s >= self._t_s[0]), (last - first) / (end_s - start_s), np.inf)

    def scatter_mps(self, start_s: Floats, end_s: Floats) -> Floats:
        """The error that vibration leaves in the velocity gained: large, where few samples were logged."""
        first, last = (self._scatter_m2_s2[self._held(t_s)[0]] for t_s in (start_s, end_s))
        return np.asarray(np.sqrt((last - first).clip(0)))

    def is_upset(self, start_s: Floats, end_s: Floats) -> Flags:
        """A blow, a tumble or an upturned airframe, then or just before. The IMU misses much of a crash."""
        return happened_within(self._upsets_s, start_s - _AFTERMATH_S, end_s)

    def has_stopped(self, t_s: Floats) -> Flags:
        """The motors ran a moment ago, and no longer do."""
        return (self._shake_mps2(t_s - _AFTERMATH_S) > 2 * _RUNNING_MPS2) & (
            self._shake_mps2(t_s, _SHAKE_WINDOW_S / 2) < _RUNNING_MPS2
        )

    def is_flying(self, t_s: Floats) -> Flags:
        is_grounded: Flags = self._grounded.latest(t_s)[:, 0] == 1
        return (self._shake_mps2(t_s) > _RUNNING_MPS2) & ~is_grounded

    def is_banked(self, t_s: Floats) -> Flags:
        """Far enough, now or just before, for the antenna to lose satellites."""
        return happened_within(self._banks_s, t_s - _AFTERMATH_S, t_s)

    def _held(self, t_s: Floats) -> tuple[Integers, Floats]:
        rows = (self._t_s.searchsorted(t_s, side="right") - 1).clip(0)
        return rows, t_s - self._t_s[rows]

    def _shake_mps2(self, t_s: Floats, window_s: float = _SHAKE_WINDOW_S) -> Floats:
        """NaN where there are no samples."""
        first, last = (self._jolts_s.searchsorted(edge_s, side="right") for edge_s in (t_s - window_s, t_s))
        total = (self._jolts_m2_s4[last] - self._jolts_m2_s4[first]).clip(0)
        return np.asarray(np.sqrt(total / np.where(last > first, 2 * (last - first), np.nan)))

    def _note_upsets(self, sensed: Series, attitude: Series) -> None:
        changes_mps2 = np.diff(sensed.values, axis=0)
        jolts_m2_s4 = np.einsum("ta,ta->t", changes_mps2, changes_mps2)
        self._jolts_s, self._jolts_m2_s4 = sensed.t_s[1:], running_sum(jolts_m2_s4)
        hard = np.flatnonzero(jolts_m2_s4 > _BLOW_MPS2**2)
        usual_mps2 = np.nan_to_num(self._shake_mps2(sensed.t_s[hard]))
        blows = hard[np.sqrt(jolts_m2_s4[hard]) > _BLOW_MPS2 + _BLOW_TO_SHAKE * usual_mps2]
        turns = unit(attitude.values)
        tilts_deg = tilt_deg(turns)
        turned_rad = 2 * np.arccos(np.abs(np.einsum("tq,tq->t", turns[1:], turns[:-1])).clip(max=1))
        is_tumbling = turned_rad > _TUMBLE_RAD_S * np.diff(attitude.t_s).clip(0.02)
        upsets_s = (
            self._jolts_s[blows],
            attitude.t_s[1:][is_tumbling],
            attitude.t_s[tilts_deg > _OVERTURNED_DEG],
        )
        self._upsets_s = np.sort(np.concatenate(upsets_s))
        self._banks_s = attitude.t_s[tilts_deg > _BANKED_DEG]


_NOTHING = Series(np.zeros(1), np.zeros((1, 3)))


def _earth_acceleration(force: Series, attitude: Series) -> Series:
    """At each attitude sample, the mean force since the one before, turned by the attitude between them."""
    if not force.t_s.size or attitude.t_s.size < 2:
        return no_series()
    edges = force.t_s.searchsorted(attitude.t_s, side="right")
    counts = np.diff(edges)
    rows = np.flatnonzero((counts > 0) & (np.diff(attitude.t_s) <= _MAX_ATTITUDE_STEP_S))
    sums = running_sum(np.column_stack([force.t_s - force.t_s[0], force.values]))
    means = (sums[edges[rows + 1]] - sums[edges[rows]]) / counts[rows, None]
    (before_s, after_s), (before, after) = ((column[rows], column[rows + 1]) for column in attitude)
    share = ((force.t_s[0] + means[:, 0] - before_s) / (after_s - before_s))[:, None]
    after = np.where((before * after).sum(axis=1, keepdims=True) < 0, -after, after)
    turns = unit(before + share * (after - before))
    return Series(after_s, rotated(turns, means[:, 1:]) + GRAVITY_MPS2)
