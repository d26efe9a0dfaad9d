import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from support import ArraySource, Watched, scenario, simulate

from gnsswatch import load_scenario, watch
from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, random_scenario
from gnsswatch.receiver import search as search_module


@pytest.mark.parametrize(
    "front_end", [{"sample_rate_hz": 2.0461234e6}, {"sample_rate_hz": 9e6, "if_hz": 1e6}], ids=str
)
def test_results_depend_on_neither_block_size_nor_threads(front_end):
    gaps, attack = [{"at_s": 1.31, "samples": 77}], {"start_s": 5, "delay_us": 12, "advantage_db": 6}
    described = scenario(9, front_end=front_end, gaps=gaps, attack=attack)
    raw, sample_format = simulate(described), described.front_end.sample_format
    whole = Watched(ArraySource(raw, sample_format, raw.size), threads=2)
    assert [event.kind for event in whole.events] == ["receiver", "spoofing"]
    for block_samples in (4093, 333_333):
        pieces = Watched(ArraySource(raw, sample_format, block_samples), threads=1)
        assert_frame_equal(pieces.rows, whole.rows, check_exact=True)
        assert_frame_equal(pieces.band, whole.band, check_exact=True)
        assert_array_equal(pieces.spectra_db, whole.spectra_db)
        assert pieces.events == whole.events


def test_epochs_that_come_one_by_one_share_the_deep_searches(monkeypatch):
    bins_at_once, search = [], search_module._search

    def counted(spectra, code, first_bin, end_bin, *rest):
        bins_at_once.append(end_bin - first_bin)
        return search(spectra, code, first_bin, end_bin, *rest)

    described = scenario(12)
    source = ArraySource(simulate(described), described.front_end.sample_format, 4093)
    for block in watch(source, threads=1):
        if block.t_s == 3:
            monkeypatch.setattr(search_module, "_search", counted)
    assert len(bins_at_once) > 50
    assert sum(bins > 6 for bins in bins_at_once) <= 2  # a deep search has 12, and a guess may be wrong


class Refilling(ArraySource):
    """As a radio's driver does, it waits for its samples and reuses one buffer."""

    is_at_hand, delivered_s = False, 0.0

    def blocks(self):
        buffer = None
        for block in super().blocks():
            buffer = block.copy() if buffer is None else buffer
            buffer[: block.size] = block
            self.delivered_s += block.size / 2 / self.sample_format.sample_rate_hz
            yield buffer[: block.size]


def test_a_source_that_waits_is_not_read_ahead_and_may_reuse_its_buffer():
    described = scenario(3)
    raw, sample_format = simulate(described), described.front_end.sample_format
    source = Refilling(raw, sample_format, 30_011)
    assert max(source.delivered_s - block.t_s for block in watch(source, threads=2)) < 0.22
    refilled = Watched(Refilling(raw, sample_format, 30_011))
    assert_frame_equal(refilled.rows, Watched(ArraySource(raw, sample_format)).rows, check_exact=True)


@pytest.mark.parametrize("name", ["simplistic", "intermediate", "sophisticated"])
def test_each_class_of_attack_is_caught_and_held(name):
    described = load_scenario(name)
    assert described.attack.signal_class.label == name
    watched = Watched(described)
    (alarm,) = watched.alarms
    assert alarm.kind == "spoofing"
    assert 0 < alarm.t_s - described.attack.start_s < 5
    assert len(alarm.prns) >= 3
    assert (
        ("second peak" in alarm.evidence)
        == (alarm.signal_class.label == "simplistic")
        == (name == "simplistic")
    )
    assert watched.band.state.iloc[-1] == "spoofing"


def test_the_alarm_clears_after_a_meaconer_stops():
    watched = Watched(scenario(28, attack={"start_s": 6, "end_s": 12, "delay_us": 7, "advantage_db": 5}))
    assert [event.kind for event in watched.events] == ["spoofing", "clear"]
    assert "7.0 us late" in watched.events[0].evidence


def test_a_simulator_that_drowns_the_sky_from_the_first_sample():
    (alarm,) = Watched(scenario(5, attack={"advantage_db": 35, "offset_enu_m": [5e4, 0, 0]})).alarms
    assert alarm.kind == "spoofing"
    assert "of the band's power" in alarm.evidence


@pytest.mark.parametrize(("kind", "agc"), [("noise", False), ("tone", False), ("tone", True)])
def test_jamming_is_raised_within_a_second_and_cleared(kind, agc):
    jammer = {"kind": kind, "start_s": 6, "end_s": 11, "over_noise_db": 14}
    events = Watched(scenario(22, jammer=jammer, front_end={"agc": agc})).events
    assert [event.kind for event in events] == ["jamming", "clear"]
    assert 6 < events[0].t_s < 7


def test_noise_behind_an_agc_cannot_be_told_from_blockage():
    events = Watched(scenario(12, jammer={"start_s": 6, "over_noise_db": 10}, front_end={"agc": True})).events
    assert [(event.kind, event.evidence[:15]) for event in events] == [("receiver", "signal degraded")]


@pytest.mark.parametrize("family", BENIGN_FAMILIES)
@pytest.mark.parametrize("seed", [90_001, 90_002])
def test_benign_runs_raise_no_alarm(family, seed):
    watched = Watched(random_scenario(family, seed))
    assert watched.alarms == []
    assert np.isfinite(watched.rows.p_authentic).mean() > 0.5


@pytest.mark.parametrize("spread", [0, 0.3], ids=["dead radio", "unpowered antenna"])
def test_losing_the_input_is_no_jamming(spread):
    described = scenario(
        12,
        rate_hz=8e6,
        front_end={"format": "cu8"},
        jammer={"kind": "tone", "start_s": 10, "over_noise_db": 20},
    )
    raw = simulate(described)
    raw[48_000_000:80_000_000] = np.rint(np.random.default_rng(0).normal(127.4, spread, 32_000_000))
    watched = Watched(ArraySource(raw, described.front_end.sample_format))
    assert [event.kind for event in watched.events] == ["receiver", "receiver", "jamming"]
    assert watched.band.kurtosis_change.iloc[-1] < -0.5


@pytest.mark.parametrize(
    "trouble",
    [
        {"fades": [{"start_s": 4, "loss_db": 12}], "gain_steps": [{"at_s": 7, "gain_db": 5}]},
        {"jammer": {"end_s": 5, "over_noise_db": 6}},
        {"jammer": {"end_s": 9, "ramp_s": 0.01, "over_noise_db": 0}},
    ],
    ids=["gain step in a blockage", "interference ends", "slight interference ends"],
)
def test_what_looks_like_an_attack_and_is_none(trouble):
    assert Watched(scenario(13, **trouble)).alarms == []
