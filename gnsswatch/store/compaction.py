"""Merging a table's small parts into a large one, and thinning its quiet stretches."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gnsswatch.core.arrays import Flags, Floats
from gnsswatch.store.files import drafted
from gnsswatch.store.parts import arrow_array, merged_path, read_groups

_PARTS_PER_GROUP = 4


def compact(parts: Sequence[Path], keep: Callable[[Floats], Flags] | None = None) -> int:
    """Returns by how many bytes the table grew. `keep` picks rows by their `t_s`.

    The small parts go only once the large one is safely on the disk.
    """
    merged = merged_path(parts[0], parts[-1])
    tables = (table for part in parts for table in read_groups(part))
    with drafted(merged, durable=True) as draft, contextlib.ExitStack() as opened:
        stream, writer = opened.enter_context(draft.open("wb")), None
        while group := list(itertools.islice(tables, _PARTS_PER_GROUP)):
            table = pa.concat_tables(group)
            if keep:
                table = table.filter(arrow_array(keep(table["t_s"].to_numpy())))
            writer = writer or opened.enter_context(_writer(stream, table.schema))
            writer.write_table(table)
    grown_bytes = merged.stat().st_size - sum(part.stat().st_size for part in parts)
    for part in parts:
        part.unlink()
    return grown_bytes


def _writer(stream: object, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        stream, schema, compression="zstd", use_dictionary=False, write_statistics=["t_s"]
    )
