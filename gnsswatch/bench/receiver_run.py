"""What a receiver, ours or a peer, made of a file."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from gnsswatch.bench.processes import Finished
from gnsswatch.core.geodesy import Position

_MAX_ERROR_M = 10.0


class Fix(NamedTuple):
    satellites: int
    position: Position


@dataclass(frozen=True, kw_only=True)
class ReceiverRun:
    name: str
    process: Finished
    satellites: int
    position: Position | None
    pace: float | None = None
    """In multiples of real time, for a receiver that has to be told how fast to read."""

    @classmethod
    def from_fixes(
        cls, name: str, process: Finished, fixes: Sequence[Fix], pace: float | None = None
    ) -> "ReceiverRun":
        """Takes their medians."""
        if not fixes:
            return cls(name=name, process=process, satellites=0, position=None, pace=pace)
        columns = zip(*(astuple(fix.position) for fix in fixes), strict=True)
        return cls(
            name=name,
            process=process,
            satellites=statistics.median_high(fix.satellites for fix in fixes),
            position=Position(*map(statistics.median, columns)),
            pace=pace,
        )

    def horizontal_error_m(self, truth: Position) -> float:
        return math.hypot(*truth.offset_enu_m(self.position)[:2]) if self.position else math.nan

    def shortfall(self, truth: Position, satellites: int) -> str | None:
        """Why its time means nothing, unless it fixed near the truth on all the satellites but one."""
        if self.position is None:
            return (
                f"{self.name} gave no fix, or lost it, so its time means nothing. "
                f"It ended with: {self.process.last_words}"
            )
        error_m = self.horizontal_error_m(truth)
        if error_m <= _MAX_ERROR_M and self.satellites >= satellites - 1:
            return None
        how = f"{error_m:.0f} m off on {self.satellites} satellites"
        return f"{self.name} fixed {how}, so its time means nothing."
