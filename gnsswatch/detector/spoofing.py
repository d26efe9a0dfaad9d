"""When the spoofing alarm rises, and when it may fall.

It rises once enough evidence has gathered on three satellites: strong evidence soon, and weak evidence late.
After a takeover the false signals may look as clean as true ones, so calm alone does not end it.
"""

import math

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import EPOCH_S, PRN_COUNT
from gnsswatch.detector.suspicion import MIN_SUSPECTS, Suspicion

CALM_S = 10.0

# For each tally: the log odds above which it grows, and the log odds times seconds at which it is full.
_TALLIES = ((3.5, 0.3), (1.0, 8.0))
_CALM_LOG_ODDS = 1.0
_ONSET_S = 2.5  # changes this soon after the alarm are the attack's own arrival
_SEARCHED_S = 8.0  # by then the search has found a false sky that stands apart
_CHANGE_BEFORE_CALM_S = 8.0  # the residuals take this long to settle
_SAME_LEVEL_DB = 1.0
_BLOCKED_DB = -3.0


class SpoofingWatch:
    def __init__(self) -> None:
        self.is_on = False
        self._tallies = [0.0] * len(_TALLIES)
        self._raised_s = self._false_s = self._changed_s = -math.inf
        self._began_on_true_sky = self._stands_apart = False
        self._most_judged = 0
        self._cn0_before_dbhz = np.full(PRN_COUNT + 1, np.nan)
        self._greatest_rise_db = 0.0

    def wants_alarm(self, now: Suspicion) -> bool:
        if math.isnan(now.log_odds):
            return False
        for place, (neutral, full) in enumerate(_TALLIES):
            self._tallies[place] = max(self._tallies[place] + (now.log_odds - neutral) * EPOCH_S, 0.0)
            if self._tallies[place] >= full:
                return True
        return False

    def raise_alarm(self, t_s: float, rows: Records, field: Records, *, tracks_true_sky: bool) -> None:
        """`tracks_true_sky` says that the channels were on the true signals until now."""
        self.is_on, self._tallies = True, [0.0] * len(_TALLIES)
        self._began_on_true_sky, self._stands_apart = tracks_true_sky, False
        self._raised_s = self._false_s = t_s
        self._most_judged, self._greatest_rise_db = 0, 0.0
        self._cn0_before_dbhz[:] = np.nan
        self._cn0_before_dbhz[rows["PRN"]] = field["cn0_dbhz"] - field["level_change_db"]

    def hold(self, t_s: float, now: Suspicion, *, seems_false: bool) -> None:
        """Call for every epoch while the alarm is on."""
        if seems_false or not now.log_odds < _CALM_LOG_ODDS:
            self._false_s = t_s
        has_changed = now.changed >= MIN_SUSPECTS or now.judged <= self._most_judged - MIN_SUSPECTS
        self._most_judged = now.judged if has_changed else max(self._most_judged, now.judged)
        if has_changed and t_s > self._raised_s + _ONSET_S:
            self._changed_s = t_s
        self._stands_apart |= now.doubled > 1 and t_s < self._raised_s + _SEARCHED_S
        if now.fresh > now.judged / 2 and now.log_odds > _CALM_LOG_ODDS:
            self._began_on_true_sky = False

    def true_sky_is_back(self, t_s: float, rows: Records, field: Records) -> bool:
        """Call now and then. It takes a calm that began with a change, and has undone the rise in level.

        Calm alone is enough where the false signals stood apart, and never had the channels.
        """
        rises_db = field["cn0_dbhz"] - self._cn0_before_dbhz[rows["PRN"]]
        rises_db = np.sort(rises_db[~np.isnan(rises_db)])
        rise_db = float(rises_db[rises_db.size // 2]) if rises_db.size >= MIN_SUSPECTS else 0.0
        self._greatest_rise_db = max(self._greatest_rise_db, rise_db)
        if t_s - self._false_s < CALM_S:
            return False
        if self._began_on_true_sky and self._stands_apart:
            return True
        had_risen = self._greatest_rise_db > _SAME_LEVEL_DB
        is_undone = not had_risen or _BLOCKED_DB < rise_db < max(_SAME_LEVEL_DB, self._greatest_rise_db / 3)
        return is_undone and self._changed_s > max(self._false_s - _CHANGE_BEFORE_CALM_S, self._raised_s)
