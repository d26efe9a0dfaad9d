"""The receiver's half of the pipeline. It tells why, when the opening shows no satellite."""

import dataclasses
from collections.abc import Iterable, Iterator

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.records import Epochs, Event, EventKind
from gnsswatch.core.samples import IqSource
from gnsswatch.core.stopwatch import IDLE_STOPWATCH, Stage, Stopwatch
from gnsswatch.monitor.opening import Opening, inversion_error
from gnsswatch.receiver.acquisition import InvertedSpectrumError
from gnsswatch.receiver.intake import Intake, Piece
from gnsswatch.receiver.receiver import Receiver
from gnsswatch.receiver.workers import Workers, map_aside

_PIECES_AHEAD = 10


class Reception:
    def __init__(
        self, source: IqSource, site: Site | None, threads: int | None, stopwatch: Stopwatch = IDLE_STOPWATCH
    ) -> None:
        workers = Workers(threads)
        # Other sources may come in real time, and their verdicts must not wait for later samples.
        self._looks_ahead = workers.count > 1 and getattr(source, "is_at_hand", False)
        self._intake = Intake(source.sample_format, source.start_s)
        self.rate_hz = self._intake.rate_hz
        self.receiver = Receiver(
            self.rate_hz,
            source.sample_format.sample_rate_hz,
            workers,
            date=source.first_sample_utc,
            site=site,
            stopwatch=stopwatch,
        )
        self._source, self._opening, self._stopwatch = source, Opening(source), stopwatch
        self._is_checked = False

    def run(self) -> Iterator[Epochs]:
        """With a second core, the channels run there while this thread reads on and its caller judges."""
        if not self._looks_ahead:
            return self._watched(map(self._process, self._all_pieces()))
        self._intake.keep_pieces(_PIECES_AHEAD)
        return self._watched(map_aside(self._process, self._all_pieces(), _PIECES_AHEAD))

    def feed(self, raw: RawSamples) -> Iterator[Epochs]:
        return self._watched(map(self._process, self._pieces(raw)))

    def finish(self) -> Iterator[Epochs]:
        return self._watched(map(self._process, self._intake.finish()))

    def _all_pieces(self) -> Iterator[Piece]:
        for raw in self._source.blocks():
            yield from self._pieces(raw)
        yield from self._intake.finish()

    def _pieces(self, raw: RawSamples) -> Iterator[Piece]:
        self._opening.keep(raw)
        return self._intake.feed(raw)

    def _process(self, piece: Piece) -> Epochs:
        self._stopwatch.lap(Stage.UNPACK)
        return self.receiver.process(piece)

    def _watched(self, received: Iterable[Epochs]) -> Iterator[Epochs]:
        try:
            for epochs in received:
                was_checked, self._is_checked = self._is_checked, True
                yield epochs if was_checked else _checked(epochs, self._opening)
        except InvertedSpectrumError:
            raise inversion_error(self._source) from None


def _checked(first: Epochs, opening: Opening) -> Epochs:
    opening.check_placement(first.channels["TCD"][0].tolist(), first.channels["CN0"][0].tolist())
    if not first.channels.size:
        silence = Event(
            t_s=float(first.band["t_s"][-1]), kind=EventKind.RECEIVER, evidence=opening.explain_silence()
        )
        first = dataclasses.replace(first, events=(silence,))
    opening.release()
    return first
