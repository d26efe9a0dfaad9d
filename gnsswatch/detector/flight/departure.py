"""Whether a fix has left its prediction, and whether it stays away."""

from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Flags, Floats, Records

_PER_STATED_ERROR = 1.5
_STAYS_SHARE = 0.5
# A glitch of J leaves residuals of J, -2J and J, a step apart. The last two must not pass for new jumps.
_ECHO_SHARE = -0.35
_ECHO_STEPS, _TAIL_RATIO = 2, 2.0


class Departure(NamedTuple):
    residual_m: Floats
    """The fix less its prediction: north, east and down. NaN where the step is not judged."""
    ratio: Floats
    """The residual over its limit."""
    is_doubted: Flags
    """Over the limit, and not by coming back from a glitch."""
    held_ratio: Floats
    """The ratio of the step before, where this fix has stayed away. Above 1 it is an alarm."""


def departure_of(
    steps: Records, predicted_mps2: Floats, threshold: float, stated_error_m: Floats
) -> Departure:
    """A move within the error that the receiver itself states is no evidence."""
    anchor, reach_s2 = steps["anchor"], (steps["span_s"] * steps["lead_s"])[:, None]
    surprise_m = np.where(
        steps["measured"][:, None], (steps["seen_mps2"] - predicted_mps2) * reach_s2, np.nan
    )
    residual_m = np.where(steps["judged"][:, None], surprise_m, np.nan)
    excused_m = _PER_STATED_ERROR * np.maximum(stated_error_m, stated_error_m[anchor])
    limit_m = np.maximum(threshold * steps["scale_mps2"] * reach_s2, excused_m)
    ratio = np.linalg.norm(residual_m / limit_m, axis=1)

    def share(part_m: Floats) -> Floats:
        """Of each residual, in its own direction."""
        return np.asarray((part_m * residual_m / limit_m**2).sum(axis=1) / ratio.clip(1e-9) ** 2)

    # After a step that was not measured this is false, because that one may have been the glitch.
    is_fresh = share(surprise_m[anchor]) > _ECHO_SHARE
    size, earlier = np.linalg.norm(surprise_m / limit_m, axis=1), anchor
    for _ in range(_ECHO_STEPS):  # glitches that overlap leave a tail in no one direction
        is_fresh &= ~(size[earlier] > np.maximum(_TAIL_RATIO * ratio, 1))
        earlier = anchor[earlier]
    # Coast on the IMU from the predicted step, as if the doubted fix had never come.
    carried = (1 + steps["span_s"] / steps["span_s"][anchor])[:, None]
    away_m = carried * residual_m[anchor] + (steps["seen_mps2"] - steps["inputs"][:, 3:]) * reach_s2
    along = (away_m * (residual_m / limit_m**2)[anchor]).sum(axis=1) / ratio[anchor].clip(1e-9) ** 2
    stays = steps["measured"] & is_fresh[anchor] & (along > _STAYS_SHARE)
    return Departure(residual_m, ratio, is_fresh & (ratio > 1), np.where(stays, ratio[anchor], 0))
