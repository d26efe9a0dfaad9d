"""Real GNSS-SDR: conda-forge's on our ZeroMQ samples, and Debian's for the older dumps."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, Watched, free_port, gnsswatch, scenario, simulate

from gnsswatch import InputError, RecordingOptions, Run, Simulator
from gnsswatch.bench.cases import BUILT_IN
from gnsswatch.bench.reduction import reduced_generator
from gnsswatch.capture.gnss_sdr.configuration import configuration
from gnsswatch.capture.gnss_sdr.dumps import open_tracking_dumps

ONSET_S, FIRST_TOW_S = 31, 215_998
PUSH = {"start_s": ONSET_S, "ramp_s": 1, "advantage_db": 3, "push_mps": 10, "frequency_locked": True}
SKY = {"seed": 2_000_000, "sky": {"satellites": 8}, "front_end": {"oscillator_ppm": 0.5}}
SCENARIOS = {"clean": scenario(40, **SKY), "push": scenario(40, attack=PUSH, **SKY)}
ONE_LOST_SAMPLE = scenario(30, gaps=[{"at_s": 24, "samples": 1}], **SKY)
RECORDING = ["--format", "ci8", "--rate", "2.048M"]


@contextlib.contextmanager
def running(command, folder, log):
    with (folder / log).open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        with subprocess.Popen(list(map(str, command)), cwd=folder, **streams) as process:
            try:
                yield process
            finally:
                process.kill()


def wait_for(words, path, after=0):
    limit_s = time.monotonic() + 300
    while words not in path.read_text()[after:]:
        assert time.monotonic() < limit_s, path.read_text()
        time.sleep(0.05)


def alarms(folder):
    return [event for event in Run(folder).events() if event.kind in ("spoofing", "jamming")]


@pytest.mark.parametrize("name", SCENARIOS)
def test_gnss_sdr_takes_our_samples_and_we_judge_its_observables(name, tmp_path):
    if not (program := os.environ.get("GNSSWATCH_TEST_GNSS_SDR")):
        pytest.skip("GNSSWATCH_TEST_GNSS_SDR does not name a GNSS-SDR with ZeroMQ")
    simulate(SCENARIOS[name]).tofile(tmp_path / "sky.bin")
    iq_port, udp_port = free_port(), free_port(socket.SOCK_DGRAM)
    text = gnsswatch("gnss-sdr-config", "--iq-port", iq_port, "--udp-port", udp_port).stdout
    # With no limit on its queue, a busy machine costs GNSS-SDR time and not samples.
    text = text.replace("Tracking_1C.dump=false", "Tracking_1C.dump=true") + "SignalSource.hwm=0\n"
    (tmp_path / "gnss-sdr.conf").write_text(text)

    listen = [*COMMAND, "monitor", f"gnss-sdr://127.0.0.1:{udp_port}", "--out", "udp"]
    peer = [program, "--config_file=gnss-sdr.conf", "--log_dir=."]
    with running(listen, tmp_path, "udp.log") as judge, running(peer, tmp_path, "peer.log"):
        wait_for("Monitoring", tmp_path / "udp.log")
        sharing = ["--share-iq", iq_port, "--speed", 2, "--no-clips", "--no-report", "--out", tmp_path / "iq"]
        assert gnsswatch("monitor", tmp_path / "sky.bin", *RECORDING, *sharing).returncode in (0, 3)
        wait_for("Current receiver time: 39 s", tmp_path / "peer.log")
        wait_for("no observables", tmp_path / "udp.log", after=len((tmp_path / "udp.log").read_text()))
        judge.terminate()
        status = judge.wait(120)

    dumped = gnsswatch("replay", tmp_path / "tracking", "--out", tmp_path / "dumps")
    assert (status, dumped.returncode) == ((0, 0) if name == "clean" else (3, 3))
    assert open_tracking_dumps(tmp_path / "tracking").files[0].record_type.itemsize == 108
    ours = Run(tmp_path / "iq").summary.satellites
    for folder in (tmp_path / "udp", tmp_path / "dumps"):
        summary = Run(folder).summary
        assert summary.versions["model"].startswith("reduced")
        assert len(summary.satellites) >= 6
        assert set(summary.satellites) <= set(ours)
        assert [event.kind for event in alarms(folder)] == ["spoofing"] * (name == "push")
    if name == "push":
        assert 0 < alarms(tmp_path / "udp")[0].gps_time.tow_s - FIRST_TOW_S - ONSET_S < 8
    else:
        compare_with_the_reduction(Run(tmp_path / "udp").observables(), "udp")


def compare_with_the_reduction(theirs, form):
    """The model has learnt from the reduction, so that has to look like the real thing."""

    def figures(rows):
        rows = rows[rows.locked & (rows.t_s > rows.t_s.max() - 6)]
        return rows.groupby("PRN")[["CN0", "ripple_db", "flutter_db"]].mean(), rows.level_step_db.std()

    source = reduced_generator(BUILT_IN, form).source(scenario(12, **SKY))
    (real, real_spread_db), (made, made_spread_db) = figures(theirs), figures(Watched(source).rows)
    assert (real - made).mean().abs().max() < 0.6
    assert 0.6 < real_spread_db / made_spread_db < 1.6


@pytest.fixture(scope="module")
def old_dumps(tmp_path_factory):
    program = shutil.which("gnss-sdr")
    if not program or "0.0.17" not in subprocess.check_output([program, "--version"], text=True):
        pytest.skip("GNSS-SDR 0.0.17 is not on PATH")
    folder = tmp_path_factory.mktemp("old")
    simulate(ONE_LOST_SAMPLE).tofile(folder / "sky.bin")
    changes = {
        "SignalSource.implementation": "File_Signal_Source",
        "SignalSource.filename": "sky.bin",
        "SignalSource.item_type": "ibyte",
        "SignalConditioner.implementation": "Signal_Conditioner",
        "DataTypeAdapter.implementation": "Ibyte_To_Complex",
        "InputFilter.implementation": "Pass_Through",
        "Resampler.implementation": "Pass_Through",
        "Tracking_1C.dump": "true",
        "Monitor.enable_monitor": "false",
    }
    (folder / "gnss-sdr.conf").write_text(configuration(2.048e6, changes))
    with running([program, "--config_file=gnss-sdr.conf", "--log_dir=."], folder, "log") as process:
        assert process.wait(300) == 0
    return folder / "tracking"


def test_dumps_of_96_bytes_agree_with_our_receiver(old_dumps, tmp_path):
    source = open_tracking_dumps(old_dumps / "channel_0.dat")
    assert {(file.record_type.itemsize, file.rate_hz) for file in source.files} == {(96, 2_048_000)}
    theirs, ours = Watched(source), Watched(Simulator(scenario(24, **SKY)))
    assert theirs.alarms == []
    assert theirs.blocks[-5].state == "authentic"  # the files end one by one
    both = pd.merge(
        *(one.rows.assign(t_s=one.rows.t_s.round(2)) for one in (theirs, ours)), on=["t_s", "PRN"]
    )
    both = both[both.locked_x & (both.t_s > 16)]
    assert both.PRN.nunique() >= 6
    assert (both.code_range_m_x - both.code_range_m_y).groupby(both.PRN).std().max() < 3
    assert (both.CP_x - both.CP_y).groupby(both.PRN).std().max() < 0.1
    compare_with_the_reduction(theirs.rows[theirs.rows.t_s < 24], "dumps")

    part = Watched(
        open_tracking_dumps(old_dumps, RecordingOptions(start_s=18, duration_s=2, rate_hz=2.048e6))
    )
    assert np.array_equal(part.rows.PIP, theirs.rows[theirs.rows.t_s.between(18.01, 20.01)].PIP)

    damaged = shutil.copytree(old_dumps, tmp_path / "damaged")
    content = (damaged / "channel_1.dat").read_bytes()
    (damaged / "channel_1.dat").write_bytes(content[:-40])  # as a kill leaves it
    (damaged / "channel_99.dat").touch()
    assert open_tracking_dumps(damaged).duration_s == pytest.approx(source.duration_s, abs=0.05)
    (damaged / "channel_1.dat").write_bytes(content[: 96 * 500] + bytes(96) + content[96 * 501 :])
    with pytest.raises(InputError, match=r"channel_1\.dat: record 501 is damaged"):
        open_tracking_dumps(damaged)
    for options, words in [
        ({"rate_hz": 4e6}, "2048000 Hz"),
        ({"format": "ci8"}, "no samples"),
        ({"start_s": 31}, "miss"),
    ]:
        with pytest.raises(InputError, match=words):
            open_tracking_dumps(old_dumps, RecordingOptions(**options))
