"""Alarm logic: from each channel's class probabilities to the state of the sky, and its events.

Spoofing is common to the satellites and lasts; multipath and noise are not and do not.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gnsswatch.core.arrays import Flags, Floats, Floats32, Integers, Records
from gnsswatch.core.records import STATES, Event, EventKind, Finding, SignalClass, Verdict
from gnsswatch.detector.evidence import loss_evidence, spoofing_evidence
from gnsswatch.detector.jamming import LossWatch
from gnsswatch.detector.spoofing import CALM_S, SpoofingWatch
from gnsswatch.detector.suspicion import Suspicion, Suspicions
from gnsswatch.features.interference import Interference

MIN_JUDGED_SATELLITES = 4

_REVIEW_EPOCHS = 10
_FROM_THE_START_EPOCHS = 200


class Alarms:
    def __init__(self) -> None:
        self._suspicions = Suspicions()
        self._spoofing, self._loss = SpoofingWatch(), LossWatch()
        self._judged_epochs = 0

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
        suspicions, log_odds = self._suspicions.update(rows, field, probabilities)
        finding_at = {finding.t_s: finding for finding in reversed(findings)}
        states: list[int] = []
        events: list[Event] = []
        by_epoch = zip(t_s.tolist(), suspicions, interference.tolist(), strict=True)
        for epoch, (now_s, now, values) in enumerate(by_epoch):
            can_judge, finding = now.judged >= MIN_JUDGED_SATELLITES, finding_at.get(now_s)
            self._judged_epochs += can_judge
            if self._spoofing.is_on:
                events += self._review(now_s, now, rows, field, epoch, is_found=finding is not None)
            elif finding:
                self._spoofing.raise_alarm(now_s, rows[epoch], field[epoch], tracks_true_sky=False)
                events.append(_found_event(finding))
            elif self._spoofing.wants_alarm(now):
                events.append(
                    self._raise(now_s, rows[epoch], field[epoch], probabilities[epoch], log_odds[epoch] > 0)
                )
            events += self._judge_loss(now_s, now.judged, Interference(*values))
            states.append(STATES.index(self._state(can_judge)))
        return np.array(states, np.int8), events

    def _raise(
        self, t_s: float, rows: Records, field: Records, probabilities: Floats32, is_suspect: Flags
    ) -> Event:
        judged = ~np.isnan(probabilities[:, 0])
        sky = field[judged][0]
        # Of two skies that were both there from the start, the receiver has taken the stronger.
        tracks_true_sky = self._judged_epochs > _FROM_THE_START_EPOCHS or sky["sky_second_peak_level_db"] > 0
        self._spoofing.raise_alarm(t_s, rows, field, tracks_true_sky=bool(tracks_true_sky))
        return Event(
            t_s=t_s,
            kind=EventKind.SPOOFING,
            signal_class=SignalClass(1 + int(probabilities[is_suspect, 1:].sum(axis=0).argmax())),
            prns=tuple(rows["PRN"][is_suspect].tolist()),
            evidence=spoofing_evidence(rows[judged], field[judged], int(is_suspect.sum())),
        )

    def _review(
        self, t_s: float, now: Suspicion, rows: Records, field: Records, epoch: int, *, is_found: bool
    ) -> Iterator[Event]:
        """A sky that cannot be judged is no sign that the attack is over."""
        can_judge = now.judged >= MIN_JUDGED_SATELLITES
        self._spoofing.hold(t_s, now, seems_false=is_found or not can_judge)
        is_due = can_judge and self._judged_epochs % _REVIEW_EPOCHS == 0
        if is_due and self._spoofing.true_sky_is_back(t_s, rows[epoch], field[epoch]):
            self._spoofing.is_on = False
            yield self._ended(
                t_s, f"the true sky is back: the satellites have looked authentic for {CALM_S:g} s"
            )

    def _judge_loss(self, t_s: float, judged: int, band: Interference) -> Iterator[Event]:
        jamming_flips, degraded_flips = self._loss.update(band, judged >= MIN_JUDGED_SATELLITES)
        if jamming_flips and self._loss.jamming.is_on:
            yield Event(t_s=t_s, kind=EventKind.JAMMING, evidence=loss_evidence(band))
        elif jamming_flips:
            yield self._ended(t_s, "the jamming has ended")
        if degraded_flips:
            yield Event(t_s=t_s, kind=EventKind.RECEIVER, evidence=self._degradation(judged, band))

    def _state(self, can_judge: bool) -> Verdict:
        if self._spoofing.is_on:
            return Verdict.SPOOFING
        if self._loss.jamming.is_on:
            return Verdict.JAMMING
        return Verdict.AUTHENTIC if can_judge else Verdict.UNDECIDED

    def _ended(self, t_s: float, words: str) -> Event:
        """`clear` is kept for the end of the last alarm."""
        if self._spoofing.is_on or self._loss.jamming.is_on:
            words += f", but the {self._state(can_judge=True)} alarm stands"
            return Event(t_s=t_s, kind=EventKind.RECEIVER, evidence=words)
        return Event(t_s=t_s, kind=EventKind.CLEAR, evidence=words)

    def _degradation(self, judged: int, band: Interference) -> str:
        if not self._loss.degraded.is_on:
            return f"signal recovered: {judged} satellites"
        if judged < MIN_JUDGED_SATELLITES:
            return f"signal degraded: {judged} satellites left, too few to judge"
        return f"signal degraded: {loss_evidence(band)}"


def _found_event(finding: Finding) -> Event:
    return Event(
        t_s=finding.t_s,
        kind=EventKind.SPOOFING,
        signal_class=finding.signal_class,
        prns=finding.prns,
        evidence=finding.evidence,
    )
