"""How a view follows a live run, without ever holding it up."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnsswatch.core.records import Event, Verdict

if TYPE_CHECKING:
    from gnsswatch.monitor.block import Block
    from gnsswatch.store.run_folder import Summary

MAX_WAITING_BLOCKS = 500

_MAX_WAITING_CALLS = 100_000
_LAST_CALLS_S = 5.0


@dataclass(frozen=True, kw_only=True)
class Start:
    source: str
    folder: Path
    start_s: float
    duration_s: float | None
    settings: Mapping[str, Any]
    """As in `summary.json`."""
    forecast: str
    """Of the disk's use, as a sentence."""


@dataclass(frozen=True, kw_only=True)
class Health:
    source: str
    connected: bool
    """Whether samples are arriving."""
    t_s: float
    """Of the last epoch that was judged."""
    state: Verdict
    """Never `authentic` while no samples arrive."""
    buffer_fill: float
    """From 0 to 1."""
    lag_s: float
    """How much signal has arrived and waits to be judged."""
    load: float
    """Seconds of work for each second of signal, lately. Above 1 this computer falls behind."""
    overflows: int
    reconnections: int
    missed_s: float
    """The time since the first sample that no samples cover."""
    disk_used_bytes: int
    """By this run."""
    disk_free_bytes: int
    storing: bool
    """False while rows or IQ are not being stored, for want of room or speed."""


class Observer:
    """Override what you need. The calls come in order, on a thread that is this observer's alone.

    One that falls behind misses blocks and healths, but no event. One that raises is called no more.
    """

    def on_start(self, start: Start) -> None:
        """Before the kernels are compiled and capture begins."""

    def on_block(self, block: "Block") -> None:
        """One epoch, or up to ten when there is a backlog."""

    def on_event(self, event: Event) -> None:
        """For every event: those of the blocks, and those of the radio and the disk, which are in none."""

    def on_health(self, health: Health) -> None:
        """Twice a second, also while no samples arrive."""

    def on_end(self, summary: "Summary | None") -> None:
        """The last call. There is no summary after a failure."""


class Relay(Observer):
    """Passes the calls on to an observer's own thread."""

    def __init__(self, observer: Observer, on_failure: Callable[[str], None]) -> None:
        self._observer, self._on_failure = observer, on_failure
        self._calls: deque[Callable[[], None] | None] = deque(maxlen=_MAX_WAITING_CALLS)
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name=type(observer).__name__, daemon=True)
        self._thread.start()

    def on_start(self, start: Start) -> None:
        self._post(partial(self._observer.on_start, start))

    def on_block(self, block: "Block") -> None:
        if len(self._calls) < MAX_WAITING_BLOCKS:
            self._post(partial(self._observer.on_block, block))

    def on_event(self, event: Event) -> None:
        self._post(partial(self._observer.on_event, event))

    def on_health(self, health: Health) -> None:
        if len(self._calls) < MAX_WAITING_BLOCKS + 10:
            self._post(partial(self._observer.on_health, health))

    def on_end(self, summary: "Summary | None") -> None:
        self._post(partial(self._observer.on_end, summary))
        self._post(None)
        self._thread.join(_LAST_CALLS_S)

    def _post(self, call: Callable[[], None] | None) -> None:
        with self._changed:
            if self._thread.is_alive():
                self._calls.append(call)
                self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._calls)
                call = self._calls.popleft()
            if call is None:
                return
            try:
                call()
            except Exception as error:
                self._on_failure(f"the view {self._thread.name} has stopped: {error!r}")
                return
