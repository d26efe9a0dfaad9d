"""The CNN-XGBoost stack: a CNN's features joined to its inputs, XGBoost, and a logistic regression on top."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from gnsswatch.capture.flight.log import FlightLog, stacked
from gnsswatch.capture.flight.rotations import GRAVITY_MPS2, inverse, rotated, unit
from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.detector.scaler import Scaler, unpack_scaler
from gnsswatch.detector.trees import compile_trees
from gnsswatch.monitor.flight import Classifier
from gnsswatch.store.files import read_limited
from gnsswatch.store.model_folder import SCALED_BOOSTER, SCALER, pack_arrays, read_arrays, read_card
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.estimators import fit_booster, fit_estimator, softmax
from gnsswatch.training.fitting import Schedule, cross_entropy, fit_network, outputs, weights_of, with_weights
from gnsswatch.training.splits import grouped_folds, held_out

CLASSES = ("authentic", "spoofed")
FOLDS, ROUNDS = 5, 100
# The paper's names, from its table 1.
_GPS_COLUMNS = {
    "lat": "lat_deg",
    "lon": "lon_deg",
    "alt": "height_m",
    "vel": "speed_mps",
    "vel_n": "north_mps",
    "vel_e": "east_mps",
    "vel_d": "down_mps",
    "cog_rad": "course_rad",
}
FEATURES = (*_GPS_COLUMNS, *(f"{sensor}[{axis}]" for sensor in ("gyro", "acc", "mag") for axis in range(3)))

_CNN, _TOP = "cnn.npz", "top.npz"
_MAX_AGE_S = 1.5
_FILTERS, _DEEP_FEATURES, _DROPOUT = 32, 64, 0.3
_SMOTE_NEIGHBOURS, _VALIDATION_SHARE = 5, 0.2
_LEAST_CHANCE = 1e-6


def feature_rows(flight: FlightLog) -> Floats:
    """A row for each fix, with each sensor's last sample before it. Nothing is interpolated."""
    t_s = flight.fixes["t_s"]
    turn, force, magnetic, acceleration, attitude = (
        series.latest(t_s, _MAX_AGE_S)
        for series in (
            flight.turn_rad_s,
            flight.force_mps2,
            flight.magnetic_gauss,
            flight.acceleration_mps2,
            flight.attitude,
        )
    )
    if not flight.force_mps2.t_s.size:
        force = rotated(inverse(unit(attitude)), acceleration - GRAVITY_MPS2)
    return np.concatenate(
        [stacked(flight.fixes, tuple(_GPS_COLUMNS.values())), turn, force, magnetic], axis=1
    )


def scaler_of(features: Floats) -> Scaler:
    return Scaler(features.mean(axis=0), np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1.0))


def balanced(features: Floats32, labels: Integers, seed: int) -> tuple[Floats32, Integers]:
    """SMOTE. It takes two rows to draw a line between."""
    from imblearn.over_sampling import SMOTE

    if (fewest := int(np.bincount(labels, minlength=len(CLASSES)).min())) < 2:
        return features, labels
    smote = SMOTE(k_neighbors=min(_SMOTE_NEIGHBOURS, fewest - 1), random_state=seed)
    more_features, more_labels = smote.fit_resample(features, labels)
    return more_features, more_labels


def _cnn(feature_count: int) -> nn.Sequential:
    """All but the last two layers make the deep features."""
    return nn.Sequential(
        nn.Unflatten(1, (1, feature_count)),
        nn.Conv1d(1, _FILTERS, kernel_size=3, padding=1),
        nn.PReLU(_FILTERS),
        nn.MaxPool1d(2, ceil_mode=True),
        nn.Dropout(_DROPOUT),
        nn.Flatten(),
        nn.Linear(_FILTERS * -(-feature_count // 2), _DEEP_FEATURES),
        nn.ReLU(),
        nn.Dropout(_DROPOUT),
        nn.Linear(_DEEP_FEATURES, len(CLASSES)),
    )


def _joined(cnn: nn.Sequential, scaled: Floats32) -> Floats32:
    return np.concatenate([scaled, outputs(cnn[:-2], scaled)], axis=1)


@dataclass(frozen=True)
class Base:
    scaler: Scaler
    cnn: nn.Sequential
    booster: bytes

    def log_odds(self, features: Floats) -> Floats32:
        """Shaped (row, 1)."""
        chances = compile_trees(self.booster).probabilities(_joined(self.cnn, self.scaler(features)))
        return np.asarray(np.diff(np.log(chances.clip(_LEAST_CHANCE)), axis=1), np.float32)


@dataclass(frozen=True)
class Stack:
    base: Base
    top: Floats
    """The logistic regression's slope and intercept."""

    def probabilities(self, features: Floats) -> Floats32:
        return softmax((self.base.log_odds(features) * self.top[0] + self.top[1]) * [0, 1])

    def files(self) -> dict[str, bytes]:
        return {
            SCALER: self.base.scaler.packed(),
            _CNN: pack_arrays(weights_of(self.base.cnn)),
            SCALED_BOOSTER: self.base.booster,
            _TOP: pack_arrays({"top": self.top}),
        }


def _fit_base(
    features: Floats, labels: Integers, groups: Integers, epochs: int, seed: int, checkpoints: Checkpoints
) -> Base:
    """The rows that stop the CNN early are set aside before SMOTE, so that none is a blend of its own."""
    scaler = scaler_of(features)
    scaled, is_held = scaler(features), held_out(labels, groups, _VALIDATION_SHARE, seed)
    train = balanced(scaled[~is_held], labels[~is_held], seed)
    schedule = Schedule(
        epochs=epochs,
        batch_rows=max(32, len(train[1]) // 64),
        patience=10,
        decay=0.5,
        decay_epochs=4,
        on_plateau=True,
    )
    cnn, _ = fit_network(
        lambda: _cnn(features.shape[1]),
        cross_entropy,
        train,
        schedule,
        validation=(scaled[is_held], labels[is_held]) if is_held.any() else None,
        seed=seed,
        checkpoints=checkpoints,
    )
    more_scaled, more_labels = balanced(scaled, labels, seed)
    booster = fit_booster(_joined(cnn, more_scaled), more_labels, len(CLASSES), seed, {"eta": 0.1}, ROUNDS)
    return Base(scaler, cnn, booster)


def fit_stack(
    features: Floats, labels: Integers, groups: Integers, epochs: int, seed: int, checkpoints: Checkpoints
) -> Stack:
    """The regression learns from each row's log odds under a scaler, CNN and booster that never saw it."""
    folds, unseen = grouped_folds(labels, groups, FOLDS, seed), np.empty((len(labels), 1), np.float32)
    for fold in range(FOLDS):
        rows, steps = folds != fold, checkpoints.within(f"fold-{fold + 1}")
        base = _fit_base(features[rows], labels[rows], groups[rows], epochs, seed, steps)
        unseen[~rows] = base.log_odds(features[~rows])
    top = fit_estimator("logistic-regression", *balanced(unseen, labels, seed))
    base = _fit_base(features, labels, groups, epochs, seed, checkpoints.within("all-folds"))
    return Stack(base, np.array([top.coef_[0, 0], top.intercept_[0]], np.float64))


def read_classifier(folder: Path) -> Classifier:
    card, top = read_card(folder), read_arrays(folder / _TOP).get("top", np.empty(0))
    count, booster = len(card.features), read_limited(folder / SCALED_BOOSTER)
    trees = compile_trees(booster)
    is_sound = (trees.feature_count, trees.class_count) == (count + _DEEP_FEATURES, len(CLASSES))
    if not is_sound or not set(card.features) <= set(FEATURES) or top.shape != (2,) or top.dtype.kind != "f":
        raise InputError(f"{folder}: its files do not make a CNN-XGBoost stack.")
    scaler = unpack_scaler(read_limited(folder / SCALER), folder / SCALER, count)
    stack = Stack(Base(scaler, with_weights(_cnn(count), read_arrays(folder / _CNN)), booster), top)

    def spoofed_chances(flight: FlightLog) -> Floats:
        features = feature_rows(flight)[:, [*map(FEATURES.index, card.features)]]
        chances, is_whole = np.full(len(features), np.nan), np.isfinite(features).all(axis=1)
        if not is_whole.any():
            lacking = np.array(card.features)[np.isnan(features).all(axis=0)]
            raise InputError(
                f"{flight.name}: it lacks {', '.join(lacking) or 'whole rows'}, which {folder} needs."
            )
        chances[is_whole] = stack.probabilities(features[is_whole])[:, 1]
        return chances

    return Classifier(f"{card.name} {card.version}", spoofed_chances)
