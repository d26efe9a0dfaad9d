"""A split's training rows, and fitting one model to them. Nothing that is fitted can reach other rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.detector.scaler import Scaler
from gnsswatch.store.model_folder import SCALED_BOOSTER, SCALED_TREES, SCALER, pack_arrays, pack_estimator
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.estimators import DEFAULT_ROUNDS, fit_booster, fit_estimator
from gnsswatch.training.splits import grouped_folds
from gnsswatch.training.swarm import Tuning
from gnsswatch.training.tables.models import ESTIMATOR, ESTIMATOR_FILE, NETWORK_FILE, NETWORKS, Model, filled
from gnsswatch.training.tables.settings import Settings

XGBOOST = "xgboost"


@dataclass(frozen=True, kw_only=True)
class Lesson:
    features: NDArray[np.floating]
    names: tuple[str, ...]
    labels: Integers
    groups: Integers
    settings: Settings
    checkpoints: Checkpoints

    def within(self, step: str) -> "Lesson":
        return replace(self, checkpoints=self.checkpoints.within(step))

    def only(self, names: Sequence[str]) -> "Lesson":
        return replace(self, features=self.features[:, [*map(self.names.index, names)]], names=tuple(names))

    def rows(self, places: Integers) -> "Lesson":
        return replace(
            self, features=self.features[places], labels=self.labels[places], groups=self.groups[places]
        )

    def sample(self, count: int | None) -> "Lesson":
        """About so many rows, with the classes in the same shares and none lost."""
        if count is None or count >= len(self.labels):
            return self
        counts = np.ceil(np.bincount(self.labels) * count / len(self.labels)).astype(np.int64)
        return self.rows(undersample(self.labels, counts, self.settings.seed))

    @property
    def fold_count(self) -> int:
        return max(min(self.settings.folds, len(np.unique(self.groups))), 2)

    def folds(self) -> Integers:
        return grouped_folds(self.labels, self.groups, self.fold_count, self.settings.seed)

    @functools.cached_property
    def scaler(self) -> Scaler:
        from sklearn.preprocessing import StandardScaler

        with np.errstate(invalid="ignore", divide="ignore"):  # a feature may be unknown throughout
            fitted = StandardScaler().fit(np.where(np.isfinite(self.features), self.features, np.nan))
        return Scaler(np.nan_to_num(fitted.mean_), np.nan_to_num(fitted.scale_, nan=1.0))

    @functools.cached_property
    def scaled(self) -> Floats32:
        return self.scaler(self.features)

    def fit(self, learner: str, tuning: Tuning | None = None) -> Model:
        """`learner` is XGBoost, a network, or one of `fit_estimator`'s names."""
        seed, checkpoints = self.settings.seed, self.checkpoints.within(learner)

        def booster() -> bytes:
            parameters, rounds = (tuning.parameters, tuning.rounds) if tuning else ({}, DEFAULT_ROUNDS)
            return fit_booster(self.scaled, self.labels, len(CLASS_NAMES), seed, parameters, rounds)

        def network() -> bytes:
            from gnsswatch.training.tables.networks import fit_weights

            rows = filled(self.scaled), self.labels
            return pack_arrays(fit_weights(learner, *rows, self.settings.epochs, seed, checkpoints))

        def estimator() -> bytes:
            return pack_estimator(fit_estimator(learner, filled(self.scaled), self.labels, seed))

        if learner == XGBOOST:
            return self._model(checkpoints, SCALED_TREES, SCALED_BOOSTER, booster)
        if learner in NETWORKS:
            return self._model(checkpoints, learner, NETWORK_FILE, network)
        return self._model(checkpoints, ESTIMATOR, ESTIMATOR_FILE, estimator)

    def _model(self, checkpoints: Checkpoints, kind: str, name: str, fit: Callable[[], bytes]) -> Model:
        def files() -> dict[str, bytes]:
            checkpoints.say(f"fitting {len(self.labels):,} rows of {len(self.names)} features")
            return {SCALER: self.scaler.packed(), name: fit()}

        return Model(kind=kind, features=self.names, files=checkpoints.files("files", files))


def undersample(labels: Integers, counts: Integers, seed: int) -> Integers:
    """The places, in order, of so many rows of each class that occurs."""
    from imblearn.under_sampling import RandomUnderSampler

    wanted = {number: int(counts[number]) for number in np.unique(labels).tolist()}
    sampler = RandomUnderSampler(sampling_strategy=wanted, random_state=seed)
    return np.asarray(np.sort(sampler.fit_resample(np.arange(len(labels))[:, None], labels)[0][:, 0]))
