"""The search that goes on beside tracking, on a fixed budget: lost and risen satellites, second peaks."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import ALL_PRNS, CHIP_RATE_HZ
from gnsswatch.receiver.acquisition import COLD_WINDOWS, Acquirer, window_around, window_at
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.refinement import MEASURED_S, Signal
from gnsswatch.receiver.search import DEEP, QUICK, Depth, Window
from gnsswatch.receiver.tracker import Tracker

# Searches run once a second. These say how often each kind gets its turn.
_DEEP_EVERY_S = 3
_SWEEP_EVERY_S = 2
_FULL_SKY_EVERY_S = 10
_LOST_FOR_S = 60

_FAINT_CN0_DBHZ = 32.0
_SWEEP_ON_FLOOR_CHANGE_DB = 0.15
_MIN_SECOND_PEAK_CHIPS = 1.5
_FEW_SATELLITES = 4


@dataclass
class _Lost:
    signal: Signal
    since_s: int


class BackgroundSearch:
    def __init__(self, acquirer: Acquirer, tracker: Tracker) -> None:
        self._acquirer = acquirer
        self._tracker = tracker
        self._second = 0
        self._home = COLD_WINDOWS[0]
        self._cold_plan = self._endless_cold_plan()
        self._last_seen: dict[int, _Lost] = {}
        self._next_absent = {QUICK: itertools.cycle(ALL_PRNS), DEEP: itertools.cycle(ALL_PRNS[::-1])}
        self._next_tracked = itertools.cycle(ALL_PRNS)
        self._full_sky_at_s = 0
        self._swept_at_s = -_SWEEP_EVERY_S
        self._swept_floor_db = math.nan
        self._sweep_is_due = False

    def run(self, samples: Baseband, grid: Records) -> None:
        """Spend one second's budget on the samples that the channels have just passed."""
        self._second += 1
        signals = self._drop_cross_correlation_locks()
        self._last_seen |= {s.prn: _Lost(s, self._second) for s in signals if s.cn0_dbhz > _FAINT_CN0_DBHZ}
        if signals:
            self._home = window_around(signals)
            floor_db = 10 * math.log10(grid["noise_power"].mean())
            self._find_second_peaks(samples.last(MEASURED_S), signals, floor_db)
            found = self._find_absent(samples, signals)
            self._acquirer.check_sense(samples, found)
        else:
            found = self._acquirer.survey(samples, [next(self._cold_plan)])
        self._tracker.start_behind(found, samples, grid)

    def _endless_cold_plan(self) -> Iterator[tuple[Window, Depth]]:
        """With nothing in view: where the sky last was or, until it is seen, far off every other turn."""
        far_windows = {QUICK: itertools.cycle(COLD_WINDOWS[1:]), DEEP: itertools.cycle(COLD_WINDOWS[1:])}
        for turn in itertools.count(2):
            depth = DEEP if turn % (2 * _FULL_SKY_EVERY_S) < 2 else QUICK
            is_far = turn % 2 and not self._last_seen
            yield next(far_windows[depth]) if is_far else self._home, depth

    def _drop_cross_correlation_locks(self) -> list[Signal]:
        """A channel whose satellite has faded may slide on to a strong one. Returns the sound ones."""
        signals = self._tracker.present_signals()
        false_prns = [s.prn for s in signals if s.may_be_cross_correlation(signals, tolerance_hz=1.5)]
        for prn in false_prns:
            self._tracker.channels["prn"][prn - 1] = 0
        return [signal for signal in signals if signal.prn not in false_prns]

    def _find_absent(self, samples: Baseband, signals: list[Signal]) -> list[Signal]:
        absent = {prn for prn in ALL_PRNS if not self._tracker.channels["prn"][prn - 1]}
        if len(signals) < _FEW_SATELLITES and self._second >= self._full_sky_at_s + _FULL_SKY_EVERY_S:
            self._full_sky_at_s = self._second
            return self._acquirer.find(samples, self._home, DEEP, sorted(absent), signals)
        found = self._find_lost(samples, signals)
        for depth in (QUICK, DEEP) if self._second % _DEEP_EVERY_S == 0 else (QUICK,):
            if absent := absent - {signal.prn for signal in found}:
                prn = next(prn for prn in self._next_absent[depth] if prn in absent)
                found += self._acquirer.find(samples, self._home, depth, [prn], signals)
        return found

    def _find_lost(self, samples: Baseband, signals: list[Signal]) -> list[Signal]:
        """Also those that still seem to be there, but faintly: the channel may be on a sidelobe."""
        levels_hz = {signal.prn: signal.level_hz for signal in signals}
        found = []
        for prn, lost in self._last_seen.items():
            if 0 < self._second - lost.since_s <= _LOST_FOR_S:
                window = window_at(lost.signal, 400.0)._replace(
                    code_drift_chips_s=self._home.code_drift_chips_s
                )
                others = [signal for signal in signals if signal.prn != prn]
                again = self._acquirer.find(samples, window, DEEP, [prn], others)
                found += [signal for signal in again if signal.level_hz > 3 * levels_hz.get(prn, 0.0)]
        return found

    def _find_second_peaks(self, samples: Baseband, signals: list[Signal], floor_db: float) -> None:
        """One satellite a second; all of them after a change in power, or a first find."""
        by_prn = {signal.prn: signal for signal in signals}
        channels = self._tracker.channels
        doubled = [prn for prn in by_prn if np.isfinite(channels["second_peak_db"][prn - 1])]
        for prn in doubled:
            offset_hz = float(channels["second_peak_doppler_hz"][prn - 1])
            expected = replace(by_prn[prn], doppler_hz=by_prn[prn].doppler_hz + offset_hz)
            self._look_twice(samples, window_at(expected, 250.0), DEEP, [prn], by_prn)

        single = [prn for prn in by_prn if prn not in doubled]
        if single and self._look_twice(
            samples, self._home, QUICK, [next(prn for prn in self._next_tracked if prn in single)], by_prn
        ):
            self._sweep_is_due = True
        if math.isnan(self._swept_floor_db):
            self._swept_floor_db = floor_db
        self._sweep_is_due |= floor_db - self._swept_floor_db > _SWEEP_ON_FLOOR_CHANGE_DB
        self._swept_floor_db = min(self._swept_floor_db, floor_db)
        if single and self._sweep_is_due and self._second >= self._swept_at_s + _SWEEP_EVERY_S:
            self._look_twice(samples, self._home, DEEP, single, by_prn)
            self._swept_at_s, self._swept_floor_db, self._sweep_is_due = self._second, floor_db, False

    def _look_twice(
        self, samples: Baseband, window: Window, depth: Depth, prns: list[int], tracked: dict[int, Signal]
    ) -> bool:
        """Search tracked PRNs for a second peak, and note the outcome in their channels."""
        found = {s.prn: s for s in self._acquirer.find(samples, window, depth, prns, list(tracked.values()))}
        any_found = False
        for prn in prns:
            level_db = delay_us = offset_hz = math.nan
            if second := found.get(prn):
                delay_chips = second.delay_chips(tracked[prn], samples.rate_hz)
                if abs(delay_chips) > _MIN_SECOND_PEAK_CHIPS:
                    level_db = second.cn0_dbhz - tracked[prn].cn0_dbhz
                    delay_us = delay_chips / CHIP_RATE_HZ * 1e6
                    offset_hz = second.doppler_hz - tracked[prn].doppler_hz
                    any_found = True
            channel = self._tracker.channels[prn - 1]
            channel["second_peak_db"], channel["second_peak_delay_us"] = level_db, delay_us
            channel["second_peak_doppler_hz"] = offset_hz
        return any_found
