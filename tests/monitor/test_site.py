"""The site's knowledge and the navigation checks, from samples to findings."""

import json
import re
from datetime import datetime

import numpy as np
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from support import ArraySource, Watched, outside_data, scenario, simulate, write_rinex

from gnsswatch import RecordingOptions, Run, Simulator, open_recording, replay, write_report
from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.cli.main import run
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.features.navigation import NAVIGATION

HERE = scenario(1).site.position
NOON_S = gps_seconds(datetime(2024, 9, 10, 12))
SIX = {"satellites": 6}


def nav_file(folder, gps_s=NOON_S):
    ephemerides = Broadcast(None).ephemerides(gps_s).copy()
    ephemerides["week"] = gps_s // 604_800
    return write_rinex(folder / "site.rnx", ephemerides[ephemerides["prn"] > 0])


def spliced(*described):
    return ArraySource(
        np.concatenate([simulate(one) for one in described]), described[0].front_end.sample_format
    )


def test_a_spoofer_that_replaces_the_sky_from_the_start(tmp_path):
    described = scenario(8, site={"lat_deg": HERE.lat_deg + 0.0037})
    source, site = spliced(described), {"position": HERE, "nav": nav_file(tmp_path), "threads": 1}
    whole = Watched(source, **site)
    assert whole.fixes.t_s.tolist() == [5, 6, 7, 8]
    assert whole.fixes.site_distance_m.between(405, 420).all()
    assert [finding.t_s for finding in whole.findings] == [7, 8]
    assert re.match(
        r"the fix is 41\d m from --position, on a bearing of (0|1|359) ", whole.findings[0].evidence
    )
    assert sum("--position" in event.evidence for event in whole.events) == 1
    assert whole.band.state.iloc[-1] == "spoofing"

    source.block_samples = 30_011
    pieces = Watched(source, **site)
    assert_frame_equal(pieces.band, whole.band, check_exact=True)
    assert pieces.findings == whole.findings


def test_a_true_site_across_the_end_of_the_week(tmp_path):
    described = scenario(36, start="2024-09-14T23:59:46", sky=SIX, front_end={"oscillator_ppm": -80})
    nav = nav_file(tmp_path, gps_seconds(datetime(2024, 9, 15)))
    rough = (HERE.lat_deg + 0.00015, HERE.lon_deg, HERE.height_m + 100)
    watched = Watched(described, position=rough, nav=nav, date="2024-09-14T00:00Z", threads=1)
    assert watched.findings == []
    assert len(watched.fixes) > 28
    assert watched.band.ephemeris_difference_m.max() < 0.01
    assert watched.band.clock_jump_m.abs().max() < 20


def test_a_file_of_another_week_is_named_and_is_no_alarm(tmp_path):
    nav = nav_file(tmp_path, NOON_S - 604_800)
    watched = Watched(scenario(22, sky=SIX), position=HERE, nav=nav, threads=1)
    assert watched.findings == []
    assert watched.fixes.t_s.tolist() == [21, 22]
    (note,) = [event.evidence for event in watched.events if "--nav" in event.evidence]
    assert re.search("covers 2024-09-03 12:00 .* says 2024-09-10 12:00; .* file is of another day", note)


def test_a_sky_of_another_time_beside_the_true_one():
    true, false = (
        scenario(6, start=f"2024-09-10T{hour}:59:58", sky={"satellites": 4}) for hour in ("11", "17")
    )
    raw = (simulate(true).astype(np.int16) + simulate(false)) // 2
    first = Watched(ArraySource(raw.astype(np.int8), true.front_end.sample_format), threads=1).findings[0]
    assert first.t_s == 4
    assert re.match(r"two GPS times at once: .* 6\.0 h", first.evidence)


@pytest.mark.parametrize(("start", "jump"), [("11:59:10", -57), ("12:00:46", 39)])
def test_time_that_jumps_while_nothing_is_in_lock(start, jump):
    before = scenario(9, sky=SIX, fades=[{"start_s": 6, "loss_db": 60}])
    watched = Watched(spliced(before, scenario(12, sky=SIX, start=f"2024-09-10T{start}")), threads=1)
    (event,) = [event for event in watched.events if "while no satellite was in lock" in event.evidence]
    assert float(re.search(r"about (\S+) s", event.evidence)[1]) == pytest.approx(jump, abs=0.03)
    assert watched.last.PD.dropna().between(1.5e7, 3e7).all()
    if jump > 0:
        assert watched.findings == []
    else:
        assert [finding.t_s for finding in watched.findings] == list(range(round(event.t_s), 22))
        assert "jumped back by 57.0 s" in watched.findings[0].evidence


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--position", "48.8,2.2"], "not LAT,LON,HEIGHT"),
        (["--position", "-151.2,-33.8,5"], "latitude of -151.2"),
        (["--nav", "missing.rnx"], "missing.rnx: No such file"),
        (["--nav", "site.rnx", "--date", "2024-09-20"], "covers 2024-09-10 12:00 to"),
        (["--date", "1970-01-01"], "1980-01-06"),
    ],
)
def test_bad_flags_leave_nothing_behind(tmp_path, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(nav_file(tmp_path).parent)
    simulate(scenario(0.1)).tofile("sky.bin")
    assert run(["replay", "sky.bin", "--format", "ci8", "--rate", "2.048M", "--out", "run", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "run").exists()


def test_the_flags_reach_the_checks_and_the_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    nav_file(tmp_path, NOON_S + 3 * 86_400)
    simulate(scenario(5, sky=SIX)).tofile("sky.bin")
    flags = ["--position", "-33.5, 151.25, 20", "--nav", "site.rnx", "--date", "2024-09-13", "--threads", "1"]
    assert run(["replay", "sky.bin", "--format", "ci8", "--rate", "2.048M", "--out", "run", *flags]) == 3
    assert "GPS time is a Tuesday at 12:00, but --date is 2024-09-13" in capsys.readouterr().out
    settings = Run("run").summary.settings
    assert settings["position"] == {"lat_deg": -33.5, "lon_deg": 151.25, "height_m": 20}
    assert (settings["nav"], settings["date"]) == ("site.rnx", "2024-09-13T00:00:00")


def test_the_report_opens_a_run_without_the_site_and_its_columns(tmp_path):
    folder = tmp_path / "run"
    replay(Simulator(scenario(6, sky=SIX)), folder, position=HERE, nav=nav_file(tmp_path), threads=1)
    assert "Fix against --position" in (folder / "report.html").read_text()

    for part in (folder / "receiver.parquet").iterdir():
        pq.write_table(pq.read_table(part).drop_columns(list(NAVIGATION.names)), part)
    summary = json.loads((folder / "summary.json").read_text())
    del summary["settings"]["position"], summary["settings"]["nav"]
    (folder / "summary.json").write_text(json.dumps(summary | {"format_version": 1}))
    html = write_report(folder).read_text()
    assert "Ground track" in html
    assert "Fix against --position" not in html


def test_gps_sdr_sim_agrees_with_its_place_its_day_and_its_file():
    options = RecordingOptions(format="ci1", rate_hz=2.6e6, duration_s=26)
    source = open_recording(outside_data("iq/gpssim_paris_2600ksps_1bit.bin"), options)
    site = {
        "position": "48.858370N 2.294481E 60m",
        "nav": outside_data("nav/brdc0010.22n"),
        "date": "2022-01-01",
    }
    watched = Watched(source, **site, threads=1)
    assert watched.findings == []
    assert watched.fixes.t_s.iloc[0] <= 9
    assert watched.fixes.site_distance_m.max() < 10
    assert watched.band.ephemeris_difference_m.max() < 1


def test_a_late_sky_that_takes_over_after_an_outage(tmp_path):
    attack = {"start_s": 12, "delay_us": 25, "advantage_db": 0}
    described = scenario(21, sky=SIX, fades=[{"start_s": 9.5, "loss_db": 60}], attack=attack)
    first = Watched(described, nav=nav_file(tmp_path), threads=1).findings[0]
    assert re.match(r"the signals came 2[45]\.\d us later than the clock predicts", first.evidence)
