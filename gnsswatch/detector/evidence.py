"""Why an alarm was raised, in an engineer's words and units."""

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.features.interference import Interference

_LEVEL_DB = 1.0
_DISTORTION_SIGMAS = 5.0
_RIPPLE_DB = 6.0
_STRAY_DB = 4.0
_SKEW = 0.05
_WALK_M = 6.0
_KINK_SIGMAS = 2.0
_JOLT_AGE_S = 10.0
_POWER_SHARE = 0.55


def spoofing_evidence(rows: Records, field: Records, suspects: int) -> str:
    """From the channels that could be judged in the epoch of the alarm."""
    total = len(rows)
    parts = []
    doubled = rows[np.isfinite(rows["second_peak_db"])]
    if doubled.size:
        delays_us = doubled["second_peak_delay_us"]
        middle_us = float(np.median(delays_us))
        where = f"{abs(middle_us):.1f} us {'late' if middle_us > 0 else 'early'}"
        if np.ptp(delays_us) > 1:
            where = f"{delays_us.min():+.1f} to {delays_us.max():+.1f} us away"
        level_db = np.median(doubled["second_peak_db"])
        parts.append(f"second peak on {doubled.size} of {total} satellites, {level_db:+.1f} dB, {where}")

    for values, least, words in (
        (field["level_change_db"], _LEVEL_DB, "amplitude over noise up {:.1f} dB"),
        (-field["level_change_db"], _LEVEL_DB, "amplitude over noise down {:.1f} dB"),
        (field["distortion_sigmas"], _DISTORTION_SIGMAS, "correlation peak distorted by {:.0f} sigma"),
        (field["ripple_db"], _RIPPLE_DB, "amplitude moving {:.0f} dB more than noise explains"),
        (field["stray_db"], _STRAY_DB, "a second carrier beside the peak, {:.0f} dB over the noise,"),
        (field["skew"], _SKEW, "peak lopsided by {:.0%}"),
        (field["code_carrier_walk_m"], _WALK_M, "code {:.0f} m away from carrier"),
    ):
        if (notable := values[values > least]).size:
            parts.append(f"{words.format(np.median(notable))} on {notable.size} of {total} satellites")
    sky = field[0]
    if sky["sky_code_kink_sigmas"] > _KINK_SIGMAS:
        parts.append(
            f"the codes have begun to leave their carriers together ({sky['sky_code_kink_sigmas']:.0f} sigma)"
        )
    if sky["sky_jolt_age_s"] < _JOLT_AGE_S and np.isfinite(step_db := sky["sky_jolt_level_db"]):
        parts.append(
            f"the carriers jumped together {sky['sky_jolt_age_s']:.1f} s ago, the level by {step_db:+.1f} dB"
        )
    if (share := float(sky["sky_power_share"])) > _POWER_SHARE:
        parts.append(
            f"the satellites make up {min(share, 1):.0%} of the band's power, more than a real sky can"
        )
    return "; ".join([*parts, f"the model doubts {suspects} of {total} satellites"])


def loss_evidence(band: Interference) -> str:
    parts = [f"C/N0 down {band.cn0_loss_db:.1f} dB", f"noise floor {band.floor_rise_db:+.1f} dB"]
    if band.spectrum_change_db > 3:
        parts.append(f"part of the spectrum up {band.spectrum_change_db:.0f} dB against the rest")
    if band.tonality_change_db > 1:
        parts.append(f"spectral lines up {band.tonality_change_db:.0f} dB")
    if abs(band.kurtosis_change) > 0.2:
        parts.append(f"kurtosis {band.kurtosis_change:+.1f}")
    return "; ".join(parts)
