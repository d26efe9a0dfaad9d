"""The correlation peak over two seconds, and what it shows with no baseline at all."""

import math

from gnsswatch.core.arrays import Record
from gnsswatch.core.jit import step
from gnsswatch.core.records import PROMPT
from gnsswatch.features.channel_residuals import ASYMMETRY, QUADRATURE, SHAPE, has_baseline, shape_sigma

SHAPE_FIELDS = [("slow_shape", "f8", SHAPE), ("difference_snr", "f8", (PROMPT,)), ("flatness", "f8")]

_SLOW_EPOCHS = 100
_QUICK_EPOCHS = 20
_FLATNESS_EPOCHS, _FLAT = 5, 0.4
# A code loop lags a drifting tuner. Against the nearest pair of taps, each pair then leans by this much.
_LAG_SLOPES = (1.0, 1.0, 0.5, 0.0)


@step
def has_peak(state: Record, row: Record) -> bool:
    """A channel may lock on a jammer's carrier, which is as strong on every tap. Call once an epoch."""
    outer = min(abs(row.taps[0]), abs(row.taps[-1]))
    state.flatness += (min(outer / row.PC, 1.0) - state.flatness) / _FLATNESS_EPOCHS
    return not state.flatness >= _FLAT  # another receiver's rows have no taps


@step
def write_peak_shape(state: Record, row: Record, out: Record) -> None:
    """`skew` and `twist` are left with their signs."""
    if math.isnan(row.EC):
        return
    weight, shape, quick = 1 / min(state.epochs, _SLOW_EPOCHS), state.slow_shape, state.shape_snr
    largest = 0.0
    for kind in range(SHAPE[0]):
        for pair in range(SHAPE[1]):
            shape[kind, pair] += (quick[kind, pair] / state.snr - shape[kind, pair]) * weight
            change = shape[kind, pair] - state.base_shape[kind, pair]
            if kind == ASYMMETRY:
                change -= _LAG_SLOPES[pair] * (shape[kind, 0] - state.base_shape[kind, 0])
            largest = max(largest, abs(change))
    if has_baseline(state):
        out.slow_distortion = largest
        out.slow_distortion_sigmas = largest / shape_sigma(state, 2 * _SLOW_EPOCHS)

    # Late less early holds noise of twice the floor. Beyond that, what prompt does not explain is a
    # second signal on another frequency.
    stray = 0.0
    for pair in range(1, PROMPT):
        difference = row.taps[PROMPT + 1 + pair] - row.taps[PROMPT - 1 - pair]
        snr = (difference.real**2 + difference.imag**2) / row.noise_floor
        state.difference_snr[pair] += (snr - state.difference_snr[pair]) / min(state.epochs, _QUICK_EPOCHS)
        explained = (quick[ASYMMETRY, pair] ** 2 + quick[QUADRATURE, pair] ** 2) / state.snr
        stray = max(stray, (state.difference_snr[pair] - explained) / 2)
    if state.epochs >= _QUICK_EPOCHS:
        out.stray_db = 10 * math.log10(stray + 0.1)
        out.skew = 0.0
        for pair in range(1, PROMPT):
            out.skew += (shape[ASYMMETRY, pair] - _LAG_SLOPES[pair] * shape[ASYMMETRY, 0]) / (PROMPT - 1)
        out.twist = (shape[QUADRATURE, 0] + shape[QUADRATURE, 1] + shape[QUADRATURE, 2]) / 3
