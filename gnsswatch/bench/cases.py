"""The simulated runs of the attack bench."""

import difflib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gnsswatch.bench import gps_sdr_sim
from gnsswatch.bench.outcome import Push, Subject
from gnsswatch.bench.random_scenarios import ATTACK_FAMILIES, FAMILIES, random_scenario
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.truth import attack_labels, push_error_m, truth_of
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource

DEFAULT_BENIGN_HOURS = 0.5

_UNALIGNED_FROM_DB = 1.0


@dataclass(frozen=True, kw_only=True)
class Generator:
    name: str
    families: tuple[str, ...]
    scenario: Callable[[str, int], Scenario]
    source: Callable[[Scenario], IqSource | EpochSource]


BUILT_IN = Generator(name="built-in", families=FAMILIES, scenario=random_scenario, source=Simulator)


def outside_generator(program_path: str | None) -> Generator:
    """GPS-SDR-SIM, by default from PATH. Raises `InputError` if it is missing."""
    return Generator(
        name="gps-sdr-sim",
        families=gps_sdr_sim.FAMILIES,
        scenario=gps_sdr_sim.random_outside_scenario,
        source=functools.partial(gps_sdr_sim.outside_source, program=gps_sdr_sim.find_program(program_path)),
    )


@dataclass(frozen=True)
class SimulatedCase:
    family: str
    seed: int
    generator: Generator = BUILT_IN
    is_simulated = True

    @property
    def name(self) -> str:
        return f"seed {self.seed}"

    @property
    def key(self) -> str:
        return f"{self.family}-{self.seed}"

    def scenario(self) -> Scenario:
        return self.generator.scenario(self.family, self.seed)

    def subject(self) -> Subject:
        scenario = self.scenario()
        truth, attack = truth_of(scenario), scenario.attack
        spell = attack or scenario.jammer
        fading_s = spell.end_s - spell.ramp_s if spell else math.inf
        push: Push = "time" if attack and attack.push == "time" else "position"
        is_unaligned = attack is not None and not attack.is_aligned
        if attack and self.family != "meaconing":
            is_unaligned &= attack.advantage_db >= _UNALIGNED_FROM_DB
        return Subject(
            source=self.generator.source(scenario),
            truth=truth,
            labels=functools.partial(attack_labels, scenario),
            is_unaligned=is_unaligned,
            fading_s=fading_s - scenario.lost_before_s(fading_s) if fading_s < math.inf else None,
            push=push if truth.is_push else None,
            push_error_m=functools.partial(push_error_m, scenario) if truth.is_push else None,
        )


def simulated_cases(
    generator: Generator, families: Sequence[str], runs: int, benign_hours: float | None, first_seed: int
) -> list[SimulatedCase]:
    """No families means all. Benign hours are spread over the benign families named, or else over all."""
    for family in families:
        if family not in generator.families:
            guess = "".join(
                f" Is it {one}?" for one in difflib.get_close_matches(family, generator.families, 1)
            )
            raise InputError(
                f"Unknown family {family!r}.{guess} "
                f"The {generator.name} generator has {', '.join(generator.families)}."
            )
    chosen = [family for family in generator.families if family in (families or generator.families)]
    attacks = [family for family in chosen if family in ATTACK_FAMILIES]
    benign = [family for family in chosen if family not in attacks]
    if benign_hours is None:
        benign_hours = DEFAULT_BENIGN_HOURS if benign else 0.0
    benign = benign or [family for family in generator.families if family not in ATTACK_FAMILIES]
    round_s = sum(generator.scenario(family, first_seed).duration_s for family in benign)
    counts = dict.fromkeys(attacks, runs) | dict.fromkeys(benign, math.ceil(benign_hours * 3600 / round_s))
    cases = [
        SimulatedCase(family, first_seed + number, generator)
        for family, count in counts.items()
        for number in range(count)
    ]
    if not cases:
        raise InputError("There is nothing to run. Raise --runs or --benign-hours.")
    return cases
