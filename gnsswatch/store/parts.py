"""A Parquet table kept as a folder of parts, each of which is whole as soon as it has its name."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from gnsswatch.core.errors import InputError
from gnsswatch.store.files import write_whole

Columns: TypeAlias = Mapping[str, NDArray[Any]]
"""A column with a second dimension is stored as lists, with null for a row of NaN."""


def _arrow_array(values: NDArray[Any]) -> pa.Array:
    """From buffers, because `pyarrow.array` imports pandas, which costs as much as 20 s of tracking."""
    if values.ndim == 2:
        present = ~np.isnan(values[:, 0])
        offsets = np.append(0, np.cumsum(present) * values.shape[1]).astype(np.int32)
        items = _arrow_array(values[present].ravel())
        buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), pa.py_buffer(offsets)]
        return pa.Array.from_buffers(pa.list_(items.type), len(values), buffers, children=[items])
    if values.dtype.kind == "U":
        text = values.astype(np.bytes_)
        offsets = np.append(0, np.cumsum(np.strings.str_len(text))).astype(np.int32)
        content = pa.py_buffer(text.tobytes().replace(b"\0", b""))
        return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), content])
    data = (
        np.packbits(values, bitorder="little") if values.dtype.kind == "b" else np.ascontiguousarray(values)
    )
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


class PartWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._parts = 0

    def write(self, columns: Columns) -> None:
        table = pa.Table.from_arrays(
            [_arrow_array(values) for values in columns.values()], names=list(columns)
        )
        sink = pa.BufferOutputStream()
        # Most columns are noise, which no dictionary shortens.
        pq.write_table(table, sink, compression="snappy", use_dictionary=False, write_statistics=["t_s"])
        write_whole(self._folder / f"part-{self._parts:08d}.parquet", memoryview(sink.getvalue()))
        self._parts += 1


def read_parts(folder: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """One part at a time, in order."""
    for path in sorted(folder.glob("part-*.parquet")):
        try:
            with path.open("rb") as stream, pq.ParquetFile(stream) as part:
                yield part.read(columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: it is damaged ({str(error).splitlines()[0]}).") from None
