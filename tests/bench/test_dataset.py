import json

import numpy as np
import pandas as pd
import pytest

from gnsswatch.bench import dataset
from gnsswatch.bench.dataset import ROW, class_counts, pick_rows, whole_stretches, write_dataset
from gnsswatch.cli.main import run


def track(prn, labels):
    rows = np.zeros(len(labels), ROW)
    rows["PRN"], rows["Output"], rows["RX"] = prn, labels, np.arange(len(labels)) / 50
    return rows


def test_the_default_size_has_the_papers_counts():
    assert class_counts(510_530).tolist() == [397_825, 36_458, 44_232, 32_015]


def test_a_stretch_ends_at_an_unknown_value_and_at_a_new_lock():
    first, second = track(9, [0] * 200), track(4, [0] * 200)
    first["TOW"][[20, 120]] = np.nan
    lock_epochs = np.stack([np.arange(200), np.arange(200) % 140], axis=1).ravel()
    stretches = whole_stretches(np.stack([first, second], axis=1).ravel(), lock_epochs)
    assert [(one["PRN"][0], len(one)) for one in stretches] == [(4, 140), (4, 60), (9, 99), (9, 79)]


def test_rows_are_picked_around_the_onset_and_never_thinned():
    stretches = [track(1, [0] * 9), track(2, [0] * 5 + [2] * 4), track(3, [0] * 5 + [2] * 4)]
    picked = pick_rows(stretches, 2, np.array([7, 9, 6, 9]))
    assert picked.tolist() == stretches[1].tolist() + stretches[2][3:7].tolist()


def test_the_table_does_not_depend_on_the_order_in_which_runs_finish(monkeypatch, tmp_path):
    def finishing(batch):
        def run_jobs(function, jobs, workers, scheduler):
            while some := [job for _, job in zip(range(batch), jobs, strict=False)]:
                for job in reversed(some):
                    length = 60 + 20 * (job.case.seed % 3) + len(job.case.family)
                    yield job, [track(prn, [0] * 50 + [job.signal_class] * length) for prn in (5, 3)]

        return run_jobs

    for batch, name in ((1, "a.csv"), (7, "b.parquet")):
        monkeypatch.setattr(dataset, "run_jobs", finishing(batch))
        counts = write_dataset(tmp_path / name, 6000, 90_000, None, lambda rows: None)
        assert [one.rows for one in counts.classes.values()] == class_counts(6000).tolist()
        assert min(one.scenarios for one in counts.classes.values()) >= 5
    tables = pd.read_csv(tmp_path / "a.csv"), pd.read_parquet(tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(*tables, check_dtype=False)


def test_a_real_table_has_the_papers_columns_at_50_hz(monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "_MIN_ROUNDS", 1)
    monkeypatch.setattr(dataset, "PAPER_CLASS_COUNTS", (0, 3, 1, 0))  # two short runs are enough for that
    path, counts = tmp_path / "table.csv", tmp_path / "counts.json"
    flags = ["--out", path, "--json", counts, "--rows", 2000, "--seed", 90_000, "--workers", 1]
    assert run(["bench", "dataset", *map(str, flags)]) == 0
    assert path.read_text().startswith("PRN,DO,PD,RX,TOW,CP,EC,LC,PC,PIP,PQP,TCD,CN0,Output,scenario\n")
    table = pd.read_csv(path)
    assert table.notna().all(axis=None)
    assert np.bincount(table.Output).tolist() == [0, 1500, 500]
    assert np.isclose(table.groupby(["scenario", "PRN"]).RX.diff().dropna(), 0.02, atol=1e-5).mean() > 0.995
    assert np.allclose(np.hypot(table.PIP, table.PQP), table.PC, rtol=1e-4)
    assert json.loads(counts.read_text())["scenarios"] == table.scenario.nunique()
    assert sorted(tmp_path.iterdir()) == [counts, path]


@pytest.mark.parametrize(
    ("name", "words"),
    [("old.csv", "never overwritten"), ("t.xlsx", ".parquet"), ("no/t.csv", "not a folder")],
)
def test_a_bad_name_is_refused_at_once(name, words, tmp_path, capsys):
    (tmp_path / "old.csv").write_text("mine")
    assert run(["bench", "dataset", "--out", str(tmp_path / name)]) == 2
    assert words in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
