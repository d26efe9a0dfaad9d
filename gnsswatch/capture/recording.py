"""Opening a recording: its metadata and the user's options, reconciled and checked."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import numpy as np

from gnsswatch.capture.container import Container, Reader, raw_container
from gnsswatch.capture.histogram import check_sign
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCH_S, L1_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype, SampleFormat

_T = TypeVar("_T")

_MAX_BLOCK_BITS = 8 << 23


@dataclass(frozen=True, kw_only=True)
class Recording:
    """An `IqSource` that streams a file or standard input in constant memory."""

    name: str
    sample_format: SampleFormat
    first_sample_utc: datetime | None
    first_sample: int
    sample_count: int | None
    read: Reader = field(repr=False)
    block_epochs: int = 10
    origin_s: float = 0.0
    baseline: object = field(default=None, repr=False)
    """That of a clip, as its metadata has it."""
    is_at_hand: bool = False
    """Whether samples never keep their reader waiting, as they may in a pipe."""

    @property
    def start_s(self) -> float:
        return self.origin_s + self.first_sample / self.sample_format.sample_rate_hz

    @property
    def duration_s(self) -> float | None:
        return None if self.sample_count is None else self.sample_count / self.sample_format.sample_rate_hz

    def blocks(self) -> Iterator[RawSamples]:
        datatype = self.sample_format.datatype
        epoch_samples = math.ceil(self.sample_format.sample_rate_hz * EPOCH_S)
        epoch_bits = epoch_samples * datatype.components * max(datatype.component_bits, 8)
        block_samples = epoch_samples * min(max(_MAX_BLOCK_BITS // epoch_bits, 1), self.block_epochs)
        done_samples, is_silent = 0, True
        with _errors_named(self.name):
            for block in self.read(datatype, self.first_sample, block_samples):
                if self.sample_count is not None:
                    block = block[: (self.sample_count - done_samples) * datatype.components]
                if is_silent and block.size:
                    check_sign(block, datatype)
                    is_silent = block[-1000:].min() == block[-1000:].max()
                self._check_finite(block, done_samples)
                done_samples += block.size // datatype.components
                if block.size:
                    yield block
                if done_samples == self.sample_count:
                    return
            if done_samples == 0:
                raise InputError("it ended before --start." if self.first_sample else "it is empty.")

    def _check_finite(self, block: RawSamples, done_samples: int) -> None:
        if block.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
            datatype = self.sample_format.datatype
            sample = self.first_sample + done_samples + int(finite.argmin()) // datatype.components
            raise InputError(
                f"sample {sample} (at {sample / self.sample_format.sample_rate_hz:.3f} s) is NaN "
                f"or infinite. The file is damaged there, or is not {datatype}."
            )


def open_recording(path: str | os.PathLike[str], options: RecordingOptions | None = None) -> Recording:
    """Open a SigMF, WAV or raw file, or `-` for standard input. Raises `InputError`."""
    name = "standard input" if str(path) == "-" else str(path)
    options = (options or RecordingOptions()).over_preset()
    with _errors_named(name):
        container = raw_container(None) if str(path) == "-" else _open_container(Path(path))
        sample_format = _reconcile(container, options)
        rate_hz = sample_format.sample_rate_hz
        first_sample = round(options.start_s * rate_hz)
        counts = [] if options.duration_s is None else [max(round(options.duration_s * rate_hz), 1)]
        if (total_samples := container.sample_count(sample_format.datatype)) is not None:
            if total_samples == 0:
                raise InputError("it is empty.")
            if first_sample >= total_samples:
                raise InputError(
                    f"--start {options.start_s:g} is past its end, at {total_samples / rate_hz:g} s."
                )
            counts.append(total_samples - first_sample)
    return Recording(
        name=name,
        sample_format=sample_format,
        first_sample_utc=container.first_sample_utc,
        first_sample=first_sample,
        sample_count=min(counts, default=None),
        read=container.read,
        origin_s=container.origin_s,
        baseline=container.baseline,
        is_at_hand=total_samples is not None,
    )


@contextmanager
def _errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from None


def _open_container(path: Path) -> Container:
    suffix = path.suffix.lower()
    metadata = path.with_suffix(".sigmf-meta") if suffix == ".sigmf-data" else Path(f"{path}.sigmf-meta")
    if metadata.is_file() and (suffix == ".sigmf-data" or not path.is_file()):
        path, suffix = metadata, ".sigmf-meta"
    if path.is_dir():
        raise InputError("it is a folder, not a recording.")
    if path.stat().st_size == 0 and path.is_file():
        raise InputError("it is empty.")
    if suffix in (".gz", ".xz", ".zip", ".bz2", ".zst"):
        raise InputError("it is compressed. Unpack it, or pipe its samples to standard input.")
    if suffix in (".sigmf", ".sigmf-meta"):
        from gnsswatch.capture.sigmf_file import sigmf_container

        return sigmf_container(path)
    if suffix in (".wav", ".rf64", ".w64"):
        from gnsswatch.capture.wav_file import wav_container

        return wav_container(path)
    return raw_container(path)


def _agreed(what: str, in_file: _T | None, given: _T | None) -> _T | None:
    if in_file is None or given is None:
        return given if in_file is None else in_file
    if isinstance(in_file, float) and isinstance(given, float | int):
        # A WAV header holds whole hertz, so the user's value may be the finer one.
        same, values = abs(in_file - given) < 1, (f"{in_file:.10g} Hz", f"{given:.10g} Hz")
    else:
        same, values = in_file == given, (str(in_file), str(given))
    if not same:
        raise InputError(
            f"its metadata gives {what} as {values[0]}, but the options say {values[1]}. "
            "Drop the option, or correct the metadata."
        )
    return given


def _reconcile(container: Container, options: RecordingOptions) -> SampleFormat:
    datatype = _agreed(
        "the format", container.datatype, Datatype.parse(options.format) if options.format else None
    )
    rate_hz = _agreed("the rate", container.rate_hz, options.rate_hz)
    if datatype is None:
        wanted = "--format" if rate_hz else "--format and --rate"
        raise InputError(f"raw samples do not say what format they are in. Give {wanted}, or a --preset.")
    if rate_hz is None:
        raise InputError("its sample rate is not known. Give --rate, such as --rate 2.048M.")

    stated_if_hz = container.if_hz
    # Writers disagree on what the centre frequency of real samples is, so only complex ones use it.
    if container.centre_hz and datatype.components == 2:
        stated_if_hz = L1_HZ - container.centre_hz
        if not abs(stated_if_hz) < rate_hz / 2:
            raise InputError(
                f"its centre frequency is {container.centre_hz / 1e6:.10g} MHz, so its "
                f"{rate_hz / 1e6:g} Msps do not cover L1 at {L1_HZ / 1e6:g} MHz."
            )
    return SampleFormat(
        datatype=datatype,
        sample_rate_hz=float(rate_hz),
        if_hz=float(_agreed("the IF", stated_if_hz, options.if_hz) or 0),
        inverted=bool(_agreed("spectrum inversion", container.inverted, options.invert)),
    )
