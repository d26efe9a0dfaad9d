"""What leaves over ZeroMQ: verdicts, and the samples themselves. docs/publishing.md gives both forms."""

import dataclasses
from collections import Counter
from typing import Any, Self

import msgspec
import numpy as np
import zmq

from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, STATES, Event
from gnsswatch.core.samples import SampleFormat
from gnsswatch.monitor.block import PROBABILITY_NAMES, Block
from gnsswatch.monitor.observer import Health, Observer
from gnsswatch.store.run_folder import Summary, event_line

FORMAT_VERSION = 1

_CHANNEL_NAMES = (*OBSERVABLE_NAMES, "locked")
_BAND_NAMES = ("band_power_db", "noise_floor_db", "lat_deg", "lon_deg", "height_m", "clock_bias_m")
_QUEUED_MESSAGES = 3000  # for each subscriber: a minute of epochs
_IQ_MESSAGE_SAMPLES, _QUEUED_IQ_MESSAGES = 1 << 15, 500
_LINGER_MS = 500


def full_endpoint(text: str) -> str:
    """A bare port is on loopback."""
    endpoint = text if "://" in text else f"tcp://{text}" if ":" in text else f"tcp://127.0.0.1:{text}"
    return endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")


class _Outlet:
    """A PUB socket. It never waits: a subscriber whose queue is full misses messages."""

    def __init__(self, flag: str, text: str, queued_messages: int) -> None:
        endpoint = full_endpoint(text)
        kind, _, address = endpoint.partition("://")
        port = address.rpartition(":")[2]
        if not (kind == "ipc" or (kind == "tcp" and port.isdecimal() and 0 < int(port) < 1 << 16)):
            raise InputError(f"{flag} {text!r} is not an endpoint. Write it as 5556 or tcp://127.0.0.1:5556.")
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.set(zmq.SNDHWM, queued_messages)
        self._socket.set(zmq.IPV6, address.startswith("["))
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(0)
            raise InputError(
                f"{flag} cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(_LINGER_MS)


class Publisher(_Outlet, Observer):
    """It cannot block, so the pipeline's own thread calls it."""

    def __init__(self, endpoint: str) -> None:
        super().__init__("--publish", endpoint, _QUEUED_MESSAGES)
        self._sent: Counter[str] = Counter()

    def on_block(self, block: Block) -> None:
        columns = [block.channels[name].tolist() for name in _CHANNEL_NAMES]
        columns += np.moveaxis(block.probabilities, -1, 0).tolist()
        names = (*_CHANNEL_NAMES, *PROBABILITY_NAMES)
        for epoch, band in enumerate(block.band):
            rows = zip(*(column[epoch] for column in columns), strict=True)
            self._send(
                "epoch",
                t_s=float(band["t_s"]),
                state=STATES[block.states[epoch]],
                **{name: float(band[name]) for name in _BAND_NAMES},
                channels=[dict(zip(names, row, strict=True)) for row in rows if row[0]],
            )

    def on_event(self, event: Event) -> None:
        self._send("event", **msgspec.to_builtins(event_line(event)))

    def on_health(self, health: Health) -> None:
        self._send("health", **dataclasses.asdict(health))

    def on_end(self, summary: Summary | None) -> None:
        self._send("end", summary=summary)

    def _send(self, topic: str, **fields: Any) -> None:
        message = {"format_version": FORMAT_VERSION, "type": topic, "sequence": self._sent[topic], **fields}
        self._sent[topic] += 1
        self._socket.send_multipart([topic.encode(), msgspec.json.encode(message)])


class IqSharer(_Outlet):
    """Bare `gr_complex` samples, centred on zero and with any inversion undone."""

    def __init__(self, endpoint: str, sample_format: SampleFormat) -> None:
        super().__init__("--share-iq", endpoint, _QUEUED_IQ_MESSAGES)
        datatype = sample_format.datatype
        self._components, self._is_inverted = datatype.components, sample_format.inverted
        self._middle = (2**datatype.component_bits - 1) / 2 if datatype[1] == "u" else 0.0

    def send(self, raw: RawSamples) -> None:
        values = np.subtract(raw, self._middle, dtype=np.float32)
        samples = values.view(np.complex64) if self._components == 2 else values.astype(np.complex64)
        if self._is_inverted:
            np.conjugate(samples, out=samples)
        for first in range(0, samples.size, _IQ_MESSAGE_SAMPLES):
            self._socket.send(samples[first : first + _IQ_MESSAGE_SAMPLES].data)
