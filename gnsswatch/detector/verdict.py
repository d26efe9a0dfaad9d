"""The verdict on a whole run."""

import numpy as np

from gnsswatch.core.arrays import Integers
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.records import STATES, Verdict

START_UP_S = 2
MIN_JUDGED_FRACTION = 0.8


class Tally:
    def __init__(self) -> None:
        self.epochs = 0
        self._raised = np.zeros(len(STATES), np.bool_)
        self._judged_epochs = 0

    def add(self, states: Integers) -> None:
        self._raised[states] = True
        after_start_up = states[max(START_UP_S * EPOCHS_PER_S - self.epochs, 0) :]
        self._judged_epochs += int(np.count_nonzero(after_start_up != STATES.index(Verdict.UNDECIDED)))
        self.epochs += len(states)

    @property
    def judged_fraction(self) -> float:
        return self._judged_epochs / max(self.epochs - START_UP_S * EPOCHS_PER_S, 1)

    @property
    def verdict(self) -> Verdict:
        for alarm in (Verdict.SPOOFING, Verdict.JAMMING):
            if self._raised[STATES.index(alarm)]:
                return alarm
        return Verdict.AUTHENTIC if self.judged_fraction >= MIN_JUDGED_FRACTION else Verdict.UNDECIDED
