import json

import numpy as np
import pytest

from gnsswatch.bench.epoch_latency import Setting, Spell
from gnsswatch.bench.latency import Latency
from gnsswatch.bench.latency_report import answer
from gnsswatch.cli.main import run
from gnsswatch.core.stopwatch import Stage

QUICK = ["bench", "latency", "--duration", "4", "--rate", "2.048M", "--stages-only"]


def spell_of(total_ms):
    return Spell.of(np.outer(total_ms, np.full(len(Stage), 1e-3 / len(Stage))))


def test_every_stage_is_timed_and_two_machines_are_compared(tmp_path, capsys):
    own, other, plot = tmp_path / "own.json", tmp_path / "<other>.json", tmp_path / "plot.html"
    assert run([*QUICK, "--channels", "12", "--json", str(own)]) == 0
    result = json.loads(own.read_text())
    (setting,) = result["settings"]
    assert (setting["channels"], setting["clean"]["epochs"], setting["attacked"]["epochs"]) == (12, 100, 400)
    stages = ["unpack", "correlate", "search", "navigation", "residuals", "model", "alarm", "total"]
    assert list(setting["clean"]["stages"]) == stages
    assert all(spread["max_ms"] > 0 for spread in setting["clean"]["stages"].values())
    assert "numba" in result["machine"]["versions"]

    setting["clean"]["stages"]["model"]["p50_ms"] = 123.45
    other.write_text(json.dumps(result))
    capsys.readouterr()
    assert run(["bench", "latency", "--compare", str(own), "--compare", str(other), "--plot", str(plot)]) == 0
    model = next(line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("model"))
    assert (len(model), model[5]) == (9, "123.45")
    assert "123.45" in plot.read_text()
    assert "<other>" not in plot.read_text()


def test_a_spell_counts_its_late_epochs_and_its_load():
    spell = spell_of([1] * 98 + [21, 81])
    assert (spell.missed_deadlines, spell.load) == (2, 0.1)
    assert (spell.stages["total"].p50_ms, spell.stages["total"].max_ms) == (1, 81)


@pytest.mark.parametrize(
    ("attacked_ms", "words"),
    [
        ((2, 3, 4, 5), "sustains 4 Msps with 12 channels, the most that was tried"),
        ((2, 3, 15, 17), "sustains 4 Msps with 8 channels. It is 5% busy under a clean sky, and 75%"),
        ((17, 18, 19, 30), "does not sustain 2 Msps with 8 channels"),
    ],
)
def test_the_answer_heeds_the_load_under_attack(attacked_ms, words):
    tried = [(rate_hz, channels) for rate_hz in (2e6, 4e6) for channels in (8, 12)]
    settings = [
        Setting(sample_rate_hz=hz, channels=n, opening_ms=1, clean=spell_of([1]), attacked=spell_of([ms]))
        for (hz, n), ms in zip(tried, attacked_ms, strict=True)
    ]
    assert words in answer(Latency(duration_s=4, sample_rate_hz=2e6, settings=settings))


def test_a_result_with_only_the_live_figures_can_be_compared(tmp_path, capsys):
    live = {"epochs": 2900, "median_ms": 29.0, "p99_ms": 35.0, "worst_ms": 54.0, "alarm_ms": None}
    (path := tmp_path / "a.json").write_text(
        json.dumps({"format_version": 1, "duration_s": 60, "sample_rate_hz": 2.048e6, **live})
    )
    assert run(["bench", "latency", "--compare", str(path), "--compare", str(path)]) == 0
    assert "p99 35 ms" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--channels", "30"], "never has so many"), (["--compare", "absent.json"], "absent.json")],
)
def test_refusals(flags, words, capsys):
    assert run([*QUICK, *flags]) == 2
    assert words in capsys.readouterr().err
