"""Keeping a run folder up to date as blocks arrive."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gnsswatch.core.constants import EPOCH_S, EPOCHS_PER_S, LIGHT_SPEED_MPS, PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import Event, EventKind, Verdict
from gnsswatch.detector.alarms import MIN_JUDGED_SATELLITES
from gnsswatch.detector.verdict import MIN_JUDGED_FRACTION, START_UP_S, Tally
from gnsswatch.monitor.block import Block, observable_columns, receiver_columns
from gnsswatch.store.run_folder import RunWriter, Status, Summary

PART_S = 8

_TRACKED_EPOCHS = 3


class Writer(Protocol):
    def write_event(self, event: Event) -> None: ...

    def write_rows(self, blocks: Sequence[Block]) -> None: ...

    def write_summary(self, summary: Summary) -> None: ...

    def close(self) -> None:
        """Raises `OSError` for a write that has failed since it returned."""


class _DirectWriter(RunWriter):
    def write_rows(self, blocks: Sequence[Block]) -> None:
        self.observables.write(observable_columns(blocks))
        self.receiver.write(receiver_columns(blocks))

    def close(self) -> None:
        pass


class Recorder:
    """The folder appears with the first block, so input that is refused at once leaves nothing behind."""

    def __init__(
        self,
        folder: Path,
        start_s: float,
        settings: dict[str, Any],
        versions: dict[str, str],
        open_writer: Callable[[], Writer] | None = None,
    ) -> None:
        self.missed_s = 0.0
        """The time for which a live source gave no samples. It counts as not judged."""
        self._open_writer = open_writer or partial(_DirectWriter, folder)
        self._start_s, self._settings, self._versions = start_s, settings, versions
        self._writer: Writer | None = None
        self._waiting: list[Block] = []
        self._stored_epochs = 0
        self._tally = Tally()
        self._first_events: dict[EventKind, Event] = {}
        self._locked_epochs = np.zeros(PRN_COUNT + 1, np.int64)
        self._position: Position | None = None
        self._oscillator_ppm: float | None = None

    def record(self, add_all: Callable[[], None]) -> Summary:
        """Call what adds the blocks, and close the folder however that ends."""
        try:
            add_all()
        except KeyboardInterrupt:
            return self._close("interrupted")
        except Exception as error:
            if self._writer:
                with contextlib.suppress(OSError):  # the first failure is the one to report
                    self._close("failed", str(error))
            raise
        if not self._writer:
            raise InputError(
                f"{self._settings['source']}: it is shorter than one epoch of {EPOCH_S * 1e3:g} ms."
            )
        return self._close("complete")

    def add(self, block: Block) -> None:
        writer = self._begun()
        self._waiting.append(block)
        self._tally.add(block.states)
        self._locked_epochs += np.bincount(
            block.channels["PRN"][block.channels["locked"]], minlength=PRN_COUNT + 1
        )
        if np.isfinite((last := block.band[-1])["lat_deg"]):
            self._position = Position(float(last["lat_deg"]), float(last["lon_deg"]), float(last["height_m"]))
            self._oscillator_ppm = round(float(last["clock_drift_mps"]) / LIGHT_SPEED_MPS * 1e6, 3)
        if block.events:
            self.add_events(*block.events)
        if self._tally.epochs - self._stored_epochs >= PART_S * EPOCHS_PER_S:
            self._store_parts(writer)
            writer.write_summary(self._summary("running"))

    def add_events(self, *events: Event) -> None:
        writer = self._begun()
        for event in events:
            self._first_events.setdefault(event.kind, event)
        for event in events:
            writer.write_event(event)
        writer.write_summary(self._summary("running"))

    def _close(self, status: Status, failure: str = "") -> Summary:
        writer = self._begun()
        try:
            if self._waiting:
                self._store_parts(writer)
            writer.close()
        except OSError as error:
            status, failure = "failed", failure or str(error)
            raise
        finally:
            summary = self._summary(status, failure)
            writer.write_summary(summary)
        return summary

    def _begun(self) -> Writer:
        if self._writer is None:
            self._writer = self._open_writer()
            self._writer.write_summary(self._summary("running"))
            # Without rows, so that the tables have their columns from the start.
            self._store_parts(self._writer)
        return self._writer

    def _store_parts(self, writer: Writer) -> None:
        blocks, self._waiting, self._stored_epochs = self._waiting, [], self._tally.epochs
        writer.write_rows(blocks)

    @property
    def _judged_fraction(self) -> float:
        signal_s = max(self._tally.epochs / EPOCHS_PER_S - START_UP_S, EPOCH_S)
        return self._tally.judged_fraction * (signal_s / (signal_s + self.missed_s))

    @property
    def _verdict(self) -> Verdict:
        is_patchy = self._tally.verdict is Verdict.AUTHENTIC and self._judged_fraction < MIN_JUDGED_FRACTION
        return Verdict.UNDECIDED if is_patchy else self._tally.verdict

    def _summary(self, status: Status, failure: str = "") -> Summary:
        satellites = tuple(
            np.flatnonzero(self._locked_epochs >= min(_TRACKED_EPOCHS, max(self._tally.epochs, 1))).tolist()
        )
        alarms_s = [
            event.t_s
            for kind, event in self._first_events.items()
            if kind in (EventKind.SPOOFING, EventKind.JAMMING)
        ]
        return Summary(
            verdict=self._verdict,
            message=self._message(len(satellites))
            + (f" The run stopped early: {failure}" if failure else ""),
            status=status,
            start_s=self._start_s,
            duration_s=self._tally.epochs / EPOCHS_PER_S,
            judged_fraction=round(self._judged_fraction, 4),
            first_alarm_s=min(alarms_s, default=None),
            satellites=satellites,
            position=self._position,
            oscillator_ppm=self._oscillator_ppm,
            settings=dict(self._settings),
            versions=self._versions,
        )

    def _message(self, satellites: int) -> str:
        verdict, judged = self._verdict, self._judged_fraction
        if verdict is Verdict.AUTHENTIC:
            return f"No alarm on {satellites} satellites, with {judged:.0%} of the run judged."
        if verdict is not Verdict.UNDECIDED:
            alarm = self._first_events[EventKind(verdict)]
            return f"Alarm at {alarm.t_s:.2f} s: {alarm.evidence}."
        if not satellites and EventKind.RECEIVER in self._first_events:
            return self._first_events[EventKind.RECEIVER].evidence
        if self._tally.epochs <= START_UP_S * EPOCHS_PER_S:
            return f"Too short to judge: start-up alone takes {START_UP_S} s."
        cause = (
            f"An epoch needs {MIN_JUDGED_SATELLITES} satellites in lock; {satellites} were tracked in all."
        )
        if self._tally.verdict is Verdict.AUTHENTIC:
            cause = f"No samples came for {self.missed_s:.0f} s."
        share = (
            f"Only {judged:.0%} of the run could be judged, and a verdict takes {MIN_JUDGED_FRACTION:.0%}."
        )
        return f"{share} {cause}"
