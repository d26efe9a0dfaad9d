"""IQ over ZeroMQ, as GNU Radio's PUB Sink sends it."""

import struct
from collections.abc import Iterator

import numpy as np
import zmq

from gnsswatch.capture.container import decode_samples
from gnsswatch.capture.driver import NETWORK_BACKLOG_S, POLL_S, Driver, LinkError, Sink
from gnsswatch.capture.histogram import check_sign
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype

_MAX_MESSAGE_BYTES = 256 << 20
# With "Pass Tags": a magic number and a version, the first sample's number, and the count of tags.
_TAG_HEADER = struct.Struct("<3sQQ")
_TAG_MAGIC = b"\xf0\x5f\x01"
_MAX_TAGS = 1 << 16
_KEEP_ALIVE = {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 5, zmq.TCP_KEEPALIVE_INTVL: 1}


class _Untagger:
    """Takes off the headers, which also tell when a message has been dropped."""

    def __init__(self, sample_bytes: int, sink: Sink) -> None:
        self._sample_bytes, self._sink = sample_bytes, sink
        self._last: tuple[int, bytes, bool] | None = None

    def payloads(self, message: bytes) -> Iterator[bytes]:
        magic, first_sample, tags = _TAG_HEADER.unpack_from(message[:32].ljust(32, b"\xff"))
        if magic != _TAG_MAGIC or tags >= _MAX_TAGS:
            yield message
            return
        body = message[_TAG_HEADER.size :]
        if self._last:
            last_first_sample, last_body, had_tags = self._last
            since_bytes = (first_sample - last_first_sample) * self._sample_bytes
            # Tags do not state their length, so their message waits for the next to show where they end.
            if had_tags and 0 < since_bytes < len(last_body):
                yield last_body[-since_bytes:]
            elif had_tags or since_bytes > len(last_body):
                self._sink.report_loss("the publisher dropped samples")
        self._last = first_sample, body, tags > 0
        if not tags:
            yield body


class ZmqIq(Driver):
    max_backlog_s = NETWORK_BACKLOG_S

    def __init__(self, name: str, address: tuple[str, int], options: RecordingOptions) -> None:
        if options.rate_hz is None:
            raise InputError(
                f"{name}: ZeroMQ does not carry the sample rate. Give --rate, such as --rate 4M."
            )
        datatype = Datatype.parse(options.format) if options.format else Datatype.CF32_LE
        if datatype is Datatype.CI1:
            raise InputError(f"{name}: packed bits cannot be read from ZeroMQ.")
        self.name, self.sample_format = name, options.sample_format(datatype, options.rate_hz)
        self._host, self._port = address
        self._sample_bytes = datatype.sample_bytes
        self._is_checked = False

    def stream(self, sink: Sink) -> None:
        """ZeroMQ itself connects again, for as long as it takes."""
        untagger, is_ipv6 = _Untagger(self._sample_bytes, sink), ":" in self._host
        options = {zmq.LINGER: 0, zmq.MAXMSGSIZE: _MAX_MESSAGE_BYTES, zmq.IPV6: is_ipv6, **_KEEP_ALIVE}
        try:
            with zmq.Context() as context, context.socket(zmq.SUB) as socket:
                for option, value in options.items():
                    socket.set(option, int(value))
                socket.subscribe(b"")
                socket.connect(f"tcp://{f'[{self._host}]' if is_ipv6 else self._host}:{self._port}")
                while not sink.stopping.is_set():
                    if socket.poll(round(POLL_S * 1000)):
                        # With a filter key, the key is a frame of its own.
                        for payload in untagger.payloads(socket.recv_multipart()[-1]):
                            self._deliver(payload, sink)
        except zmq.ZMQError as error:
            raise LinkError(str(error)) from None

    def _deliver(self, payload: bytes, sink: Sink) -> None:
        datatype = self.sample_format.datatype
        if len(payload) % self._sample_bytes:
            sink.report_loss(f"a message of {len(payload)} bytes is not whole {datatype} samples")
            return
        raw = decode_samples(payload, datatype)
        if raw.dtype.kind == "f" and not np.isfinite(raw).all():
            sink.report_loss(f"a message holds NaN or infinity, so it is damaged or is not {datatype}")
            return
        if raw.size and not self._is_checked:
            self._is_checked = True
            try:
                check_sign(raw, datatype)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        sink.deliver(raw)
