"""The CPU time of a whole `replay` process, beside GNSS-SDR's and PocketSDR's on the same samples."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from gnsswatch.bench.gnss_sdr import run_gnss_sdr
from gnsswatch.bench.measuring import (
    SATELLITES,
    SKY_DATA,
    SKY_META,
    Say,
    cpu_name,
    scratch_folder,
    simulate_sky,
)
from gnsswatch.bench.pocket_sdr import at_fastest_pace, run_pocket_trk
from gnsswatch.bench.processes import Finished, pinned, run_gnsswatch
from gnsswatch.bench.receiver_run import ReceiverRun
from gnsswatch.bench.scenario import FrontEnd, Site
from gnsswatch.core.cores import pinnable_cores
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.core.samples import Datatype
from gnsswatch.core.version import __version__
from gnsswatch.store.run_folder import Run

# Neither peer reads unsigned samples.
_PEER_FORMATS = {Datatype.CI8: Datatype.CI8, Datatype.CU8: Datatype.CI8, Datatype.CI16_LE: Datatype.CI16_LE}
_WARM_UP_S = 25
_START_UP_S = 1
_UNDECIDED = 4
_TRUTH = Site().position


@dataclass(frozen=True, kw_only=True)
class Timing:
    program: str
    format: Datatype
    """In which it was given the samples."""
    cpu_s: float
    wall_s: float
    times_real_time: float
    pace: float | None
    """PocketSDR's `-tscale`."""
    peak_memory_mb: float
    satellites: int
    horizontal_error_m: float


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """By the wall clock, with start-up set aside."""

    one_core_times_real_time: float
    two_cores_times_real_time: float
    speed_up: float


@dataclass(frozen=True, kw_only=True)
class Throughput:
    format_version: int = 1
    cpu: str
    duration_s: float
    sample_rate_hz: float
    format: Datatype
    programs: list[Timing]
    """Ours comes first."""
    cpu_ratio: float | None
    """Ours over GNSS-SDR's."""
    pocket_sdr_cpu_ratio: float | None
    scaling: Scaling | None


def measure_throughput(
    duration_s: float,
    datatype: Datatype,
    rate_hz: float,
    *,
    gnss_sdr: str | None,
    pocket_trk: str | None,
    scaling_runs: int,
    say: Say,
) -> Throughput:
    """Raises `ToolError` unless each program tracked and fixed, without which its time means nothing."""
    if (peer_format := _PEER_FORMATS.get(datatype)) is None:
        raise InputError(f"--format {datatype} cannot be compared. Use one of {', '.join(_PEER_FORMATS)}.")
    front_end = FrontEnd(format=datatype, sample_rate_hz=rate_hz)
    converts = peer_format is not datatype and bool(gnss_sdr or pocket_trk)
    size_mb = duration_s * rate_hz * datatype.sample_bytes * (1 + converts) / 1e6
    with scratch_folder() as folder:
        if size_mb > shutil.disk_usage(folder).free / 1e6:
            raise InputError(
                f"{folder.parent} has no room for {size_mb:.0f} MB. Lower --duration, or set TMPDIR."
            )
        say(f"Simulating {duration_s:g} s ({size_mb:.0f} MB) in {folder}")
        simulate_sky(folder, duration_s, front_end)
        say("Running gnsswatch, once to fill the compiler's cache and once timed")
        _replay(folder, _WARM_UP_S)
        process, summary = _replay(folder, duration_s), Run(folder / "run").summary
        prns = summary.satellites
        run = ReceiverRun(
            name=f"gnsswatch {__version__}", process=process, satellites=len(prns), position=summary.position
        )
        ours = _checked(run, datatype, duration_s)

        samples = _made_signed(folder / SKY_DATA) if converts else folder / SKY_DATA
        gnss_sdr_timing = pocket_timing = scaling = None
        if gnss_sdr:
            say("Running GNSS-SDR")
            run = run_gnss_sdr(gnss_sdr, samples, rate_hz, prns, peer_format)
            gnss_sdr_timing = _checked(run, peer_format, duration_s)
        if pocket_trk:

            def run_at(pace: float) -> ReceiverRun:
                say(f"Running PocketSDR at {pace:g} times real time")
                return run_pocket_trk(pocket_trk, samples, rate_hz, prns, peer_format, pace)

            run = at_fastest_pace(run_at, lambda tried: not tried.shortfall(_TRUTH, SATELLITES))
            pocket_timing = _checked(run, peer_format, duration_s)
        if scaling_runs and len(pinnable_cores()) >= 2:
            say("Running gnsswatch on one core and on two")
            scaling = _scaling(folder, duration_s, scaling_runs)
    return Throughput(
        cpu=cpu_name(),
        duration_s=duration_s,
        sample_rate_hz=rate_hz,
        format=datatype,
        programs=[timing for timing in (ours, gnss_sdr_timing, pocket_timing) if timing],
        cpu_ratio=ours.cpu_s / gnss_sdr_timing.cpu_s if gnss_sdr_timing else None,
        pocket_sdr_cpu_ratio=ours.cpu_s / pocket_timing.cpu_s if pocket_timing else None,
        scaling=scaling,
    )


def _replay(folder: Path, duration_s: float) -> Finished:
    shutil.rmtree(folder / "run", ignore_errors=True)
    arguments = ("replay", SKY_META, "--no-report", "--out", "run", f"--duration={duration_s}")
    return run_gnsswatch(folder, *arguments, statuses=(0, _UNDECIDED) if duration_s <= _START_UP_S else (0,))


def _made_signed(unsigned: Path) -> Path:
    """A copy of a `cu8` file as `ci8`."""
    path, less_128 = unsigned.with_suffix(".ci8"), bytes(value ^ 0x80 for value in range(256))
    with unsigned.open("rb") as source, path.open("wb") as copy:
        while block := source.read(1 << 20):
            copy.write(block.translate(less_128))
    return path


def _scaling(folder: Path, duration_s: float, runs: int) -> Scaling:
    """Start-up is what a replay of the first second takes. The fastest of each kind of run counts."""
    wall_s = {(cores, length_s): math.inf for cores in (1, 2) for length_s in (_START_UP_S, duration_s)}
    for cores, length_s in [*wall_s] * runs:
        with pinned(cores):
            wall_s[cores, length_s] = min(wall_s[cores, length_s], _replay(folder, length_s).wall_s)
    one, two = (
        (duration_s - _START_UP_S) / (wall_s[cores, duration_s] - wall_s[cores, _START_UP_S])
        for cores in (1, 2)
    )
    if min(one, two) <= 0:
        raise ToolError("Start-up varied by more than the whole replay takes. Raise --duration.")
    return Scaling(one_core_times_real_time=one, two_cores_times_real_time=two, speed_up=two / one)


def _checked(run: ReceiverRun, datatype: Datatype, duration_s: float) -> Timing:
    if shortfall := run.shortfall(_TRUTH, SATELLITES):
        raise ToolError(shortfall)
    return Timing(
        program=run.name,
        format=datatype,
        cpu_s=run.process.cpu_s,
        wall_s=run.process.wall_s,
        times_real_time=duration_s / run.process.wall_s,
        pace=run.pace,
        peak_memory_mb=run.process.peak_memory_mb,
        satellites=run.satellites,
        horizontal_error_m=run.horizontal_error_m(_TRUTH),
    )
