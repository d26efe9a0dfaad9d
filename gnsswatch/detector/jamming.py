"""A loss of C/N0 is jamming when the band shows its cause, and otherwise only a degraded signal."""

from collections import deque

from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.detector.latch import Latch
from gnsswatch.features.interference import UNHARMED_LOSS_DB, Interference

# Jamming is what costs 6 dB. The rule sits a little lower, as the measurement lags a jammer that grows.
_HARMFUL_LOSS_DB = 5.3
_RECOVERED_LOSS_DB = 3.0
_EXPLAINED_LOSS_DB = 4.3
_FLOOR_RISE_DB = 1.5
_SPECTRUM_CHANGE_DB = 4.0
_KURTOSIS_CHANGE = 0.25
_TONALITY_CHANGE_DB = 1.2
_LEAST_POWER_DB = -3.0
# Satellites that make up this much of the floor are themselves what has raised it.
_DROWNING_SHARE = 0.35
# A floor that rises this far at no cost is a step in gain, which the baseline has yet to learn.
_GAIN_STEP_DB = 3.0


def shows_interference(band: Interference) -> bool:
    """Behind an AGC only the band's shape can show it. A dead antenna changes that too, but loses power."""
    is_reshaped = (
        band.spectrum_change_db > _SPECTRUM_CHANGE_DB
        or abs(band.kurtosis_change) > _KURTOSIS_CHANGE
        or band.tonality_change_db > _TONALITY_CHANGE_DB
    )
    return band.floor_rise_db > _FLOOR_RISE_DB or (is_reshaped and band.power_rise_db > _LEAST_POWER_DB)


class LossWatch:
    def __init__(self) -> None:
        self.jamming = Latch(on_after_s=0.35, off_after_s=2.0)
        self.degraded = Latch(on_after_s=1.5, off_after_s=2.0)
        self._has_seen_sky = False
        self._quiet_losses_db = deque([0.0], maxlen=EPOCHS_PER_S // 2)
        self._harmless_rises_db = deque([0.0], maxlen=EPOCHS_PER_S // 4)

    def update(self, band: Interference, can_judge: bool) -> tuple[bool, bool]:
        """Returns whether `jamming` and whether `degraded` has flipped."""
        self._has_seen_sky |= can_judge
        is_harmed = band.cn0_loss_db >= _HARMFUL_LOSS_DB
        is_well = can_judge and not band.cn0_loss_db >= _RECOVERED_LOSS_DB
        is_interfered = self._is_interfered(band)
        if not is_interfered:
            self._quiet_losses_db.append(max(0.0, band.cn0_loss_db))
        # What was lost before the band changed, as in a blockage, is not the jammer's doing.
        is_explained = band.cn0_loss_db - self._quiet_losses_db[0] >= _EXPLAINED_LOSS_DB
        is_jammed = (
            is_harmed and is_interfered and is_explained and not band.satellite_share > _DROWNING_SHARE
        )
        jamming_flips = self.jamming.flips(is_jammed, is_well or (can_judge and not is_interfered))
        is_unexplained = self._has_seen_sky and not self.jamming.is_on
        return jamming_flips, self.degraded.flips(is_unexplained and (is_harmed or not can_judge), is_well)

    def _is_interfered(self, band: Interference) -> bool:
        if band.cn0_loss_db < UNHARMED_LOSS_DB:
            self._harmless_rises_db.append(band.floor_rise_db)
        if (gain_db := min(self._harmless_rises_db)) > _GAIN_STEP_DB:
            return band.floor_rise_db > gain_db + _FLOOR_RISE_DB
        return shows_interference(band)
