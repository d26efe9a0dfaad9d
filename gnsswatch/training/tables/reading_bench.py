"""Reading a CSV table and computing its residuals, beside `read_csv` and grouped rolling windows.

pandas is not asked to clean the table or to find its gaps, as gnsswatch does.
Each way runs in a process of its own, which is this module, so that its memory can be told.
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gnsswatch.bench.processes import run_timed
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.training.tables.table import read_table

if TYPE_CHECKING:
    import pandas as pd

_OURS, _PANDAS = "gnsswatch", "pandas"


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    way: str
    rows: int
    wall_s: float
    cpu_s: float
    """Both are medians, after imports and one reading that is not counted."""
    peak_memory_mb: float
    """Of the whole process."""


def pandas_residuals(table: "pd.DataFrame", groups: list[str], window: int = 10) -> "pd.DataFrame":
    """From the PIR paper's table 2 and equations 1 to 3. It trusts each group to be one unbroken stretch."""
    stretches = table.groupby(groups, sort=False)
    steps = stretches[["PD", "RX", "TOW", "TCD", "CN0"]].diff()
    return table.assign(
        res_CP_PC=(table.CP - table.PC).abs(),
        res_PIP_PQP=(table.PIP - table.PQP).abs(),
        res_DO_PD=(table.DO - steps.PD / steps.RX).abs(),
        res_EC_LC=(table.EC - table.LC).abs(),
        res_CN0_jump=steps.CN0.abs(),
        res_TOW=steps.TOW,
        res_TCD_jump=steps.TCD.abs(),
        res_RX_var=stretches.RX.rolling(window + 1).var().droplevel([*groups]),
        res_CN0_slope=stretches.CN0.diff(window),
    )


def measure_reading(path: Path, repeats: int) -> list[Timing]:
    # A child's peak memory starts at this process's, so only the tenth is read here.
    if path.suffix.lower() != ".csv" or not path.is_file():
        raise InputError(f"{path}: this takes a CSV file as bench dataset writes it.")
    with tempfile.TemporaryDirectory() as folder, path.open("rb") as file:
        lines = sum(1 for _ in file)
        file.seek(0)
        (tenth := Path(folder) / path.name).write_bytes(b"".join(itertools.islice(file, lines // 10 + 1)))
        if not read_table(tenth, PIR_NAMES).given.scenarios:
            raise InputError(f"{path}: it has no column scenario, as a table from bench dataset has.")
        jobs = (_OURS, tenth), (_OURS, path.absolute()), (_PANDAS, path.absolute())
        return [_timed(way, one, repeats) for way, one in jobs]


def _timed(way: str, path: Path, repeats: int) -> Timing:
    process = run_timed([sys.executable, "-m", __name__, way, str(path), str(repeats)], Path.cwd())
    if process.status:
        raise ToolError(f"Reading {path} with {way} failed: {process.last_words}")
    name, rows, wall_s, cpu_s = msgspec.json.decode(process.last_words)
    return Timing(way=name, rows=rows, wall_s=wall_s, cpu_s=cpu_s, peak_memory_mb=process.peak_memory_mb)


def _time_here(way: str, path: Path, repeats: int) -> tuple[str, int, float, float]:
    import pandas as pd

    def read() -> int:
        if way == _OURS:
            return read_table(path, PIR_NAMES).counts.used
        return len(pandas_residuals(pd.read_csv(path), ["scenario", "PRN"]))

    times_s = []
    for _ in range(repeats + 1):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        rows = read()
        times_s.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
    wall_s, cpu_s = map(statistics.median, zip(*times_s[1:], strict=True))
    return way if way == _OURS else f"pandas {pd.__version__}", rows, wall_s, cpu_s


if __name__ == "__main__":
    print(msgspec.json.encode(_time_here(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))).decode())
