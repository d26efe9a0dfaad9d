"""SigMF recordings, as a pair of files or an uncompressed archive."""

import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import sigmf
from sigmf.sigmffile import get_dataset_filename_from_metadata

from gnsswatch.capture.container import ByteRange, Container
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype, SampleFormat
from gnsswatch.core.version import __version__

# SigMF's core has no words for these, so `simulate` writes them in an extension.
IF_KEY = "gnsswatch:if_hz"
INVERTED_KEY = "gnsswatch:inverted"
# `monitor` writes these: the `t_s` of the first sample, and what a clip's run had learnt by then.
START_KEY = "gnsswatch:start_s"
BASELINE_KEY = "gnsswatch:baseline"

_MAX_START_S = 1e9


def global_fields(sample_format: SampleFormat, description: str) -> dict[str, Any]:
    return {
        "core:datatype": str(sample_format.datatype),
        "core:sample_rate": sample_format.sample_rate_hz,
        "core:description": description.encode(errors="replace").decode(),
        "core:recorder": f"gnsswatch {__version__}",
        "core:extensions": [{"name": "gnsswatch", "version": "1.1.0", "optional": True}],
        IF_KEY: sample_format.if_hz,
        INVERTED_KEY: sample_format.inverted,
    }


def sigmf_container(path: Path) -> Container:
    """`path` is the metadata file or the archive."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _describe(path)
    except (InputError, OSError):
        raise
    except Exception as error:  # the library lets the errors of json, tarfile and jsonschema through
        reason = str(error).partition("\n")[0]
        raise InputError(f"it is not valid SigMF ({reason}).") from None


def _describe(path: Path) -> Container:
    if path.suffix.lower() == ".sigmf":
        recording = sigmf.fromarchive(path, skip_checksum=True)
        data_path, first_byte, byte_count = path, recording.data_offset, recording.data_size_bytes
    else:
        # The library is not given the data file: it refuses one whose last sample is cut off.
        recording = sigmf.SigMFFile(metadata=path.read_bytes())
        data_path = get_dataset_filename_from_metadata(path, {"global": recording.get_global_info()})
        if data_path is None:
            raise InputError(f"its samples, {path.with_suffix('.sigmf-data').name}, are missing.")
        first_byte = sum(capture.get("core:header_bytes", 0) for capture in recording.get_captures())
        trailing_bytes = recording.get_global_field("core:trailing_bytes", 0)
        byte_count = max(data_path.stat().st_size - first_byte - trailing_bytes, 0)

    fields, captures = recording.get_global_info(), recording.get_captures()
    if "core:datatype" not in fields:
        raise InputError("its metadata has no core:datatype.")
    if fields["core:num_channels"] != 1:
        raise InputError(f"it interleaves {fields['core:num_channels']} channels. Extract the one with L1.")
    if any(capture.get("core:header_bytes") for capture in captures[1:]):
        raise InputError("it has headers between its captures. Convert it to a conforming dataset.")
    centres_hz = [float(capture["core:frequency"]) for capture in captures if "core:frequency" in capture]
    if centres_hz and max(centres_hz) - min(centres_hz) > 1:
        raise InputError("it is retuned between captures. Extract the capture with L1.")

    rate_hz = float(fields["core:sample_rate"]) if "core:sample_rate" in fields else None
    if not 0 <= (origin_s := float(fields.get(START_KEY, 0))) < _MAX_START_S:
        raise InputError(f"its {START_KEY} is {origin_s:g}, which is no time in a run.")
    first_sample_utc = None
    if captures and "core:datetime" in captures[0]:
        stamp = datetime.fromisoformat(captures[0]["core:datetime"])
        late_samples = captures[0].get("core:sample_start", 0) - fields["core:offset"]
        late = timedelta(seconds=origin_s + (late_samples / rate_hz if rate_hz else 0))
        first_sample_utc = stamp.replace(tzinfo=stamp.tzinfo or UTC).astimezone(UTC) - late

    samples = ByteRange(data_path, first_byte, byte_count)
    return Container(
        read=samples.read,
        sample_count=samples.sample_count,
        datatype=Datatype.parse(fields["core:datatype"]),
        rate_hz=rate_hz,
        centre_hz=next(iter(centres_hz), None),
        if_hz=float(fields[IF_KEY]) if IF_KEY in fields else None,
        inverted=bool(fields[INVERTED_KEY]) if INVERTED_KEY in fields else None,
        first_sample_utc=first_sample_utc,
        origin_s=origin_s,
        baseline=fields.get(BASELINE_KEY),
    )
