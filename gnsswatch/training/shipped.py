"""Rebuild the shipped model and tune the bench's baselines: `python -m gnsswatch.training.shipped`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gnsswatch.bench.baselines import TUNED_BASELINES
from gnsswatch.bench.simulator import Simulator
from gnsswatch.detector.model import SHIPPED_MODEL
from gnsswatch.jobs.parallel import run_jobs
from gnsswatch.monitor.pipeline import receive
from gnsswatch.training import baselines, field_model
from gnsswatch.training.curriculum import Run, all_runs
from gnsswatch.training.rows import Rows, labelled_rows
from gnsswatch.training.swarm import Trial


class Lesson(NamedTuple):
    rows: Rows
    material: baselines.Material


def lesson(run: Run) -> Lesson:
    scenario = run.scenario()
    epochs = list(receive(Simulator(scenario), threads=1))
    return Lesson(labelled_rows(scenario, epochs), baselines.material(scenario, epochs))


def lessons(runs: Iterable[Run]) -> list[Lesson]:
    """On all cores, and in an order that does not depend on which finished first."""
    done = dict(run_jobs(lesson, runs))
    return [done[run] for run in sorted(done)]


def write_model(
    folder: Path,
    runs: Sequence[Rows],
    *,
    particles: int = 6,
    iterations: int = 4,
    on_trial: Callable[[Trial], None] | None = None,
) -> None:
    tuning = field_model.search(runs, particles, iterations, on_trial)
    facts = {
        "data": "simulated; labels come from each scenario's settings",
        "swarm": {"particles": particles, "iterations": iterations, "error": round(tuning.fitness, 5)},
    }
    field_model.write_boosters(folder, "field", runs, tuning.parameters, tuning.rounds, facts)


if __name__ == "__main__":
    learnt = lessons(all_runs())
    write_model(SHIPPED_MODEL, [one.rows for one in learnt], on_trial=print)
    baselines.tune([one.material for one in learnt], TUNED_BASELINES)
