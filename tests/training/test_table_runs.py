"""A range's way: replay its recordings, train on the run folders, and monitor with the result."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Watched, scenario
from table_support import saved

from gnsswatch import InputError, Run, Simulator, replay
from gnsswatch.bench.sigmf_writer import write_sigmf
from gnsswatch.cli.main import run
from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.training.tables.attack_times import labels_of, read_attack_times
from gnsswatch.training.tables.table import read_table

ONSET_S = 14.0


def attacked(seed):
    attack = {"start_s": ONSET_S, "advantage_db": 8.0, "push": "time", "push_mps": 15.0}
    return scenario(20, seed=seed, attack=attack)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in (1, 2):
        replay(Simulator(attacked(seed)), folder / f"run{seed}", report=False, threads=1)
    lines = f"Run;Class;Onset_s\nrun1;intermediate;{ONSET_S}\n./run2;2;{ONSET_S}\n"
    (folder / "attacks.csv").write_text(lines)
    return folder


def trained(runs, out, features):
    flags = "--method=pir-pso-xgboost --no-baselines --particles=1 --iterations=1 --folds=2 --train-rows=1500"
    folders = runs / "run1", runs / "run2", "--attacks", runs / "attacks.csv"
    assert run(["train", *map(str, folders), *flags.split(), f"--features={features}", f"--out={out}"]) == 0
    return out


def test_a_tables_residuals_equal_the_streamed_ones(runs, tmp_path):
    streamed = pd.read_parquet(runs / "run1" / "observables.parquet")
    table = read_table(runs / "run1", PIR_NAMES)
    assert table.counts.used > 2000
    assert_array_equal(table.features(PIR_NAMES), streamed.loc[table.used, PIR_NAMES])

    # The papers' columns alone say nothing of locks, and lack the rows before the time was decoded.
    table = read_table(saved(streamed[list(OBSERVABLE_NAMES)], tmp_path / "t.csv"), PIR_NAMES)
    ours, theirs = table.features(PIR_NAMES), streamed.loc[table.used, PIR_NAMES].to_numpy()
    assert np.isnan(ours).sum() == 24 * table.starts.sum() < 0.01 * ours.size
    assert_allclose(ours[~np.isnan(ours)], theirs[~np.isnan(ours)], rtol=1e-12)


def test_the_monitor_gives_what_classify_gives(runs, tmp_path):
    model = trained(runs, tmp_path / "model", "paper")
    assert run(["classify", str(runs / "run1"), f"--model={model}", f"--out={tmp_path}/out.parquet"]) == 0
    classes, monitored = pd.read_parquet(tmp_path / "out.parquet"), Watched(attacked(1), model=model).rows
    assert set(classes["class"].dropna()) == {"authentic", "intermediate"}
    assert_array_equal(classes.filter(regex="^p_"), monitored.filter(regex="^p_"))


def test_a_field_model_alarms_on_a_recording_that_it_never_saw(runs, tmp_path):
    model, recording = trained(runs, tmp_path / "model", "field"), write_sigmf(attacked(3), tmp_path / "sky")
    flags = [str(recording), f"--model={model}", "--no-report"]
    assert run(["replay", *flags, f"--out={tmp_path}/replayed"]) == 3
    assert run(["monitor", *flags, "--speed=4", "--no-clips", f"--out={tmp_path}/live"]) == 3
    replayed, live = (Run(tmp_path / name).summary for name in ("replayed", "live"))
    assert ONSET_S < replayed.first_alarm_s == live.first_alarm_s < ONSET_S + 4
    assert live.versions["model"].startswith("field-pso-xgboost")


def test_a_run_of_a_release_with_fewer_features_still_trains(runs, tmp_path):
    copies = shutil.copytree(runs, tmp_path / "runs")
    for part in (copies / "run2" / "observables.parquet").iterdir():
        pd.read_parquet(part).drop(columns="sky_low_unrest_sigmas").to_parquet(part)
    model = trained(copies, tmp_path / "model", "field")
    assert "lack sky_low_unrest_sigmas: left out" in (model / "report.html").read_text()
    assert Watched(attacked(3), model=model).alarms[0].t_s > ONSET_S


def test_attack_times_label_their_span_and_satellites(tmp_path):
    path = tmp_path / "attacks.csv"
    path.write_text("Day 1\nrun,class,onset_s,end_s,prns\na,simplistic,1,3,\n,,,,\na,3,4,,G5 9\nb,none,,,\n")
    attacked, clean = read_attack_times(path).by_run([tmp_path / "a", tmp_path / "elsewhere" / "b"])
    t_s, prns = np.arange(7.0), np.array([1, 1, 1, 1, 5, 1, 9])
    assert labels_of(attacked, t_s, prns).tolist() == [0, 1, 1, 0, 3, 0, 3]
    assert not labels_of(clean, t_s, prns).any()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("run,class,onset_s\nb,1,2", "no row names"),
        ("run,class,onset_s\na,jamming,2", "row 2: class is 'jamming'"),
        ("run,class,onset_s\na,1,", "row 2: an attack needs an onset_s"),
        ("run,class,onset_s\na,1,12:30", "row 2: onset_s is '12:30'"),
        ("run,class,onset_s\na,1,99", "row 2: no usable row"),
        ("run,class,onset_s\na,1,2\na,2,4", "row 3: it overlaps"),
        ("run,class,onset_s,prns\na,1,2,40", "row 2: prns is '40'"),
        ("run,class,onset_s,stop_s\na,1,2,3", "unknown column 'stop_s'"),
    ],
)
def test_bad_attack_times_are_refused_with_the_cause(tmp_path, lines, words):
    (tmp_path / "attacks.csv").write_text(lines)
    with pytest.raises(InputError, match=words):
        labels_of(
            *read_attack_times(tmp_path / "attacks.csv").by_run([tmp_path / "a"]), np.arange(7.0), np.ones(7)
        )
