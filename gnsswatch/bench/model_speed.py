"""The shipped model's compiled trees against XGBoost's own prediction, on one thread each."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xgboost

from gnsswatch.bench.measuring import Comparison, cpu_name
from gnsswatch.bench.scenario import Attack, Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.core.arrays import Floats32
from gnsswatch.core.errors import ToolError
from gnsswatch.detector.model import SHIPPED_MODEL
from gnsswatch.detector.trees import compile_trees
from gnsswatch.monitor.block import observable_columns
from gnsswatch.monitor.pipeline import watch
from gnsswatch.store.model_folder import BOOSTER, read_card

_EPOCH_ROWS = 12
_BLOCK_ROWS = 100
_MOST_CALLS = 500
_ROUNDS = 3
_MAX_DIFFERENCE = 1e-5


@dataclass(frozen=True, kw_only=True)
class ModelSpeed:
    format_version: int = 1
    cpu: str
    xgboost: str
    trees: int
    comparisons: list[Comparison]
    """Of one call."""


def measure_model(table_rows: int) -> ModelSpeed:
    """Raises `ToolError` unless the two agree."""
    trees = compile_trees((SHIPPED_MODEL / BOOSTER).read_bytes())
    booster = xgboost.Booster(model_file=SHIPPED_MODEL / BOOSTER)
    booster.set_param({"nthread": 1})
    rows = _features()
    if np.abs(trees.probabilities(rows)[:, 1] - booster.inplace_predict(rows)).max() > _MAX_DIFFERENCE:
        raise ToolError(f"The compiled trees and XGBoost {xgboost.__version__} give different probabilities.")

    comparisons = []
    for case, count in (("One epoch", _EPOCH_ROWS), ("One block", _BLOCK_ROWS), ("A table", table_rows)):
        # Each call has other rows, from all over the run, so that no branch is learnt by heart.
        firsts = np.linspace(0, len(rows), min(max(len(rows) // count, 1), _MOST_CALLS), False, dtype=int)
        batches = [rows.take(np.arange(first, first + count), axis=0, mode="wrap") for first in firsts]
        rounds = [
            (_call_s(trees.probabilities, batches), _call_s(booster.inplace_predict, batches))
            for _ in range(_ROUNDS)
        ]
        comparisons.append(
            Comparison.of(f"{case}, {count:,} rows", *map(statistics.median, zip(*rounds, strict=True)))
        )
    return ModelSpeed(
        cpu=cpu_name(),
        xgboost=xgboost.__version__,
        trees=booster.num_boosted_rounds(),
        comparisons=comparisons,
    )


def _features() -> Floats32:
    """What the model is given in a run whose second half is spoofed."""
    scenario = Scenario(duration_s=20, attack=Attack(start_s=10, push_mps=10))
    columns = observable_columns(list(watch(Simulator(scenario))))
    rows = np.stack([columns[name] for name in read_card(SHIPPED_MODEL).features], axis=1, dtype=np.float32)
    return np.asarray(rows[~np.isnan(columns["p_authentic"])])


def _call_s(predict: Callable[[Floats32], object], batches: Sequence[Floats32]) -> float:
    began_s = time.process_time()
    for batch in batches:
        predict(batch)
    return (time.process_time() - began_s) / len(batches)
