"""All that a flight's log says for or against each fix."""

from functools import cached_property

import numpy as np

from gnsswatch.capture.flight.log import FlightLog
from gnsswatch.core.arrays import Flags, Floats
from gnsswatch.detector.flight.departure import Departure, departure_of
from gnsswatch.detector.flight.student import Predictor
from gnsswatch.features.motion import STEP_S, stated_error_m, steps_of
from gnsswatch.features.motion_imu import Inertial, happened_within
from gnsswatch.features.motion_receiver import Excess, health_of, leap_of, walk_of

_NOISE_FIELDS = ("noise", "jamming_indicator", "interference_flag")
_ACCURACY_FIELDS = ("horizontal_accuracy_m", "speed_accuracy_mps")
_WALK_HOLD_S = 2.0
_FLYING_MPS = 3.0


def has_lasted(t_s: Floats, holds: Flags, duration_s: float) -> Flags:
    began_s = np.maximum.accumulate(np.where(holds & ~np.append(False, holds[:-1]), t_s, -np.inf))
    return np.asarray(holds & (t_s - began_s >= duration_s))


class Evidence:
    """Every array has a row for each fix. Without `use_receiver`, only the predictor speaks."""

    def __init__(self, flight: FlightLog, predictor: Predictor, *, use_receiver: bool = True) -> None:
        self.flight = flight if use_receiver else flight.without_health()
        fixes = self.flight.fixes
        self.t_s, self.inertial = fixes["t_s"], Inertial(flight)
        self.steps = steps_of(fixes, self.inertial)
        self.departure = self.departure_from(predictor)
        self.is_upset = self.inertial.is_upset(self.t_s, self.t_s)
        self.health = health_of(fixes)
        silence = Excess(*np.full((2, len(fixes)), np.nan))
        self.walk = walk_of(fixes, self.is_upset) if use_receiver else silence
        self.leap = leap_of(fixes) if use_receiver else silence

    def departure_from(self, predictor: Predictor) -> Departure:
        predicted_mps2, error_m = predictor.predict_mps2(self.steps), stated_error_m(self.flight.fixes)
        return departure_of(self.steps, predicted_mps2, predictor.threshold, error_m)

    @cached_property
    def has_walked(self) -> Flags:
        return has_lasted(self.t_s, self.walk.is_over, _WALK_HOLD_S)

    @cached_property
    def signs(self) -> tuple[Flags, Flags, Flags]:
        """Fewer satellites, worse accuracy, and more noise."""
        fewer, vaguer, noisier = (
            np.any([self.health[name].is_worse for name in names], axis=0)
            for names in (("satellites",), _ACCURACY_FIELDS, _NOISE_FIELDS)
        )
        has_lost_fix = np.isnan(self.flight.fixes["lat_deg"]) & np.isfinite(
            self.health["satellites"].baseline
        )
        return fewer | has_lost_fix, vaguer, noisier

    @cached_property
    def is_jammed(self) -> Flags:
        """Two signs together. Without more noise it takes an open sky, or it may be blockage."""
        (fewer, vaguer, noisier), is_doubted = self.signs, self.departure.is_doubted
        is_fast = happened_within(
            self.t_s[self.flight.fixes["speed_mps"] > _FLYING_MPS], self.t_s - 1, self.t_s
        )
        is_airborne = self.inertial.is_flying(self.t_s) | (is_fast & ~self.inertial.has_stopped(self.t_s))
        is_starved = fewer & vaguer & is_airborne & ~self.inertial.is_banked(self.t_s)
        is_starved &= self.inertial.is_there
        return ~self.is_upset & (
            (noisier & (fewer | vaguer | is_doubted))
            | (is_starved & is_doubted)
            | has_lasted(self.t_s, is_starved, STEP_S)
        )
