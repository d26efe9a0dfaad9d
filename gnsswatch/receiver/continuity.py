"""Noticing lost samples, and recovering from them.

A loss upsets every channel in the same epoch. So can an attack, or a hand over the antenna. From that
epoch on the rows are marked `disturbed`, until a short search has shown whether the same satellites are
still there, as strong as before, and have all moved together.
"""

import itertools
import math
import statistics
from collections import Counter
from dataclasses import replace

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CYCLES_PER_CHIP, EPOCH_S, PRN_COUNT
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import Event, EventKind
from gnsswatch.receiver.acquisition import Acquirer, window_at
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.refinement import Signal
from gnsswatch.receiver.search import Depth
from gnsswatch.receiver.tracker import Tracker, channel_signal

_COLLAPSE, _CODE_STEP, _PHASE_JUMP = range(3)
_MIN_WITNESSES = 3
_MIN_WITNESS_CN0_DBHZ = 34.0
_STRONG_CN0_DBHZ = 36.0
_MIN_SHIFT_CHIPS = 0.025
_LEVEL_CHANGE_DB = (-6.5, 2.0)  # a further loss in the epoch that is searched costs up to 6 dB
_DEAF_AFTER_FALSE_ALARM_S = 3.0
_ONE_EPOCH = Depth(4, 4)

_WATCH = np.dtype(
    [
        ("disturbed_epochs", "i8"),
        ("signs_seen", "u1", (3,)),
        ("deaf_until_s", "f8", (3,)),
        ("code_error_chips", "f8", (PRN_COUNT,)),
        ("phase_error_cycles", "f8", (PRN_COUNT,)),
    ],
    align=True,
)


@step
def _cast_votes(watch: Record, row: Record, votes: Floats) -> None:
    expected_snr = 10 ** (row.CN0 / 10) * EPOCH_S
    if 0.2 * expected_snr * row.noise_floor > row.PC**2:
        votes[_COLLAPSE] += 1
        return
    errors_chips, slot = watch.code_error_chips, row.PRN - 1
    errors_chips[slot] += 0.5 * (0.75 * (row.LC - row.EC) / (row.LC + row.EC) - errors_chips[slot])
    if abs(errors_chips[slot]) > max(_MIN_SHIFT_CHIPS, 0.6 / math.sqrt(expected_snr)):
        votes[_CODE_STEP] += math.copysign(1.0, errors_chips[slot])
    if not math.isnan(row.phase_error_cycles):
        # A phase that is always restless, as under a beating spoofer, has not jumped.
        usual_cycles = watch.phase_error_cycles[slot]
        votes[_PHASE_JUMP] += row.phase_error_cycles > 0.04 + max(
            0.8 / math.sqrt(expected_snr), 3 * usual_cycles
        )
        watch.phase_error_cycles[slot] += 0.1 * (row.phase_error_cycles - usual_cycles)


@kernel
def _watch_epochs(watches: Records, rows: Records, band: Records) -> None:
    watch = watches[0]
    votes = np.empty(3)
    for epoch in range(band.size):
        votes[:] = 0
        witnesses = 0
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if row.PRN and row.lock_epochs == 0:
                watch.code_error_chips[row.PRN - 1] = watch.phase_error_cycles[row.PRN - 1] = 0.0
            elif row.PRN and row.locked and row.CN0 > _MIN_WITNESS_CN0_DBHZ:
                witnesses += 1
                _cast_votes(watch, row, votes)
        disturbed = watch.disturbed_epochs > 0
        for sign in range(3):
            needed = max(_MIN_WITNESSES, witnesses * (0.34 if sign == _PHASE_JUMP else 0.55))
            if abs(votes[sign]) >= needed and band[epoch].t_s > watch.deaf_until_s[sign]:
                watch.signs_seen[sign], disturbed = 1, True
        watch.disturbed_epochs += disturbed
        band[epoch].disturbed = disturbed


def _common_shift_chips(dopplers_hz: Floats, shifts_chips: Floats) -> tuple[float, float] | None:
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
    line_chips = offset_chips + slope * dopplers_hz
    scatter_chips = float(np.median(np.abs(shifts_chips - line_chips)))
    moved = np.median(np.abs(line_chips)) > max(_MIN_SHIFT_CHIPS, 3 * scatter_chips)
    return (offset_chips, float(slope)) if moved and scatter_chips < 0.2 else None


class Continuity:
    def __init__(self, acquirer: Acquirer, tracker: Tracker, raw_rate_hz: float) -> None:
        self._acquirer = acquirer
        self._tracker = tracker
        self._raw_rate_hz = raw_rate_hz
        self._watch = np.zeros(1, _WATCH)
        # The channels at the last two calm tick ends. The newer may hold the first trace of a loss.
        self._calm = [tracker.channels.copy(), tracker.channels.copy()]
        self._edges_reported = False

    @property
    def disturbed(self) -> bool:
        return bool(self._watch["disturbed_epochs"][0])

    def mark(self, rows: Records, band: Records) -> None:
        _watch_epochs(self._watch, rows, band)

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
        t_s, watch = float(grid["t_s"][-1]), self._watch[0]
        if not self.disturbed:
            self.remember_channels()
            return self._moved_bit_edges(t_s)
        if watch["disturbed_epochs"] < 2:  # the last epoch has to lie wholly after the loss
            return None
        samples = samples.last(EPOCH_S)
        before, pairs = self._find_again(samples)
        event = self._restart(before, pairs, samples, grid) if pairs else None
        if event is None:
            watch["deaf_until_s"][watch["signs_seen"] > 0] = t_s + _DEAF_AFTER_FALSE_ALARM_S
            # A gap of whole milliseconds leaves the codes in place, and shows only in the bit edges.
            # Looking for them takes short integrations, which only strong signals can afford.
            self._tracker.channels["edge_moved_periods"] = 0
            self._tracker.recheck_bit_edges([new.prn for _, new in pairs if new.cn0_dbhz > _STRONG_CN0_DBHZ])
            self._edges_reported = False
        watch["disturbed_epochs"], watch["signs_seen"] = 0, 0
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
        if len(pairs) < max(_MIN_WITNESSES, sum(old.cn0_dbhz > _STRONG_CN0_DBHZ + 2 for old in before) / 2):
            return before, []
        change_db = statistics.median(new.cn0_dbhz - old.cn0_dbhz for old, new in pairs)
        return before, pairs if _LEVEL_CHANGE_DB[0] < change_db < _LEVEL_CHANGE_DB[1] else []

    def _restart(
        self, before: list[Signal], pairs: list[tuple[Signal, Signal]], samples: Baseband, grid: Records
    ) -> Event | None:
        """If the codes have moved together, lock afresh where they are now: also those too weak to find."""
        shifts_chips = np.array([new.delay_chips(old, samples.rate_hz) for old, new in pairs])
        line = _common_shift_chips(np.array([old.doppler_hz for old, _ in pairs]), shifts_chips)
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
        if gap_s > 0.03 or abs(offset_chips) < _MIN_SHIFT_CHIPS:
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
