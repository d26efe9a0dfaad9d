"""A driver on a thread of its own, behind a bounded buffer."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

import numpy as np

from gnsswatch.capture.driver import GIVE_UP_S, POLL_S, Driver, LinkError
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.clock import Stamp, steady_s
from gnsswatch.core.errors import InputError

BUFFER_S = 10.0
STALL_S = 2.0

_MAX_BUFFER_BYTES = 512 << 20
_PLAYBACK_BUFFER_S = 2.0
_JOINED_S = 0.2
_RETRY_WAITS_S = (0.25, 0.5, 1.0, 2.0)
_LOSSES_TOLD_EVERY_S = 1.0


@dataclass(frozen=True)
class Chunk:
    raw: RawSamples
    stamp: Stamp
    """When its last sample arrived."""


@dataclass(frozen=True)
class Notice:
    """Something that befell the capture, just after the sample at `t_s`."""

    t_s: float
    utc: datetime
    text: str


@dataclass(frozen=True, kw_only=True)
class Link:
    connected: bool
    """Whether samples are arriving."""
    buffer_fill: float = 0.0
    """From 0 to 1."""
    lag_s: float = 0.0
    """How much signal has arrived and waits to be judged."""
    overflows: int = 0
    reconnections: int = 0
    missed_s: float = 0.0
    """The time since the first sample that no samples cover."""
    idle_s: float = 0.0
    """How long the reader has waited for samples, in all."""


class LiveSource:
    """An `IqSource` that can be read once. Capture begins with the first read, and ends with `close`."""

    def __init__(self, driver: Driver, duration_s: float | None = None) -> None:
        self.driver = driver
        self.name, self.sample_format, self.start_s = driver.name, driver.sample_format, driver.start_s
        self.duration_s = duration_s or driver.duration_s
        self.baseline = driver.baseline
        self.first_sample_utc = datetime.now(UTC) if driver.is_live else driver.first_sample_utc
        self.notices: deque[Notice] = deque(maxlen=1000)
        """Those that `blocks` has passed."""
        self.stopping = threading.Event()

        datatype, self._rate_hz = self.sample_format.datatype, self.sample_format.sample_rate_hz
        self._components = datatype.components
        buffer_s = BUFFER_S if driver.is_live else _PLAYBACK_BUFFER_S
        self._capacity = min(round(buffer_s * self._rate_hz), _MAX_BUFFER_BYTES // datatype.sample_bytes)
        self._wanted = max(round(duration_s * self._rate_hz), 1) if duration_s else math.inf
        self._thread = threading.Thread(target=self._capture, name="capture", daemon=True)
        self._changed = threading.Condition()
        self._items: deque[Chunk | Notice] = deque()
        self._buffered = self._accepted = self._dropped = self._unsettled = 0
        self._overflows = self._untold_losses = self._reconnections = 0
        self._loss_told_s = -math.inf
        self._first_arrival_s = self._last_arrival_s = math.nan
        self._idle_s = 0.0
        self._is_down = self._is_lost = self._has_ended = False
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stopping.set()
        with self._changed:
            self._changed.notify_all()
        if self._thread.ident is None:
            self.driver.close()
        else:  # a radio has to be left with its bias off, but a silent pipe never returns
            self._thread.join(GIVE_UP_S if self.driver.is_live else POLL_S)

    def blocks(self) -> Iterator[RawSamples]:
        with self:
            for item in self.items():
                if isinstance(item, Chunk):
                    yield item.raw
                elif item:
                    self.notices.append(item)

    def items(self) -> Iterator[Chunk | Notice | None]:
        """Samples and notices in order, and None five times a second while there are neither.

        Raises `InputError` if the first connection fails. Later ones are tried without end.
        """
        if self._thread.ident is not None or self.stopping.is_set():
            raise InputError(f"{self.name} has been read or closed. Open it again.")
        self._last_arrival_s = steady_s()
        self._thread.start()
        while True:
            with self._changed:
                if not self._items and not self._has_ended:
                    self._wait_for_items()
                taken = self._take()
                if not taken and (self._has_ended or self.stopping.is_set()):
                    break
            if len(taken) > 1:
                chunks = [item for item in taken if isinstance(item, Chunk)]
                yield Chunk(np.concatenate([chunk.raw for chunk in chunks]), chunks[-1].stamp)
            else:
                yield taken[0] if taken else None
        if self._failure:
            raise self._failure

    def link(self) -> Link:
        with self._changed:
            covered_s = self._accepted / self._rate_hz
            missed_s = steady_s() - self._first_arrival_s - covered_s if self.driver.is_live else 0.0
            return Link(
                connected=self._accepted > 0 and not self._is_down,
                buffer_fill=min(self._buffered / self._capacity, 1.0),
                lag_s=self._buffered / self._rate_hz,
                overflows=self._overflows,
                reconnections=self._reconnections,
                missed_s=missed_s if missed_s > STALL_S else 0.0,
                idle_s=self._idle_s,
            )

    def deliver(self, raw: RawSamples) -> None:
        skipped = min(self._unsettled, raw.size // self._components)
        self._unsettled -= skipped
        count = int(min(raw.size // self._components - skipped, self._wanted - self._accepted))
        if count <= 0:
            return
        with self._changed:
            if not self.driver.is_live:
                self._changed.wait_for(lambda: self._buffered < self._capacity or self.stopping.is_set())
            self._note_arrival(count)
            # One long gap costs the receiver less than many short ones, so half the buffer has to clear.
            if self.driver.is_live and self._buffered >= self._capacity // (2 if self._dropped else 1):
                self._overflows += not self._dropped
                self._dropped += count
                return
            if self._dropped:
                lost_s, self._dropped = self._dropped / self._rate_hz, 0
                self._tell(f"overflow: {lost_s:.2f} s of samples were dropped, as this computer fell behind")
            self._accepted += count
            self._buffered += count
            kept = raw[skipped * self._components : (skipped + count) * self._components]
            self._items.append(Chunk(kept, Stamp(self._t_s, self._last_arrival_s, time.time())))
            self._changed.notify_all()
        if self._accepted >= self._wanted:
            self.stopping.set()

    def report_loss(self, cause: str) -> None:
        with self._changed:
            if self._unsettled:
                return
            self._overflows += 1
            if steady_s() - self._loss_told_s < _LOSSES_TOLD_EVERY_S:
                self._untold_losses += 1
                return
            more = f" ({self._untold_losses} more since the last report)" if self._untold_losses else ""
            self._loss_told_s, self._untold_losses = steady_s(), 0
            self._tell(f"overflow: {cause}{more}")

    @property
    def _t_s(self) -> float:
        return self.start_s + self._accepted / self._rate_hz

    def _tell(self, text: str) -> None:
        self._items.append(Notice(round(self._t_s, 6), datetime.now(UTC), text))
        self._changed.notify_all()

    def _note_arrival(self, count: int) -> None:
        now_s = steady_s()
        if self._is_down:
            self._tell(f"samples are arriving, after {now_s - self._last_arrival_s:.1f} s without")
        self._reconnections += self._is_lost
        self._last_arrival_s, self._is_down, self._is_lost = now_s, False, False
        if not self._accepted:
            self._first_arrival_s = now_s - count / self._rate_hz
            if self.driver.is_live:
                self.first_sample_utc = datetime.now(UTC) - timedelta(seconds=count / self._rate_hz)

    def _wait_for_items(self) -> None:
        began_s = steady_s()
        self._changed.wait(POLL_S)
        self._idle_s += steady_s() - began_s
        if not (self._items or self._is_down) and steady_s() - self._last_arrival_s > STALL_S:
            self._is_down = True
            self._tell(f"the stream has stalled: {self.name} has sent no samples for {STALL_S:g} s")

    def _take(self) -> list[Chunk | Notice]:
        """A notice, or as many chunks as wait: a backlog clears faster in large pieces."""
        if self._items and isinstance(self._items[0], Notice):
            return [self._items.popleft()]
        taken: list[Chunk | Notice] = []
        count = 0
        while (
            self._items and isinstance(chunk := self._items[0], Chunk) and count < _JOINED_S * self._rate_hz
        ):
            count += chunk.raw.size // self._components
            taken.append(self._items.popleft())
        self._buffered -= count
        self._changed.notify_all()
        return taken

    def _capture(self) -> None:
        try:
            self._stream_and_retry()
        except BaseException as error:  # the reader raises it
            self._failure = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _stream_and_retry(self) -> None:
        failures = 0
        while True:
            self._unsettled = round(self.driver.settling_s * self._rate_hz)
            try:
                self.driver.stream(self)
                return
            except LinkError as error:
                if not self._accepted:
                    raise InputError(f"{self.name}: {error}.") from None
                with self._changed:
                    failures = failures + 1 if self._is_lost else 0
                    if not self._is_lost:
                        self._tell(f"{self.name} was lost, and is being tried again: {error}")
                    self._is_down = self._is_lost = True
            if self.stopping.wait(_RETRY_WAITS_S[min(failures, len(_RETRY_WAITS_S) - 1)]):
                return
