"""Random spoofers and jammers, by family."""

import math
from typing import Any, Literal

from msgspec.structs import replace

from gnsswatch.bench.dice import Dice
from gnsswatch.bench.scenario import Attack, Jammer, Scenario
from gnsswatch.bench.truth import JAMMING_COST_DB, JammingCost, is_like_blockage
from gnsswatch.core.constants import LIGHT_SPEED_MPS

JammerKind = Literal["noise", "tone", "chirp", "pulsed"]

_AXES = ("east", "north", "up")
# Analogues of TEXBAT's pushes: the advantage, whether the time is pushed, and whether the carrier is locked.
_TEXBAT_PUSHES = {
    "ds2": (10.0, True, False),
    "ds3": (1.3, True, True),
    "ds4": (0.4, False, True),
    "ds5": (9.9, True, False),
    "ds6": (0.8, False, True),
}
_FAMILIES_OF_ANY_KIND = ("simplistic", "meaconing", "intermediate", "sophisticated")
# No jammer is drawn between these costs, where the label would hang on the last decibel.
_HARMLESS_DB, _HARMFUL_DB = JAMMING_COST_DB - 2, JAMMING_COST_DB + 1


def attack(dice: Dice, family: str, prns: list[int], start_s: float) -> Attack:
    ramp_s = dice.between(0, 10)
    base = Attack(start_s=start_s, ramp_s=ramp_s, advantage_db=dice.between(0.4, 10))
    match family:
        case "simplistic":
            return _elsewhere(dice, base)
        case "meaconing":
            noise_db = dice.one_of(None, dice.between(-15, -3))
            return replace(base, delay_us=dice.log_between(1.1, 100), noise_db=noise_db)
        case "drowning":
            loud = replace(_elsewhere(dice, base), advantage_db=dice.between(20, 50))
            if dice.chance(0.3):  # a transmitter with a plain crystal
                loud = replace(loud, doppler_offset_hz=dice.signed(0, 3e4))
            return dice.one_of(loud, replace(loud, start_s=0.0, ramp_s=0.0))
        case "intermediate":
            return _pushing(dice, base, frequency_locked=dice.chance(0.3))
        case "subset":
            subset = replace(base, prns=dice.some_of(prns, 3, len(prns) - 1))
            return _pushing(dice, subset, frequency_locked=dice.chance(0.3))
        case "sophisticated":
            matched = replace(base, advantage_db=dice.between(0.4, 2))
            locked = _pushing(dice, matched, frequency_locked=True)
            return (
                locked
                if dice.chance(0.7)
                else replace(locked, frequency_locked=False, phase_deg=dice.signed(0, 30))
            )
        case "ds1":
            return replace(base, ramp_s=0.0, replaces_sky=True, delay_us=dice.signed(0, 0.05))
        case "ds7":
            unseen = replace(base, advantage_db=0.0, constant_amplitude=True, frequency_locked=True)
            return replace(unseen, push_mps=dice.one_of(-1.2, 1.2), push_after_s=dice.between(0, 6))
        case "from-start":
            return _under_way(dice, attack(dice, dice.one_of(*_FAMILIES_OF_ANY_KIND), prns, 0.0))
        case "ending" | "jam-then-spoof":
            any_kind = attack(dice, dice.one_of(*_FAMILIES_OF_ANY_KIND), prns, start_s)
            end_s = start_s + 2 * any_kind.ramp_s + dice.between(5, 20)
            return replace(any_kind, end_s=end_s if family == "ending" else math.inf)
    advantage_db, pushes_time, frequency_locked = _TEXBAT_PUSHES[family]
    pushing = _pushing(dice, replace(base, advantage_db=advantage_db), frequency_locked=frequency_locked)
    return replace(pushing, push="time" if pushes_time else dice.one_of(*_AXES))


def _elsewhere(dice: Dice, base: Attack) -> Attack:
    return replace(
        base,
        offset_enu_m=(dice.signed(1e3, dice.one_of(2e4, 2e6)), dice.signed(1e3, 2e4), 0.0),
        delay_us=dice.between(0, dice.one_of(1e3, 1e10)),
        doppler_offset_hz=dice.signed(0, 1500),
    )


def _pushing(dice: Dice, base: Attack, *, frequency_locked: bool) -> Attack:
    phase_deg = dice.one_of(None, None, dice.between(-180, 180))
    is_coherent = frequency_locked or phase_deg is not None
    return replace(
        base,
        delay_us=dice.one_of(0.0, dice.signed(0, 0.1)),
        doppler_offset_hz=0.0 if is_coherent else dice.one_of(0.0, dice.signed(0, 3)),
        push=dice.one_of("time", dice.one_of(*_AXES)),
        push_mps=dice.signed(1, 20),
        push_after_s=dice.between(0, 6),
        frequency_locked=frequency_locked,
        phase_deg=phase_deg,
    )


def _under_way(dice: Dice, drawn: Attack) -> Attack:
    """On at the first sample, and up to a minute into its push."""
    on = replace(drawn, ramp_s=0.0, push_after_s=0.0)
    if not on.push_mps:
        return on
    ahead_m = on.push_mps * dice.between(0, 60)
    if on.push == "time":
        return replace(on, delay_us=ahead_m / LIGHT_SPEED_MPS * 1e6)
    east_m, north_m, up_m = (ahead_m * (axis == on.push) for axis in _AXES)
    return replace(on, offset_enu_m=(east_m, north_m, up_m))


def harmful_jammer(dice: Dice, scenario: Scenario, kind: JammerKind, spell: dict[str, Any]) -> Jammer:
    """The scenario's front end has to be able to show noise, if that is the kind."""
    meter = JammingCost(scenario)
    while True:
        jammer = _jammer(dice, kind, spell, dice.between(5, 35))
        if meter.cost_db(jammer) >= _HARMFUL_DB:
            return jammer


def harmless_jammer(dice: Dice, scenario: Scenario, spell: dict[str, Any]) -> Jammer:
    """A spur or a little interference; or noise of any power, where that is like blockage."""
    meter = JammingCost(scenario)
    while True:
        jammer = _jammer(
            dice, dice.one_of("noise", "tone", "tone", "chirp", "pulsed"), spell, dice.between(-20, 20)
        )
        if is_like_blockage(scenario.front_end, jammer) or meter.cost_db(jammer) <= _HARMLESS_DB:
            return jammer


def _jammer(dice: Dice, kind: JammerKind, spell: dict[str, Any], over_noise_db: float) -> Jammer:
    return Jammer(
        **spell,
        kind=kind,
        over_noise_db=over_noise_db,
        offset_hz=dice.signed(1e3, 8e5),
        period_us=dice.log_between(8, 100) if kind == "chirp" else dice.log_between(20, 3000),
        sweep_hz=dice.log_between(1e6, 20e6),
        duty=dice.between(0.05, 0.8),
    )
