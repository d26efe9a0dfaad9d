"""A Parquet table kept as a folder of parts, each of which is whole as soon as it has its name."""

import math
from collections import deque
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


def arrow_array(values: NDArray[Any]) -> pa.Array:
    """From buffers, because `pyarrow.array` imports pandas, which costs as much as 20 s of tracking."""
    if values.ndim == 2:
        present = ~np.isnan(values[:, 0])
        offsets = np.append(0, np.cumsum(present) * values.shape[1]).astype(np.int32)
        items = arrow_array(values[present].ravel())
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
    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        folder.mkdir()
        self._folder, self._durable = folder, durable
        self._parts = 0
        self._taken = 1  # the first part has no rows, and stays

    def write(self, columns: Columns) -> int:
        """Returns the part's size in bytes."""
        table = pa.Table.from_arrays(
            [arrow_array(values) for values in columns.values()], names=list(columns)
        )
        sink = pa.BufferOutputStream()
        # Most columns are noise, which no dictionary shortens.
        pq.write_table(table, sink, compression="snappy", use_dictionary=False, write_statistics=["t_s"])
        content = memoryview(sink.getvalue())
        write_whole(self._path(self._parts), content, durable=self._durable)
        self._parts += 1
        return content.nbytes

    def take_oldest(self, count: int) -> list[Path]:
        """The next parts to be merged."""
        first, self._taken = self._taken, min(self._taken + count, self._parts)
        return [self._path(number) for number in range(first, self._taken)]

    def _path(self, number: int) -> Path:
        return self._folder / f"part-{number:08d}.parquet"


def merged_path(first: Path, last: Path) -> Path:
    return first.with_name(first.stem + last.name.removeprefix("part"))


def _last_number(path: Path) -> str:
    return path.stem.rpartition("-")[2]


def list_parts(folder: Path) -> list[Path]:
    """In order, without the small parts that a kill has left beside the one that they were merged into."""
    parts: list[Path] = []
    for path in sorted(folder.glob("part-*.parquet")):  # a merged part sorts before its first small one
        if not parts or _last_number(path) > _last_number(parts[-1]):
            parts.append(path)
    return parts


def read_groups(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as part:
            for group in range(part.num_row_groups):
                yield part.read_row_group(group, columns, use_threads=False)
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: it is damaged ({str(error).splitlines()[0]}).") from None


def read_parts(folder: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A few seconds at a time, in order. `columns` has to include `t_s`."""
    waiting, done_s = deque(list_parts(folder)), -math.inf
    while waiting:
        path = waiting.popleft()
        try:
            for table in read_groups(path, columns):
                t_s = table["t_s"].to_numpy()
                yield table.slice(int(t_s.searchsorted(done_s, side="right")))
                done_s = t_s.max(initial=done_s)
        except FileNotFoundError:  # the run is still going, and has just merged it
            later = (part for part in list_parts(folder) if _last_number(part) >= _last_number(path))
            waiting = deque(part for part in later if part != path)
