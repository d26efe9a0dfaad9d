"""The settings of an RTL-SDR, whether it is on this computer or behind rtl_tcp."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.radio_options import RadioOptions, require_gain_within
from gnsswatch.core.constants import L1_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype, SampleFormat

DEFAULT_RATE_HZ = 2_048_000

_DEFAULT_GAIN_DB = 40.2
_MAX_GAIN_DB = 50.0
_MAX_RATE_HZ = 3_200_000
_CRYSTAL_HZ = 28_800_000


@dataclass(frozen=True, kw_only=True)
class RtlSettings:
    sample_format: SampleFormat
    asked_rate_hz: int
    centre_hz: int
    gain_db: float
    ppm: int
    bias: bool

    @classmethod
    def of(cls, options: RecordingOptions, radio: RadioOptions) -> Self:
        if options.format and Datatype.parse(options.format) is not Datatype.CU8:
            raise InputError(f"An RTL-SDR gives cu8, not {options.format}. Leave out --format.")
        if isinstance(radio.gain_db, Mapping):
            raise InputError("An RTL-SDR has one gain. Write it as --gain 40.")
        gain_db = _DEFAULT_GAIN_DB if radio.gain_db is None else radio.gain_db
        require_gain_within(gain_db, 0, _MAX_GAIN_DB, "an RTL-SDR")
        rate_hz = DEFAULT_RATE_HZ if options.rate_hz is None else options.rate_hz
        asked = options.sample_format(Datatype.CU8, rate_hz)
        if rate_hz > _MAX_RATE_HZ:
            raise InputError(f"An RTL-SDR reaches 3.2 Msps, not {rate_hz / 1e6:g}. Use 2.048M or 2.4M.")
        # The resampler's ratio has 22 fractional bits, of which the last two are zero.
        ratio = (_CRYSTAL_HZ << 22) // round(rate_hz) & ~3
        return cls(
            sample_format=options.sample_format(Datatype.CU8, (_CRYSTAL_HZ << 22) / ratio),
            asked_rate_hz=round(rate_hz),
            centre_hz=round(L1_HZ - asked.if_hz),
            gain_db=gain_db,
            ppm=round(radio.ppm),
            bias=radio.bias,
        )

    def summary(self) -> dict[str, Any]:
        return {"gain_db": self.gain_db, "ppm": self.ppm, "bias": self.bias}
