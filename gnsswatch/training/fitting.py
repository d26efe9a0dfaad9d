"""The one loop that fits every torch network, with checkpoints that are plain arrays."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.errors import InputError
from gnsswatch.store.model_folder import Arrays
from gnsswatch.training.checkpoints import Checkpoints

_Network = TypeVar("_Network", bound=nn.Module)
Loss: TypeAlias = Callable[..., Tensor]
"""From the network, and a batch of each of the arrays, to the batch's mean loss."""

_SAVE_EVERY_S = 5.0
_PREDICTED_ROWS = 2048


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """For Adam."""

    epochs: int
    batch_rows: int
    learning_rate: float = 1e-3
    patience: int | None = None
    """Stop after so many epochs without a better validation loss."""
    decay: float = 1.0
    """Multiplies the learning rate every `decay_epochs`, or with `on_plateau` after so many stale ones."""
    decay_epochs: int = 1
    on_plateau: bool = False
    max_gradient_norm: float | None = None

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_rows, self.decay_epochs) < 1 or not 0 < self.decay <= 1:
            raise InputError("A fit needs at least one epoch and one row a batch, and a decay of 0 to 1.")


def cross_entropy(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(network(inputs), labels)


def fit_network(
    build: Callable[[], _Network],
    loss: Loss,
    train: Sequence[NDArray[Any]],
    schedule: Schedule,
    *,
    validation: Sequence[NDArray[Any]] | None = None,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
) -> tuple[_Network, list[float]]:
    """The network, ready to predict, and each epoch's loss. A resumed fit ends as an unbroken one does.

    With `validation` the losses are on those rows, and the network is that of the best epoch.
    """
    checkpoints = checkpoints or Checkpoints()
    torch.manual_seed(seed)
    network, tensors = build(), [*map(as_tensor, train)]
    optimiser = torch.optim.Adam(network.parameters(), schedule.learning_rate)
    end_epoch = _scheduler(optimiser, schedule)
    losses, best = _resume(checkpoints.load("network"), network, optimiser)
    for earlier in losses:
        end_epoch(earlier)
    saved_s = time.monotonic()
    while not _is_over(losses, schedule):
        # Seeded afresh, so that no generator's state has to be kept.
        torch.manual_seed(int(np.random.SeedSequence([seed, len(losses)]).generate_state(1)[0]))
        mean = _train_epoch(network, loss, tensors, optimiser, schedule)
        if validation is not None:
            mean = _mean_loss(network, loss, [*map(as_tensor, validation)])
        if not math.isfinite(mean):
            raise InputError("A network's loss is not finite. Look for extreme values in the data.")
        if validation is None or mean < min(losses, default=math.inf):
            best = weights_of(network)
        losses.append(mean)
        end_epoch(mean)
        if _is_over(losses, schedule) or time.monotonic() - saved_s >= _SAVE_EVERY_S:
            checkpoints.save("network", _state(losses, best, network, optimiser))
            checkpoints.say(f"epoch {len(losses)} of at most {schedule.epochs}, loss {mean:.4g}")
            saved_s = time.monotonic()
    return with_weights(network, best), losses


def outputs(network: Callable[[Tensor], Tensor], inputs: NDArray[Any]) -> Floats32:
    """Of a network that is ready to predict, a batch at a time."""
    with torch.inference_mode():
        return torch.cat([*map(network, torch.split(as_tensor(inputs), _PREDICTED_ROWS))]).numpy()


def as_tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))


def weights_of(network: nn.Module) -> Arrays:
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def with_weights(network: _Network, weights: Arrays) -> _Network:
    """Ready to predict."""
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except (RuntimeError, TypeError):
        raise InputError("The weights do not fit the network that they are meant for.") from None
    return network.eval()


def _scheduler(optimiser: torch.optim.Optimizer, schedule: Schedule) -> Callable[[float], None]:
    if schedule.on_plateau and schedule.decay < 1:
        return ReduceLROnPlateau(optimiser, factor=schedule.decay, patience=schedule.decay_epochs).step
    steps = StepLR(optimiser, schedule.decay_epochs, schedule.decay)
    optimiser.step()  # changes nothing without gradients, and lets a resumed fit replay the schedule
    return lambda _: steps.step()


def _is_over(losses: list[float], schedule: Schedule) -> bool:
    stale = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
    return len(losses) >= schedule.epochs or (schedule.patience is not None and stale >= schedule.patience)


def _train_epoch(
    network: nn.Module,
    loss: Loss,
    tensors: list[Tensor],
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
) -> float:
    network.train()
    rows, total = len(tensors[0]), 0.0
    # Equal batches, because batch normalisation cannot take a last one of a single row.
    for batch in torch.randperm(rows).tensor_split(math.ceil(rows / schedule.batch_rows)):
        optimiser.zero_grad()
        mean = loss(network, *(tensor[batch] for tensor in tensors))
        torch.autograd.backward(mean)
        if schedule.max_gradient_norm:
            nn.utils.clip_grad_norm_(network.parameters(), schedule.max_gradient_norm)
        optimiser.step()
        total += mean.item() * len(batch)
    return total / rows


def _mean_loss(network: nn.Module, loss: Loss, tensors: list[Tensor]) -> float:
    network.eval()
    batches = zip(*(torch.split(tensor, _PREDICTED_ROWS) for tensor in tensors), strict=True)
    with torch.no_grad():
        return sum(loss(network, *batch).item() * len(batch[0]) for batch in batches) / len(tensors[0])


def _state(losses: list[float], best: Arrays, network: nn.Module, optimiser: torch.optim.Optimizer) -> Arrays:
    parts = {"best": best, "last": weights_of(network)}
    for number, moments in optimiser.state_dict()["state"].items():
        parts[str(number)] = {name: tensor.numpy() for name, tensor in moments.items()}
    flat = {f"{part}:{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
    return flat | {"fit:losses": np.array(losses)}


def _resume(
    state: Arrays | None, network: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[list[float], Arrays]:
    if state is None:
        return [], {}
    parts: dict[str, Arrays] = {}
    for key, array in state.items():
        part, _, name = key.partition(":")
        parts.setdefault(part, {})[name] = array
    with_weights(network, parts["last"])
    moments = {
        int(part): {name: torch.tensor(array) for name, array in arrays.items()}
        for part, arrays in parts.items()
        if part.isdigit()
    }
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return parts["fit"]["losses"].tolist(), parts["best"]
