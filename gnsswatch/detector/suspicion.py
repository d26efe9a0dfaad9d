"""From each channel's probabilities to a few numbers an epoch, for the alarm logic to read."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Records
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.jit import kernel
from gnsswatch.features.ordering import insert

MIN_SUSPECTS = 3

_SMOOTH_EPOCHS = 6
_SURE_LOG_ODDS = 9.0
_STEP_DB, _STEP_SIGMAS = 1.0, 4.0
_FRESH_EPOCHS, _JOLTED_S = 50, 0.5


class Suspicion(NamedTuple):
    judged: int
    log_odds: float
    """That the third most suspect satellite is false."""
    changed: int
    """How many satellites have just been locked afresh, or are moving to another level."""
    fresh: int
    """How many have just been locked afresh."""
    doubled: int
    """How many have a second peak."""


_SUSPICION = np.dtype(
    [("judged", "i8"), ("log_odds", "f8"), *[(name, "i8") for name in Suspicion._fields[2:]]]
)


class Suspicions:
    def __init__(self) -> None:
        self._by_prn = np.full(PRN_COUNT, -_SURE_LOG_ODDS / 2)

    def update(
        self, rows: Records, field: Records, probabilities: Floats32
    ) -> tuple[list[Suspicion], Floats]:
        """Returns each epoch's, and each channel's smoothed log odds of being false (or NaN)."""
        epochs, log_odds = np.zeros(len(rows), _SUSPICION), np.full(rows.shape, np.nan)
        _weigh(self._by_prn, rows, field, probabilities, log_odds, epochs)
        return list(map(Suspicion._make, epochs.tolist())), log_odds


@kernel
def _weigh(
    by_prn: Floats, rows: Records, field: Records, probabilities: Floats32, log_odds: Floats, epochs: Records
) -> None:
    ordered = np.empty(rows.shape[1])
    for epoch in range(rows.shape[0]):
        out = epochs[epoch]
        for column in range(rows.shape[1]):
            row, authentic = rows[epoch, column], probabilities[epoch, column, 0]
            if math.isnan(authentic):
                continue
            now = min(
                max(math.log((1 - authentic + 1e-9) / (authentic + 1e-9)), -_SURE_LOG_ODDS), _SURE_LOG_ODDS
            )
            by_prn[row.PRN - 1] += (now - by_prn[row.PRN - 1]) / _SMOOTH_EPOCHS
            log_odds[epoch, column] = by_prn[row.PRN - 1]
            out.judged = insert(ordered, out.judged, by_prn[row.PRN - 1])
            features = field[epoch, column]
            is_fresh = row.lock_epochs < _FRESH_EPOCHS
            out.fresh += is_fresh
            out.doubled += features.second_peak_chips > 0
            out.changed += (
                is_fresh
                or abs(features.level_step_db) > _STEP_DB
                or abs(features.level_step_sigmas) > _STEP_SIGMAS
                or features.sky_jolt_age_s < _JOLTED_S
            )
        out.log_odds = ordered[out.judged - MIN_SUSPECTS] if out.judged >= MIN_SUSPECTS else math.nan
