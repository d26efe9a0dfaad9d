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

    def classify(self, rows: Records, pir: Records, field: Records) -> Floats32:
        """Shaped (epoch, channel, class), and NaN for a channel that cannot be judged."""
        if self.card.features == FIELD_NAMES:
            inputs = field[..., None].view(np.float32)
        else:
            inputs = np.stack([_column(name, (rows, pir, field)) for name in self.card.features], axis=-1)
        can_judge = ~np.isnan(field["cn0_dbhz"])
        probabilities = np.full((*rows.shape, len(CLASS_NAMES)), np.nan, np.float32)
        probabilities[can_judge] = self._trees.probabilities(inputs[can_judge])
        return probabilities


def _column(name: str, tables: Sequence[Records]) -> Records:
    return next(table[name] for table in tables if name in (table.dtype.names or ()))
