"""`bench latency`'s whole result: the machine, each setting's epochs, start-up, and a live `monitor`."""

import dataclasses
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from gnsswatch.bench.epoch_latency import Setting, measure_setting, scenario_with
from gnsswatch.bench.live_latency import measure_live
from gnsswatch.bench.measuring import Say, cpu_name, scratch_folder
from gnsswatch.bench.processes import run_python
from gnsswatch.core.cores import usable_cores
from gnsswatch.core.lanes import CPU_FEATURES, LANES
from gnsswatch.core.version import __version__
from gnsswatch.store.files import read_versioned

FORMAT_VERSION = 1

_VECTOR_INSTRUCTIONS = ("sse4.2", "avx", "avx2", "fma", "avx512f", "neon", "sve", "sve2")
_WARM_UP = (
    "from gnsswatch.bench.scenario import FrontEnd; from gnsswatch.monitor import pipeline, warm_up;"
    "warm_up.warm_up(FrontEnd().sample_format, pipeline.load_model(None), threads=1)"
)


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpu: str
    cores: int
    vector_instructions: list[str]
    lanes: int
    versions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Latency:
    """None is what was not measured. The fields from `epochs` to `alarm_ms` are those of `LiveLatency`."""

    format_version: int = FORMAT_VERSION
    duration_s: float
    sample_rate_hz: float
    epochs: int | None = None
    median_ms: float | None = None
    p99_ms: float | None = None
    worst_ms: float | None = None
    alarm_ms: float | None = None
    machine: Machine | None = None
    start_up_s: float | None = None
    """A new process, until its kernels are loaded."""
    compilation_s: float | None = None
    """What an empty cache adds to that."""
    settings: list[Setting] = field(default_factory=list)


def read_latency(path: Path) -> Latency:
    return read_versioned(path, Latency, FORMAT_VERSION)


def measure_latency(
    duration_s: float,
    rates_hz: Sequence[float],
    channel_counts: Sequence[int],
    *,
    stages_only: bool,
    say: Say,
) -> Latency:
    """Rates rise until none of the channel counts is sustained. The live run is at the lowest."""
    rates_hz, channel_counts = sorted(set(rates_hz)), sorted(set(channel_counts))
    for rate_hz in rates_hz:
        scenario_with(channel_counts[-1], rate_hz, duration_s)  # so that a refusal comes at once
    settings: list[Setting] = []
    for rate_hz in rates_hz:
        say(f"Timing epochs at {rate_hz / 1e6:g} Msps")
        settings += [measure_setting(channels, rate_hz, duration_s) for channels in channel_counts]
        if not any(setting.is_sustained for setting in settings[-len(channel_counts) :]):
            break
    result = Latency(duration_s=duration_s, sample_rate_hz=rates_hz[0], machine=_machine(), settings=settings)
    if stages_only:
        return result
    say("Timing compilation and start-up")
    with scratch_folder() as folder:
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
        cold_s, warm_s = (
            run_python(folder, "Start-up", "-c", _WARM_UP, env=empty_cache).wall_s for _ in "12"
        )
    result = dataclasses.replace(result, start_up_s=round(warm_s, 2), compilation_s=round(cold_s - warm_s, 1))
    if not settings[0].is_sustained:
        return result
    say(f"Timing a live monitor for {duration_s:g} s")
    return dataclasses.replace(result, **dataclasses.asdict(measure_live(duration_s, rates_hz[0])))


def _machine() -> Machine:
    versions = {name: version(name) for name in ("numba", "llvmlite", "numpy")}
    return Machine(
        cpu=cpu_name(),
        cores=usable_cores(),
        vector_instructions=[name for name in _VECTOR_INSTRUCTIONS if f"+{name}" in CPU_FEATURES],
        lanes=LANES,
        versions={"gnsswatch": __version__, "python": platform.python_version(), **versions},
    )
