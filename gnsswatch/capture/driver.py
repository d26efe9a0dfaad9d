"""What the capture thread asks of each kind of live source."""

import threading
from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any, Protocol

from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.samples import SampleFormat

POLL_S = 0.2
"""The longest that a driver may go without looking at `Sink.stopping`."""
GIVE_UP_S = 5.0
"""A link that has been silent for this long is taken down and made again."""
NETWORK_BACKLOG_S = 60.0  # rtl_tcp queues 500 buffers, which is 32 s


class LinkError(Exception):
    """The radio or the connection is not there. The message is a phrase that names the cause."""


class Sink(Protocol):
    stopping: threading.Event

    def deliver(self, raw: RawSamples) -> None:
        """Whole samples, in an array that the sink may keep."""

    def report_loss(self, cause: str) -> None:
        """Samples are missing between those delivered so far and the next."""


class Driver(ABC):
    name: str
    sample_format: SampleFormat
    is_live = True
    """False for a recording, which waits for a full buffer, and to which the time of day means nothing."""
    settling_s = 0.0
    """How much to discard after each connection, while the radio tunes."""
    max_backlog_s = 0.0
    """How old a sample may be when it arrives."""
    start_s = 0.0
    duration_s: float | None = None
    first_sample_utc: datetime | None = None
    baseline: object = None

    def settings(self) -> dict[str, Any]:
        """For a run's summary."""
        return {}

    @abstractmethod
    def stream(self, sink: Sink) -> None:
        """Connect, and deliver until the sink is stopping or the samples end. Raises `LinkError`.

        It leaves nothing open, and is called again after a `LinkError`.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the constructor opened, if it has not been streamed from."""
