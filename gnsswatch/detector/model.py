"""A model that gives each channel and epoch the probabilities of the four classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gnsswatch.core.arrays import Floats32, Records
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, SignalClass
from gnsswatch.detector.trees import compile_trees
from gnsswatch.features.field import FIELD_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.store.model_folder import read_model_folder

SHIPPED_MODEL = Path(__file__).with_name("shipped")
CLASS_NAMES = tuple(signal_class.label for signal_class in SignalClass)

_TOP_CONTRIBUTIONS = 3


class ChannelModel:
    def __init__(self, folder: Path = SHIPPED_MODEL) -> None:
        self.card, booster_json = read_model_folder(folder)
        try:
            self._trees = compile_trees(booster_json)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None
        if unknown := set(self.card.features) - {*OBSERVABLE_NAMES, *PIR_NAMES, *FIELD_NAMES}:
            raise InputError(
                f"{folder}: the model needs {', '.join(sorted(unknown))}, which gnsswatch does not compute."
            )
        shape = (self._trees.feature_count, len(self._trees.base_margins))
        if shape != (len(self.card.features), len(CLASS_NAMES)) or self.card.classes != CLASS_NAMES:
            raise InputError(
                f"{folder}: the booster has to take the card's features, and give {', '.join(CLASS_NAMES)}."
            )
        takes_field_alone = set(self.card.features) <= set(FIELD_NAMES)
        self._field_columns = (
            np.array([*map(FIELD_NAMES.index, self.card.features)]) if takes_field_alone else None
        )

    def classify(self, rows: Records, pir: Records, field: Records) -> Floats32:
        """Shaped (epoch, channel, class), and NaN for a channel that cannot be judged."""
        can_judge = ~np.isnan(field["cn0_dbhz"])
        probabilities = np.full((*rows.shape, len(CLASS_NAMES)), np.nan, np.float32)
        probabilities[can_judge] = self._trees.probabilities(self._inputs(rows, pir, field)[can_judge])
        return probabilities

    def contributions(
        self, rows: Records, pir: Records, field: Records, blamed: SignalClass
    ) -> dict[str, float]:
        """The features that did most to put these channels in this class, with their mean log odds."""
        moves = self._trees.contributions(self._inputs(rows, pir, field))
        log_odds = (moves[:, blamed] - moves[:, SignalClass.AUTHENTIC]).mean(axis=0)
        leading = np.argsort(-log_odds, kind="stable")[:_TOP_CONTRIBUTIONS]
        return {self.card.features[n]: round(float(log_odds[n]), 2) for n in leading if log_odds[n] > 0}

    def _inputs(self, rows: Records, pir: Records, field: Records) -> Floats32:
        if self._field_columns is None:
            return np.stack([_column(name, (rows, pir, field)) for name in self.card.features], axis=-1)
        return field[..., None].view(np.float32).take(self._field_columns, axis=-1)


def _column(name: str, tables: Sequence[Records]) -> Records:
    return next(table[name] for table in tables if name in (table.dtype.names or ()))
