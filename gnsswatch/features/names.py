"""The names of the `field` features. docs/detection.md says what each one means."""

import numpy as np

CHANNEL_NAMES = (
    "cn0_dbhz",
    "level_change_db",
    "level_change_sigmas",
    "slow_level_change_db",
    "level_step_db",
    "level_step_sigmas",
    "ripple_db",
    "ripple_change_db",
    "flutter_db",
    "beat_depth",
    "phase_jitter_change_db",
    "asymmetry_sigmas",
    "width_sigmas",
    "quadrature_sigmas",
    "distortion_sigmas",
    "slow_distortion",
    "slow_distortion_sigmas",
    "skew",
    "twist",
    "stray_db",
    "range_rate_error_mps",
    "code_carrier_walk_m",
    "lone_divergence_mps",
    "lone_walk_sigmas",
    "push_sigmas",
    "code_kink_sigmas",
    "second_peak_level_db",
    "second_peak_chips",
    "unrest_sigmas",
    "pair_sigmas",
    "held_pair_sigmas",
    "overpowered",
    "turn_sigmas",
    "turn_with_level_sigmas",
    "companions",
    "is_newcomer",
)

CENTRED = {
    "skew": "sky_skew",
    "twist": "sky_twist",
    "code_kink_sigmas": "sky_code_kink_sigmas",
    "lone_divergence_mps": None,  # the median is the tuner's offset
}
"""Each is split into the size of its median over the satellites, and each satellite's distance from that."""

MEDIANS = (
    "level_change_db",
    "level_step_db",
    "level_step_sigmas",
    "ripple_db",
    "ripple_change_db",
    "flutter_db",
    "beat_depth",
    "distortion_sigmas",
    "slow_distortion_sigmas",
    "stray_db",
    "range_rate_error_mps",
    "code_carrier_walk_m",
    "unrest_sigmas",
    "pair_sigmas",
    "turn_sigmas",
    "turn_with_level_sigmas",
)
"""Each has its median over the satellites as `sky_NAME`."""

THIRDS = (
    "level_change_db",
    "level_change_sigmas",
    "level_step_sigmas",
    "ripple_db",
    "ripple_change_db",
    "flutter_db",
    "beat_depth",
    "distortion_sigmas",
    "slow_distortion",
    "skew",
    "twist",
    "stray_db",
    "lone_walk_sigmas",
    "lone_divergence_mps",
    "code_kink_sigmas",
    "unrest_sigmas",
    "pair_sigmas",
    "held_pair_sigmas",
    "slow_level_change_db",
    "overpowered",
    "turn_with_level_sigmas",
)
"""Each has its third largest as `sky_third_NAME`. That shows an attack on a few, which a median hides."""

AGREED = ("skew", "code_kink_sigmas")
"""Before it is centred, what three quarters of the satellites reach with one sign is `sky_agreed_NAME`."""

LOWS = ("unrest_sigmas", "held_pair_sigmas", "ripple_change_db", "turn_with_level_sigmas")
"""Each has its second smallest as `sky_low_NAME`. Echoes spare some satellites, and a false sky none."""

SKY_NAMES = (
    *(name for name in CENTRED.values() if name),
    *(f"sky_{name}" for name in MEDIANS),
    *(f"sky_third_{name}" for name in THIRDS),
    "sky_low_level_change_db",
    "sky_level_spread_db",
    "sky_power_change_db",
    "sky_floor_change_db",
    "sky_strongest_cn0_dbhz",
    "sky_power_share",
    "sky_second_peak_share",
    "sky_far_peak_share",
    "sky_second_peak_level_db",
    "sky_jolt",
    "sky_jolt_age_s",
    "sky_jolt_level_db",
    "sky_jolt_level_sigmas",
    "sky_held_kink_sigmas",
    "sky_push_sigmas",
    "sky_recent_loss_db",
    "sky_shadow_db",
    "sky_tonality_db",
    *(f"sky_agreed_{name}" for name in AGREED),
    *(f"sky_low_{name}" for name in LOWS),
    "sky_held_agreed_kink_sigmas",
)
"""The same for every channel of an epoch."""

FIELD_NAMES = CHANNEL_NAMES + SKY_NAMES
FIELD = np.dtype([(name, "f4") for name in FIELD_NAMES])
