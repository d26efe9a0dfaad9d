"""`gnsswatch bench reading` and `gnsswatch bench swarm`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnsswatch.cli import bench_flags
from gnsswatch.cli.classify import Table
from gnsswatch.cli.train import Iterations, Particles, SearchRows, Seed, tell
from gnsswatch.training.tables.settings import Settings


def reading(
    table: Annotated[Path, Argument(metavar="CSV", help="A table from bench dataset.")],
    repeats: Annotated[int, Option(metavar="N", min=1, max=100, help="The median counts.")] = 5,
    json_path: bench_flags.Json = None,
) -> None:
    """Time reading a table and computing its residuals, beside pandas, and on a tenth of its rows."""
    bench_flags.require_new_file(json_path, "--json")
    from gnsswatch.store.files import pretty_json, write_whole
    from gnsswatch.training.tables.reading_bench import measure_reading

    with bench_flags.interruptible(lambda: "Stopped."):
        timings = measure_reading(table, repeats)
    print("Way                           Rows  Wall s   CPU s  Peak MB")
    for one in timings:
        print(f"{one.way:<24}{one.rows:10,}{one.wall_s:8.3f}{one.cpu_s:8.3f}{one.peak_memory_mb:9.0f}")
    if json_path:
        write_whole(json_path, pretty_json({"format_version": 1, "timings": timings}))


def swarm(
    table: Table,
    rows: SearchRows = Settings.search_rows,
    particles: Particles = Settings.particles,
    iterations: Iterations = Settings.iterations,
    seed: Seed = Settings.seed,
    json_path: bench_flags.Json = None,
) -> None:
    """Time the swarm beside the plain way: a fresh XGBClassifier under cross_val_score for each particle."""
    bench_flags.require_new_file(json_path, "--json")
    from gnsswatch.store.files import pretty_json, write_whole
    from gnsswatch.training.tables.swarm_bench import measure_swarm

    settings = Settings(search_rows=rows, particles=particles, iterations=iterations, seed=seed)
    with bench_flags.interruptible(lambda: "Stopped."):
        result = measure_swarm(table, settings, tell)
    print("Way         Positions  Wall s   CPU s  Accuracy")
    for name, one in (("gnsswatch", result.ours), ("plain", result.plain)):
        print(f"{name:<12}{one.positions:9d}{one.wall_s:8.1f}{one.cpu_s:8.1f}{one.accuracy:10.3%}")
    print(
        f"gnsswatch took {result.ours.wall_s / result.plain.wall_s:.2f} of the time, on {result.rows:,} rows."
    )
    if json_path:
        write_whole(json_path, pretty_json(result))
