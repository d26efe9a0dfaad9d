"""A fitted model as its files, and running it from them. What is scored is therefore what is saved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.errors import InputError
from gnsswatch.detector.model import CLASS_NAMES, ChannelModel, compile_classifier, read_channel_card
from gnsswatch.detector.scaler import Scaler, unpack_scaler
from gnsswatch.store.files import read_limited
from gnsswatch.store.model_folder import (
    BOOSTER,
    SCALED_BOOSTER,
    SCALED_TREES,
    SCALER,
    TREES,
    ModelCard,
    unpack_arrays,
    unpack_estimator,
)
from gnsswatch.training.estimators import estimator_probabilities, softmax
from gnsswatch.training.extras import require_extra

ESTIMATOR, STACK, TABNET = "estimator", "stack", "tabnet"
NETWORKS = ("mlp", "cnn", "rnn", "lstm", TABNET)
STACK_BASES = (SCALED_TREES, ESTIMATOR, TABNET)
ESTIMATOR_FILE, NETWORK_FILE, META_FILE = "estimator.skops", "network.npz", "meta.skops"

Predictor: TypeAlias = Callable[[NDArray[np.floating]], Floats32]
"""From (row, feature) to (row, class)."""

_FILES = {
    TREES: (BOOSTER,),
    SCALED_TREES: (SCALER, SCALED_BOOSTER),
    ESTIMATOR: (SCALER, ESTIMATOR_FILE),
    **dict.fromkeys(NETWORKS, (SCALER, NETWORK_FILE)),
    STACK: (SCALER, SCALED_BOOSTER, ESTIMATOR_FILE, NETWORK_FILE, META_FILE),
}


@dataclass(frozen=True, kw_only=True)
class Model:
    kind: str
    features: tuple[str, ...]
    files: Mapping[str, bytes]
    facts: dict[str, Any] = field(default_factory=dict)
    """What was chosen or found while fitting it."""
    folder: Path = Path()
    """Where it was read from."""

    def scaled(self, features: NDArray[np.floating]) -> Floats32:
        return features.astype(np.float32) if self.kind == TREES else self._scaler()(features)

    def probabilities(self, features: NDArray[np.floating]) -> Floats32:
        return self.predictor()(features)

    def predictor(self) -> Predictor:
        if self.kind == TREES:
            return ChannelModel(self.folder).probabilities
        scaler, whole = self._scaler(), self.part(self.kind)
        return lambda features: whole(scaler(features))

    def part(self, kind: str) -> Predictor:
        """For scaled features. It is the whole model, or one of a stack's bases."""
        if kind == SCALED_TREES:
            return self._trees()
        if kind == ESTIMATOR:
            return self._estimator(ESTIMATOR_FILE, len(self.features))
        if kind == STACK:
            bases = [*map(self.part, STACK_BASES)]
            meta = self._estimator(META_FILE, len(bases) * len(CLASS_NAMES) + len(self.features))
            return lambda scaled: meta(np.hstack([*(base(scaled) for base in bases), scaled]))
        logits = self.logits(kind)
        return lambda scaled: softmax(logits(scaled))

    def logits(self, kind: str) -> Predictor:
        from gnsswatch.training.fitting import outputs
        from gnsswatch.training.tables.networks import load_network

        weights = unpack_arrays(self.files[NETWORK_FILE], path := self.folder / NETWORK_FILE)
        try:
            network = load_network(kind, len(self.features), weights)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return lambda scaled: outputs(network, filled(scaled))

    def _scaler(self) -> Scaler:
        return unpack_scaler(self.files[SCALER], self.folder / SCALER, len(self.features))

    def _trees(self) -> Predictor:
        path = self.folder / SCALED_BOOSTER
        return compile_classifier(
            self.files[SCALED_BOOSTER], path, len(self.features), len(CLASS_NAMES)
        ).probabilities

    def _estimator(self, name: str, feature_count: int) -> Predictor:
        estimator = unpack_estimator(self.files[name], path := self.folder / name)
        classes = set(np.ravel(getattr(estimator, "classes_", -1)).tolist())
        fits = getattr(estimator, "n_features_in_", None) == feature_count
        if not fits or not classes <= set(range(len(CLASS_NAMES))) or not _has_sound_trees(estimator):
            raise InputError(f"{path} is not a sound classifier for the card's features and classes.")
        return lambda scaled: estimator_probabilities(estimator, filled(scaled), len(CLASS_NAMES))


def filled(scaled: NDArray[np.floating]) -> Floats32:
    """Only trees can take an unknown value. The others get the training rows' mean."""
    return np.asarray(np.nan_to_num(scaled), np.float32)


def _has_sound_trees(estimator: Any) -> bool:
    """scikit-learn follows a tree's pointers without looking where they lead."""
    for member in getattr(estimator, "estimators_", [estimator]):
        if (tree := getattr(member, "tree_", None)) is not None:
            if not 0 < tree.node_count <= tree.capacity:
                return False
            splits = np.flatnonzero(tree.children_left != -1)
            children = np.stack([tree.children_left[splits], tree.children_right[splits]])
            is_sound = (children > splits) & (children < tree.node_count)
            if not (is_sound & np.isin(tree.feature[splits], range(estimator.n_features_in_))).all():
                return False
    return True


def read_model(folder: Path) -> tuple[ModelCard, Model]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a model folder.")
    card = read_channel_card(folder)
    if card.kind not in _FILES:
        raise InputError(f"{folder}: gnsswatch cannot run a model of the kind {card.kind!r} on a table.")
    if card.kind not in (TREES, SCALED_TREES):
        require_extra("train" if card.kind == ESTIMATOR else "deep", f"The model in {folder}")
    files = {name: read_limited(folder / name) for name in _FILES[card.kind]}
    return card, Model(kind=card.kind, features=card.features, files=files, folder=folder)
