"""What a user says about a radio."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from gnsswatch.core.errors import InputError

Gain: TypeAlias = float | Mapping[str, float]

_MAX_PPM = 200.0


@dataclass(frozen=True, kw_only=True)
class RadioOptions:
    gain_db: Gain | None = None
    """In all, or by the names of a SoapySDR radio's stages. None is the radio's default for L1."""
    ppm: float = 0.0
    """The oscillator's error, positive when it runs fast."""
    bias: bool = False
    """Whether to power the antenna."""

    def __post_init__(self) -> None:
        gains_db = self.gain_db.values() if isinstance(self.gain_db, Mapping) else [self.gain_db or 0.0]
        if not all(map(math.isfinite, gains_db)):
            raise InputError("--gain must be a finite number of dB.")
        if not abs(self.ppm) <= _MAX_PPM:
            raise InputError(f"--ppm must be within {_MAX_PPM:g} of zero, not {self.ppm:g}.")


def parse_gain(text: str) -> Gain:
    """Read `40`, `40 dB` or `LNA=32,VGA=30`."""

    def decibels(number: str) -> float:
        return float(number.strip().lower().removesuffix("db"))

    try:
        if "=" not in text:
            return decibels(text)
        stages = (stage.split("=") for stage in text.split(","))
        return {name.strip(): decibels(number) for name, number in stages}
    except ValueError:
        raise InputError(
            f"--gain {text!r} is not a gain. Write it as 40, or as LNA=32,VGA=30 for a SoapySDR radio. "
            "It is always fixed, because an automatic gain would hide a change in power."
        ) from None


def require_gain_within(gain_db: float, low_db: float, high_db: float, what: str) -> None:
    if not low_db <= gain_db <= high_db:
        raise InputError(f"--gain must be {low_db:g} to {high_db:g} dB for {what}, not {gain_db:g}.")
