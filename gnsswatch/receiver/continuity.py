"""Noticing lost samples, and recovering from them.

A loss upsets every channel in the same epoch. So can an attack, or a hand over the antenna. From that
epoch on the rows are marked `disturbed`, until a short search has shown whether the same satellites are
still there, as strong as before, and have all moved together.
"""

import itertools
import statistics
from collections import Counter
from dataclasses import replace

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CYCLES_PER_CHIP, EPOCH_S
from gnsswatch.core.records import Event, EventKind
from gnsswatch.receiver.acquisition import Acquirer, window_at
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.disturbance import MIN_SHIFT_CHIPS, MIN_WITNESSES, DisturbanceWatch
from gnsswatch.receiver.refinement import Signal
from gnsswatch.receiver.search import Depth
from gnsswatch.receiver.tracker import Tracker, channel_signal

_STRONG_CN0_DBHZ = 36.0
_LEVEL_CHANGE_DB = (-6.5, 2.0)  # a further loss in the epoch that is searched costs up to 6 dB
_ONE_EPOCH = Depth(4, 4)


def _common_shift_chips(
    dopplers_hz: Floats, shifts_chips: Floats, sample_chips: float
) -> tuple[float, float] | None:
    """The line, shift against Doppler, that a gap would leave; None if the shifts show no gap.

    A gap moves every code alike. A long one also skips each satellite's own motion.
    """
    shifts_chips = (
        shifts_chips[0] + (shifts_chips - shifts_chips[0] + CODE_CHIPS / 2) % CODE_CHIPS - CODE_CHIPS / 2
    )
    slopes = [
        (shifts_chips[a] - shifts_chips[b]) / (dopplers_hz[a] - dopplers_hz[b])
        for a, b in itertools.combinations(range(len(shifts_chips)), 2)
        if abs(dopplers_hz[a] - dopplers_hz[b]) > 500
    ]
    slope = min(statistics.median(slopes), 0.0) if len(slopes) >= 3 else 0.0
    offset_chips = float(np.median(shifts_chips - slope * dopplers_hz))
    if abs(offset_chips) < 0.7 * sample_chips:  # samples are lost whole
        offset_chips = 0.0
        slope = min(slope and float(dopplers_hz @ shifts_chips / (dopplers_hz @ dopplers_hz)), 0.0)
    line_chips = offset_chips + slope * dopplers_hz
    scatter_chips = float(np.median(np.abs(shifts_chips - line_chips)))
    moved = np.median(np.abs(line_chips)) > max(MIN_SHIFT_CHIPS, 3 * scatter_chips)
    return (offset_chips, float(slope)) if moved and scatter_chips < 0.2 else None


class Continuity:
    def __init__(self, acquirer: Acquirer, tracker: Tracker, raw_rate_hz: float) -> None:
        self._acquirer = acquirer
        self._tracker = tracker
        self._raw_rate_hz = raw_rate_hz
        self.watch = DisturbanceWatch()
        # The channels at the last two calm tick ends. The newer may hold the first trace of a loss.
        self._calm = [tracker.channels.copy(), tracker.channels.copy()]
        self._edges_reported = False

    def remember_channels(self, ticks: int = 1) -> None:
        for _ in range(ticks):
            self._calm = [
                self._calm[1],
                self._tracker.channels.view(np.uint8).copy().view(self._calm[1].dtype),
            ]

    def move_origin(self, samples: int) -> None:
        for channels in self._calm:
            channels["code_start_sample"] -= samples

    def end_tick(self, samples: Baseband, grid: Records) -> Event | None:
        """Returns an event when samples were lost. Receiver time means nothing after that."""
        t_s = float(grid["t_s"][-1])
        if not self.watch.disturbed_epochs:
            self.remember_channels()
            return self._moved_bit_edges(t_s)
        if self.watch.disturbed_epochs < 2:  # the last epoch has to lie wholly after the loss
            return None
        samples = samples.last(EPOCH_S)
        before, pairs = self._find_again(samples)
        event = self._restart(before, pairs, samples, grid) if pairs else None
        if event is None:
            # A gap of whole milliseconds leaves the codes in place, and shows only in the bit edges.
            # Looking for them takes short integrations, which only strong signals can afford.
            self._tracker.channels["edge_moved_periods"] = 0
            self._tracker.recheck_bit_edges([new.prn for _, new in pairs if new.cn0_dbhz > _STRONG_CN0_DBHZ])
            self._edges_reported = False
        self.watch.settle(t_s, was_a_loss=event is not None)
        self.remember_channels(ticks=2)
        return event

    def _find_again(self, samples: Baseband) -> tuple[list[Signal], list[tuple[Signal, Signal]]]:
        """The signals before the disturbance, strongest first, and each one that is still there beside
        its new self. There are no such pairs unless the sky as a whole is as strong as it was."""
        channels, calm = self._tracker.channels, self._calm[0]
        unbroken = (channels["prn"] > 0) & (channels["lock_id"] == calm["lock_id"]) & (calm["absent_s"] == 0)
        before = sorted(map(channel_signal, calm[unbroken]), key=lambda signal: -signal.level_hz)
        pairs = [
            (old, new)
            for old in before
            for new in self._acquirer.find(samples, window_at(old, 200.0), _ONE_EPOCH, [old.prn], ())
        ]
        if len(pairs) < max(MIN_WITNESSES, sum(old.cn0_dbhz > _STRONG_CN0_DBHZ + 2 for old in before) / 2):
            return before, []
        change_db = statistics.median(new.cn0_dbhz - old.cn0_dbhz for old, new in pairs)
        return before, pairs if _LEVEL_CHANGE_DB[0] < change_db < _LEVEL_CHANGE_DB[1] else []

    def _restart(
        self, before: list[Signal], pairs: list[tuple[Signal, Signal]], samples: Baseband, grid: Records
    ) -> Event | None:
        """If the codes have moved together, lock afresh where they are now: also those too weak to find."""
        shifts_chips = np.array([new.delay_chips(old, samples.rate_hz) for old, new in pairs])
        line = _common_shift_chips(
            np.array([old.doppler_hz for old, _ in pairs]), shifts_chips, CHIP_RATE_HZ / self._raw_rate_hz
        )
        if line is None:
            return None
        offset_chips, chips_per_hz = line
        moved = {
            old.prn: old.delayed(offset_chips + chips_per_hz * old.doppler_hz, samples.rate_hz)
            for old in before
        }
        moved |= {old.prn: replace(new, level_hz=old.level_hz) for old, new in pairs}
        self._tracker.channels["prn"] = 0
        self._tracker.start_behind(list(moved.values()), samples, grid)
        return Event(
            t_s=float(grid["t_s"][-1]),
            kind=EventKind.RECEIVER,
            prns=tuple(sorted(old.prn for old, _ in pairs)),
            evidence=f"lost samples: every code jumped together, by {self._describe_gap(*line)}",
        )

    def _describe_gap(self, offset_chips: float, chips_per_hz: float) -> str:
        gap_s = -chips_per_hz * CYCLES_PER_CHIP
        if gap_s > 0.03 or not offset_chips:
            return f"about {gap_s:.2f} s"
        part_s = -offset_chips % CODE_CHIPS / CHIP_RATE_HZ
        return f"{part_s * 1e6:.2f} us ({part_s * self._raw_rate_hz:.0f} samples), modulo 1 ms"

    def _moved_bit_edges(self, t_s: float) -> Event | None:
        moved_ms = self._tracker.channels["edge_moved_periods"]
        if self._edges_reported or np.count_nonzero(moved_ms) < 2:
            return None
        gap_ms = Counter(moved_ms[moved_ms > 0].tolist()).most_common(1)[0][0]
        self._edges_reported = True
        self._tracker.recheck_bit_edges((np.flatnonzero(moved_ms == 0) + 1).tolist())
        return Event(
            t_s=t_s,
            kind=EventKind.RECEIVER,
            prns=tuple((np.flatnonzero(moved_ms) + 1).tolist()),
            evidence=f"lost samples: the data bits jumped together, by {gap_ms} ms, modulo 20 ms",
        )
