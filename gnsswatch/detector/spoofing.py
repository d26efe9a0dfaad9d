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

_NEUTRAL_LOG_ODDS = 3.0
_ALARM_LOG_ODDS_S = 1.0
_CALM_LOG_ODDS = 0.0
_ONSET_S = 2.5  # changes this soon after the alarm are the attack's own arrival
_CHANGE_BEFORE_CALM_S = 8.0  # the residuals take this long to settle
_SAME_LEVEL_DB = 1.0
_BLOCKED_DB = -3.0


class SpoofingWatch:
    def __init__(self) -> None:
        self.is_on = False
        self._evidence = 0.0
        self._raised_s = self._false_s = self._changed_s = -math.inf
        self._is_takeover = False
        self._most_judged = 0
        self._cn0_before_dbhz = np.full(PRN_COUNT + 1, np.nan)
        self._greatest_rise_db = 0.0

    def wants_alarm(self, now: Suspicion) -> bool:
        if not math.isnan(now.log_odds):
            self._evidence = max(self._evidence + (now.log_odds - _NEUTRAL_LOG_ODDS) * EPOCH_S, 0.0)
        return self._evidence >= _ALARM_LOG_ODDS_S

    def raise_alarm(self, t_s: float, rows: Records, field: Records, *, is_beside: bool) -> None:
        """`is_beside` says that the false signals stand apart from the true ones that are tracked."""
        self.is_on, self._evidence, self._is_takeover = True, 0.0, not is_beside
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
        self._is_takeover |= now.fresh >= MIN_SUSPECTS and now.log_odds > _NEUTRAL_LOG_ODDS

    def true_sky_is_back(self, t_s: float, rows: Records, field: Records) -> bool:
        """Call now and then. It takes a calm that began with a change, and has undone the rise in level."""
        rises_db = field["cn0_dbhz"] - self._cn0_before_dbhz[rows["PRN"]]
        rises_db = np.sort(rises_db[~np.isnan(rises_db)])
        rise_db = float(rises_db[rises_db.size // 2]) if rises_db.size >= MIN_SUSPECTS else 0.0
        self._greatest_rise_db = max(self._greatest_rise_db, rise_db)
        if t_s - self._false_s < CALM_S:
            return False
        if not self._is_takeover:
            return True
        had_risen = self._greatest_rise_db > _SAME_LEVEL_DB
        is_undone = not had_risen or _BLOCKED_DB < rise_db < max(_SAME_LEVEL_DB, self._greatest_rise_db / 3)
        return is_undone and self._changed_s > max(self._false_s - _CHANGE_BEFORE_CALM_S, self._raised_s)
