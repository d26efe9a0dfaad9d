"""What the speed benches share."""

import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gnsswatch.bench.processes import run_gnsswatch
from gnsswatch.bench.scenario import FrontEnd
from gnsswatch.store.files import sync

SATELLITES = 10
SKY_META, SKY_DATA = "sky.sigmf-meta", "sky.sigmf-data"

Say = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    case: str
    cpu_s: float
    reference_cpu_s: float
    cpu_ratio: float
    """Ours over the reference's."""

    @classmethod
    def of(cls, case: str, cpu_s: float, reference_cpu_s: float) -> "Comparison":
        return cls(case=case, cpu_s=cpu_s, reference_cpu_s=reference_cpu_s, cpu_ratio=cpu_s / reference_cpu_s)


def cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    model = (
        re.search(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    )
    return f"{model[1] if model else platform.processor()} ({platform.machine()})".strip()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gnsswatch-") as name:
        yield Path(name)


def write_sky(folder: Path, duration_s: float, front_end: FrontEnd) -> Path:
    """The scenario that is timed, at the front end's rate and in its format."""
    path = folder / "sky.toml"
    path.write_text(
        f"duration_s = {duration_s}\n"
        f"[sky]\nsatellites = {SATELLITES}\nstrongest_cn0_dbhz = 49\nmask_deg = 0\n"
        f'[front_end]\nformat = "{front_end.format}"\nsample_rate_hz = {front_end.sample_rate_hz}\n'
    )
    return path


def simulate_sky(folder: Path, duration_s: float, front_end: FrontEnd) -> None:
    """Leaves `SKY_META` and `SKY_DATA` there."""
    # In a process of its own: a child's peak memory starts from its parent's.
    run_gnsswatch(folder, "simulate", write_sky(folder, duration_s, front_end).name, "--out", SKY_META)
    sync(folder / SKY_DATA)  # or the system would write it out while something is being timed
