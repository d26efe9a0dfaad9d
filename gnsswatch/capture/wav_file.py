"""WAV and RF64 recordings: I on the left channel and Q on the right, or real samples on one."""

import dataclasses
import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile

from gnsswatch.capture.container import ByteRange, Container
from gnsswatch.capture.options import parse_hz
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype

_COMPONENT_NAMES = {"PCM_U8": "u8", "PCM_16": "i16_le"}  # wider ones are read as floats
_COMPONENT_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "DOUBLE": 8}
# The chunk that SpectraVue began and HDSDR, SDRuno and SDR# write: two Windows SYSTEMTIMEs (year, month,
# weekday, day, hour, minute, second, millisecond) for start and stop, then the centre frequency.
_AUXI = struct.Struct("<4s4x8H16xI")
_HEADER_BYTES = 1 << 16
_MAX_TRAILER_BYTES = 1 << 16


def wav_container(path: Path) -> Container:
    if not path.is_file():
        raise InputError("a WAV file cannot be read from a pipe. Pipe raw samples instead.")
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise InputError(f"it is not a readable WAV file ({error.error_string.rstrip('.')}).") from None
    if info.channels > 2:
        raise InputError(f"it has {info.channels} channels, where IQ has two.")

    def read(datatype: Datatype, first_sample: int, block_samples: int) -> Iterator[RawSamples]:
        kind = "float32" if datatype.component_bits == 32 else "int16"
        for block in soundfile.blocks(path, block_samples, start=first_sample, dtype=kind):
            # The library widens 8-bit samples, which would hide their clipping.
            yield (
                ((block >> 8) + 128).astype(np.uint8).ravel()
                if datatype.component_bits == 8
                else block.ravel()
            )

    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES).partition(b"data")[0]
    centre_hz, first_sample_utc = _read_auxi(header)
    container = Container(
        read=read,
        sample_count=lambda _: int(info.frames),
        datatype=Datatype("rc"[info.channels - 1] + _COMPONENT_NAMES.get(info.subtype, "f32_le")),
        rate_hz=float(info.samplerate),
        centre_hz=centre_hz or _centre_in_name_hz(path),
        first_sample_utc=first_sample_utc,
    )
    # The header counts too few samples when the recorder was killed, or wrote more than 4 GB without RF64.
    samples = ByteRange(path, len(header) + 8, byte_count := path.stat().st_size - len(header) - 8)
    if byte_count - info.frames * info.channels * _COMPONENT_BYTES.get(info.subtype, 4) < _MAX_TRAILER_BYTES:
        return container
    if (
        info.subtype not in (*_COMPONENT_NAMES, "FLOAT")
        or len(header) == _HEADER_BYTES
        or info.format == "W64"
    ):
        raise InputError("its header counts fewer samples than it holds. Repair it with sox --ignore-length.")
    return dataclasses.replace(container, read=samples.read, sample_count=samples.sample_count)


def _read_auxi(header: bytes) -> tuple[float | None, datetime | None]:
    try:
        chunk = _AUXI.unpack_from(header, header.index(b"auxi"))
        _, year, month, _, day, hour, minute, second, millisecond, centre_hz = chunk
        return float(centre_hz), datetime(year, month, day, hour, minute, second, millisecond * 1000, UTC)
    except (ValueError, struct.error):  # no such chunk, or SDR Console's XML under the same name
        return None, None


def _centre_in_name_hz(path: Path) -> float | None:
    """SDR#, SDR++ and HDSDR put it there, as in `baseband_1575420000Hz_...` or `..._1575420kHz_RF`."""
    match = re.search(r"_(\d{8,}Hz|\d{5,}kHz)(?:_|$)", path.stem, re.IGNORECASE)
    return parse_hz(match[1]) if match else None
