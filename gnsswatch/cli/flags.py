"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gnsswatch.capture.options import PRESETS, RecordingOptions, parse_hz

if TYPE_CHECKING:
    from gnsswatch.capture.recording import Recording
    from gnsswatch.capture.site import Site

File = Annotated[str, Argument(metavar="FILE", help="SigMF, WAV or raw samples; - is standard input.")]
Format = Annotated[
    str | None,
    Option(
        "--format", metavar="NAME", help="Of a raw file: cu8, ci8, ci16_le, cf32_le, ri8, ri16_le, ci1, ..."
    ),
]
Rate = Annotated[
    str | None, Option("--rate", metavar="HZ", help="The sample rate: 2048000, 2.048e6 or 2.048M.")
]
If = Annotated[str | None, Option("--if", metavar="HZ", help="Where L1 lies in the samples. [default: 0]")]
Invert = Annotated[bool, Option("--invert", help="The spectrum is inverted.")]
Start = Annotated[float, Option("--start", metavar="S", help="Skip this many seconds.")]
Duration = Annotated[float | None, Option("--duration", metavar="S", help="Read only this many seconds.")]
Preset = Annotated[
    str | None, Option("--preset", metavar="NAME", help=f"{', '.join(PRESETS)}. Other flags override it.")
]
SitePosition = Annotated[
    str | None,
    Option("--position", metavar="LAT,LON,HEIGHT", help="Where the fixed antenna is, in degrees and metres."),
]
Nav = Annotated[
    Path | None, Option("--nav", metavar="RINEX", help="A trusted navigation file for the recording's time.")
]
Date = Annotated[
    str | None,
    Option("--date", metavar="YYYY-MM-DD", help="When it was recorded. A signal of another day is an alarm."),
]
RunOut = Annotated[Path, Option("--out", metavar="DIR", help="The run folder to make.")]


def site_flagged(position: str | None, nav: Path | None, date: str | None) -> "Site":
    from gnsswatch.capture.site import Site

    return Site.of(position, nav, date)


def open_flagged(
    file: str,
    sample_format: str | None,
    rate: str | None,
    intermediate: str | None,
    invert: bool,
    start_s: float,
    duration_s: float | None,
    preset: str | None,
) -> "Recording":
    from gnsswatch.capture.recording import open_recording

    options = RecordingOptions(
        format=sample_format,
        rate_hz=None if rate is None else parse_hz(rate),
        if_hz=None if intermediate is None else parse_hz(intermediate),
        invert=invert or None,
        start_s=start_s,
        duration_s=duration_s,
        preset=preset,
    )
    return open_recording(file, options)
