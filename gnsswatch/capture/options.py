"""What a user says about a recording."""

import dataclasses
import re
from dataclasses import dataclass

from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype, SampleFormat

_MAX_SECONDS = 1e9


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    """None leaves a value to the preset, or to the file's own metadata."""

    format: str | None = None
    rate_hz: float | None = None
    if_hz: float | None = None
    invert: bool | None = None
    start_s: float = 0.0
    duration_s: float | None = None
    preset: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            Datatype.parse(self.format)
        if self.preset is not None and self.preset.lower() not in PRESETS:
            raise InputError(f"Unknown preset {self.preset!r}. Use one of {', '.join(PRESETS)}.")
        if not 0 <= self.start_s < _MAX_SECONDS:
            raise InputError(f"--start must be 0 to {_MAX_SECONDS:g} seconds, not {self.start_s:g}.")
        if self.duration_s is not None and not 0 < self.duration_s < _MAX_SECONDS:
            raise InputError(
                f"--duration must be over 0 and under {_MAX_SECONDS:g} seconds, not {self.duration_s:g}."
            )

    def over_preset(self) -> "RecordingOptions":
        """These options, with the preset's values where they are silent."""
        if self.preset is None:
            return self
        given = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return dataclasses.replace(PRESETS[self.preset.lower()], **given)

    def sample_format(self, datatype: Datatype, rate_hz: float) -> SampleFormat:
        """For a source that has no metadata."""
        return SampleFormat(
            datatype=datatype, sample_rate_hz=rate_hz, if_hz=self.if_hz or 0.0, inverted=bool(self.invert)
        )


PRESETS = {
    "texbat": RecordingOptions(format="ci16_le", rate_hz=25e6),
    "oakbat": RecordingOptions(format="ci16_le", rate_hz=5e6),
    "fgi": RecordingOptions(format="ri8", rate_hz=26e6, if_hz=6.39e6),
    "gps-sdr-sim": RecordingOptions(format="ci16_le", rate_hz=2.6e6),
    # The default rates of rtl_sdr and hackrf_transfer.
    "rtlsdr": RecordingOptions(format="cu8", rate_hz=2.048e6),
    "hackrf": RecordingOptions(format="ci8", rate_hz=10e6),
}

_EXPONENTS = {"": 0, "k": 3, "m": 6, "g": 9}


def parse_hz(text: str) -> float:
    """Read `2048000`, `2.048e6`, `2.048M` or `2.048 MHz`."""
    match = re.fullmatch(
        r"([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d+))? *([kmg]?)(?:hz|sps)?", text.strip().lower()
    )
    if not match:
        raise InputError(f"{text!r} is not a frequency. Write it as 2048000, 2.048e6 or 2.048M.")
    return float(f"{match[1]}e{int(match[2] or 0) + _EXPONENTS[match[3]]}")
