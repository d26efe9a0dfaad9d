import json

import numpy as np
from support import Watched

from gnsswatch.bench.truth import attack_labels
from gnsswatch.training.curriculum import Run
from gnsswatch.training.shipped import lesson, write_model


def narrow_runs(family, count, most_s):
    runs = (Run(family, seed, most_s) for seed in range(100))
    return [run for run in runs if run.scenario().front_end.sample_rate_hz <= 2.6e6][:count]


def test_a_model_fitted_to_some_scenarios_classes_another(tmp_path):
    *seen, unseen = narrow_runs("meaconing", 5, 30)
    runs = [*seen, *narrow_runs("open-sky", 2, 20), *narrow_runs("ds2", 2, 30), *narrow_runs("ds3", 2, 30)]
    write_model(tmp_path, [lesson(run).rows for run in runs], particles=2, iterations=1)
    assert json.loads((tmp_path / "model.json").read_text())["training"]["scenarios"] == len(runs)

    rows = Watched(unseen.scenario(), model=tmp_path).rows.dropna(subset="p_authentic")
    labels = attack_labels(unseen.scenario(), rows.t_s.to_numpy(), rows.PRN.to_numpy())
    given = rows.filter(regex="^p_").to_numpy().argmax(axis=1)
    assert 0.1 < (labels == 1).mean() < 0.9
    assert np.mean(given == labels) > 0.85
