"""Streaming a table's columns through the monitor's own kernel for the residuals."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gnsswatch.core.arrays import Flags, Floats, Integers, Records
from gnsswatch.core.jit import kernel
from gnsswatch.core.records import OBSERVABLE_NAMES, OBSERVATION
from gnsswatch.features.pir import PIR, PIR_NAMES, PirResiduals

_ROW = np.dtype([(name, OBSERVATION[name]) for name in (*OBSERVABLE_NAMES, "lock_epochs")], align=True)
_BLOCK_ROWS = 4096  # they stay in the processor's cache


def residuals_of(
    numbers: Mapping[str, NDArray[Any]], ordered: Integers, starts: Flags, window_epochs: int
) -> Records:
    """Of the rows in these places. A window starts afresh at each of `starts`, so threads can share them."""
    columns = tuple(_read_only(numbers[name]) for name in OBSERVABLE_NAMES)
    residuals = np.empty((len(ordered), len(PIR_NAMES)))

    def stream(first: int, end: int) -> None:
        streaming, buffer = PirResiduals(window_epochs), np.empty(_BLOCK_ROWS, _ROW)
        for start in range(first, end, _BLOCK_ROWS):
            block = slice(start, min(start + _BLOCK_ROWS, end))
            rows = buffer[: len(ordered[block])]
            _fill(rows, columns, ordered[block], starts[block])
            residuals[block] = streaming.update(rows[:, None]).view(np.float64)

    firsts = np.flatnonzero(starts)
    firsts = firsts[:: math.ceil(len(firsts) / pa.cpu_count())].tolist()
    with ThreadPoolExecutor(len(firsts)) as pool:
        list(pool.map(stream, firsts, [*firsts[1:], len(ordered)]))
    return residuals.view(PIR)[:, 0]


def _read_only(values: NDArray[Any]) -> Floats:
    """Of one type, whatever the file had, so that the kernel is compiled once."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _fill(rows: Records, columns: tuple[Floats, ...], places: Integers, starts: Flags) -> None:
    prn, doppler, pseudorange, rx, tow, phase, early, late, prompt, prompt_i, prompt_q, loop, cn0 = columns
    for number, row in enumerate(rows):
        n = np.uint64(places[number])
        row.PRN, row.DO, row.PD, row.RX, row.TOW = prn[n], doppler[n], pseudorange[n], rx[n], tow[n]
        row.CP, row.EC, row.LC, row.PC = phase[n], early[n], late[n], prompt[n]
        row.PIP, row.PQP, row.TCD, row.CN0 = prompt_i[n], prompt_q[n], loop[n], cn0[n]
        row.lock_epochs = 0 if starts[number] else 1  # the residuals only ask whether it is 0
