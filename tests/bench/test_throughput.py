import json
import math
import shutil

import pytest

from gnsswatch.bench.pocket_sdr import at_fastest_pace, run_pocket_trk
from gnsswatch.bench.processes import pinned, run_timed
from gnsswatch.bench.receiver_run import ReceiverRun
from gnsswatch.bench.scenario import Site
from gnsswatch.cli.main import run
from gnsswatch.core.cores import pinnable_cores
from gnsswatch.core.samples import Datatype

TRUTH = Site().position


def stand_in(folder, times_s, satellites=10, lat_deg=TRUTH.lat_deg):
    """Logs these fixes as `pocket_trk` would."""
    rest = f"2024,9,10,12,0,57.000,{lat_deg},{TRUTH.lon_deg},38.753,5,{satellites},2.5,2.2,6.2,0.000000010"
    log = "".join(f"$POS,{t_s:.3f},{rest}\r\n" for t_s in times_s)
    path = folder / "pocket_trk"
    path.write_text(f"#!/bin/sh\necho pocket_trk ver.0.17\nprintf '{log}' > run.log\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("fixes", "shortfall"),
    [
        ({"times_s": range(50, 100, 3)}, ""),
        ({"times_s": []}, "no fix"),
        ({"times_s": range(50, 80, 3)}, "lost it"),
        ({"times_s": [50, 53, 95, 98]}, "lost it"),
        ({"times_s": range(80, 100, 3)}, "no fix"),
        ({"times_s": range(50, 100, 3), "satellites": 8}, "on 8 satellites"),
        ({"times_s": range(50, 100, 3), "lat_deg": TRUTH.lat_deg + 0.001}, "112 m off"),
    ],
    ids=str,
)
def test_pocket_sdr_counts_only_with_a_good_fix_that_lasts(tmp_path, fixes, shortfall):
    with (samples := tmp_path / "samples").open("wb") as stream:
        stream.truncate(100 * 2 * 2_000_000)
    done = run_pocket_trk(stand_in(tmp_path, **fixes), samples, 2e6, [1], Datatype.CI8, 8)
    assert done.name == "PocketSDR 0.17"
    found = done.shortfall(TRUTH, 10)
    assert shortfall in found if shortfall else found is None


@pytest.mark.parametrize(("limit", "pace"), [(math.inf, 96), (30, 24), (20, 16), (0, 0.5)])
def test_the_fastest_good_pace_is_found(limit, pace):
    def run_at(tried):
        return ReceiverRun.from_fixes("peer", None, [], tried)

    assert at_fastest_pace(run_at, lambda done: done.pace <= limit).pace == pace


@pytest.mark.skipif(not pinnable_cores(), reason="this system cannot pin a process")
def test_pinning_reaches_the_program_and_ends(tmp_path):
    before = pinnable_cores()
    with pinned(1):
        assert run_timed(["env", "-u", "OMP_NUM_THREADS", "nproc"], tmp_path).last_words == "1"
    assert pinnable_cores() == before


def test_pocket_sdr_fixes_on_unsigned_samples_made_signed(tmp_path, monkeypatch, capsys):
    if not (program := shutil.which("pocket_trk")):
        pytest.skip("pocket_trk is not on PATH")
    monkeypatch.setenv("PATH", "")
    flags = f"--duration 60 --rate 2.048M --format cu8 --scaling-runs 0 --json {tmp_path / 'out.json'}"
    assert run(["bench", "throughput", *flags.split(), "--pocket-trk", program]) == 0
    assert "cannot read cu8" in capsys.readouterr().out
    result = json.loads((tmp_path / "out.json").read_text())
    assert [timing["format"] for timing in result["programs"]] == ["cu8", "ci8"]
    assert result["cpu_ratio"] is None
    assert result["pocket_sdr_cpu_ratio"] > 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--format cf32_le", "Use one of ci8, cu8, ci16_le"),
        ("--format ri8", "Use one of ci8, cu8, ci16_le"),
        ("--rate 1M", "outside the supported"),
        ("--pocket-trk nowhere", "--pocket-trk nowhere: there is no such program"),
        ("--no-peers --gnss-sdr sh", "leaves no room"),
    ],
)
def test_bad_flags_are_refused(flags, words, capsys):
    assert run(["bench", "throughput", *flags.split()]) == 2
    assert words in capsys.readouterr().err
