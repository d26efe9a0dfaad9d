"""A model that gives each channel and epoch the probabilities of the four classes.

It is one booster for all four, or one that tells false from authentic and another for the kind of attack.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32, Records
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, SignalClass
from gnsswatch.detector.scaler import unpack_scaler
from gnsswatch.detector.trees import CompiledTrees, compile_trees
from gnsswatch.features.field import FIELD_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.store.files import read_limited
from gnsswatch.store.model_folder import (
    BOOSTER,
    KINDS,
    SCALED_BOOSTER,
    SCALED_TREES,
    SCALER,
    TREES,
    ModelCard,
    read_card,
)

SHIPPED_MODEL = Path(__file__).with_name("shipped")
REDUCED_MODEL = Path(__file__).with_name("shipped_reduced")
"""For GNSS-SDR's observables."""
CLASS_NAMES = tuple(signal_class.label for signal_class in SignalClass)

_KIND_COUNT = len(CLASS_NAMES) - 1
_WORTH_A_KIND = 0.05  # a smaller chance of being false is shared evenly, which saves most of the work
_TOP_CONTRIBUTIONS = 3


def read_channel_card(folder: Path) -> ModelCard:
    """Of a model for a receiver's channels, whatever its kind."""
    card = read_card(folder)
    if unknown := set(card.features) - {*OBSERVABLE_NAMES, *PIR_NAMES, *FIELD_NAMES}:
        raise InputError(
            f"{folder}: the model needs {', '.join(sorted(unknown))}, which gnsswatch does not compute."
        )
    if card.classes != CLASS_NAMES:
        raise InputError(f"{folder}: the model has to give {', '.join(CLASS_NAMES)}.")
    return card


def compile_classifier(content: bytes, path: Path, feature_count: int, *class_counts: int) -> CompiledTrees:
    try:
        trees = compile_trees(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if trees.feature_count != feature_count or trees.class_count not in class_counts:
        counts = " or ".join(map(str, class_counts))
        raise InputError(f"{path} has to take the card's features, and give {counts} classes.")
    return trees


class ChannelModel:
    def __init__(self, folder: Path = SHIPPED_MODEL) -> None:
        self.card = read_channel_card(folder)
        if self.card.kind not in (TREES, SCALED_TREES):
            raise InputError(
                f"{folder}: a {self.card.kind} model can only classify tables. "
                "For a signal, train one with --method pir-pso-xgboost."
            )
        self._scaler, booster = None, BOOSTER
        if self.card.kind == SCALED_TREES:
            path, booster = folder / SCALER, SCALED_BOOSTER
            self._scaler = unpack_scaler(read_limited(path), path, len(self.card.features))
        self._trees = self._compiled(folder / booster, len(CLASS_NAMES), 2)
        self._kinds = self._compiled(folder / KINDS, _KIND_COUNT) if self._trees.class_count == 2 else None
        takes_field_alone = set(self.card.features) <= set(FIELD_NAMES)
        self._field_columns = (
            np.array([*map(FIELD_NAMES.index, self.card.features)]) if takes_field_alone else None
        )

    def _compiled(self, path: Path, *class_counts: int) -> CompiledTrees:
        return compile_classifier(read_limited(path), path, len(self.card.features), *class_counts)

    def classify(self, rows: Records, pir: Records, field: Records) -> Floats32:
        """Shaped (epoch, channel, class), and NaN for a channel that cannot be judged."""
        can_judge = ~np.isnan(field["cn0_dbhz"])
        if self._scaler and self._field_columns is None:
            # It has learnt from complete rows only, so it waits until the time is decoded.
            can_judge &= np.all([np.isfinite(rows[name]) for name in OBSERVABLE_NAMES], axis=0)
        probabilities = np.full((*rows.shape, len(CLASS_NAMES)), np.nan, np.float32)
        probabilities[can_judge] = self.probabilities(self._inputs(rows, pir, field)[can_judge])
        return probabilities

    def contributions(self, rows: Records, pir: Records, field: Records) -> dict[str, float]:
        """The features that did most to make these channels seem false, with their mean log odds."""
        moves = self._trees.contributions(self._scaled(self._inputs(rows, pir, field))).mean(axis=0)
        log_odds = moves[0] if len(moves) == 1 else moves[1 + moves[1:].sum(axis=1).argmax()] - moves[0]
        leading = np.argsort(-log_odds, kind="stable")[:_TOP_CONTRIBUTIONS]
        return {self.card.features[n]: round(float(log_odds[n]), 2) for n in leading if log_odds[n] > 0}

    def probabilities(self, features: NDArray[np.floating]) -> Floats32:
        """From (row, the card's feature) to (row, class)."""
        inputs = self._scaled(features)
        given = self._trees.probabilities(inputs)
        if self._kinds is None:
            return given
        false = given[:, 1:] / np.full(_KIND_COUNT, _KIND_COUNT, np.float32)
        if (doubted := np.flatnonzero(given[:, 1] > _WORTH_A_KIND)).size:
            false[doubted] = given[doubted, 1:] * self._kinds.probabilities(inputs[doubted])
        return np.concatenate([given[:, :1], false], axis=1)

    def _scaled(self, features: NDArray[np.floating]) -> NDArray[np.floating]:
        return self._scaler(features) if self._scaler else features

    def _inputs(self, rows: Records, pir: Records, field: Records) -> Floats32:
        if self._field_columns is None:
            return np.stack([_column(name, (rows, pir, field)) for name in self.card.features], axis=-1)
        return field[..., None].view(np.float32).take(self._field_columns, axis=-1)


def _column(name: str, tables: Sequence[Records]) -> Records:
    return next(table[name] for table in tables if name in (table.dtype.names or ()))
