"""GNSS-SDR's observables as they arrive over UDP."""

import contextlib
import math
import select
import socket
import threading
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Self

import numpy as np

from gnsswatch.capture.driver import POLL_S
from gnsswatch.capture.gnss_sdr.epochs import UDP, EpochMaker
from gnsswatch.capture.gnss_sdr.messages import read_datagram
from gnsswatch.capture.gnss_sdr.regrouping import Regrouper
from gnsswatch.capture.live import STALL_S, Link, Notice
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.radio_options import RadioOptions
from gnsswatch.capture.sources import parse_address
from gnsswatch.core.arrays import Records
from gnsswatch.core.clock import steady_s
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Epochs

_DEFAULT_PORT = 1234
_MAX_DATAGRAM_BYTES = 65_535
_BUFFER_BYTES = 4 << 20  # the system may grant less
_BATCH_DATAGRAMS = 2000
# Whenever GNSS-SDR has two epochs to send at once, it sends its whole buffer again: 500 epochs a channel.
_REMEMBERED_DATAGRAMS = 1 << 16
_MALFORMED_TOLD_EVERY_S = 60.0
_FIRST_PATIENCE_S = 60.0
_SAMPLED_READINGS = 200


class Observables:
    """An `EpochSource` that can be read once, and offers what a `LiveSource` does. Raises `InputError`."""

    start_s = 0.0
    first_sample_utc = None

    def __init__(self, name: str, address: tuple[str, int], duration_s: float | None = None) -> None:
        self.name, self.duration_s = name, duration_s
        self.stopping = threading.Event()
        self._socket = _listen(name, *address)
        self._regrouper, self._maker = Regrouper(), EpochMaker(UDP)
        self._recent, self._recent_order = set[int](), deque[int]()
        self._notices: list[Notice] = []
        self._epochs = self._silent_epochs = self._starts = self._returns = 0
        self._malformed, self._malformed_told_s = 0, -math.inf
        self._heard_s, self._idle_s = steady_s(), 0.0
        self._is_silent = False
        self._pace = _Pace()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stopping.set()
        self._socket.close()

    def link(self) -> Link:
        return Link(
            connected=self._epochs > 0 and not self._is_silent,
            reconnections=self._returns,
            idle_s=self._idle_s,
        )

    def epochs(self) -> Iterator[Epochs]:
        with self:
            yield from (item for item in self.items() if isinstance(item, Epochs))

    def items(self) -> Iterator[Epochs | Notice | None]:
        """Epochs and notices in order, and None when a wait has brought neither."""
        wanted = round(self.duration_s * EPOCHS_PER_S) or 1 if self.duration_s else math.inf
        self._heard_s = steady_s()
        while not self.stopping.is_set() and self._epochs < wanted:
            self._receive()
            measurements = self._take()
            measurements = measurements[: int(min(len(measurements), wanted - self._epochs))]
            notices, self._notices = self._notices, []
            yield from notices
            self._epochs += len(measurements)
            yield from self._maker.feed(measurements) if len(measurements) else [None]

    def _tell(self, text: str) -> None:
        self._notices.append(Notice(self._epochs / EPOCHS_PER_S, datetime.now(UTC), text))

    def _receive(self) -> None:
        began_s = steady_s()
        select.select([self._socket], [], [], POLL_S)
        self._idle_s += steady_s() - began_s
        with contextlib.suppress(BlockingIOError):
            for _ in range(_BATCH_DATAGRAMS):
                datagram, sender = self._socket.recvfrom(_MAX_DATAGRAM_BYTES)
                if hash(datagram) not in self._recent:
                    self._read(datagram, sender[0])

    def _read(self, datagram: bytes, sender: str) -> None:
        try:
            readings = read_datagram(datagram)
        except ValueError as error:
            self._malformed += 1
            if steady_s() - self._malformed_told_s >= _MALFORMED_TOLD_EVERY_S:
                self._malformed_told_s = steady_s()
                self._tell(
                    f"a malformed datagram from {sender} was ignored ({self._malformed} so far): {error}"
                )
            return
        self._recent.add(hash(datagram))
        self._recent_order.append(hash(datagram))
        if len(self._recent_order) > _REMEMBERED_DATAGRAMS:
            self._recent.remove(self._recent_order.popleft())
        for reading in readings:
            if self._regrouper.add(reading):
                self._note_arrival()

    def _note_arrival(self) -> None:
        if self._is_silent:
            self._returns += self._starts > 0
            self._tell(f"observables are arriving, after {steady_s() - self._heard_s:.1f} s without")
        if 0 < self._starts < self._regrouper.starts:
            self._tell("GNSS-SDR has restarted or stalled: its sample count no longer fits the run's time")
        self._heard_s, self._is_silent, self._silent_epochs = steady_s(), False, 0
        self._starts = self._regrouper.starts

    def _take(self) -> Records:
        """In a silence the run's time goes on by the computer's clock, since that may be a jammer's work."""
        overdue_s = steady_s() - self._heard_s - (STALL_S if self._starts else _FIRST_PATIENCE_S)
        if overdue_s < 0:
            measurements = self._regrouper.take()
            if self._pace.proves_sparse(measurements):
                self._tell(
                    "most epochs are missing, so little can be judged. In GNSS-SDR, set "
                    "Monitor.decimation_factor=1 and GNSS-SDR.observable_interval_ms=20"
                )
            return measurements
        if not self._is_silent:
            self._is_silent = True
            self._tell(
                f"no observables for {steady_s() - self._heard_s:.0f} s: GNSS-SDR is not sending to "
                f"{self.name} with Monitor.enable_monitor=true, or has no satellite in lock"
            )
        due = min(int(overdue_s * EPOCHS_PER_S) - self._silent_epochs, 10 * EPOCHS_PER_S)
        self._silent_epochs += due
        return self._regrouper.take_in_silence(due)


class _Pace:
    """Whether each satellite comes in every epoch, as the first readings show it."""

    def __init__(self) -> None:
        self._last, self._readings, self._successive = np.False_, 0, 0

    def proves_sparse(self, measurements: Records) -> bool:
        """True at most once."""
        if self._readings >= _SAMPLED_READINGS:
            return False
        for is_there in measurements["lock"] != 0:
            self._readings += int(is_there.sum())
            self._successive += int((is_there & self._last).sum())
            self._last = is_there
        return self._readings >= _SAMPLED_READINGS and self._successive < self._readings / 2


def open_observables(
    source: str, options: RecordingOptions | None = None, radio: RadioOptions | None = None
) -> Observables:
    """Listen at `gnss-sdr://HOST:PORT`. Raises `InputError`."""
    options = options or RecordingOptions()
    if options != RecordingOptions(duration_s=options.duration_s) or radio not in (None, RadioOptions()):
        raise InputError(f"{source} gives no samples. Of the flags for samples, only --duration applies.")
    return Observables(source, parse_address(source, _DEFAULT_PORT), options.duration_s)


def _listen(name: str, host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"{name}: {error.strerror}. This is where gnsswatch listens: an address of this computer, "
            "and the free port that GNSS-SDR's Monitor.udp_port names."
        ) from None
    with contextlib.suppress(OSError):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    listener.setblocking(False)
    return listener
