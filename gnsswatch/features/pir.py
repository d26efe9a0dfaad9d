"""The nine physics-informed residuals of the PIR paper (its Table 2 and equations 1 to 3), streaming."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import PRN_COUNT, WEEK_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.jit import kernel, step

PIR_NAMES = (
    "res_CP_PC",
    "res_PIP_PQP",
    "res_DO_PD",
    "res_EC_LC",
    "res_CN0_jump",
    "res_TOW",
    "res_TCD_jump",
    "res_RX_var",
    "res_CN0_slope",
)
PIR = np.dtype([(name, "f8") for name in PIR_NAMES])

_STATE = np.dtype(
    [
        *[(name, "f8") for name in ("PD", "RX", "TOW", "TCD", "CN0")],  # of the epoch before
        *[(name, "f8") for name in ("rx_origin_s", "rx_sum_s", "rx_sum_s2")],
        ("epochs", "i8"),
        ("rx_epochs", "i8"),
    ]
)


class PirResiduals:
    """Each satellite has its own window, which starts afresh where `lock_epochs` is 0."""

    def __init__(self, window_epochs: int = 10) -> None:
        if not 1 <= window_epochs <= 100_000:
            raise InputError(f"The residuals' window has to be 1 to 100,000 epochs, not {window_epochs}.")
        self._states = np.zeros(PRN_COUNT, _STATE)
        self._rx_rings = np.zeros((PRN_COUNT, window_epochs + 1))
        self._cn0_rings = np.zeros((PRN_COUNT, window_epochs))

    def update(self, rows: Records) -> Records:
        """`rows` has the 13 observables and `lock_epochs`, shaped (epoch, channel). So has the result."""
        residuals = np.full((*rows.shape, len(PIR_NAMES)), np.nan).view(PIR)[..., 0]
        _update(self._states, self._rx_rings, self._cn0_rings, rows, residuals)
        return residuals


@step
def _since_s(tow_s: float, earlier_s: float) -> float:
    """Wrapping costs more than all the rest of a row, so it is done only at the end of a week."""
    elapsed_s = tow_s - earlier_s
    return elapsed_s if abs(elapsed_s) < WEEK_S / 4 else wrap_week_s(elapsed_s)


@step
def _rx_variance_s2(state: Record, ring: Floats, rx_s: float) -> float:
    """The sample variance of the ring's worth of values that ends with this one."""
    if math.isnan(rx_s):
        state.rx_epochs = 0
        return math.nan
    place = state.rx_epochs % ring.size
    if place == 0:
        # Once a lap, sum again from a nearby origin: times of week are too large to square.
        state.rx_origin_s, state.rx_sum_s, state.rx_sum_s2 = rx_s, 0.0, 0.0
        for kept_s in ring[: state.rx_epochs]:
            state.rx_sum_s += _since_s(kept_s, rx_s)
            state.rx_sum_s2 += _since_s(kept_s, rx_s) ** 2
    entering_s = _since_s(rx_s, state.rx_origin_s)
    leaving_s = _since_s(ring[place], state.rx_origin_s) if state.rx_epochs >= ring.size else 0.0
    state.rx_sum_s += entering_s - leaving_s
    state.rx_sum_s2 += entering_s**2 - leaving_s**2
    ring[place] = rx_s
    state.rx_epochs += 1
    if state.rx_epochs < ring.size:
        return math.nan
    return float(max(state.rx_sum_s2 - state.rx_sum_s**2 / ring.size, 0.0) / (ring.size - 1))


@step
def _update_row(state: Record, rx_ring: Floats, cn0_ring: Floats, row: Record, out: Record) -> None:
    if row.lock_epochs == 0:
        state.epochs = state.rx_epochs = 0
    out.res_CP_PC = abs(row.CP - row.PC)
    out.res_PIP_PQP = abs(np.float64(row.PIP) - row.PQP)
    out.res_EC_LC = abs(np.float64(row.EC) - row.LC)
    if state.epochs:
        out.res_DO_PD = abs(row.DO - (row.PD - state.PD) / _since_s(row.RX, state.RX))
        out.res_CN0_jump = abs(row.CN0 - state.CN0)
        out.res_TOW = _since_s(row.TOW, state.TOW)
        out.res_TCD_jump = abs(row.TCD - state.TCD)
    out.res_RX_var = _rx_variance_s2(state, rx_ring, row.RX)
    place = state.epochs % cn0_ring.size
    if state.epochs >= cn0_ring.size:
        out.res_CN0_slope = row.CN0 - cn0_ring[place]
    cn0_ring[place] = row.CN0
    state.PD, state.RX, state.TOW, state.TCD, state.CN0 = row.PD, row.RX, row.TOW, row.TCD, row.CN0
    state.epochs += 1


@kernel
def _update(states: Records, rx_rings: Floats, cn0_rings: Floats, rows: Records, residuals: Records) -> None:
    for epoch in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if 1 <= row.PRN <= PRN_COUNT:
                slot = row.PRN - 1
                _update_row(states[slot], rx_rings[slot], cn0_rings[slot], row, residuals[epoch, column])
