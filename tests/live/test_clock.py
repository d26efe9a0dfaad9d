"""The computer's clock as evidence, outages, and the end of a week."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from live_support import RATE_HZ, RTL_SDR, alarms, told, watch_live
from support import Watched, scenario, simulate

from gnsswatch import Run, Simulator, open_recording, play
from gnsswatch.bench.soak import soak
from gnsswatch.capture import live
from gnsswatch.capture.driver import Driver
from gnsswatch.core.clock import Arrivals, ComputerClock, Stamp
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.detector.clock_rules import ClockRule
from gnsswatch.features.sky_time import ERA_S, SkyTime

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)


def findings(moments, *, is_trusted=False, max_backlog_s=0.0):
    """Each moment is its `t_s`, and the seconds from noon by GPS, the steady clock and the time of day."""
    rule, found = ClockRule(clock := ComputerClock(Arrivals(), is_trusted, max_backlog_s)), []
    for t_s, gps_s, steady_s, day_s in moments:
        clock.arrivals.add(Stamp(t_s, steady_s, NOON.timestamp() + day_s))
        now_s = gps_seconds(NOON) + 18 + gps_s
        finding = rule.check(SkyTime(t_s, (1, 2), now_s % 604_800, now_s % ERA_S, t_s))
        found.append(finding.evidence if finding else "")
    return found


@pytest.mark.parametrize(
    "later",
    [
        pytest.param([(6, 6, 6, 6 + 4e8)], id="the time of day is set"),
        pytest.param([(6, 3606, 3607, 3607)], id="an outage"),
        pytest.param([(6, 6 + 5e5, 6 + 5e5 + 40, 0)], id="days of outage, on a clock that runs fast"),
        pytest.param([(6, 6, 36, 36), (12, 12, 36, 36)], id="a stall, and then a burst"),
        pytest.param([(6, 6, 36, 36), (12, 45, 45, 45)], id="a backlog that is thrown away"),
        pytest.param([(600, 600, 6, 6)], id="faster than real time"),
    ],
)
def test_an_honest_sky_never_contradicts_the_clock(later):
    assert not any(findings([(0, 0, 0, 0), *later]))


def test_a_jump_that_no_outage_explains_stands_until_the_time_returns():
    found = findings([(0, 0, 0, 0), (6, 3606, 6, 6), (12, 3612, 12, 12), (18, 18, 18, 18)])
    assert ["ahead of" in evidence for evidence in found] == [False, True, True, False]


def test_a_delayed_sky_after_an_outage_is_found_unless_a_queue_explains_it():
    moments = [(0, 0, 0, 0), (6, 86, 106, 106)]
    assert "behind" in findings(moments)[1]
    assert not any(findings(moments, max_backlog_s=60))


@pytest.mark.parametrize(
    ("day_s", "words"), [(0.5, ""), (-10, "ahead of"), (10, "behind"), (604_800, "behind")]
)
def test_the_time_of_day_is_evidence_only_when_trusted(day_s, words):
    (evidence,) = findings([(0, 0, 0, day_s)], is_trusted=True)
    assert (words in evidence, bool(evidence)) == (True, bool(words))
    assert findings([(0, 0, 0, day_s)]) == [""]


def test_a_trusted_clock_raises_an_alarm_that_its_clip_reaches_again(tmp_path):
    old_sky = Simulator(scenario(10, front_end=RTL_SDR))
    run = watch_live(play(old_sky, math.inf), tmp_path, trust_clock=True)
    (alarm,) = alarms(run.events())
    assert "--trust-clock" in alarm.evidence
    assert Watched(open_recording(tmp_path / "clips/0001-spoofing.sigmf-meta")).alarms == [alarm]


class TwoSkies(Driver):
    """One sky and then another, with a clock that follows the samples and skips an outage between."""

    name = "two skies"

    def __init__(self, jump_s, outage_s):
        first = scenario(10, front_end=RTL_SDR)
        second = scenario(12, front_end=RTL_SDR, start=first.start + timedelta(seconds=10 + jump_s))
        self.sample_format, self._skies = first.front_end.sample_format, map(simulate, (first, second))
        self.now_s, self._outage_s = 0.0, outage_s

    def stream(self, sink):
        for sky in self._skies:
            for piece in sky.reshape(-1, RATE_HZ // 5):
                self.now_s += 0.1
                sink.deliver(piece)
            self.now_s += self._outage_s


def watch_two_skies(out, monkeypatch, jump_s, outage_s):
    driver = TwoSkies(jump_s, outage_s)
    monkeypatch.setattr(live, "steady_s", lambda: driver.now_s)
    monkeypatch.setattr(live, "BUFFER_S", 30)
    return watch_live(live.LiveSource(driver), out, clips=False)


def test_a_sky_ten_minutes_ahead_is_an_alarm_live(tmp_path, monkeypatch):
    assert told(watch_two_skies(tmp_path, monkeypatch, 600, 0), "ahead of this computer's steady clock")


def test_the_true_sky_after_a_long_outage_is_not(tmp_path, monkeypatch):
    run = watch_two_skies(tmp_path, monkeypatch, 100_000, 100_000)
    assert not alarms(run.events())
    assert [event.t_s for event in told(run, "learnt afresh")] == pytest.approx([10.1], abs=0.11)
    assert run.receiver().state.iloc[-1] == "authentic"


def test_a_run_crosses_the_end_of_a_week_without_an_event(tmp_path):
    result = soak(90, tmp_path, thin=False, say=str)
    assert (result.verdict, result.alarms, result.other_events, len(result.peak_memory_mb)) == (
        "authentic",
        0,
        0,
        12,
    )
    rows, fixes = Run(tmp_path).observables(), Run(tmp_path).receiver().dropna(subset="lat_deg")
    assert (rows.TOW.max() > 604_799, rows.TOW.min() < 1) == (True, True)
    assert set(range(42, 91)) <= set(fixes.t_s)
    assert fixes.site_distance_m.max() < 15
