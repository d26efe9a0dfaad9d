import json
import math

import numpy as np
import pytest
from support import ArraySource, Watched, outside_data, scenario, simulate, true_signals

from gnsswatch import InputError, RecordingOptions, Simulator, acquire, open_recording
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.receiver.one_shot import find_satellites, oscillator_error_ppm

REAL_RECORDINGS = [
    "pocketsdr_L1_20211202_084700_4MHz_IQ.bin",
    "pocketsdr_L1_20211125_004000_12MHz_I.bin",
    "pocketsdr_L1_20211201_054600_24MHz_I.bin",
    "bladerf_20170911_1118Z.dat",
]


def open_real(name, **overrides):
    facts = json.loads(outside_data("iq/expected.json").read_text())[name]
    options = {key: facts[key] for key in ("format", "rate_hz", "if_hz", "invert")} | overrides
    expected = {satellite["prn"]: satellite for satellite in facts["satellites"]}
    return open_recording(outside_data(f"iq/{name}"), RecordingOptions(**options)), expected


def assert_matches_truth(described, satellites):
    truth = true_signals(described, 0.0)
    assert [satellite.prn for satellite in satellites] == sorted(truth)
    for satellite in satellites:
        doppler_hz, start_s = truth[satellite.prn]
        found_s = satellite.code_start_samples / described.front_end.sample_rate_hz
        assert satellite.doppler_hz == pytest.approx(doppler_hz, abs=10)
        assert abs(math.remainder(found_s - start_s, 1e-3)) * 1.023e6 < 0.15


@pytest.mark.parametrize("name", REAL_RECORDINGS)
def test_real_recordings_match_an_independent_search(name):
    recording, expected = open_real(name)
    found = {satellite.prn: satellite for satellite in acquire(recording)}
    rate_hz = recording.sample_format.sample_rate_hz
    assert {prn for prn, satellite in expected.items() if satellite["cn0_dbhz"] >= 38} <= set(found)
    for prn in found.keys() & expected.keys():
        miss_samples = found[prn].code_start_samples - expected[prn]["code_start_samples"]
        assert found[prn].doppler_hz == pytest.approx(expected[prn]["doppler_hz"], abs=150)
        assert abs(math.remainder(miss_samples, rate_hz / 1e3)) < 0.5 * rate_hz / 1.023e6
    # The list may lack weak satellites. One that is real keeps its phase to the end of the recording.
    last = Watched(recording).last
    for prn in found.keys() - expected.keys():
        assert found[prn].cn0_dbhz < 38
        assert last.CN0[prn] > 31
        assert last.phase_lock[prn] > 0.2


def test_a_real_inverted_recording_is_named():
    recording, _ = open_real(REAL_RECORDINGS[0], invert=False)
    with pytest.raises(InputError, match=r"inverted.*Add --invert"):
        acquire(recording)


def test_a_real_recording_inverted_by_mistake_is_named():
    recording, _ = open_real(REAL_RECORDINGS[3], invert=True)
    with pytest.raises(InputError, match=r"inverted.*Leave out --invert"):
        acquire(recording)


@pytest.mark.parametrize("rate_hz", [2.048e6, 4e6])
def test_reaches_36_dbhz(rate_hz):
    found = present = 0
    for seed in range(6):
        sky = {"strongest_cn0_dbhz": 36, "horizon_loss_db": 0}
        described = scenario(
            0.1, rate_hz=rate_hz, seed=seed, start=f"2023-03-0{seed + 1}T0{seed}:10:07", sky=sky
        )
        prns, truth = (
            {satellite.prn for satellite in acquire(Simulator(described))},
            true_signals(described, 0),
        )
        assert prns <= set(truth)
        found, present = found + len(prns), present + len(truth)
    assert found >= 0.95 * present


@pytest.mark.parametrize(
    "front_end",
    [
        {"sample_rate_hz": 2e6, "format": "cu8", "dc_offset": 2},
        {"sample_rate_hz": 2.0461234e6, "format": "cf32_le"},
        {"sample_rate_hz": 4.092e6, "inverted": True, "if_hz": -420e3},
        {"sample_rate_hz": 16.3676e6, "format": "ci16_le", "if_hz": 4.1304e6},
        {"sample_rate_hz": 50e6},
        {"oscillator_ppm": 100},
        {"oscillator_ppm": -100},
        {"oscillator_ppm": 4.5},
        {"tuner_offset_hz": 157e3},
        {"oscillator_ppm": 60, "tuner_offset_hz": 60 * 1575.42},
    ],
    ids=str,
)
def test_finds_the_whole_sky_and_nothing_else(front_end):
    described = scenario(0.2, front_end=front_end)
    assert_matches_truth(described, acquire(Simulator(described)))


def test_reports_the_oscillator_error():
    satellites = acquire(Simulator(scenario(0.1, front_end={"oscillator_ppm": 37})))
    assert oscillator_error_ppm(satellites) == pytest.approx(37, abs=1)


def test_finds_a_weak_sky_far_off():
    described = scenario(
        0.2, front_end={"oscillator_ppm": 40}, sky={"strongest_cn0_dbhz": 37, "horizon_loss_db": 0}
    )
    assert_matches_truth(described, acquire(Simulator(described)))


@pytest.mark.parametrize(("count", "cn0_dbhz"), [(1, 62), (1, 85), (3, 57), (8, 55), (8, 85)])
def test_cross_correlation_with_strong_satellites_is_not_taken_for_one(count, cn0_dbhz):
    for day in (1, 2, 3):
        sky = {"satellites": count, "strongest_cn0_dbhz": cn0_dbhz, "horizon_loss_db": 3}
        described = scenario(
            0.1, sky=sky, start=f"2022-05-0{day}T0{3 * day}:00:00", front_end={"format": "ci16_le"}
        )
        assert_matches_truth(described, acquire(Simulator(described)))


def test_a_spur_is_not_taken_for_a_satellite():
    described = scenario(0.1, jammer={"kind": "tone", "over_noise_db": 0, "offset_hz": 42_000})
    assert_matches_truth(described, acquire(Simulator(described)))


def test_noise_holds_no_satellite_at_any_oscillator_error():
    noise = np.random.default_rng(5).normal(size=400_000).astype(np.float32)
    assert find_satellites(noise, SampleFormat(datatype=Datatype.CF32_LE, sample_rate_hz=2e6)) == []


@pytest.mark.parametrize("scale", [1e-15, 1e12])
def test_any_amplitude_scale_gives_the_same_result(scale):
    described = scenario(0.1, front_end={"format": "cf32_le"})
    raw, sample_format = simulate(described), described.front_end.sample_format
    plain = acquire(ArraySource(raw, sample_format))
    scaled = acquire(ArraySource(raw * np.float32(scale), sample_format))
    assert [s.cn0_dbhz for s in scaled] == pytest.approx([s.cn0_dbhz for s in plain], abs=0.01)


def test_ten_milliseconds_are_enough_for_strong_satellites():
    described = scenario(0.02, sky={"horizon_loss_db": 2})
    raw = simulate(described)
    found = acquire(ArraySource(raw[: raw.size // 2], described.front_end.sample_format))
    assert [satellite.prn for satellite in found] == sorted(true_signals(described, 0))


@pytest.mark.parametrize(
    ("front_end", "told", "advice"),
    [
        ({"inverted": True}, {}, "Add --invert"),
        ({"inverted": True, "oscillator_ppm": 80}, {}, "Add --invert"),
        ({"inverted": True, "sample_rate_hz": 4e6, "if_hz": 5e5}, {"if_hz": 5e5}, "Add --invert"),
        (
            {"inverted": True, "sample_rate_hz": 12e6, "if_hz": 3e6, "format": "ri8"},
            {"if_hz": 3e6},
            "Add --invert",
        ),
        ({"sample_rate_hz": 4e6, "if_hz": -5e5}, {"if_hz": 5e5}, "Try --if -500000"),
        ({"sample_rate_hz": 4e6, "if_hz": 1e6}, {}, r"Try --if (99\d|100\d)000\."),
        ({"sample_rate_hz": 4e6, "if_hz": -1.023e6}, {}, r"Try --if -102\d000\."),
    ],
    ids=str,
)
def test_a_mirrored_or_misplaced_spectrum_is_named(front_end, told, advice):
    described = scenario(0.4, front_end=front_end)
    radio = described.front_end
    source = ArraySource(
        simulate(described), SampleFormat(datatype=radio.format, sample_rate_hz=radio.sample_rate_hz, **told)
    )
    with pytest.raises(InputError, match=advice):
        Watched(source)


def test_inversion_is_also_named_when_the_satellites_come_later():
    described = scenario(4, front_end={"inverted": True}, fades=[{"loss_db": 60, "end_s": 1.5}])
    with pytest.raises(InputError, match="Add --invert"):
        Watched(ArraySource(simulate(described), SampleFormat(datatype=Datatype.CI8, sample_rate_hz=2.048e6)))


@pytest.mark.parametrize("name", REAL_RECORDINGS)
def test_a_real_sky_raises_no_alarm(name):
    assert Watched(open_real(name)[0]).alarms == []
