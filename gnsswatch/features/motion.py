"""Each fix as a step from the fix a second before, beside what the IMU felt meanwhile.

Steps are in metres north, east and down, and last about a second at any GPS rate. So nothing here names a
place, a time or a receiver. A row depends only on samples up to its own time.
"""

import numpy as np

from gnsswatch.capture.flight.log import PLACE_NAMES, stacked
from gnsswatch.core.arrays import Flags, Floats, Integers, Records
from gnsswatch.core.jit import kernel
from gnsswatch.features.motion_imu import Inertial, happened_within

MOTION_NAMES = (
    *(f"last_step_{axis}_mps" for axis in ("north", "east", "down")),
    *(f"acceleration_{axis}_mps2" for axis in ("north", "east", "down")),
)
"""What a predictor takes. It gives the acceleration that turns the last step into the next."""

STEP = np.dtype(
    [
        ("t_s", "f8"),
        ("anchor", "i8"),  # the row that the step begins at
        ("span_s", "f8"),
        ("lead_s", "f8"),  # from the middle of the last step to the middle of this one
        ("inputs", "f8", (len(MOTION_NAMES),)),
        ("seen_mps2", "f8", (3,)),  # what a predictor should have given, were the fix true
        ("scale_mps2", "f8", (3,)),  # the usual size of its error
        ("measured", "?"),  # the IMU can speak for the step
        ("judged", "?"),  # and the step begins at fixes that can be trusted
    ],
    align=True,
)

STEP_S = 0.85  # a second, less the jitter of a 1 Hz receiver's time stamps
MAX_TRUSTED_ERROR_M = 10.0

_MAX_SPAN_S = 20.0
_MIN_SATELLITES, _FEW_SATELLITES_ERROR_M = 6, 20.0
_SETTLING_S = 5.0
# With the IMU's own delay from being held, this makes the 0.1 to 0.2 s by which a fix is logged late.
_LATENCY_S = 0.08
_MAX_MEAN_AGE_S = 0.55
_RESTING_MPS = 1.0

# The usual error of a predicted acceleration, by cause.
_FLOOR_MPS2 = np.array([0.4, 0.4, 0.8])
_PER_MPS2 = 0.2  # errors of heading, scale and latency grow with the manoeuvre
_PER_MPS = 0.04  # time stamps jitter
_PER_AGE_S = 3.0  # the airframe moves between samples

_BIAS_MEMORY_S, _SPREAD_MEMORY_S = 15.0, 20.0
_FIRST_SPREAD, _MAX_LESSON = 2.0, 2.5


def metres_per_degree(lat_deg: Floats) -> Floats:
    """North and east, on the WGS 84 ellipsoid."""
    lat_rad = np.radians(lat_deg)
    north_m = 111_132.954 - 559.822 * np.cos(2 * lat_rad)
    return np.stack([north_m, 111_412.84 * np.cos(lat_rad) - 93.5 * np.cos(3 * lat_rad)], axis=-1)


def local_track_m(fixes: Records) -> Floats:
    """From the first fix, summed step by step so that north stays north however far the flight goes."""
    track_m, is_placed = np.full((len(fixes), 3), np.nan), np.isfinite(fixes["lat_deg"])
    places = stacked(fixes, PLACE_NAMES)[is_placed]
    moves = np.diff(places, axis=0, prepend=places[:1])
    moves[:, 1] -= 360 * np.round(moves[:, 1] / 360)
    moves[:, :2] *= metres_per_degree(places[:, 0] - moves[:, 0] / 2)
    track_m[is_placed] = np.cumsum(moves * [1, 1, -1], axis=0)
    return track_m


def stated_error_m(fixes: Records) -> Floats:
    """North, east and down: how far off the receiver admits that it may be. Zero where it does not say."""
    few_m = np.where(fixes["satellites"] < _MIN_SATELLITES, _FEW_SATELLITES_ERROR_M, 0)
    level_m = np.fmax(fixes["horizontal_accuracy_m"], few_m)
    return np.stack([level_m, level_m, np.fmax(fixes["vertical_accuracy_m"], level_m)], axis=-1)


def trusted_fixes(fixes: Records) -> Flags:
    """A receiver's first seconds after a poor fix are spent converging."""
    t_s = fixes["t_s"]
    is_poor = np.isnan(fixes["lat_deg"]) | (stated_error_m(fixes)[:, 0] > MAX_TRUSTED_ERROR_M)
    return ~happened_within(t_s[is_poor], t_s - _SETTLING_S, t_s)


def anchors(t_s: Floats, is_usable: Flags) -> Integers:
    """For each row, the last usable one that is a step older. A row without one is its own."""
    usable = np.flatnonzero(is_usable)
    places = t_s[usable].searchsorted(t_s - STEP_S, side="right")
    return np.where(places > 0, np.append(0, usable)[places], np.arange(len(t_s)))


def steps_of(fixes: Records, inertial: Inertial) -> Records:
    """`STEP`, a row for each fix."""
    t_s, track_m, is_trusted = fixes["t_s"], local_track_m(fixes), trusted_fixes(fixes)
    anchor = anchors(t_s, np.isfinite(track_m[:, 0]))
    span_s = np.where(t_s > t_s[anchor], t_s - t_s[anchor], np.nan)
    lead_s = (span_s + span_s[anchor]) / 2
    felt_s = t_s - _LATENCY_S
    start_s = np.where(np.isfinite(lead_s), felt_s[anchor[anchor]], felt_s - 1)

    def mean_rate(values: Floats) -> Floats:
        return np.asarray((values - values[anchor]) / span_s[:, None])

    def gain_mps2(rates_mps: Floats) -> Floats:
        return np.asarray((rates_mps - rates_mps[anchor]) / lead_s[:, None])

    step_mps = mean_rate(track_m)
    seen_mps2, felt_mps2 = gain_mps2(step_mps), gain_mps2(mean_rate(inertial.position_m(felt_s)))
    last_speed_mps = np.linalg.norm(step_mps[anchor], axis=1)
    age_s = inertial.mean_age_s(start_s, felt_s)
    effort_mps2 = np.linalg.norm(mean_rate(inertial.velocity_mps(felt_s)), axis=1)
    causes_mps2 = (
        _PER_MPS2 * np.maximum(effort_mps2, effort_mps2[anchor]),
        _PER_MPS * last_speed_mps / lead_s,
        _PER_AGE_S * age_s.clip(max=_MAX_MEAN_AGE_S),
    )
    # A third is the mean square of the triangle by which a second difference weighs the samples.
    shaken_m2_s4 = (inertial.scatter_mps(start_s, felt_s) / lead_s[:, None]) ** 2 / 3
    usual_mps2 = np.sqrt(_FLOOR_MPS2**2 + shaken_m2_s4 + np.square(causes_mps2).sum(axis=0)[:, None])
    # A sparse IMU can miss the impact itself.
    has_crashed = inertial.has_stopped(t_s) & (np.linalg.norm(step_mps, axis=1) < _RESTING_MPS)
    has_crashed &= np.fmax(last_speed_mps, last_speed_mps[anchor]) > _RESTING_MPS

    steps = np.zeros(len(fixes), STEP)
    steps["measured"] = (
        np.isfinite(seen_mps2[:, 0]) & (2 * lead_s <= _MAX_SPAN_S) & (age_s <= _MAX_MEAN_AGE_S)
    )
    steps["measured"] &= ~inertial.is_upset(start_s, t_s) & ~has_crashed
    steps["judged"] = steps["measured"] & is_trusted[anchor] & is_trusted[anchor[anchor]]
    bias_mps2, spread = _learn_errors(
        np.diff(t_s, prepend=t_s[:1]) * steps["judged"], felt_mps2 - seen_mps2, usual_mps2
    )
    steps["t_s"], steps["anchor"], steps["span_s"], steps["lead_s"] = t_s, anchor, span_s, lead_s
    steps["inputs"] = np.concatenate([step_mps[anchor], felt_mps2 - bias_mps2[anchor]], axis=1)
    steps["seen_mps2"], steps["scale_mps2"] = seen_mps2, usual_mps2 * spread[anchor]
    return steps


@kernel
def _learn_errors(weights_s: Floats, errors_mps2: Floats, usual_mps2: Floats) -> tuple[Floats, Floats]:
    """After each row, the IMU's bias, and by how much this flight's errors exceed the usual ones.

    A row can teach only so much, so that an attack does not hide itself.
    """
    biases_mps2, spreads = np.empty_like(errors_mps2), np.empty_like(errors_mps2)
    for axis in range(3):
        bias_mps2, square = 0.0, _FIRST_SPREAD**2
        for row in range(len(weights_s)):
            if weights_s[row] > 0:
                weight_s, most = min(weights_s[row], 1.0), _MAX_LESSON * np.sqrt(max(square, 1.0))
                error = min(max((errors_mps2[row, axis] - bias_mps2) / usual_mps2[row, axis], -most), most)
                bias_mps2 += error * _FLOOR_MPS2[axis] * weight_s / _BIAS_MEMORY_S
                square += (error**2 - square) * weight_s / _SPREAD_MEMORY_S
            biases_mps2[row, axis], spreads[row, axis] = bias_mps2, np.sqrt(max(square, 1.0))
    return biases_mps2, spreads
