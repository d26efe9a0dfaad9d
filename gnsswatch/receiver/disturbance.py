"""Watching for an epoch in which most channels are upset at once."""

import math

import numpy as np

from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.constants import EPOCH_S, PRN_COUNT
from gnsswatch.core.jit import kernel, step

MIN_WITNESSES = 3
MIN_SHIFT_CHIPS = 0.025

# The signs: most peaks vanish, most codes step the same way, or a third of the channels are upset at all.
_COLLAPSE, _CODE_STEP, _JOLT = range(3)
_MIN_WITNESS_CN0_DBHZ = 34.0
_COLLAPSED_SHARE = 0.3  # a loss in the middle of an epoch leaves a quarter of the power
# Otherwise an attack that keeps upsetting the channels would never be judged.
_DEAF_AFTER_FALSE_ALARM_S = 3.0

_WATCH = np.dtype([("disturbed_epochs", "i8"), ("signs_seen", "i8", (3,)), ("deaf_until_s", "f8", (3,))])
_WITNESS = np.dtype(
    [(name, "f8") for name in ("code_error_chips", "usual_code_error_chips", "usual_phase_error_cycles")]
)


class DisturbanceWatch:
    def __init__(self) -> None:
        self._watch, self._witnesses = np.zeros(1, _WATCH), np.zeros(PRN_COUNT, _WITNESS)

    @property
    def disturbed_epochs(self) -> int:
        return int(self._watch["disturbed_epochs"][0])

    def mark(self, rows: Records, band: Records) -> None:
        """Set `disturbed` from such an epoch on, until `settle` is called."""
        _watch_epochs(self._watch, self._witnesses, rows, band)

    def settle(self, t_s: float, *, was_a_loss: bool) -> None:
        watch = self._watch[0]
        if not was_a_loss:
            watch["deaf_until_s"][watch["signs_seen"] > 0] = t_s + _DEAF_AFTER_FALSE_ALARM_S
        watch["disturbed_epochs"], watch["signs_seen"] = 0, 0


@step
def _cast_votes(witness: Record, row: Record, votes: Floats) -> None:
    """Only what is sudden counts: a spoofer's pull or beat keeps a channel restless for long."""
    expected_snr = 10 ** (row.CN0 / 10) * EPOCH_S
    if _COLLAPSED_SHARE * expected_snr * row.noise_floor > row.PC**2:
        votes[_COLLAPSE] += 1
        votes[_JOLT] += 1
        return
    error_chips = 0.75 * (row.LC - row.EC) / (row.LC + row.EC)
    witness.code_error_chips += 0.5 * (error_chips - witness.code_error_chips)
    witness.usual_code_error_chips += 0.05 * (error_chips - witness.usual_code_error_chips)
    step_chips = witness.code_error_chips - witness.usual_code_error_chips
    is_jolted = abs(step_chips) > max(MIN_SHIFT_CHIPS, 0.6 / math.sqrt(expected_snr))
    votes[_CODE_STEP] += math.copysign(1.0, step_chips) * is_jolted
    if not math.isnan(row.phase_error_cycles):
        usual_cycles = witness.usual_phase_error_cycles
        is_jolted |= row.phase_error_cycles > 0.04 + max(0.8 / math.sqrt(expected_snr), 3 * usual_cycles)
        witness.usual_phase_error_cycles += 0.1 * (row.phase_error_cycles - usual_cycles)
    votes[_JOLT] += is_jolted


@kernel
def _watch_epochs(watches: Records, by_prn: Records, rows: Records, band: Records) -> None:
    watch = watches[0]
    votes = np.empty(3)
    for epoch in range(band.size):
        votes[:] = 0
        witnesses = 0
        for column in range(rows.shape[1]):
            row = rows[epoch, column]
            if row.PRN and row.lock_epochs == 0:
                witness = by_prn[row.PRN - 1]
                witness.code_error_chips = witness.usual_code_error_chips = (
                    witness.usual_phase_error_cycles
                ) = 0.0
            elif row.PRN and row.locked and row.CN0 > _MIN_WITNESS_CN0_DBHZ:
                witnesses += 1
                _cast_votes(by_prn[row.PRN - 1], row, votes)
        disturbed = watch.disturbed_epochs > 0
        for sign in range(3):
            needed = max(MIN_WITNESSES, witnesses * (0.34 if sign == _JOLT else 0.55))
            if abs(votes[sign]) >= needed and band[epoch].t_s > watch.deaf_until_s[sign]:
                watch.signs_seen[sign], disturbed = 1, True
        watch.disturbed_epochs += disturbed
        band[epoch].disturbed = disturbed
