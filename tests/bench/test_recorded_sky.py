import numpy as np
import pytest
from support import Watched, gnsswatch, outside_data, scenario, simulate, true_signals

from gnsswatch import InputError, Simulator, open_recording
from gnsswatch.bench.synthesis import filtered_code
from gnsswatch.core.records import SignalClass
from gnsswatch.receiver.one_shot import find_satellites

NOISELESS = scenario(
    1.2, rate_hz=2.6e6, sky={"satellites": 3, "strongest_cn0_dbhz": 95}, front_end={"format": "ci16_le"}
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("skies"), simulate(NOISELESS)
    for bits, values in {16: samples, 8: (samples >> 8).astype(np.int8), 1: np.packbits(samples > 0)}.items():
        values.tofile(folder / f"{bits}.bin")
    return {
        bits: {"file": str(folder / f"{bits}.bin"), "bits": bits, "sample_rate_hz": 2.6e6}
        for bits in (1, 8, 16)
    }


def on(recording, duration_s=1, sky=None, **tables):
    front_end = {"format": "cf32_le", **tables.pop("front_end", {})}
    return scenario(duration_s, sky={"recording": recording, **(sky or {})}, front_end=front_end, **tables)


def prompt(described, at_s, *, code_late_s=0.0, carrier_late_s=0.0):
    """The square of the highest satellite's amplitude, with its phase, as C/N0 in hertz."""
    rate_hz = described.front_end.sample_rate_hz
    prn, (doppler_hz, start_s) = 2, true_signals(NOISELESS, at_s)[2]
    iq = simulate(described).view(np.complex64)[round(at_s * rate_hz) :][: round(0.1 * rate_hz)]
    t_s = np.arange(iq.size) / rate_hz
    code = filtered_code(prn, 2e6)((t_s - start_s - code_late_s) * (1.023e6 + doppler_hz / 1540))
    wiped = iq * code * np.exp(-2j * np.pi * (doppler_hz * t_s - 1575.42e6 * carrier_late_s))
    prompts = wiped.reshape(100, -1).mean(axis=1) / np.mean(code**2)
    return np.median(abs(prompts)) ** 2 / (iq.var() / rate_hz), np.angle(np.mean(prompts**2)) / 2


def cn0_dbhz(*arguments, **options):
    return 10 * np.log10(prompt(*arguments, **options)[0])


@pytest.mark.parametrize(("bits", "rate_hz"), [(16, 2.6e6), (8, 2.048e6), (1, 4e6)])
def test_the_level_is_measured_from_the_file(files, bits, rate_hz):
    assert cn0_dbhz(on(files[bits], 0.2, rate_hz=rate_hz), 0.1) == pytest.approx(47, abs=0.7)


def test_a_meaconer_plays_the_true_file_again(files):
    described = on(files[16], sky={"strongest_cn0_dbhz": 44}, attack={"start_s": 0.5, "delay_us": 9})
    assert cn0_dbhz(described, 0.3, code_late_s=9e-6) < 33
    assert cn0_dbhz(described, 0.6, code_late_s=9e-6) == pytest.approx(47, abs=0.8)
    assert cn0_dbhz(described, 0.6) == pytest.approx(44, abs=0.9)


def test_the_false_carrier_leads_as_stated(files):
    attack = {"replaces_sky": True, "phase_deg": 40}
    lead_rad = prompt(on(files[16], 0.2, attack=attack), 0.1)[1] - prompt(on(files[16], 0.2), 0.1)[1]
    assert np.degrees(lead_rad) % 180 == pytest.approx(40, abs=3)


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_time_push_delays_the_code_and_unless_locked_the_carrier(files, is_locked):
    attack = {"replaces_sky": True, "push_mps": 200, "frequency_locked": is_locked}
    described = on(files[16], 1.2, rate_hz=2.6e6, attack=attack)
    raw = simulate(described)[2 * 2_600_000 :]
    found = find_satellites(raw, described.front_end.sample_format, wide=False)
    assert len(found) == 3
    for satellite in found:
        doppler_hz, start_s = true_signals(NOISELESS, 1)[satellite.prn]
        assert satellite.doppler_hz - doppler_hz == pytest.approx(0 if is_locked else -200 / 0.1903, abs=15)
        assert (satellite.code_start_samples / 2.6e6 - start_s) * 3e8 == pytest.approx(110, abs=30)


def test_a_false_file_joins_our_own_sky(files):
    elsewhere = {"site": {"lat_deg": -30}, "sky": {"satellites": 2}, "front_end": {"format": "cf32_le"}}
    late = files[8] | {"first_sample_s": 0.5}
    described = scenario(0.8, attack={"recording": late, "start_s": 0.5, "advantage_db": 2}, **elsewhere)
    raw = simulate(described)[2 * round(0.55 * 2.048e6) :]
    found = {
        one.prn: one.cn0_dbhz for one in find_satellites(raw, described.front_end.sample_format, wide=False)
    }
    assert set(found) == set(true_signals(NOISELESS, 0)) | set(true_signals(described, 0))
    assert len(found) == 5
    assert found[2] == pytest.approx(48, abs=1.3)
    assert described.attack.signal_class is SignalClass.SIMPLISTIC


def test_the_command_finds_the_file_beside_the_scenario(files, tmp_path):
    (tmp_path / "sky.bin").symlink_to(files[8]["file"])
    table = "[sky.recording]\nfile = 'sky.bin'\nbits = 8\nsample_rate_hz = 2.6e6"
    (tmp_path / "s.toml").write_text(f"duration_s = 0.1\n{table}")
    assert gnsswatch("simulate", tmp_path / "s.toml", "--out", tmp_path / "out").returncode == 0
    written = np.concatenate(list(open_recording(tmp_path / "out.sigmf-meta").blocks()))
    assert np.array_equal(written, simulate(scenario(0.1, rate_hz=4e6, sky={"recording": files[8]})))


def test_gps_sdr_sims_own_file_with_our_oscillator():
    path = outside_data("iq/gpssim_paris_2600ksps_1bit.bin")
    paris = {"file": str(path), "bits": 1, "sample_rate_hz": 2.6e6}
    exact, fast = (Watched(on(paris, 2, front_end={"oscillator_ppm": ppm})).last for ppm in (0, 1))
    assert len(fast) >= 12
    assert fast.CN0.max() == pytest.approx(46, abs=1.2)
    assert (fast.TCD - exact.TCD).median() == pytest.approx(-1575.42, abs=2)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"duration_s": 2}, r"lasts 1\.20 s, and the scenario needs 2\.00 s"),
        ({"attack": {"delay_us": 5e5}}, r"0\.50 s before its first sample"),
        ({"sky": {"mask_deg": 10}}, "sky.mask_deg cannot apply"),
        ({"motion": {"speed_mps": 3}}, r"\[motion\] cannot apply"),
        ({"echoes": [{"prn": 2, "delay_m": 30}]}, r"\[\[echoes\]\] cannot apply"),
        ({"attack": {"prns": [2], "push": "up"}}, 'attack.prns, attack.push = "up" cannot apply'),
    ],
)
def test_what_a_file_cannot_do_is_named(files, tables, words):
    with pytest.raises(InputError, match=words):
        Simulator(on(files[16], **tables))


def test_a_wrong_rate_or_a_missing_file_is_named(files):
    with pytest.raises(InputError, match="Check bits and sample_rate_hz"):
        Simulator(on(files[8] | {"sample_rate_hz": 2.048e6}))
    with pytest.raises(InputError, match="No such file"):
        Simulator(on(files[8] | {"file": "missing.bin"}))
