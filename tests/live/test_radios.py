"""The real pyrtlsdr and the real SoapySDR binding, over stand-ins for the hardware."""

import importlib.util
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from live_support import BYTES_PER_S, alarms, jammed_bytes, told
from support import gnsswatch

from gnsswatch import Run
from gnsswatch.capture.soapy import hackrf_stages_db

DEBIAN_PACKAGES = Path("/usr/lib/python3/dist-packages")
TROUBLES = {"RADIO_OVERFLOW_AT": str(2 * BYTES_PER_S), "RADIO_UNPLUG_AT": str(3 * BYTES_PER_S)}


def build(source, library, *flags):
    if not shutil.which("g++"):
        pytest.skip("g++ is not on PATH")
    source = Path(__file__).with_name("hardware") / source
    subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", source, "-o", library, *flags], check=True)


def before_others(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def hide(folder, module):
    (folder / f"{module}.py").write_text(f"raise ModuleNotFoundError('No module named {module}')")
    return before_others(folder)


@pytest.fixture(scope="module")
def rtlsdr(tmp_path_factory):
    """Without its bundled library, pyrtlsdr takes the one on the library path."""
    folder = tmp_path_factory.mktemp("rtlsdr")
    build("librtlsdr.cpp", folder / "librtlsdr.so")
    return hide(folder, "pyrtlsdrlib") | {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(scope="module")
def soapy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soapy")
    if not importlib.util.find_spec("SoapySDR"):
        for name in ("SoapySDR.py", f"_SoapySDR{sysconfig.get_config_var('EXT_SUFFIX')}"):
            if not (DEBIAN_PACKAGES / name).exists():
                pytest.skip("SoapySDR's binding is not installed for this version of Python")
            (folder / name).symlink_to(DEBIAN_PACKAGES / name)
    (modules := folder / "modules").mkdir()
    build("soapy_module.cpp", modules / "stand_in.so", "-lSoapySDR")
    return before_others(folder) | {"SOAPY_SDR_PLUGIN_PATH": str(modules), "SOAPY_SDR_ROOT": str(folder)}


def monitor(folder, environment, *arguments, is_plugged_in=True):
    """Returns the process, and each setting's values in the order that the radio was given them."""
    (samples := folder / "samples").write_bytes(jammed_bytes())
    (log := folder / "log").touch()
    radio = {"RADIO_LOG": str(log)} | ({"RADIO_SAMPLES": str(samples)} if is_plugged_in else {})
    done = gnsswatch(
        "monitor",
        *arguments,
        "--no-report",
        "--out",
        folder / "run",
        env=os.environ | environment | radio,
        timeout=200,
    )
    settings = {}
    for name, value in map(str.split, log.read_text().splitlines()):
        settings.setdefault(name, []).append(float(value) if value[-1].isdigit() and "." in value else value)
    return done, settings


def test_an_rtl_sdr_is_set_for_l1_with_a_fixed_gain_and_no_bias(rtlsdr, tmp_path):
    done, settings = monitor(tmp_path, rtlsdr, "rtlsdr", "--duration", 3)
    assert (done.returncode, done.stderr) == (0, "")
    last = {name: values[-1] for name, values in settings.items()}
    assert (last["center_freq"], last["sample_rate"]) == (1_575_420_000, 2_048_000)
    assert (last["tuner_gain_mode"], last["agc_mode"], last["tuner_gain"]) == (1, 0, 402)
    assert not any(settings["bias_tee"])
    assert settings["close"] == [0]


def test_an_rtl_sdr_that_loses_samples_and_is_unplugged_is_set_up_again(rtlsdr, tmp_path):
    flags = "--gain", 30, "--ppm", -12, "--bias", "--duration", 8
    done, settings = monitor(tmp_path, rtlsdr | TROUBLES, "rtlsdr:0", *flags)
    run = Run(tmp_path / "run")
    assert (done.returncode, run.summary.duration_s, run.summary.settings["gain_db"]) == (3, 8, 29.7)
    assert 1.8 < told(run, "lost samples")[0].t_s < 2.2
    assert [event.t_s for event in told(run, "was lost")] == pytest.approx([2.75], abs=0.03)
    assert told(run, "samples are arriving")
    assert (settings["ppm"], settings["tuner_gain"]) == ([-12, -12], [297, 297])
    assert settings["bias_tee"] == [1, 1, 0]


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [("rtlsdr:1", "0", "only 1"), ("rtlsdr", "3", "udev"), ("rtlsdr", "6", "busy")],
)
def test_an_rtl_sdr_that_cannot_be_opened_says_why(rtlsdr, tmp_path, source, error, words):
    done, _ = monitor(tmp_path, rtlsdr | {"RADIO_USB_ERROR": error}, source)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_hackrf_that_overflows_and_is_unplugged_is_set_up_again(soapy, tmp_path):
    flags = "--rate", "2.048M", "--gain", "VGA=20", "--ppm", 2, "--bias", "--duration", 8
    done, settings = monitor(tmp_path, soapy | TROUBLES, "hackrf", *flags)
    run = Run(tmp_path / "run")
    assert done.returncode == 3, done.stderr
    assert alarms(run.events())[-1].kind == "jamming"
    assert [event.t_s for event in told(run, "overflow")] == pytest.approx([1.8], abs=0.03)
    assert len(told(run, "was lost")) == len(told(run, "samples are arriving")) == 1
    assert (settings["LNA"], settings["VGA"], settings["AMP"]) == ([40, 40], [20, 20], [0, 0])
    assert (settings["format"], settings["bias_tx"]) == (["CS8"] * 2, ["true", "false"] * 2)
    assert settings["frequency"] == pytest.approx([1_575_420_000 - 3151] * 2, abs=1)
    assert run.summary.settings["sample_rate_hz"] == pytest.approx(2_048_004.096, abs=1e-3)
    assert len(settings["close"]) == 2


def test_another_soapy_radio_gets_a_rate_and_a_format_that_it_has(soapy, tmp_path):
    done, settings = monitor(tmp_path, soapy, "soapy:driver=plain", "--ppm", 1.5, "--duration", 3)
    assert (done.returncode, done.stderr) == (0, "")
    assert (settings["rate"], settings["format"], settings["frequency"]) == ([2.048e6], ["CS16"], [1575.42e6])
    assert (settings["agc"], settings["RF"], settings["ppm"]) == ([0], [28], [1.5])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--bias"], "no bias setting"),
        (["--gain", "LNA=8"], "It has RF"),
        (["--gain", "41"], "0 to 40 dB"),
        ([], "no such radio"),
    ],
)
def test_what_a_soapy_radio_cannot_do_is_refused(soapy, tmp_path, flags, words):
    done, _ = monitor(tmp_path, soapy, "soapy:driver=plain", *flags, is_plugged_in=bool(flags))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("source", "module", "command"),
    [
        ("rtlsdr", "rtlsdr", "pip install 'pyrtlsdr[lib]'"),
        ("hackrf", "SoapySDR", "sudo apt install python3-soapysdr soapysdr-module-hackrf"),
    ],
)
def test_a_missing_driver_gets_its_install_command(tmp_path, source, module, command):
    done, _ = monitor(tmp_path, hide(tmp_path, module), source)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert command in done.stderr


def test_a_hackrf_gain_is_split_into_steps_that_it_has():
    for gain_db in range(117):
        stages_db = hackrf_stages_db(gain_db)
        assert stages_db["LNA"] in range(0, 41, 8)
        assert stages_db["VGA"] in range(0, 63, 2)
        assert stages_db["AMP"] == 14 * (gain_db > 102)
        assert 0 <= gain_db - sum(stages_db.values()) < 2
