import itertools
import json

import numpy as np
import pytest
from support import ArraySource, gnsswatch, outside_data, scenario, simulate

from gnsswatch import InputError, RecordingOptions, Simulator, open_recording
from gnsswatch.capture.driver import Driver
from gnsswatch.capture.live import LiveSource
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.monitor import doctor
from gnsswatch.monitor.signal_checks import check_samples

FORMAT = SampleFormat(datatype=Datatype.CI8, sample_rate_hz=2.048e6)


def checks_of(source, **options):
    return {check.name: check for check in doctor.examine(doctor.take_excerpt(source), **options)}


def troubles(checks):
    """A busy machine may be slow."""
    return {name: one.grade for name, one in checks.items() if one.advice and name != "speed"}


def noise(rms, components=400_000):
    return np.random.default_rng(0).normal(0, rms, components)


def test_a_sound_file_passes_every_check(tmp_path):
    simulate(scenario(3, front_end={"oscillator_ppm": 2})).tofile(tmp_path / "sky.bin")
    done = gnsswatch("doctor", tmp_path / "sky.bin", "--format", "ci8", "--rate", "2.048M", "--json")
    checks = {one["name"]: one for one in json.loads(done.stdout)["checks"]}
    assert checks.pop("speed")["value"] > 0
    assert [one["grade"] for one in checks.values()] == ["ok"] * 8
    assert (checks["satellites"]["value"], checks["oscillator"]["value"]) == (10, pytest.approx(2, abs=1))


def test_noise_alone_is_not_fit_and_the_antenna_is_suspected(tmp_path):
    noise(20, 1_000_000).astype(np.int8).tofile(tmp_path / "noise.bin")
    done = gnsswatch("doctor", tmp_path / "noise.bin", "--format", "ci8", "--rate", "2.048M")
    assert (done.returncode, "bias" in done.stdout.partition("What to change")[2]) == (4, True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (noise(20), {}),
        (noise(0.7), {"level": "warning"}),
        (noise(70), {"clipping": "warning"}),
        (noise(300), {"clipping": "fault"}),
        (noise(10) + 30, {"DC": "warning"}),
        (np.sign(noise(1)), {}),
        (noise(0), {"level": "fault"}),
    ],
)
def test_levels(values, expected):
    raw = values.round().clip(-128, 127).astype(np.int8)
    assert troubles({one.name: one for one in check_samples(raw, FORMAT)}) == expected


@pytest.mark.parametrize("front_end", [{}, {"inverted": True}, {"format": "ri8", "if_hz": 6e6, "rate": 8e6}])
def test_a_spur_is_placed_against_l1(front_end):
    front_end, tone = dict(front_end), {"kind": "tone", "over_noise_db": -6, "offset_hz": 300e3}
    described = scenario(0.1, rate_hz=front_end.pop("rate", 2.048e6), front_end=front_end, jammer=tone)
    spurs = check_samples(simulate(described), described.front_end.sample_format)[-1]
    assert spurs.grade == "warning"
    assert float(spurs.finding.split()[3]) == pytest.approx(300, abs=2)


def test_a_far_oscillator_gets_the_flag_that_cures_it():
    checks = checks_of(Simulator(scenario(0.3, front_end={"oscillator_ppm": -31})), ppm_given=10)
    assert troubles(checks) == {"oscillator": "warning"}
    assert int(checks["oscillator"].advice.split()[2].rstrip(",")) == pytest.approx(-21, abs=1)


def test_lost_samples_are_found_in_the_signal():
    checks = checks_of(Simulator(scenario(3, gaps=[{"at_s": 2.1, "samples": 777}])))
    assert troubles(checks) == {"lost samples": "fault"}
    assert "2.2 s" in checks["lost samples"].finding


def test_a_real_inverted_recording_is_told_so():
    path = outside_data("iq/pocketsdr_L1_20211202_084700_4MHz_IQ.bin")
    wrong, right = (
        checks_of(open_recording(path, RecordingOptions(format="ci8", rate_hz=4e6, invert=invert)))
        for invert in (False, True)
    )
    assert wrong["spectrum sense"].advice == "Add --invert."
    assert troubles(right) == {}


def test_a_slow_computer_is_a_fault(monkeypatch):
    excerpt = doctor.take_excerpt(ArraySource(simulate(scenario(2)), FORMAT))
    monkeypatch.setattr(doctor, "perf_counter", itertools.count(step=1.5).__next__)
    speed = doctor.examine(excerpt)[-1]
    assert (speed.grade, speed.value) == ("fault", 1.5)


class Radio(Driver):
    name, sample_format = "radio", FORMAT

    def __init__(self, raw):
        self.raw = raw

    def stream(self, sink):
        sink.deliver(self.raw[: self.raw.size // 2])
        sink.report_loss("the bus was busy")
        sink.deliver(self.raw[self.raw.size // 2 :])
        sink.stopping.wait()


def test_a_radios_own_overflows_count_and_its_silence_ends_the_check(monkeypatch):
    excerpt = doctor.take_excerpt(LiveSource(Radio(simulate(scenario(0.4)))), 0.4)
    losses = doctor.examine(excerpt)[-2]
    assert (losses.grade, losses.finding) == ("fault", "1 reported by the source")
    monkeypatch.setattr(doctor, "_PATIENCE_S", 0.1)
    with pytest.raises(InputError, match="no samples arrived"):
        doctor.take_excerpt(LiveSource(Radio(np.empty(0, np.int8))), 0.1)
