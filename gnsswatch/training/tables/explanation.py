"""SHAP values: exact ones for XGBoost's trees, and permutation SHAP for every other model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Floats32
from gnsswatch.detector.model import CLASS_NAMES, ChannelModel
from gnsswatch.store.files import read_limited
from gnsswatch.store.model_folder import BOOSTER, KINDS, SCALED_BOOSTER, SCALED_TREES, TREES
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.extras import require_extra
from gnsswatch.training.tables.models import ESTIMATOR, STACK, TABNET, Model, Predictor, filled

_BACKGROUND_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Explanation:
    names: tuple[str, ...]
    classes: tuple[str, ...]
    features: NDArray[np.floating]
    """(row, feature), before scaling."""
    values: Floats
    """(row, feature, class)."""
    base_values: Floats
    """(row, class). With a row's values, they sum to the output that is explained."""
    output: str

    def ranking(self, place: int | None = None) -> dict[str, float]:
        """Mean absolute values for one class or for all, the largest first."""
        means = np.abs(self.values if place is None else self.values[..., [place]]).mean(axis=(0, 2))
        return {self.names[n]: float(means[n]) for n in np.argsort(-means, kind="stable")}


def explain_rows(
    model: Model, features: NDArray[np.floating], seed: int = 0, checkpoints: Checkpoints | None = None
) -> Explanation:
    """The rows have to be in random order, because the first ones serve as the background."""
    scaled, checkpoints = model.scaled(features), checkpoints or Checkpoints()
    if model.kind in (TREES, SCALED_TREES):
        ChannelModel(model.folder)  # XGBoost is given only what has been checked
        output = "the trees' log odds"
        values = _tree_values(model.files[BOOSTER if model.kind == TREES else SCALED_BOOSTER], scaled)
        if values.shape[2] == 1:
            values = np.dstack([-values, _tree_values(read_limited(model.folder / KINDS), scaled)])
            output += " that a channel is authentic and, if it is not, of each kind of attack"
    else:
        require_extra("deep", "SHAP for this model")
        if model.kind == ESTIMATOR:
            output, predictor = "the probabilities", model.part(ESTIMATOR)
        else:
            # As in the paper, a stack is explained by its TabNet.
            kind = TABNET if model.kind == STACK else model.kind
            output, predictor = (
                f"the logits of the {'TabNet' if kind == TABNET else 'network'}",
                model.logits(kind),
            )
        checkpoints.say(f"SHAP on {len(scaled):,} rows")
        values = checkpoints.array("shap", lambda: _permutation_values(predictor, filled(scaled), seed))
    return Explanation(
        names=model.features,
        classes=CLASS_NAMES,
        features=features,
        values=values[:, :-1],
        base_values=values[:, -1],
        output=output,
    )


def _tree_values(booster_json: bytes, scaled: Floats32) -> Floats:
    """(row, feature, output), with the base value as a last feature."""
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(booster_json))
    rows = xgboost.DMatrix(np.clip(scaled, np.finfo(np.float32).min, np.finfo(np.float32).max))
    values = booster.predict(rows, pred_contribs=True, strict_shape=True, validate_features=False)
    return values.transpose(0, 2, 1).astype(np.float64)


def _permutation_values(predictor: Predictor, scaled: Floats32, seed: int) -> Floats:
    """One order of the features for each row, forwards and back."""
    import shap

    rows = scaled.astype(np.float64)
    explainer = shap.PermutationExplainer(predictor, rows[:_BACKGROUND_ROWS], seed=seed)
    found = explainer(rows, max_evals=2 * rows.shape[1] + 1, silent=True)
    return np.concatenate([found.values, found.base_values[:, None]], axis=1)
