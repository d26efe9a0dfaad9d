"""The ranges against each other, against `--position`, and against the fixes before them."""

import math
from collections import Counter

import numpy as np

from gnsswatch.core.arrays import Floats, Record
from gnsswatch.core.constants import EPOCHS_PER_S, LIGHT_SPEED_MPS
from gnsswatch.core.geodesy import Position
from gnsswatch.core.navigation import MIN_SATELLITES, Ranges
from gnsswatch.core.records import Finding, SignalClass
from gnsswatch.detector.wording import length, prn_list, span
from gnsswatch.features import ranging
from gnsswatch.features.jumps import Jump, JumpMeter, Mark
from gnsswatch.features.navigation import Second
from gnsswatch.receiver.position import OUTLIER_M

LASTING_S = 3
"""What ranges show has to show this many times running. A channel follows noise for up to a second."""

# Over two days of 32 real satellites, no place had more than 18 above -5 degrees.
_MAX_SATELLITES = 18
_BELOW_HORIZON_DEG = 5.0
_EARTH_RADIUS_M = 6_371_000.0
_SURVEY_ERROR_M = 30.0
_HEIGHT_ERROR_M = 130.0  # sea level lies up to 107 m from the ellipsoid
_ALIGNED_M = 300.0
_NEAR_FOR_S = 120.0
_HELD_BY_LOCKS = 3


def _finding(second: Second, evidence: str, prns: list[int], size_m: float = math.inf) -> Finding:
    signal_class = SignalClass.INTERMEDIATE if size_m < _ALIGNED_M else SignalClass.SIMPLISTIC
    return Finding(t_s=second.report.t_s, evidence=evidence, prns=tuple(prns), signal_class=signal_class)


def too_many_satellites(second: Second) -> Finding | None:
    if (count := len(second.witnesses)) <= _MAX_SATELLITES:
        return None
    evidence = f"{count} satellites are tracked, and one sky holds {_MAX_SATELLITES} at most"
    return _finding(second, evidence, sorted(second.witnesses))


def below_horizon(second: Second, site: Position | None) -> Finding | None:
    ranges, fix = second.report.ranges, second.report.fix
    if ranges and fix and fix.is_sound:
        place, name, elevations_deg = fix.position, "the fix", np.degrees(fix.elevation_rad)
    elif ranges and site:
        place, name, elevations_deg = site, "--position", ranging.elevations_deg(ranges, site)
    else:
        return None
    dip_deg = math.degrees(math.acos(_EARTH_RADIUS_M / (_EARTH_RADIUS_M + max(place.height_m, 0.0))))
    hidden = {
        prn: elevation_deg
        for prn, elevation_deg in zip(ranges.prns.tolist(), elevations_deg.tolist(), strict=True)
        if elevation_deg < -dip_deg - _BELOW_HORIZON_DEG and prn in second.witnesses
    }
    if len(hidden) < 2:
        return None
    evidence = f"{prn_list(hidden)} are up to {-min(hidden.values()):.0f} degrees below the horizon of {name}"
    return _finding(second, evidence, list(hidden))


class AwayFromSite:
    def __init__(self, site: Position) -> None:
        self._antenna_m, self._axes = site.ecef_m(), site.enu_axes()
        self._height_m = site.height_m

    def check(self, second: Second, residuals: Record) -> Finding | None:
        ranges, fix = second.report.ranges, second.report.fix
        if not (ranges and fix):
            return None
        east_m, north_m, up_m = (self._axes @ (fix.antenna_m - self._antenna_m)).tolist()
        above_m = fix.position.height_m - self._height_m
        # Far away, the ground falls below the site's horizon, and that is distance too.
        distance_m = math.hypot(east_m, north_m, up_m - above_m)
        residuals["site_distance_m"], residuals["site_height_error_m"] = distance_m, above_m
        if distance_m < _SURVEY_ERROR_M and abs(above_m) < _HEIGHT_ERROR_M:
            return None

        bound = ranging.error_bound(fix)
        if distance_m > (limit_m := _SURVEY_ERROR_M + bound.horizontal_m):
            bearing_deg = round(math.degrees(math.atan2(east_m, north_m))) % 360
            size_m, where = distance_m, f"from --position, on a bearing of {bearing_deg} degrees"
        elif abs(above_m) > (limit_m := _HEIGHT_ERROR_M + bound.vertical_m):
            size_m, where = abs(above_m), f"{'above' if above_m > 0 else 'below'} --position"
        else:
            return None
        ranges = ranging.only(ranges, second.witnesses)
        if len(ranges.prns) < MIN_SATELLITES or self._one_satellite_explains(ranges, size_m):
            return None
        evidence = f"the fix is {length(size_m)} {where}; its errors explain {length(limit_m)}"
        return _finding(second, evidence, ranges.prns.tolist(), size_m)

    def _one_satellite_explains(self, ranges: Ranges, size_m: float) -> bool:
        """A true displacement sets the ranges apart by about its own size, whichever is left out."""
        return ranging.spread_at_m(ranges, self._antenna_m) < min(size_m / 5, 4 * ranging.ECHO_ERROR_M)


class RangeMisfit:
    def __init__(self) -> None:
        self._near_m: Floats = np.zeros(3)
        self._near_at_s = -math.inf

    def check(self, second: Second, residuals: Record) -> Finding | None:
        report = second.report
        if fix := report.fix:
            misses_m = np.abs(fix.residuals_m)
            residuals["range_outliers"] = np.count_nonzero(misses_m > OUTLIER_M)
            if fix.is_sound:
                self._near_m, self._near_at_s = fix.antenna_m, report.t_s
            if fix.is_sound or misses_m.max() <= ranging.ECHO_ERROR_M:
                return None
        if report.ranges is None:
            return None
        ranges = self._comparable(second, report.ranges)
        if len(ranges.prns) < MIN_SATELLITES + 2:
            return None
        residuals["range_misfit_m"] = misfit_m = ranging.misfit_m(ranges)
        if misfit_m <= ranging.ECHO_ERROR_M:
            return None
        evidence = (
            f"the ranges of {len(ranges.prns)} satellites fit no one position: "
            f"{length(misfit_m)} rms is left without the worst of them"
        )
        return _finding(second, evidence, ranges.prns.tolist())

    def _comparable(self, second: Second, ranges: Ranges) -> Ranges:
        """The ranges that lost samples cannot have set apart."""
        headers_s = {time.prn: time.header_s for time in second.report.times}
        prns = second.witnesses.intersection(headers_s, ranges.prns.tolist())
        prns = _largest_cohort({prn: headers_s[prn] for prn in prns})
        if prns and second.report.t_s - self._near_at_s < _NEAR_FOR_S:
            return ranging.without_slips(ranging.only(ranges, prns), self._near_m)
        return ranging.only(ranges, _largest_cohort({p: second.lock_starts[p] / EPOCHS_PER_S for p in prns}))


def _largest_cohort(times_s: dict[int, float]) -> set[int]:
    cohorts = (
        {prn for prn, time_s in times_s.items() if 0 <= time_s - first_s < 0.1}
        for first_s in sorted(times_s.values())
    )
    return max(cohorts, key=len, default=set())


class FixJump:
    """After a jam, the spoofer's clock and place are its own."""

    def __init__(self) -> None:
        self._meter = JumpMeter()
        self._shown: Counter[tuple[int, int]] = Counter()
        """How often each lock has shown the jump."""
        self._evidence = ""

    def forget(self) -> None:
        self._meter, self._shown = JumpMeter(), Counter()

    def check(self, second: Second, residuals: Record) -> Finding | None:
        ranges, fix = second.report.ranges, second.report.fix
        if not (ranges and fix and fix.is_sound):
            return None
        prns = ranges.prns.tolist()
        mark = Mark.of(second, fix, prns)
        if jump := self._meter.measure(mark):
            residuals["clock_jump_m"], residuals["position_jump_m"] = jump.clock_m, jump.position_m
        # The limits grow with time, but the signals that jumped stay false for as long as they are held.
        if not self._shown or sum(self._shown[lock] >= LASTING_S for lock in mark.locks) < _HELD_BY_LOCKS:
            if not (jump and (evidence := self._unexplained(jump, mark))):
                self._meter.accept(mark)
                self._shown.clear()
                return None
            self._evidence = evidence
            self._shown.update(mark.locks)
        return _finding(second, self._evidence, prns)

    def _unexplained(self, jump: Jump, mark: Mark) -> str:
        anchor = self._meter.anchor
        if not anchor or not (jump.late_m > jump.clock_limit_m or jump.position_m > jump.position_limit_m):
            return ""
        errors_m = sum(math.hypot(*ranging.error_bound(fix)) for fix in (anchor.fix, mark.fix))
        if jump.position_m > (limit_m := jump.position_limit_m + errors_m):
            return (
                f"the fix jumped by {length(jump.position_m)} within {jump.across_s:.0f} s; "
                f"a vehicle explains {length(limit_m)}"
            )
        if jump.late_m > (limit_m := jump.clock_limit_m + errors_m):
            return (
                f"the signals came {span(jump.clock_m / LIGHT_SPEED_MPS)} later than the clock predicts over "
                f"{jump.across_s:.0f} s; the oscillator explains {span(limit_m / LIGHT_SPEED_MPS)}"
            )
        return ""
