import functools
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal
from support import COMMAND, scenario

from gnsswatch import InputError, RecordingOptions, Run, open_recording, replay, replay_many
from gnsswatch.bench.sigmf_writer import write_sigmf
from gnsswatch.cli.main import run
from gnsswatch.monitor.run_names import run_names


@pytest.fixture(scope="module")
def skies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skies")
    write_sigmf(scenario(4), folder / "true", lambda done_s: None)
    write_sigmf(scenario(20, attack={"start_s": 3, "delay_us": 180}), folder / "false", lambda done_s: None)
    return folder


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a.bin b.sigmf-meta c", "a b c"),
        ("mon/roof/sky.bin tue/roof/sky.bin mon/yard.bin", "mon-roof-sky tue-roof-sky yard"),
        ("a.bin a.wav", "a.bin a.wav"),
        ("a.sigmf-data a.sigmf-meta a x/../a", "a"),
        ("sky.bin Sky.bin sky-2.bin", "sky Sky-2 sky-2-2"),
        ("x/a.bin y/a.bin x-a.bin", "x-a y-a x-a-2"),
        ("part.001 part.002 .hidden", "part.001 part.002 hidden"),
    ],
)
def test_names_are_short_and_never_collide(paths, names, tmp_path):
    assert list(run_names(tmp_path / path for path in paths.split()).values()) == names.split()


def test_each_run_is_the_one_made_alone_and_a_bad_file_costs_nothing(skies, tmp_path, capsys):
    (tmp_path / "empty.bin").touch()
    files = [tmp_path / "empty.bin", *sorted(skies.iterdir()), tmp_path / "absent.wav"]
    assert run(["replay", *map(str, files), "--duration", "6", "--out", str(tmp_path / "runs")]) == 3
    assert names_in(tmp_path / "runs") == ["false", "true"]
    said = capsys.readouterr()
    assert sorted(line.rpartition("/")[2] for line in said.err.splitlines()) == [
        "absent.wav: No such file or directory.",
        "empty.bin: it is empty.",
    ]
    *rows, tally, _ = said.out.splitlines()[-6:]
    assert [row.split()[:2] for row in rows] == [
        ["-", "bad"],
        ["false", "spoofing"],
        ["true", "authentic"],
        ["-", "bad"],
    ]
    assert tally == "2 bad input, 1 spoofing, 1 authentic."
    assert "unfinished" not in (tmp_path / "runs" / "false" / "report.html").read_text()

    source = open_recording(skies / "false.sigmf-data", RecordingOptions(duration_s=6))
    replay(source, tmp_path / "alone", report=False)
    alone, among = Run(tmp_path / "alone"), Run(tmp_path / "runs" / "false")
    assert (alone.summary, alone.events()) == (among.summary, among.events())
    assert_frame_equal(alone.observables(), among.observables(), check_exact=True)


@pytest.mark.parametrize(("names", "status"), [("true", 0), ("true absent", 2)])
def test_without_an_alarm_the_status_is_the_worst(names, status, skies, tmp_path):
    files = [str(skies / name) for name in names.split()]
    assert run(["replay", *files, "--workers", "1", "--no-report", "--out", str(tmp_path)]) == status
    assert names_in(tmp_path) == ["true"]


def test_ctrl_c_ends_the_running_one_in_good_order_and_begins_no_more(skies, tmp_path):
    command = [*COMMAND, "replay", skies / "false", skies / "true", "--workers=1", "--no-report"]
    # A shell's background job inherits an ignored SIGINT.
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, "--out", tmp_path], start_new_session=True, preexec_fn=heeding, **pipes
    ) as process:
        while not any(tmp_path.glob("*/*/false/summary.json")) and process.poll() is None:
            time.sleep(0.005)
        # The worker is held until the command has passed the request on, or it might finish first.
        workers = psutil.Process(process.pid).children()
        for worker in workers:
            worker.suspend()
        os.killpg(process.pid, signal.SIGINT)
        while any(tmp_path.glob("*/go-on")) and process.poll() is None:
            time.sleep(0.005)
        for worker in workers:
            worker.resume()
        said, complaints = process.communicate(timeout=120)
    summary = Run(tmp_path / "false").summary
    assert (summary.status, complaints, names_in(tmp_path)) == ("interrupted", "", ["false"])
    assert process.returncode == (3 if summary.verdict == "spoofing" else 4)
    assert "interrupted" in said
    assert "1 not begun" in said


def test_a_killed_worker_costs_no_recording(skies, tmp_path):
    command = [*COMMAND, "replay", skies / "false", skies / "true", "--workers=1", "--no-report"]
    with subprocess.Popen([*command, "--out", tmp_path], stdout=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.glob("*/*/false/summary.json")) and process.poll() is None:
            time.sleep(0.005)
        for child in psutil.Process(process.pid).children():
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()
        said = process.communicate(timeout=240)[0]
    assert (process.returncode, names_in(tmp_path)) == (3, ["false", "true"])
    assert "1 spoofing, 1 authentic." in said
    assert Run(tmp_path / "false").summary.duration_s == pytest.approx(20, abs=0.03)


def test_a_name_that_is_not_text_costs_no_verdict(skies, tmp_path):
    recording = tmp_path / os.fsdecode(b"h\xf6he.bin")
    recording.symlink_to(skies / "true.sigmf-data")
    told = open_recording(skies / "true").sample_format
    flags = [f"--format={told.datatype}", f"--rate={told.sample_rate_hz}", "--workers=1"]
    done = subprocess.run(
        [*COMMAND, "replay", recording, *flags, "--out", tmp_path / "runs"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"},
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"1 authentic." in done.stdout


def test_the_api_keeps_what_it_has_after_a_keyboard_interrupt(skies, tmp_path):
    def interrupt(replayed):
        raise KeyboardInterrupt

    recordings = [skies / "true", skies / "false"]
    first, second = replay_many(recordings, tmp_path, report=False, workers=1, on_replayed=interrupt)
    assert (first.summary.verdict, first.folder, first.error) == ("authentic", tmp_path / "true", None)
    assert (second.recording, second.summary, second.error) == (skies / "false", None, None)


@pytest.mark.parametrize(
    ("recordings", "keywords", "words"),
    [
        ("a.bin", {}, "a list"),
        ([], {}, "no recordings"),
        (["a", "-"], {}, "Standard input"),
        (["a"], {"out": "."}, "never overwritten"),
        (["a"], {"model": "absent"}, "not a model folder"),
        (["a"], {"position": "north"}, "--position"),
        (["a"], {"threads": 0}, "--threads"),
        (["a"], {"workers": 0}, "--workers"),
    ],
)
def test_what_would_spoil_every_run_is_refused_first(recordings, keywords, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").touch()
    with pytest.raises(InputError, match=words):
        replay_many(recordings, **{"out": "runs"} | keywords)
    assert [path for path in tmp_path.rglob("*") if path.name != "runs"] == [tmp_path / "mine"]
