import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from flight_support import at, calm, dataflash, ulog
from support import outside_data

from gnsswatch import Run
from gnsswatch.bench.flight.attacks import JUMP, Attack
from gnsswatch.capture.flight.log import no_series
from gnsswatch.capture.flight.reading import read_flight
from gnsswatch.cli.main import run
from gnsswatch.detector.flight.student import SHIPPED_STUDENT
from gnsswatch.detector.model import SHIPPED_MODEL

SPOOFED_ULOG = "spoofing/ace-spoofing-hackrf-log_5_2033-8-19-17-14-18.ulg"
MERGED = "spoofing/spoofing-merged-gps-only.csv"


def check(log, out, *flags):
    return run(["flight", "check", str(log), "--out", str(out), *map(str, flags)])


def test_an_attack_fills_the_run_folder(tmp_path, capsys):
    flight, out = calm(), tmp_path / "run"
    log = ulog(tmp_path / "<img src=x>.ulg", Attack(JUMP, 30).added_to(flight, at(flight, 60), 0))
    assert check(log, out) == 3
    summary = json.loads((out / "summary.json").read_text())
    alarm = json.loads((out / "events.jsonl").read_text().splitlines()[0])
    assert (summary["format_version"], summary["verdict"], alarm["kind"]) == (1, "spoofing", "spoofing")
    assert summary["first_alarm_s"] == alarm["t_s"] == pytest.approx(at(flight, 61), abs=0.3)
    assert alarm["evidence"] in capsys.readouterr().out
    fixes = pd.read_parquet(out / "receiver.parquet")
    assert fixes.t_s[fixes.state == "spoofing"].min() == pytest.approx(alarm["t_s"])
    assert fixes.residual_north_m.max() == pytest.approx(30, abs=2)
    assert Run(out).observables().empty

    page = (out / "report.html").read_text()
    assert all(f"<h2>{heading}</h2>" in page for heading in ("Track", "Residual", "Events", "Satellites"))
    assert "<img src=x>" not in page
    (out / "report.html").unlink()
    assert run(["report", str(out)]) == 0
    assert (out / "report.html").read_text() == page
    assert check(log, out) == 2
    assert "never overwritten" in capsys.readouterr().err


def test_each_verdict_has_its_status(tmp_path, capsys):
    flight = calm(duration_s=40)
    flights = {
        "authentic": (0, flight),
        "no attitude": (4, replace(flight, attitude=no_series(4))),
        "no GPS": (4, replace(flight, fixes=flight.fixes[:0])),
    }
    for words, (status, one) in flights.items():
        assert check(ulog(tmp_path / "log.ulg", one), tmp_path / str(len(words))) == status
        assert words in capsys.readouterr().out
    assert check(tmp_path / "absent.ulg", tmp_path / "none") == 2
    assert not (tmp_path / "none").exists()


def test_a_model_has_to_be_a_students_plain_arrays(tmp_path, capsys):
    log, model = ulog(tmp_path / "log.ulg", calm(duration_s=40)), tmp_path / "model"
    shutil.copytree(SHIPPED_STUDENT, model)
    for arrays, cause in (
        ({"a": np.array([print])}, "plain arrays"),
        ({"a": np.ones(3)}, "student's weights"),
    ):
        np.savez(model / "student.npz", **arrays)
        assert check(log, tmp_path / "run", "--model", model) == 2
        assert cause in capsys.readouterr().err
    assert check(log, tmp_path / "run", "--model", SHIPPED_MODEL) == 2


@pytest.mark.parametrize("write", [ulog, dataflash])
def test_damage_in_the_middle_of_a_log_is_passed_over(tmp_path, write):
    log = write(tmp_path / "log", calm(duration_s=40, imu_rate_hz=25))
    content = log.read_bytes()
    for seed in range(6):
        rng, damaged = np.random.default_rng(seed), bytearray(content)
        for start in rng.integers(len(content) // 10, len(content), 3):
            damaged[start : start + 20] = rng.bytes(20)
        log.write_bytes(damaged)
        assert check(log, tmp_path / str(seed), "--no-report") in (0, 4)


def test_the_bench_scores_a_log_and_times_it(tmp_path):
    log = ulog(tmp_path / "log.ulg", calm(duration_s=60, style="hover", gps_rate_hz=1, imu_rate_hz=10))
    for name, flags in (("scores", []), ("speed", ["--speed"])):
        assert run(["flight", "bench", str(log), *flags, "--json", str(tmp_path / name)]) == 0
    scores, speed = (json.loads((tmp_path / name).read_text()) for name in ("scores", "speed"))
    assert scores["detectors"]["flight check"]["attacks"]["jump, 50 m"]["found"] == 40
    assert speed["duration_s"] == pytest.approx(60, abs=1)


def test_the_check_imports_no_heavy_library(tmp_path):
    arguments = ["flight", "check", str(ulog(tmp_path / "log.ulg", calm())), "--out", str(tmp_path / "run")]
    code = f"import sys; from gnsswatch.cli.main import run; print(run({arguments}), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    status, *modules = done.stdout.splitlines()[-1].split()
    assert status == "0"
    assert not {"torch", "xgboost", "sklearn", "pandas"} & set(modules)


@pytest.mark.parametrize(
    ("name", "earliest_s", "latest_s"),
    [
        (SPOOFED_ULOG, 375.744, 378.244),
        ("spoofing", 375.744, 378.244),
        (MERGED, 375.744, 378.244),
        ("jamming", 499, 509.8),
    ],
)
def test_real_attacks_alarm_in_time(tmp_path, name, earliest_s, latest_s):
    assert check(outside_data("flights") / name, tmp_path, "--no-report") == 3
    assert earliest_s <= Run(tmp_path).summary.first_alarm_s <= latest_s


@pytest.mark.parametrize("name", ["benign", "log171.bin", "sample_log_small.ulg"])
def test_real_benign_flights_raise_no_alarm(tmp_path, name):
    assert check(outside_data("flights") / name, tmp_path, "--no-report") == 0


def test_the_real_merged_file_gives_just_the_logged_fixes():
    logged, recovered = (read_flight(outside_data("flights") / name).fixes for name in (SPOOFED_ULOG, MERGED))
    for name in ("t_s", "lat_deg", "lon_deg", "height_m", "satellites", "horizontal_accuracy_m"):
        np.testing.assert_allclose(recovered[name], logged[name], rtol=0, atol=1e-5 if "_m" in name else 1e-9)
