"""The swarm's job: fitting XGBoost to all folds but one, and scoring it on that one."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Integers

if TYPE_CHECKING:
    from xgboost import DMatrix

ROUNDS = "n_estimators"

_STALE_ROUNDS = 10


@dataclass(frozen=True, kw_only=True)
class Stopping:
    """A fold's fit ends once its held-out loss has not fallen by more than `min_gain` in ten rounds."""

    min_rounds: int = 1
    min_gain: float = 0.0


class Fit(NamedTuple):
    position: tuple[tuple[str, float], ...]
    fold: int


class Score(NamedTuple):
    error: float
    rounds: int


class Folds:
    """Makes a `Fit` on one thread, so that its sums come out alike on any number of cores."""

    def __init__(
        self,
        features: NDArray[np.floating],
        labels: Integers,
        weights: NDArray[np.floating],
        fold_of_row: Integers,
        fixed: dict[str, Any],
        stopping: Stopping,
    ) -> None:
        self._features, self._labels, self._weights = features, labels, weights
        folds, self._fold_of_row = np.unique(fold_of_row, return_inverse=True)
        self.count = len(folds)
        self._fixed, self._stopping = fixed, stopping
        self._matrices: dict[tuple[int, int], tuple[DMatrix, DMatrix]] = {}
        self._is_closed = False

    def parameters(self, position: Mapping[str, float]) -> dict[str, Any]:
        return self._fixed | {name: value for name, value in position.items() if name != ROUNDS}

    def close(self) -> None:
        """Cuts short the fits that this process is still making."""
        self._is_closed = True

    def __call__(self, fit: Fit) -> Score:
        import xgboost

        position, (fitted, held) = dict(fit.position), self._binned(fit.fold)
        booster = xgboost.Booster(self.parameters(position) | {"nthread": 1}, [fitted, held])
        most = int(position[ROUNDS])
        best_loss, best_rounds = math.inf, most
        for rounds in range(1, most + 1):
            if self._is_closed:
                return Score(math.nan, 0)
            booster.update(fitted, rounds - 1)
            if rounds < self._stopping.min_rounds:
                continue
            if (loss := float(booster.eval(held).rpartition(":")[2])) < best_loss - self._stopping.min_gain:
                best_loss, best_rounds = loss, rounds
            elif rounds - best_rounds >= _STALE_ROUNDS:
                break
        chances = booster.predict(held, iteration_range=(0, best_rounds))
        is_wrong = (chances.argmax(1) if chances.ndim == 2 else chances > 0.5) != held.get_label()
        return Score(float(np.average(is_wrong, weights=held.get_weight())), best_rounds)

    def _binned(self, fold: int) -> tuple["DMatrix", "DMatrix"]:
        """Once for all the particles, but for each thread: XGBoost does not promise that they can share."""
        import xgboost

        if (key := (threading.get_ident(), fold)) not in self._matrices:

            def rows(chosen: NDArray[np.bool_]) -> dict[str, Any]:
                data, label, weight = self._features[chosen], self._labels[chosen], self._weights[chosen]
                return {"data": data, "label": label, "weight": weight, "nthread": 1}

            is_held = self._fold_of_row == fold
            fitted = xgboost.QuantileDMatrix(**rows(~is_held), max_bin=self._fixed.get("max_bin"))
            self._matrices[key] = fitted, xgboost.DMatrix(**rows(is_held))
        return self._matrices[key]
