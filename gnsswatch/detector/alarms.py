"""Alarm logic: from each channel's class probabilities to the state of the sky, and its events.

Spoofing is common to the satellites and lasts; multipath and noise are not and do not. So an alarm
takes several satellites, for some time, and ends only after a longer calm.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Flags, Floats, Floats32, Integers, Records
from gnsswatch.core.constants import EPOCHS_PER_S, PRN_COUNT
from gnsswatch.core.jit import kernel
from gnsswatch.core.records import STATES, Event, EventKind, Finding, SignalClass, Verdict
from gnsswatch.detector.evidence import loss_evidence, spoofing_evidence
from gnsswatch.features.interference import Interference

MIN_JUDGED_SATELLITES = 4
JAMMING_LOSS_DB = 6.0

_SUSPICION_EPOCHS = 15
_SUSPECT = 0.85
_DOUBTFUL = 0.5
_MIN_SUSPECTS = 3
_RECOVERED_LOSS_DB = 3.0
_JAMMING_FLOOR_RISE_DB = 3.0
_JAMMING_SPECTRUM_CHANGE_DB = 8.0
_JAMMING_KURTOSIS_CHANGE = 0.5
_JAMMING_LEAST_POWER_DB = -3.0


@dataclass
class _Latch:
    """Turns on after its cause has lasted, and off after its all-clear has."""

    on_after_s: float
    off_after_s: float
    is_on: bool = False
    epochs: int = 0

    def flips(self, cause: bool, all_clear: bool) -> bool:
        self.epochs = self.epochs + 1 if (all_clear if self.is_on else cause) else 0
        if self.epochs < (self.off_after_s if self.is_on else self.on_after_s) * EPOCHS_PER_S:
            return False
        self.is_on, self.epochs = not self.is_on, 0
        return True


class Alarms:
    def __init__(self) -> None:
        self._suspicion = np.zeros(PRN_COUNT)
        self._spoofing = _Latch(on_after_s=0.6, off_after_s=10.0)
        self._jamming = _Latch(on_after_s=0.5, off_after_s=2.0)
        self._degraded = _Latch(on_after_s=1.5, off_after_s=2.0)
        self._has_seen_sky = False
        self._unexplained_loss_db = 0.0

    def update(
        self,
        t_s: Floats,
        rows: Records,
        field: Records,
        probabilities: Floats32,
        interference: Records,
        findings: Sequence[Finding] = (),
    ) -> tuple[Integers, list[Event]]:
        """Returns each epoch's state, as an index into `STATES`, and the events."""
        is_suspect = np.zeros(rows.shape, np.bool_)
        counts = np.zeros((len(t_s), 3), np.int64)
        _weigh(self._suspicion, rows, probabilities, is_suspect, counts)

        states: list[int] = []
        events: list[Event] = []
        by_epoch = zip(t_s.tolist(), counts.tolist(), interference.tolist(), strict=True)
        for epoch, (now_s, (judged, suspects, doubtful), values) in enumerate(by_epoch):
            can_judge = judged >= MIN_JUDGED_SATELLITES
            for finding in (finding for finding in findings if finding.t_s == now_s):
                if not self._spoofing.is_on:
                    events.append(
                        Event(
                            t_s=now_s,
                            kind=EventKind.SPOOFING,
                            signal_class=finding.signal_class,
                            evidence=finding.evidence,
                            prns=finding.prns,
                        )
                    )
                self._spoofing.is_on, self._spoofing.epochs = True, 0
            if self._spoofing.flips(suspects >= _MIN_SUSPECTS, can_judge and doubtful < _MIN_SUSPECTS - 1):
                if self._spoofing.is_on:
                    seen = rows[epoch], field[epoch], probabilities[epoch], is_suspect[epoch]
                    events.append(_spoofing_event(now_s, *seen))
                else:
                    events.append(self._ended(now_s, "no satellite has looked false for 10 s"))
            events += self._judge_loss(now_s, judged, Interference(*values))
            states.append(STATES.index(self._state(can_judge)))
        return np.array(states, np.int8), events

    def _judge_loss(self, t_s: float, judged: int, band: Interference) -> Iterator[Event]:
        """A loss of C/N0 is jamming when the band shows its cause, and otherwise only a degraded signal."""
        can_judge, is_interfered = judged >= MIN_JUDGED_SATELLITES, _shows_interference(band)
        self._has_seen_sky |= can_judge
        is_harmed = band.cn0_loss_db >= JAMMING_LOSS_DB
        is_well = can_judge and not band.cn0_loss_db >= _RECOVERED_LOSS_DB
        if not is_interfered:
            self._unexplained_loss_db = band.cn0_loss_db if self._degraded.is_on else 0.0
        # A gain step in the middle of a blockage is not what caused it.
        came_first = band.cn0_loss_db - self._unexplained_loss_db < _RECOVERED_LOSS_DB

        is_over = is_well or (can_judge and not is_interfered)
        if self._jamming.flips(is_harmed and is_interfered and not came_first, is_over):
            if self._jamming.is_on:
                yield Event(t_s=t_s, kind=EventKind.JAMMING, evidence=loss_evidence(band))
            else:
                yield self._ended(t_s, "the jamming has ended")
        is_unexplained = self._has_seen_sky and not self._jamming.is_on
        if self._degraded.flips(is_unexplained and (is_harmed or not can_judge), is_well):
            yield Event(t_s=t_s, kind=EventKind.RECEIVER, evidence=self._degradation(judged, band))

    def _state(self, can_judge: bool) -> Verdict:
        if self._spoofing.is_on:
            return Verdict.SPOOFING
        if self._jamming.is_on:
            return Verdict.JAMMING
        return Verdict.AUTHENTIC if can_judge else Verdict.UNDECIDED

    def _ended(self, t_s: float, words: str) -> Event:
        """`clear` is kept for the end of the last alarm."""
        if self._spoofing.is_on or self._jamming.is_on:
            words += f", but the {self._state(can_judge=True)} alarm stands"
            return Event(t_s=t_s, kind=EventKind.RECEIVER, evidence=words)
        return Event(t_s=t_s, kind=EventKind.CLEAR, evidence=words)

    def _degradation(self, judged: int, band: Interference) -> str:
        if not self._degraded.is_on:
            return f"signal recovered: {judged} satellites"
        if judged < MIN_JUDGED_SATELLITES:
            return f"signal degraded: {judged} satellites left, too few to judge"
        return f"signal degraded: {loss_evidence(band)}"


def _shows_interference(band: Interference) -> bool:
    """Behind an AGC only the band's shape can show it. A dead antenna changes that too, but loses power."""
    is_reshaped = band.spectrum_change_db > _JAMMING_SPECTRUM_CHANGE_DB
    is_reshaped |= abs(band.kurtosis_change) > _JAMMING_KURTOSIS_CHANGE
    has_kept_power = band.power_rise_db > _JAMMING_LEAST_POWER_DB
    return band.floor_rise_db > _JAMMING_FLOOR_RISE_DB or (is_reshaped and has_kept_power)


def _spoofing_event(
    t_s: float, rows: Records, field: Records, probabilities: Floats32, is_suspect: Flags
) -> Event:
    judged = ~np.isnan(probabilities[:, 0])
    return Event(
        t_s=t_s,
        kind=EventKind.SPOOFING,
        signal_class=SignalClass(1 + int(probabilities[is_suspect, 1:].sum(axis=0).argmax())),
        prns=tuple(rows["PRN"][is_suspect].tolist()),
        evidence=spoofing_evidence(rows[judged], field[judged], int(is_suspect.sum())),
    )


@kernel
def _weigh(
    suspicion: Floats, rows: Records, probabilities: Floats32, is_suspect: Flags, counts: Integers
) -> None:
    """Smooth each satellite's chance of being false, and count the judged, suspect and doubtful ones."""
    for epoch in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            row, authentic = rows[epoch, column], probabilities[epoch, column, 0]
            if row.PRN and row.lock_epochs == 0:
                suspicion[row.PRN - 1] = 0.0
            if not math.isnan(authentic):
                slot = row.PRN - 1
                suspicion[slot] += (1 - authentic - suspicion[slot]) / _SUSPICION_EPOCHS
                is_suspect[epoch, column] = suspicion[slot] > _SUSPECT
                counts[epoch, 0] += 1
                counts[epoch, 1] += suspicion[slot] > _SUSPECT
                counts[epoch, 2] += suspicion[slot] > _DOUBTFUL
