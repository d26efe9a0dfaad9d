"""The receiver: conditioned samples in, epochs out.

Tracking runs epoch by epoch as samples arrive. All else (searches, decoding, the fix) runs at the end of
a tick, so no result depends on how the input is cut up. Those jobs take turns, to keep each epoch short.
"""

import math
from datetime import datetime

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import Records
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.navigation import NavigationReport
from gnsswatch.core.records import Epochs, Event
from gnsswatch.core.stopwatch import IDLE_STOPWATCH, Stage, Stopwatch
from gnsswatch.receiver.acquisition import Acquirer, Tick
from gnsswatch.receiver.background import BackgroundSearch
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.continuity import Continuity
from gnsswatch.receiver.correlator import Replicas
from gnsswatch.receiver.intake import TICK_EPOCHS, Piece
from gnsswatch.receiver.navigation import Navigator
from gnsswatch.receiver.tracker import Tracker
from gnsswatch.receiver.workers import Workers


class Receiver:
    def __init__(
        self,
        rate_hz: float,
        raw_rate_hz: float,
        workers: Workers,
        *,
        date: datetime | None = None,
        site: Site | None = None,
        stopwatch: Stopwatch = IDLE_STOPWATCH,
    ) -> None:
        replicas = Replicas(rate_hz)
        self._acquirer = Acquirer(replicas, workers)
        self._tracker = Tracker(replicas, rate_hz)
        self._background = BackgroundSearch(self._acquirer, self._tracker)
        self._continuity = Continuity(self._acquirer, self._tracker, raw_rate_hz)
        self._navigator = Navigator(self._tracker.channels, site or Site(), date)
        self._stopwatch = stopwatch
        self._epochs_done = 0
        self._slots = self._tracker.slots()

    @property
    def ephemerides(self) -> Records:
        return self._navigator.ephemerides

    def process(self, piece: Piece) -> Epochs:
        samples, band, grid = piece.samples, piece.band, piece.grid[-len(piece.band) :]
        if self._epochs_done == 0:
            self._start_tracking(samples)
            self._stopwatch.lap(Stage.SEARCH)
        grid["rx_s"] = self._navigator.time.receiver_time_s(grid["t_s"])
        rows = self._tracker.run(self._slots, samples, grid)
        self._continuity.watch.mark(rows, band)
        band["satellites"] = rows["locked"].sum(axis=1)
        band["second_peaks"] = (rows["second_peak_db"] < math.inf).sum(axis=1)
        self._epochs_done += len(band)
        self._stopwatch.lap(Stage.CORRELATE)
        if not piece.ends_tick:
            self._get_ahead(piece)

        gps_time = self._navigator.gps_time(float(grid["t_s"][-1]))
        events, navigation = (
            self._end_tick(samples, piece.grid, rows, band) if piece.ends_tick else ((), None)
        )
        self._stopwatch.lap(Stage.NAVIGATION)
        return Epochs(channels=rows, band=band, events=events, gps_time=gps_time, navigation=navigation)

    def _start_tracking(self, samples: Baseband) -> None:
        for signal in self._acquirer.survey(samples):
            self._tracker.start(signal, samples)
        self._slots = self._tracker.slots()
        self._continuity.remember_channels(ticks=2)

    def _get_ahead(self, piece: Piece) -> None:
        epochs_left = TICK_EPOCHS - len(piece.grid)
        tick = Tick(piece.samples._replace(end=piece.tick_end_sample), piece.samples.end, epochs_left)
        self._background.get_ahead(_place_in_second(self._epochs_done + epochs_left), tick)
        self._stopwatch.lap(Stage.SEARCH)

    def _end_tick(
        self, samples: Baseband, grid: Records, rows: Records, band: Records
    ) -> tuple[tuple[Event, ...], NavigationReport | None]:
        t_s = float(grid["t_s"][-1])
        if gap := self._continuity.end_tick(samples, grid):
            self._navigator.time.forget()
        elif not self._continuity.watch.disturbed_epochs:
            self._background.answer_surge(samples, grid, rows[-2:])
        is_sound = not (gap or band["disturbed"][-1])
        if is_sound and self._epochs_done % TICK_EPOCHS == 0:
            self._background.run(_place_in_second(self._epochs_done), samples, grid)
        self._acquirer.end_tick()
        self._stopwatch.lap(Stage.SEARCH)

        time_jump = navigation = None
        if self._epochs_done % EPOCHS_PER_S == 0:
            time_jump = self._navigator.decode(t_s)
            navigation = self._navigator.report(t_s)
            if is_sound and not time_jump:
                navigation = self._navigator.solve(navigation, rows[-1], band[-1])

        passed_samples = samples.end - samples.begin
        self._tracker.channels["code_start_sample"] -= passed_samples
        self._continuity.move_origin(passed_samples)
        self._slots = self._tracker.slots()
        return tuple(event for event in (gap, time_jump) if event), navigation


def _place_in_second(epochs_at_end: int) -> int:
    return epochs_at_end % EPOCHS_PER_S // TICK_EPOCHS
