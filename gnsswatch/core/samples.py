"""How IQ samples are laid out, and what a source of them offers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from gnsswatch.core.constants import CHIP_RATE_HZ
from gnsswatch.core.errors import InputError

if TYPE_CHECKING:
    from gnsswatch.core.arrays import RawSamples

MIN_RATE_HZ = 2e6
MAX_RATE_HZ = 100e6


class Datatype(StrEnum):
    """SigMF's names, and `ci1` for the packed bits of GPS-SDR-SIM."""

    CU8 = "cu8"
    CI8 = "ci8"
    CI16_LE = "ci16_le"
    CF32_LE = "cf32_le"
    RI8 = "ri8"
    RI16_LE = "ri16_le"
    CI1 = "ci1"
    CU16_LE = "cu16_le"
    CI16_BE = "ci16_be"
    CI32_LE = "ci32_le"
    CF64_LE = "cf64_le"
    RU8 = "ru8"
    RF32_LE = "rf32_le"

    @classmethod
    def parse(cls, name: str) -> "Datatype":
        try:
            return cls(name.lower().replace("8_le", "8"))
        except ValueError:
            raise InputError(f"Unknown sample format {name!r}. Use one of {', '.join(cls)}.") from None

    @property
    def components(self) -> int:
        return 2 if self.startswith("c") else 1

    @property
    def component_bits(self) -> int:
        return int(self[2:].partition("_")[0])

    @property
    def sample_bytes(self) -> int:
        """In memory, where packed bits take a byte each."""
        return self.components * max(self.component_bits // 8, 1)

    @property
    def numpy_name(self) -> str:
        """The type of one component on disk; for packed bits, of one unpacked component."""
        return f"{'>' if self.endswith('_be') else '<'}{self[1]}{max(self.component_bits // 8, 1)}"


@dataclass(frozen=True, kw_only=True)
class SampleFormat:
    datatype: Datatype
    sample_rate_hz: float
    if_hz: float = 0.0
    """Where L1 lies in the samples' spectrum, once any inversion is undone."""
    inverted: bool = False

    def __post_init__(self) -> None:
        rate_msps = self.sample_rate_hz / 1e6
        if not MIN_RATE_HZ <= self.sample_rate_hz <= MAX_RATE_HZ:
            raise InputError(
                f"A sample rate of {self.sample_rate_hz:.10g} Hz is outside the supported "
                f"{MIN_RATE_HZ / 1e6:g} to {MAX_RATE_HZ / 1e6:g} Msps. Write it as 2048000 or 2.048M."
            )
        if not math.isfinite(self.if_hz):
            raise InputError("The IF is not a number.")
        if self.datatype.components == 2:
            # A narrow recording may clip the main lobe, but has to hold most of it.
            if abs(self.if_hz) + CHIP_RATE_HZ / 2 > self.sample_rate_hz / 2:
                raise InputError(
                    f"L1 lies {self.if_hz / 1e6:+.6g} MHz from the centre frequency, "
                    f"which {rate_msps:g} Msps does not cover."
                )
        elif abs(math.remainder(self.if_hz, self.sample_rate_hz / 2)) < CHIP_RATE_HZ / 2:
            raise InputError(
                f"Real samples need an IF clear of 0 and of half the sample rate, not {self.if_hz:.10g} Hz. "
                "Give it with --if (if_hz in a scenario)."
            )


class IqSource(Protocol):
    """A stream of samples: a recording, or the simulator."""

    @property
    def name(self) -> str: ...

    @property
    def sample_format(self) -> SampleFormat: ...

    @property
    def start_s(self) -> float:
        """The time of the first sample delivered, from the first sample of the recording."""

    @property
    def duration_s(self) -> float | None:
        """None when the end is not known beforehand."""

    @property
    def first_sample_utc(self) -> datetime | None: ...

    def blocks(self) -> Iterator["RawSamples"]:
        """Whole samples, in blocks of any size that the reader may keep."""
