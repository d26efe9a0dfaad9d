"""The PIR paper's four neural baselines, and TabNet. Each takes one row's features and gives logits."""

import functools

import torch
from torch import Tensor, nn

from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.store.model_folder import Arrays
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.fitting import Schedule, cross_entropy, fit_network, weights_of, with_weights

_CLASSES = len(CLASS_NAMES)
_WIDTH = 64
_BATCH_ROWS = 256
_SPARSITY_WEIGHT = 1e-3  # pytorch-tabnet's own, as is the limit on the gradient


class _Recurrent(nn.Module):
    """It reads the features one after another."""

    def __init__(self, cell: type[nn.RNN | nn.LSTM]) -> None:
        super().__init__()
        self.cells, self.head = cell(1, _WIDTH, batch_first=True), nn.Linear(_WIDTH, _CLASSES)

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.head(self.cells(rows[..., None])[0][:, -1])
        return logits


class _TabNet(nn.Module):
    """With the Stack-TabNet paper's settings (its section 2.2.1)."""

    def __init__(self, features: int) -> None:
        from pytorch_tabnet.tab_network import TabNet

        super().__init__()
        self.body = TabNet(
            features,
            _CLASSES,
            n_d=128,
            n_a=128,
            n_steps=3,
            gamma=1.3,
            group_attention_matrix=torch.eye(features),
        )

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.body(rows)[0]
        return logits

    def loss(self, rows: Tensor, labels: Tensor) -> Tensor:
        """In mixed precision where the processor has it, which nearly halves the time."""
        with torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16()):
            logits, sparsity = self.body(rows)
        loss: Tensor = nn.functional.cross_entropy(logits.float(), labels) - _SPARSITY_WEIGHT * sparsity
        return loss


@functools.cache
def _has_bfloat16() -> bool:
    """An older torch cannot tell, and emulating it would be slower than single precision."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _build(kind: str, features: int) -> nn.Module:
    if kind == "tabnet":
        return _TabNet(features)
    if kind == "mlp":
        hidden = nn.Linear(features, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(_WIDTH, _CLASSES))
    if kind == "cnn":
        return nn.Sequential(
            nn.Unflatten(1, (1, features)),
            *(nn.Conv1d(1, _WIDTH // 2, 3, padding=1), nn.ReLU()),
            *(nn.Conv1d(_WIDTH // 2, _WIDTH // 2, 3, padding=1), nn.ReLU()),
            nn.Flatten(),
            *(nn.Linear(_WIDTH // 2 * features, _WIDTH), nn.ReLU()),
            nn.Linear(_WIDTH, _CLASSES),
        )
    return _Recurrent(nn.LSTM if kind == "lstm" else nn.RNN)


def fit_weights(
    kind: str, features: Floats32, labels: Integers, epochs: int, seed: int, checkpoints: Checkpoints
) -> Arrays:
    schedule = Schedule(
        epochs=epochs,
        batch_rows=_BATCH_ROWS,
        learning_rate=3e-3,
        decay=0.9,
        decay_epochs=10,
        max_gradient_norm=1.0,
    )
    network, _ = fit_network(
        functools.partial(_build, kind, features.shape[1]),
        _TabNet.loss if kind == "tabnet" else cross_entropy,
        (features, labels),
        schedule,
        seed=seed,
        checkpoints=checkpoints,
    )
    return weights_of(network)


def load_network(kind: str, features: int, weights: Arrays) -> nn.Module:
    return with_weights(_build(kind, features), weights)
