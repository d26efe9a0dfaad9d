import contextlib
import itertools
import operator
import os
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from cluster_support import Cluster, wait_until
from pandas.testing import assert_frame_equal
from support import scenario
from table_support import campaign, saved

from gnsswatch import InputError, Run, ToolError, __version__
from gnsswatch.bench import dataset
from gnsswatch.bench.sigmf_writer import write_sigmf
from gnsswatch.cli.main import run
from gnsswatch.jobs.parallel import run_jobs
from gnsswatch.store.digests import PACKAGE
from gnsswatch.training.swarm import tune_xgboost


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    started.staff(2)
    return started


def impatient():
    return dask.config.set({"distributed.comm.timeouts.connect": "1s"})


def command(*arguments):
    return run([*map(str, arguments)])


def test_jobs_reach_both_workers_and_an_error_comes_through(cluster):
    pids = run_jobs(operator.call, itertools.repeat(os.getpid, 50), scheduler=cluster.address)
    assert {pid for _, pid in pids} == {worker.pid for worker in cluster.workers}
    with pytest.raises(ValueError, match="seven"):
        list(run_jobs(int, ["7", "seven"], scheduler=cluster.address))


def test_the_attack_bench_scores_as_it_does_here(cluster, tmp_path):
    flags = "bench", "attacks", "--families", "meaconing", "--runs", 2, "--seed", 90_000
    assert command(*flags, "--json", tmp_path / "here.json", "--workers", 1) == 0
    assert command(*flags, "--json", tmp_path / "there.json", "--scheduler", cluster.address) == 0
    assert (tmp_path / "here.json").read_bytes() == (tmp_path / "there.json").read_bytes()


def test_the_dataset_is_the_one_made_here(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_MIN_ROUNDS", 1)
    monkeypatch.setattr(dataset, "PAPER_CLASS_COUNTS", (0, 3, 1, 0))  # two short runs are enough for that
    flags = "bench", "dataset", "--rows", 2000, "--seed", 90_000
    assert command(*flags, "--out", tmp_path / "here.csv", "--workers", 1) == 0
    assert command(*flags, "--out", tmp_path / "there.csv", "--scheduler", cluster.address) == 0
    assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()


def test_a_worker_killed_in_mid_search_changes_nothing(cluster):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(900, 4))
    rows = features, (features.sum(1) + rng.normal(size=900) > 0).astype(int), np.arange(900) // 30
    settings = {"particles": 4, "iterations": 3, "folds": 3, "hurry": True}

    def kill(trial):
        if (trial.iteration, trial.particle) == (2, 0):
            cluster.kill(cluster.workers[0])

    there = tune_xgboost(*rows, **settings, scheduler=cluster.address, on_trial=kill)
    assert len(cluster.workers) == 1
    assert there == tune_xgboost(*rows, **settings, workers=1)


def test_a_worker_killed_in_mid_replay_changes_nothing(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sigmf(scenario(12, attack={"start_s": 4, "delay_us": 180}), Path("false"), lambda done_s: None)
    write_sigmf(scenario(4), Path("true"), lambda done_s: None)

    def reader_of_a_begun_run():
        if any(tmp_path.glob("there/unfinished-*/*/false/summary.json")):
            for worker in cluster.workers:
                if any("false.sigmf" in file.path for file in psutil.Process(worker.pid).open_files()):
                    return worker
        return None

    flags = "replay", "false", "true", "--no-report"
    assert command(*flags, "--out", "here", "--workers", 1) == 3
    with ThreadPoolExecutor() as aside:
        killing = aside.submit(lambda: cluster.kill(wait_until(reader_of_a_begun_run)))
        assert command(*flags, "--out", "there", "--scheduler", cluster.address) == 3
    killing.result()
    assert sorted(path.name for path in Path("there").iterdir()) == ["false", "true"]
    for name in ("false", "true"):
        here, there = Run(Path("here", name)), Run(Path("there", name))
        assert (here.summary, here.events()) == (there.summary, there.events())
        assert_frame_equal(here.observables(), there.observables(), check_exact=True)
        assert_frame_equal(here.receiver(), there.receiver(), check_exact=True)


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc")
def test_a_worker_that_cannot_see_a_recording_is_named(started, tmp_path, monkeypatch, capsys):
    started.staff(1)
    monkeypatch.chdir(tmp_path)
    Path("sky.bin").write_bytes(b"samples")
    only_here = "/proc/self/cwd/sky.bin"  # each process has its own
    assert command("replay", only_here, "--out", "runs", "--scheduler", started.address) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Worker tcp://127.0.0.1:")
    assert f"cannot see {only_here}" in line
    assert not any(Path("runs").iterdir())


def test_a_worker_with_another_gnsswatch_is_refused_even_if_it_joins_late(started, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "gnsswatch")
    (tmp_path / "gnsswatch" / "core" / "version.py").write_text('__version__ = "0.0.1"')
    started.staff(1)
    results = run_jobs(time.sleep, itertools.repeat(0.05, 2000), scheduler=started.address)
    next(results)
    started.add_worker(first_on_path=tmp_path)
    try:
        with pytest.raises(InputError, match=f"has gnsswatch 0.0.1 .* this is {__version__}"):
            list(results)
        with pytest.raises(InputError, match=r"has gnsswatch 0\.0\.1"):
            list(run_jobs(abs, [], scheduler=started.address))
    finally:
        started.staff(1)


def test_a_worker_without_gnsswatch_is_refused(started, tmp_path):
    (tmp_path / "gnsswatch.py").touch()
    started.staff(0)
    started.add_worker(first_on_path=tmp_path)
    try:
        with pytest.raises(InputError, match=f"lacks gnsswatch {__version__}"):
            list(run_jobs(abs, [1], scheduler=started.address))
    finally:
        started.staff(0)


def test_without_workers_each_command_says_so(started, tmp_path, capsys):
    started.staff(0)
    table = saved(campaign(0), tmp_path / "table.csv")
    for words in (
        ["bench", "attacks", "--families", "ds2"],
        ["bench", "dataset", "--out", tmp_path / "new.csv"],
        ["train", table, "--method", "pir-pso-xgboost", "--no-baselines", "--out", tmp_path / "model"],
    ):
        with impatient():
            assert command(*words, "--scheduler", started.address) == 1
        assert "has had no workers for 1 s" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(("lost", "words"), [("worker", "no workers"), ("scheduler", "stopped answering")])
def test_a_cluster_that_dies_ends_the_wait(lost, words, tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        cluster.staff(1)
        with impatient():
            results = run_jobs(time.sleep, [0, 600], scheduler=cluster.address)
            next(results)
            (cluster.workers[0] if lost == "worker" else cluster.scheduler).kill()
            with pytest.raises(ToolError, match=words):
                next(results)


def test_a_scheduler_that_does_not_answer():
    with socket.socket() as closed, impatient():
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="No Dask scheduler answers"):
            list(run_jobs(abs, [1], scheduler=f"127.0.0.1:{closed.getsockname()[1]}"))


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:70000", "zmq://127.0.0.1:1"])
def test_what_is_no_address(address):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        list(run_jobs(abs, [1], scheduler=address))


def test_without_dask_the_extra_is_named(started, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install '\.\[cluster\]'"):
        list(run_jobs(abs, [1], scheduler=started.address))
