"""Where an epoch's time goes."""

import time
from enum import IntEnum


class Stage(IntEnum):
    UNPACK = 0
    CORRELATE = 1
    SEARCH = 2
    NAVIGATION = 3
    RESIDUALS = 4
    MODEL = 5
    ALARM = 6


class Stopwatch:
    """The pipeline tells it where each stage ends. This one does not listen."""

    def lap(self, stage: Stage) -> None:
        pass


class RunningStopwatch(Stopwatch):
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.stages_s = [0.0] * len(Stage)
        self._last_s = time.perf_counter()

    def lap(self, stage: Stage) -> None:
        before_s, self._last_s = self._last_s, time.perf_counter()
        self.stages_s[stage] += self._last_s - before_s


IDLE_STOPWATCH = Stopwatch()
