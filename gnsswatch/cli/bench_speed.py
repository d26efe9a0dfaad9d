"""`gnsswatch bench throughput`, `model`, `simulator` and `start-up`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from gnsswatch.capture.options import parse_hz
from gnsswatch.cli import bench_flags
from gnsswatch.cli.replay import say
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype

if TYPE_CHECKING:
    from gnsswatch.bench.measuring import Comparison
    from gnsswatch.bench.throughput import Throughput

_Result = TypeVar("_Result")

_Program = Annotated[str | None, Option(metavar="PATH", help="The program, if it is not on PATH.")]
_Rate = Annotated[str, Option(metavar="HZ", help="The sample rate.")]


def _report(measure: Callable[[], _Result], show: Callable[[_Result], None], json_path: Path | None) -> None:
    from gnsswatch.store.files import pretty_json, write_whole

    bench_flags.require_new_file(json_path, "--json")
    with bench_flags.interruptible(lambda: "Interrupted."):
        result = measure()
    show(result)
    if json_path:
        write_whole(json_path, pretty_json(result))


def throughput(
    duration_s: Annotated[
        float, Option("--duration", metavar="S", min=60, max=3600, help="Of the simulated file.")
    ] = 120,
    rate: _Rate = "4M",
    sample_format: Annotated[str, Option("--format", metavar="NAME", help="ci8, cu8 or ci16_le.")] = "ci8",
    gnss_sdr: _Program = None,
    pocket_trk: _Program = None,
    no_peers: Annotated[bool, Option("--no-peers", help="Time gnsswatch alone.")] = False,
    scaling_runs: Annotated[
        int, Option(metavar="N", min=0, max=100, help="Replays on one core, and as many on two.")
    ] = 3,
    json_path: bench_flags.Json = None,
) -> None:
    """Time `replay` beside GNSS-SDR and PocketSDR, on one simulated sky of ten satellites."""
    from gnsswatch.bench.processes import find_peer
    from gnsswatch.bench.throughput import measure_throughput

    if no_peers and (gnss_sdr or pocket_trk):
        raise InputError("--no-peers leaves no room for --gnss-sdr or --pocket-trk.")
    _report(
        lambda: measure_throughput(
            duration_s,
            Datatype.parse(sample_format),
            parse_hz(rate),
            gnss_sdr=None if no_peers else find_peer("gnss-sdr", gnss_sdr),
            pocket_trk=None if no_peers else find_peer("pocket_trk", pocket_trk),
            scaling_runs=scaling_runs,
            say=say,
        ),
        lambda result: _show_throughput(result, wants_peers=not no_peers),
        json_path,
    )


def _show_throughput(result: "Throughput", *, wants_peers: bool) -> None:
    say(f"\n{result.duration_s:g} s of {result.format} at {result.sample_rate_hz / 1e6:g} Msps: {result.cpu}")
    say("Program                  CPU s  Wall s  CPU s per s  x real time  Peak MB  Satellites  Fix error m")
    for t in result.programs:
        say(
            f"{t.program:<22}{t.cpu_s:8.2f}{t.wall_s:8.2f}{t.cpu_s / result.duration_s:13.4f}"
            f"{t.times_real_time:13.1f}{t.peak_memory_mb:9.0f}{t.satellites:12d}{t.horizontal_error_m:13.1f}"
        )
    for timing in result.programs:
        if timing.format is not result.format:
            say(f"{timing.program} cannot read {result.format}, and had the same samples as {timing.format}.")
        if timing.pace:
            say(f"{timing.program} ran at -tscale {timing.pace:g}, the fastest tried that kept its fix.")
    for peer, flag, ratio in (
        ("GNSS-SDR", "--gnss-sdr", result.cpu_ratio),
        ("PocketSDR", "--pocket-trk", result.pocket_sdr_cpu_ratio),
    ):
        if ratio:
            say(f"gnsswatch took {ratio:.3f} (1/{1 / ratio:.1f}) of {peer}'s CPU time.")
        elif wants_peers:
            say(f"{peer} is not on PATH, and was not compared. Install it, or give {flag}.")
    if scaling := result.scaling:
        say(
            f"Start-up aside, gnsswatch ran at {scaling.one_core_times_real_time:.1f} times real time on one "
            f"core and {scaling.two_cores_times_real_time:.1f} on two: {scaling.speed_up:.2f} times as fast."
        )


def model(
    rows: Annotated[
        int, Option(metavar="N", min=1, max=10**7, help="Of the table. Each takes 400 bytes.")
    ] = 10**6,
    json_path: bench_flags.Json = None,
) -> None:
    """Time the shipped model's compiled trees beside XGBoost, on one thread each."""
    from gnsswatch.bench.model_speed import measure_model

    _report(
        lambda: measure_model(rows),
        lambda result: _show_comparisons(result.comparisons, f"XGBoost {result.xgboost}", result.cpu),
        json_path,
    )


def simulator(
    duration_s: Annotated[int, Option("--duration", metavar="S", min=1, max=3600, help="Of signal.")] = 300,
    rate: _Rate = "4M",
    gps_sdr_sim: _Program = None,
    json_path: bench_flags.Json = None,
) -> None:
    """Time the simulator, with noise, beside GPS-SDR-SIM on the same ten satellites."""
    from gnsswatch.bench.gps_sdr_sim import find_program
    from gnsswatch.bench.simulator_speed import measure_simulator

    _report(
        lambda: measure_simulator(duration_s, parse_hz(rate), find_program(gps_sdr_sim), say),
        lambda result: _show_comparisons(result.comparisons, "GPS-SDR-SIM", result.cpu),
        json_path,
    )


def start_up(
    runs: Annotated[int, Option(metavar="N", min=1, max=1000, help="Of each command.")] = 9,
    json_path: bench_flags.Json = None,
) -> None:
    """Time `--help` and a short `acquire` beside a bare `import numba`."""
    from gnsswatch.bench.start_up import measure_start_up

    _report(
        lambda: measure_start_up(runs),
        lambda result: _show_comparisons(result.comparisons, "import numba", result.cpu),
        json_path,
    )


def _show_comparisons(comparisons: "list[Comparison]", reference: str, cpu: str) -> None:
    say(f"CPU milliseconds on {cpu}")
    say(f"{'':<28}{'gnsswatch':>12}{reference:>18}{'Cost':>8}{'Speed':>8}")
    for c in comparisons:
        say(
            f"{c.case:<28}{1e3 * c.cpu_s:12.3f}{1e3 * c.reference_cpu_s:18.3f}"
            f"{c.cpu_ratio:7.2f}x{1 / c.cpu_ratio:7.2f}x"
        )
