"""The rules, fed with seconds that are made from geometry, without any samples."""

from datetime import datetime

import numpy as np
import pytest
from support import outside_data, scenario

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.geometry import Viewpoint
from gnsswatch.capture.rinex import NavigationFile, read_navigation
from gnsswatch.capture.site import Site
from gnsswatch.core.constants import L1_WAVELENGTH_M, LIGHT_SPEED_MPS, WEEK_S
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.core.navigation import NavigationReport, SatelliteTime
from gnsswatch.core.records import BAND, OBSERVATION, Epochs
from gnsswatch.detector.navigation import NavigationChecks
from gnsswatch.receiver.position import solve_fix

BROADCAST = Broadcast(None)
HERE = scenario(1).site.position
START_S = gps_seconds(scenario(1).start)
ERA_S = 1024 * WEEK_S
MS_M = LIGHT_SPEED_MPS / 1000


def findings(checks, report, rows):
    epochs = Epochs(channels=rows[None], band=np.zeros(1, BAND), navigation=report)
    return " | ".join(finding.evidence for finding in checks.update(epochs).findings)


def locked_rows(prns, t_s, locked_s=0):
    rows = np.zeros(len(prns), OBSERVATION)
    rows["PRN"], rows["CN0"], rows["locked"], rows["bit_synced"] = prns, 44, True, True
    rows["lock_epochs"] = 50 * (t_s - np.asarray(locked_s))
    return rows


def ranged(checks, seconds, errors_m=0.0, *, at=(0, 0, 0), locked_s=0, drift_mps=0.0, cn0_dbhz=44, **tables):
    """The evidence at each of these seconds. The errors go to the first satellites, or a number to all."""
    viewpoint, said = Viewpoint(scenario(1, **tables), BROADCAST, at), []
    for t_s in seconds:
        paths = viewpoint.paths(np.array([t_s, t_s + 0.01]))
        count = len(paths.prns)
        rows = locked_rows(paths.prns, t_s, locked_s)
        extra_m = np.pad(errors_m, (0, count - len(errors_m))) if np.ndim(errors_m) else errors_m
        noise_m = np.random.default_rng(t_s).normal(0, 2, count)
        rows["PD"] = paths.code_m[:, 0] + extra_m + noise_m + drift_mps * t_s
        rows["RX"] = START_S % WEEK_S + t_s * (1 + drift_mps / LIGHT_SPEED_MPS)
        rows["TOW"], rows["CN0"] = rows["RX"] - rows["PD"] / LIGHT_SPEED_MPS, cn0_dbhz
        rows["TCD"] = -(np.diff(paths.code_m)[:, 0] / 0.01 + drift_mps) / L1_WAVELENGTH_M
        ranges, fix = solve_fix(
            rows, BROADCAST.ephemerides(START_S)[paths.prns - 1], BROADCAST.ionosphere, None
        )
        times = [SatelliteTime(int(row["PRN"]), float(row["TOW"]), np.nan, t_s // 6 * 6) for row in rows]
        report = NavigationReport(t_s=t_s, times=tuple(times), ephemerides=(), ranges=ranges, fix=fix)
        said.append(findings(checks, report, rows))
    return said


def timed(checks, t_s, *groups, ephemerides=(), has_week=True):
    """Each group is its PRNs, how far its time is ahead of the truth, and when its last header began."""
    times = []
    for prns, ahead_s, header_s in groups:
        gps_s = START_S + t_s + ahead_s
        times += [
            SatelliteTime(n, gps_s % WEEK_S, gps_s % ERA_S if has_week else np.nan, header_s) for n in prns
        ]
    report = NavigationReport(t_s=t_s, times=tuple(times), ephemerides=tuple(ephemerides))
    return findings(checks, report, locked_rows([time.prn for time in times], t_s))


def plain():
    return NavigationChecks(Site())


def at_site():
    return NavigationChecks(Site(position=HERE))


@pytest.mark.parametrize(
    ("at", "satellites", "words"),
    [
        ((120, 0, 0), 10, "from --position, on a bearing of"),
        ((0, -412, 0), 7, "from --position, on a bearing of"),
        ((0, 0, 400), 10, "above --position"),
        ((40_000, 0, 0), 4, "40.0 km from --position"),
    ],
)
def test_a_fix_away_from_the_site(at, satellites, words):
    said = ranged(at_site(), range(3), at=at, sky={"satellites": satellites})
    assert said[:2] == ["", ""]
    assert words in said[2]


@pytest.mark.parametrize("satellites", [4, 5, 6, 7, 10])
def test_no_reflection_and_no_single_fault_moves_the_fix_off_the_site(satellites):
    rng = np.random.default_rng(satellites)
    for _ in range(6):
        multipath_m, echoes_m = rng.uniform(-50, 50, satellites), 900.0 * (rng.random(satellites) < 0.4)
        fault_m = 10 ** rng.uniform(2, 5) * np.eye(satellites)[rng.integers(satellites)]
        for errors_m in (multipath_m, multipath_m + echoes_m, fault_m):
            said = ranged(at_site(), range(3), errors_m, at=(15, 10, -100), sky={"satellites": satellites})
            assert not any(said)


@pytest.mark.parametrize("fixed_before", [False, True])
def test_several_ranges_that_fit_no_position(fixed_before):
    checks = plain()
    assert not any(ranged(checks, range(int(fixed_before))))
    assert "10 satellites fit no one position" in ranged(checks, range(1, 4), [3e3, 3e3, 0, 3e3])[2]


@pytest.mark.parametrize("fixed_before", [False, True])
def test_locks_that_missed_a_loss_of_whole_milliseconds(fixed_before):
    checks = at_site()
    ranged(checks, range(int(fixed_before)))
    assert not any(ranged(checks, range(9, 14), [-MS_M] * 4, locked_s=[5] * 4 + [0] * 6))


def test_channels_on_cross_correlation_are_no_witnesses():
    cn0_dbhz = [31, 31, 31, 53, 45, 45, 45, 45, 45, 45]
    assert not any(ranged(at_site(), range(4), [9e4, -2e4, 5e4], cn0_dbhz=cn0_dbhz))


def test_satellites_below_the_horizon():
    said = ranged(at_site(), range(3), [5e4, 0, -9e4], at=(0, -9e6, 0))
    assert "below the horizon of --position" in said[2]


@pytest.mark.parametrize(("count", "is_too_many"), [(16, False), (20, True)])
def test_more_satellites_than_a_sky_has(count, is_too_many):
    checks = plain()
    said = [timed(checks, t_s, (range(1, count + 1), 0, 0)) for t_s in range(3)]
    assert ("20 satellites are tracked" in said[2]) == is_too_many


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ({"errors_m": 6000.0}, "20.0 us later"),
        ({"at": (5000, 0, 0)}, "the fix jumped by"),
        ({"errors_m": -6000.0}, ""),
        ({"errors_m": 3 * MS_M}, ""),
        ({"errors_m": 600.0, "at": (300, 0, 0)}, ""),
    ],
    ids=["delayed", "moved", "lost samples", "stale bit edges", "oscillator and vehicle"],
)
def test_a_jump_across_a_loss_of_lock(after, words):
    checks, steady = plain(), {"drift_mps": 29_000.0, "motion": {"speed_mps": 250}}
    assert not any(ranged(checks, range(6), **steady))
    said = ranged(checks, [18, 19, 20, 90], locked_s=12, **steady, **after)
    assert [bool(evidence) for evidence in said] == [False, False, bool(words), bool(words)]
    assert words in said[-1]
    assert not any(ranged(checks, range(100, 104), locked_s=95, **steady))


@pytest.mark.parametrize(
    ("ahead_s", "words"), [(-0.5, "500.0 ms behind"), (3600, "ahead"), (WEEK_S, "7.0 days")]
)
def test_two_times_at_once(ahead_s, words):
    assert words in timed(plain(), 8, ([1, 2, 3], 0, 2), ([8, 9], ahead_s, 5))
    assert timed(plain(), 8, ([1, 2, 3], 0, 2), ([8], ahead_s, 5)) == ""


def test_a_group_is_behind_only_if_its_next_header_says_so():
    checks = plain()
    assert timed(checks, 8, ([1, 2, 3], 0, 2), ([8, 9], 0.5, 5)) == ""
    assert "two GPS times" in timed(checks, 10, ([1, 2, 3], 0, 8), ([8, 9], 0.5, 5))
    assert "two GPS times" in timed(checks, 13, ([1, 2, 3], 0, 8), ([8, 9], 0.5, 11))


@pytest.mark.parametrize(
    ("jump_s", "words"),
    [(0.02, ""), (5000, ""), (-0.5, "back by 500.0 ms"), (-WEEK_S, "back by 7.0 days"), (4e7, "forwards")],
)
def test_a_jump_in_time_stands_until_the_time_returns(jump_s, words):
    checks = plain()
    timed(checks, 10, ([1, 2, 3], 0, 8))
    for t_s in (30, 300):
        said = timed(checks, t_s, ([1, 2, 3], jump_s, t_s - 2))
        assert words in said
        assert bool(said) == bool(words)
    timed(checks, 320, ([1, 2, 3], 0, 318))
    assert timed(checks, 321, ([1, 2, 3], 0, 318)) == ""


def test_a_channel_that_has_not_yet_heard_of_a_loss_is_no_jump_back():
    checks = plain()
    timed(checks, 10, ([1, 2], 0.4, 8))
    assert timed(checks, 11, ([5, 6], 0, 2)) == ""


@pytest.mark.parametrize(
    ("date", "has_week", "words"),
    [
        ("2024-09-11", True, ""),
        ("2005-01-25", True, ""),
        ("2024-09-10T21:00+09:00", True, ""),
        ("2024-09-10T21:00Z", False, "a Tuesday at 12:00"),
        ("2024-09-17", False, ""),
        ("2024-09-17", True, "is 2024-09-10 12:00, but --date is 2024-09-17"),
    ],
    ids=["far east", "another era", "zone", "hour", "week unknown", "week"],
)
def test_the_date(date, has_week, words):
    said = timed(NavigationChecks(Site.of(date=date)), 8, ([1, 2], 0, 2), has_week=has_week)
    assert words in said
    assert bool(said) == bool(words)


def test_a_long_recording_may_be_named_for_its_first_day_or_its_last():
    assert timed(NavigationChecks(Site.of(date="2024-09-10")), 3e5, ([1, 2], 0, 3e5)) == ""
    assert timed(NavigationChecks(Site.of(date="2024-09-13"), end_s=3e5), 8, ([1, 2], 0, 2)) == ""


def test_a_recordings_own_date_is_no_evidence():
    assert timed(NavigationChecks(Site(), first_sample_utc=datetime(2020, 1, 1)), 8, ([1, 2], 0, 2)) == ""


def issue(**added):
    ephemerides = BROADCAST.ephemerides(START_S)[:30].copy()
    ephemerides["week"] = START_S // WEEK_S
    for name, value in added.items():
        ephemerides[name] += value
    return ephemerides


def with_nav():
    return NavigationChecks(
        Site(nav=NavigationFile(name="n", ephemerides=issue(), ionosphere=BROADCAST.ionosphere))
    )


def read(checks, *readings):
    """The evidence after each reading of some ephemerides, a frame apart."""
    return [
        timed(checks, 30 * n, (range(1, 9), 0, 30 * n), ephemerides=one) for n, one in enumerate(readings)
    ]


def test_an_ephemeris_against_the_trusted_one():
    assert read(with_nav(), issue(af0_s=1e-7)[:2])[0].endswith("same issue in --nav, by up to 30 m")
    assert "elsewhere than --nav" in read(with_nav(), issue(m0_rad=1e-4, iode=1)[:2])[0]
    assert read(with_nav(), issue(af0_s=1e-7, iode=1)[:8]) == [""]
    assert read(with_nav(), issue(m0_rad=1e-4, health=63)[:8]) == [""]


def test_one_satellite_has_to_repeat_a_change_within_an_issue():
    true, changed, moved = issue()[:1], issue(af0_s=1e-7)[:1], issue(m0_rad=1e-3, iode=1)[:1]
    assert [bool(said) for said in read(with_nav(), changed, changed, true)] == [False, True, False]
    said = read(plain(), true, true, changed, changed, changed, true)
    assert ["without a new issue number" in evidence for evidence in said] == [0, 0, 0, 1, 1, 0]
    assert not any(read(plain(), changed, true, true, true))
    assert not any(read(with_nav(), true, true, moved, moved, moved))


def test_new_issues_that_jump():
    assert "far more than an upload" in read(plain(), issue()[:3], issue(m0_rad=1e-4, iode=1)[:3])[1]


def test_another_satellites_ephemeris_is_cross_correlation():
    crossed = issue()[4:6]
    crossed["prn"] = 1, 2
    assert not any(read(with_nav(), issue()[:8], issue()[:8], crossed, crossed))


def test_a_real_days_uploads_are_no_finding():
    nav = read_navigation(outside_data("nav/brdc0730.23n"))
    checks = NavigationChecks(Site(nav=nav))
    for t_s in range(0, 86_400, 3600):
        gps_s = nav.span_s[0] + t_s
        sky = (range(1, 33), gps_s - t_s - START_S, t_s)
        assert "ephemeris" not in timed(checks, t_s, sky, ephemerides=nav.current(gps_s + 3700))
