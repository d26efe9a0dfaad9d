import numpy as np
import pytest
from numpy.testing import assert_array_equal
from torch import nn

from gnsswatch import InputError
from gnsswatch.training import fitting
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.fitting import Schedule, cross_entropy, fit_network, outputs, weights_of

FEATURES = np.random.default_rng(0).normal(size=(129, 3))
LABELS = (FEATURES[:, 0] > 0).astype(int)


def small():
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2))


@pytest.mark.parametrize("on_plateau", [False, True])
def test_an_interrupted_fit_ends_as_an_unbroken_one(tmp_path, monkeypatch, on_plateau):
    monkeypatch.setattr(fitting, "_SAVE_EVERY_S", 0)
    schedule = Schedule(epochs=9, batch_rows=32, learning_rate=0.1, decay=0.5, on_plateau=on_plateau)
    said = []

    def fit(checkpoints):
        return fit_network(small, cross_entropy, (FEATURES, LABELS), schedule, checkpoints=checkpoints)

    def interrupt(line):
        if line.startswith("epoch 5"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(Checkpoints(tmp_path, interrupt))
    (resumed, resumed_losses), (unbroken, losses) = fit(Checkpoints(tmp_path, said.append)), fit(None)
    assert said[0].startswith("epoch 6")
    assert resumed_losses == losses
    for name, weights in weights_of(unbroken).items():
        assert_array_equal(weights_of(resumed)[name], weights)
    assert np.mean(outputs(resumed, FEATURES).argmax(axis=1) == LABELS) > 0.9


def test_early_stopping_gives_back_the_best_epoch():
    schedule = Schedule(epochs=50, batch_rows=32, learning_rate=0.05, patience=3)
    contrary = FEATURES, 1 - LABELS
    network, losses = fit_network(small, cross_entropy, (FEATURES, LABELS), schedule, validation=contrary)
    assert len(losses) == np.argmin(losses) + 4 < 50
    assert cross_entropy(network, *map(fitting.as_tensor, contrary)).item() == pytest.approx(min(losses))


def test_a_fit_that_blows_up_says_so():
    with pytest.raises(InputError, match="not finite"):
        fit_network(small, cross_entropy, (FEATURES * np.nan, LABELS), Schedule(epochs=1, batch_rows=32))
