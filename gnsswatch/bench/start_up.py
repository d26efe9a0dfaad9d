"""What the shortest commands cost, against a Python that only imports numba."""

import statistics
from dataclasses import dataclass

from gnsswatch.bench.measuring import SKY_META, Comparison, cpu_name, scratch_folder, simulate_sky
from gnsswatch.bench.processes import run_gnsswatch, run_python
from gnsswatch.bench.scenario import FrontEnd

_RECORDING_S = 0.1


@dataclass(frozen=True, kw_only=True)
class StartUp:
    format_version: int = 1
    cpu: str
    runs: int
    comparisons: list[Comparison]
    """Medians of whole processes."""


def measure_start_up(runs: int) -> StartUp:
    with scratch_folder() as folder:
        simulate_sky(folder, _RECORDING_S, FrontEnd())
        rounds = [
            (
                run_python(folder, "import numba", "-c", "import numba").cpu_s,
                run_gnsswatch(folder, "--help").cpu_s,
                run_gnsswatch(folder, "acquire", SKY_META).cpu_s,
            )
            for _ in range(1 + runs)
        ]
    # The first round fills the compiler's cache.
    numba_s, help_s, acquire_s = map(statistics.median, zip(*rounds[1:], strict=True))
    comparisons = [
        Comparison.of("--help", help_s, numba_s),
        Comparison.of("acquire, 100 ms", acquire_s, numba_s),
    ]
    return StartUp(cpu=cpu_name(), runs=runs, comparisons=comparisons)
