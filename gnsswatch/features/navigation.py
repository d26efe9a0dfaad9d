"""The residuals of navigation, once a second. docs/observables.md describes every field."""

import functools
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.navigation import NavigationReport

NAVIGATION = np.dtype(
    [
        (name, "f4")
        for name in (
            *("site_distance_m", "site_height_error_m", "clock_jump_m", "position_jump_m"),
            *("range_outliers", "range_misfit_m", "ephemeris_difference_m"),
        )
    ]
    + [("time_spread_s", "f8"), ("time_jump_s", "f8")],
    align=True,
)

_MIN_WITNESS_CN0_DBHZ = 30.0
# C/A codes cross-correlate at up to -21 dB, so a weaker channel may be following the strongest satellite.
_MIN_WITNESS_TO_STRONGEST_DB = -18.0


@dataclass(frozen=True)
class Second:
    """One second's report, beside the observations of its last epoch."""

    report: NavigationReport
    rows: Records

    @functools.cached_property
    def strong(self) -> dict[int, float]:
        """By PRN, the C/N0 of the channels that are well above noise and have found their bit edges."""
        columns = (self.rows[name].tolist() for name in ("PRN", "CN0", "locked", "bit_synced"))
        return {
            prn: cn0_dbhz
            for prn, cn0_dbhz, locked, bit_synced in zip(*columns, strict=True)
            if locked and bit_synced and cn0_dbhz >= _MIN_WITNESS_CN0_DBHZ
        }

    @functools.cached_property
    def witnesses(self) -> set[int]:
        """The strong channels that cannot be following another PRN."""
        least_dbhz = max(self.strong.values(), default=0.0) + _MIN_WITNESS_TO_STRONGEST_DB
        return {prn for prn, cn0_dbhz in self.strong.items() if cn0_dbhz >= least_dbhz}

    @functools.cached_property
    def lock_starts(self) -> dict[int, int]:
        """By PRN, the number of the epoch at which its lock began."""
        now = round(self.report.t_s * EPOCHS_PER_S)
        ages = zip(self.rows["PRN"].tolist(), self.rows["lock_epochs"].tolist(), strict=True)
        return {prn: now - lock_epochs for prn, lock_epochs in ages if prn}
