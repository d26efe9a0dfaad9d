"""The bank of tracking channels: starting them, running them, and reading their state."""

import itertools

import numpy as np

from gnsswatch.core.arrays import Integers, Record, Records
from gnsswatch.core.constants import EPOCH_S, PRN_COUNT
from gnsswatch.core.records import OBSERVATION, unknown
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.channel import CHANNEL, HELD_FIELDS, NO_EDGE
from gnsswatch.receiver.correlator import Replicas, new_scratch
from gnsswatch.receiver.refinement import Signal
from gnsswatch.receiver.tracking import track

_IDLE_ROW = unknown(OBSERVATION)


def channel_signal(channel: Record) -> Signal:
    """Where a channel's replica stands."""
    return Signal(
        prn=int(channel["prn"]),
        doppler_hz=float(channel["doppler_hz"]),
        code_start_sample=float(channel["code_start_sample"]),
        code_drift_chips_s=float(channel["code_drift_chips_s"]),
        level_hz=float(channel["level_hz"]),
    )


class Tracker:
    def __init__(self, replicas: Replicas, rate_hz: float) -> None:
        self.channels = np.zeros(PRN_COUNT, CHANNEL)
        self._replicas = replicas
        self._scratch = new_scratch(rate_hz)
        self._lock_ids = itertools.count(1)

    def slots(self) -> Integers:
        return np.flatnonzero(self.channels["prn"])

    def present_signals(self) -> list[Signal]:
        present = (self.channels["prn"] > 0) & (self.channels["absent_s"] == 0)
        return [channel_signal(self.channels[slot]) for slot in np.flatnonzero(present)]

    def start(self, signal: Signal, samples: Baseband) -> None:
        """Begin a new lock at the start of these samples."""
        slot, rate_hz = signal.prn - 1, samples.rate_hz
        self._replicas.get(signal.prn, signal.period_samples(rate_hz))
        self.channels[slot] = np.zeros((), CHANNEL)
        channel = self.channels[slot]
        channel["prn"], channel["lock_id"] = signal.prn, next(self._lock_ids)
        channel["code_start_sample"] = signal.first_start_in(samples)
        channel["code_drift_chips_s"] = signal.code_drift_chips_s
        channel["doppler_hz"] = signal.doppler_hz
        channel["epoch_cycles"] = signal.doppler_hz * (samples.begin - channel["code_start_sample"]) / rate_hz
        channel["level_hz"], channel["presence_hz"] = signal.level_hz, min(signal.level_hz, 3000.0)
        channel["bit_edge"] = NO_EDGE
        for name in ("tow_at_start_ms", *HELD_FIELDS):
            channel[name] = np.nan

    def start_behind(self, signals: list[Signal], samples: Baseband, grid: Records) -> None:
        """Begin new locks in samples that the other channels have passed, and catch up with them."""
        if not signals:
            return
        for signal in signals:
            self.start(signal, samples)
        slots = np.array([signal.prn - 1 for signal in signals])
        self.run(slots, samples, grid[-round(samples.duration_s / EPOCH_S) :])
        self.channels["lock_epochs"][slots] = 0

    def recheck_bit_edges(self, prns: list[int]) -> None:
        for name in ("edge_is_sure", "has_whole_bit", "sign_changes"):
            self.channels[name][[prn - 1 for prn in prns]] = 0

    def run(self, slots: Integers, samples: Baseband, grid: Records) -> Records:
        """Returns observations, shaped (epoch, slot)."""
        rows = _IDLE_ROW.repeat(len(grid) * len(slots)).reshape(len(grid), len(slots))
        tables, table_periods = self._replicas.tables, self._replicas.period_samples
        track(self.channels, slots, tables, table_periods, samples, grid, self._scratch, rows)
        return rows
