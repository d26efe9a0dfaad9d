import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Watched, scenario, true_signals

from gnsswatch.bench.sky import SkyModel
from gnsswatch.core.constants import L1_WAVELENGTH_M, LIGHT_SPEED_MPS


def carrier_errors_cycles(described, rows):
    """Tracked less true carrier phase, by PRN, from the first of these rows. A slip is half a cycle."""
    phases = rows.pivot(index="t_s", columns="PRN", values="CP")
    truth = SkyModel(described).signals(phases.index.to_numpy())
    assert truth.prns.tolist() == phases.columns.tolist()
    errors = phases.to_numpy() + truth.cycles.T
    return errors - np.median(errors[:20], axis=0)


@pytest.fixture(scope="module")
def clean():
    described = scenario(24, rate_hz=4e6, front_end={"oscillator_ppm": 1.5})
    return described, Watched(described)


def test_observables_keep_their_stated_relations(clean):
    rows = clean[1].rows
    assert_allclose(rows.PC, np.hypot(rows.PIP, rows.PQP), rtol=1e-6)
    assert_allclose(rows.EC, np.hypot(rows.tap_e025_i, rows.tap_e025_q), rtol=1e-6)
    assert_allclose(rows.LC, np.hypot(rows.tap_l025_i, rows.tap_l025_q), rtol=1e-6)
    assert_allclose(rows.PD, LIGHT_SPEED_MPS * (rows.RX - rows.TOW), atol=1e-3)
    for _, one in rows.groupby("PRN"):
        assert_allclose(np.diff(one.t_s), 0.02, atol=1e-9)
        assert_allclose(np.diff(one.CP) / 0.02, -one.DO[1:], atol=1e-6)
        timed = one.dropna(subset="PD")
        assert_allclose(np.diff(timed.PD), np.diff(timed.code_range_m), atol=0.1)
        assert np.ptp(timed.PD - L1_WAVELENGTH_M * timed.CP) < 12


def test_doppler_has_its_physical_sign(clean):
    described, watched = clean
    for prn, (doppler_hz, _) in true_signals(described, 24.0).items():
        assert watched.last.TCD[prn] == pytest.approx(doppler_hz, abs=2.5)


def test_unknown_values_are_nan_and_early_rows_are_flagged(clean):
    rows = clean[1].rows
    first = rows[rows.t_s < 0.05]
    assert first[["PD", "RX", "TOW", "elevation_deg"]].isna().all().all()
    assert not first.bit_synced.any()
    assert (first.PIP > 0).all()
    assert rows[rows.t_s > 5].bit_synced.all()
    assert rows[rows.t_s > 5].PD.notna().all()


def test_the_noise_floor_is_the_variance_of_a_tap():
    rows = Watched(
        scenario(20, sky={"satellites": 1, "strongest_cn0_dbhz": 42}, front_end={"bandwidth_hz": 1.7e6})
    ).rows
    assert 2 * rows.PC[100:].var() / rows.noise_floor[100:].mean() == pytest.approx(1, abs=0.15)


def test_fix_velocity_and_clock(clean):
    described, watched = clean
    assert watched.fixes.t_s.tolist() == [21, 22, 23, 24]
    assert np.abs(watched.errors_enu_m(described.site.position)[:, :2]).max() < 3
    assert watched.fixes[["east_mps", "north_mps", "up_mps"]].abs().max().max() < 0.4
    assert_allclose(watched.fixes.clock_drift_mps, 1.5e-6 * LIGHT_SPEED_MPS, atol=0.3)
    assert_allclose(np.diff(watched.fixes.clock_bias_m), 1.5e-6 * LIGHT_SPEED_MPS, atol=5)
    assert watched.last.range_residual_m.abs().max() < 5
    assert watched.events == []


@pytest.mark.parametrize("cn0_dbhz", [37, 44, 50])
def test_cn0_is_the_stated_one_less_the_filter_loss(cn0_dbhz):
    rows = Watched(scenario(4, rate_hz=8e6, sky={"satellites": 1, "strongest_cn0_dbhz": cn0_dbhz})).rows
    assert rows.CN0[50:].mean() == pytest.approx(cn0_dbhz - 0.2, abs=0.35)


@pytest.mark.parametrize(("rate_hz", "ramp_s"), [(2.048e6, 2), (4e6, 0)])
def test_holds_lock_at_30_dbhz(rate_hz, ramp_s):
    sky = {"strongest_cn0_dbhz": 42, "horizon_loss_db": 0}
    described = scenario(
        40, rate_hz=rate_hz, sky=sky, fades=[{"start_s": 3, "ramp_s": ramp_s, "loss_db": 12}]
    )
    watched = Watched(described)
    weak = watched.rows[watched.rows.t_s > 8]
    assert (watched.locks() == 1).all()
    assert weak.locked.all()
    assert weak.CN0.mean() == pytest.approx(29.6, abs=0.5)
    assert np.abs(carrier_errors_cycles(described, weak)).max() < 0.25
    assert watched.alarms == []


@pytest.mark.parametrize("turn_at_s", [0, 3])
def test_holds_lock_through_2_g_at_40_dbhz(turn_at_s):
    motion = {"speed_mps": 60, "turn_radius_m": 60**2 / 19.6, "turn_at_s": turn_at_s, "heading_deg": 20}
    described = scenario(24, motion=motion, sky={"strongest_cn0_dbhz": 40, "horizon_loss_db": 0})
    watched = Watched(described)
    assert (watched.locks() == 1).all()
    assert np.abs(carrier_errors_cycles(described, watched.rows[watched.rows.t_s > 1])).max() < 0.25
    assert_allclose(np.hypot(watched.fixes.east_mps, watched.fixes.north_mps), 60, atol=0.6)
    assert watched.events == []


@pytest.mark.parametrize(
    "front_end",
    [
        {"sample_rate_hz": 2.046e6, "format": "cu8", "dc_offset": 1.5},
        {"sample_rate_hz": 2.3456789e6, "format": "cf32_le", "inverted": True},
        {"sample_rate_hz": 5.714286e6, "format": "ri8", "if_hz": 4.309e6, "bits": 2},
        {"sample_rate_hz": 16.3676e6, "format": "ri16_le", "if_hz": 4.1304e6, "inverted": True},
        {"oscillator_ppm": -100, "oscillator_drift_ppb_s": 10},
        {"tuner_offset_hz": -150e3},
        {"tuner_offset_hz": 100, "bits": 1},
    ],
    ids=str,
)
def test_fixes_through_any_front_end(front_end):
    described = scenario(22, front_end=front_end)
    watched = Watched(described)
    assert len(watched.fixes) == 2
    assert np.hypot(*watched.errors_enu_m(described.site.position)[-1, :2]) < 5
    assert watched.locks().to_dict() == dict.fromkeys(true_signals(described, 0), 1)
    assert watched.events == []


def test_a_run_across_the_end_of_the_week():
    described = scenario(46, start="2024-09-14T23:59:28", fades=[{"start_s": 36, "end_s": 39, "loss_db": 40}])
    watched = Watched(described)
    assert watched.rows.RX.max() > 604_799
    assert watched.rows.RX.min() < 1
    assert watched.rows.PD.dropna().between(1.5e7, 3e7).all()
    assert watched.rows.res_TOW.max() < 0.021
    assert {30.0, 32.0, 34.0} <= set(watched.fixes.t_s)
    assert np.abs(watched.errors_enu_m(described.site.position)[:, :2]).max() < 15
    when = watched.events[0].gps_time
    assert (when.week, when.week_mod_1024) == (2332, 2332 % 1024)
    assert when.tow_s == pytest.approx(watched.events[0].t_s - 32, abs=1e-3)


def test_lost_and_risen_satellites_are_found():
    fades = [{"prns": [2], "start_s": 3, "end_s": 7, "loss_db": 50}, {"prns": [6], "end_s": 2, "loss_db": 50}]
    watched = Watched(scenario(28, fades=fades))
    second = watched.rows[watched.rows.PRN == 2]
    assert not second[second.t_s.between(3.6, 7)].locked.any()
    assert second[second.lock_epochs == 0].t_s.tolist() == pytest.approx([0.02, 7.42])
    assert watched.last.locked[[2, 6]].all()
    assert watched.events == []


def test_a_faded_channel_does_not_slide_on_to_a_strong_satellite():
    prns = list(true_signals(scenario(1), 0))
    fades = [{"prns": prns[:2], "loss_db": -14}, {"prns": prns[2:], "start_s": 2, "ramp_s": 3, "loss_db": 60}]
    rows = Watched(scenario(30, fades=fades, front_end={"format": "ci16_le"})).rows
    assert set(rows[rows.t_s > 10].PRN) == set(prns[:2])


@pytest.mark.parametrize("blocked_s", [0.4, 0.6, 0.8, 1.0])
def test_no_false_lock_after_coasting_through_a_turn(blocked_s):
    motion = {"speed_mps": 60, "turn_radius_m": 60**2 / 19.6}
    described = scenario(9, motion=motion, fades=[{"start_s": 3, "end_s": 3 + blocked_s, "loss_db": 50}])
    watched = Watched(described)
    for prn, (doppler_hz, _) in true_signals(described, 9.0).items():
        assert watched.last.TCD[prn] == pytest.approx(doppler_hz, abs=5)
    assert watched.alarms == []
