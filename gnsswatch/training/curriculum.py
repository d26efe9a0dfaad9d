"""The scenarios that the shipped model and the baselines learn from."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gnsswatch.bench.dice import Dice
from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, FAMILIES, JAMMING_FAMILIES, random_scenario
from gnsswatch.bench.scenario import Scenario

_ROUNDS = 16
_SEEDS_PER_ROUND = (
    dict.fromkeys(FAMILIES, 2)
    | dict.fromkeys(JAMMING_FAMILIES, 1)
    | dict.fromkeys(BENIGN_FAMILIES, 3)
    | {"multipath": 4, "blockage": 7, "vehicle": 6, "subset": 12, "ds7": 5, "ds1": 4, "from-start": 4}
)
# A high sample rate costs much and teaches little more, so most such runs are left out.
_NARROW_HZ, _WIDE_HZ = 2.6e6, 5.5e6
_FIRST_VIGIL_SEED = 50_000
_FIRST_UNSEEN_SEED = 90_000  # the tests and the bench draw from here on
_VIGIL_ATTACKS = ("intermediate", "sophisticated", "subset", "ending", "meaconing", "ds1", "ds6", "ds7")


class Run(NamedTuple):
    family: str
    seed: int
    most_s: float = math.inf
    longer_s: float = 0.0
    has_good_antenna: bool = False

    def scenario(self) -> Scenario:
        drawn = random_scenario(self.family, self.seed, self.longer_s)
        if self.has_good_antenna:
            dice = Dice("antenna", self.seed)
            levels = {"strongest_cn0_dbhz": dice.between(53, 58), "horizon_loss_db": dice.between(12, 26)}
            drawn = replace(drawn, sky=replace(drawn.sky, **levels))
        return replace(drawn, duration_s=min(drawn.duration_s, self.most_s))


class _Drill(NamedTuple):
    """More runs of a kind that is both rare and hard to judge."""

    family: str
    runs: int
    is_hard: Callable[[Scenario], object]
    most_s: float = math.inf
    first_seed: int = 10_000
    has_good_antenna: bool = False


def _shades_strong_satellites(run: Scenario) -> bool:
    """Their codes were noise to the others, which therefore rise together."""
    shaded = Counter(fade.start_s for fade in run.fades if fade.loss_db > 8 and 4 < fade.start_s < 35)
    return run.sky.strongest_cn0_dbhz > 50 and any(2 < count < 7 for count in shaded.values())


def _is_shaded_at_onset(run: Scenario) -> bool:
    onset_s = run.attack.start_s if run.attack else math.nan
    return sum(fade.start_s < onset_s < fade.end_s + 3 and fade.loss_db < 20 for fade in run.fades) > 2


# A roof antenna's highest satellites are stronger than any that the bench draws, and its lowest are not.
_GOOD_ANTENNA_RUNS = {"open-sky": 40, "multipath": 15, "blockage": 15, "intermediate": 10, "from-start": 15}
_DRILLS = (
    _Drill("subset", 200, lambda run: run.attack and len(run.attack.prns or ()) <= 5),
    _Drill("ds1", 50, lambda run: run.attack and run.attack.advantage_db < 2),
    _Drill("blockage", 300, lambda run: sum(fade.starts_on for fade in run.fades) > 2, most_s=42),
    _Drill("blockage", 60, _shades_strong_satellites, most_s=45, first_seed=20_000),
    _Drill("oscillator", 50, lambda run: run.front_end.tuner_drift_hz_s, most_s=50),
    _Drill("multipath", 90, lambda run: len(run.echoes) > 9),
    _Drill("front-end-faults", 30, lambda run: any(gap.samples > 40_000 for gap in run.gaps)),
    _Drill("meaconing", 40, lambda run: run.attack and run.attack.delay_us < 4),
    _Drill("simplistic", 30, lambda run: run.attack and run.attack.advantage_db < 3),
    _Drill("ds7", 30, lambda run: run.sky.strongest_cn0_dbhz < 46),
    _Drill("sophisticated", 40, lambda run: run.sky.fading_db > 0.3),
    _Drill("tone-jamming", 30, lambda run: True),
    _Drill("ds1", 30, _is_shaded_at_onset, first_seed=30_000),
    _Drill(
        "multipath",
        50,
        lambda run: len(run.echoes) > 9 and run.sky.strongest_cn0_dbhz > 48,
        first_seed=30_000,
    ),
    *(
        _Drill(family, runs, lambda run: run.jammer is None, 40, 40_000, has_good_antenna=True)
        for family, runs in _GOOD_ANTENNA_RUNS.items()
    ),
)


def plain_runs() -> Iterator[Run]:
    for family, count in _SEEDS_PER_ROUND.items():
        for run in (Run(family, seed) for seed in range(_ROUNDS * count)):
            rate_hz = run.scenario().front_end.sample_rate_hz
            if run.seed % (1 if rate_hz <= _NARROW_HZ else 3 if rate_hz <= _WIDE_HZ else 5) == 0:
                yield run


def drill_runs() -> Iterator[Run]:
    for drill in _DRILLS:
        first = Run(drill.family, drill.first_seed, drill.most_s, has_good_antenna=drill.has_good_antenna)
        runs = (first._replace(seed=seed) for seed in range(drill.first_seed, _FIRST_VIGIL_SEED))
        yield from _first_narrow(runs, drill.runs, drill.is_hard)


def vigil_runs() -> Iterator[Run]:
    """Long runs, in which the baselines are mature and the satellites have moved."""
    for families, runs, longer_s in ((BENIGN_FAMILIES, 2, 800.0), (_VIGIL_ATTACKS, 3, 200.0)):
        for family in families:
            drawn = (
                Run(family, seed, longer_s=longer_s) for seed in range(_FIRST_VIGIL_SEED, _FIRST_UNSEEN_SEED)
            )
            yield from _first_narrow(drawn, runs, _can_last)


def all_runs() -> list[Run]:
    return [*plain_runs(), *drill_runs(), *vigil_runs()]


def _first_narrow(runs: Iterator[Run], count: int, suits: Callable[[Scenario], object]) -> Iterator[Run]:
    def is_wanted(run: Run) -> object:
        drawn = run.scenario()
        return drawn.front_end.sample_rate_hz <= _NARROW_HZ and suits(drawn)

    return itertools.islice(filter(is_wanted, runs), count)


def _can_last(run: Scenario) -> bool:
    """No tuner drifts from its sample clock for so long."""
    return abs(run.front_end.tuner_drift_hz_s) < 2
