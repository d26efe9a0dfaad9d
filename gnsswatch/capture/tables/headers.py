"""Finding the header among a file's first rows, and a CSV's separator."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MIN_KNOWN_HEADINGS = 2

_SEPARATORS = ",;\t|"
_PUNCTUATION = re.compile(r"[\W_]+")


class Line(NamedTuple):
    number: int
    """Of the last one, where quotes hold several."""
    cells: list[str]


class CsvTop(NamedTuple):
    separator: str
    lines: list[Line]
    header: int
    """Its place among them."""


def plain(heading: str) -> str:
    return _PUNCTUATION.sub("", heading.casefold())


def best_row(rows: Iterable[Sequence[str]], headings: Iterable[str]) -> tuple[int, int]:
    """How many of these headings it has, whatever their case and punctuation, and its place."""
    known = set(map(plain, headings))
    counts = [len(known.intersection(map(plain, row))) for row in rows] or [0]
    return max(counts), counts.index(max(counts))


def csv_top(text: str, headings: Sequence[str], max_rows: int | None = None) -> CsvTop | None:
    """Under the separator that shows most of these headings in one row. Raises `csv.Error`."""
    found, file = [], io.StringIO(text, newline="")
    for separator in _SEPARATORS:
        file.seek(0)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        lines = [Line(reader.line_num, cells) for cells in itertools.islice(reader, max_rows)]
        count, header = best_row((line.cells for line in lines), headings)
        found.append((count, CsvTop(separator, lines, header)))
    count, top = max(found, key=lambda one: one[0])
    return top if count >= MIN_KNOWN_HEADINGS else None
