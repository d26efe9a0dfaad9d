"""`gnsswatch bench`."""

from typing import Annotated

import typer
from typer import Option

from gnsswatch.cli import bench_attacks, bench_dataset, bench_flags, bench_live, bench_tables

app = typer.Typer(help="Measure detection and speed, or make a labelled table.", rich_markup_mode=None)
app.command()(bench_attacks.attacks)
app.command()(bench_dataset.dataset)
app.command()(bench_live.latency)
app.command()(bench_live.soak)
app.command()(bench_tables.reading)
app.command()(bench_tables.swarm)


@app.command()
def throughput(
    duration_s: Annotated[
        float, Option("--duration", metavar="S", min=60, max=3600, help="Of the simulated file.")
    ] = 120,
    gnss_sdr: Annotated[str | None, Option(metavar="PATH", help="The program, if it is not on PATH.")] = None,
    json_path: bench_flags.Json = None,
) -> None:
    """Time `replay` beside GNSS-SDR, on one simulated file of ten satellites at 4 Msps."""
    bench_flags.require_new_file(json_path, "--json")
    from gnsswatch.bench.throughput import measure_throughput
    from gnsswatch.store.files import pretty_json, write_whole

    result = measure_throughput(duration_s, gnss_sdr, say=lambda line: print(line, flush=True))
    print("\nProgram                  CPU s  Wall s  CPU s per s  Peak MB  Satellites  Fix error m")
    for timing in result.programs:
        print(
            f"{timing.program:<22}{timing.cpu_s:8.2f}{timing.wall_s:8.2f}{timing.cpu_s / duration_s:13.4f}"
            f"{timing.peak_memory_mb:9.0f}{timing.satellites:12d}{timing.horizontal_error_m:13.1f}"
        )
    if result.cpu_ratio is None:
        print("Nothing was compared: GNSS-SDR is not on PATH. Install it, or give --gnss-sdr.")
    else:
        print(f"gnsswatch took 1/{1 / result.cpu_ratio:.1f} of GNSS-SDR's CPU time, on {result.cpu}.")
    if json_path:
        write_whole(json_path, pretty_json(result))
