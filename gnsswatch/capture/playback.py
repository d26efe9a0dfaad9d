"""A recording or a simulation, played at the pace of its sample rate."""

import math
import time
from typing import Any

from gnsswatch.capture.driver import Driver, Sink
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource

_SLOWEST = 0.1


class Playback(Driver):
    is_live = False

    def __init__(self, source: IqSource, speed: float) -> None:
        if not speed >= _SLOWEST:
            raise InputError(f"--speed must be {_SLOWEST:g} or more, or inf, not {speed:g}.")
        self._source, self._speed = source, speed
        self.name, self.sample_format = source.name, source.sample_format
        self.start_s, self.duration_s = source.start_s, source.duration_s
        self.first_sample_utc = source.first_sample_utc
        self.baseline = getattr(source, "baseline", None)

    def settings(self) -> dict[str, Any]:
        return {"speed": self._speed if math.isfinite(self._speed) else None}

    def stream(self, sink: Sink) -> None:
        rate_hz, components = self.sample_format.sample_rate_hz, self.sample_format.datatype.components
        piece = math.ceil(rate_hz * EPOCH_S * min(self._speed, 10)) * components
        due_s = None
        for block in self._source.blocks():
            due_s = due_s or time.monotonic()
            for first in range(0, block.size, piece):
                raw = block[first : first + piece]
                due_s += raw.size / components / rate_hz / self._speed
                if sink.stopping.wait(max(due_s - time.monotonic(), 0.0)):
                    return
                sink.deliver(raw)
