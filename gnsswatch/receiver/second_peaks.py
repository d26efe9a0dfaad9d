"""The search for a second peak on the satellites that are tracked."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import ALL_PRNS, CHIP_RATE_HZ
from gnsswatch.receiver.acquisition import Acquirer, Search, window_at, windows_beside
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.refinement import Signal
from gnsswatch.receiver.rota import Rota
from gnsswatch.receiver.search import DEEP, DEEPER, QUICK, Depth, Window

_MIN_DISTANCE_CHIPS = 1.5
_EXPECTED_WITHIN_HZ = 250.0
# A false sky is usually strongest where the true one is. None stands for every satellite in turn.
_ROUTINE_RANKS = (0, 1, 0, None, 2, 0, 1, None)


class SecondPeaks:
    """Each method takes the tracked signals, and notes what it finds in their channels."""

    def __init__(self, acquirer: Acquirer, channels: Records) -> None:
        self._acquirer = acquirer
        self._channels = channels
        self._rota = Rota(ALL_PRNS)
        self._probes = self._far_probes = 0

    def follow(self, samples: Baseband, tracked: list[Signal]) -> None:
        """Look again at each peak that is known."""
        for signal in tracked:
            if self._is_doubled(signal):
                offset_hz = float(self._channels["second_peak_doppler_hz"][signal.prn - 1])
                self._look_beside(samples, signal, offset_hz, tracked)

    def probe(self, samples: Baseband, home: Window, tracked: list[Signal]) -> bool:
        """Try one satellite. Returns whether it has a second peak."""
        if (prn := self._next_probed(tracked, self._rota.take)) is None:
            return False
        self._probes += 1
        return self._look(samples, home, DEEP, [prn], tracked)

    def likely_probe(self, samples: Baseband, home: Window, tracked: list[Signal]) -> Search | None:
        prn = self._next_probed(tracked, self._rota.peek)
        return None if prn is None else Search(samples, home, DEEP, prn)

    def probe_far(self, samples: Baseband, home: Window, tracked: list[Signal]) -> bool:
        """The same for the strongest, in the next of the windows beside home."""
        self._far_probes += 1
        far, strongest = windows_beside(home), [signal.prn for signal in self._single(tracked)[:1]]
        return self._look(samples, far[self._far_probes % len(far)], QUICK, strongest, tracked)

    def sweep(self, samples: Baseband, home: Window, tracked: list[Signal]) -> bool:
        """Try every satellite. Returns whether any has a second peak that was not known."""
        single = self._single(tracked)
        self._look(samples, home, DEEP, [signal.prn for signal in single], tracked)
        if len(self._single(tracked)) == len(tracked):
            for window in windows_beside(home):
                self._look(samples, window, QUICK, [single[0].prn], tracked)
        offsets_hz = [
            self._channels["second_peak_doppler_hz"][s.prn - 1] for s in tracked if self._is_doubled(s)
        ]
        # A false place near the true one moves every Doppler alike, so the rest can be sought more deeply.
        for signal in self._single(tracked) if offsets_hz else ():
            self._look_beside(samples, signal, float(statistics.median_low(offsets_hz)), tracked)
        return len(self._single(tracked)) < len(single)

    def strongest(self, tracked: Signal) -> Signal:
        """With the Doppler of its second peak, if that is the stronger one."""
        channel = self._channels[tracked.prn - 1]
        offset_hz = float(channel["second_peak_doppler_hz"]) if channel["second_peak_db"] > 0 else 0.0
        return replace(tracked, doppler_hz=tracked.doppler_hz + offset_hz)

    def note(self, tracked: Signal, second: Signal | None, rate_hz: float) -> bool:
        level_db = delay_us = offset_hz = math.nan
        if second and abs(delay_chips := second.delay_chips(tracked, rate_hz)) > _MIN_DISTANCE_CHIPS:
            level_db = second.cn0_dbhz - tracked.cn0_dbhz
            delay_us = delay_chips / CHIP_RATE_HZ * 1e6
            offset_hz = second.doppler_hz - tracked.doppler_hz
        channel = self._channels[tracked.prn - 1]
        channel["second_peak_db"], channel["second_peak_delay_us"] = level_db, delay_us
        channel["second_peak_doppler_hz"] = offset_hz
        return not math.isnan(level_db)

    def _next_probed(self, tracked: list[Signal], in_turn: Callable[[list[int]], int]) -> int | None:
        if not (prns := [signal.prn for signal in self._single(tracked)]):
            return None
        rank = _ROUTINE_RANKS[self._probes % len(_ROUTINE_RANKS)]
        return in_turn(prns) if rank is None else prns[rank % len(prns)]

    def _is_doubled(self, signal: Signal) -> bool:
        return bool(np.isfinite(self._channels["second_peak_db"][signal.prn - 1]))

    def _single(self, tracked: list[Signal]) -> list[Signal]:
        """Strongest first."""
        return sorted((s for s in tracked if not self._is_doubled(s)), key=lambda signal: -signal.level_hz)

    def _look_beside(
        self, samples: Baseband, signal: Signal, offset_hz: float, tracked: list[Signal]
    ) -> None:
        window = window_at(replace(signal, doppler_hz=signal.doppler_hz + offset_hz), _EXPECTED_WITHIN_HZ)
        self._look(samples, window, DEEPER, [signal.prn], tracked)

    def _look(
        self, samples: Baseband, window: Window, depth: Depth, prns: list[int], tracked: list[Signal]
    ) -> bool:
        found = {s.prn: s for s in self._acquirer.find(samples, window, depth, prns, tracked)} if prns else {}
        outcomes = [self.note(s, found.get(s.prn), samples.rate_hz) for s in tracked if s.prn in prns]
        return any(outcomes)
