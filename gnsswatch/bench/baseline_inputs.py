"""What the baselines see of a run: one step for each block, and a row for each satellite locked in it."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Complexes, Floats, Floats32, Integers, Records
from gnsswatch.core.jit import kernel
from gnsswatch.core.records import OBSERVABLE_NAMES, PROMPT, TAP_OFFSETS_CHIPS
from gnsswatch.features.pir import PIR_NAMES

STEP_S = 0.2
PAPER_NAMES = (*OBSERVABLE_NAMES, *PIR_NAMES)
SPACINGS_CHIPS = (0.25, 0.5, 1.0)

_TAP_PAIRS = np.array([[TAP_OFFSETS_CHIPS.index(side * s) for side in (-1, 1)] for s in SPACINGS_CHIPS])


@dataclass(frozen=True, kw_only=True)
class Inputs:
    t_s: Floats
    """(step,), at the end of each."""
    power_db: Floats
    """(step,)."""
    steps: Integers
    """(row,), never falling."""
    prns: Integers
    """(row,)."""
    differences: Complexes
    """(row, spacing): late less early, turned by prompt's phase, in deviations of one epoch's noise."""
    paper: Floats32
    """(row, feature), at the step's last epoch."""


class InputGatherer:
    def __init__(self) -> None:
        self._t_s: list[float] = []
        self._power_db: list[float] = []
        self._counts: list[int] = []
        self._differences = [np.empty((0, len(SPACINGS_CHIPS)), np.complex64)]
        self._paper = [np.empty((0, len(PAPER_NAMES)), np.float32)]

    def add(self, rows: Records, pir: Records, band: Records) -> None:
        columns = np.flatnonzero(rows["locked"][-1])
        differences = np.zeros((len(columns), len(SPACINGS_CHIPS)), np.complex64)
        paper = np.empty((len(columns), len(PAPER_NAMES)), np.float32)
        _summarise(rows, columns, _TAP_PAIRS, differences, paper)
        paper[:, len(OBSERVABLE_NAMES) :] = pir[-1, :, None].view(np.float64)[columns]
        self._t_s.append(float(band["t_s"][-1]))
        self._power_db.append(float(band["band_power_db"].mean()))
        self._counts.append(len(columns))
        self._differences.append(differences)
        self._paper.append(paper)

    def inputs(self) -> Inputs:
        paper = np.concatenate(self._paper)
        return Inputs(
            t_s=np.array(self._t_s),
            power_db=np.array(self._power_db),
            steps=np.repeat(np.arange(len(self._t_s), dtype=np.int32), np.array(self._counts, np.int64)),
            prns=paper[:, 0].astype(np.int32),
            differences=np.concatenate(self._differences),
            paper=paper,
        )


@kernel
def _summarise(
    rows: Records, columns: Integers, pairs: Integers, differences: Complexes, paper: Floats32
) -> None:
    for place, column in enumerate(columns):
        last = rows[-1, column]
        paper[place, 0] = last.PRN
        for index, value in enumerate((last.DO, last.PD, last.RX, last.TOW, last.CP)):
            paper[place, 1 + index] = value
        for index, value in enumerate((last.EC, last.LC, last.PC, last.PIP, last.PQP)):
            paper[place, 6 + index] = value
        paper[place, 11], paper[place, 12] = last.TCD, last.CN0
        for row in rows[:, column]:
            scale = abs(row.taps[PROMPT]) * math.sqrt(row.noise_floor) * len(rows)
            if row.PRN == last.PRN and row.locked and scale > 0:
                # Turning by prompt removes the data bit, so that epochs add up and their noise does not.
                turn = row.taps[PROMPT].conjugate() / scale
                for spacing, (early, late) in enumerate(pairs):
                    differences[place, spacing] += (row.taps[late] - row.taps[early]) * turn
