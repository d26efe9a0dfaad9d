import json
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from support import COMMAND, gnsswatch, scenario, simulate

from gnsswatch import Run, open_recording, replay
from gnsswatch.cli.main import run

RAW = ["--format", "ci8", "--rate", "2.048M"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "sky.toml").write_text("duration_s = 12\nfront_end.sample_rate_hz = 2.048e6\n")
    assert run(["simulate", str(folder / "sky.toml"), "--out", str(folder / "sky")]) == 0
    (folder / "sky.bin").symlink_to(folder / "sky.sigmf-data")
    return folder


def test_demo_catches_its_attack_and_keeps_an_earlier_one(tmp_path):
    (tmp_path / "gnsswatch-demo").mkdir()
    done = gnsswatch("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert Run(tmp_path / "gnsswatch-demo-2").summary.verdict == "spoofing"
    assert (tmp_path / "gnsswatch-demo-2" / "report.html").is_file()


def test_a_pipe_gives_what_the_api_gives_from_the_file(clean, tmp_path):
    command = [*COMMAND, "replay", "-", *RAW, "--no-report", "--out", tmp_path / "piped"]
    done = subprocess.run(
        command, input=(clean / "sky.bin").read_bytes() + b"\1", capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert not (tmp_path / "piped" / "report.html").exists()
    assert replay(open_recording(clean / "sky"), tmp_path / "api", report=False).verdict == "authentic"
    piped, direct = (Run(tmp_path / name).observables() for name in ("piped", "api"))
    assert_frame_equal(piped, direct, check_exact=True)


def test_start_duration_and_date(clean, tmp_path):
    flags = ["--start", "1", "--duration", "0.5", "--date", "2024-09-10", "--out", str(tmp_path)]
    assert run(["replay", str(clean / "sky.bin"), *RAW, *flags]) == 4
    assert Run(tmp_path).receiver().t_s.iloc[[0, -1]].tolist() == [1.02, 1.5]


def test_an_alarm_gives_status_3(tmp_path, capsys):
    simulate(scenario(7, jammer={"start_s": 5})).tofile(tmp_path / "jammed.bin")
    assert run(["replay", str(tmp_path / "jammed.bin"), *RAW, "--out", str(tmp_path / "run")]) == 3
    assert "jamming: C/N0 down" in capsys.readouterr().out


def test_acquire_prints_json_or_a_table(clean, capsys):
    assert run(["acquire", str(clean / "sky.sigmf-meta"), "--json"]) == 0
    satellites = json.loads(capsys.readouterr().out)["satellites"]
    assert [set(one) for one in satellites] == [{"prn", "doppler_hz", "code_start_samples", "cn0_dbhz"}] * 10
    assert run(["acquire", str(clean / "sky.sigmf-meta")]) == 0
    assert [int(line.split()[0]) for line in capsys.readouterr().out.splitlines()[1:-1]] == [
        one["prn"] for one in satellites
    ]


def test_no_satellite_is_undecided_and_names_the_likely_cause(tmp_path):
    simulate(scenario(0.3, front_end={"format": "ci16_le", "bits": 8})).tofile(tmp_path / "wide.bin")
    assert run(["replay", str(tmp_path / "wide.bin"), *RAW, "--out", str(tmp_path / "run")]) == 4
    summary = Run(tmp_path / "run").summary
    assert (summary.verdict, summary.satellites) == ("undecided", ())
    assert "Try --format ci16_le" in summary.message
    assert Run(tmp_path / "run").observables().empty


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.bin", *RAW], "No such file"),
        (["empty.bin", *RAW], "empty"),
        (["tiny.bin", *RAW], "shorter than one epoch"),
        ([".", *RAW], "folder"),
        (["sky.bin"], "Give --format and --rate"),
        (["sky.bin", "--format", "ci8"], "Give --rate"),
        (["sky.bin", "--format", "ci9", "--rate", "2M"], "Unknown sample format"),
        (["sky.bin", "--format", "ci8", "--rate", "2.048"], "outside the supported"),
        (["sky.bin", "--preset", "rtlsdr"], "Try --format ci8"),
        (["sky.bin", "--preset", "usrp"], "Unknown preset"),
        (["sky.bin", *RAW, "--invert"], "spectrum is inverted"),
        (["sky.bin", *RAW, "--if", "3M"], "does not cover"),
        (["sky.bin", *RAW, "--start", "99"], "past its end"),
        (["sky.bin", *RAW, "--duration", "soon"], "--duration"),
        (["sky.bin", *RAW, "--date", "01/02/2024"], "not a date"),
        (["sky.bin", *RAW, "--model", "."], "model.json"),
        (["sky.bin", *RAW, "--fast"], "No such option"),
        (["nan.bin", "--format", "cf32_le", "--rate", "2M"], "NaN"),
        (["text.wav"], "not a readable WAV"),
        (["text.sigmf-meta"], "not valid SigMF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_one_line_status_2_and_no_folder(clean, tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sky.bin").symlink_to(clean / "sky.bin")
    (tmp_path / "empty.bin").touch()
    for name in ("tiny.bin", "text.wav", "text.sigmf-meta"):
        (tmp_path / name).write_text("not samples")
    np.full(1000, np.nan, np.float32).tofile(tmp_path / "nan.bin")
    assert run(["replay", *arguments, "--out", "run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "run").exists()


def test_nan_late_in_a_file_keeps_what_came_before(tmp_path):
    raw = simulate(scenario(3, front_end={"format": "cf32_le"}))
    raw[-5] = np.nan
    raw.tofile(tmp_path / "late.bin")
    assert (
        run(
            [
                "replay",
                str(tmp_path / "late.bin"),
                "--format=cf32_le",
                "--rate=2.048M",
                "--out",
                str(tmp_path / "run"),
            ]
        )
        == 2
    )
    stored = Run(tmp_path / "run")
    assert (stored.summary.status, stored.summary.verdict) == ("failed", "authentic")
    assert stored.observables().t_s.max() > 2.7


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_opens(clean, tmp_path, number):
    command = [*COMMAND, "replay", "-", *RAW, "--out", tmp_path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        process.stdin.write((clean / "sky.bin").read_bytes())
        process.stdin.flush()
        process.send_signal(number)
        status, errors = process.wait(60), process.stderr.read()
    killed = number == signal.SIGKILL
    assert (status, errors) == (-number if killed else 0, b"")
    stored = Run(tmp_path)
    assert (stored.summary.verdict, stored.summary.status) == (
        "authentic",
        "running" if killed else "interrupted",
    )
    assert stored.observables().t_s.max() == stored.summary.duration_s >= (8 if killed else 11.6)
    assert (tmp_path / "report.html").exists() != killed
    assert run(["report", str(tmp_path)]) == 0
    assert (tmp_path / "report.html").exists()


def test_a_write_that_fails_is_one_line_and_status_1(clean, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    assert (
        gnsswatch(
            "replay", clean / "sky", "--duration=2", "--no-report", "--out", tmp_path / "warm"
        ).returncode
        == 4
    )
    done = gnsswatch("replay", clean / "sky", "--out", tmp_path / "run", preexec_fn=limit_file_size)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "observables.parquet" in done.stderr
    assert Run(tmp_path / "run").summary.status == "failed"
    assert "PRN" in Run(tmp_path / "run").observables()
    assert run(["report", str(tmp_path / "run")]) == 0


def test_throughput_refuses_to_time_a_peer_that_does_not_fix(tmp_path, capsys):
    peer = tmp_path / "gnss-sdr"
    peer.write_text("#!/bin/sh\necho gnss-sdr version 0\n")
    peer.chmod(0o755)
    assert run(["bench", "throughput", "--duration", "60", "--gnss-sdr", str(peer)]) == 1
    assert "GNSS-SDR 0 gave no fix" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", "numpy"), ("replay {sky} --duration 1 --no-report --out {out}", "pandas xgboost plotly")],
)
def test_commands_import_only_what_they_need(clean, tmp_path, arguments, unwanted):
    words = arguments.format(sky=clean / "sky", out=tmp_path).split()
    program = f"import sys; from gnsswatch.cli.main import run; run({words}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()
    assert "typer" in modules
    assert not set(unwanted.split()) & set(modules)


def test_a_folder_named_like_a_uri(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["replay", str(clean / "sky"), "--duration", "3", "--out", "run-2027-01-02T17:21:00"]) == 0
    assert len(Run("run-2027-01-02T17:21:00").receiver()) == 150


def test_a_stopped_simulation_leaves_nothing(tmp_path):
    (tmp_path / "long.toml").write_text("duration_s = 600")
    with subprocess.Popen([*COMMAND, "simulate", "long.toml", "--out", "sky"], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "sky.sigmf-data").exists():
            time.sleep(0.05)
        process.terminate()
    assert (process.returncode, [path.name for path in tmp_path.iterdir()]) == (130, ["long.toml"])
