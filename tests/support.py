"""Helpers that many tests share."""

import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from gnsswatch import Scenario, Simulator, watch
from gnsswatch.bench.sky import SkyModel
from gnsswatch.capture.rinex import RECORD_LINES
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import gps_calendar
from gnsswatch.core.samples import SampleFormat
from gnsswatch.monitor.block import observable_columns, receiver_columns

COMMAND = [sys.executable, "-m", "gnsswatch"]


def outside_data(name):
    folder = os.environ.get("GNSSWATCH_TEST_DATA")
    if not folder:
        pytest.skip("GNSSWATCH_TEST_DATA is not set")
    return Path(folder) / name


def scenario(duration_s, *, rate_hz=2.048e6, front_end=None, **tables):
    settings = {"duration_s": duration_s, "front_end": {"sample_rate_hz": rate_hz, **(front_end or {})}}
    return msgspec.convert(settings | tables, Scenario)


def simulate(described):
    return np.concatenate(list(Simulator(described).blocks()))


def true_signals(described, t_s):
    """Each PRN's Doppler, and the time from `t_s` to its next code period."""
    signals = SkyModel(described).signals(np.array([t_s, t_s + 1e-3]))
    return {
        prn: (np.diff(cycles)[0] * 1e3, -periods[0] % 1 * 1e-3)
        for prn, periods, cycles in zip(signals.prns.tolist(), signals.periods, signals.cycles, strict=True)
    }


@dataclass
class ArraySource:
    is_at_hand = True

    raw: np.ndarray
    sample_format: SampleFormat
    block_samples: int = 1 << 20
    name = "array"
    start_s = 0.0
    duration_s = first_sample_utc = None

    def blocks(self):
        step = self.block_samples * self.sample_format.datatype.components
        return (self.raw[start : start + step] for start in range(0, self.raw.size, step))


class Watched:
    """Everything that the pipeline yields for a source or a scenario."""

    def __init__(self, source, **options):
        self.blocks = list(watch(Simulator(source) if isinstance(source, Scenario) else source, **options))
        self.rows = pd.DataFrame(observable_columns(self.blocks))
        columns = receiver_columns(self.blocks)
        self.spectra_db = columns.pop("spectrum_db")
        self.band = pd.DataFrame(columns)
        self.fixes = self.band.dropna(subset="lat_deg")
        self.events = [event for block in self.blocks for event in block.events]
        self.alarms = [event for event in self.events if event.kind in ("spoofing", "jamming")]
        self.findings = [finding for block in self.blocks for finding in block.findings]
        self.last = self.rows[self.rows.t_s == self.band.t_s.iloc[-1]].set_index("PRN")

    def errors_enu_m(self, truth):
        places = self.fixes[["lat_deg", "lon_deg", "height_m"]].to_numpy()
        return np.array([truth.offset_enu_m(Position(*place)) for place in places])

    def locks(self):
        """How many times each PRN was locked afresh."""
        return self.rows[self.rows.lock_epochs == 0].PRN.value_counts()


def gnsswatch(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def write_rinex(path, ephemerides):
    """A RINEX 3 navigation file."""
    lines = [
        f"{'3.04':>9}{'':11}{'N: GNSS NAV DATA':20}{'G':20}RINEX VERSION / TYPE",
        f"{'':60}END OF HEADER",
    ]
    for one in ephemerides:
        toc = gps_calendar(one["week"] * 604_800 + one["toc_s"])
        for number, names in enumerate(RECORD_LINES):
            opening = "    " if number else f"G{one['prn']:02.0f} {toc:%Y %m %d %H %M %S}"
            values = [one[name] if name else 0.0 for name in names[not number :]] or [0.0]
            lines.append(opening + "".join(f"{value:19.12E}" for value in values))
    path.write_text("\n".join(lines) + "\n")
    return path


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
