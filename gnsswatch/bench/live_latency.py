"""The time from a sample to its published verdict, through a whole `monitor` process."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import zmq

from gnsswatch.bench.scenario import Attack, FrontEnd, Scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCH_S, EPOCHS_PER_S
from gnsswatch.core.errors import ToolError
from gnsswatch.detector.verdict import START_UP_S

TARGET_MS = 100.0

_TRANSFER_S = 0.016  # as an RTL-SDR delivers them
_PATIENCE_S = 300.0


@dataclass(frozen=True, kw_only=True)
class LiveLatency:
    """From the instant of an epoch's first sample, so 20 ms is the least. Start-up is left out."""

    epochs: int
    median_ms: float
    p99_ms: float
    worst_ms: float
    alarm_ms: float | None
    """Of the first epoch that was published as spoofing."""


def measure_live(duration_s: float, rate_hz: float) -> LiveLatency:
    """An attack begins two thirds of the way, so the searches and the clip that it sets off count too."""
    attack = Attack(start_s=duration_s * 2 / 3, advantage_db=5, push_mps=15)
    scenario = Scenario(duration_s=duration_s, front_end=FrontEnd(sample_rate_hz=rate_hz), attack=attack)
    with tempfile.TemporaryDirectory(prefix="gnsswatch-") as name, zmq.Context() as context:
        folder = Path(name)
        raw = np.concatenate(list(Simulator(scenario).blocks()))
        with context.socket(zmq.XPUB) as radio, context.socket(zmq.SUB) as verdicts:
            radio.linger = verdicts.linger = 0
            port = radio.bind_to_random_port("tcp://127.0.0.1")
            verdicts.connect(endpoint := f"ipc://{folder / 'verdicts'}")
            verdicts.subscribe(b"epoch")
            flags = f"zmq+tcp://127.0.0.1:{port} --format ci8 --rate {rate_hz} --duration {duration_s}"
            command = [sys.executable, "-m", "gnsswatch", "monitor", *flags.split(), "--no-report"]
            command += ["--publish", endpoint, "--out", str(folder / "run")]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as monitor:
                try:
                    _await_subscription(radio, monitor)
                    heard = list(_play(raw, rate_hz, radio, verdicts))
                finally:
                    monitor.terminate()
    return _summarise(heard, duration_s)


def _await_subscription(radio: "zmq.Socket[bytes]", monitor: "subprocess.Popen[bytes]") -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not radio.poll(100):
        if monitor.poll() is not None or time.monotonic() > deadline_s:
            raise ToolError("gnsswatch monitor did not begin to capture.")


def _play(
    raw: RawSamples, rate_hz: float, radio: "zmq.Socket[bytes]", verdicts: "zmq.Socket[bytes]"
) -> Iterator[tuple[float, bytes]]:
    """Sends each transfer once its last sample is due, and yields each verdict with its time."""
    step, began_s = 2 * round(_TRANSFER_S * rate_hz), time.perf_counter()

    def listen(until_s: float) -> Iterator[tuple[float, bytes]]:
        while (left_s := began_s + until_s - time.perf_counter()) > 0:
            if verdicts.poll(math.ceil(left_s * 1e3)):
                yield time.perf_counter() - began_s, verdicts.recv_multipart()[1]

    for first in range(0, raw.size, step):
        yield from listen(min(first + step, raw.size) / 2 / rate_hz)
        radio.send(raw[first : first + step].data)
    yield from listen(raw.size / 2 / rate_hz + 2)


def _summarise(heard: list[tuple[float, bytes]], duration_s: float) -> LiveLatency:
    epochs = [(heard_s, msgspec.json.decode(body)) for heard_s, body in heard]
    timed = [
        (1e3 * (heard_s - epoch["t_s"] + EPOCH_S), epoch["state"])
        for heard_s, epoch in epochs
        if epoch["t_s"] > START_UP_S
    ]
    if len(timed) < (wanted := int((duration_s - START_UP_S) * EPOCHS_PER_S) - 1):
        raise ToolError(
            f"Only {len(timed)} of {wanted} epochs were published: this computer did not keep up."
        )
    median_ms, p99_ms, worst_ms = np.percentile([ms for ms, _ in timed], [50, 99, 100]).tolist()
    return LiveLatency(
        epochs=len(timed),
        median_ms=median_ms,
        p99_ms=p99_ms,
        worst_ms=worst_ms,
        alarm_ms=next((ms for ms, state in timed if state == "spoofing"), None),
    )
