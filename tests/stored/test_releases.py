"""What released versions wrote, from the simulated scenario beside it."""

import json
import shutil
from pathlib import Path

import numpy as np
import xgboost
from support import Watched

from gnsswatch import Run, load_scenario, write_report

HERE = Path(__file__).parent


def test_a_run_folder_opens_whole(tmp_path):
    run = Run(shutil.copytree(HERE / "run-0.1.0", tmp_path / "run"))
    (event,) = run.events()
    assert (run.summary.verdict, event.t_s, event.prns) == ("spoofing", 1.18, (1, 2, 5, 6))
    assert (len(run.observables()), len(run.receiver())) == (240, 60)
    assert "make up 78% of the band" in write_report(run.folder).read_text()


def test_a_scenario_and_a_model_card_still_serve(tmp_path):
    shutil.copy(HERE / "model-0.1.0.json", tmp_path / "model.json")
    names = json.loads((tmp_path / "model.json").read_text())["features"]
    inputs = np.random.default_rng(0).random((400, len(names)))
    table = xgboost.DMatrix(inputs, inputs[:, names.index("sky_power_share")] > 0.5)
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 4}, table, 30)
    booster.save_model(tmp_path / "booster.json")
    (alarm,) = Watched(load_scenario(HERE / "scenario-0.1.0.toml"), model=tmp_path).alarms
    assert (alarm.signal_class.label, next(iter(alarm.contributions))) == ("simplistic", "sky_power_share")
