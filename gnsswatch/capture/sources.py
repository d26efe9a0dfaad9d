"""From the text of a SOURCE to a live source. docs/sources.md describes each."""

import dataclasses
import math
import os
from pathlib import Path
from urllib.parse import urlsplit

from gnsswatch.capture import rtl_tcp
from gnsswatch.capture.driver import Driver, LinkError
from gnsswatch.capture.live import LiveSource
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.playback import Playback
from gnsswatch.capture.radio_options import RadioOptions
from gnsswatch.capture.recording import open_recording
from gnsswatch.capture.rtl_settings import RtlSettings
from gnsswatch.capture.rtl_usb import RtlUsb
from gnsswatch.capture.soapy import Soapy
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource

_LIVE_KINDS = ("rtlsdr", "hackrf", "soapy", "rtl_tcp", "zmq+tcp")
_FORMS = "rtlsdr[:INDEX], hackrf, soapy:ARGS, rtl_tcp://HOST:PORT, zmq+tcp://HOST:PORT, gnss-sdr://HOST:PORT"


def is_live(source: str) -> bool:
    """False for a file."""
    return source.partition(":")[0] in _LIVE_KINDS


def open_live(
    source: str | os.PathLike[str],
    options: RecordingOptions | None = None,
    radio: RadioOptions | None = None,
    *,
    speed: float | None = None,
) -> LiveSource:
    """Open a radio, a stream, or a file to be played at `speed` times real time. Raises `InputError`."""
    options, radio = (options or RecordingOptions()).over_preset(), radio or RadioOptions()
    if isinstance(source, str) and is_live(source):
        if options.start_s or speed is not None:
            raise InputError(f"--start and --speed are for files, and {source} is live.")
        try:
            return LiveSource(_driver(source, options, radio), options.duration_s)
        except LinkError as error:
            raise InputError(f"{source}: {error}.") from None
    if "://" in str(source):
        raise InputError(f"{source} is not a file, nor one of {_FORMS}.")
    recording = open_recording(source, options)
    _refuse_radio_options(recording.name, radio)
    is_pipe = str(source) == "-" or Path(source).is_fifo()  # whatever writes to it sets the pace
    if is_pipe:
        recording = dataclasses.replace(recording, block_epochs=1)
    return play(recording, (math.inf if is_pipe else 1.0) if speed is None else speed)


def play(source: IqSource, speed: float = 1.0) -> LiveSource:
    """Any source, at `speed` times real time. No sample of it is ever dropped."""
    return LiveSource(Playback(source, speed))


def parse_address(source: str, default_port: int | None = None) -> tuple[str, int]:
    """The host and port of `KIND://HOST:PORT`."""
    kind, _, rest = source.partition(":")
    try:
        parts = urlsplit(rest)
        port = default_port if parts.port is None else parts.port
        if parts.hostname and port and not parts.path.strip("/") and parts.hostname.encode("idna"):
            return parts.hostname, port
    except ValueError:
        pass
    raise InputError(f"{source} is not an address. Write it as {kind}://HOST:PORT.")


def _driver(source: str, options: RecordingOptions, radio: RadioOptions) -> Driver:
    kind, _, rest = source.partition(":")
    if kind == "rtlsdr":
        if rest and not rest.isdecimal():
            raise InputError(f"{source}: the index has to be a number, as in rtlsdr:1.")
        return RtlUsb(source, int(rest or 0), RtlSettings.of(options, radio))
    if kind == "rtl_tcp":
        address = parse_address(source, rtl_tcp.DEFAULT_PORT)
        return rtl_tcp.RtlTcp(source, address, RtlSettings.of(options, radio))
    if kind == "hackrf":
        return Soapy(source, "driver=hackrf" + (f",serial={rest}" if rest else ""), options, radio)
    if kind == "soapy":
        return Soapy(source, rest, options, radio)
    from gnsswatch.capture.zmq_iq import ZmqIq

    _refuse_radio_options(source, radio)
    return ZmqIq(source, parse_address(source), options)


def _refuse_radio_options(name: str, radio: RadioOptions) -> None:
    if radio != RadioOptions():
        raise InputError(f"--gain, --ppm and --bias are for radios, and {name} is not one.")
