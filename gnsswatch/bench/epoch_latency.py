"""What each epoch costs on one core, stage by stage, when the samples come an epoch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench.scenario import Attack, FrontEnd, Scenario, Sky
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.sky import SkyModel
from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import EPOCH_S, EPOCHS_PER_S
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.core.records import Verdict
from gnsswatch.core.stopwatch import RunningStopwatch, Stage
from gnsswatch.detector.verdict import START_UP_S
from gnsswatch.monitor.pipeline import Pipeline, load_model
from gnsswatch.monitor.warm_up import warm_up

TOTAL = "total"
MOST_LOAD = 0.8
"""Of one core. The rest is for capture and storage."""

_ATTACK_S = 8
_HOURS_IN_ORBIT = 24


@dataclass(frozen=True, kw_only=True)
class Spread:
    p50_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float

    @classmethod
    def of(cls, times_s: Floats) -> "Spread":
        p50, p99, p999, most = (1e3 * np.percentile(times_s, [50, 99, 99.9, 100])).round(4).tolist()
        return cls(p50_ms=p50, p99_ms=p99, p999_ms=p999, max_ms=most)


@dataclass(frozen=True, kw_only=True)
class Spell:
    epochs: int
    stages: dict[str, Spread]
    """By the name of each `Stage`, and `TOTAL`."""
    missed_deadlines: int
    """Epochs that took longer than they last. Later ones wait in the buffer."""
    load: float
    """The share of one core."""

    @classmethod
    def of(cls, times_s: Floats) -> "Spell":
        """From (epoch, stage)."""
        totals_s = times_s.sum(axis=1)
        stages = {stage.name.lower(): Spread.of(times_s[:, stage]) for stage in Stage}
        return cls(
            epochs=len(totals_s),
            stages=stages | {TOTAL: Spread.of(totals_s)},
            missed_deadlines=int((totals_s > EPOCH_S).sum()),
            load=round(float(totals_s.mean()) / EPOCH_S, 4),
        )


@dataclass(frozen=True, kw_only=True)
class Setting:
    sample_rate_hz: float
    channels: int
    opening_ms: float
    """The first seconds of signal in all, with the first search."""
    clean: Spell
    attacked: Spell
    """A repeater doubles every peak, which sets off the costliest searches."""

    @property
    def is_sustained(self) -> bool:
        return max(self.clean.load, self.attacked.load) < MOST_LOAD


class _Timed(NamedTuple):
    stages_s: list[float]
    locked: int
    state: Verdict


def scenario_with(channels: int, rate_hz: float, duration_s: float) -> Scenario:
    """At the first hour with so many satellites in view throughout. The attack follows `duration_s`."""
    scenario = Scenario(
        duration_s=duration_s + _ATTACK_S,
        sky=Sky(satellites=channels, mask_deg=0, strongest_cn0_dbhz=49),
        front_end=FrontEnd(sample_rate_hz=rate_hz),
    )
    for hour in range(_HOURS_IN_ORBIT):
        later = replace(scenario, start=scenario.start + timedelta(hours=hour))
        sky = SkyModel(later)
        if all(len(sky.signals(np.array([t_s])).prns) == channels for t_s in (0.0, later.duration_s)):
            return replace(later, attack=Attack(start_s=duration_s, advantage_db=5, delay_us=7))
    raise InputError(f"--channels {channels}: the simulated sky never has so many satellites in view.")


def measure_setting(channels: int, rate_hz: float, duration_s: float) -> Setting:
    """Raises `ToolError` unless every satellite was tracked and the attack caught."""
    timed = list(_timed_epochs(Simulator(scenario_with(channels, rate_hz, duration_s))))
    began, attacked = START_UP_S * EPOCHS_PER_S, round(duration_s * EPOCHS_PER_S)
    last_clean = timed[attacked - 1]
    if (last_clean.locked, last_clean.state, timed[-1].state) != (
        channels,
        Verdict.AUTHENTIC,
        Verdict.SPOOFING,
    ):
        raise ToolError(
            f"The times at {rate_hz / 1e6:g} Msps mean nothing: {last_clean.locked} of {channels} satellites "
            f"were locked, and the sky was {last_clean.state} before the attack and {timed[-1].state} in it."
        )
    times_s = np.array([epoch.stages_s for epoch in timed])
    return Setting(
        sample_rate_hz=rate_hz,
        channels=channels,
        opening_ms=round(1e3 * float(times_s[:began].sum()), 1),
        clean=Spell.of(times_s[began:attacked]),
        attacked=Spell.of(times_s[attacked:]),
    )


def _timed_epochs(source: Simulator) -> Iterator[_Timed]:
    model, stopwatch, sample_format = load_model(None), RunningStopwatch(), source.sample_format
    warm_up(sample_format, model, threads=1)
    pipeline = Pipeline(source, model, site=Site(), threads=1, stopwatch=stopwatch)
    epoch_samples = sample_format.sample_rate_hz * EPOCH_S
    for block in source.blocks():
        samples = block.reshape(-1, sample_format.datatype.components)
        for raw in np.array_split(samples, max(round(len(samples) / epoch_samples), 1)):
            stopwatch.restart()
            for judged in list(pipeline.feed(raw.reshape(-1))):
                # The first tick comes whole. Its time goes to its first epoch.
                for _ in judged.band:
                    yield _Timed(stopwatch.stages_s, int(judged.band["satellites"][-1]), judged.state)
                    stopwatch.restart()
