"""The alarm logic alone, on made-up probabilities."""

import numpy as np
import pytest

from gnsswatch.core.records import OBSERVATION, STATES, unknown
from gnsswatch.detector.alarms import Alarms
from gnsswatch.detector.verdict import Tally
from gnsswatch.features.field import FIELD
from gnsswatch.features.interference import INTERFERENCE

T_S = np.arange(1, 2001) * 0.02
EVERY, THREE = np.ones(8), [1, 0, 1, 0, 0, 0, 0, 1]


def during(start_s, end_s):
    return (start_s < T_S) & (end_s >= T_S)


def run(false_chance, features=None, **interference):
    """`false_chance` is shaped (epoch, 8), and each of `features` (epoch,)."""
    rows = unknown(OBSERVATION).repeat(false_chance.size).reshape(false_chance.shape)
    rows["PRN"], rows["lock_epochs"] = np.arange(1, 9), np.arange(len(T_S))[:, None]
    probabilities = (false_chance[..., None] * [-1, 0.1, 0.2, 0.7] + [1, 0, 0, 0]).astype(np.float32)
    field, band = np.zeros(rows.shape, FIELD), np.zeros(len(T_S), INTERFERENCE)
    field["sky_jolt_age_s"] = np.nan
    for name, values in (features or {}).items():
        field[name] = values[:, None]
    for name, values in interference.items():
        band[name] = values
    states, events = Alarms().update(T_S, rows, field, probabilities, band)
    tally = Tally()
    tally.add(states)
    return [STATES[state] for state in states], events, tally


def level(rise_db):
    return {"cn0_dbhz": 45 + rise_db, "level_change_db": rise_db, "level_step_db": np.gradient(rise_db)}


def test_an_alarm_takes_three_satellites_holds_and_then_clears():
    on = during(5, 10) | during(15, 20)
    states, (raised, cleared), tally = run(np.outer(on, THREE), level(4.0 * on))
    assert (raised.kind, raised.prns, raised.signal_class.label) == ("spoofing", (1, 3, 8), "sophisticated")
    assert 5.1 < raised.t_s < 5.5
    assert cleared.kind == "clear"
    assert cleared.t_s == pytest.approx(30.2, abs=0.2)
    assert states.count("spoofing") == round((cleared.t_s - raised.t_s) / 0.02)
    assert tally.verdict == "spoofing"


def test_weaker_evidence_takes_longer():
    sure, likely, doubtful = (run(np.outer(during(5, 40), EVERY) * one)[1] for one in (1, 0.95, 0.6))
    assert sure[0].t_s + 2 < likely[0].t_s < 12
    assert doubtful == []


@pytest.mark.parametrize(
    "false_chance",
    [np.outer(during(5, 40), [1, 1, 0, 0, 0, 0, 0, 0]), np.outer(during(5, 5.2), EVERY)],
    ids=["two satellites", "a moment"],
)
def test_what_is_no_alarm(false_chance):
    _, events, tally = run(false_chance)
    assert (events, tally.verdict) == ([], "authentic")


@pytest.mark.parametrize(
    "rise_db",
    [0.0 * T_S, 6.0 * during(5, 40), 6.0 * during(5, 40) + 4 * during(5, 10)],
    ids=["nothing changes", "the level stays up", "the level falls, but not back"],
)
def test_a_takeover_that_comes_to_look_clean_keeps_its_alarm(rise_db):
    states, events, _ = run(np.outer(during(5, 10), EVERY), level(rise_db))
    assert ([event.kind for event in events], states[-1]) == (["spoofing"], "spoofing")


def test_calm_alone_clears_a_false_sky_that_never_had_the_channels():
    _, events, _ = run(np.outer(during(5, 10), EVERY), {"second_peak_chips": 8.0 * during(5, 10)})
    assert [event.kind for event in events] == ["spoofing", "clear"]


def test_losing_the_signal_does_not_clear_an_alarm():
    false_chance = np.outer(during(5, 10), EVERY)
    false_chance[during(10, 40)] = np.nan
    states, events, _ = run(false_chance)
    assert [event.kind for event in events] == ["spoofing", "receiver"]
    assert states[-1] == "spoofing"


@pytest.mark.parametrize(("lost_s", "verdict"), [(7, "authentic"), (8, "undecided")])
def test_authentic_takes_four_fifths_of_the_run(lost_s, verdict):
    false_chance = np.zeros((len(T_S), 8))
    false_chance[during(10, 10 + lost_s), 3:] = np.nan
    assert run(false_chance)[2].verdict == verdict


@pytest.mark.parametrize(
    ("loss_db", "floor_rise_db", "kinds"),
    [(7, 7, ["jamming", "clear"]), (7, 0, ["receiver", "receiver"]), (5, 5, []), (0, 12, [])],
)
def test_jamming_takes_a_loss_and_a_cause(loss_db, floor_rise_db, kinds):
    on = during(10, 20)
    _, events, _ = run(np.zeros((len(T_S), 8)), cn0_loss_db=loss_db * on, floor_rise_db=floor_rise_db * on)
    assert [event.kind for event in events] == kinds


@pytest.mark.parametrize("step_s", [9.5, 15], ids=["before", "during"])
def test_a_gain_step_and_a_blockage_are_no_jamming(step_s):
    band = {"cn0_loss_db": 12 * during(10, 20), "floor_rise_db": 5 * during(step_s, 20)}
    assert {event.kind for event in run(np.zeros((len(T_S), 8)), **band)[1]} == {"receiver"}
