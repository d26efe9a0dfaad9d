"""The IQ that a live run keeps."""

import dataclasses
import json
import math

import numpy as np
import pytest
import sigmf
from live_support import RATE_HZ, RTL_SDR, alarms, jammed, watch_live
from support import ArraySource, Watched, scenario, simulate

from gnsswatch import InputError, Position, RecordingOptions, Run, Simulator, open_recording, play, replay
from gnsswatch.cli.main import run as command
from gnsswatch.features.field import FieldResiduals
from gnsswatch.monitor.learnt import plain, restore, snapshot


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    """The source, its run, and the run's one clip."""
    described = scenario(43, front_end=RTL_SDR, attack={"start_s": 31, "advantage_db": 6, "push_mps": 15})
    source = ArraySource(simulate(described), described.front_end.sample_format)
    run = watch_live(play(source, math.inf), tmp_path_factory.mktemp("pushed"), record=True)
    (clip,) = run.folder.glob("clips/*.sigmf-meta")
    return source, run, clip


def edited(clip, folder, change):
    metadata = json.loads(clip.read_text())
    change(metadata["global"]["gnsswatch:baseline"])
    (folder / "clip.sigmf-meta").write_text(json.dumps(metadata))
    (folder / "clip.sigmf-data").symlink_to(clip.with_suffix(".sigmf-data"))
    return open_recording(folder / "clip.sigmf-meta")


def test_a_clip_is_valid_sigmf_with_ten_seconds_either_side(pushed):
    source, run, clip = pushed
    (alarm,) = alarms(run.events())
    first, last = math.floor(alarm.t_s - 10) * RATE_HZ, round((alarm.t_s + 10) * RATE_HZ)
    samples = np.fromfile(clip.with_suffix(".sigmf-data"), np.uint8)
    assert np.array_equal(samples, source.raw[2 * first : 2 * last])
    (recording := sigmf.fromfile(clip)).validate()
    (annotation,) = recording.get_annotations()
    assert annotation["core:label"] == "spoofing"
    assert (first + annotation["core:sample_start"]) / RATE_HZ == pytest.approx(alarm.t_s, abs=1e-5)
    assert "core:datetime" not in recording.get_captures()[0]


def test_a_clip_replays_to_the_same_alarm_and_has_a_fix(pushed, tmp_path):
    _, run, clip = pushed
    assert command(["replay", str(clip), "--out", str(tmp_path)]) == 3
    (live,), (again,) = alarms(run.events()), alarms(Run(tmp_path).events())
    assert (again.kind, again.signal_class) == (live.kind, live.signal_class)
    assert again.t_s == pytest.approx(live.t_s, abs=0.2)
    assert Run(tmp_path).receiver().dropna(subset="lat_deg").t_s.min() < live.t_s


def test_a_clip_that_begins_in_the_attack_is_judged_by_its_baseline(pushed, tmp_path):
    clip = pushed[2]
    late = RecordingOptions(start_s=13, duration_s=3)
    assert Watched(open_recording(clip, late)).rows.level_change_db.median() > 3
    forgetful = dataclasses.replace(open_recording(clip, late), baseline=None)
    assert abs(Watched(forgetful).rows.level_change_db.median()) < 1


def test_a_recording_is_every_sample_and_replays_to_the_same_events(pushed):
    source, run, _ = pushed
    assert np.array_equal(np.fromfile(run.folder / "iq.sigmf-data", np.uint8), source.raw)
    (recording := sigmf.fromfile(run.folder / "iq.sigmf-meta")).validate()
    assert [annotation["core:label"] for annotation in recording.get_annotations()] == ["spoofing"]
    assert Watched(open_recording(run.folder / "iq.sigmf-meta")).events == run.events()


def test_a_clip_carries_the_site_that_raised_its_alarm(tmp_path):
    described = scenario(38, front_end=RTL_SDR)
    elsewhere = Position(described.site.lat_deg + 0.01, described.site.lon_deg, 40)
    run = watch_live(play(Simulator(described), math.inf), tmp_path / "run", position=elsewhere)
    clip = open_recording(run.folder / "clips/0001-spoofing.sigmf-meta")
    assert clip.first_sample_utc == Simulator(described).first_sample_utc
    assert "from --position" in Watched(clip).alarms[0].evidence
    assert not Watched(clip, position=described.site.position).alarms


def test_an_early_alarm_gets_what_there_is_and_clips_can_be_left_out(tmp_path):
    run = watch_live(play(jammed(), math.inf), tmp_path / "with")
    replay(
        open_recording(next(run.folder.glob("clips/*jamming.sigmf-meta"))), tmp_path / "again", report=False
    )
    assert Run(tmp_path / "again").events() == run.events()
    assert not (
        watch_live(play(jammed(), math.inf), tmp_path / "without", clips=False).folder / "clips"
    ).exists()


def test_a_baseline_of_another_version_goes_by_name_and_says_what_it_lacks(pushed, tmp_path):
    def change(baseline):
        channels = baseline["learnt"]["field"]["channels"]
        channels["of_the_future"] = channels.pop("snr")

    watched = Watched(edited(pushed[2], tmp_path, change))
    assert watched.events[0].evidence.endswith("lacks snr")
    assert watched.alarms


def test_a_baseline_of_format_1_opens_whole(pushed, tmp_path):
    def change(baseline):
        baseline["format_version"] = 1
        del baseline["learnt"]["field"]["tuner"]["held_agreed_sigmas"]

    watched = Watched(edited(pushed[2], tmp_path, change))
    assert not [event for event in watched.events if "lacks" in event.evidence]
    assert watched.alarms


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda baseline: baseline.update(format_version=3), "format version 3"),
        (lambda baseline: baseline.update(learnt={"field": 3}), "Expected `object`"),
        (lambda baseline: baseline["learnt"]["field"]["channels"].update(epochs=[-1] * 32), "not a count"),
        (lambda baseline: baseline["learnt"]["field"]["channels"].update(snr="much"), "much"),
    ],
)
def test_a_damaged_baseline_is_refused(pushed, tmp_path, change, words):
    with pytest.raises(InputError, match=f"its baseline cannot be used.*{words}"):
        Watched(edited(pushed[2], tmp_path, change))


def test_restored_features_go_on_exactly_as_the_saved_ones():
    blocks, saved, restored = Watched(jammed()).blocks, FieldResiduals(), FieldResiduals()
    for block in blocks[:18]:
        saved.update(block.channels, block.band)
    assert restore(restored, json.loads(json.dumps(plain(snapshot(saved)), allow_nan=False))) == []
    for block in blocks[18:]:
        assert restored.update(block.channels, block.band)[0].tobytes() == block.field.tobytes()
