import errno
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import scenario

from gnsswatch import InputError, Run, Simulator, replay, watch, write_report
from gnsswatch.core.records import OBSERVABLE_NAMES

HOSTILE_NAME = "<img src=x onerror=alert(1)></script>.bin"
ATTACKED = scenario(27, attack={"start_s": 23, "delay_us": 7, "advantage_db": 5})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    replay(Simulator(ATTACKED, HOSTILE_NAME), folder)
    return folder


def test_the_folder_keeps_its_contract(folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format_version"], summary["verdict"], summary["duration_s"]) == (1, "spoofing", 27)
    assert summary["satellites"] == [1, 2, 3, 4, 5, 6, 7, 26, 27, 30]
    assert summary["position"]["lat_deg"] == pytest.approx(ATTACKED.site.lat_deg, abs=1e-4)
    assert set(summary["versions"]) == {"gnsswatch", "model"}
    (event,) = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    assert set(event) == {"t_s", "kind", "utc", "gps_time", "class", "prns", "evidence", "contributions"}
    assert (event["kind"], event["class"], event["t_s"]) == (
        "spoofing",
        "simplistic",
        summary["first_alarm_s"],
    )
    assert event["utc"].startswith("2024-09-10T12:00:0")
    assert event["gps_time"]["tow_s"] == pytest.approx(215_998 + event["t_s"], abs=1e-5)
    rows = pd.read_parquet(folder / "observables.parquet")
    assert len(rows) == 27 * 50 * 10
    assert {"t_s", *OBSERVABLE_NAMES, "p_authentic", "p_sophisticated", "res_RX_var"} <= set(rows)
    assert rows.t_s.is_monotonic_increasing


def test_the_api_yields_what_the_folder_holds(folder):
    blocks, run = list(watch(Simulator(ATTACKED))), Run(folder)
    assert [event for block in blocks for event in block.events] == run.events()
    assert_frame_equal(
        pd.concat((block.observables() for block in blocks), ignore_index=True), run.observables()
    )
    assert_frame_equal(pd.concat((block.receiver() for block in blocks), ignore_index=True), run.receiver())


def test_the_docs_name_every_column(folder):
    text = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    columns = [*Run(folder).observables(), *Run(folder).receiver()]
    assert [name for name in columns if f"`{name}`" not in text and not name.startswith("tap_")] == []


def test_the_report_draws_in_a_browser_and_keeps_text_as_text(folder, tmp_path):
    html = (folder / "report.html").read_text()
    assert HOSTILE_NAME not in html
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", (folder / "report.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    body = shown.stdout.partition("<body>")[2]
    assert len(re.findall(r'class="plotly-graph-div js-plotly-plot"', body)) == html.count('id="plot-') >= 14
    assert "<img" not in body
    assert len(set(re.findall(r'class="modebar-btn[^>]*data-title="([^"]+)"', body))) == 4
    assert "Uncaught" not in shown.stderr


def test_a_run_is_never_overwritten(folder):
    before = (folder / "summary.json").read_bytes()
    with pytest.raises(InputError, match="already exists"):
        replay(Simulator(ATTACKED), folder)
    assert (folder / "summary.json").read_bytes() == before


def test_a_later_format_is_refused_by_name(tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Run(tmp_path)


def test_a_disk_that_fills_and_stays_full_leaves_a_folder_that_opens(tmp_path, monkeypatch):
    def half_write(path, content):
        with path.open("wb") as stream:
            stream.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk(block):
        if block.t_s > 25.5:
            monkeypatch.setattr(Path, "write_bytes", half_write)

    with pytest.raises(OSError, match="No space left"):
        replay(Simulator(ATTACKED), tmp_path, on_block=fill_disk)
    monkeypatch.undo()
    run = Run(tmp_path)
    assert run.summary.verdict == "spoofing"
    assert run.observables().t_s.max() == 24
    assert "Spoofing" in write_report(tmp_path).read_text()


@pytest.mark.parametrize("duration_s", [0.02, 0.5])
def test_a_short_run_is_undecided_and_has_a_report(tmp_path, duration_s):
    summary = replay(Simulator(scenario(duration_s)), tmp_path)
    assert (summary.verdict, len(summary.satellites), summary.position) == ("undecided", 10, None)
    assert "Too short" in (tmp_path / "report.html").read_text()
