"""Subscribers and observers, and a process that is stopped, killed or refused every write."""

import contextlib
import json
import math
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import zmq
from live_support import (
    Notebook,
    alarms,
    free_port,
    jammed,
    jammed_bytes,
    rtl_tcp_server,
    told,
    until_hung_up,
    wait_until,
    watch_live,
)
from support import COMMAND, Watched

from gnsswatch import Observer, RecordingOptions, Run, open_live, open_recording, play, write_report
from gnsswatch.bench.live_latency import measure_live
from gnsswatch.monitor import observer, publishing


@contextlib.contextmanager
def subscriber(endpoint, *topics, queue=0):
    """Yields the socket, and a step for `rtl_tcp_server` that waits until it is connected."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.rcvhwm, socket.rcvtimeo = 0, queue, 100_000
        for topic in topics:
            socket.subscribe(topic)
        with socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as handshakes:
            socket.connect(endpoint)
            yield socket, lambda _: (handshakes.poll(100_000), threading.Event().wait(0.3))


def messages(socket):
    while socket.poll(200):
        topic, body = socket.recv_multipart()
        yield topic.decode(), json.loads(body)


def test_subscribers_get_every_epoch_and_event_and_the_samples(tmp_path):
    port, iq_endpoint = free_port(), f"tcp://127.0.0.1:{free_port()}"
    with (
        subscriber(f"tcp://127.0.0.1:{port}", b"") as (verdicts, joined),
        subscriber(iq_endpoint, b"") as (iq, iq_joined),
        rtl_tcp_server([joined, iq_joined, jammed_bytes(0, 5), until_hung_up]) as (address, _),
    ):
        source = open_live(address, RecordingOptions(duration_s=5))
        run = watch_live(source, tmp_path, publish=str(port), share_iq=iq_endpoint)
        heard = list(messages(verdicts))
        shared = np.frombuffer(b"".join(iter(lambda: iq.poll(200) and iq.recv(), 0)), np.float32)
    assert np.array_equal(shared, jammed().raw[: 10 * 2_048_000] - 127.5)
    assert all((body.pop("format_version"), body.pop("type")) == (1, topic) for topic, body in heard)
    epochs, events = ([body for topic, body in heard if topic == name] for name in ("epoch", "event"))
    assert [epoch["sequence"] for epoch in epochs] == list(range(250))
    assert [epoch["state"] for epoch in epochs] == run.receiver().state.tolist()
    assert [row["CN0"] for epoch in epochs for row in epoch["channels"]] == run.observables().CN0.tolist()
    lines = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert events == [{"sequence": number, **line} for number, line in enumerate(lines)] != []
    assert heard[-1][1]["summary"]["verdict"] == run.summary.verdict


def test_a_stalled_subscriber_costs_the_run_and_the_others_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(publishing, "_QUEUED_MESSAGES", 10)
    endpoint = f"ipc://{tmp_path}/s"
    with (
        subscriber(endpoint, b"", queue=1) as (stalled, stalled_joined),
        subscriber(endpoint, b"event") as (attentive, joined),
        rtl_tcp_server([stalled_joined, joined, jammed_bytes(), until_hung_up]) as (address, _),
    ):
        run = watch_live(
            open_live(address, RecordingOptions(duration_s=9.4)), tmp_path / "run", publish=endpoint
        )
        assert 0 < len(list(messages(stalled))) < 400
        assert [body["evidence"] for _, body in messages(attentive)] == [
            event.evidence for event in run.events()
        ]
    assert run.events() == Watched(jammed()).events


def test_observers_that_hang_or_raise_hold_nothing_up_and_a_slow_one_misses_no_event(tmp_path, monkeypatch):
    monkeypatch.setattr(observer, "MAX_WAITING_BLOCKS", 5)

    class Broken(Observer):
        def on_block(self, block):
            raise ZeroDivisionError

    slow = Notebook()
    slow.on_start = lambda _: wait_until(
        lambda: (tmp_path / "summary.json").exists() and Run(tmp_path).summary.status == "complete"
    )
    run = watch_live(play(jammed(), math.inf), tmp_path, slow, Broken())
    assert (slow.events, len(slow.blocks) <= 5) == (run.events(), True)
    assert len(told(run, "the view Broken has stopped: ZeroDivisionError")) == 1


@contextlib.contextmanager
def monitoring(out, *steps):
    """Yields the process and its subscriber. A server sends it the steps, and then nothing."""
    port = free_port()
    with (
        subscriber(f"tcp://127.0.0.1:{port}", b"") as (verdicts, joined),
        rtl_tcp_server([joined, *steps, until_hung_up]) as (address, _),
    ):
        arguments = [*COMMAND, "monitor", address, "--publish", str(port), "--out", out]
        with subprocess.Popen(
            arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process, verdicts
            finally:
                process.kill()


def events_until(verdicts, t_s):
    """The evidence of each event that is published before this epoch."""
    evidence = []
    while (body := json.loads(verdicts.recv_multipart()[1]))["type"] != "epoch" or body["t_s"] < t_s:
        evidence += [body["evidence"]] if body["type"] == "event" else []
    return evidence


def test_sigterm_ends_a_run_in_good_order(tmp_path):
    with monitoring(tmp_path, jammed_bytes(0, 6)) as (process, verdicts):
        heard = events_until(verdicts, 6)
        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=100)[1], process.returncode) == ("", 3)
    run = Run(tmp_path)
    assert (run.summary.status, len(run.receiver())) == ("interrupted", 300)
    assert [event.evidence for event in run.events()][: len(heard)] == heard != []
    assert open_recording(next(tmp_path.glob("clips/*-meta"))).duration_s == 6
    assert sorted(path.name for path in tmp_path.iterdir())[0] == "clips"
    assert (tmp_path / "report.html").exists()


def test_sigterm_ends_a_run_on_a_silent_pipe(tmp_path):
    arguments = [*COMMAND, "monitor", "-", "--preset", "rtlsdr", "--no-report", "--out", tmp_path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(jammed_bytes(0, 3))
        process.stdin.flush()
        wait_until(lambda: (tmp_path / "summary.json").exists() and told(Run(tmp_path), "stalled"))
        process.terminate()
        assert process.wait(100) == 0
    assert Run(tmp_path).summary.duration_s == 3


def test_sigkill_leaves_a_folder_that_opens_with_every_event(tmp_path):
    with monitoring(tmp_path, jammed_bytes()) as (process, verdicts):
        heard = events_until(verdicts, 9.4)
        wait_until(lambda: len(list(tmp_path.glob("receiver.parquet/part*"))) == 2)
        process.kill()
    run = Run(tmp_path)
    assert [event.evidence for event in run.events()][: len(heard)] == heard != []
    assert (run.summary.status, run.observables().t_s.max()) == ("running", 8)
    assert "was killed" in write_report(tmp_path).read_text()
    assert Watched(open_recording(next(tmp_path.glob("clips/*-meta")))).alarms == alarms(run.events())[:1]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_an_alarm_while_no_write_succeeds_is_published_and_later_stored(tmp_path):
    is_full, has_room = threading.Event(), threading.Event()
    steps = (
        jammed_bytes(0, 3),
        lambda _: is_full.wait(100),
        jammed_bytes(3, 6),
        lambda _: has_room.wait(100),
        jammed_bytes(6),
    )
    with monitoring(tmp_path, *steps) as (process, verdicts):
        heard = events_until(verdicts, 3)
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        is_full.set()
        heard += events_until(verdicts, 6)
        assert not alarms(Run(tmp_path).events())
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        has_room.set()
        heard += events_until(verdicts, 9.4)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=100)[1], process.returncode) == (
            f"{tmp_path}: File too large.\n",
            1,
        )
    run = Run(tmp_path)
    assert [event.evidence for event in run.events()][: len(heard)] == heard
    assert (run.summary.status, bool(alarms(run.events())), len(run.receiver())) == ("failed", True, 470)
    assert told(run, "storing events has resumed")


COMPILED_LATE = """
import gc, numba, gnsswatch
from gnsswatch.monitor.pipeline import load_model
from gnsswatch.monitor.warm_up import warm_up
from support import scenario

def compiled():
    kernels = [one for one in gc.get_objects() if isinstance(one, numba.core.registry.CPUDispatcher)]
    return {(one.__module__, one.__name__, len(one.signatures)) for one in kernels if one.signatures}

attack, gaps = {"start_s": 30, "advantage_db": 6, "delay_us": 50}, [{"at_s": 33, "samples": 999}]
source = gnsswatch.Simulator(scenario(35, front_end={"format": "cu8"}, attack=attack, gaps=gaps))
next(source.blocks())
warm_up(source.sample_format, load_model(None), 1)
before = compiled()
assert any(block.events for block in list(gnsswatch.watch(source)))
print(len(before) > 10, sorted(compiled() - before))
"""


def test_no_kernel_is_left_to_compile_once_capture_starts():
    done = subprocess.run(
        [sys.executable, "-c", COMPILED_LATE],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
        check=False,
    )
    assert done.stdout == "True []\n", done.stderr


def test_the_latency_benchmark_times_every_epoch_after_start_up():
    result = measure_live(3, 2.048e6)
    assert result.epochs == 50
    assert 20 <= result.median_ms <= result.p99_ms <= result.worst_ms
