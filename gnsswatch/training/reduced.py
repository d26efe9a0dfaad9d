"""Rebuild the model for GNSS-SDR's observables: `python -m gnsswatch.training.reduced [FOLDER]`.

It learns from the shipped model's scenarios by the same code, once our receiver's epochs have been reduced.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gnsswatch.bench.reduction import OUTPUTS, reduced
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.core.records import Epochs
from gnsswatch.detector.model import REDUCED_MODEL
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.jobs.parallel import run_jobs
from gnsswatch.monitor.pipeline import receive
from gnsswatch.training.curriculum import Run, all_runs
from gnsswatch.training.field_model import FIXED, write_boosters
from gnsswatch.training.rows import Rows, joined, labelled_rows
from gnsswatch.training.swarm import objective

# GNSS-SDR's phase loop is quick enough to empty a bit's prompt Q, and ours is not.
_UNFAITHFUL = ("phase_jitter_change_db",)
# With less to go by, harmless things pass for attacks more easily.
_AUTHENTIC_WEIGHT = 2.0
_PARAMETERS = {"max_depth": 5, "learning_rate": 0.1, "subsample": 0.7, "colsample_bynode": 0.4}
_ROUNDS = 200


def reduced_rows(scenario: Scenario, run: Sequence[Epochs]) -> Rows:
    """As both UDP and the dumps would give them: one model serves the two."""
    rows = joined(
        labelled_rows(scenario, list(reduced(run, scenario.seed, output))) for output in OUTPUTS.values()
    )
    rows.features[:, np.isin(FIELD_NAMES, _UNFAITHFUL)] = np.nan
    rows.weights[rows.labels == 0] *= _AUTHENTIC_WEIGHT
    return rows


def fit_reduced(runs: Sequence[Rows], folder: Path = REDUCED_MODEL) -> None:
    facts = {"data": "simulated, and reduced; labels come from each scenario's settings"}
    write_boosters(folder, "reduced", runs, objective(2) | FIXED | _PARAMETERS, _ROUNDS, facts)


def _simulated_rows(run: Run) -> Rows:
    scenario = run.scenario()
    return reduced_rows(scenario, list(receive(Simulator(scenario), threads=1)))


if __name__ == "__main__":
    finished = dict(run_jobs(_simulated_rows, all_runs()))
    fit_reduced(
        [finished[run] for run in sorted(finished)], Path(sys.argv[1]) if sys.argv[1:] else REDUCED_MODEL
    )
