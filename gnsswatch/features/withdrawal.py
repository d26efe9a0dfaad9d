"""Noticing that a sky which was raised is as it used to be, so that the evidence held against it may go."""

import math

import numpy as np

from gnsswatch.core.arrays import Record, Records
from gnsswatch.core.jit import step

WITHDRAWAL_STATE = np.dtype([("was_raised", "?"), ("calm_epochs", "i8"), ("at_s", "f8")])

_RAISED_DB, _RESTORED_DB = 1.5, 0.6
_CALM_SIGMAS, _CALM_FLUTTER_DB = 3.5, 2.5
_CALM_EPOCHS = 75


@step
def follow_withdrawal(state: Record, sky: Record, t_s: float) -> bool:
    """True in the one epoch in which it has happened."""
    state.was_raised |= sky.sky_power_change_db > _RAISED_DB
    is_calm = (
        abs(sky.sky_power_change_db) < _RESTORED_DB
        and sky.sky_flutter_db < _CALM_FLUTTER_DB
        and not sky.sky_distortion_sigmas > _CALM_SIGMAS
    )
    state.calm_epochs = state.calm_epochs + 1 if is_calm else 0
    if not (state.was_raised and state.calm_epochs >= _CALM_EPOCHS):
        return False
    state.was_raised, state.at_s = False, t_s
    return True


@step
def forget_evidence(states: Records, tuner: Record, jolt: Record) -> None:
    tuner.held_kink_sigmas, tuner.held_agreed_sigmas, jolt.at_s = 0.0, 0.0, -math.inf
    for state in states:
        state.held_pair_sigmas = state.held_turn_sigmas = state.walk_m = state.lone_walk_m = 0.0
