"""The state of one tracking channel. There is one for each PRN, at index PRN - 1."""

import numpy as np

from gnsswatch.core.constants import PERIODS_PER_BIT
from gnsswatch.core.records import TAP_COUNT

BIT_RING = 256
NO_EDGE = -1

HELD_FIELDS = (
    "second_peak_db",
    "second_peak_delay_us",
    "second_peak_doppler_hz",
    "azimuth_deg",
    "elevation_deg",
    "range_residual_m",
)
"""Set between ticks by the search and the fix, and copied to every epoch."""

CHANNEL = np.dtype(
    [
        ("prn", "i8"),  # 0 while idle
        ("lock_id", "i8"),
        ("lock_epochs", "i8"),
        # The replica, where its next code period begins.
        ("code_start_sample", "f8"),
        ("periods", "i8"),
        ("code_drift_chips_s", "f8"),
        ("carrier_cycles", "f8"),
        ("doppler_hz", "f8"),
        ("doppler_rate_hz_s", "f8"),
        ("previous_prompt", "c16"),
        # Levels. Both ratios are signal power over the whole floor's density.
        ("level_hz", "f8"),
        ("presence_hz", "f8"),
        ("phase_lock", "f8"),
        ("half_bit_agreement", "f8"),
        ("absent_s", "f8"),
        ("unsettled_s", "f8"),
        # Data bits.
        ("edge_is_sure", "?"),  # while it is not, integrations last one period and the edge is sought
        ("bit_edge", "i8"),  # the period count, modulo a bit, at which bits begin
        ("edge_moved_periods", "i8"),
        ("sign_changes", "i8", (PERIODS_PER_BIT,)),
        ("bit_sum", "c16", (TAP_COUNT,)),
        ("bit_noise", "f8"),
        ("bit_periods", "i8"),
        ("bits", "u1", (BIT_RING,)),
        ("bit_count", "i8"),
        ("bit_count_at_sync", "i8"),
        ("last_bit_end_periods", "i8"),
        ("tow_at_start_ms", "f8"),
        # What the next epoch reports.
        ("has_whole_bit", "?"),
        ("taps", "c16", (TAP_COUNT,)),
        ("noise_floor", "f8"),
        ("signless_sum", "c16", (TAP_COUNT,)),
        ("signless_noise", "f8"),
        ("signless_periods", "i8"),
        ("worst_phase_error_cycles", "f8"),
        ("epoch_cycles", "f8"),
        ("range_origin_s", "f8"),
        *[(name, "f4") for name in HELD_FIELDS],
    ],
    align=True,
)

# What every channel needs to know about an epoch.
GRID = np.dtype([("t_s", "f8"), ("rx_s", "f8"), ("end_sample", "f8"), ("noise_power", "f8")])
