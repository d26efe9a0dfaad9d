"""`gnsswatch bench latency` and `gnsswatch bench soak`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gnsswatch.capture.options import parse_hz
from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.replay import say
from gnsswatch.core.errors import InputError

_RATES = ("2.048M", "4M", "10M", "20M")
_CHANNELS = (8, 12)


def latency(
    duration_s: Annotated[
        float, Option("--duration", metavar="S", min=4, max=600, help="Of each setting, and of the live run.")
    ] = 60,
    rates: Annotated[
        list[str] | None,
        Option("--rate", metavar="HZ", help=f"May be repeated. [default: {' '.join(_RATES)}]"),
    ] = None,
    channels: Annotated[
        list[int] | None, Option(metavar="N", min=4, max=32, help="May be repeated. [default: 8 12]")
    ] = None,
    stages_only: Annotated[
        bool, Option("--stages-only", help="Leave out compilation, start-up and the live run.")
    ] = False,
    compare: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Another machine's --json. With two or more, nothing is measured."),
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page with a plot.")] = None,
    json_path: bench_flags.Json = None,
) -> None:
    """Time each epoch by stage, sample rate and channel count, and say what this machine sustains."""
    bench_flags.require_new_file(json_path, "--json")
    bench_flags.require_new_file(plot, "--plot")
    from gnsswatch.bench.latency import measure_latency, read_latency
    from gnsswatch.bench.latency_report import terminal_lines, write_plot
    from gnsswatch.store.files import pretty_json, write_whole

    if json_path and (json_path == plot or len(compare or ()) > 1):
        raise InputError("--json needs a file of its own, and a measurement: at most one --compare.")
    results = {str(path): read_latency(path) for path in compare or ()}
    if len(compare or ()) < 2:
        rates_hz = [*map(parse_hz, rates or _RATES)]
        with bench_flags.interruptible(lambda: "Interrupted."):
            own = measure_latency(
                duration_s, rates_hz, channels or _CHANNELS, stages_only=stages_only, say=say
            )
        results = {"This machine": own} | results
        if json_path:
            write_whole(json_path, pretty_json(own))
    if plot:
        write_plot(results, plot)
    for line in terminal_lines(results):
        say(line)


def soak(
    out: flags.RunOut,
    hours: Annotated[float, Option(metavar="H", min=0.01, max=168, help="Of signal.")] = 6,
    thin: Annotated[bool, Option("--thin", help="As for monitor.")] = False,
    json_path: bench_flags.Json = None,
) -> None:
    """Run `monitor` on hours of simulated clean sky, and follow its memory."""
    bench_flags.require_new_file(json_path, "--json", coming_folder=out)
    from gnsswatch.bench import soak as bench
    from gnsswatch.store.files import pretty_json, write_whole

    with bench_flags.interruptible(lambda: "Interrupted."):
        result = bench.soak(hours * 3600, out, thin=thin, say=say)
    say(
        f"{result.duration_s / 3600:.2f} h in {result.wall_s:.0f} s: {result.verdict}, "
        f"with {result.alarms} alarms and {result.other_events} other events."
    )
    say(
        f"The folder has {result.folder_mb:.0f} MB, with {result.parts} parts to a table. "
        f"Its report of {result.report_mb:.1f} MB took {result.report_s:.1f} s to write."
    )
    if json_path:
        write_whole(json_path, pretty_json(result))
