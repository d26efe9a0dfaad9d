from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from flight_support import GPS, calm, dataflash, merged, telemetry, ulog
from numpy.testing import assert_allclose
from pyulog.ulog2csv import convert_ulog2csv

from gnsswatch import InputError
from gnsswatch.bench.flight.ulog_writer import topics_of, write_ulog
from gnsswatch.capture.flight import reading
from gnsswatch.capture.flight.log import no_series
from gnsswatch.capture.flight.reading import read_flight

TOLERANCES = {"t_s": 1e-5, "lat_deg": 1e-9, "lon_deg": 1e-9, "height_m": 0.006, "north_mps": 0.01}


@pytest.fixture(scope="module")
def flight():
    return calm(duration_s=30, gps_rate_hz=2, imu_rate_hz=25)


def assert_same_fixes(read, flight):
    for name, tolerance in (TOLERANCES | {"horizontal_accuracy_m": 0.006}).items():
        assert_allclose(read.fixes[name], flight.fixes[name], rtol=0, atol=tolerance)


def written(form, folder, flight):
    path = folder / f"log.{form}"
    if form == "tlog":
        path.write_bytes(telemetry(flight))
    elif form == "csv":
        merged(flight).to_csv(path, index=False)
    else:
        {"ulg": ulog, "bin": dataflash}[form](path, flight)
    return path


@pytest.mark.parametrize("form", ["ulg", "bin", "tlog", "csv"])
def test_every_form_gives_the_flight_back(tmp_path, flight, form):
    read = read_flight(written(form, tmp_path, flight))
    assert_same_fixes(read, flight)
    assert_allclose(
        read.force_mps2.latest(flight.force_mps2.t_s + 1e-4), flight.force_mps2.values, atol=0.006
    )
    likeness = (read.attitude.latest(flight.attitude.t_s + 1e-3) * flight.attitude.values).sum(axis=1)
    assert_allclose(np.abs(likeness), 1, atol=1e-3)


@pytest.mark.parametrize("old_fields", [False, True])
def test_ulog2csv_files_with_old_and_new_fields(tmp_path, flight, old_fields):
    log = ulog(tmp_path / "my_log_3.ulg", flight, old_fields=old_fields)
    convert_ulog2csv(str(log), None, str(tmp_path), ",", None, None)
    assert ("latitude_deg" in (tmp_path / f"my_log_3_{GPS}_0.csv").read_text()) != old_fields
    for path in (log, tmp_path):
        assert_same_fixes(read_flight(path), flight)
        assert read_flight(path).missing_sensors == ()
    assert "accelerometer" in read_flight(tmp_path / f"my_log_3_{GPS}_0.csv").missing_sensors
    (tmp_path / f"other_{GPS}_0.csv").touch()
    with pytest.raises(InputError, match="my_log_3 and other"):
        read_flight(tmp_path)


@pytest.mark.parametrize("form", ["ulg", "bin", "tlog", "csv"])
def test_a_log_cut_anywhere_is_read_as_far_as_it_goes(tmp_path, flight, form):
    path = written(form, tmp_path, flight)
    content = path.read_bytes()
    for share in np.random.default_rng(0).uniform(0.2, 1, 5):
        path.write_bytes(content[: int(share * len(content))])
        read = read_flight(path)
        assert len(read.fixes) == pytest.approx(share * len(flight.fixes), abs=4)
        assert_same_fixes(read, replace(flight, fixes=flight.fixes[: len(read.fixes)]))
    for size in (0, 2, 12, 30):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"log\."):
            read_flight(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: "Flight 5\n\n" + table.rename(columns=str.upper).to_csv(index=False) + "\n\n",
        lambda table: table.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(),
        lambda table: pd.concat([table, table[:200]]).to_csv(index=False).rstrip(),
    ],
)
def test_the_merged_file_as_people_save_it(tmp_path, flight, save):
    (tmp_path / "log.csv").write_text(save(merged(flight)))
    assert_same_fixes(read_flight(tmp_path / "log.csv"), flight)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.drop(columns="lat_y"), "no column latitude_deg or lat"),
        (lambda table: table.assign(lat_y=table.lat_y / 1e7), "lat seems to be in degrees"),
        (lambda table: table.assign(lon_y=table.lon_y.map("{:.2E}".format)), "lon has lost its last digits"),
        (
            lambda table: table.assign(alt_y=table.alt_y.astype(object).mask(table.index == 5, "high")),
            "row 7",
        ),
    ],
)
def test_a_merged_file_that_would_be_misread_is_refused(tmp_path, flight, spoil, cause):
    spoil(merged(flight)).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read_flight(tmp_path / "log.csv")


def test_missing_sensors_are_named(tmp_path, flight):
    lacking = replace(flight, magnetic_gauss=no_series(), force_mps2=no_series())
    assert read_flight(ulog(tmp_path / "log.ulg", lacking)).missing_sensors == (
        "accelerometer",
        "magnetometer",
    )


def test_stale_repeated_and_unfixed_rows_give_no_place(tmp_path, flight):
    topics, middle = topics_of(flight), len(flight.fixes) // 2
    gps = topics[GPS]
    gps["timestamp"][0] = 1
    gps["fix_type"][3] = 2
    for name in set(gps) - {"timestamp"}:
        gps[name][middle] = gps[name][middle - 1]
    write_ulog(tmp_path / "log.ulg", topics)
    fixes = read_flight(tmp_path / "log.ulg").fixes
    placed_s = fixes["t_s"][np.isfinite(fixes["lat_deg"])]
    assert_allclose(placed_s, np.delete(flight.fixes["t_s"], [0, 3, middle]), atol=1e-5)


def test_telemetry_time_runs_on_across_reboots_and_stalls_and_ignores_utc(tmp_path, flight):
    path, t_s = tmp_path / "log.tlog", flight.fixes["t_s"]
    path.write_bytes(telemetry(flight) + telemetry(flight, arrival_s=1.7e9 + 50))
    assert_allclose(read_flight(path).fixes["t_s"], np.append(t_s, t_s + 50), atol=0.01)
    path.write_bytes(telemetry(flight, gps_clock_s=1.7e9))
    assert_allclose(read_flight(path).fixes["t_s"], t_s, atol=0.01)
    late = telemetry(flight, stall_s=round(t_s[20] - 0.001, 3) / 100)  # a fix is the first to get through
    path.write_bytes(late)
    assert_allclose(read_flight(path).fixes["t_s"], t_s, atol=1e-5)
    path.write_bytes(telemetry(flight) + telemetry(flight, system=7))
    with pytest.raises(InputError, match="vehicles 1, 7"):
        read_flight(path)


def test_what_is_no_log_is_refused(tmp_path, flight, monkeypatch):
    (tmp_path / "iq.bin").write_bytes(bytes(range(256)))
    with (tmp_path / "huge.ulg").open("wb") as stream:
        stream.truncate(5 << 30)
    causes = {"iq.bin": "not a flight log", "absent.ulg": "No such file", "": "ulog2csv", "huge.ulg": "4 GB"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_flight(tmp_path / name)
    monkeypatch.setattr(reading, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pyulog.*pip install ".\[flight\]"'):
        read_flight(ulog(tmp_path / "log.ulg", flight))
