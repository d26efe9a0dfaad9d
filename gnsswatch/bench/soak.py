"""Hours of clean sky through `monitor`, as fast as it goes, across the end of a GPS week."""

import math
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from gnsswatch.bench.scenario import FrontEnd, Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.capture.sources import play
from gnsswatch.core.records import EventKind
from gnsswatch.core.samples import Datatype
from gnsswatch.monitor.live import monitor_live
from gnsswatch.monitor.observer import Health, Observer
from gnsswatch.monitor.options import MonitorOptions
from gnsswatch.monitor.report import write_report
from gnsswatch.store.run_folder import OBSERVABLES, Run

_WEEK_END = datetime(2024, 9, 15)
_RTL_SDR = FrontEnd(format=Datatype.CU8, sample_rate_hz=2.048e6, oscillator_ppm=0.8)
_LOOKS = 12


@dataclass(frozen=True, kw_only=True)
class Soak:
    format_version: int = 1
    duration_s: float
    wall_s: float
    verdict: str
    alarms: int
    other_events: int
    judged_fraction: float
    peak_memory_mb: list[float]
    """The process's peak so far, after each twelfth of the run. The simulator is in it."""
    folder_mb: float
    parts: int
    report_s: float
    report_mb: float


class _MemoryWatch(Observer):
    def __init__(self, duration_s: float, say: Callable[[str], None]) -> None:
        self.peaks_mb: list[float] = []
        self._step_s, self._say = duration_s / _LOOKS, say

    def on_health(self, health: Health) -> None:
        while health.t_s >= (len(self.peaks_mb) + 1) * self._step_s - 0.1 and len(self.peaks_mb) < _LOOKS:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            self.peaks_mb.append(round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6, 1))
            self._say(f"{health.t_s / 3600:6.2f} h  {health.state:<10} peak {self.peaks_mb[-1]:.0f} MB")


def soak(duration_s: float, folder: Path, *, thin: bool, say: Callable[[str], None]) -> Soak:
    """The week ends halfway. The true position is given, so the navigation checks run too."""
    start = _WEEK_END - timedelta(seconds=round(duration_s / 2))
    scenario = Scenario(duration_s=duration_s, start=start, front_end=_RTL_SDR)
    memory, began_s = _MemoryWatch(duration_s, say), time.perf_counter()
    summary = monitor_live(
        play(Simulator(scenario), math.inf),
        folder,
        MonitorOptions(thin=thin, report=False),
        position=scenario.site.position,
        observers=[memory],
    )
    ended_s = time.perf_counter()
    report = write_report(folder)
    report_s = time.perf_counter() - ended_s
    kinds = [event.kind for event in Run(folder).events()]
    alarms = kinds.count(EventKind.SPOOFING) + kinds.count(EventKind.JAMMING)
    return Soak(
        duration_s=summary.duration_s,
        wall_s=ended_s - began_s,
        verdict=summary.verdict,
        alarms=alarms,
        other_events=len(kinds) - alarms,
        judged_fraction=summary.judged_fraction,
        peak_memory_mb=memory.peaks_mb,
        folder_mb=sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6,
        parts=len(list((folder / OBSERVABLES).iterdir())),
        report_s=report_s,
        report_mb=report.stat().st_size / 1e6,
    )
