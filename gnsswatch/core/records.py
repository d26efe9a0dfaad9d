"""What the stages pass to each other. docs/observables.md describes every field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.gpstime import GpsTime

if TYPE_CHECKING:
    from gnsswatch.core.navigation import NavigationReport

TAP_OFFSETS_CHIPS = (-1.5, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 1.5)
"""Positive is late."""
TAP_COUNT = len(TAP_OFFSETS_CHIPS)
PROMPT = TAP_OFFSETS_CHIPS.index(0.0)
EARLY, LATE = PROMPT - 1, PROMPT + 1
SPECTRUM_BINS = 128

OBSERVABLE_NAMES = ("PRN", "DO", "PD", "RX", "TOW", "CP", "EC", "LC", "PC", "PIP", "PQP", "TCD", "CN0")

OBSERVATION = np.dtype(
    [
        ("t_s", "f8"),
        ("PRN", "i4"),  # 0 in the cell of an idle channel
        *[(name, "f8") for name in ("DO", "PD", "RX", "TOW", "CP")],
        *[(name, "f4") for name in ("EC", "LC", "PC", "PIP", "PQP")],
        ("TCD", "f8"),
        ("CN0", "f4"),
        ("taps", "c8", (TAP_COUNT,)),
        ("noise_floor", "f4"),
        ("code_range_m", "f8"),
        ("phase_lock", "f4"),
        ("phase_error_cycles", "f4"),
        ("lock_epochs", "i4"),
        ("locked", "?"),
        ("bit_synced", "?"),
        ("second_peak_db", "f4"),
        ("second_peak_delay_us", "f4"),
        ("second_peak_doppler_hz", "f4"),
        ("azimuth_deg", "f4"),
        ("elevation_deg", "f4"),
        ("range_residual_m", "f4"),
    ],
    align=True,
)

BAND = np.dtype(
    [
        ("t_s", "f8"),
        *[(name, "f4") for name in ("band_power_db", "noise_floor_db", "kurtosis", "clipped_fraction")],
        ("spectrum_db", "f4", (SPECTRUM_BINS,)),
        ("tonality_db", "f4"),
        ("satellites", "i4"),
        ("second_peaks", "i4"),
        ("disturbed", "?"),
        *[(name, "f8") for name in ("lat_deg", "lon_deg", "height_m", "clock_bias_m", "clock_drift_mps")],
        *[(name, "f4") for name in ("east_mps", "north_mps", "up_mps", "range_residual_rms_m", "pdop")],
    ],
    align=True,
)


def unknown(dtype: np.dtype[np.void]) -> Records:
    """One record whose floating-point fields are NaN, and whose others are zero."""
    record = np.zeros((), dtype)
    for name in dtype.names or ():
        if dtype[name].base.kind in "fc":
            record[name] = np.nan
    return record


class SignalClass(IntEnum):
    AUTHENTIC = 0
    SIMPLISTIC = 1
    INTERMEDIATE = 2
    SOPHISTICATED = 3

    @property
    def label(self) -> str:
        return self.name.lower()


CLASS_BY_WORD = {word: one for one in SignalClass for word in (one.label, str(one.value))}
"""As users write a class: by name or by number."""


class Verdict(StrEnum):
    UNDECIDED = "undecided"
    AUTHENTIC = "authentic"
    JAMMING = "jamming"
    SPOOFING = "spoofing"


STATES = tuple(Verdict)
"""Arrays hold a state as its index here."""


class EventKind(StrEnum):
    SPOOFING = "spoofing"
    JAMMING = "jamming"
    CLEAR = "clear"
    RECEIVER = "receiver"


@dataclass(frozen=True, kw_only=True)
class Event:
    t_s: float
    """When the monitor could first have said it."""
    kind: EventKind
    evidence: str
    prns: tuple[int, ...] = ()
    signal_class: SignalClass | None = None
    contributions: Mapping[str, float] = field(default_factory=dict, hash=False)
    """For an alarm that the model raised: its leading features, with the log odds that each added."""
    gps_time: GpsTime | None = None
    utc: datetime | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that no true sky can show. It raises the spoofing alarm at once, and keeps it up."""

    t_s: float
    evidence: str
    prns: tuple[int, ...]
    signal_class: SignalClass


@dataclass(frozen=True, kw_only=True)
class Epochs:
    """Consecutive 20 ms epochs, as the receiver measured them."""

    channels: Records
    """`OBSERVATION`, shaped (epoch, channel)."""
    band: Records
    """`BAND`, shaped (epoch,)."""
    events: tuple[Event, ...] = ()
    gps_time: GpsTime | None = None
    """At the last epoch."""
    navigation: "NavigationReport | None" = None
    """When the last epoch ends a second."""
