"""`gnsswatch bench latency` and `gnsswatch bench soak`."""

from typing import Annotated

from typer import Option

from gnsswatch.capture.options import parse_hz
from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.replay import say


def latency(
    duration_s: Annotated[
        float, Option("--duration", metavar="S", min=4, max=600, help="In real time.")
    ] = 60,
    rate: Annotated[
        str, Option(metavar="HZ", help="The sample rate. The samples are kept in memory.")
    ] = "2.048M",
    json_path: bench_flags.Json = None,
) -> None:
    """Time each sample's way through `monitor` to its published verdict."""
    bench_flags.require_new_file(json_path, "--json")
    from gnsswatch.bench.latency import TARGET_MS, measure_latency
    from gnsswatch.store.files import pretty_json, write_whole

    with bench_flags.interruptible(lambda: "Interrupted."):
        result = measure_latency(duration_s, parse_hz(rate))
    say(
        f"{result.epochs} epochs: median {result.median_ms:.0f} ms, p99 {result.p99_ms:.0f} ms "
        f"(the target is {TARGET_MS:g}), worst {result.worst_ms:.0f} ms."
    )
    say("No alarm was raised." if result.alarm_ms is None else f"The alarm took {result.alarm_ms:.0f} ms.")
    if json_path:
        write_whole(json_path, pretty_json(result))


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
