"""Helpers for the tests of `monitor`."""

import contextlib
import functools
import socket
import struct
import threading
import time

from support import ArraySource, scenario, simulate

from gnsswatch import MonitorOptions, Observer, Run, monitor_live

RATE_HZ = 2_048_000
BYTES_PER_S = 2 * RATE_HZ
RTL_SDR = {"format": "cu8"}
PATIENCE_S = 120


@functools.cache
def jammed():
    """Jamming from 4 s to 6.5 s. It is shorter than the capture's buffer, so it can be sent at once."""
    described = scenario(9.4, front_end=RTL_SDR, jammer={"start_s": 4, "end_s": 6.5, "over_noise_db": 12})
    return ArraySource(simulate(described), described.front_end.sample_format)


def jammed_bytes(first_s=0.0, last_s=9.4):
    return jammed().raw[round(first_s * RATE_HZ) * 2 : round(last_s * RATE_HZ) * 2].tobytes()


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def watch_live(source, out, *observers, position=None, **options):
    """Returns the run. It is stopped if it takes too long."""
    deadline_s = time.monotonic() + PATIENCE_S
    monitor_live(
        source,
        out,
        MonitorOptions(report=False, **options),
        position=position,
        observers=observers,
        threads=1,
        should_stop=lambda: time.monotonic() > deadline_s,
    )
    return Run(out)


def told(run, words):
    return [event for event in run.events() if words in event.evidence]


def alarms(events):
    return [event for event in events if event.kind in ("spoofing", "jamming")]


class Notebook(Observer):
    def __init__(self):
        self.events, self.healths, self.blocks = [], [], []
        self.on_event, self.on_health, self.on_block = (
            self.events.append,
            self.healths.append,
            self.blocks.append,
        )


@contextlib.contextmanager
def rtl_tcp_server(*sessions):
    """Yields its address and the commands that it gets. A session is bytes to send and functions to call."""
    commands = []

    def serve(session):
        with listener.accept()[0] as client:
            client.sendall(b"RTL0" + struct.pack(">II", 5, 29))
            commands.extend(struct.iter_unpack(">BI", client.recv(35, socket.MSG_WAITALL)))
            for step in (bytes(BYTES_PER_S // 2), *session):  # first, what comes while the tuner settles
                client.sendall(step) if isinstance(step, bytes) else step(client)

    def serve_all():
        for session in sessions:
            with contextlib.suppress(OSError):
                serve(session)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_all, daemon=True).start()
        yield f"rtl_tcp://127.0.0.1:{listener.getsockname()[1]}", commands


def until_hung_up(client):
    while client.recv(100):
        pass
