import math
from dataclasses import replace

import numpy as np
import pytest

from gnsswatch import EventKind
from gnsswatch.bench.attack_report import write_attack_report
from gnsswatch.bench.attack_tables import terminal_lines
from gnsswatch.bench.figures import class_figures, poisson_upper_95
from gnsswatch.bench.judging import judge_run
from gnsswatch.bench.outcome import Alarm, Outcome
from gnsswatch.bench.scoring import Setup, score
from gnsswatch.bench.thresholds import alarms_above, matched_threshold
from gnsswatch.bench.truth import Truth

SPOOFED = Truth(spoofing_s=10.0, spoofing_counts_from_s=10.0)
JAMMED = Truth(interference_s=10.0, jamming_s=12.0, end_s=20.0)
BOTH = Truth(interference_s=10.0, jamming_s=10.0, spoofing_s=15.0, spoofing_counts_from_s=15.0)
T_S = (np.arange(1, 201) / 5).tolist()
SETUP = Setup(data="simulated", generator="built-in", first_seed=7, model="m", code="c")


def spoofing(t_s, until_s=None):
    return Alarm(t_s=t_s, kind=EventKind.SPOOFING, until_s=until_s)


def jamming(t_s, until_s=None):
    return Alarm(t_s=t_s, kind=EventKind.JAMMING, until_s=until_s)


def outcome(truth, *alarms, peaks=None, **more):
    scores = [(peaks or {}).get(t_s, 0.0) for t_s in T_S]
    fields = {"family": "f", "name": "n", "stop_s": 40.0, "t_s": T_S, "baseline_scores": {"b": scores}}
    return Outcome(truth=truth, alarms=list(alarms), **fields | more)


def judged(truth, *alarms, **more):
    return judge_run(outcome(truth, *alarms, **more), alarms)


@pytest.mark.parametrize(
    ("truth", "alarms", "delay_s", "told_apart", "false_alarms"),
    [
        (SPOOFED, [spoofing(10)], 0, True, 0),
        (SPOOFED, [], None, None, 0),
        (SPOOFED, [spoofing(9.9)], None, None, 1),
        (SPOOFED, [spoofing(2, 8), spoofing(13)], 3, True, 1),
        (SPOOFED, [jamming(11)], None, False, 0),
        (SPOOFED, [jamming(11), spoofing(12.5)], 2.5, False, 0),
        (SPOOFED, [Alarm(t_s=11, kind=None)], 1, None, 0),
        (replace(SPOOFED, spoofing_counts_from_s=20), [spoofing(12)], 0, True, 0),
        (replace(SPOOFED, spoofing_counts_from_s=20), [spoofing(24)], 4, True, 0),
        (JAMMED, [jamming(11)], 0, True, 0),
        (JAMMED, [jamming(12.5), spoofing(22)], 0.5, False, 0),
        (JAMMED, [spoofing(13)], None, False, 0),
        (JAMMED, [jamming(36)], None, None, 0),
        (BOTH, [jamming(10.5), spoofing(17)], 2, True, 0),
        (BOTH, [spoofing(11)], None, False, 0),
    ],
)
def test_a_catch_takes_the_right_kind_at_the_right_time(truth, alarms, delay_s, told_apart, false_alarms):
    run = judged(truth, *alarms)
    assert (run.caught, run.delay_s, run.told_apart) == (delay_s is not None, delay_s, told_apart)
    assert (len(run.false_alarms), run.quiet_s) == (false_alarms, 10)


def test_a_push_is_measured_at_the_alarm_and_a_miss_is_late():
    push = {"push_error_m": [max(10 * (t_s - 10), 0) for t_s in T_S], "limit": "unaligned"}
    early, late = (judged(SPOOFED, spoofing(t_s), push="position", **push) for t_s in (12.9, 15.1))
    assert (early.position_error_m, early.push_in_time, early.within_limit) == (pytest.approx(29), True, True)
    assert (late.push_in_time, late.within_limit, late.time_error_ns) == (False, False, None)
    timed = judged(SPOOFED, spoofing(12.999), push="time", **push)
    assert (timed.time_error_ns, timed.push_in_time) == (pytest.approx(100.036, abs=1e-3), False)
    missed = judged(SPOOFED, push="time", **push)
    assert (missed.push_in_time, missed.within_limit, missed.held) == (False, False, None)


@pytest.mark.parametrize(
    ("end_s", "until_s", "held", "cleared"),
    [
        (20, 25, True, True),
        (20, 19, True, True),
        (20, 17, False, True),
        (20, None, True, False),
        (26, None, True, None),
        (None, 39, False, None),
    ],
)
def test_holding_and_clearing(end_s, until_s, held, cleared):
    run = judged(replace(SPOOFED, end_s=end_s), spoofing(11, until_s), fading_s=end_s and end_s - 2)
    assert (run.held, run.cleared) == (held, cleared)


def test_the_poisson_bound_is_half_the_chi_square_quantile():
    assert [poisson_upper_95(count) for count in (0, 1, 2, 10, 49)] == pytest.approx(
        [-math.log(0.05), 9.488 / 2, 12.592 / 2, 33.924 / 2, 124.342 / 2], rel=1e-4
    )


def test_class_figures_raw_and_at_the_papers_balance():
    figures = class_figures([[10, 0, 0, 0], [0, 10, 0, 0], [0, 0, 10, 0], [10, 0, 0, 0]])
    assert (figures.accuracy, figures.macro_f1) == pytest.approx((0.75, (2 / 3 + 2) / 4))
    assert figures.paper_balance_accuracy == pytest.approx(1 - 32_015 / 510_530)
    assert figures.paper_balance_macro_f1 == pytest.approx((795_650 / (795_650 + 32_015) + 2) / 4)
    benign = class_figures([[9, 1, 0, 0], *[[0] * 4] * 3])
    assert (benign.accuracy, benign.paper_balance_accuracy) == (0.9, None)


def test_a_hovering_score_is_one_alarm():
    scores = outcome(Truth(), peaks={1.0: 2, 5.0: 2, 20.0: 1, 35.0: 2}).baseline_scores["b"]
    assert [(one.t_s, one.until_s) for one in alarms_above(T_S, scores, 1)] == [(1, 15), (35, None)]
    assert alarms_above([], [], 1) == []


@pytest.mark.parametrize("allowed", [0, 1, 2, 5])
def test_a_matched_threshold_is_the_lowest_that_keeps_the_count(allowed):
    runs = np.random.default_rng(allowed).normal(size=(7, 200)).cumsum(axis=1).tolist()

    def count(threshold):
        return sum(len(alarms_above(T_S, scores, threshold)) for scores in runs)

    threshold = matched_threshold(runs, allowed)
    assert all(count(higher) <= allowed for higher in np.ravel(runs) if higher >= threshold)
    assert count(threshold - 1e-9) > allowed


def test_results_keep_benign_time_apart_and_name_every_failure():
    runs = [
        outcome(SPOOFED, spoofing(11), family="a", name="1", peaks={12.0: 4}),
        outcome(SPOOFED, spoofing(3, 4), spoofing(13), family="a", name="2", peaks={12.0: 2}),
        outcome(JAMMED, family="j", name="3", peaks={13.0: 9}),
        outcome(Truth(), jamming(30), family="calm", name="4", peaks={5.0: 6}),
        outcome(Truth(), family="calm", name="5", peaks={5.0: 3}, undecided_s=40.0),
    ]
    results = score(SETUP, runs, {"b": 8.0})
    detector, total = results.detector, results.detector.total
    assert (total.caught.count, total.caught.of, detector.families["a"].delay_s.median) == (2, 3, 2)
    assert (total.false_alarms.count, total.false_alarms.per_hour) == (1, pytest.approx(45))
    assert total.false_alarms.upper_95_per_hour == pytest.approx(45 * 4.744, rel=1e-3)
    assert (total.lead_in_false_alarms.count, total.lead_in_false_alarms.per_hour) == (1, pytest.approx(120))
    failures = (*detector.misses, *detector.false_alarms, *results.unjudged)
    assert [(one.family, one.name) for one in failures] == [
        ("j", "3"),
        ("a", "2"),
        ("calm", "4"),
        ("calm", "5"),
    ]
    assert [
        (one.threshold, one.total.caught.count, one.total.false_alarms.count) for one in results.baselines
    ] == [
        (8, 1, 0),
        (3, 2, 1),
    ]


@pytest.mark.parametrize("truth", [Truth(), SPOOFED])
def test_names_stay_text_on_the_page_and_in_the_terminal(truth, tmp_path):
    name = "</script><b>x\x1b[2J"
    results = score(SETUP, [outcome(truth, spoofing(11), family=name, name=name)], {"b": 1.0})
    write_attack_report(results, tmp_path / "report.html")
    page, text = (tmp_path / "report.html").read_text(), "\n".join(terminal_lines(results))
    assert "&lt;/script&gt;&lt;b&gt;x" in page
    assert not any(markup in page for markup in ("<b>x", "\\u003cb\\u003ex"))
    assert "</script><b>x [2J" in text
    assert all("The data is simulated" in output for output in (page, text))
