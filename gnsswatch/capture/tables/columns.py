"""A table's columns by name, as numbers or as text. What cannot be read is named, with its row."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gnsswatch.capture.tables.files import Cells
from gnsswatch.capture.tables.headers import plain
from gnsswatch.core.arrays import Flags, Integers
from gnsswatch.core.errors import InputError

_UNKNOWN_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_QUOTED_CHARACTERS = 40


class Texts(NamedTuple):
    names: tuple[str, ...]
    """Sorted."""
    codes: Integers
    """Each row's place in `names`."""

    def strings(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


def places_of(path: Path, header: Sequence[str], names: Mapping[str, str]) -> dict[str, int]:
    """`names` gives the name that each known heading stands for. Other headings are passed over."""
    by_heading = {plain(heading): name for heading, name in names.items()}
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        if (name := by_heading.get(plain(heading))) and places.setdefault(name, place) != place:
            raise InputError(f"{path}: columns {places[name] + 1} and {place + 1} are both {name}.")
    return places


def require_columns(path: Path, places: Mapping[str, int], names: Sequence[str], where: str = "") -> None:
    if missing := [name for name in names if name not in places]:
        more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
        raise InputError(f"{path}: it has no column {', '.join(missing[:8])}{more}{where}.")


@dataclass(frozen=True)
class Columns:
    path: Path
    cells: Cells

    def numbers(self, place: int, name: str) -> NDArray[Any]:
        """An empty cell is NaN."""
        column = self.cells.columns[place]
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return np.asarray(column.to_numpy())
        import pyarrow.compute as pc

        given = pc.utf8_trim_whitespace(self._strings(column, name))
        text = pc.replace_substring(given, "\N{MINUS SIGN}", "-")
        if self.cells.has_decimal_comma:
            # A point would then mark thousands, and must not pass for a decimal one.
            text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_UNKNOWN_WORDS)), None, text)
        if (numbers := _cast(text)) is None:
            first = bisect.bisect(range(len(text)), False, key=lambda last: _cast(text[: last + 1]) is None)
            cell = given[first].as_py()[:_QUOTED_CHARACTERS]
            example = "-1234,5" if self.cells.has_decimal_comma else "-1234.5"
            raise self.error(first, f"{name} is {cell!r}, which is not a plain number such as {example}")
        return np.asarray(numbers.to_numpy())

    def texts(self, place: int, name: str) -> Texts:
        """Without the spaces around them. An empty cell is an empty text."""
        column = self.cells.columns[place]
        if not pa.types.is_dictionary(column.type) or column.null_count:
            column = self._strings(column, name).fill_null("").dictionary_encode()
        coded = column.combine_chunks()
        words = [
            word.decode(errors="backslashreplace") if isinstance(word, bytes) else str(word)
            for word in coded.dictionary.to_pylist()
        ]
        names, codes = np.unique(np.array([word.strip() for word in words], object), return_inverse=True)
        return Texts(tuple(names), codes[coded.indices.to_numpy()])

    def require(self, is_sound: Flags, values: NDArray[Any], name: str, rule: str) -> None:
        if not is_sound.all():
            first = int(is_sound.argmin())
            raise self.error(first, f"{name} is {values[first]:g}, and has to be {rule}")

    def error(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.cells.rows[index]}: {cause}.")

    def _strings(self, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            raise InputError(f"{self.path}: {name} holds neither numbers nor UTF-8 text.") from None


def _cast(text: pa.ChunkedArray) -> Any:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
