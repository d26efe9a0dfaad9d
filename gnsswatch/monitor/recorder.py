"""Keeping a run folder up to date as blocks arrive."""

from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.core.constants import EPOCHS_PER_S, LIGHT_SPEED_MPS, PRN_COUNT
from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import Event, EventKind, Verdict
from gnsswatch.detector.alarms import MIN_JUDGED_SATELLITES
from gnsswatch.detector.verdict import MIN_JUDGED_FRACTION, START_UP_S, Tally
from gnsswatch.monitor.block import Block, observable_columns, receiver_columns
from gnsswatch.store.run_folder import RunWriter, Status, Summary

PART_S = 8

_TRACKED_EPOCHS = 3


class Recorder:
    """The folder appears with the first block, so input that is refused at once leaves nothing behind."""

    def __init__(
        self, folder: Path, start_s: float, settings: dict[str, Any], versions: dict[str, str]
    ) -> None:
        self._folder = folder
        self._start_s, self._settings, self._versions = start_s, settings, versions
        self._writer: RunWriter | None = None
        self._waiting: list[Block] = []
        self._stored_epochs = 0
        self._tally = Tally()
        self._first_events: dict[EventKind, Event] = {}
        self._locked_epochs = np.zeros(PRN_COUNT + 1, np.int64)
        self._position: Position | None = None
        self._oscillator_ppm: float | None = None

    @property
    def has_begun(self) -> bool:
        return self._writer is not None

    def add(self, block: Block) -> None:
        writer = self._begun()
        for event in block.events:
            self._first_events.setdefault(event.kind, event)
        self._waiting.append(block)
        self._tally.add(block.states)
        self._locked_epochs += np.bincount(
            block.channels["PRN"][block.channels["locked"]], minlength=PRN_COUNT + 1
        )
        if np.isfinite((last := block.band[-1])["lat_deg"]):
            self._position = Position(float(last["lat_deg"]), float(last["lon_deg"]), float(last["height_m"]))
            self._oscillator_ppm = round(float(last["clock_drift_mps"]) / LIGHT_SPEED_MPS * 1e6, 3)
        for event in block.events:
            writer.write_event(event)
        part_is_due = self._tally.epochs - self._stored_epochs >= PART_S * EPOCHS_PER_S
        if part_is_due:
            self._store_parts(writer)
        if part_is_due or block.events:
            writer.write_summary(self._summary("running"))

    def close(self, status: Status, failure: str = "") -> Summary:
        writer = self._begun()
        try:
            if self._waiting:
                self._store_parts(writer)
        except OSError as error:
            status, failure = "failed", failure or str(error)
            raise
        finally:
            summary = self._summary(status, failure)
            writer.write_summary(summary)
        return summary

    def _begun(self) -> RunWriter:
        if self._writer is None:
            self._writer = RunWriter(self._folder)
            self._writer.write_summary(self._summary("running"))
            # Without rows, so that the tables have their columns from the start.
            self._store_parts(self._writer)
        return self._writer

    def _store_parts(self, writer: RunWriter) -> None:
        blocks, self._waiting, self._stored_epochs = self._waiting, [], self._tally.epochs
        writer.observables.write(observable_columns(blocks))
        writer.receiver.write(receiver_columns(blocks))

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
            verdict=self._tally.verdict,
            message=self._message(len(satellites))
            + (f" The run stopped early: {failure}" if failure else ""),
            status=status,
            start_s=self._start_s,
            duration_s=self._tally.epochs / EPOCHS_PER_S,
            judged_fraction=round(self._tally.judged_fraction, 4),
            first_alarm_s=min(alarms_s, default=None),
            satellites=satellites,
            position=self._position,
            oscillator_ppm=self._oscillator_ppm,
            settings=self._settings,
            versions=self._versions,
        )

    def _message(self, satellites: int) -> str:
        verdict, judged = self._tally.verdict, self._tally.judged_fraction
        if verdict is Verdict.AUTHENTIC:
            return f"No alarm on {satellites} satellites, with {judged:.0%} of the run judged."
        if verdict is not Verdict.UNDECIDED:
            alarm = self._first_events[EventKind(verdict)]
            return f"Alarm at {alarm.t_s:.2f} s: {alarm.evidence}."
        if not satellites and EventKind.RECEIVER in self._first_events:
            return self._first_events[EventKind.RECEIVER].evidence
        if self._tally.epochs <= START_UP_S * EPOCHS_PER_S:
            return f"Too short to judge: start-up alone takes {START_UP_S} s."
        return (
            f"Only {judged:.0%} of the run could be judged, and a verdict takes {MIN_JUDGED_FRACTION:.0%}. "
            f"An epoch needs {MIN_JUDGED_SATELLITES} satellites in lock; {satellites} were tracked in all."
        )
