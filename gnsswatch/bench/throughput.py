"""The CPU time of a whole `replay` process, beside GNSS-SDR's on the same file."""

import math
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gnsswatch.bench.gnss_sdr import run_gnss_sdr
from gnsswatch.bench.processes import Finished, run_timed
from gnsswatch.bench.scenario import FrontEnd, Site
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.version import __version__
from gnsswatch.store.run_folder import Run

SATELLITES = 10

_MAX_ERROR_M = 10.0
_WARM_UP_S = 25
_SKY = f"[sky]\nsatellites = {SATELLITES}\nstrongest_cn0_dbhz = 49\nmask_deg = 0\n"


@dataclass(frozen=True, kw_only=True)
class Timing:
    program: str
    cpu_s: float
    wall_s: float
    peak_memory_mb: float
    satellites: int
    horizontal_error_m: float


@dataclass(frozen=True, kw_only=True)
class Throughput:
    format_version: int = 1
    cpu: str
    duration_s: float
    sample_rate_hz: float
    programs: list[Timing]
    cpu_ratio: float | None
    """Ours over GNSS-SDR's."""


def measure_throughput(duration_s: float, gnss_sdr: str | None, say: Callable[[str], None]) -> Throughput:
    """Raises `ToolError` unless each program tracked and fixed, without which its time means nothing."""
    peer = shutil.which(gnss_sdr or "gnss-sdr")
    if gnss_sdr and not peer:
        raise InputError(f"--gnss-sdr {gnss_sdr}: there is no such program.")
    rate_hz, truth = FrontEnd().sample_rate_hz, Site().position
    with tempfile.TemporaryDirectory(prefix="gnsswatch-") as name:
        folder = Path(name)
        say(f"Simulating {duration_s:g} s ({2 * duration_s * rate_hz / 1e6:.0f} MB) in {folder}")
        (folder / "sky.toml").write_text(f"duration_s = {duration_s}\n{_SKY}")
        # In a process of its own: a child's peak memory starts from its parent's.
        _gnsswatch(folder, "simulate", "sky.toml", "--out", "sky")
        say("Running gnsswatch, once to fill the compiler's cache and once timed")
        _gnsswatch(
            folder, "replay", "sky.sigmf-meta", "--no-report", "--out", "warm-up", f"--duration={_WARM_UP_S}"
        )
        ours = _gnsswatch(folder, "replay", "sky.sigmf-meta", "--no-report", "--out", "run")
        summary = Run(folder / "run").summary
        timings = [
            _checked(f"gnsswatch {__version__}", ours, len(summary.satellites), summary.position, truth)
        ]
        if peer:
            say("Running GNSS-SDR")
            theirs = run_gnss_sdr(
                str(Path(peer).absolute()), folder / "sky.sigmf-data", rate_hz, summary.satellites
            )
            timings.append(_checked(theirs.name, theirs.process, theirs.satellites, theirs.position, truth))
    return Throughput(
        cpu=_cpu_name(),
        duration_s=duration_s,
        sample_rate_hz=rate_hz,
        programs=timings,
        cpu_ratio=timings[0].cpu_s / timings[1].cpu_s if peer else None,
    )


def _gnsswatch(folder: Path, *arguments: str) -> Finished:
    process = run_timed([sys.executable, "-m", "gnsswatch", *arguments], folder)
    if process.status:
        raise ToolError(f"gnsswatch {arguments[0]} ended with status {process.status}: {process.last_words}")
    return process


def _checked(
    program: str, process: Finished, satellites: int, fix: Position | None, truth: Position
) -> Timing:
    if fix is None:
        raise ToolError(
            f"{program} gave no fix, so its time means nothing. It ended with: {process.last_words}"
        )
    error_m = math.hypot(*truth.offset_enu_m(fix)[:2])
    if error_m > _MAX_ERROR_M or satellites < SATELLITES - 1:
        raise ToolError(
            f"{program} fixed {error_m:.0f} m off on {satellites} satellites, so its time means nothing."
        )
    return Timing(
        program=program,
        cpu_s=process.cpu_s,
        wall_s=process.wall_s,
        peak_memory_mb=process.peak_memory_mb,
        satellites=satellites,
        horizontal_error_m=error_m,
    )


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    model = (
        re.search(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    )
    return f"{model[1] if model else platform.processor()} ({platform.machine()})".strip()
