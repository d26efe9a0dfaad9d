"""How far each carrier has turned off its smooth path, apart from what the oscillator does to all.

A second signal on the same frequency turns the carrier as it raises the level. The end of a blockage
only raises the level.
"""

import math

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.jit import step
from gnsswatch.features.ordering import insert, median

TURN_FIELDS = [
    ("path_epochs", "i8"),
    ("path_cycles", "f8", (3,)),  # the phase, and its first and second difference from epoch to epoch
    *[(name, "f8") for name in ("off_path_cycles", "turn_cycles", "usual_turn_cycles", "held_turn_sigmas")],
]

_PATH_EPOCHS = 550
_FIRST_EPOCH, _VOTING_EPOCHS, _READY_EPOCHS = 25, 10, 100
_SMOOTH_EPOCHS, _USUAL_EPOCHS, _HELD_EPOCHS = 15, 1000, 500
_LEAST_CYCLES = 0.002
_SLIP_CYCLES = 0.35  # more is a slip, or a vehicle's turn
_MOST_SIGMAS = 12.0


@step
def follow_carriers(states: Records, rows: Records, room: Floats) -> None:
    """Each path is a parabola fitted by least squares, with a memory that grows and then fades."""
    count = 0
    for row in rows:
        if row.PRN:
            state = states[row.PRN - 1]
            path = state.path_cycles
            if row.lock_epochs < _FIRST_EPOCH or not row.locked:
                state.path_epochs = 0
            elif state.path_epochs == 0:
                path[0], path[1], path[2] = row.CP, 0.0, 0.0
            path[0] += path[1] + path[2] / 2
            path[1] += path[2]
            state.off_path_cycles = row.CP - path[0]
            if state.path_epochs >= _VOTING_EPOCHS:
                count = insert(room, count, state.off_path_cycles)
    shared_cycles = median(room, count)
    for row in rows:
        if row.PRN and row.locked and row.lock_epochs >= _FIRST_EPOCH:
            _correct(states[row.PRN - 1], 0.0 if math.isnan(shared_cycles) else shared_cycles)


@step
def _correct(state: Record, shared_cycles: float) -> None:
    own_cycles, path = state.off_path_cycles - shared_cycles, state.path_cycles
    n = min(state.path_epochs, _PATH_EPOCHS)
    gain = own_cycles / ((n + 1.0) * (n + 2.0) * (n + 3.0))
    path[0] += shared_cycles + 3 * (3 * n * n + 3 * n + 2) * gain
    path[1] += 18 * (2 * n + 1) * gain
    path[2] += 60 * gain
    state.path_epochs += 1
    state.turn_cycles += (own_cycles - state.turn_cycles) / _SMOOTH_EPOCHS
    if state.path_epochs <= _VOTING_EPOCHS:
        state.turn_cycles = 0.0
    elif abs(state.turn_cycles) > _SLIP_CYCLES:
        state.path_epochs = 0


@step
def write_turn(state: Record, out: Record) -> None:
    """After `write_changes`."""
    size_cycles = abs(state.turn_cycles)
    if state.path_epochs < _READY_EPOCHS:
        state.usual_turn_cycles += (size_cycles - state.usual_turn_cycles) / _SMOOTH_EPOCHS
        state.held_turn_sigmas = 0.0
        return
    usual_cycles = max(state.usual_turn_cycles, _LEAST_CYCLES)
    out.turn_sigmas = min(size_cycles / usual_cycles, _MOST_SIGMAS)
    state.usual_turn_cycles += (min(size_cycles, 3 * usual_cycles) - state.usual_turn_cycles) / min(
        state.path_epochs, _USUAL_EPOCHS
    )
    state.held_turn_sigmas *= 1 - 1 / _HELD_EPOCHS
    if not math.isnan(out.level_change_sigmas):
        both_sigmas = min(out.turn_sigmas, abs(out.level_change_sigmas))
        out.turn_with_level_sigmas = state.held_turn_sigmas = max(state.held_turn_sigmas, both_sigmas)
