"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gnsswatch.capture.options import PRESETS, RecordingOptions, parse_hz
from gnsswatch.capture.radio_options import RadioOptions, parse_gain

if TYPE_CHECKING:
    from gnsswatch.capture.recording import Recording
    from gnsswatch.capture.site import Site

GNSS_SDR_SCHEME = "gnss-sdr:"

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
Model = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A model folder, in place of the shipped one.")
]
Threads = Annotated[int | None, Option("--threads", metavar="N", help="[default: the cores, up to 4]")]
Workers = Annotated[
    int | None,
    Option(
        "--workers", metavar="N", min=1, max=1024, help="Jobs at once. [default: the cores, or the cluster]"
    ),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster: tcp://HOST:PORT."),
]
NoReport = Annotated[bool, Option("--no-report", help="Leave out report.html.")]
Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="rtlsdr[:INDEX], hackrf, soapy:ARGS, rtl_tcp://HOST:PORT, zmq+tcp://HOST:PORT, "
        "gnss-sdr://HOST:PORT, or a file.",
    ),
]
Gain = Annotated[
    str | None,
    Option("--gain", metavar="DB", help="A radio's fixed gain: 40, or by stage, as LNA=32,VGA=30."),
]
Ppm = Annotated[
    float, Option("--ppm", metavar="PPM", help="The error of a radio's oscillator, positive when fast.")
]
Bias = Annotated[bool, Option("--bias", help="Power an active antenna through the radio's antenna port.")]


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

    return open_recording(
        file, recording_flagged(sample_format, rate, intermediate, invert, start_s, duration_s, preset)
    )


def radio_flagged(gain: str | None, ppm: float, bias: bool) -> RadioOptions:
    return RadioOptions(gain_db=None if gain is None else parse_gain(gain), ppm=ppm, bias=bias)


def recording_flagged(
    sample_format: str | None,
    rate: str | None,
    intermediate: str | None,
    invert: bool,
    start_s: float,
    duration_s: float | None,
    preset: str | None,
) -> RecordingOptions:
    return RecordingOptions(
        format=sample_format,
        rate_hz=None if rate is None else parse_hz(rate),
        if_hz=None if intermediate is None else parse_hz(intermediate),
        invert=invert or None,
        start_s=start_s,
        duration_s=duration_s,
        preset=preset,
    )
