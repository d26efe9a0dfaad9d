from dataclasses import replace

import numpy as np
import pytest
from flight_support import SEED, at, calm, changed, judged, with_gap

from gnsswatch.bench.flight.attacks import BARE_DRIFT, DRIFT, JUMP, Attack
from gnsswatch.bench.flight.paths import STYLES
from gnsswatch.bench.flight.scoring import STUDENT, TEACHER, Kinematics, score_flights
from gnsswatch.bench.flight.simulator import simulate_flight
from gnsswatch.capture.flight.log import no_series
from gnsswatch.detector.flight.student import SHIPPED_STUDENT, Student

STARVED = {"satellites": lambda count: count // 2, "speed_accuracy_mps": lambda mps: mps + 2}
LOST = dict.fromkeys(("lat_deg", "lon_deg", "height_m"), lambda value: np.nan)


def north(metres):
    return {"lat_deg": lambda lat_deg: lat_deg + metres / 111_200}


def said(judgement):
    return " ".join(event.evidence for event in judgement.events)


def test_the_shipped_student_is_small():
    assert [layer.shape for layer in Student.read().layers] == [(7, 16), (17, 8), (9, 3)]
    assert (SHIPPED_STUDENT / "student.npz").stat().st_size <= 3000


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("rate_hz", [1, 5, 10])
def test_a_jump_alarms_a_second_after_it_shows(style, rate_hz):
    flight = calm(style=style, gps_rate_hz=rate_hz)
    assert judged(flight).verdict == "authentic"
    onset_s = at(flight, 60)
    judgement = judged(Attack(JUMP, 40).added_to(flight, onset_s, rate_hz), use_receiver=False)
    assert judgement.verdict == "spoofing"
    assert 0.8 < judgement.first_alarm_s - onset_s < 1.1 + 1 / rate_hz


def test_each_drift_is_found_by_its_own_evidence():
    flight = calm(style="hover")
    pushed, walked = (
        attack.added_to(flight, at(flight, 50), 1) for attack in (Attack(DRIFT, 12), Attack(BARE_DRIFT, 1))
    )
    assert "where the IMU put it" in judged(pushed).message
    assert "own velocity" in judged(walked).message
    assert judged(walked, use_receiver=False).verdict == "authentic"


@pytest.mark.parametrize("seed", range(12))
def test_a_glitch_of_any_size_is_no_attack(seed):
    rng, flight = np.random.default_rng(seed), calm(style="hover", gps_rate_hz=(1, 5, 10)[seed % 3])
    start_s, size_m = rng.choice(flight.fixes["t_s"][len(flight.fixes) // 4 : -30]), 2.0 ** (seed + 1)
    judgement = judged(changed(flight, start_s, start_s + rng.uniform(0.01, 0.7), **north(size_m)))
    assert judgement.verdict == "authentic"
    assert size_m < 30 or "a glitch" in said(judgement)


@pytest.mark.parametrize("seed", range(16))
def test_a_crash_is_no_attack(seed):
    flight = calm(seed, 90, STYLES[seed % 4], (1, 10)[seed // 8], (10, 50)[seed // 4 % 2], crashes=True)
    assert judged(flight).first_alarm_s is None


@pytest.mark.parametrize("gap_s", [0.6, 1.5, 4, 15])
def test_a_gap_is_no_attack_but_a_leap_across_it_is(gap_s):
    flight = calm(style="hard")
    flight = with_gap(flight, at(flight, 50), at(flight, 50 + gap_s))
    assert judged(flight).first_alarm_s is None
    assert ("no fix was logged" in said(judged(flight))) == (gap_s > 3)
    assert judged(changed(flight, at(flight, 50), **north(3000))).verdict == "spoofing"


def test_the_imu_carries_the_prediction_across_a_lost_fix():
    flight = calm(style="hover")
    lost = changed(flight, at(flight, 50), at(flight, 54), **LOST)
    assert judged(lost).first_alarm_s is None
    assert "where the IMU put it" in judged(changed(lost, at(flight, 54), **north(80))).message


def test_a_move_within_the_stated_accuracy_is_no_attack():
    flight = calm(style="hover")
    moved = changed(flight, at(flight, 60), **north(12))
    assert judged(moved).verdict == "spoofing"
    assert judged(changed(moved, 0, horizontal_accuracy_m=lambda m: 9)).verdict == "authentic"


def test_jamming_is_raised_and_cleared():
    flight = calm(style="hover")
    judgement = judged(changed(flight, at(flight, 40), at(flight, 60), **STARVED))
    raised, cleared = judgement.events
    assert (judgement.verdict, raised.kind, cleared.kind) == ("jamming", "jamming", "clear")
    assert (raised.t_s, cleared.t_s) == pytest.approx((at(flight, 41), at(flight, 70)), abs=0.4)


def test_on_the_ground_only_noise_tells_jamming_from_blockage():
    flight = calm(style="hover")
    flight = replace(flight, grounded=no_series(1)._replace(t_s=np.zeros(1), values=np.ones((1, 1))))
    covered = changed(flight, at(flight, 40), at(flight, 50), **STARVED)
    assert judged(covered).first_alarm_s is None
    assert "signal degraded" in said(judged(covered))
    noisy = {"noise": lambda level: 1.5 * level}
    assert judged(changed(flight, at(flight, 40), **noisy)).verdict == "authentic"
    assert judged(changed(covered, at(flight, 40), **noisy)).verdict == "jamming"


def test_what_cannot_be_judged_is_undecided():
    flight = calm()
    blind = replace(flight, force_mps2=no_series())
    assert (judged(blind).verdict, "no accelerometer" in judged(blind).message) == ("undecided", True)
    assert judged(changed(blind, at(flight, 60), **north(60))).verdict == "spoofing"
    for fixes in (flight.fixes[:0], flight.fixes[:1], flight.fixes[:300], changed(flight, 0, **LOST).fixes):
        assert judged(replace(flight, fixes=fixes)).verdict == "undecided"


def test_faulty_benign_flights_raise_no_alarm():
    assert [seed for seed in range(48) if judged(simulate_flight(SEED + seed, 120)).first_alarm_s] == []


def test_scoring_counts_finds_misses_and_false_alarms():
    flights = [calm(style="hover", duration_s=70, gps_rate_hz=1, imu_rate_hz=25)]
    predictors = {TEACHER: Kinematics(1e6), STUDENT: Student.read(), "jumpy": Kinematics(0.01)}
    scores = score_flights(flights, predictors, least_trials=3)
    deaf, student, jumpy = (scores.detectors[name] for name in predictors)
    assert [one.attacks["jump, 50 m"].found for one in (deaf, student, jumpy)] == [0, 3, 0]
    assert 1 < student.attacks["jump, 50 m"].median_delay_s < 2.1
    assert (student.false_alarms, jumpy.false_alarms > 0) == (0, True)
    assert (scores.lag.both_found, scores.lag.teacher_alone) == (0, 0)
    assert scores.lag.student_alone == sum(one.found for one in student.attacks.values())
