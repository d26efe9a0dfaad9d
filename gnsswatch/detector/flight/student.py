"""The distilled network that predicts a flight's next step: 6, 16, 8 and 3 units, in numpy."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Records
from gnsswatch.core.errors import InputError
from gnsswatch.features.motion import MOTION_NAMES
from gnsswatch.store.model_folder import Arrays, read_arrays, read_card

SHIPPED_STUDENT = Path(__file__).with_name("shipped")
KIND, STACK_KIND = "flight-student", "flight-stack"
STUDENT, TEACHER = "student.npz", "teacher.npz"
WIDTHS = (len(MOTION_NAMES), 16, 8, 3)
UNIT_MPS2 = 5.0
"""Of a network's accelerations, going in and coming out."""

_UNIT_MPS = 20.0
_MAX_UNITS = np.array([2.0, 2.0, 2.0, 8.0, 8.0, 8.0])


class Predictor(Protocol):
    @property
    def threshold(self) -> float:
        """In usual errors."""

    def predict_mps2(self, steps: Records) -> Floats:
        """For each `STEP`, the acceleration that turns the last step into this one."""


def network_inputs(inputs: Floats) -> Floats32:
    """Bounded, because the step after a leap can be of any size."""
    scaled = np.nan_to_num(inputs) / np.repeat([_UNIT_MPS, UNIT_MPS2], 3)
    return np.asarray(scaled.clip(-_MAX_UNITS, _MAX_UNITS), np.float32)


@dataclass(frozen=True)
class Student:
    layers: tuple[Floats32, ...]
    """Each is shaped (inputs + 1, outputs), with the biases last."""
    threshold: float
    version: str = ""

    @classmethod
    def read(cls, folder: Path = SHIPPED_STUDENT) -> "Student":
        card = read_card(folder)
        if card.kind != KIND or card.features != MOTION_NAMES:
            raise InputError(f"{folder}: it is not a model that `gnsswatch flight train` made.")
        arrays = read_arrays(folder / STUDENT)
        shapes = {f"layer{n}": (width + 1, units) for n, (width, units) in enumerate(pairwise(WIDTHS))}
        is_sound = {name: array.shape for name, array in arrays.items()} == shapes | {
            "threshold": ()
        } and all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays.values())
        if not is_sound or not 0 < (threshold := float(arrays["threshold"])) < math.inf:
            raise InputError(f"{folder / STUDENT}: it does not hold a student's weights and threshold.")
        return cls(tuple(arrays[name] for name in shapes), threshold, card.version)

    def arrays(self) -> Arrays:
        layers = {f"layer{n}": layer for n, layer in enumerate(self.layers)}
        return layers | {"threshold": np.array(self.threshold)}

    def predict_mps2(self, steps: Records) -> Floats:
        units = network_inputs(steps["inputs"])
        for layer in self.layers[:-1]:
            units = np.maximum(units @ layer[:-1] + layer[-1], 0)
        return np.asarray((units @ self.layers[-1][:-1] + self.layers[-1][-1]) * UNIT_MPS2, np.float64)
