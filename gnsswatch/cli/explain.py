"""`gnsswatch explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gnsswatch.cli import bench_flags
from gnsswatch.cli.classify import Model, Table
from gnsswatch.cli.train import Seed

_NAMED_FEATURES = 5


def explain(
    table: Table,
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make.")],
    rows: Annotated[int, Option(metavar="N", min=1, max=100_000, help="How many to explain.")] = 2000,
    seed: Seed = 0,
) -> None:
    """Write SHAP bar, violin and dependence plots for each class, from a sample of a table's rows."""
    from gnsswatch.training.report import REPORT
    from gnsswatch.training.tables.applying import explain_table

    with bench_flags.interruptible(lambda: "Stopped."):
        explanation = explain_table(table, model, out, rows, seed)
    print(f"Mean |SHAP| of {explanation.output}, on {len(explanation.values):,} rows:")
    for place, label in enumerate(explanation.classes):
        leading = list(explanation.ranking(place).items())[:_NAMED_FEATURES]
        print(f"{label:<15}" + ", ".join(f"{name} {value:.3g}" for name, value in leading))
    print(f"Report: {out / REPORT}")
