"""A run of days: compaction, thinning, the quota, and disks that are slow or full."""

import json
import math
import os
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from live_support import (
    RTL_SDR,
    Notebook,
    alarms,
    jammed,
    jammed_bytes,
    rtl_tcp_server,
    told,
    until_hung_up,
    wait_until,
    watch_live,
)
from pandas.testing import assert_frame_equal
from support import ArraySource, Watched, scenario, simulate

from gnsswatch import InputError, RecordingOptions, Run, open_live, open_recording, play, write_report
from gnsswatch.monitor import iq_keeping, recorder, storage
from gnsswatch.monitor.forecast import TABLE_BYTES_PER_S, forecast
from gnsswatch.store import disk
from gnsswatch.store.compaction import compact
from gnsswatch.store.parts import PartWriter, list_parts, read_parts


@pytest.fixture(scope="module")
def long_sky():
    described = scenario(30, front_end=RTL_SDR, jammer={"start_s": 12, "end_s": 13.5, "over_noise_db": 12})
    source = ArraySource(simulate(described), described.front_end.sample_format)
    return source, Watched(source)


@pytest.fixture
def hurried(monkeypatch):
    """Parts of a second, merged by fours."""
    monkeypatch.setattr(recorder, "PART_S", 1)
    for name, value in {"MERGED_PARTS": 4, "_UNMERGED_PARTS": 3, "KEPT_AROUND_S": 2}.items():
        monkeypatch.setattr(storage, name, value)


def size_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.usefixtures("hurried")
def test_compaction_keeps_every_row_in_fewer_parts(long_sky, tmp_path):
    run = watch_live(play(long_sky[0], math.inf), tmp_path, notebook := Notebook(), clips=False)
    assert len(list((tmp_path / "observables.parquet").iterdir())) <= 22
    assert_frame_equal(pd.read_parquet(tmp_path / "observables.parquet"), long_sky[1].rows)
    assert run.receiver().t_s.tolist() == long_sky[1].band.t_s.tolist()
    assert notebook.healths[-1].disk_used_bytes == pytest.approx(size_bytes(tmp_path), rel=0.2)


@pytest.mark.usefixtures("hurried")
def test_thinning_keeps_a_row_a_second_and_all_around_an_alarm(long_sky, tmp_path):
    run = watch_live(play(long_sky[0], math.inf), tmp_path, thin=True, clips=False)
    t_s, events = run.receiver().t_s, run.events()
    assert events == long_sky[1].events
    assert t_s[t_s <= 8].tolist() == list(range(1, 9))
    rows, every = run.observables(), long_sky[1].rows
    near = events[0].t_s - 1.99, events[-1].t_s + 1.99
    assert_frame_equal(*(table[table.t_s.between(*near)].reset_index(drop=True) for table in (rows, every)))
    assert write_report(tmp_path).exists()


def test_a_reader_sees_each_row_once_whenever_a_merge_comes_or_is_killed(tmp_path):
    writer = PartWriter(folder := tmp_path / "table")
    for first in range(0, 60, 10):
        writer.write({"t_s": np.arange(first, first + 10.0)})
    parts = writer.take_oldest(4)
    reader = read_parts(folder)
    read = [next(reader), next(reader)]
    left_by_a_kill = {part: part.read_bytes() for part in parts}
    compact(parts)
    assert np.concatenate([table["t_s"] for table in (*read, *reader)]).tolist() == list(range(60))
    for part, content in left_by_a_kill.items():
        part.write_bytes(content)
    assert pd.read_parquet(list_parts(folder)).t_s.tolist() == list(range(60))


def test_every_file_is_synced_and_the_forecast_is_near(long_sky, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (synced.add(os.fstat(descriptor).st_ino), fsync(descriptor))
    )
    watch_live(play(long_sky[0], math.inf), tmp_path)
    assert {path.stat().st_ino for path in tmp_path.rglob("*")} <= synced
    tables_bytes = size_bytes(tmp_path) - size_bytes(tmp_path / "clips")
    assert 0.6 < tables_bytes / 30 / TABLE_BYTES_PER_S < 1.6
    words = forecast(disk.Disk(tmp_path, 10**8), thin=True, recorded_bytes_per_s=4e6, clip_bytes=8e7)
    assert (
        words == "Disk: about 14.4 GB an hour, and 80 MB an alarm. The quota of 100 MB will last about 17 s."
    )


@pytest.mark.usefixtures("hurried")
def test_a_quota_stops_the_storing_deletes_nothing_and_keeps_room_for_an_alarm(long_sky, tmp_path):
    run = watch_live(play(long_sky[0], math.inf), tmp_path, quota_bytes=8_000_000, record=True, clips=False)
    assert 6e6 < size_bytes(tmp_path) <= 8e6
    assert [event for event in run.events() if "storing" not in event.evidence] == long_sky[1].events
    (of_the_iq,) = told(run, "storing the IQ has stopped: the quota")
    assert of_the_iq.t_s < told(run, "storing the tables has stopped: the quota")[0].t_s
    kept = np.concatenate(list(open_recording(tmp_path / "iq.sigmf-meta").blocks()))
    assert np.array_equal(kept, long_sky[0].raw[: kept.size])
    band = run.receiver()
    assert (band.t_s.min(), "jamming" in set(band.state), run.summary.duration_s) == (0.02, True, 30)


def test_a_disk_that_is_nearly_full_is_left_alone_and_the_watch_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**11, free=10**8))
    with pytest.raises(OSError, match="No space left"):
        watch_live(play(jammed(), math.inf), tmp_path, notebook := Notebook())
    run = Run(tmp_path)
    assert (run.summary.status, run.summary.duration_s) == ("failed", 9.4)
    assert (run.events(), notebook.healths[-1].storing) == (notebook.events, False)
    assert alarms(run.events())
    assert told(run, "storing clips has stopped: No space left")
    assert run.observables().empty
    assert write_report(tmp_path).exists()


def test_a_disk_that_hangs_holds_up_no_verdict(tmp_path, monkeypatch):
    is_back, store, notebook = threading.Event(), disk.Disk.store, Notebook()
    monkeypatch.setattr(disk.Disk, "store", lambda *a, **k: is_back.wait(100) and store(*a, **k))
    monkeypatch.setattr(iq_keeping, "_MAX_WAITING_BYTES", 8_000_000)

    def return_after_the_alarm(_):
        wait_until(lambda: alarms(notebook.events) and notebook.blocks[-1].t_s == 6)
        is_back.set()
        wait_until(lambda: (data := tmp_path / "iq.sigmf-data").exists() and data.stat().st_size > 6e6)

    with rtl_tcp_server([jammed_bytes(0, 6), return_after_the_alarm, jammed_bytes(6, 7), until_hung_up]) as (
        address,
        _,
    ):
        run = watch_live(open_live(address, RecordingOptions(duration_s=7)), tmp_path, notebook, record=True)
    assert told(run, "too slow")
    assert len(run.receiver()) == 350
    assert len(json.loads((tmp_path / "iq.sigmf-meta").read_text())["captures"]) >= 2


def test_sizes_are_read_as_people_write_them():
    assert [*map(disk.parse_size, ("20G", "500 MB", "1.5GiB", "7"))] == [20 * 10**9, 5 * 10**8, 3 << 29, 7]
    with pytest.raises(InputError, match="1M or more"):
        disk.Disk(None, 20)
