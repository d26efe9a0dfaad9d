import json
from pathlib import Path

import numpy as np
import pytest
import torch
from flight_support import at, calm, changed, merged, ulog
from support import outside_data

from gnsswatch import InputError, Run
from gnsswatch.bench.flight import scoring
from gnsswatch.bench.flight.attacks import JUMP, Attack
from gnsswatch.cli.main import run
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import Student
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.flight import distillation, predictors, stack
from gnsswatch.training.flight.labels import read_labelled


def flight_command(*arguments):
    return run(["flight", *map(str, arguments)])


def spoofed(seed=1, rate_hz=1):
    flight = calm(seed, style="hover", gps_rate_hz=rate_hz)
    return Attack(JUMP, 40).added_to(flight, at(flight, 80), 0), at(flight, 80)


def test_the_students_loss_is_the_papers():
    taught, true = torch.full((4, 3), 1.0), torch.full((4, 3), 2.0)
    loss = predictors.student_loss(torch.zeros_like, taught, taught, true, torch.ones(4, 3))
    assert loss.item() == pytest.approx(1 + 0.45 * 4)


def test_added_manoeuvres_keep_fixes_and_imu_in_step():
    examples = predictors.examples_of([Evidence(calm(style="hover"), Student.read()).steps], 0, least=2000)
    assert examples.targets.std() > 3 * (examples.targets - examples.inputs[:, 3:]).std()
    gains = np.diff(examples.histories[:, -2:, :3], axis=1)[:, 0]
    assert gains.std() > 3 * (gains - examples.histories[:, -2, 3:]).std()


def test_the_threshold_rises_above_what_benign_flights_do():
    flight, plain = calm(style="hover"), scoring.Kinematics(1.0)
    stepped = Attack(JUMP, 8).added_to(flight, at(flight, 60), 0)
    low, high = (distillation.benign_threshold(plain, [Evidence(one, plain)]) for one in (flight, stepped))
    held = [Evidence(stepped, scoring.Kinematics(one)).departure.held_ratio.max() for one in (low, high)]
    assert held[0] > 1 > held[1] > 0.8


def test_a_student_taught_by_a_hover_carries_to_another_field_and_rate():
    steps = Evidence(calm(style="hover", gps_rate_hz=1), Student.read()).steps
    examples = tuple(predictors.examples_of([steps], seed, least) for seed, least in ((0, 12_000), (1, 500)))
    teacher = predictors.fit_teacher("lstm", 1, examples, 8, 0, Checkpoints())
    student = predictors.distil(teacher, examples, 12, 0, Checkpoints())
    other = Evidence(calm(3, style="hard", gps_rate_hz=10), student).steps
    other = other[other["judged"]]
    assert (student.predict_mps2(other) - other["seen_mps2"]).std() < 0.5 * other["seen_mps2"].std()


def test_lstm_distill_makes_a_model_that_the_check_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(distillation, "LEAST_EXAMPLES", 500)
    monkeypatch.setattr(distillation, "LEAST_TRIALS", 1)
    flight, onset_s = spoofed()
    benign = ulog(tmp_path / "benign.ulg", calm(duration_s=240, style="hover", gps_rate_hz=1))
    log, out = ulog(tmp_path / "spoofed.ulg", flight), tmp_path / "model"
    flags = "--method", "lstm-distill", "--epochs", 2, "--attack", f"{log}={onset_s}", "--out", out
    assert flight_command("train", benign, log, *flags) == 0
    metrics = json.loads((out / "metrics.json").read_text())
    assert {"teacher", "student", "gru student", "rnn teacher"} < set(metrics["test"]["detectors"])
    assert metrics["models"]["student"]["weight_bytes"] == (out / "student.npz").stat().st_size <= 3000
    assert distillation.read_teacher(out).threshold == Student.read(out).threshold
    assert flight_command("check", log, "--model", out, "--no-report", "--out", tmp_path / "run") == 3
    summary = Run(tmp_path / "run").summary
    assert summary.versions["model"].endswith(Student.read(out).version)
    assert summary.first_alarm_s == pytest.approx(
        metrics["models"]["student"]["first_alarms_s"][str(log)], abs=1e-3
    )
    assert flight_command("train", benign, log, *flags) == 2


def test_cnn_xgboost_runs_the_papers_experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "ROUNDS", 15)
    flight, onset_s = spoofed()
    log, out = ulog(tmp_path / "spoofed.ulg", flight), tmp_path / "model"
    flags = "--method", "cnn-xgboost", "--epochs", 2, "--attack", f"{log}={onset_s}", "--out", out
    assert flight_command("train", log, *flags) == 0
    metrics = json.loads((out / "metrics.json").read_text())
    assert (len(metrics["settings"]["features"]), len(metrics["models"])) == (17, 9)
    for name in ("random_split", "grouped_split"):
        assert metrics[name]["accuracy"] > 0.9
        assert sum(sum(metrics["splits"][name][side].values()) for side in ("train_rows", "test_rows")) <= 120
    assert flight_command("check", log, "--model", out, "--no-report", "--out", tmp_path / "run") == 3
    fixes = Run(tmp_path / "run").receiver().dropna(subset="p_spoofed")
    assert ((fixes.p_spoofed > 0.5) == (fixes.t_s > onset_s)).mean() > 0.95


def test_the_top_of_the_stack_learns_from_unseen_rows(monkeypatch):
    """With labels that are noise, it would trust a base that had seen them."""
    monkeypatch.setattr(stack, "ROUNDS", 30)
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(200, 4)), (rng.random(200) < 0.3).astype(int)
    fitted = stack.fit_stack(features, labels, np.arange(200), 1, 0, Checkpoints())
    assert ((fitted.base.log_odds(features)[:, 0] > 0) == labels).mean() > 0.9
    assert abs(fitted.top[0]) < 0.4


def test_a_row_of_features_does_not_look_ahead():
    flight = calm(gps_rate_hz=1)
    rows, cut = stack.feature_rows(flight), flight.between(0, flight.fixes["t_s"][50] + 1e-9)
    np.testing.assert_array_equal(stack.feature_rows(cut), rows[:51])


def test_labels_come_from_a_flag_or_from_the_same_flights_merged_file(tmp_path):
    flight = calm(duration_s=30, gps_rate_hz=1, imu_rate_hz=10)
    table, log = merged(flight), ulog(tmp_path / "log.ulg", flight)
    other = ulog(tmp_path / "other.ulg", changed(flight, 0, t_s=lambda t_s: t_s + 0.0123))
    table.loc[table.timestamp > at(flight, 20) * 1e6, "label"] = " Malicious"
    table.to_csv(tmp_path / "log-merged.csv", index=False)
    logs, late = [log, tmp_path / "log-merged.csv", other], (flight.fixes["t_s"] > at(flight, 20)).sum()
    assert [one.is_attacked.sum() for one in read_labelled(logs, [])] == [late, late, 0]
    assert read_labelled([log], [f"{log}={at(flight, 5)}:{at(flight, 8)}"])[0].is_attacked.sum() == 3
    for attack, cause in ((f"{log}=1:2", "holds no fix"), ("absent.ulg=5", "one of the logs")):
        with pytest.raises(InputError, match=cause):
            read_labelled([log], [attack])


def test_training_without_an_attack_says_how_to_mark_one(tmp_path, capsys):
    log = ulog(tmp_path / "log.ulg", calm())
    assert flight_command("train", log, "--method", "cnn-xgboost", "--out", tmp_path / "model") == 2
    assert "--attack LOG=START" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_the_real_spoofed_flight_has_19_labelled_fixes():
    (one,) = read_labelled([Path(outside_data("flights/spoofing"))], [])
    assert (one.is_attacked.sum(), round(one.onset_s, 3)) == (19, 375.744)
