"""Fitting the two boosters of a `field` model: whether a channel is false, and of which kind."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.core.arrays import Floats32
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.store.model_folder import BOOSTER, KINDS, ModelCard, version_of, write_model_folder
from gnsswatch.training.rows import Rows, joined
from gnsswatch.training.swarm import PAPER_BOUNDS, Range, Trial, Tuning, objective, tune_xgboost

# More of these never makes a channel more likely to be authentic. Without that rule, trees would take
# an attack that is stronger than any they have seen for something harmless.
_INCRIMINATING = (
    "ripple",
    "flutter",
    "beat",
    "distortion",
    "asymmetry",
    "quadrature",
    "skew",
    "twist",
    "stray",
    "kink",
    "push",
    "lone",
    "turn",
    "unrest",
    "pair",
    "overpowered",
    "companions",
    "peak",
    "power_share",
)
_EXCUSING = ("tonality", "recent_loss", "shadow")
# A drifting tuner moves the first four as a push does, and close echoes move the last.
_MISLEADING = (
    "range_rate_error_mps",
    "code_carrier_walk_m",
    "sky_range_rate_error_mps",
    "sky_code_carrier_walk_m",
    "sky_second_peak_share",
)
_BOUNDS = PAPER_BOUNDS | {
    "max_depth": Range(4, 7, is_whole=True),
    "learning_rate": Range(0.05, 0.3),
    "colsample_bytree": Range(0.3, 1.0),
    "n_estimators": Range(150, 350, is_whole=True),
}
_SEARCHED_ROWS = 200_000
_KINDS = {"max_depth": 6, "learning_rate": 0.15, "colsample_bynode": 0.5, "min_child_weight": 50}
_KIND_ROUNDS = 60


def _slope(name: str) -> int:
    return any(word in name for word in _INCRIMINATING) - any(word in name for word in _EXCUSING)


FIXED = {
    "min_child_weight": 5,
    "max_bin": 128,
    "monotone_constraints": tuple(map(_slope, FIELD_NAMES)),
}


def _telling(features: Floats32) -> Floats32:
    return np.where(np.isin(FIELD_NAMES, _MISLEADING), np.float32(np.nan), features)


def search(
    runs: Sequence[Rows], particles: int, iterations: int, on_trial: Callable[[Trial], None] | None = None
) -> Tuning:
    """The swarm, on a sample of the rows. No fold splits a run."""
    rows = joined(runs)
    groups = np.repeat(np.arange(len(runs)), [len(run.labels) for run in runs])
    some = np.random.default_rng(0).random(len(groups)) * len(groups) < _SEARCHED_ROWS
    return tune_xgboost(
        _telling(rows.features[some]),
        np.sign(rows.labels[some]),
        groups[some],
        rows.weights[some] / some.mean(),
        particles=particles,
        iterations=iterations,
        bounds=_BOUNDS,
        fixed=FIXED,
        on_trial=on_trial,
    )


def write_boosters(
    folder: Path,
    name: str,
    runs: Sequence[Rows],
    parameters: dict[str, Any],
    rounds: int,
    facts: dict[str, Any],
) -> None:
    """Fit both to these runs. `facts` go on the card."""
    rows = joined(runs)
    falseness = Rows(_telling(rows.features), np.sign(rows.labels), rows.weights)
    is_false = rows.labels > 0
    kinds = Rows(rows.features[is_false], rows.labels[is_false] - 1, rows.weights[is_false])
    files = {
        BOOSTER: _boost(falseness, parameters, rounds),
        KINDS: _boost(kinds, objective(3) | _KINDS, _KIND_ROUNDS),
    }
    training = facts | {
        "scenarios": len(runs),
        "rows": len(rows.labels),
        "rounds": rounds,
        "parameters": {key: value for key, value in parameters.items() if not isinstance(value, tuple)},
    }
    card = ModelCard(
        name=name, version=version_of(files), features=FIELD_NAMES, classes=CLASS_NAMES, training=training
    )
    write_model_folder(folder, card, files)


def _boost(rows: Rows, parameters: dict[str, Any], rounds: int) -> bytes:
    import xgboost

    table = xgboost.QuantileDMatrix(
        rows.features, rows.labels, weight=rows.weights, max_bin=parameters.get("max_bin")
    )
    return bytes(xgboost.train(parameters, table, rounds).save_raw("json"))
