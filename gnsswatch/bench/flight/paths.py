"""How a simulated drone truly moves: on the ground, taking off, flying, and landing or crashing."""

from typing import NamedTuple

import numpy as np

from gnsswatch.bench.dice import Dice
from gnsswatch.capture.flight import rotations
from gnsswatch.core.arrays import Flags, Floats

RATE_HZ = 50
STYLES = ("hover", "mission", "hard", "fixed-wing")


class _Style(NamedTuple):
    top_speed_mps: tuple[float, float]
    leg_s: tuple[float, float]
    climb_mps: float
    top_mps2: float


_MULTIROTORS = {
    "hover": _Style((0.2, 1.5), (4, 20), 0.5, 1.5),
    "mission": _Style((4, 16), (8, 30), 2.5, 3.5),
    "hard": _Style((10, 28), (1.5, 6), 6.0, 13.0),
}
_RAMP_S = 14.0


class TruePath(NamedTuple):
    """Sampled at `RATE_HZ`."""

    t_s: Floats
    position_m: Floats
    velocity_mps: Floats
    acceleration_mps2: Floats
    attitude: Floats
    is_flying: Flags


def smoothed(values: Floats, width_s: float) -> Floats:
    """Shaped (time, axis)."""
    half = max(round(width_s * RATE_HZ / 2), 1)
    window = np.hanning(2 * half + 3)[1:-1]
    padded = np.pad(values, ((half, half), (0, 0)), "edge")
    return np.stack([np.convolve(axis, window / window.sum(), "valid") for axis in padded.T], axis=1)


def wander(rng: np.random.Generator, t_s: Floats, memory_s: float, axes: int = 3) -> Floats:
    """Smooth noise of about unit size, shaped (time, axis)."""
    place = (t_s - t_s[0]) / memory_s
    knots, rows = rng.normal(size=(int(place[-1]) + 2, axes)), place.astype(np.int64)
    share = (0.5 - 0.5 * np.cos(np.pi * (place - rows)))[:, None]
    return np.asarray(knots[rows] + share * (knots[rows + 1] - knots[rows]))


def fly(style: str, duration_s: float, dice: Dice, rng: np.random.Generator, *, crashes: bool) -> TruePath:
    t_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    up_s, down_s = (min(dice.between(5, 25), duration_s / 6) for _ in range(2))
    down_s = duration_s - down_s
    aloft = np.minimum(t_s - up_s, np.inf if crashes else down_s - t_s).clip(0, _RAMP_S)[:, None] / _RAMP_S
    is_winged = style == "fixed-wing"
    wanted_mps = _circuit_mps(t_s, dice, rng) if is_winged else _legs_mps(t_s, _MULTIROTORS[style], dice)
    velocity_mps = (wanted_mps + dice.between(0.03, 0.4) * wander(rng, t_s, 1.5)) * np.sin(
        np.pi / 2 * aloft
    ) ** 2
    velocity_mps[:, 2:] -= 3 * np.sin(np.pi * aloft) ** 2 * np.where(t_s < duration_s / 2, 1, -1)[:, None]
    if crashes:
        velocity_mps[:, 2] += 6 * (t_s - down_s + 2).clip(0)
    acceleration_mps2 = np.gradient(velocity_mps, t_s, axis=0)
    attitude = _attitude(t_s, velocity_mps, acceleration_mps2, aloft, dice, rng, is_winged=is_winged)
    if crashes:
        velocity_mps *= (1 - (t_s - down_s) / dice.between(0.04, 0.3)).clip(0, 1)[:, None]
        acceleration_mps2 = np.gradient(velocity_mps, t_s, axis=0)
        tumble_rad = rng.normal(size=3) * dice.one_of(0.1, 1, 3) * ((t_s - down_s) / 0.5).clip(0, 1)[:, None]
        resting = attitude[np.minimum(np.arange(len(t_s)), int(down_s * RATE_HZ))]
        attitude = rotations.product(rotations.about(tumble_rad), resting)
    position_m = (np.cumsum(velocity_mps, axis=0) - velocity_mps / 2) / RATE_HZ
    return TruePath(
        t_s, position_m, velocity_mps, acceleration_mps2, attitude, (t_s > up_s - 2) & (t_s < down_s + 0.5)
    )


def _legs_mps(t_s: Floats, style: _Style, dice: Dice) -> Floats:
    top_mps, ends_s, legs_mps = dice.between(*style.top_speed_mps), [0.0], []
    while ends_s[-1] <= t_s[-1]:
        ends_s.append(ends_s[-1] + dice.between(*style.leg_s))
        speed_mps, course_rad = top_mps * dice.one_of(0, 0.5, 1, 1), dice.between(0, 2 * np.pi)
        climb_mps = style.climb_mps * dice.one_of(0, 0, dice.between(-1, 1))
        legs_mps.append([speed_mps * np.cos(course_rad), speed_mps * np.sin(course_rad), climb_mps])
    wanted_mps = np.array(legs_mps)[np.searchsorted(ends_s, t_s, side="right") - 1]
    return smoothed(wanted_mps, max(3.5 * top_mps / style.top_mps2, 1.0))


def _circuit_mps(t_s: Floats, dice: Dice, rng: np.random.Generator) -> Floats:
    airspeed_mps, urge = dice.between(14, 34), wander(rng, t_s, dice.between(4, 12), 2)
    turn_mps2 = (dice.between(3, 9) * np.sign(urge[:, 0]) * urge[:, 0] ** 2).clip(-12, 12)
    course_rad = dice.between(0, 2 * np.pi) + np.cumsum(turn_mps2) / airspeed_mps / RATE_HZ
    through_air_mps = airspeed_mps * np.stack(
        [np.cos(course_rad), np.sin(course_rad), urge[:, 1] / 12], axis=1
    )
    return np.asarray(through_air_mps + rng.normal(size=3) * [2, 2, 0])


def _attitude(
    t_s: Floats,
    velocity_mps: Floats,
    acceleration_mps2: Floats,
    aloft: Floats,
    dice: Dice,
    rng: np.random.Generator,
    *,
    is_winged: bool,
) -> Floats:
    """Thrust or lift points up from the airframe, and a multirotor also leans into its drag."""
    drag_mps2 = 0 if is_winged else dice.between(0.1, 0.3) * (velocity_mps + rng.normal(size=3) * 3 * aloft)
    down = rotations.GRAVITY_MPS2 - acceleration_mps2 - drag_mps2
    level_mps2 = np.hypot(down[:, 0], down[:, 1]).clip(1e-9)
    lean_rad = np.arctan2(level_mps2, down[:, 2].clip(2)) / level_mps2
    lean = rotations.about(np.stack([-down[:, 1], down[:, 0], 0 * t_s], axis=1) * lean_rad[:, None])
    turned_rad = np.cumsum(aloft * wander(rng, t_s, 5.0, 1), axis=0) * dice.between(0, 0.6) / RATE_HZ
    return rotations.product(lean, rotations.about((dice.between(0, 2 * np.pi) + turned_rad) * [0, 0, 1]))
