"""Putting GNSS-SDR's readings back into epochs.

They come a channel at a time, and one channel may run well ahead of another. Nothing comes at all while no
channel has a range. No single reading can move the clock, since anything may arrive on a UDP port.
"""

from gnsswatch.capture.gnss_sdr.epochs import no_measurements
from gnsswatch.capture.gnss_sdr.messages import Reading
from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import EPOCHS_PER_S

_WAITED_EPOCHS = 2 * EPOCHS_PER_S
_LATE_EPOCHS = 20 * EPOCHS_PER_S  # GNSS-SDR's buffer holds about half as many
_LONGEST_GAP_EPOCHS = 600 * EPOCHS_PER_S
_WITNESSES = 25
_LOCKS_PER_START = 1 << 20


class Regrouper:
    """Its epochs are consecutive, and are counted from the first reading."""

    def __init__(self) -> None:
        self.starts = 0
        """How often GNSS-SDR's clock had to be set against the run's: once, unless it restarts or stalls."""
        self._rate_hz = self._shift = self._next = 0
        self._newest = -1
        self._newest_by_prn: dict[int, int] = {}
        self._waiting: dict[int, list[Reading]] = {}
        self._strays: list[Reading] = []

    def add(self, reading: Reading) -> bool:
        """Returns whether it fits the clock."""
        ahead = reading.epoch + self._shift - self._newest
        if (
            self._newest_by_prn
            and reading.rate_hz == self._rate_hz
            and -_LATE_EPOCHS < ahead <= _WAITED_EPOCHS
        ):
            self._keep(reading)
            self._strays.clear()
            return True
        if self._strays and not _are_close(self._strays[-1], reading):
            self._strays.clear()
        self._strays.append(reading)
        if len(self._strays) == _WITNESSES:
            self._follow_strays()
        return not self._strays

    def take(self) -> Records:
        """The epochs that every satellite has reached, other than one that has fallen silent."""
        heard = [epoch for epoch in self._newest_by_prn.values() if epoch > self._newest - _WAITED_EPOCHS]
        return self._take_until(min(heard, default=-1) + 1)

    def take_in_silence(self, empty_epochs: int) -> Records:
        """All that waits, and then so many epochs without a satellite."""
        self._newest_by_prn.clear()
        return self._take_until(self._end() + empty_epochs)

    def _end(self) -> int:
        return max(self._newest + 1, self._next)

    def _keep(self, reading: Reading) -> None:
        """One that comes too late still makes the others wait for its satellite."""
        epoch = reading.epoch + self._shift
        self._newest_by_prn[reading.prn] = max(epoch, self._newest_by_prn.get(reading.prn, epoch))
        self._newest = max(self._newest, epoch)
        if epoch >= self._next:
            self._waiting.setdefault(epoch, []).append(reading)

    def _follow_strays(self) -> None:
        first, rate_hz = min(stray.epoch for stray in self._strays), self._strays[0].rate_hz
        if rate_hz != self._rate_hz or not 0 <= first + self._shift - self._end() <= _LONGEST_GAP_EPOCHS:
            self._rate_hz, self._shift = rate_hz, self._end() - first
            self.starts += 1
        for stray in self._strays:
            self._keep(stray)
        self._strays.clear()

    def _take_until(self, end: int) -> Records:
        measurements = no_measurements(max(end - self._next, 0))
        for row, epoch in enumerate(range(self._next, end)):
            for reading in self._waiting.pop(epoch, ()):
                lock = self.starts * _LOCKS_PER_START + reading.channel
                measurements[row, reading.prn - 1] = (lock, *reading.values)
        self._next += len(measurements)
        return measurements


def _are_close(one: Reading, other: Reading) -> bool:
    return one.rate_hz == other.rate_hz and abs(one.epoch - other.epoch) <= _WAITED_EPOCHS
