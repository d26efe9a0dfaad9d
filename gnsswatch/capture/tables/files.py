"""Opening a CSV, xlsx or Parquet file, and reading chosen columns below its header."""

import csv
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gnsswatch.capture.tables.headers import MIN_KNOWN_HEADINGS, best_row, csv_top
from gnsswatch.core.arrays import Integers
from gnsswatch.core.errors import InputError

MAX_ROWS = 20_000_000
MAX_BYTES, MAX_WORKBOOK_BYTES = 4 << 30, 500 << 20

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TOP_ROWS, _TOP_BYTES = 100, 1 << 20
_TEXT = pa.dictionary(pa.int32(), pa.binary())

Top: TypeAlias = list[list[str]]


class Cells(NamedTuple):
    columns: dict[int, pa.ChunkedArray]
    """By their place in the header. One of numbers comes as text if it has anything else in it."""
    rows: Integers
    """Each one's number, as a spreadsheet shows it."""
    has_decimal_comma: bool = False


@dataclass(frozen=True)
class TableFile:
    path: Path
    top: Top
    """The header, and the first rows below it."""
    read: Callable[[int, Sequence[int], Sequence[int]], Cells]
    """From the count of header rows, and the places of the columns of numbers and of text."""


def open_table(path: Path, headings: Collection[str]) -> TableFile:
    """The header is the row that has most of these headings, whatever their case and punctuation."""
    known, suffix = list(headings), path.suffix.lower()
    with _errors_named(path):
        limit = MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else MAX_BYTES
        if path.stat().st_size > limit:
            raise InputError(f"{path}: it is larger than the limit of {limit >> 20:,} MB.")
        if suffix in (".parquet", ".pq"):
            return open_parquet(path, sorted(path.glob("*.parquet")) if path.is_dir() else [path])
        table = (_open_workbook if suffix in _WORKBOOKS else _open_csv)(path, known)
    if table is None:
        raise InputError(
            f"{path}: none of its first {_TOP_ROWS} rows names the columns "
            f"{', '.join(known[:4])} and so on. A table is UTF-8 CSV, xlsx or Parquet."
        )
    return table


@contextmanager
def _errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}: {cause.rstrip('.')}.") from None


def _require_few_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path}: it has more than the limit of {MAX_ROWS:,} rows.")


def open_parquet(path: Path, parts: Sequence[Path]) -> TableFile:
    from pyarrow import parquet

    if not parts:
        raise InputError(f"{path}: it holds no Parquet files.")
    with _errors_named(path):
        files = [parquet.read_metadata(part.absolute()) for part in parts]
        names = files[0].schema.to_arrow_schema().names
    _require_few_rows(path, sum(file.num_rows for file in files))

    def read(_: int, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        places = [*numbers, *texts]
        with _errors_named(path):
            table = parquet.read_table(
                [str(part.absolute()) for part in parts], columns=[names[place] for place in places]
            )
        return Cells(dict(zip(places, table.columns, strict=True)), np.arange(1, len(table) + 1))

    return TableFile(path, [names], read)


def _open_workbook(path: Path, known: Sequence[str]) -> TableFile | None:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(f"Reading {path} needs python-calamine: pip install '.[train]'.") from None
    found = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False, nrows=_TOP_ROWS)
                top = [[*map(str, row)] for row in rows]
                found[name] = *best_row(top, known), top, sheet
    except CalamineError as error:
        raise InputError(f"{path}: it is not a workbook that can be read ({error}).") from None
    most = max((one[0] for one in found.values()), default=0)
    if most < MIN_KNOWN_HEADINGS:
        return None
    if len(names := [name for name, one in found.items() if one[0] == most]) > 1:
        raise InputError(f"{path}: the sheets {', '.join(names)} all hold a table. Save each as a file.")
    _, header, top, sheet = found[names[0]]

    def read(header_rows: int, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        rows = sheet.to_python(skip_empty_area=False)[header + header_rows :]
        columns = {place: _column([row[place] for row in rows]) for place in (*numbers, *texts)}
        return Cells(columns, np.arange(len(rows)) + header + header_rows + 1)

    return TableFile(path, top[header:], read)


def _column(cells: list[Any]) -> pa.ChunkedArray:
    if set(map(type, cells)) <= {float, int}:
        return pa.chunked_array([cells], pa.float64())
    return pa.chunked_array([[*map(str, cells)]], pa.string())


def _open_csv(path: Path, known: Sequence[str]) -> TableFile | None:
    with path.open("rb") as file:
        text = file.read(_TOP_BYTES).decode("utf-8-sig", errors="replace")
    if (found := csv_top(text, known, _TOP_ROWS)) is None:
        return None
    separator, lines, header = found
    top = [line.cells for line in lines[header:]]

    def read(header_rows: int, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        body = [row for row in top[header_rows:] if any(map(str.strip, row))]
        if not body and len(lines) < _TOP_ROWS:
            raise InputError(f"{path}: it has no rows below its header.")
        sample = " ".join(row[place] for row in body for place in numbers if place < len(row))
        layout = _Layout(
            separator=separator,
            width=_width(top[0], body[0] if body else top[0]),
            skipped_lines=lines[header + header_rows - 1].number,
            has_decimal_comma=_has_decimal_comma(sample, separator),
        )
        with _errors_named(path):
            cells = _read_csv(path, layout, numbers, texts)
        _require_few_rows(path, len(cells.rows))
        return cells

    return TableFile(path, top, read)


def _has_decimal_comma(numbers: str, separator: str) -> bool:
    """Where commas also part the cells, one before three digits is likelier to mark thousands."""
    return "." not in numbers and bool(re.search(r",(?!\d{3}\b)" if separator == "," else ",", numbers))


def _width(header: list[str], first: list[str]) -> int:
    """The header and the rows may differ by a separator at the end."""
    shorter = min(len(header), len(first))
    return len(header) if any(map(str.strip, header[shorter:] + first[shorter:])) else len(first)


class _Layout(NamedTuple):
    separator: str
    width: int
    skipped_lines: int
    has_decimal_comma: bool


def _read_csv(path: Path, layout: _Layout, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
    odd: list[arrow_csv.InvalidRow] = []

    def note(row: arrow_csv.InvalidRow) -> str:
        odd.append(row)
        return "error" if row.text.strip(f' \t"{layout.separator}') else "skip"

    def parsed(kind: pa.DataType, *, with_care: bool) -> pa.Table:
        types = {str(place): kind for place in numbers} | {str(place): _TEXT for place in texts}
        names = [*map(str, range(layout.width))]
        with pa.OSFile(os.fsencode(path.absolute())) as file:
            return arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(
                    use_threads=not with_care, skip_rows=layout.skipped_lines, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator,
                    ignore_empty_lines=False,
                    newlines_in_values=with_care,
                    invalid_row_handler=note if with_care else None,
                ),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=[*types],
                    decimal_point="," if layout.has_decimal_comma else ".",
                ),
            )

    try:
        table = parsed(pa.float64(), with_care=False)
    except pa.ArrowInvalid:
        # Only a reading in order, and as text, can tell which row is odd.
        try:
            table = parsed(_TEXT.value_type, with_care=True)
        except pa.ArrowInvalid:
            if not odd:
                raise
            row = odd[-1]
            raise InputError(
                f"{path}, row {row.number}: it has {row.actual_columns} cells, not {row.expected_columns}."
            ) from None
    rows = np.arange(len(table) + len(odd)) + layout.skipped_lines + 1
    rows = np.setdiff1d(rows, [row.number for row in odd], assume_unique=True) if odd else rows
    columns = dict(zip([*numbers, *texts], table.columns, strict=True))
    return Cells(columns, rows, layout.has_decimal_comma)
