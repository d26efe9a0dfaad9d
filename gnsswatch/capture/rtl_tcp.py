"""An RTL-SDR behind an rtl_tcp server."""

import contextlib
import socket
import struct
import time
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from gnsswatch.capture.driver import GIVE_UP_S, NETWORK_BACKLOG_S, POLL_S, Driver, LinkError, Sink
from gnsswatch.capture.rtl_settings import RtlSettings

DEFAULT_PORT = 1234

_MAGIC, _GREETING_BYTES = b"RTL0", 12
_READ_BYTES = 1 << 18
_FAREWELL_S = 0.3


class _Command(IntEnum):
    FREQUENCY = 0x01
    RATE = 0x02
    MANUAL_GAIN = 0x03
    GAIN = 0x04
    PPM = 0x05
    DIGITAL_AGC = 0x08
    BIAS = 0x0E


def _encoded(commands: dict[_Command, int]) -> bytes:
    return b"".join(struct.pack(">BI", command, value % (1 << 32)) for command, value in commands.items())


class RtlTcp(Driver):
    # The server streams from the moment of connection, with the settings that it had before.
    settling_s = 0.5
    max_backlog_s = NETWORK_BACKLOG_S

    def __init__(self, name: str, address: tuple[str, int], settings: RtlSettings) -> None:
        self.name, self.sample_format = name, settings.sample_format
        self._address, self._settings = address, settings

    def settings(self) -> dict[str, Any]:
        return self._settings.summary()

    def stream(self, sink: Sink) -> None:
        try:
            with socket.create_connection(self._address, GIVE_UP_S) as server:
                server.settimeout(POLL_S)
                self._converse(server, sink)
        except ConnectionRefusedError:
            raise LinkError("the connection was refused. Start rtl_tcp there, with -a and -p") from None
        except OSError as error:
            raise LinkError(error.strerror or str(error)) from None

    def _converse(self, server: socket.socket, sink: Sink) -> None:
        waiting, is_greeted = b"", False
        for data in _received(server, sink):
            waiting += data
            if not is_greeted:
                if not waiting.startswith(_MAGIC[: len(waiting)]):
                    raise LinkError("it does not greet as an rtl_tcp server does")
                if len(waiting) < _GREETING_BYTES:
                    continue
                server.sendall(self._commands())
                waiting, is_greeted = waiting[_GREETING_BYTES:], True
            whole_bytes = len(waiting) // 2 * 2
            sink.deliver(np.frombuffer(waiting, np.uint8, whole_bytes))
            waiting = waiting[whole_bytes:]
        if is_greeted and self._settings.bias:
            with contextlib.suppress(OSError):
                server.sendall(_encoded({_Command.BIAS: 0}))
                time.sleep(_FAREWELL_S)  # closing with samples unread resets the connection

    def _commands(self) -> bytes:
        settings = self._settings
        return _encoded(
            {
                _Command.RATE: settings.asked_rate_hz,
                _Command.PPM: settings.ppm,
                _Command.FREQUENCY: settings.centre_hz,
                _Command.DIGITAL_AGC: 0,
                _Command.MANUAL_GAIN: 1,
                _Command.GAIN: round(settings.gain_db * 10),
                _Command.BIAS: settings.bias,
            }
        )


def _received(server: socket.socket, sink: Sink) -> Iterator[bytes]:
    heard_s = time.monotonic()
    while not sink.stopping.is_set():
        try:
            data = server.recv(_READ_BYTES)
        except TimeoutError:
            if time.monotonic() - heard_s > GIVE_UP_S:
                raise LinkError(
                    f"the server sent nothing for {GIVE_UP_S:g} s. It serves one client at a time"
                ) from None
            continue
        if not data:
            raise LinkError("the server closed the connection")
        heard_s = time.monotonic()
        yield data
