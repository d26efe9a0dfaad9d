import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import outside_data
from table_support import campaign, saved, stretch

from gnsswatch import InputError
from gnsswatch.capture.tables import files
from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.training.tables.pir_pso_xgboost import PAPER_FEATURES
from gnsswatch.training.tables.reading_bench import pandas_residuals
from gnsswatch.training.tables.table import read_table

TABLE = campaign(scenarios=3, rows=30)
LONG_NAMES = {"DO": "Carrier_Doppler_hz", "PD": "Pseudorange_m", "RX": "RX_time"}


def read(path, window=10):
    return read_table(path, PAPER_FEATURES, window, needs_labels=True)


def content(path):
    table = read(path)
    values = table.features([*PAPER_FEATURES, "Output"])
    return values[np.argsort(table.column("PD"))]


@pytest.fixture
def clean(tmp_path):
    return content(saved(TABLE, tmp_path / "clean.csv"))


@pytest.mark.parametrize("seed", range(6))
def test_residuals_equal_plain_pandas_across_gaps_repeats_and_missing_values(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = campaign(seed, scenarios=4, rows=100)
    table = table.drop(rng.choice(len(table), 9, replace=False))
    table.loc[rng.choice(table.index, 5, replace=False), "CP"] = np.nan
    table = pd.concat([table.sort_values(["scenario", "RX"]) if seed % 2 else table, table.dropna()[:50]])
    path, window = saved(table, tmp_path / "t.csv"), int(rng.integers(1, 15))
    whole = pd.read_csv(path).dropna().drop_duplicates(list(OBSERVABLE_NAMES))
    is_gap = whole.groupby(["scenario", "PRN"]).RX.diff().sub(0.02).abs().gt(0.01)
    whole["stretch"] = is_gap.groupby([whole.scenario, whole.PRN]).cumsum()
    ours, expected = read(path, window), pandas_residuals(whole, ["scenario", "PRN", "stretch"], window)
    assert (ours.counts.incomplete, ours.counts.duplicate, ours.counts.used) == (5, 50, len(expected))
    assert_allclose(ours.features(PIR_NAMES), expected.loc[ours.used, PIR_NAMES], rtol=1e-6, atol=1e-8)


def test_a_long_table_has_the_same_residuals_on_any_number_of_threads(tmp_path, monkeypatch):
    table = campaign(scenarios=5, rows=2500)
    path, expected = saved(table, tmp_path / "t.csv"), pandas_residuals(table, ["scenario", "PRN"])
    for threads in (1, 3, 40):
        monkeypatch.setattr(pa, "cpu_count", lambda threads=threads: threads)
        found = read(path)
        assert (found.epoch_s, found.starts.sum()) == (0.02, 10)
        # Over a long stretch, pandas' running variance drifts from the exact 0.0044 by 5e-8.
        for name in PIR_NAMES:
            atol = 2e-7 if name == "res_RX_var" else 1e-8
            assert_allclose(found.column(name), expected[name], rtol=1e-6, atol=atol)


def test_recordings_that_overlap_in_time_stay_apart_without_a_scenario(tmp_path):
    rng = np.random.default_rng(0)
    starts_s = 500, 500.5, 100, 604_799.5  # the last one crosses the end of the week
    table = pd.concat(stretch(rng, 7, start_s, [0] * 60) for start_s in starts_s).drop(columns="scenario")
    found = read(saved(table, tmp_path / "t.csv"))
    assert found.used.tolist() == list(range(240))
    assert np.flatnonzero(found.starts).tolist() == [0, 60, 120, 180]
    assert np.isnan(found.column("res_CN0_slope")).sum() == 40


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_does_not_matter(tmp_path, clean, seed):
    shuffled = TABLE.sample(frac=1, random_state=seed)
    assert_array_equal(content(saved(shuffled, tmp_path / "t.parquet")), clean)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
        lambda text: "\ufeffExport, 2024\n\n" + text.lower().replace(",", ", ") + ",,,\n\n",
        lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
        lambda text: text.replace("\n3,", "\n\n   \n3,", 4),
        lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
        lambda text: text.replace("\n", "\n-,Hz,m,s,s,cycles,,,,,,1/s,dB-Hz,,\n", 1),
        lambda text: text.replace("\n", "\n" + "-," * 14 + "\n", 1),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, clean, change):
    (tmp_path / "t.CSV").write_bytes(change(TABLE.to_csv(index=False)).encode())
    assert_array_equal(content(tmp_path / "t.CSV"), clean)


def test_a_workbook_with_notes_first_and_a_title(tmp_path, clean):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"notes": ["PRN"]}).to_excel(workbook, sheet_name="notes")
        TABLE.to_excel(workbook, sheet_name="data", startrow=2, startcol=1, index=False)
    assert_allclose(content(path), clean, rtol=1e-6)
    assert read(path).given.file_rows[0] == 4


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_the_3d_layout_equals_the_2d_one(tmp_path, clean, name):
    channels = {f"ch{n}": TABLE[prn == TABLE.PRN].reset_index(drop=True) for n, prn in enumerate((3, 17))}
    channels["ch2"] = channels["ch0"].drop(columns="scenario").mul(0).assign(RX=channels["ch0"].RX)
    wide = pd.concat(channels, axis=1).swaplevel(axis=1).drop(columns="scenario", level=0)
    wide = wide.sort_index(axis=1).rename(columns=LONG_NAMES, level=0)
    path = tmp_path / name
    wide.to_csv(path, index=False) if name == "t.csv" else wide.to_excel(path)
    assert_allclose(content(path), clean, rtol=1e-6)
    assert read(path).counts.idle == len(wide)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("CN0", "high", "row 152: CN0 is 'high'"),
        ("PRN", 40, "row 152: PRN is 40"),
        ("Output", 1.5, "row 152: Output is 1.5"),
        ("scenario", "", "row 152: scenario is empty"),
    ],
)
def test_a_bad_cell_is_named_with_its_row(tmp_path, name, column, value, words):
    table = TABLE.astype(object)
    table.loc[150, column] = value
    with pytest.raises(InputError, match=words):
        read(saved(table, tmp_path / name))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("TOW", "T"), "no column TOW"),
        (lambda text: text.replace("Output", "y"), "no column Output"),
        (lambda text: text.replace("scenario", "rx_time"), "columns 4 and 15 are both RX"),
        (lambda text: text.replace("\n", "\n \n", 1) + "3,1.5", "row 183: it has 2 cells, not 15"),
        (lambda text: text.replace("\n", "\n \n", 1) + "x" + ",1" * 14, "row 183: PRN is 'x'"),
        (lambda text: text.partition("\n")[0], "no rows"),
        (lambda text: "", "none of its first 100 rows"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, change, words):
    (tmp_path / "t.csv").write_text(change(TABLE.to_csv(index=False)))
    with pytest.raises(InputError, match=words):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "absent.csv"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    if name != "absent.csv":
        (tmp_path / name).write_text("PRN,DO\n")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize(("limit", "name"), [("MAX_ROWS", "t.parquet"), ("MAX_BYTES", "t.csv")])
def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch, limit, name):
    monkeypatch.setattr(files, limit, 100)
    with pytest.raises(InputError, match="the limit"):
        read(saved(TABLE, tmp_path / name))


def test_the_first_rows_of_the_papers_table_are_one_stretch():
    table = read(outside_data("observables/first-rows.csv"))
    assert table.starts.tolist() == [True, False, False, False, False]
    assert table.column("res_TCD_jump")[1] == pytest.approx(1160.7948 - 1158.4806)
