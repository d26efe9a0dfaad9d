"""`gnsswatch classify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnsswatch.cli import bench_flags

Table = Annotated[Path, Argument(metavar="TABLE", help="A CSV, xlsx or Parquet file, or a run folder.")]
Model = Annotated[Path, Option(metavar="DIR", help="A model folder.")]


def classify(
    table: Table,
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="The result to make: .csv or .parquet.")],
) -> None:
    """Give each row of a table of observables its class and the four probabilities."""
    bench_flags.require_new_file(out, "--out")
    from gnsswatch.detector.model import CLASS_NAMES
    from gnsswatch.training.tables.applying import classify_table

    with bench_flags.interruptible(lambda: "Stopped. Nothing was written."):
        counts, class_rows, figures = classify_table(table, model, out)
    print(f"{counts}.")
    print(", ".join(f"{rows:,} {name}" for name, rows in zip(CLASS_NAMES, class_rows, strict=True)) + ".")
    if figures:
        print(
            f"Against the table's labels: accuracy {figures.accuracy:.2%}, macro F1 {figures.macro_f1:.3f}."
        )
    print(f"Classes: {out}")
