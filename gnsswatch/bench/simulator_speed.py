"""Our simulator against GPS-SDR-SIM: whole processes that make the same sky and throw the samples away."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.geometry import viewpoints
from gnsswatch.bench.gps_sdr_sim_run import Run
from gnsswatch.bench.measuring import Comparison, Say, cpu_name, scratch_folder, write_sky
from gnsswatch.bench.motion_file import ROWS_PER_S
from gnsswatch.bench.processes import run_python, run_timed
from gnsswatch.bench.rinex_writer import rinex_text
from gnsswatch.bench.scenario import FrontEnd, Scenario, load_scenario
from gnsswatch.core.errors import ToolError

_SIMULATE = "import sys, gnsswatch as g\nfor _ in g.Simulator(g.load_scenario(sys.argv[1])).blocks(): pass"
_WARM_UP_S = 0.1
_CHANNEL = re.compile(r"^(\d\d)(?: +-?\d+\.\d){4}$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class SimulatorSpeed:
    format_version: int = 1
    cpu: str
    duration_s: float
    sample_rate_hz: float
    comparisons: list[Comparison]


def measure_simulator(duration_s: int, rate_hz: float, program: str, say: Say) -> SimulatorSpeed:
    """Raises `ToolError` unless the program made the same satellites."""
    # The program works in whole samples every 0.1 s.
    front_end = FrontEnd(sample_rate_hz=round(rate_hz / ROWS_PER_S) * ROWS_PER_S)
    with scratch_folder() as folder:
        say("Running the simulator, once to fill the compiler's cache and once timed")
        for length_s in (_WARM_UP_S, duration_s):
            sky = write_sky(folder, length_s, front_end)
            ours = run_python(folder, "The simulator", "-c", _SIMULATE, sky.name)
        say("Running GPS-SDR-SIM")
        theirs_s = _program_cpu_s(program, load_scenario(sky), folder)
    return SimulatorSpeed(
        cpu=cpu_name(),
        duration_s=duration_s,
        sample_rate_hz=front_end.sample_rate_hz,
        comparisons=[Comparison.of(f"{duration_s} s at {rate_hz / 1e6:g} Msps", ours.cpu_s, theirs_s)],
    )


def _program_cpu_s(program: str, scenario: Scenario, folder: Path) -> float:
    broadcast = Broadcast(scenario.sky.nav)
    view, _ = viewpoints(scenario, broadcast)
    prns = view.paths(np.zeros(1)).prns.tolist()
    run = Run(
        program=program,
        rinex=rinex_text(broadcast, prns, view.start_gps_s, view.start_gps_s + scenario.duration_s),
        start_gps_s=view.start_gps_s,
        rate_hz=round(scenario.front_end.sample_rate_hz),
        rows=round(scenario.duration_s * ROWS_PER_S) + 1,
        antenna=view.site,
    )
    process = run_timed(run.prepared_command(folder, bits=8, out=os.devnull), folder)
    if process.status or set(map(int, _CHANNEL.findall(process.output))) != set(prns):
        raise ToolError(
            f"{program} did not make the same satellites, so its time means nothing. "
            f"It ended with status {process.status}: {process.last_words}"
        )
    return process.cpu_s
