"""Jammers, oscillators, filters, antennas and the finer keys of an attack, each against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import scenario, simulate

from gnsswatch.bench.background import Background
from gnsswatch.bench.impairments import Impairments
from gnsswatch.bench.radio import Radio
from gnsswatch.bench.sky import SkyModel


def background(described, first_sample, count):
    samples = np.empty((2, count), np.float32)
    Background(described).fill(first_sample, *samples)
    return samples[0] + 1j * samples[1]


def jammer_alone(count, first_sample=0, **jammer):
    jammed = scenario(1, rate_hz=4e6, jammer={"over_noise_db": 20, **jammer})
    return background(jammed, first_sample, count) - background(scenario(1, rate_hz=4e6), first_sample, count)


def test_a_chirp_sweeps_as_stated_and_goes_on_across_calls():
    chirp = {"kind": "chirp", "offset_hz": 2e5, "sweep_hz": 2e6, "period_us": 50}
    iq = np.concatenate([jammer_alone(333, **chirp), jammer_alone(667, 333, **chirp)])
    frequency_hz = np.angle(iq[1:] / iq[:-1]) / (2 * np.pi) * 4e6
    assert_allclose(frequency_hz, 2e5 + 2e6 * ((np.arange(999) + 0.5) / 200 % 1 - 0.5), atol=3e3)
    assert_allclose(abs(iq) ** 2, 2 * 100, rtol=1e-3)


def test_a_chirp_is_silent_outside_the_band():
    assert np.mean(jammer_alone(8000, kind="chirp", sweep_hz=16e6) != 0) == pytest.approx(0.25, abs=0.005)


def test_pulses_have_their_period_and_duty():
    is_on = jammer_alone(8000, kind="pulsed", period_us=250, duty=0.2) != 0
    assert np.mean(is_on != (np.arange(8000) % 1000 < 200)) < 0.003


@pytest.mark.parametrize(("key", "slope"), [("phase_noise_adev", -0.5), ("frequency_wander_adev", 0.5)])
def test_the_oscillator_has_its_allan_deviation(key, slope):
    t_s = np.arange(0, 2000, 0.25)
    error_s = Impairments(scenario(1, front_end={key: 1e-10})).clock_error_s(t_s)
    for tau_s in (0.25, 1, 4):
        steps_s = np.diff(error_s[:: round(tau_s / 0.25)], 2)
        assert np.sqrt(np.mean(steps_s**2) / 2) / tau_s == pytest.approx(1e-10 * tau_s**slope, rel=0.15)


def test_warm_up_dies_away():
    error_s = Impairments(scenario(1, front_end={"warm_up_ppm": 2, "warm_up_s": 100})).clock_error_s
    for t_s in (0.0, 100.0):
        assert np.diff(error_s(t_s + np.array([0, 0.01])))[0] / 0.01 == pytest.approx(
            2e-6 * np.exp(-t_s / 100), rel=1e-3
        )


@pytest.mark.parametrize("offset_hz", [0, 250e3])
def test_the_butterworth_filter_is_3_db_down_and_slowest_at_its_edges(offset_hz):
    front_end = {
        "format": "cf32_le",
        "bandwidth_hz": 2e6,
        "filter": "butterworth",
        "filter_offset_hz": offset_hz,
    }
    impulse, out = np.zeros((2, 800), np.float32), np.empty(1600, np.float32)
    impulse[0, 0] = 1
    Radio(scenario(1, rate_hz=8e6, front_end=front_end).front_end).receive(*impulse, 1.0, out)
    response = np.roll(np.fft.fft(out.view(np.complex64)), -round(offset_hz / 1e4))
    gain_db = 20 * np.log10(abs(response[[50, 100, -100, 200]] / response[0]))
    assert_allclose(gain_db, [0, -3, -3, -38.3], atol=0.3)
    delay_rad = -np.angle(response[1:] * response[:-1].conj())
    assert delay_rad[95] > 1.5 * delay_rad[0] > 0


def change_db(t_s, sky, **tables):
    changed, plain = (SkyModel(scenario(1, sky=keys, **tables)).signals(t_s).amplitude for keys in (sky, {}))
    return 20 * np.log10(changed / plain)


def test_the_antennas_ripple_turns_with_the_vehicle():
    t_s, sky = np.linspace(0, 2 * np.pi, 41), {"antenna_ripple_db": 2}
    standing_db = change_db(t_s, sky)
    circling_db = change_db(t_s, sky, motion={"speed_mps": 20, "turn_radius_m": 20})
    assert np.ptp(standing_db, axis=1).max() < 0.05
    assert 0.5 < standing_db.std() < 4
    assert np.ptp(circling_db, axis=1).max() > 2
    assert_allclose(circling_db[:, -1], circling_db[:, 0], atol=0.05)


def test_fading_is_deepest_at_the_horizon_and_differs_between_satellites():
    impairments, t_s = Impairments(scenario(1, sky={"fading_db": 2, "fading_hz": 1})), np.arange(0, 2000, 0.1)
    gain_db = 20 * np.log10(impairments.fading(np.array([3, 4]), np.array([[0], [np.pi / 2]]), t_s))
    assert_allclose(gain_db.std(axis=1), [2, 0.6], rtol=0.05)
    assert abs(np.corrcoef(gain_db)[0, 1]) < 0.1
    power = abs(np.fft.rfft(gain_db[0])) ** 2
    assert power[np.fft.rfftfreq(t_s.size, 0.1) > 1.02].sum() < 0.01 * power.sum()


def phasors(t_s, **tables):
    """Each signal of a sky of one satellite, over that satellite's without the tables."""
    changed, plain = (
        SkyModel(scenario(9, sky={"satellites": 1}, **keys)).signals(t_s) for keys in (tables, {})
    )
    return changed.amplitude / plain.amplitude * np.exp(2j * np.pi * (changed.cycles - plain.cycles))


def test_a_spoofer_that_replaces_the_sky_fades_it_out():
    attack = {"start_s": 1, "ramp_s": 2, "advantage_db": 20, "replaces_sky": True}
    assert_allclose(abs(phasors(np.array([0.5, 2, 4]), attack=attack)), [[1, 0.5, 0], [0, 5, 10]])


def test_at_constant_amplitude_the_sum_only_turns():
    attack = {"start_s": 1, "ramp_s": 4, "advantage_db": 0, "constant_amplitude": True}
    t_s = np.linspace(0, 6, 25)
    expected = np.exp(1j * np.pi * np.clip((t_s - 1) / 4, 0, 1))
    assert_allclose(phasors(t_s, attack=attack).sum(axis=0), expected, atol=1e-6)


@pytest.mark.parametrize(("starts_on", "first_db"), [(True, -20), (False, 0)])
def test_a_spell_that_starts_on_ramps_only_off(starts_on, first_db):
    fades = [{"loss_db": 20, "ramp_s": 2, "end_s": 6, "starts_on": starts_on}]
    gain_db = 20 * np.log10(abs(phasors(np.array([0.0, 3, 5, 7]), fades=fades)))
    assert_allclose(gain_db, [[first_db, -20, -10, 0]], atol=1e-9)


def test_a_spoofers_own_noise_raises_the_floor():
    attack = {"start_s": 0.09, "noise_db": -3}
    values = simulate(scenario(0.2, sky={"satellites": 0}, attack=attack, front_end={"format": "cf32_le"}))
    before, after = values.reshape(2, -1).var(axis=1)
    assert after / before == pytest.approx(1.5, rel=0.02)
