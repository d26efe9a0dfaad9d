"""`gnsswatch bench dataset`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.progress import progress_bar
from gnsswatch.core.errors import InputError


def dataset(
    out: Annotated[Path, Option(metavar="FILE", help="The table to make: .csv or .parquet.")],
    rows: Annotated[
        int, Option(metavar="N", min=1000, max=100_000_000, help="In the papers' class balance.")
    ] = 510_530,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=bench_flags.MAX_SEED, help="The first scenario's.")
    ] = bench_flags.FIRST_SEED,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    json_path: bench_flags.Json = None,
) -> None:
    """Write simulated, labelled observables in the papers' 14 columns, and each row's scenario."""
    bench_flags.require_new_file(out, "--out")
    bench_flags.require_new_file(json_path, "--json")
    if json_path and json_path.resolve() == out.resolve():
        raise InputError("--json and --out name the same file.")
    from gnsswatch.bench.dataset import write_dataset
    from gnsswatch.store.files import pretty_json, write_whole

    with (
        bench_flags.interruptible(lambda: "Stopped. Nothing was written."),
        progress_bar(rows, "rows") as advance,
    ):
        counts = write_dataset(out, rows, seed, workers, advance, scheduler=scheduler)
    if json_path:
        write_whole(json_path, pretty_json(counts))
    print("Output  Class                Rows  Scenarios")
    for number, (name, one) in enumerate(counts.classes.items()):
        print(f"{number:<8}{name:<14}{one.rows:11,}{one.scenarios:11,}")
    print(f"{out}: {counts.rows:,} simulated rows, from {counts.scenarios} scenarios.")
