import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import Watched, scenario

from gnsswatch import Run, Simulator, replay
from gnsswatch.core.records import BAND, OBSERVATION, SPECTRUM_BINS
from gnsswatch.features.field import FIELD_NAMES, FieldResiduals
from gnsswatch.monitor.block import TAP_NAMES


def test_gain_and_a_tuner_offset_leave_no_residual():
    front_end = {"tuner_offset_hz": 100, "format": "ci16_le"}
    steps = [{"at_s": 8.01, "gain_db": -20}, {"at_s": 12.005, "gain_db": 23}]
    watched = Watched(scenario(20, front_end=front_end, gain_steps=steps))
    assert watched.rows.sky_level_change_db.abs().max() < 0.6
    assert watched.rows.sky_range_rate_error_mps.max() < 1.5
    assert watched.band.band_power_db.iloc[-1] - watched.band.band_power_db.iloc[0] == pytest.approx(
        3, abs=0.2
    )
    assert watched.events == []


def test_a_slow_attack_does_not_train_the_baseline():
    attack = {
        "start_s": 10,
        "ramp_s": 60,
        "advantage_db": -8,
        "phase_deg": 0,
        "frequency_locked": True,
    }
    last = Watched(scenario(90, attack=attack, sky={"strongest_cn0_dbhz": 42})).last
    assert last.level_change_db.median() == pytest.approx(20 * np.log10(1 + 10 ** (-8 / 20)), abs=0.7)


def test_a_frequency_locked_push_shows_as_its_speed():
    attack = {"start_s": 8, "advantage_db": 15, "push_mps": 10, "frequency_locked": True}
    last = Watched(scenario(20, attack=attack, sky={"strongest_cn0_dbhz": 42})).last
    assert last.range_rate_error_mps.median() == pytest.approx(10, abs=1.5)


def test_the_shadow_is_about_what_the_other_satellites_gain_behind_an_agc():
    fades = [{"start_s": 5, "ramp_s": 1, "loss_db": 30, "prns": [1, 2, 5, 6]}]
    last = Watched(scenario(9, fades=fades, sky={"strongest_cn0_dbhz": 53}, front_end={"agc": True})).last
    assert 0.5 < last.sky_shadow_db.max() == pytest.approx(last.sky_level_change_db.max(), rel=0.3)


def test_a_meaconer_shows_as_a_second_peak_on_every_satellite():
    last = Watched(scenario(8, attack={"start_s": 4, "advantage_db": 5, "delay_us": 7})).last
    assert last.second_peak_delay_us.tolist() == pytest.approx([7] * 10, abs=0.1)
    assert last.second_peak_db.median() == pytest.approx(5, abs=0.7)


def test_the_run_folder_holds_all_that_the_features_are_made_from(tmp_path):
    switch = {"start_s": 11, "advantage_db": 2, "replaces_sky": True}
    echoes = [{"prn": prn, "delay_m": 900, "level_db": -3} for prn in (1, 2, 5)]
    replay(Simulator(scenario(13, attack=switch, echoes=echoes)), tmp_path, report=False)
    stored, stored_band = Run(tmp_path).observables(), Run(tmp_path).receiver()
    rows, band = np.zeros(len(stored), OBSERVATION), np.zeros(len(stored_band), BAND)
    for name in set(OBSERVATION.names) - {"taps"}:
        rows[name] = stored[name]
    rows["taps"] = np.column_stack([stored[f"{tap}_i"] + 1j * stored[f"{tap}_q"] for tap in TAP_NAMES])
    for name in set(BAND.names) - {"spectrum_db"}:
        band[name] = stored_band[name]
    band["spectrum_db"] = [
        np.full(SPECTRUM_BINS, np.nan) if one is None else one for one in stored_band.spectrum_db
    ]
    features, _ = FieldResiduals().update(rows.reshape(len(band), -1), band)
    for name in FIELD_NAMES:
        assert stored[name].notna().any()
        assert_array_equal(features[name].ravel(), stored[name], err_msg=name)
