"""Running PocketSDR's `pocket_trk` on a file, as a peer to compare with.

It reads at the pace that it is told, whether or not its channels keep up.
"""

import itertools
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from gnsswatch.bench.processes import run_timed
from gnsswatch.bench.receiver_run import Fix, ReceiverRun
from gnsswatch.core.constants import L1_HZ
from gnsswatch.core.geodesy import Position
from gnsswatch.core.samples import Datatype

_FORMATS = {Datatype.CI8: "CS8", Datatype.CI16_LE: "CS16"}
_PACES = (64, 32, 16, 8, 4, 2, 1, 0.5)
# Its channels wake every 50 ms of the computer's time. With a fix each second they would miss their turn
# from 10 times real time on, however fast the machine.
_FIX_INTERVAL_S = 3
_OPTIONS = f"epoch = {_FIX_INTERVAL_S}\nlag_epoch = {_FIX_INTERVAL_S - 0.1}\nel_mask = 0\n"
_LATEST_FIRST_FIX_S = 60
_POSITION = re.compile(
    r"^\$POS,([\d.]+),(?:[\d.]+,){6}([-\d.]+),([-\d.]+),([-\d.]+),\d+,(\d+),", re.MULTILINE
)


def run_pocket_trk(
    program: str, samples: Path, rate_hz: float, prns: Sequence[int], datatype: Datatype, pace: float
) -> ReceiverRun:
    """`samples` is `ci8` or `ci16_le`. The run has no position unless the fix lasted to the end."""
    command = [program, "-sig", "L1CA", "-prn", ",".join(map(str, prns)), "-fmt", _FORMATS[datatype]]
    command += ["-f", str(rate_hz / 1e6), "-fo", str(L1_HZ / 1e6), "-tscale", f"{pace:g}", "-ti", "0"]
    command += ["-opt", "options.conf", "-log", "run.log", str(samples.absolute())]
    # It leaves its ephemerides where it runs, and would start warm from them.
    with tempfile.TemporaryDirectory(dir=samples.parent) as name:
        folder = Path(name)
        (folder / "options.conf").write_text(_OPTIONS)
        (folder / "run.log").touch()
        version = run_timed([program, "-v"], folder).last_words.split()[-1].removeprefix("ver.")
        process = run_timed(command, folder)
        log = (folder / "run.log").read_text(errors="replace")
    fixes = {
        float(t_s): Fix(int(count), Position(*map(float, place)))
        for t_s, *place, count in _POSITION.findall(log)
    }
    duration_s = samples.stat().st_size / datatype.sample_bytes / rate_hz
    kept = list(fixes.values()) if _lasted(list(fixes), duration_s) else []
    return ReceiverRun.from_fixes(f"PocketSDR {version}", process, kept, pace)


def _lasted(fix_times_s: Sequence[float], duration_s: float) -> bool:
    """From the first minute to the end, with never two fixes missing in a row."""
    gaps_s = (later - earlier for earlier, later in itertools.pairwise([*fix_times_s, duration_s]))
    return bool(fix_times_s) and fix_times_s[0] <= _LATEST_FIRST_FIX_S and max(gaps_s) <= 2 * _FIX_INTERVAL_S


def at_fastest_pace(
    run_at: Callable[[float], ReceiverRun], is_good: Callable[[ReceiverRun], bool]
) -> ReceiverRun:
    """Halves the pace until a run is good, then tries half as fast again. With none good, the slowest."""
    for pace in _PACES:
        if is_good(run := run_at(pace)):
            faster = run_at(1.5 * pace)
            return faster if is_good(faster) else run
    return run
