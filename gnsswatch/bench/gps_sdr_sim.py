"""GPS-SDR-SIM as the generator of the true and the false sky: signals that our simulator did not make."""

import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench import random_attacks, random_scenarios
from gnsswatch.bench.dice import Dice
from gnsswatch.bench.gps_sdr_sim_feeds import program_feeds
from gnsswatch.bench.processes import which
from gnsswatch.bench.scenario import Fade, Jammer, Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.sky import SkyModel
from gnsswatch.bench.truth import JammingCost, truth_of
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource

FAMILIES = random_scenarios.FAMILIES
MAX_RATE_HZ = 5e6

_PROGRAM = "gps-sdr-sim"
_DEFAULT_RATE_HZ = 2.6e6
_HORIZON_LOSS_DB = 11.5  # our law's nearest to the program's own antenna pattern and path loss
_MOST_ECHOED = 4
_BLOCKAGE_GROUPS = 3
_ROUGH_DB = 1.0
_SAME_COST_DB = 0.5


def find_program(path: str | None) -> str:
    """The given program or the one on PATH, as an absolute path. Raises `InputError`."""
    if found := which(path or _PROGRAM) or (path and which(str(Path(path).expanduser().absolute()))):
        return found
    problem = f"{path} is not a program that can be run" if path else f"{_PROGRAM} is not on PATH"
    raise InputError(
        f"{problem}. Build GPS-SDR-SIM from https://github.com/osqzss/gps-sdr-sim, "
        f"and put {_PROGRAM} on PATH or give its path."
    )


def outside_source(scenario: Scenario, program: str) -> IqSource:
    """The scenario, with the program's satellites in our noise and front end."""
    return Simulator(scenario, _PROGRAM, feeds=program_feeds(scenario, program))


def random_outside_scenario(family: str, seed: int) -> Scenario:
    """The draw of `random_scenario`, less what would need many runs of the program, or fast ones."""
    drawn = random_scenarios.random_scenario(family, seed)
    dice = Dice(f"{_PROGRAM} {family}", seed)
    sky = replace(drawn.sky, horizon_loss_db=_HORIZON_LOSS_DB)
    if family != "vehicle" and max(sky.fading_db, sky.antenna_ripple_db) <= _ROUGH_DB:
        sky = replace(sky, fading_db=0.0, antenna_ripple_db=0.0)
    scenario = _slowed(replace(drawn, sky=sky))

    # One echo shared by many satellites would be a spoofer, so each that keeps its echo gets a run.
    most_echoed = _MOST_ECHOED if family == "multipath" else 1
    echoed = dice.some_of(sorted({echo.prn for echo in drawn.echoes}), most_echoed, most_echoed)
    return replace(
        scenario,
        echoes=tuple(echo for echo in drawn.echoes if echo.prn in echoed),
        fades=_shared_fades(drawn),
        jammer=drawn.jammer and _jammer_of_same_verdict(dice, drawn, scenario, drawn.jammer),
    )


def _slowed(scenario: Scenario) -> Scenario:
    front_end = scenario.front_end
    if front_end.sample_rate_hz <= MAX_RATE_HZ:
        return scenario
    share = _DEFAULT_RATE_HZ / front_end.sample_rate_hz
    front_end = replace(
        front_end,
        sample_rate_hz=_DEFAULT_RATE_HZ,
        bandwidth_hz=front_end.bandwidth_hz and max(front_end.bandwidth_hz * share, 1.7e6),
        filter_offset_hz=front_end.filter_offset_hz * share,
    )
    gaps = tuple(replace(gap, samples=math.ceil(round(gap.samples * share, 6))) for gap in scenario.gaps)
    return replace(scenario, front_end=front_end, gaps=gaps)


def _shared_fades(scenario: Scenario) -> tuple[Fade, ...]:
    """The satellites that fare most differently keep their fades, and each other one takes the nearest's."""
    if not scenario.fades:
        return ()
    prns = SkyModel(replace(scenario, attack=None, echoes=())).signals(np.zeros(1)).prns
    spells = list(dict.fromkeys(replace(fade, loss_db=0.0, prns=None) for fade in scenario.fades))
    loss_db = np.zeros((len(prns), len(spells)))
    for fade in scenario.fades:
        spell = spells.index(replace(fade, loss_db=0.0, prns=None))
        loss_db[np.isin(prns, fade.prns or prns), spell] += fade.loss_db
    apart_db = np.linalg.norm(loss_db[:, None] - loss_db, axis=-1)
    leaders = [int(loss_db.sum(axis=1).argmax())]
    while len(leaders) < _BLOCKAGE_GROUPS:
        leaders.append(int(apart_db[leaders].min(axis=0).argmax()))
    nearest = apart_db[leaders].argmin(axis=0)
    return tuple(
        replace(spell, loss_db=float(depth_db), prns=tuple(prns[nearest == group].tolist()))
        for group, leader in enumerate(leaders)
        for spell, depth_db in zip(spells, loss_db[leader], strict=True)
        if depth_db and group in nearest
    )


def _jammer_of_same_verdict(dice: Dice, drawn: Scenario, changed: Scenario, jammer: Jammer) -> Jammer:
    """What a jammer costs depends on the band, so it has to be changed with the rate."""
    if changed.front_end == drawn.front_end:
        return jammer
    if truth_of(drawn).jamming_s is not None:
        spell = {"start_s": jammer.start_s, "ramp_s": jammer.ramp_s, "end_s": jammer.end_s}
        return random_attacks.harmful_jammer(dice, changed, jammer.kind, spell)
    meter, drawn_db = JammingCost(changed), JammingCost(drawn).cost_db(jammer)
    while meter.cost_db(jammer) > max(drawn_db, 0) + _SAME_COST_DB:
        jammer = replace(jammer, over_noise_db=jammer.over_noise_db - 1)
    return jammer
