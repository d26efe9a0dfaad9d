"""The recurrent teachers that predict a flight's next step, and the distillation of one into a student."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gnsswatch.capture.flight.rotations import about, rotated
from gnsswatch.core.arrays import Floats, Floats32, Integers, Records
from gnsswatch.core.errors import InputError
from gnsswatch.detector.flight.student import UNIT_MPS2, WIDTHS, Student, network_inputs
from gnsswatch.features.motion import STEP_S
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.fitting import Schedule, fit_network, outputs

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}
HIDDEN_UNITS, HISTORY_STEPS, ALPHA = 12, 8, 0.45

_MIN_STEPS = 20
_OUTLIER = 5.0  # in usual errors: a glitch, which no prediction should follow
_ADDED_MPS, _ADDED_MPS2, _ADDED_SHARE = 12.0, 4.0, 0.3
_MAX_UNITS = 8.0


class Recurrent(nn.Module):
    def __init__(self, cell: str, layers: int) -> None:
        super().__init__()
        self.cells = CELLS[cell](WIDTHS[0], HIDDEN_UNITS, layers, batch_first=True)
        self.head = nn.Linear(HIDDEN_UNITS, WIDTHS[-1])

    def forward(self, histories: Tensor) -> Tensor:
        predicted: Tensor = self.head(self.cells(histories)[0][:, -1])
        return predicted


@dataclass(frozen=True)
class Teacher:
    network: Recurrent
    threshold: float

    def predict_mps2(self, steps: Records) -> Floats:
        histories = _teacher_inputs(steps["inputs"][_history_rows(steps)])
        return outputs(self.network, histories).astype(np.float64) * UNIT_MPS2


class Examples(NamedTuple):
    """As the networks take them."""

    histories: Floats32
    inputs: Floats32
    targets: Floats32
    weights: Floats32
    """One over the usual error, so that a noisy flight does not drown a quiet one."""


def _history_rows(steps: Records) -> Integers:
    """For each step the ones that led to it, oldest first."""
    rows = [np.arange(len(steps))]
    for _ in range(HISTORY_STEPS - 1):
        rows.append(steps["anchor"][rows[-1]])
    return np.stack(rows[::-1], axis=1)


def _teacher_inputs(histories: Floats) -> Floats32:
    """Each step is given less the last, as the differences between them are what there is to learn from."""
    relative = histories - histories[:, -1:] * np.repeat([1, 0], 3)
    return np.asarray((np.nan_to_num(relative) / UNIT_MPS2).clip(-_MAX_UNITS, _MAX_UNITS), np.float32)


def examples_of(flights: Sequence[Records], seed: int, least: int) -> Examples:
    """About one `STEP` a second, each turned to a new heading, and repeated up to `least`.

    Some also get a manoeuvre added to fixes and IMU alike. That is exact, and lets a hover teach flight.
    """
    parts = []
    for steps in flights:
        error = (steps["seen_mps2"] - steps["inputs"][:, 3:]) / steps["scale_mps2"]
        rows = np.flatnonzero(steps["judged"] & (np.linalg.norm(error, axis=1) < _OUTLIER))
        rows = rows[np.unique(steps["t_s"][rows] // STEP_S, return_index=True)[1]]
        parts.append(steps[_history_rows(steps)[rows]])
    if (count := sum(map(len, parts))) < _MIN_STEPS:
        raise InputError(
            f"The logs have {count} s of benign flight with GPS and IMU for one part of the training, and "
            f"each part takes {_MIN_STEPS} s. Give longer logs, or add --simulate."
        )
    chains = np.tile(np.concatenate(parts), (-(-least // count), 1))
    rng, count = np.random.default_rng(seed), len(chains)
    heading = about(rng.uniform(0, 2 * np.pi, (count, 1, 1)) * [0, 0, 1])
    last_mps, felt_mps2, seen_mps2 = (
        rotated(heading, vectors)
        for vectors in (chains["inputs"][..., :3], chains["inputs"][..., 3:], chains["seen_mps2"][:, -1:])
    )
    is_added = rng.random((count, 1, 1)) < _ADDED_SHARE
    added_mps2 = is_added * rng.uniform(0, _ADDED_MPS2, (count, 1, 1)) * rng.normal(size=felt_mps2.shape)
    gained_mps = added_mps2 * np.nan_to_num(chains["lead_s"])[..., None]
    last_mps += (
        np.cumsum(gained_mps, axis=1) - gained_mps + is_added * rng.normal(0, _ADDED_MPS, (count, 1, 3))
    )
    histories = np.concatenate([last_mps, felt_mps2 + added_mps2], axis=2)
    return Examples(
        _teacher_inputs(histories),
        network_inputs(histories[:, -1]),
        ((seen_mps2 + added_mps2)[:, -1] / UNIT_MPS2).astype(np.float32),
        (UNIT_MPS2 / chains["scale_mps2"][:, -1]).astype(np.float32),
    )


def _squared_error(given: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    return ((given - wanted) * weights).square().mean()


def _teacher_loss(network: nn.Module, histories: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return _squared_error(network(histories), targets, weights)


def student_loss(
    network: nn.Module, inputs: Tensor, taught: Tensor, targets: Tensor, weights: Tensor
) -> Tensor:
    """The paper's equation 11."""
    given = network(inputs)
    return _squared_error(given, taught, weights) + ALPHA * _squared_error(given, targets, weights)


def _schedule(epochs: int) -> Schedule:
    return Schedule(
        epochs=epochs,
        batch_rows=128,
        patience=8,
        decay=0.3,
        decay_epochs=3,
        on_plateau=True,
        max_gradient_norm=5.0,
    )


def fit_teacher(
    cell: str,
    layers: int,
    examples: tuple[Examples, Examples],
    epochs: int,
    seed: int,
    checkpoints: Checkpoints,
) -> Recurrent:
    """`examples` are for training and for validation."""
    train, validation = ((one.histories, one.targets, one.weights) for one in examples)
    return fit_network(
        lambda: Recurrent(cell, layers),
        _teacher_loss,
        train,
        _schedule(epochs),
        validation=validation,
        seed=seed,
        checkpoints=checkpoints,
    )[0]


def distil(
    teacher: Recurrent, examples: tuple[Examples, Examples], epochs: int, seed: int, checkpoints: Checkpoints
) -> Student:
    """Its threshold is still to be set."""

    def build() -> nn.Sequential:
        layers = [layer for widths in pairwise(WIDTHS) for layer in (nn.Linear(*widths), nn.ReLU())]
        return nn.Sequential(*layers[:-1])

    train, validation = (
        (one.inputs, outputs(teacher, one.histories), one.targets, one.weights) for one in examples
    )
    network, _ = fit_network(
        build,
        student_loss,
        train,
        _schedule(epochs),
        validation=validation,
        seed=seed,
        checkpoints=checkpoints,
    )
    linear = (layer for layer in network if isinstance(layer, nn.Linear))
    return Student(tuple(torch.vstack([one.weight.T, one.bias]).detach().numpy() for one in linear), 1.0)
