"""What a file says about itself, and how its samples are read."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype

Reader: TypeAlias = Callable[[Datatype, int, int], Iterator[RawSamples]]
"""Given the datatype, the first sample wanted and the samples a block, yields blocks to the end."""

_UNPACKED_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)).astype(np.int8) * 2 - 1
_SKIP_BYTES = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Container:
    """None is what the file does not say."""

    read: Reader
    sample_count: Callable[[Datatype], int | None]
    datatype: Datatype | None = None
    rate_hz: float | None = None
    centre_hz: float | None = None
    if_hz: float | None = None
    inverted: bool | None = None
    first_sample_utc: datetime | None = None
    origin_s: float = 0.0
    """The `t_s` of the first sample. In a piece of a run, it and `first_sample_utc` are the run's."""
    baseline: object = None


@dataclass(frozen=True)
class ByteRange:
    """Bare samples in part of a file or, without a path, on standard input."""

    path: Path | None
    first_byte: int = 0
    byte_count: int | None = None
    """None for a pipe."""

    def sample_count(self, datatype: Datatype) -> int | None:
        return None if self.byte_count is None else self.byte_count * 8 // _sample_bits(datatype)

    def read(self, datatype: Datatype, first_sample: int, block_samples: int) -> Iterator[RawSamples]:
        skip_bytes, skip_bits = divmod(first_sample * _sample_bits(datatype), 8)
        block_bytes = -(-block_samples * _sample_bits(datatype) // 8)
        left_bytes = sys.maxsize if self.byte_count is None else self.byte_count - skip_bytes
        if self.path is None and sys.stdin is None:
            raise InputError("it is closed.")
        # Not `sys.stdin` itself: Python aborts on leaving if a capture thread is still waiting on that.
        with self.path.open("rb") if self.path else open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            if self.byte_count is not None:
                stream.seek(self.first_byte + skip_bytes)
            else:
                while skip_bytes and (skipped := len(stream.read(min(skip_bytes, _SKIP_BYTES)))):
                    skip_bytes -= skipped
            while data := stream.read(min(block_bytes, left_bytes)):
                left_bytes -= len(data)
                yield decode_samples(data, datatype)[skip_bits:]
                skip_bits = 0


def _sample_bits(datatype: Datatype) -> int:
    return datatype.components * datatype.component_bits


def decode_samples(data: bytes, datatype: Datatype) -> RawSamples:
    if datatype is Datatype.CI1:
        return _UNPACKED_BYTES.view(np.uint64).take(np.frombuffer(data, np.uint8)).view(np.int8)
    whole_components = len(data) * 8 // _sample_bits(datatype) * datatype.components
    components = np.frombuffer(data, datatype.numpy_name, whole_components)
    return components.astype(components.dtype.newbyteorder("="), copy=False)


def raw_container(path: Path | None) -> Container:
    samples = ByteRange(path, 0, path.stat().st_size if path and path.is_file() else None)
    return Container(read=samples.read, sample_count=samples.sample_count)
