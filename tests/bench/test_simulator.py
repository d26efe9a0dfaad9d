import math
import shutil

import numpy as np
import pytest
import sigmf
from numpy.testing import assert_allclose, assert_array_equal
from support import Watched, scenario, simulate, true_signals

from gnsswatch import InputError, Simulator, load_scenario, open_recording
from gnsswatch.bench.gnss_sdr import run_gnss_sdr
from gnsswatch.bench.random_scenarios import FAMILIES, random_scenario
from gnsswatch.bench.sigmf_writer import write_sigmf
from gnsswatch.bench.truth import attack_labels
from gnsswatch.core.codes import ca_chips


def test_gnss_sdr_fixes_on_our_output(tmp_path):
    if not (program := shutil.which("gnss-sdr")):
        pytest.skip("gnss-sdr is not on PATH")
    described = scenario(62, rate_hz=2.6e6, site={"lat_deg": -33.9, "lon_deg": 151.2}, sky={"satellites": 7})
    samples = write_sigmf(described, tmp_path / "sky").with_suffix(".sigmf-data")
    run = run_gnss_sdr(program, samples, 2.6e6, sorted(true_signals(described, 0)))
    samples.unlink()
    assert math.hypot(*described.site.position.offset_enu_m(run.position)[:2]) < 10


def test_cn0_is_as_stated_by_a_plain_correlation():
    described = scenario(
        0.2, rate_hz=20e6, sky={"satellites": 1, "strongest_cn0_dbhz": 50}, front_end={"format": "cf32_le"}
    )
    ((prn, (doppler_hz, start_s)),) = true_signals(described, 0).items()
    iq = simulate(described).view(np.complex64)[round(start_s * 20e6) :][: 198 * 20_000]
    t_s = np.arange(iq.size) / 20e6
    code = ca_chips(prn)[((t_s + 0.5 / 20e6) * (1.023e6 + doppler_hz / 1540)).astype(int) % 1023]
    prompts = (iq * code * np.exp(-2j * np.pi * doppler_hz * t_s)).reshape(198, -1).mean(axis=1)
    assert 10 * np.log10(np.mean(abs(prompts) ** 2) / (iq.var() / 20e6)) == pytest.approx(50, abs=0.4)


def test_the_noise_is_white_and_gaussian():
    values = simulate(scenario(0.5, sky={"satellites": 0}, front_end={"format": "cf32_le"})).astype(float)
    values /= values.std()
    assert np.mean(values**4) == pytest.approx(3, abs=0.02)
    assert_allclose([np.mean(values[lag:] * values[:-lag]) for lag in (1, 2, 3, 4, 4096)], 0, atol=0.004)


def test_the_seed_alone_decides_the_samples():
    assert_array_equal(simulate(scenario(0.1, seed=1)), simulate(scenario(0.3, seed=1))[:409_600])
    assert not np.array_equal(simulate(scenario(0.1, seed=1)), simulate(scenario(0.1, seed=2)))


@pytest.mark.parametrize(("push", "column"), [("east", 0), ("north", 1)])
def test_a_push_moves_the_victim_as_stated(push, column):
    described = scenario(
        25,
        attack={"start_s": 4, "advantage_db": 20, "push": push, "push_mps": 10},
        sky={"strongest_cn0_dbhz": 40},
    )
    expected_m = np.eye(2)[column] * 10 * (25 - 4 - 0.5)
    assert_allclose(Watched(described).errors_enu_m(described.site.position)[-1, :2], expected_m, atol=8)


def test_a_false_place_and_time_are_what_the_victim_sees():
    attack = {"advantage_db": 40, "offset_enu_m": [3000, -4000, 0], "delay_us": -7200e6}
    described = scenario(22, attack=attack)
    watched = Watched(described)
    assert_allclose(watched.errors_enu_m(described.site.position)[-1, :2], [3000, -4000], atol=5)
    assert watched.last.RX.iloc[0] == pytest.approx(215_998 + 7200 + 22, abs=0.03)


def test_labels_start_within_10_db():
    described = scenario(30, attack={"start_s": 10, "ramp_s": 10, "advantage_db": 0, "prns": [3]})
    labels = attack_labels(described, np.array([[13.1], [13.2]]), np.array([3, 4]))
    assert labels.tolist() == [[0, 0], [2, 0]]


def test_sigmf_output_is_valid_annotated_and_reads_back(tmp_path):
    front_end = {"format": "ci16_le", "if_hz": 2e5, "inverted": True}
    described = scenario(0.5, front_end=front_end, attack={"start_s": 0.25, "delay_us": 9})
    path = write_sigmf(described, tmp_path / "out.v2")
    recording = sigmf.fromfile(path)
    recording.validate()
    (note,) = recording.get_annotations()
    assert (note["core:sample_start"], note["core:sample_count"], note["core:label"]) == (
        512_000,
        512_000,
        "spoofing",
    )
    opened = open_recording(path)
    assert opened.sample_format == Simulator(described).sample_format
    assert_array_equal(np.concatenate(list(opened.blocks())), simulate(described))
    with pytest.raises(InputError, match="already exists"):
        write_sigmf(described, path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("durration_s = 3", "unknown field `durration_s`"),
        ("[attack]\nadvantage_db = 'high'", r"attack\.advantage_db"),
        ("duration_s = 1e9", "duration_s"),
        ("duration_s = nan", "duration_s"),
        ("[front_end]\nsample_rate_hz = 1e5", "outside the supported"),
        ("[front_end]\nformat = 'ri8'", "need an IF"),
        ("[jammer]\nstart_s = 5\nend_s = 4", "end_s has to come after"),
        ("format_version = 2", "format_version 2"),
        ("duration_s: 3", "line 1"),
    ],
)
def test_a_bad_scenario_names_the_key(tmp_path, text, words):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_scenario(tmp_path / "bad.toml")


@pytest.mark.parametrize("family", FAMILIES)
def test_random_scenarios_are_seeded(family):
    assert random_scenario(family, 1) == random_scenario(family, 1) != random_scenario(family, 2)
