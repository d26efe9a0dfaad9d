"""The papers' two layouts, as one row for each channel and epoch. docs/training.md describes them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.capture.tables.columns import Columns, Texts, places_of, require_columns
from gnsswatch.capture.tables.files import TableFile, open_parquet, open_table
from gnsswatch.capture.tables.headers import plain
from gnsswatch.core.arrays import Integers
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.store.parts import list_parts
from gnsswatch.store.run_folder import OBSERVABLES, Run

SCENARIO = "scenario"

_LONG_NAMES = {
    "Carrier_Doppler_hz": "DO",
    "Pseudorange_m": "PD",
    "RX_time": "RX",
    "TOW_at_current_symbol_s": "TOW",
    "Carrier_phase_cycles": "CP",
}
_NUMBER = re.compile(r"\W?[\d.,]+(e.?\d+)?", re.IGNORECASE)
_CHANNEL = re.compile(r"ch(\d{1,3})")


@dataclass(frozen=True, kw_only=True)
class ChannelRows:
    """In the order of the file, and in the 3D layout channel after channel. An empty row is left out."""

    numbers: dict[str, NDArray[Any]]
    scenarios: Texts | None
    file_rows: Integers
    channels: Integers | None
    """In the 3D layout."""


def read_rows(
    path: Path, required: Sequence[str], optional: Sequence[str], highest: Mapping[str, int]
) -> ChannelRows:
    """The 13 observables, and these further columns. Those in `highest` hold whole numbers from 0 to that."""
    wanted = [*OBSERVABLE_NAMES, *required]
    names = {name: name for name in (*wanted, *optional, SCENARIO)} | _LONG_NAMES
    table = _open(path, names)
    by_channel = _places_by_channel(table, names)
    for channel, places in by_channel.items():
        require_columns(path, places, wanted, "" if channel is None else f" for ch{channel}")
    scenario_place = places.get(SCENARIO)
    present = [name for name in (*wanted, *optional) if all(name in one for one in by_channel.values())]
    number_places = sorted({places[name] for places in by_channel.values() for name in present})
    text_places = [] if scenario_place is None else [scenario_place]
    header_rows = 1 if None in by_channel else 2
    header_rows += any(_gives_units(row, number_places) for row in table.top[header_rows:][:1])
    columns = Columns(path, table.read(header_rows, number_places, text_places))

    parts = [_numbers(columns, places, present, highest) for places in by_channel.values()]
    numbers = parts[0] if len(parts) == 1 else {n: np.concatenate([one[n] for one in parts]) for n in present}
    count = len(columns.cells.rows)
    filled: Integers | slice = slice(None)
    if (is_empty := np.isnan(numbers["PRN"])).any():
        filled = np.flatnonzero(~np.all([is_empty, *map(np.isnan, numbers.values())], axis=0))

    def by_row(values: Integers) -> Integers:
        return (values if len(parts) == 1 else np.tile(values, len(parts)))[filled]

    if not (file_rows := by_row(columns.cells.rows)).size:
        raise InputError(f"{path}: it has no rows below its header.")
    return ChannelRows(
        numbers={name: values[filled] for name, values in numbers.items()},
        scenarios=None if scenario_place is None else _scenarios(columns, scenario_place, by_row),
        file_rows=file_rows,
        channels=None if None in by_channel else np.repeat(np.array([*by_channel]), count)[filled],
    )


def _gives_units(row: Sequence[str], places: Sequence[int]) -> bool:
    """It has text under some heading, and a number under none."""
    cells = [row[place].strip() for place in places if place < len(row)]
    return any(cells) and not any(map(_NUMBER.fullmatch, cells))


def _open(path: Path, names: Mapping[str, str]) -> TableFile:
    if path.is_dir() and path.suffix.lower() != ".parquet":
        return open_parquet(path, list_parts(Run(path).folder / OBSERVABLES))
    if path.is_dir() and path.name == OBSERVABLES:
        return open_parquet(path, list_parts(path))
    return open_table(path, names)


def _places_by_channel(table: TableFile, names: Mapping[str, str]) -> dict[int | None, dict[str, int]]:
    """The 2D layout has the one channel None."""
    header, below, *_ = *table.top, []
    matches = [_CHANNEL.fullmatch(plain(cell)) for cell in below]
    channels = [int(match[1]) if match else None for match in matches]
    if sum(map(bool, matches)) < len(OBSERVABLE_NAMES):
        return {None: places_of(table.path, header, names)}
    channels += [None] * (len(header) - len(channels))
    groups = header + [""] * (len(channels) - len(header))
    for place in range(1, len(groups)):
        # A merged cell has its text in the first place only, and pandas calls the others "Unnamed: 1".
        if channels[place] is not None and re.fullmatch(r"(unnamed.*)?", plain(groups[place])):
            groups[place] = groups[place - 1]
    return {
        channel: places_of(
            table.path,
            [group if own in (channel, None) else "" for group, own in zip(groups, channels, strict=True)],
            names,
        )
        for channel in sorted({channel for channel in channels if channel is not None})
    }


def _numbers(
    columns: Columns, places: Mapping[str, int], names: Sequence[str], highest: Mapping[str, int]
) -> dict[str, NDArray[Any]]:
    numbers = {name: columns.numbers(places[name], name) for name in names}
    for name, most in {"PRN": PRN_COUNT, **highest}.items():
        if (values := numbers.get(name)) is not None:
            is_sound = ((values >= 0) & (values <= most) & (values == np.round(values))) | np.isnan(values)
            columns.require(is_sound, values, name, f"a whole number from 0 to {most}")
    return numbers


def _scenarios(columns: Columns, place: int, by_row: Callable[[Integers], Integers]) -> Texts | None:
    names, codes = columns.texts(place, SCENARIO)
    codes = by_row(codes)
    if names[0]:
        return Texts(names, codes)
    if codes.any() and not codes.all():
        first = by_row(np.arange(len(columns.cells.rows)))[codes.argmin()]
        raise columns.error(int(first), f"{SCENARIO} is empty, and other rows have one")
    return Texts(names[1:], codes - 1) if codes.any() else None
