import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from table_support import campaign, saved

from gnsswatch import InputError
from gnsswatch.cli.main import run
from gnsswatch.detector.model import ChannelModel
from gnsswatch.store.model_folder import pack_estimator, unpack_estimator
from gnsswatch.training import extras
from gnsswatch.training.swarm import _CrossValidation
from gnsswatch.training.tables import applying
from gnsswatch.training.tables.experiment import train
from gnsswatch.training.tables.explanation import explain_rows
from gnsswatch.training.tables.material import headline_split, read_material
from gnsswatch.training.tables.models import TABNET, read_model
from gnsswatch.training.tables.pir_pso_xgboost import PAPER_FEATURES
from gnsswatch.training.tables.settings import Settings
from gnsswatch.training.tables.table import read_table

PIR = "--method", "pir-pso-xgboost", "--particles", 2, "--iterations", 2, "--folds", 2, "--epochs", 2
STACK = "--method", "stack-tabnet", "--folds", 2, "--epochs", 1, "--shap-rows", 10, "--train-rows", 160
QUICK = Settings(particles=2, iterations=2, folds=2, baselines=False)


def command(*arguments):
    return run([*map(str, arguments)])


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return saved(campaign(), tmp_path_factory.mktemp("table") / "table.csv")


@pytest.fixture(scope="module")
def pir(table):
    assert command("train", table, *PIR, "--out", table.with_name("pir")) == 0
    return table.with_name("pir")


def test_the_pir_experiment_is_whole_and_its_model_carries_to_another_table(pir, tmp_path):
    metrics = metrics_of(pir)
    ablation = ["PIR-PSO-XGBoost", "PSO-XGBoost", "PIR-XGBoost", "XGBoost"]
    assert list(metrics["models"]) == [*ablation, "Logistic regression", "KNN", "MLP", "CNN", "RNN", "LSTM"]
    assert min(metrics[split]["macro_f1"] for split in ("grouped_split", "random_split")) > 0.9
    assert {"PC", "res_CP_PC"} & set(list(metrics["details"]["grouped_split"][ablation[0]]["importance"])[:1])
    assert "Feature importance" in (pir / "report.html").read_text()
    assert {path.suffix for path in pir.rglob("*.*")} == {".json", ".npz", ".skops", ".html"}

    other = saved(campaign(seed=1), tmp_path / "other.parquet")
    for model in (*(pir / "models").iterdir(), pir):
        assert command("classify", other, "--model", model, "--out", tmp_path / f"{model.name}.parquet") == 0
        classes = pd.read_parquet(tmp_path / f"{model.name}.parquet")
        assert_allclose(classes.filter(like="p_").sum(axis=1), 1, rtol=1e-5)
    assert np.mean(classes.predicted == campaign(seed=1).Output) > 0.95


def test_classify_keeps_every_row_in_its_place_and_text_as_text(pir, tmp_path, capsys):
    table = campaign(scenarios=2).assign(scenario="=1+1").drop(columns="Output")
    table = pd.concat([table, table[[False] * 100 + [True] + [False] * 59]], ignore_index=True)
    table.loc[5, "PD"] = np.nan
    arguments = "classify", saved(table, tmp_path / "t.csv"), "--model", pir, "--out", tmp_path / "out.csv"
    assert command(*arguments) == 0
    assert "1 duplicate, 1 with a value missing" in capsys.readouterr().out
    assert command(*arguments) == 2
    classes = pd.read_csv(tmp_path / "out.csv")
    assert classes.row.tolist() == list(range(2, 163))
    assert np.flatnonzero(classes["class"].isna()).tolist() == [5]
    assert classes["class"][160] == classes["class"][100] == "simplistic"
    assert set(classes.scenario) == {"'=1+1"}


def test_classify_gives_the_same_in_blocks_of_any_size(pir, table, tmp_path, monkeypatch):
    assert command("classify", table, "--model", pir, "--out", tmp_path / "whole.csv") == 0
    monkeypatch.setattr(applying, "_BLOCK_ROWS", 77)
    assert command("classify", table, "--model", pir, "--out", tmp_path / "blocks.csv") == 0
    assert (tmp_path / "blocks.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_command_that_has_used_torch_ends_quietly():
    program = "import torch; torch.optim.Adam([torch.zeros(1)]); from gnsswatch.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, check=True)
    assert b"leaked" not in done.stderr


def test_tree_shap_sums_to_the_models_output_and_is_plotted_by_class(pir, table, tmp_path):
    assert command("explain", table, "--model", pir, "--out", tmp_path / "why", "--rows", 80) == 0
    assert command("classify", table, "--model", pir, "--out", tmp_path / "classes.csv") == 0
    values = pd.read_csv(tmp_path / "why" / "shap.csv")
    classes = pd.read_csv(tmp_path / "classes.csv").set_index("row").loc[values.row]
    assert values.Output.value_counts().tolist() == [20] * 4
    sums = {name: values.filter(regex=f"^{name}_").sum(axis=1) for name in ("authentic", "simplistic")}
    assert_allclose(
        sums["simplistic"] - sums["authentic"], np.log(classes.p_simplistic / classes.p_authentic), atol=1e-3
    )
    page = (tmp_path / "why" / "report.html").read_text()
    assert all(f"sophisticated: SHAP {kind} plot" in page for kind in ("bar", "violin", "dependence"))


def test_nothing_is_learnt_from_the_test_rows(table, tmp_path):
    split = headline_split(read_material([table], None, PAPER_FEATURES, 10), 0.3, QUICK)
    changed = campaign()
    changed.loc[split.test, ["PC", "DO"]] *= -7
    for name, path in (("a", table), ("b", saved(changed, tmp_path / "changed.csv"))):
        train([path], tmp_path / name, QUICK)
    first, second = (read_model(tmp_path / name / "models" / "pir-pso-xgboost")[1] for name in "ab")
    assert first.files == second.files
    assert metrics_of(tmp_path / "a")["grouped_split"] != metrics_of(tmp_path / "b")["grouped_split"]


def test_an_interrupted_experiment_resumes_and_ends_as_an_unbroken_one(table, tmp_path, monkeypatch):
    def interrupt(line):
        if line.startswith("random_split, tuned, swarm: iteration 1"):
            raise KeyboardInterrupt

    fits, fit = [], _CrossValidation._fit
    monkeypatch.setattr(_CrossValidation, "_fit", lambda *given: fits.append(1) or fit(*given))
    with pytest.raises(KeyboardInterrupt):
        train([table], tmp_path / "broken", QUICK, on_progress=interrupt)
    resumed = train([table], tmp_path / "broken", QUICK)
    in_two_goes = len(fits)
    assert resumed == train([table], tmp_path / "whole", QUICK)
    assert len(fits) == 2 * in_two_goes
    assert read_model(tmp_path / "broken")[0] == read_model(tmp_path / "whole")[0]
    with pytest.raises(InputError, match="never overwritten"):
        train([table], tmp_path / "broken", QUICK)


@pytest.mark.parametrize("seed", range(4))
def test_without_scenarios_the_split_is_by_time_and_no_window_spans_it(tmp_path, seed):
    path = saved(campaign(seed, scenarios=4, rows=300).drop(columns="scenario"), tmp_path / "t.csv")
    material = read_material([path], None, PAPER_FEATURES, 10)
    split = headline_split(material, 0.3, QUICK)
    train_s, test_s = material.t_s[split.train], material.t_s[split.test]
    assert np.abs(train_s[:, None] - test_s).min() > 10.5 / 50
    for label in range(4):
        is_trained, is_tested = material.labels[split.train] == label, material.labels[split.test] == label
        assert train_s[is_trained].max() < test_s[is_tested].min()
        assert is_tested.sum() == pytest.approx(0.3 * np.sum(material.labels == label), abs=2)


def test_the_stack_is_retrained_on_what_shap_ranks_first(table, tmp_path):
    out = tmp_path / "stack"
    assert command("train", table, *STACK, "--out", out) == 0
    metrics, (card, model) = metrics_of(out), read_model(out)
    first = metrics["details"]["grouped_split"]["Stack-TabNet-1"]
    assert len(metrics["models"]) == 10
    assert metrics["models"]["Stack-TabNet-1"]["grouped_split"]["accuracy"] > 0.85
    assert first["undersampled_rows"] == 160
    assert list(card.features) == sorted(first["shap"], key=first["shap"].get, reverse=True)[:8]
    assert "Correlation of the features" in (out / "report.html").read_text()
    assert sum(metrics["splits"]["random_split"]["test_rows"].values()) == len(campaign()) / 4

    features = read_table(table, card.features).features(card.features)[::40]
    explanation = explain_rows(model, features)
    logits = model.logits(TABNET)(model.scaled(features))
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, logits, atol=1e-3)
    with pytest.raises(InputError, match="can only classify tables"):
        ChannelModel(out)

    forest = unpack_estimator(model.files["estimator.skops"], "forest")
    forest.estimators_[3].tree_.children_left[0] = 10**6
    (out / "estimator.skops").write_bytes(pack_estimator(forest))
    with pytest.raises(InputError, match="not a sound classifier"):
        read_model(out)[1].probabilities(features)


@pytest.mark.parametrize(
    ("model", "name"),
    [("xgboost", "scaler.npz"), ("xgboost", "scaled_booster.json"), ("lstm", "network.npz")],
)
def test_a_file_of_another_model_is_named(pir, table, tmp_path, capsys, model, name):
    folder = shutil.copytree(pir / "models" / model, tmp_path / "model")
    shutil.copy(pir / ("models/rnn" if model == "lstm" else ".") / name, folder)
    assert command("classify", table, "--model", folder, "--out", tmp_path / "out.csv") == 2
    assert name in capsys.readouterr().err


def test_without_torch_the_command_says_what_to_install(table, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "torch" else name)
    assert command("train", table, *STACK, "--out", tmp_path / "stack") == 2
    assert "needs torch. Install the deep extra" in capsys.readouterr().err
    assert not (tmp_path / "stack").exists()
    assert command("train", table, *PIR, "--iterations", 1, "--out", tmp_path / "pir") == 0
    assert "need torch, and are left out" in capsys.readouterr().out
    assert list(metrics_of(tmp_path / "pir")["models"])[-1] == "KNN"


def test_a_table_of_one_class_is_refused(tmp_path, capsys):
    path = saved(campaign(scenarios=1), tmp_path / "t.csv")
    assert command("train", path, *PIR, "--out", tmp_path / "model") == 2
    assert "Every row is authentic" in capsys.readouterr().err


def test_the_benches_compare_like_with_like(table, tmp_path):
    flags = "--particles", 2, "--iterations", 1, "--rows", 300, "--json", tmp_path / "swarm.json"
    assert command("bench", "swarm", table, *flags) == 0
    swarm = json.loads((tmp_path / "swarm.json").read_text())
    assert min(swarm["ours"]["accuracy"], swarm["plain"]["accuracy"]) > 0.9
    assert command("bench", "reading", table, "--repeats", 1, "--json", tmp_path / "reading.json") == 0
    timings = json.loads((tmp_path / "reading.json").read_text())["timings"]
    assert [one["rows"] for one in timings] == [128, 1280, 1280]
