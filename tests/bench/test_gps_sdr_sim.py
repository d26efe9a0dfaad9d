import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Watched, scenario

from gnsswatch import InputError, Scenario
from gnsswatch.bench.gps_sdr_sim import FAMILIES, find_program, outside_source, random_outside_scenario
from gnsswatch.bench.random_scenarios import random_scenario
from gnsswatch.bench.truth import truth_of
from gnsswatch.core.errors import ToolError

SKY = {"satellites": 4, "horizon_loss_db": 11.5, "strongest_cn0_dbhz": 44}


@pytest.fixture
def program():
    return shutil.which("gps-sdr-sim") or pytest.skip("gps-sdr-sim is not on PATH")


def stand_in(tmp_path, body):
    """It passes the measurement of its level, and then does what `body` says."""
    path = tmp_path / "stand-in"
    opening = "if sys.argv[-1] == '0.2': sys.exit(not sys.stdout.buffer.write(b'\\1' * 10**6))"
    path.write_text(f"#!{sys.executable}\nimport sys\n{opening}\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_a_missing_program_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"gps-sdr-sim is not on PATH\. Build GPS-SDR-SIM"):
        find_program(None)
    with pytest.raises(InputError, match="is not a program that can be run"):
        find_program(str(tmp_path))


def test_a_relative_path_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = stand_in(tmp_path, "")
    assert find_program("./stand-in") == find_program("stand-in") == path


def test_the_programs_failure_is_reported_in_its_words(tmp_path):
    failing = stand_in(tmp_path, "sys.exit('ERROR: Invalid start time.\\ntmin = 0')")
    with pytest.raises(ToolError, match=r"status 1 .*: ERROR: Invalid start time\.$"):
        list(outside_source(scenario(1), failing).blocks())


def test_the_programs_end_when_the_reader_stops(tmp_path, monkeypatch):
    started, popen = [], subprocess.Popen
    source = outside_source(
        scenario(9, attack={}), stand_in(tmp_path, "while True: sys.stdout.buffer.write(bytes(10**5))")
    )
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    blocks = source.blocks()
    next(blocks)
    assert [process.poll() for process in started] == [None, None]
    blocks.close()
    assert None not in [process.returncode for process in started]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"duration_s": 400, "motion": {"speed_mps": 3}}, "under 300 s for a moving antenna"),
        ({"duration_s": 1, "start": "1999-01-01T00:00:00"}, "not 1999"),
    ],
)
def test_the_programs_limits_are_named(tmp_path, tables, words):
    with pytest.raises(InputError, match=words):
        outside_source(scenario(**tables), stand_in(tmp_path, ""))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_draw_keeps_its_attack_its_troubles_and_its_verdict(family):
    for seed in (300_000, 300_001):
        ours, outside = random_scenario(family, seed), random_outside_scenario(family, seed)
        assert msgspec.convert(msgspec.to_builtins(outside), Scenario) == outside
        assert outside.front_end.sample_rate_hz <= 5e6
        assert (outside.attack, outside.motion, outside.gain_steps) == (
            ours.attack,
            ours.motion,
            ours.gain_steps,
        )
        assert (bool(outside.echoes), bool(outside.fades)) == (bool(ours.echoes), bool(ours.fades))
        assert (truth_of(outside).jamming_s is None) == (truth_of(ours).jamming_s is None)


ATTACK = {"start_s": 1.2, "advantage_db": 14, "push_mps": 20}
CASES = {
    "a drive": {"motion": {"speed_mps": 30, "turn_radius_m": 200}, "front_end": {"oscillator_ppm": -2}},
    "troubles": {
        "fades": [{"loss_db": 5, "prns": [1]}],
        "echoes": [{"prn": 2, "delay_m": 0, "doppler_offset_hz": 0}],
    },
    "time push": {"attack": ATTACK | {"phase_deg": 0, "doppler_offset_hz": 3, "prns": [1, 2]}},
    "position push": {"attack": ATTACK | {"push": "east"}},
    "carriers that add": {"attack": {"phase_deg": 30, "advantage_db": 0, "push": "up", "push_mps": 1e-3}},
    "constant amplitude": {"attack": {"ramp_s": 1, "advantage_db": 0, "constant_amplitude": True}},
    "locked push": {"attack": ATTACK | {"push": "east", "frequency_locked": True, "phase_deg": 0}},
    "another sky": {"attack": {"offset_enu_m": [2e6, 0, 0], "delay_us": 3.0004e9, "replaces_sky": True}},
}


@pytest.mark.parametrize("case", CASES)
def test_the_receiver_sees_what_it_sees_of_our_simulator(program, case):
    described = scenario(3, sky=SKY, **CASES[case])
    theirs, ours = (
        watched.rows[watched.rows.t_s > 2.4].groupby("PRN")[["CN0", "DO"]].mean()
        for watched in (Watched(outside_source(described, program)), Watched(described))
    )
    assert len(ours) == 4
    assert_array_equal(theirs.index, ours.index)
    assert_allclose(theirs.CN0, ours.CN0, atol=1.2)
    assert_allclose(theirs.DO, ours.DO, atol=1.5)


def test_a_locked_push_moves_the_fix_on_any_date(program):
    attack = {"advantage_db": 20, "push": "north", "push_mps": 5, "frequency_locked": True}
    described = scenario(
        23, start="2033-05-07T23:59:58", attack=attack, sky={"satellites": 6, "strongest_cn0_dbhz": 40}
    )
    theirs, ours = (
        Watched(source).errors_enu_m(described.site.position)[-1, :2]
        for source in (outside_source(described, program), described)
    )
    assert ours[1] > 50
    assert_allclose(theirs, ours, atol=12)


def test_every_reading_gives_the_same_samples(program):
    source = outside_source(scenario(0.3, sky=SKY, attack={"start_s": 0.1}), program)
    assert_array_equal(*(np.concatenate(list(source.blocks())) for _ in range(2)))


@pytest.mark.parametrize("start", ["2033-05-07T23:59:58", "2024-09-10T12:59:58"])
def test_a_false_sky_that_is_made_from_later_on_lines_up_in_code_and_data(program, start):
    """Across the end of a week, and across a change of ephemerides."""
    loud = {
        "start": start,
        "sky": {"satellites": 1, "strongest_cn0_dbhz": 90},
        "front_end": {"format": "cf32_le"},
    }
    true, false = (
        np.concatenate(list(outside_source(scenario(6, **loud, **attack), program).blocks()))
        .view(np.complex64)
        .reshape(600, -1)[310:]
        for attack in ({}, {"attack": {"start_s": 3, "advantage_db": 0, "replaces_sky": True}})
    )
    over_true = np.vecdot(true, false) / np.vecdot(true, true)
    assert_allclose(over_true, over_true[0], atol=0.02)
    assert abs(over_true[0]) == pytest.approx(1, abs=0.02)
    assert abs(over_true[0] - 1) > 0.1
