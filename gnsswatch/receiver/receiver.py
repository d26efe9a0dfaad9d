"""The receiver: raw samples in, epochs out.

Tracking runs epoch by epoch as samples arrive. All else (searches, decoding, the fix) runs at the end of
a *tick* of ten epochs, counted from the first sample, so no result depends on how the input is cut up.
"""

import math
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import Integers, RawSamples, Records
from gnsswatch.core.constants import EPOCH_S, EPOCHS_PER_S
from gnsswatch.core.navigation import NavigationReport
from gnsswatch.core.records import BAND, Epochs, Event, unknown
from gnsswatch.core.samples import SampleFormat
from gnsswatch.receiver.acquisition import Acquirer
from gnsswatch.receiver.background import BackgroundSearch
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.channel import GRID
from gnsswatch.receiver.continuity import Continuity
from gnsswatch.receiver.correlator import Replicas
from gnsswatch.receiver.frontend import Frontend
from gnsswatch.receiver.navigation import Navigator
from gnsswatch.receiver.spectrum import spectrum_db, tonality_db
from gnsswatch.receiver.tracker import Tracker
from gnsswatch.receiver.workers import Workers

TICK_EPOCHS = 10

_KEPT_S = 0.012  # a channel's next integration begins up to 10 ms before the end of a tick
_UNKNOWN_BAND = unknown(BAND)


class Receiver:
    def __init__(
        self,
        sample_format: SampleFormat,
        *,
        start_s: float = 0.0,
        date: datetime | None = None,
        site: Site | None = None,
        threads: int | None = None,
    ) -> None:
        self._frontend = Frontend(sample_format)
        self.rate_hz = self._frontend.rate_hz
        self._start_s = start_s
        workers, replicas = Workers(threads), Replicas(self.rate_hz)
        self._acquirer = Acquirer(replicas, workers)
        self._tracker = Tracker(replicas, self.rate_hz, workers)
        self._background = BackgroundSearch(self._acquirer, self._tracker)
        self._continuity = Continuity(self._acquirer, self._tracker, sample_format.sample_rate_hz)
        self._navigator = Navigator(self._tracker.channels, site or Site(), date)

        self._waiting: list[RawSamples] = []
        self._waiting_components = 0
        self._epochs_done = 0
        # The buffer holds the end of the tick before, and then this tick.
        self._kept_samples = math.ceil(self.rate_hz * _KEPT_S / 16) * 16
        capacity = self._kept_samples + math.ceil(self.rate_hz * EPOCH_S * TICK_EPOCHS) + 1
        self._i, self._q = np.zeros(capacity, np.float32), np.zeros(capacity, np.float32)
        self._grid = np.zeros(TICK_EPOCHS, GRID)
        self._last_noise_power = 0.0
        self._plan_tick()

    @property
    def ephemerides(self) -> Records:
        return self._navigator.ephemerides

    def feed(self, raw: RawSamples) -> Iterator[Epochs]:
        """Take any number of whole samples, and yield the epochs that they complete."""
        self._waiting.append(raw)
        self._waiting_components += raw.size
        # The first tick is searched before it is tracked, so it has to be there whole.
        while (count := self._epochs_waiting()) >= (1 if self._epochs_done else TICK_EPOCHS):
            yield self._process(count, ends_tick=(self._epochs_done + count) % TICK_EPOCHS == 0)

    def finish(self) -> Iterator[Epochs]:
        """Call at the end of the input, for one that is shorter than a tick."""
        if count := self._epochs_waiting():
            yield self._process(count, ends_tick=True)

    def _plan_tick(self) -> None:
        epochs = self._epochs_done + np.arange(TICK_EPOCHS + 1)
        instants = epochs * self.rate_hz / EPOCHS_PER_S
        instants -= math.floor(instants[0]) - self._kept_samples
        self._bounds: Integers = instants.astype(np.int64)
        self._grid["end_sample"] = instants[1:]
        self._grid["t_s"] = self._start_s + epochs[1:] / EPOCHS_PER_S
        self._grid["rx_s"] = self._navigator.time.receiver_time_s(self._grid["t_s"])
        self._slots = self._tracker.slots()

    def _epochs_waiting(self) -> int:
        """Up to the end of this tick."""
        ahead = self._bounds[self._epochs_done % TICK_EPOCHS :]
        waiting_samples = self._waiting_components // self._frontend.components_per_sample
        return int(ahead.searchsorted(ahead[0] + waiting_samples, side="right")) - 1

    def _take_raw(self, sample_count: int) -> RawSamples:
        components = sample_count * self._frontend.components_per_sample
        joined = self._waiting[0] if len(self._waiting) == 1 else np.concatenate(self._waiting)
        self._waiting = [joined[components:]] if joined.size > components else []
        self._waiting_components -= components
        return joined[:components]

    def _process(self, count: int, ends_tick: bool) -> Epochs:
        first = self._epochs_done % TICK_EPOCHS
        bounds, grid = self._bounds[first : first + count + 1], self._grid[first : first + count]
        band = _UNKNOWN_BAND.repeat(count)
        band["t_s"] = grid["t_s"]
        raw = self._take_raw(int(bounds[-1] - bounds[0]))
        noise_power = self._frontend.convert(raw, bounds, self._i, self._q, band)
        # An integration may begin in the epoch before. Across a gain step, the higher floor is the safe one.
        grid["noise_power"] = np.maximum(noise_power, [self._last_noise_power, *noise_power[:-1]])
        self._last_noise_power = noise_power[-1]

        samples = Baseband(self._i, self._q, self.rate_hz, self._kept_samples, int(bounds[-1]))
        if self._epochs_done == 0:
            self._start_tracking(samples)
        rows = self._tracker.run(self._slots, samples, grid)
        self._continuity.watch.mark(rows, band)
        band["satellites"] = rows["locked"].sum(axis=1)
        band["second_peaks"] = np.isfinite(rows["second_peak_db"]).sum(axis=1)
        self._epochs_done += count

        gps_time = self._navigator.gps_time(float(grid["t_s"][-1]))
        if not ends_tick:
            return Epochs(channels=rows, band=band, gps_time=gps_time)
        events, navigation = self._end_tick(samples, self._grid[: first + count], rows, band)
        return Epochs(channels=rows, band=band, events=events, gps_time=gps_time, navigation=navigation)

    def _start_tracking(self, samples: Baseband) -> None:
        for signal in self._acquirer.survey(samples):
            self._tracker.start(signal, samples)
        self._slots = self._tracker.slots()
        self._continuity.remember_channels(ticks=2)

    def _end_tick(
        self, samples: Baseband, grid: Records, rows: Records, band: Records
    ) -> tuple[tuple[Event, ...], NavigationReport | None]:
        band["spectrum_db"][-1] = spectrum_db(samples, self._frontend.scale)
        band["tonality_db"][-1] = tonality_db(samples)
        if gap := self._continuity.end_tick(samples, grid):
            self._navigator.time.forget()
        elif not self._continuity.watch.disturbed_epochs:
            self._background.answer_surge(samples, grid, rows[-2:])
        time_jump = navigation = None
        if self._epochs_done % EPOCHS_PER_S == 0:
            time_jump = self._navigator.decode(float(grid["t_s"][-1]))
            navigation = self._navigator.report(float(grid["t_s"][-1]))
            if not (band["disturbed"][-1] or gap or time_jump):
                navigation = self._navigator.solve(navigation, rows[-1], band[-1])
                self._background.run(samples, grid)

        passed_samples = samples.end - self._kept_samples
        for component in (self._i, self._q):
            component[: self._kept_samples] = component[passed_samples : samples.end]
        self._tracker.channels["code_start_sample"] -= passed_samples
        self._continuity.move_origin(passed_samples)
        self._plan_tick()
        return tuple(event for event in (gap, time_jump) if event), navigation
