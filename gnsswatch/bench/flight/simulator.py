"""A benign flight's log, with the faults of real ones. The seed settles all of it."""

from dataclasses import replace

import numpy as np

from gnsswatch.bench.dice import Dice
from gnsswatch.bench.flight.paths import STYLES, TruePath, fly, wander
from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.log import FIX_3D, VELOCITY_NAMES, FlightLog, Series, fixes_of, series_of
from gnsswatch.core.arrays import Flags, Floats, Records
from gnsswatch.features.motion import metres_per_degree

DURATION_S = 240.0
GPS_RATES_HZ = (1, 2, 5, 10)

_RANGE_MPS2 = 157.0
_EVERY_GLITCH_S, _EVERY_STEP_S = 300.0, 300.0


def simulate_flight(
    seed: int,
    duration_s: float = DURATION_S,
    *,
    style: str | None = None,
    gps_rate_hz: float | None = None,
    imu_rate_hz: float | None = None,
    crashes: bool | None = None,
    has_faults: bool = True,
) -> FlightLog:
    """What is not given is drawn. Faults are a cold start, glitches, gaps in the log and a crash."""
    dice, rng = Dice("flight", seed), np.random.default_rng([seed, 1])
    style = style or STYLES[seed % len(STYLES)]
    gps_rate_hz = gps_rate_hz or GPS_RATES_HZ[seed // len(STYLES) % len(GPS_RATES_HZ)]
    crashes = has_faults and dice.chance(0.1) if crashes is None else crashes
    path, start_s = fly(style, duration_s, dice, rng, crashes=crashes), dice.between(20, 600)
    fixes = _fixes(path, gps_rate_hz, dice, rng, has_faults=has_faults)
    sensors = _sensors(path, imu_rate_hz or dice.one_of(2, 4, 10, 10, 25, 50, 50, 50), dice, rng)
    gap_s = dice.between(0, duration_s) + np.array([0, dice.log_between(0.3, 15)])
    gap_s *= has_faults and dice.chance(0.3)
    is_gap_shared = dice.chance(0.5)

    def is_kept(t_s: Floats) -> Flags:
        return np.asarray((t_s <= gap_s[0]) | (t_s >= gap_s[1]))

    fixes = fixes[is_kept(fixes["t_s"])] if is_gap_shared else fixes
    fixes["t_s"] += start_s
    return replace(
        FlightLog(name=f"simulated {style} flight {seed}", form="simulated", fixes=fixes),
        **{  # type: ignore[arg-type]
            name: series_of(start_s + t_s[is_kept(t_s)], values[is_kept(t_s)])
            for name, (t_s, values) in sensors.items()
        },
    )


def _at(path: TruePath, t_s: Floats, values: Floats | Flags) -> Floats:
    return np.stack([np.interp(t_s, path.t_s, axis) for axis in values.T], axis=1)


def _sensors(path: TruePath, rate_hz: float, dice: Dice, rng: np.random.Generator) -> dict[str, Series]:
    t_s = np.arange(0.01, path.t_s[-1], 1 / rate_hz)
    turns, running = rotations.unit(_at(path, t_s, path.attitude)), _at(path, t_s, path.is_flying[:, None])
    to_body = rotations.inverse(turns)
    force_mps2 = rotations.rotated(to_body, _at(path, t_s, path.acceleration_mps2) - rotations.GRAVITY_MPS2)
    force_mps2 *= 1 + 0.01 * rng.normal(size=3)
    force_mps2 += dice.log_between(0.03, 0.3) * (rng.normal(size=3) + 0.3 * wander(rng, t_s, 60))
    # A logger keeps single samples, so vibration arrives aliased: as noise, and as a slow beat.
    shake_mps2 = dice.log_between(0.3, 4) * running
    beat = np.sin(np.cumsum(3 * wander(rng, t_s, 3), axis=0) * min(rate_hz, 10) / rate_hz)
    force_mps2 += shake_mps2 * (rng.normal(size=force_mps2.shape) + 0.3 * beat)
    force_mps2 += 0.02 * rng.normal(size=force_mps2.shape) + 0.1 * shake_mps2 * [0, 0, 1]
    turn_rad_s = 2 * rotations.product(to_body, np.gradient(turns, t_s, axis=0))[:, 1:]
    magnetic_gauss = rotations.rotated(
        to_body, np.array([dice.between(0.1, 0.35), 0, dice.between(-0.5, 0.5)])
    )

    attitude_s = np.arange(0.02, path.t_s[-1], 1 / min(max(rate_hz, 4), dice.one_of(10, 25)))
    tilt_rad, yaw_rad = np.radians([dice.log_between(0.2, 2), dice.log_between(1, 15)])
    error_rad = wander(rng, attitude_s, 12) * [tilt_rad, tilt_rad, yaw_rad / 3] + [
        0,
        0,
        rng.normal() * yaw_rad,
    ]
    believed = rotations.product(
        rotations.about(error_rad), rotations.unit(_at(path, attitude_s, path.attitude))
    )
    return {
        "force_mps2": Series(t_s, force_mps2.clip(-_RANGE_MPS2, _RANGE_MPS2)),
        "turn_rad_s": Series(
            t_s, turn_rad_s + (0.002 + 0.02 * shake_mps2) * rng.normal(size=turn_rad_s.shape)
        ),
        "magnetic_gauss": Series(t_s, magnetic_gauss + 0.003 * rng.normal(size=magnetic_gauss.shape)),
        "attitude": Series(attitude_s, believed),
    }


def _fixes(
    path: TruePath, rate_hz: float, dice: Dice, rng: np.random.Generator, *, has_faults: bool
) -> Records:
    t_s = np.arange(dice.between(0, 1 / rate_hz), path.t_s[-1] - 0.4, 1 / rate_hz)
    t_s = t_s[rng.random(len(t_s)) > 0.005 * has_faults]
    count, accuracy_m = len(t_s), dice.log_between(0.4, 3.0)
    converging = 1 + dice.between(3, 30) * np.exp(-t_s / dice.between(3, 10)) * (
        has_faults and dice.chance(0.4)
    )
    slow_m = accuracy_m * converging[:, None] * (0.7 * wander(rng, t_s, 50) + 0.15 * wander(rng, t_s, 8))
    error_m = slow_m + dice.log_between(0.01, 0.25) * converging[:, None] * rng.normal(size=(count, 3))
    # The fix steps as satellites come and go, and multipath throws single ones far off.
    for at_s in rng.uniform(0, t_s[-1], rng.poisson(t_s[-1] / _EVERY_STEP_S)):
        error_m[t_s > at_s] += 0.3 * accuracy_m * rng.normal(size=3)
    for at_s in rng.uniform(0, t_s[-1], rng.poisson(t_s[-1] / _EVERY_GLITCH_S) * has_faults):
        first = t_s.searchsorted(at_s)
        error_m[first : first + dice.whole(1, int(0.7 * rate_hz))] += dice.log_between(1, 40) * rng.normal(
            size=3
        )
    position_m = _at(path, t_s, path.position_m) + error_m * [1, 1, 1.7]
    velocity_mps = _at(path, t_s - dice.between(0, 0.2), path.velocity_mps)
    speed_error_mps = dice.log_between(0.03, 0.2) * converging
    velocity_mps += speed_error_mps[:, None] * (rng.normal(size=(count, 3)) + 0.3 * wander(rng, t_s, 10))

    bank = _at(path, t_s, rotations.tilt_deg(path.attitude)[:, None])[:, 0] / 90
    running, moods = _at(path, t_s, path.is_flying[:, None])[:, 0], wander(rng, t_s, 15, 5).T
    satellites = dice.between(9, 24) * (1 - 0.6 * bank**2).clip(0.3) / converging**0.3 + 0.7 * moods[0]
    lat_deg, lon_deg = dice.between(-65, 65), dice.between(-180, 180)
    lats_deg = lat_deg + position_m[:, 0] / metres_per_degree(np.array(lat_deg))[0]
    east_deg = np.cumsum(np.diff(position_m[:, 1], prepend=0) / metres_per_degree(lats_deg)[:, 1])
    return fixes_of(
        {
            "t_s": t_s
            + dice.between(0.05, 0.3)
            + dice.log_between(0.001, 0.015) * rng.exponential(size=count),
            "fix_type": np.where(converging > 15, 0, FIX_3D),
            "lat_deg": lats_deg.round(7),
            "lon_deg": ((lon_deg + east_deg + 180) % 360 - 180).round(7),
            "height_m": (dice.between(0, 1500) - position_m[:, 2]).round(3),
            **dict(zip(VELOCITY_NAMES, velocity_mps.T, strict=True)),
            "speed_mps": np.hypot(velocity_mps[:, 0], velocity_mps[:, 1]),
            "course_rad": np.arctan2(velocity_mps[:, 1], velocity_mps[:, 0]),
            "satellites": satellites.round(),
            "horizontal_accuracy_m": accuracy_m * converging * np.exp(0.1 * moods[1]),
            "vertical_accuracy_m": 1.7 * accuracy_m * converging * np.exp(0.1 * moods[1]),
            "speed_accuracy_mps": (0.1 + 2 * speed_error_mps) * np.exp(0.15 * moods[2]) + 0.8 * bank**2,
            "noise": (dice.between(80, 115) + 4 * running + 3 * moods[3] + rng.normal(size=count)).round(),
            "jamming_indicator": (dice.between(5, 50) + dice.between(0, 25) * running + 6 * moods[4])
            .clip(0)
            .round(),
        }
    )
