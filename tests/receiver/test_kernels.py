"""Each kernel against the slow, obvious version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gnsswatch.core.codes import mean_chip
from gnsswatch.core.filters import low_pass
from gnsswatch.core.lanes import LANES
from gnsswatch.core.packing import pack
from gnsswatch.core.records import BAND, TAP_OFFSETS_CHIPS
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.correlator import Replicas, code_period_samples, correlate, new_scratch
from gnsswatch.receiver.frontend import Frontend
from gnsswatch.receiver.loops import code_error_chips, frequency_error_hz, phase_error_cycles
from gnsswatch.receiver.search import DEEP, Snapshot, Window
from gnsswatch.receiver.spectrum import measure_spectrum, spectrum_offsets_hz
from gnsswatch.receiver.transform import output_order, transform


def baseband(iq, rate_hz):
    samples = np.empty(len(iq), np.uint32)
    pack(iq.real.astype(np.float32), iq.imag.astype(np.float32), samples)
    return Baseband(samples, rate_hz, 0, len(iq))


def unpacked(samples):
    return (samples & 0xFFFF0000).view(np.float32) + 1j * (samples << 16).view(np.float32)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_packing_costs_55_db_at_any_level(scale):
    iq = np.random.default_rng(0).normal(size=(10_000, 2)) @ [scale, 1j * scale]
    error = unpacked(baseband(iq, 2e6).iq) - iq
    assert 10 * np.log10(np.var(iq) / np.var(error)) > 55
    assert abs(np.vdot(iq, error)) < 1e-4 * np.vdot(iq, iq).real


@pytest.mark.parametrize("count", [128, 512, 2048])
def test_the_transform(count):
    points = np.random.default_rng(count).normal(size=(count, 2, LANES)).astype(np.float32)
    expected = np.fft.ifft(points[:, 0] + 1j * points[:, 1], axis=0, norm="forward")
    transform(points.reshape(-1))
    assert_allclose(points[:, 0] + 1j * points[:, 1], expected[output_order(count)], atol=1e-3)


@pytest.mark.parametrize(
    "window", [Window(-7000, 7000), Window(-9000, 12_000), Window(2900, 3500), Window(2800, 3620)]
)
def test_the_search(window):
    rng, n = np.random.default_rng(1), np.arange(2048 * 33)
    code = mean_chip(5, np.arange(2048) * 1023 / 2048, 1023 / 2048)
    iq = 0.15 * code[(n - 700) % 2048] * np.exp(2j * np.pi * 3250 * n / 2.048e6)
    iq += rng.normal(size=(n.size, 2)) @ [1, 1j]
    centre_hz = (window.low_hz + window.high_hz) / 2
    still = window._replace(code_drift_chips_s=-centre_hz / 1540)  # so that a cell is a sample
    snapshot = Snapshot(baseband(iq, 2.048e6), still, DEEP)
    peak = snapshot.strongest_peak(5)

    wiped = (iq * np.exp(-2j * np.pi * peak.doppler_hz * n / 2.048e6))[: 2048 * 32].reshape(4, 8, 2048)
    correlations = np.fft.ifft(np.fft.fft(wiped.sum(axis=1)) * np.fft.fft(code).conj()) / 2048
    power = (abs(correlations) ** 2).sum(axis=0)
    rest = np.delete(power, range(696, 705))
    variance = rest.var() / (9 * rest.mean() ** 2)
    assert (round(peak.code_start_sample) % 2048, peak.doppler_hz) == (700, pytest.approx(3250, abs=42))
    assert peak.power == pytest.approx(power[700], rel=1e-2)
    assert peak.score == pytest.approx(
        ((power[700] / rest.mean()) ** (1 / 3) - 1 + variance) / variance**0.5, rel=1e-2
    )
    assert snapshot.strongest_peak(5, ignore_start_sample=700) is None
    assert snapshot.strongest_peak(6) is None

    for share in (0, 0.3, 0.5, 1):
        snapshot.search_ahead(5, None, share)
        assert snapshot.strongest_peak(5) == peak
        assert snapshot.strongest_peak(5, ignore_start_sample=700) is None


@pytest.mark.parametrize("rate_hz", [2.048e6, 4e6, 2.5001e6, 5.4567e6])
@pytest.mark.parametrize("periods", [1, 6, 10])
def test_the_correlator(rate_hz, periods):
    rng = np.random.default_rng(periods)
    doppler_hz, start_sample, start_cycles = rng.uniform(-5000, 5000), rng.uniform(5, 500), rng.uniform()
    period_samples = code_period_samples(rate_hz, doppler_hz, 0.0)
    elapsed = np.arange(int(rate_hz * 0.012)) - start_sample
    chips, width_chips = elapsed * 1023 / period_samples, 1.023e6 / rate_hz
    carrier = np.exp(2j * np.pi * (start_cycles + doppler_hz * elapsed / rate_hz))
    iq = mean_chip(9, chips - 0.2, width_chips) * carrier * np.exp(0.7j)

    taps = np.empty(9, complex)
    replica = Replicas(rate_hz).get(9, period_samples)
    correlate(
        baseband(iq, rate_hz),
        replica,
        start_sample,
        period_samples,
        periods,
        start_cycles,
        doppler_hz,
        new_scratch(rate_hz),
        taps,
    )
    inside = (chips >= 0) & (chips < 1023 * periods)
    expected = [
        np.mean((iq / carrier * mean_chip(9, chips - tap, width_chips))[inside]) for tap in TAP_OFFSETS_CHIPS
    ]
    assert_allclose(taps, expected, atol=0.01)


@pytest.mark.parametrize("datatype", [Datatype.CU16_LE, Datatype.CF64_LE])
def test_the_front_end_takes_off_dc_from_a_strided_array(datatype):
    raw = np.random.default_rng(0).normal(40_000, 300, 2 * 2 * 5003).astype(datatype.numpy_name)[::2]
    frontend, samples = (
        Frontend(SampleFormat(datatype=datatype, sample_rate_hz=2e6)),
        np.empty(5003, np.uint32),
    )
    frontend.convert(raw, np.array([0, 5003]), samples, np.zeros(1, BAND))
    iq = raw[::2] + 1j * raw[1::2]
    assert_allclose(unpacked(samples) / frontend.scale, iq - iq.mean(), rtol=0.005, atol=0.5)


def test_the_front_end_fed_in_unequal_pieces():
    rate_hz, if_hz = 12e6, 2.1e6
    raw = np.random.default_rng(0).integers(-128, 128, 2 * 300_000).astype(np.int8)
    frontend = Frontend(
        SampleFormat(datatype=Datatype.CI8, sample_rate_hz=rate_hz, if_hz=if_hz, inverted=True)
    )
    bounds, band = np.array([0, 31_111, 40_000, 100_000]), np.zeros(3, BAND)
    samples = np.empty(100_000, np.uint32)
    frontend.convert(raw[: 6 * 40_000], bounds[:3], samples, band[:2])
    frontend.convert(raw[6 * 40_000 :], bounds[2:], samples, band[2:])

    pieces = [
        piece - piece.mean() for piece in np.split(raw[::2] - 1j * raw[1::2].astype(float), 3 * bounds[1:-1])
    ]
    mixed = np.concatenate(pieces) * np.exp(-2j * np.pi * if_hz / rate_hz * np.arange(300_000))
    assert_allclose(
        unpacked(samples) / frontend.scale,
        np.convolve(mixed, low_pass(18, 0.3))[2:300_000:3],
        atol=0.01,
        rtol=2**-8,
    )
    assert_allclose(
        band["band_power_db"], [10 * np.log10(np.mean(abs(piece) ** 2)) for piece in pieces], atol=1e-3
    )
    assert_allclose(band["clipped_fraction"], 2 / 256, rtol=0.2)
    assert_allclose(band["kurtosis"], 2.1, atol=0.02)


def test_the_spectrum_places_a_tone_and_holds_the_power():
    rng = np.random.default_rng(0)
    iq = rng.normal(size=(400_000, 2)) @ [1, 1j] + np.exp(-2j * np.pi * 0.125 * np.arange(400_000))
    samples, band = baseband(iq * 3, 2e6), np.zeros(1, BAND)
    measure_spectrum(samples, 3.0, band)
    density_db = band["spectrum_db"][0]
    lines = abs(np.fft.fft(iq[-8192:])).reshape(64, 128) ** 2
    tonality = (lines**2).sum() / (2 * lines.sum(axis=1) ** 2 / 129).sum()
    assert band["tonality_db"][0] == pytest.approx(10 * np.log10(tonality), abs=0.02)
    assert spectrum_offsets_hz(2e6)[density_db.argmax()] == -250e3
    assert np.mean(10 ** (density_db / 10)) * 2e6 == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("bit", [-1, 1])
def test_discriminators_in_both_signs(sign, bit):
    turned = complex(np.exp(2j * np.pi * sign * 0.1))
    assert phase_error_cycles(bit * turned) == pytest.approx(sign * 0.1)
    assert frequency_error_hz(1 + 0j, bit * turned, 1e-3, False) == pytest.approx(sign * 100)
    assert frequency_error_hz(complex(bit), bit * turned**4, 1e-2, True) == pytest.approx(sign * 40)
    early, prompt, late = (bit * turned * (1 - abs(tap + sign * 0.05)) for tap in (-0.25, 0, 0.25))
    assert code_error_chips(early, prompt, late, abs(prompt) ** 2) == pytest.approx(sign * 0.05, rel=0.1)
