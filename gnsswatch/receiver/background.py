"""The search that goes on beside tracking, on a fixed budget: lost and risen satellites, second peaks."""

import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import ALL_PRNS, CODE_PERIOD_S, EPOCH_S
from gnsswatch.core.records import PROMPT
from gnsswatch.receiver.acquisition import (
    COLD_WINDOWS,
    Acquirer,
    Search,
    Tick,
    window_around,
    window_at,
    windows_beside,
)
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.loops import cn0_dbhz
from gnsswatch.receiver.refinement import MEASURED_S, Signal
from gnsswatch.receiver.rota import Rota
from gnsswatch.receiver.search import DEEP, GLANCE, QUICK, Depth, Window
from gnsswatch.receiver.second_peaks import SecondPeaks
from gnsswatch.receiver.tracker import Tracker

# The ticks of a second at which the searches run. The last one, 0, is left to navigation.
_ABSENT_TICK, _RARE_TICK, _DOUBLED_TICK = 2, 3, 4
# These say how often each kind gets its turn.
_RARE_EVERY_S = 3
_FULL_SKY_EVERY_S = 10
_LOST_FOR_S = 60

_PROBED_S = 2 * MEASURED_S + CODE_PERIOD_S
_FAINT_CN0_DBHZ = 32.0
_SWEEP_ON_FLOOR_CHANGE_DB = 0.15
_FEW_SATELLITES = 4
_SURGE = 0.55  # of the satellites' usual power over the floor
_BURIED_CN0_DBHZ = 38.0  # a sky this weak may have been drowned since the first sample
_STRANGER_CN0_DBHZ = 44.0


@dataclass
class _Lost:
    signal: Signal
    since_s: int


class _Allowance:
    """Something costly may be done a few times in a row, and then only now and then."""

    def __init__(self, burst: int, every_s: float) -> None:
        self._burst, self._every_s = burst, every_s
        self._repaid_at_s = 0.0

    def take(self, second: int) -> bool:
        if self._repaid_at_s - second > (self._burst - 1) * self._every_s:
            return False
        self._repaid_at_s = max(self._repaid_at_s, second) + self._every_s
        return True


class BackgroundSearch:
    def __init__(self, acquirer: Acquirer, tracker: Tracker) -> None:
        self._acquirer = acquirer
        self._tracker = tracker
        self._second_peaks = SecondPeaks(acquirer, tracker.channels)
        self._second = 0
        self._home = COLD_WINDOWS[0]
        self._drift_chips_s: float | None = None
        self._cold_plan = self._endless_cold_plan()
        self._last_seen: dict[int, _Lost] = {}
        self._next_absent = {QUICK: Rota(ALL_PRNS), DEEP: Rota(ALL_PRNS[::-1])}
        self._full_sky_at_s = 0
        self._sweeps, self._roll_calls = _Allowance(6, every_s=6), _Allowance(3, every_s=30)
        self._glances, self._patrols = _Allowance(5, every_s=10), _Allowance(1, every_s=30)
        self._swept_floor_db = math.inf
        self._sweep_is_due = True  # a spoofer may be there from the start
        self._has_newcomer = False
        self._usual_snr = 0.0

    def run(self, tick: int, samples: Baseband, grid: Records) -> None:
        """Call at the end of every tick, with its place in the second. Each has its part of the budget."""
        if tick == _ABSENT_TICK:
            self._seek_absent(samples, grid)
        elif tick == _RARE_TICK and (signals := self._tracker.present_signals()):
            self._seek_rarely(samples, grid, signals)
        elif tick == _DOUBLED_TICK and (signals := self._tracker.present_signals()):
            self._seek_false_sky(samples, grid, signals)

    def get_ahead(self, place: int, tick: Tick) -> None:
        """Call while a tick is under way, so that its epochs share the work of a deep search."""
        is_rare = place == _RARE_TICK and self._second % _RARE_EVERY_S == 0
        if not (is_rare or place == _DOUBLED_TICK) or not (signals := self._tracker.present_signals()):
            return
        search = None
        if not is_rare:
            search = self._second_peaks.likely_probe(tick.samples.last(_PROBED_S), self._home, signals)
        elif absent := self._absent():
            search = Search(tick.samples, self._home, DEEP, self._next_absent[DEEP].peek(absent))
        if search:
            self._acquirer.search_ahead(search, tick, signals)

    def _seek_rarely(self, samples: Baseband, grid: Records, signals: list[Signal]) -> None:
        turn = self._second % _RARE_EVERY_S
        if turn == 0 and (absent := self._absent()):
            self._take_up(self._find_next(samples, DEEP, absent, signals), samples, grid)
        elif turn == 1:
            self._sweep_is_due |= self._second_peaks.probe_far(samples.last(_PROBED_S), self._home, signals)

    def _seek_absent(self, samples: Baseband, grid: Records) -> None:
        self._second += 1
        signals = self._drop_cross_correlation_locks()
        for signal in signals:
            if signal.cn0_dbhz > _FAINT_CN0_DBHZ:
                self._last_seen[signal.prn] = _Lost(self._second_peaks.strongest(signal), self._second)
        if not signals:
            found = self._acquirer.survey(samples, [next(self._cold_plan)])
            self._sweep_is_due |= len(found) > 1
            self._tracker.start_behind(found, samples, grid)
            return
        self._move_home(signals)
        self._take_up(self._find_absent(samples, signals), samples, grid)
        is_buried = max(signal.cn0_dbhz for signal in signals) < _BURIED_CN0_DBHZ
        if is_buried and self._patrols.take(self._second):
            self._take_up_strangers(samples.last(MEASURED_S), grid)

    def _move_home(self, signals: list[Signal]) -> None:
        """A channel that has locked on a jammer's carrier knows nothing of the codes' drift."""
        has_bits = self._tracker.channels["edge_is_sure"]
        sound = [s for s in signals if has_bits[s.prn - 1] and s.cn0_dbhz > _FAINT_CN0_DBHZ]
        if len(sound) > len(signals) / 2:
            self._drift_chips_s = statistics.median(signal.code_drift_chips_s for signal in sound)
        self._home = window_around(signals)
        if self._drift_chips_s is not None:
            self._home = self._home._replace(code_drift_chips_s=self._drift_chips_s)

    def _seek_false_sky(self, samples: Baseband, grid: Records, signals: list[Signal]) -> None:
        self._sweep_is_due |= self._has_newcomer
        has_doubled = self._find_second_peaks(samples, signals, 10 * math.log10(grid["noise_power"].mean()))
        # A false sky of another time or place brings satellites of its own.
        if (self._has_newcomer or has_doubled) and self._roll_calls.take(self._second):
            found = self._acquirer.find(samples, self._home, DEEP, sorted(self._absent()), signals)
            self._take_up(found, samples, grid)
        self._has_newcomer = False

    def _take_up(self, found: list[Signal], samples: Baseband, grid: Records) -> None:
        self._has_newcomer |= any(
            signal.prn not in self._last_seen and signal.cn0_dbhz > _FAINT_CN0_DBHZ + 4 for signal in found
        )
        self._sweep_is_due |= len(found) > 1
        self._acquirer.check_sense(samples, found)
        self._tracker.start_behind(found, samples, grid)

    def answer_surge(self, samples: Baseband, grid: Records, rows: Records) -> None:
        """Call every tick. When the satellites fade together, see at once whether others drown them."""
        snr = float(np.nansum(rows["PC"] ** 2 / rows["noise_floor"])) / len(rows)
        if snr >= _SURGE * self._usual_snr:
            self._usual_snr = max(snr, self._usual_snr * 0.99)
        elif self._glances.take(self._second):
            self._usual_snr = snr
            self._take_up_strangers(samples.last(MEASURED_S), grid)

    def _take_up_strangers(self, samples: Baseband, grid: Records) -> None:
        tracked = {signal.prn: signal for signal in self._tracker.present_signals()}
        known = list(tracked.values())
        for window in (self._home, *windows_beside(self._home)):
            loud = self._acquirer.find(samples, window, GLANCE, ALL_PRNS, known)
            if sum(signal.cn0_dbhz > _STRANGER_CN0_DBHZ for signal in loud) >= 2:
                break
        else:
            return
        fresh = []
        for signal in self._acquirer.find(samples, window_around(loud), QUICK, ALL_PRNS, known):
            if signal.prn in tracked and self._level_dbhz(signal.prn) > _FAINT_CN0_DBHZ:
                self._second_peaks.note(tracked[signal.prn], signal, samples.rate_hz)
            else:
                fresh.append(signal)
        self._tracker.start_behind(fresh, samples, grid)

    def _level_dbhz(self, prn: int) -> float:
        """Of the last epoch alone, as the channel's own estimate lags a sudden fade."""
        channel = self._tracker.channels[prn - 1]
        snr = abs(channel["taps"][PROMPT]) ** 2 / channel["noise_floor"]
        return cn0_dbhz(float(snr - 1) / EPOCH_S)

    def _find_second_peaks(self, samples: Baseband, signals: list[Signal], floor_db: float) -> bool:
        """One satellite a second; all of them after a rise in power, or a find. True after a new one."""
        samples = samples.last(_PROBED_S)
        self._second_peaks.follow(samples, signals)
        self._sweep_is_due |= floor_db - self._swept_floor_db > _SWEEP_ON_FLOOR_CHANGE_DB
        self._swept_floor_db = min(self._swept_floor_db, floor_db)
        has_found = self._second_peaks.probe(samples, self._home, signals)
        if (has_found or self._sweep_is_due) and self._sweeps.take(self._second):
            has_found |= self._second_peaks.sweep(samples, self._home, signals)
            self._swept_floor_db, self._sweep_is_due = floor_db, has_found
        return has_found

    def _absent(self) -> set[int]:
        return set((np.flatnonzero(self._tracker.channels["prn"] == 0) + 1).tolist())

    def _endless_cold_plan(self) -> Iterator[tuple[Window, Depth]]:
        """With nothing in view: where the sky last was, and now and then far off."""
        far_windows = {QUICK: itertools.cycle(COLD_WINDOWS[1:]), DEEP: itertools.cycle(COLD_WINDOWS[1:])}
        for turn in itertools.count(2):
            depth = DEEP if turn % (2 * _FULL_SKY_EVERY_S) < 2 else QUICK
            is_far = turn % 4 == 3 if self._last_seen else turn % 2
            yield next(far_windows[depth]) if is_far else self._home, depth

    def _drop_cross_correlation_locks(self) -> list[Signal]:
        """A channel whose satellite has faded may slide on to a strong one. Returns the sound ones."""
        signals = self._tracker.present_signals()
        false_prns = [s.prn for s in signals if s.may_be_cross_correlation(signals, tolerance_hz=1.5)]
        for prn in false_prns:
            self._tracker.channels["prn"][prn - 1] = 0
        return [signal for signal in signals if signal.prn not in false_prns]

    def _find_absent(self, samples: Baseband, signals: list[Signal]) -> list[Signal]:
        absent = self._absent()
        if len(signals) < _FEW_SATELLITES and self._second >= self._full_sky_at_s + _FULL_SKY_EVERY_S:
            self._full_sky_at_s = self._second
            return self._acquirer.find(samples, self._home, DEEP, sorted(absent), signals)
        found = self._find_lost(samples, signals)
        if absent := absent - {signal.prn for signal in found}:
            found += self._find_next(samples, QUICK, absent, signals)
        return found

    def _find_next(
        self, samples: Baseband, depth: Depth, absent: set[int], signals: list[Signal]
    ) -> list[Signal]:
        prn = self._next_absent[depth].take(absent)
        return self._acquirer.find(samples, self._home, depth, [prn], signals)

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
