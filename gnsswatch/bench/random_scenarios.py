"""Seeded random scenarios, for training a detector and for testing it on others."""

import math

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench import random_attacks, random_troubles
from gnsswatch.bench.dice import Dice
from gnsswatch.bench.scenario import Jammer, Motion, Scenario
from gnsswatch.bench.sky import SkyModel
from gnsswatch.bench.truth import is_like_blockage

BENIGN_FAMILIES = (
    "open-sky",
    "multipath",
    "blockage",
    "vehicle",
    "oscillator",
    "front-end-faults",
    "weak-interference",
)
SPOOFING_FAMILIES = (
    "simplistic",
    "intermediate",
    "sophisticated",
    *(f"ds{number}" for number in range(1, 8)),
    "meaconing",
    "subset",
    "jam-then-spoof",
    "drowning",
    "from-start",
    "ending",
)
_JAMMER_KINDS: dict[str, random_attacks.JammerKind] = {
    "tone-jamming": "tone",
    "chirp-jamming": "chirp",
    "pulsed-jamming": "pulsed",
    "noise-jamming": "noise",
}
JAMMING_FAMILIES = tuple(_JAMMER_KINDS)
ATTACK_FAMILIES = SPOOFING_FAMILIES + JAMMING_FAMILIES
FAMILIES = BENIGN_FAMILIES + ATTACK_FAMILIES

DURATION_S = 90.0
"""Of a benign run. An attack run lasts as long as its attack needs."""

_WATCHED_S = 20.0  # after the attack is at its full strength, has begun its push, or has ended
_STATIC_FAMILIES = ("ds1", "ds2", "ds3", "ds4", "ds7")
_MOVING_FAMILIES = ("vehicle", "ds5", "ds6")


def random_scenario(family: str, seed: int, longer_s: float = 0.0) -> Scenario:
    """The same arguments give the same scenario. Its description is the family.

    `longer_s` lengthens a benign run, and the lead-in of an attack.
    """
    dice = Dice(family, seed)
    scenario = replace(_setting(dice, family), duration_s=DURATION_S + longer_s)
    prns = SkyModel(scenario).signals(np.zeros(1)).prns.tolist()
    if family in ATTACK_FAMILIES:
        scenario = _attacked(dice, family, scenario, prns, longer_s)
    return _troubled(dice, family, scenario, prns)


def _has(dice: Dice, family: str, trouble: str) -> bool:
    """Every family has a little of each trouble, so that none of them marks a run as safe."""
    return family == trouble or dice.chance(0.07)


def _setting(dice: Dice, family: str) -> Scenario:
    is_benign = family in BENIGN_FAMILIES
    span_s = DURATION_S if is_benign else 40.0
    is_moving = family in _MOVING_FAMILIES or (family not in _STATIC_FAMILIES and dice.chance(0.25))
    front_end = random_troubles.front_end(dice, has_poor_oscillator=_has(dice, family, "oscillator"))
    if family == "noise-jamming" and is_like_blockage(front_end, Jammer()):
        front_end = replace(front_end, agc=False, bits=8 if front_end.bits == 1 else front_end.bits)
    return Scenario(
        description=family,
        seed=dice.whole(0, 1 << 62),
        start=random_troubles.start(dice, span_s),
        site=random_troubles.site(dice),
        motion=random_troubles.driving(dice, span_s) if is_moving else Motion(),
        sky=random_troubles.sky(
            dice,
            most_cn0_dbhz=54 if is_benign else 51,  # a good antenna must not pass for a spoofer
            is_moving=is_moving,
            is_rough=_has(dice, family, "vehicle"),
        ),
        front_end=front_end,
    )


def _attacked(dice: Dice, family: str, scenario: Scenario, prns: list[int], longer_s: float) -> Scenario:
    start_s = longer_s + (dice.between(18, 60) if dice.chance(0.15) else dice.between(6, 18))
    if family in JAMMING_FAMILIES:
        ramp_s = dice.between(0, 10)
        spell = {"start_s": start_s, "ramp_s": ramp_s, "end_s": start_s + 2 * ramp_s + dice.between(3, 8)}
        jammer = random_attacks.harmful_jammer(dice, scenario, _JAMMER_KINDS[family], spell)
        return replace(scenario, jammer=jammer, duration_s=math.ceil(jammer.end_s + _WATCHED_S))
    if family == "jam-then-spoof":
        kinds = [
            kind
            for kind in _JAMMER_KINDS.values()
            if not is_like_blockage(scenario.front_end, Jammer(kind=kind))
        ]
        spell = {"start_s": start_s, "end_s": start_s + dice.between(3, 12)}
        scenario = replace(
            scenario, jammer=random_attacks.harmful_jammer(dice, scenario, dice.one_of(*kinds), spell)
        )
        start_s = spell["end_s"] + dice.between(-1, 1)
    attack = random_attacks.attack(dice, family, prns, start_s)
    last_s = attack.push_start_s if math.isinf(attack.end_s) else attack.end_s
    return replace(scenario, attack=attack, duration_s=math.ceil(last_s + _WATCHED_S))


def _troubled(dice: Dice, family: str, scenario: Scenario, prns: list[int]) -> Scenario:
    troubles = random_troubles.Troubles(dice, prns, scenario.duration_s)
    is_benign = family in BENIGN_FAMILIES
    # A blockage or a second source of interference would move the moment at which jamming costs 6 dB.
    may_be_blocked = scenario.jammer is None and _has(dice, family, "blockage")
    has_faults = _has(dice, family, "front-end-faults")
    jammer = scenario.jammer
    if jammer is None and _has(dice, family, "weak-interference"):
        spell = dice.one_of({}, troubles.spell(3, 2), troubles.spell(0, 2), {"end_s": dice.between(5, 30)})
        jammer = random_attacks.harmless_jammer(dice, scenario, spell)
        if not is_benign and is_like_blockage(scenario.front_end, jammer) and jammer.over_noise_db > 0:
            jammer = None  # it would hide the attack too
    return replace(
        scenario,
        jammer=jammer,
        echoes=troubles.echoes(share=0.7 if family == "multipath" else dice.one_of(0, 0.15, 0.3)),
        fades=(troubles.blockages() if may_be_blocked else ())
        + (troubles.risings() if _has(dice, family, "open-sky") else ()),
        gain_steps=troubles.gain_steps() if has_faults else (),
        gaps=troubles.gaps(scenario.front_end.sample_rate_hz) if has_faults else (),
    )
