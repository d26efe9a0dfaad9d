"""From a baseline's scores to its alarms, at any threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gnsswatch.bench.baseline_inputs import STEP_S
from gnsswatch.bench.outcome import Alarm
from gnsswatch.core.arrays import Floats

# An alarm ends after this long a calm, so that a score that hovers at the threshold counts once.
_CALM_STEPS = round(10 / STEP_S)


def _levels(scores: Sequence[float]) -> tuple[Floats, Floats]:
    """Before and after each step: the alarm stands while this level is above the threshold."""
    padded = np.concatenate([np.full(_CALM_STEPS, -np.inf), scores])
    levels = sliding_window_view(padded, _CALM_STEPS).max(axis=1)
    return levels[:-1], levels[1:]


def alarms_above(t_s: Sequence[float], scores: Sequence[float], threshold: float) -> list[Alarm]:
    before, after = _levels(scores)
    flips_s = [t_s[step] for step in np.flatnonzero((before > threshold) != (after > threshold)).tolist()]
    ends_s: list[float | None] = [*flips_s[1::2], None]
    return [
        Alarm(t_s=on_s, kind=None, until_s=off_s) for on_s, off_s in zip(flips_s[::2], ends_s, strict=False)
    ]


def matched_threshold(benign_scores: Sequence[Sequence[float]], false_alarms: int) -> float:
    """Lower the threshold until one step more would give these runs more alarms than that."""
    before, after = (np.concatenate(levels) for levels in zip(*map(_levels, benign_scores), strict=True))
    # Each rise of the level begins an alarm at any threshold that it passes.
    feet, tops = np.sort(before[after > before]), np.sort(after[after > before])
    alarms_just_below = feet.searchsorted(tops) - tops.searchsorted(tops)
    return float(tops[alarms_just_below > false_alarms].max(initial=tops[0]))
