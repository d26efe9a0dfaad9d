"""The last time that the carriers jumped together, and how the level changed across it.

Switching one sky for another does both. Lost samples jolt the carriers and leave the level alone.
"""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.jit import step
from gnsswatch.features.changes import step_sigmas
from gnsswatch.features.channel_residuals import has_baseline, level_db
from gnsswatch.features.ordering import insert, median

JOLT_FIELDS = [
    *[(name, "f8") for name in ("usual_phase_cycles", "phase_peak", "level_before_db", "snr_after")],
    ("epochs_after", "i8"),
]
JOLT_STATE = np.dtype([("at_s", "f8"), ("size", "f8"), ("level_db", "f8"), ("level_sigmas", "f8")])

_USUAL_EPOCHS = 100
_JOLT = 2.6  # times the usual phase error, on half of the satellites
_SAME_JOLT_S = 1.0
_SETTLED_S, _MEASURED_S = 0.15, 1.5
_REMEMBERED_S = 60.0
_OUTAGE_DB = 4.0  # across such a loss, no step can be measured
_BLOCKED_DB = 0.7  # the end of a blockage jolts the carriers too, and only restores the level


@step
def follow_jolts(
    jolt: Record, states: Records, rows: Records, t_s: float, loss_db: float, room: Floats
) -> None:
    count = 0
    for row in rows:
        if row.PRN and row.locked and not math.isnan(row.phase_error_cycles):
            state = states[row.PRN - 1]
            if state.change_epochs < _USUAL_EPOCHS // 2:
                state.usual_phase_cycles += (row.phase_error_cycles - state.usual_phase_cycles) / 5
                continue
            state.phase_peak = max(
                row.phase_error_cycles / (state.usual_phase_cycles + 0.003), 0.8 * state.phase_peak
            )
            state.usual_phase_cycles += (row.phase_error_cycles - state.usual_phase_cycles) / _USUAL_EPOCHS
            count = insert(room, count, state.phase_peak)
    size = median(room, count)
    if t_s - jolt.at_s < _SAME_JOLT_S:
        jolt.size = max(jolt.size, size)
    elif size > _JOLT:
        jolt.at_s, jolt.size, jolt.level_db, jolt.level_sigmas = t_s, size, math.nan, math.nan
        for state in states:
            state.level_before_db = state.recent_level_db if state.change_epochs else math.nan
            if has_baseline(state) and state.base_level_db > state.level_before_db + _BLOCKED_DB:
                state.level_before_db = state.base_level_db
            state.epochs_after = 0
    if _SETTLED_S < t_s - jolt.at_s < _MEASURED_S:
        _measure_step(jolt, states, rows, room)
        if loss_db > _OUTAGE_DB:
            jolt.level_db = jolt.level_sigmas = math.nan


@step
def _measure_step(jolt: Record, states: Records, rows: Records, room: Floats) -> None:
    count, sigmas = 0, room[PRN_COUNT:]
    for row in rows:
        if row.PRN and row.locked and row.lock_epochs > 1:
            state = states[row.PRN - 1]
            state.epochs_after += 1
            state.snr_after += (row.PC**2 / row.noise_floor - state.snr_after) / state.epochs_after
            step_db = level_db(state.snr_after) - state.level_before_db
            insert(sigmas, count, step_sigmas(state, step_db))
            count = insert(room, count, step_db)
    jolt.level_db, jolt.level_sigmas = median(room, count), median(sigmas, count)


@step
def write_jolt(jolt: Record, t_s: float, out: Record) -> None:
    if t_s - jolt.at_s < _REMEMBERED_S:
        out.sky_jolt, out.sky_jolt_age_s = jolt.size, t_s - jolt.at_s
        out.sky_jolt_level_db, out.sky_jolt_level_sigmas = jolt.level_db, jolt.level_sigmas
