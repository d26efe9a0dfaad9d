import re

import numpy as np
import pytest
from support import ArraySource, Watched, outside_data, scenario, simulate

from gnsswatch import RecordingOptions, open_recording


@pytest.mark.parametrize(
    ("rate_hz", "samples", "words"),
    [
        (2.048e6, 1, r"\(1 samples\)"),
        (8e6, 1, r"\(1 samples\)"),
        (4e6, 188, r"\(188 samples\)"),
        (2.4e6, 16_384, rf"\({16_384 % 2400} samples\)"),
        (2.048e6, 131_072, r"about 0\.0[5-7] s"),
        (2.048e6, 16_384, "data bits jumped together, by 8 ms"),
        (2.048e6, 2048, "data bits jumped together, by 1 ms"),
        (2.048e6, 40_960, r"GPS time jumped by \+0.020 s|about 0.02 s"),
        (2.048e6, 3_000_000, r"about 1\.4\d s"),
    ],
)
def test_lost_samples_are_reported_and_recovered_from(rate_hz, samples, words):
    described = scenario(36, rate_hz=rate_hz, gaps=[{"at_s": 22.307, "samples": samples}])
    watched = Watched(described)
    (event,) = watched.events
    assert event.kind == "receiver"
    assert event.evidence.startswith("lost samples")
    assert re.search(words, event.evidence)
    assert 22.307 < event.t_s < (29 if "GPS time" in words else 23.2)
    assert watched.last.locked.sum() == 10
    assert watched.fixes.t_s.iloc[-1] >= 34
    assert np.abs(watched.errors_enu_m(described.site.position)[-1, :2]).max() < 5
    assert np.abs(watched.errors_enu_m(described.site.position)[:, :2]).max() < 30


def test_a_gap_of_whole_bits_shows_in_the_next_subframe():
    (event,) = Watched(scenario(16, sky={"satellites": 2}, gaps=[{"at_s": 6.3, "samples": 40_960}])).events
    assert "GPS time jumped by +0.020 s" in event.evidence


def test_every_one_of_many_losses_is_reported():
    rng = np.random.default_rng(3)
    gaps = [
        {"at_s": 2 + 1.3 * n + rng.uniform(0, 0.3), "samples": int(rng.integers(1, 2000))} for n in range(12)
    ]
    watched = Watched(scenario(20, gaps=gaps))
    assert [event.kind for event in watched.events] == ["receiver"] * len(gaps)
    assert watched.last.locked.sum() == 10


def test_a_run_of_zeros_is_survived():
    described = scenario(14)
    raw = simulate(described)
    raw[: 2 * 300_000] = raw[2 * 12_000_000 : 2 * 18_000_000] = 0
    watched = Watched(ArraySource(raw, described.front_end.sample_format))
    assert watched.alarms == []
    assert [event.evidence.split(":")[0] for event in watched.events[1:]] == [
        "signal degraded",
        "signal recovered",
    ]
    assert watched.last.locked.sum() == 10


def test_the_loss_in_a_real_recording_is_noticed():
    options = RecordingOptions(format="ri8", rate_hz=24e6, if_hz=6e6)
    (event,) = Watched(
        open_recording(outside_data("iq/pocketsdr_L1_20211201_054600_24MHz_I.bin"), options)
    ).events
    assert event.kind == "receiver"
    assert event.evidence.startswith("lost samples")


@pytest.mark.parametrize(("at_s", "ppm"), [(3.0, 30), (3.13, 60), (3.31, -45)])
def test_a_lost_rtl_sdr_buffer_with_the_oscillator_off(at_s, ppm):
    watched = Watched(
        scenario(5, front_end={"oscillator_ppm": ppm}, gaps=[{"at_s": at_s, "samples": 131_072}])
    )
    assert [event.evidence[:12] for event in watched.events] == ["lost samples"]


def test_a_jump_in_time_counts_once_when_its_headers_straddle_a_second():
    described = scenario(18, sky={"satellites": 6}, gaps=[{"at_s": 5.2, "samples": 40_960}])
    raw = simulate(described)[2 * 522_240 :]
    watched = Watched(ArraySource(raw, described.front_end.sample_format))
    assert len(watched.events) == 1
    assert watched.last.PD.between(1.7e7, 2.9e7).all()
