"""Samples over the network, and the capture's buffer."""

import contextlib
import math
import struct
import threading
import time
from datetime import UTC, datetime

import numpy as np
import pytest
import zmq
from live_support import (
    RATE_HZ,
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
from pandas.testing import assert_frame_equal

from gnsswatch import InputError, RadioOptions, RecordingOptions, Run, open_live, play, replay
from gnsswatch.capture import live, rtl_tcp
from gnsswatch.capture.driver import Driver
from gnsswatch.cli.main import run as command


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    replay(jammed(), out := tmp_path_factory.mktemp("replayed"), report=False, threads=1)
    assert {"jamming", "clear"} <= {event.kind for event in Run(out).events()}
    return Run(out)


@contextlib.contextmanager
def zmq_publisher(messages):
    """It sends them once it has a subscriber."""

    def send():
        publisher.recv()
        for frames in messages:
            publisher.send_multipart(frames)

    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.linger, publisher.sndhwm, publisher.rcvtimeo = 0, 0, 100_000
        port = publisher.bind_to_random_port("tcp://127.0.0.1")
        (sender := threading.Thread(target=send)).start()
        yield f"zmq+tcp://127.0.0.1:{port}"
        sender.join()


def assert_same_run(run, replayed):
    assert run.events() == replayed.events()
    assert_frame_equal(run.observables(), replayed.observables())
    assert run.summary.verdict == replayed.summary.verdict


def test_rtl_tcp_gives_what_replay_gives(tmp_path, replayed):
    data, began = jammed_bytes(), datetime.now(UTC)
    odd_pieces = [data[first : first + 100_001] for first in range(0, len(data), 100_001)]
    with rtl_tcp_server([*odd_pieces, until_hung_up]) as (address, commands):
        source = open_live(address, RecordingOptions(duration_s=9.4), RadioOptions(gain_db=30, ppm=-3))
        run = watch_live(source, tmp_path)
    assert_same_run(run, replayed)
    assert dict(commands) == {1: 1_575_420_000, 2: RATE_HZ, 3: 1, 4: 300, 5: 2**32 - 3, 8: 0, 14: 0}
    assert all(abs((event.utc - began).total_seconds()) < 200 for event in run.events())


def test_zeromq_gives_what_replay_gives(tmp_path, replayed):
    data = jammed_bytes()
    with zmq_publisher([data[first : first + 8190]] for first in range(0, len(data), 8190)) as address:
        run = watch_live(open_live(address, RecordingOptions(preset="rtlsdr", duration_s=9.4)), tmp_path)
    assert_same_run(run, replayed)


def test_a_played_file_gives_what_replay_gives_and_not_early(tmp_path, replayed):
    (file := tmp_path / "sky.bin").write_bytes(jammed_bytes())
    assert_same_run(
        watch_live(open_live(file, RecordingOptions(preset="rtlsdr"), speed=math.inf), tmp_path / "run"),
        replayed,
    )
    began_s = time.monotonic()
    samples = sum(
        raw.size for raw in open_live(file, RecordingOptions(preset="rtlsdr", duration_s=0.5)).blocks()
    )
    assert samples == RATE_HZ
    assert time.monotonic() - began_s >= 0.5


def test_gnu_radio_keys_and_tags_are_taken_off_and_bad_messages_are_losses():
    samples = np.arange(1200, dtype=np.float32)

    def message(first, tags=b""):
        header = struct.pack("<HBQQ", 0x5FF0, 1, first, bool(tags))
        return [b"key", header + tags + samples[2 * first : 2 * first + 200].tobytes()]

    not_numbers = np.full(8, np.nan, np.float32).tobytes()
    messages = [
        message(0),
        message(100, b"a tag"),
        message(200),
        message(400),
        [b"odd"],
        [not_numbers],
        message(500),
    ]
    with zmq_publisher(messages) as address:
        source = open_live(address, RecordingOptions(rate_hz=2e6, duration_s=500 / 2e6))
        received = np.concatenate(list(source.blocks()))
    np.testing.assert_array_equal(received, np.delete(samples, np.s_[600:800]))
    assert (source.notices[0].t_s, source.notices[0].text) == (
        300 / 2e6,
        "overflow: the publisher dropped samples",
    )
    assert source.link().overflows == 3


def test_a_server_that_drops_in_an_alarm_and_returns_loses_no_event(tmp_path, replayed):
    sessions = [jammed_bytes(0, 5.5) + b"\x80"], [], [jammed_bytes(5.5), until_hung_up]
    notebook = Notebook()
    with rtl_tcp_server(*sessions) as (address, commands):
        run = watch_live(open_live(address, RecordingOptions(duration_s=9.4)), tmp_path, notebook)
    of_the_link = told(run, "was lost") + told(run, "samples are arriving")
    assert [(event.t_s, event.kind) for event in of_the_link] == [(5.5, "receiver")] * 2
    assert [event for event in run.events() if event not in of_the_link] == replayed.events()
    assert notebook.events == run.events()
    assert commands == commands[:7] * 3
    assert notebook.healths[-1].reconnections == 1


def test_a_stall_is_told_at_once_and_a_dead_connection_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "STALL_S", 0.5)
    monkeypatch.setattr(rtl_tcp, "GIVE_UP_S", 1.5)
    notebook = Notebook()

    def until_seen_stalled(_):
        wait_until(lambda: (tmp_path / "summary.json").exists() and told(Run(tmp_path), "stalled"))
        wait_until(lambda: any(health.t_s == 3 and not health.connected for health in notebook.healths))

    sessions = [jammed_bytes(0, 3), until_seen_stalled, until_hung_up], [jammed_bytes(3), until_hung_up]
    with rtl_tcp_server(*sessions) as (address, _):
        run = watch_live(open_live(address, RecordingOptions(duration_s=9.4)), tmp_path, notebook)
    assert told(run, "sent nothing")[0].t_s == 3
    assert 3 in [event.t_s for event in told(run, "stalled")]
    assert {health.state for health in notebook.healths if health.t_s == 3 and not health.connected} == {
        "undecided"
    }
    assert (run.summary.duration_s, alarms(run.events())[0].kind) == (9.4, "jamming")


class Burst(Driver):
    """Three seconds at once, and one more when told."""

    name = "burst"

    def __init__(self):
        self.sample_format, self.has_sent, self.go_on = (
            jammed().sample_format,
            threading.Event(),
            threading.Event(),
        )

    def stream(self, sink):
        for tenth in range(35):
            if tenth == 30:
                self.has_sent.set()
                self.go_on.wait(100)
            sink.deliver(np.full(RATE_HZ // 5, tenth, np.uint8))


def test_capture_never_waits_for_its_reader_and_an_overflow_has_its_time(monkeypatch):
    monkeypatch.setattr(live, "BUFFER_S", 1.0)
    source, tenths = live.LiveSource(driver := Burst()), []
    for raw in source.blocks():
        assert driver.has_sent.wait(100)
        tenths += raw[:: RATE_HZ // 5].tolist()
        if not source.link().lag_s:
            driver.go_on.set()
    kept = len(tenths) - 5
    assert tenths == [*range(kept), *range(30, 35)]
    assert 10 <= kept <= 12
    (notice,) = source.notices
    assert notice.t_s == pytest.approx(kept / 10)
    assert notice.text.startswith(f"overflow: {3 - kept / 10:.2f} s")


def test_time_without_samples_counts_as_not_judged(tmp_path, monkeypatch):
    skipped_s = []
    monkeypatch.setattr(live, "steady_s", lambda: time.monotonic() + sum(skipped_s))
    notebook = Notebook()

    def sleep_a_minute(_):
        wait_until(lambda: notebook.blocks)
        skipped_s.append(60)

    with rtl_tcp_server([jammed_bytes(0, 3), sleep_a_minute, jammed_bytes(3, 3.8), until_hung_up]) as (
        address,
        _,
    ):
        run = watch_live(open_live(address, RecordingOptions(duration_s=3.8)), tmp_path, notebook)
    assert run.summary.verdict == "undecided"
    assert "No samples came for" in run.summary.message


def test_a_source_is_read_once():
    source = play(jammed(), math.inf)
    next(source.blocks())
    with pytest.raises(InputError, match="Open it again"):
        next(source.blocks())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("rtl_tcp://127.0.0.1:{port}", "refused"),
        ("rtl_tcp://127.0.0.1:port", "rtl_tcp://HOST:PORT"),
        ("rtl_tcp://127.0.0.1:{port} --rate 4M", "3.2 Msps"),
        ("rtl_tcp://127.0.0.1:{port} --format ci8", "gives cu8"),
        ("rtl_tcp://127.0.0.1:{port} --gain auto", "always fixed"),
        ("rtl_tcp://127.0.0.1:{port} --gain 400", "0 to 50 dB"),
        ("rtl_tcp://127.0.0.1:{port} --ppm nan", "--ppm"),
        ("rtl_tcp://127.0.0.1:{port} --start 3", "for files"),
        ("rtl_tcp://127.0.0.1:{port} --quota lots", "not a size"),
        ("rtl_tcp://127.0.0.1:{port} --publish 70000", "not an endpoint"),
        ("rtl_tcp://127.0.0.1:{port} --publish {port} --share-iq {port}", "already in use"),
        ("zmq+tcp://127.0.0.1:{port}", "Give --rate"),
        ("zmq+tcp://127.0.0.1:{port} --rate 4M --bias", "for radios"),
        ("rtlsdr:first", "has to be a number"),
        ("udp://127.0.0.1:{port}", "nor one of"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, arguments, words):
    assert (
        command(["monitor", *arguments.format(port=free_port()).split(), "--out", str(tmp_path / "run")]) == 2
    )
    error = capsys.readouterr().err
    assert (words in error, error.count("\n")) == (True, 1), error
    assert not (tmp_path / "run").exists()
