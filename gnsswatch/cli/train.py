"""`gnsswatch train`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.replay import say
from gnsswatch.core.errors import InputError
from gnsswatch.training.tables.settings import FeatureSet, Grouping, MethodName, Settings

Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1)]
Particles = Annotated[int, Option(metavar="N", min=1, max=1000, help="Of the swarm.")]
Iterations = Annotated[int, Option(metavar="N", min=1, max=1000, help="The most that the swarm takes.")]
SearchRows = Annotated[int, Option(metavar="N", min=100, help="The most training rows that the swarm sees.")]


def train(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="CSV, xlsx or Parquet files, or run folders.")
    ],
    method: Annotated[MethodName, Option(case_sensitive=False, help="The paper to follow.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to make, or an interrupted one.")],
    attacks: Annotated[
        Path | None, Option(metavar="CSV", help="For run folders: run,class,onset_s,end_s,prns.")
    ] = None,
    features: Annotated[
        FeatureSet, Option(case_sensitive=False, help="field needs run folders, and suits the monitor.")
    ] = Settings.features,
    split: Annotated[
        Grouping | None,
        Option(case_sensitive=False, help="The headline split. [default: scenario, if there are enough]"),
    ] = None,
    baselines: Annotated[
        bool | None, Option(help="Also fit the paper's other models. [default: with the paper's features]")
    ] = None,
    window: Annotated[
        int, Option(metavar="EPOCHS", min=1, max=100_000, help="Of the residuals.")
    ] = Settings.window_epochs,
    folds: Annotated[
        int, Option(metavar="N", min=2, max=100, help="For tuning or stacking.")
    ] = Settings.folds,
    particles: Particles = Settings.particles,
    iterations: Iterations = Settings.iterations,
    search_rows: SearchRows = Settings.search_rows,
    epochs: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="For each network.")
    ] = Settings.epochs,
    shap_rows: Annotated[
        int, Option(metavar="N", min=10, max=100_000, help="For choosing Stack-TabNet-2's features.")
    ] = Settings.shap_rows,
    train_rows: Annotated[
        int | None,
        Option(metavar="N", min=100, help="The most rows that a model learns from. [default: all]"),
    ] = None,
    seed: Seed = Settings.seed,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Run a paper's experiment on labelled observables, under its random split and a grouped one."""
    if method is not MethodName.PIR_PSO_XGBOOST and (workers, scheduler) != (None, None):
        raise InputError(f"--workers and --scheduler are for the swarm, and {method} has none.")
    with bench_flags.interruptible(lambda: "Stopped. The same command resumes it."):
        from gnsswatch.training.report import REPORT, summary_lines
        from gnsswatch.training.tables import experiment

        settings = Settings(
            method=method,
            features=features,
            split=split,
            baselines=features is FeatureSet.PAPER if baselines is None else baselines,
            seed=seed,
            window_epochs=window,
            folds=folds,
            particles=particles,
            iterations=iterations,
            search_rows=search_rows,
            epochs=epochs,
            shap_rows=shap_rows,
            train_rows=train_rows,
            workers=workers,
            scheduler=scheduler,
        )
        metrics = experiment.train(tables, out, settings, attacks=attacks, on_progress=tell)
    for line in (*summary_lines(metrics), f"Model: {out}", f"Report: {out / REPORT}"):
        say(line)


def tell(line: str) -> None:
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr, flush=True)
