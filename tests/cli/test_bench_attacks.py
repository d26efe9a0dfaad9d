import functools
import json
import os
import signal
import subprocess
import time

import pytest
from support import COMMAND

from gnsswatch.bench.cases import BUILT_IN, simulated_cases
from gnsswatch.bench.random_scenarios import ATTACK_FAMILIES, BENIGN_FAMILIES
from gnsswatch.cli.main import run

SLICE = [
    *("bench", "attacks", "--families", "ds2,meaconing,tone-jamming,open-sky", "--runs", "1"),
    *("--benign-hours", "0.01", "--seed", "90000", "--workers", "1"),
]


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*")}


def test_a_seeded_slice_is_interrupted_resumed_and_scored(tmp_path, capsys):
    out = tmp_path / "bench"
    command = [*SLICE, "--out", str(out)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job inherits an ignored SIGINT.
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*COMMAND, *command], start_new_session=True, preexec_fn=heeding, **pipes
    ) as process:
        while not stamps(out) and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        (last_words,) = process.communicate(timeout=60)[1].splitlines()
    assert (process.returncode, last_words.endswith("The same command resumes.")) == (130, True)
    before = stamps(out)
    assert 0 < len(before) < 4
    (out / "runs" / "open-sky-90000.json").write_text('{"format_ver')

    assert run([*command, "--json", str(tmp_path / "r.json")]) == 0
    assert f"4 runs, of which {len(before)} are already" in capsys.readouterr().out
    assert before.items() < stamps(out).items()
    assert (out / "results.json").read_bytes() == (tmp_path / "r.json").read_bytes()
    assert "The data is simulated" in (out / "report.html").read_text()
    results = json.loads((tmp_path / "r.json").read_text())
    total = results["detector"]["total"]
    assert [total[name]["count"] for name in ("caught", "told_apart", "held")] == [3, 3, 3]
    assert [total["within_limit"][name]["count"] for name in ("unaligned", "jamming")] == [1, 1]
    assert total["false_alarms"]["count"] == total["lead_in_false_alarms"]["count"] == 0
    assert results["epochs_by_family"]["open-sky"]["accuracy"] > 0.98
    assert len(results["baselines"]) == 6

    after = stamps(out)
    assert run([*command, "--runs", "0"]) == 0
    assert stamps(out) == after
    assert run([*command, "--seed", "90001"]) == 2
    assert "first seed 90000, not 90001" in capsys.readouterr().err
    setup = json.loads((out / "setup.json").read_text())
    for name in ("model", "code"):
        (out / "setup.json").write_text(json.dumps(setup | {name: "older"}))
        assert run(command) == 2
        assert f"{name} older, not" in capsys.readouterr().err


def test_a_larger_bench_holds_the_smaller_one_and_the_hours_asked_for():
    small, large = (simulated_cases(BUILT_IN, [], runs, runs / 4, 90_000) for runs in (1, 2))
    assert set(small) < set(large)
    assert sum(case.family in ATTACK_FAMILIES for case in large) == 2 * len(ATTACK_FAMILIES)
    assert 1800 <= sum(case.scenario().duration_s for case in large if case.family in BENIGN_FAMILIES) < 2700
    assert [case.key for case in simulated_cases(BUILT_IN, ["ds3"], 2, None, 5)] == ["ds3-5", "ds3-6"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--families", "meconing"], "Is it meaconing?"),
        (["--runs", "0", "--benign-hours", "0"], "nothing to run"),
        (["--benign-hours", "nan"], "--benign-hours"),
        (["--manifest", "m.csv", "--runs", "2"], "--runs is for simulated runs"),
        (["--manifest", "m.csv"], "No such file"),
        (["--generator", "gps-sdr-sim", "--gps-sdr-sim", "./absent"], "absent"),
        (["--generator", "built-in", "--gps-sdr-sim", "./absent"], "does not go with"),
        (["--model", "nowhere"], "not a model folder"),
        (["--json", "mine.txt"], "never overwritten"),
        (["--out", "."], "never overwritten"),
        (["--out", "new", "--json", "new/setup.json"], "--json"),
    ],
)
def test_bad_flags_get_one_line_and_leave_nothing(flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("mine")
    assert run(["bench", "attacks", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
