"""Applying a model folder to a table: `classify` and `explain`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gnsswatch.bench.figures import ClassFigures, class_figures
from gnsswatch.core.arrays import Integers
from gnsswatch.core.errors import InputError
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.monitor.block import PROBABILITY_NAMES
from gnsswatch.store.files import drafted, pretty_json, require_unused, write_whole
from gnsswatch.store.page import Page
from gnsswatch.training.report import COLOUR, REPORT
from gnsswatch.training.tables.explanation import Explanation, explain_rows
from gnsswatch.training.tables.explanation_plots import add_plots
from gnsswatch.training.tables.models import read_model
from gnsswatch.training.tables.table import LABEL, TIME, RowCounts, Table, read_table, shown

FORMAT_VERSION = 1
IMPORTANCE, VALUES = "importance.json", "shap.csv"

_BLOCK_ROWS = 16_384  # so that the features of a long table are never in memory whole
_FORMULA_OPENINGS = ("=", "+", "-", "@")


class Classified(NamedTuple):
    counts: RowCounts
    class_rows: list[int]
    """Of the rows used, how many were given each class."""
    figures: ClassFigures | None
    """Where the table has labels."""


def classify_table(path: Path, folder: Path, out: Path) -> Classified:
    """A row for each of the table's, in its order. One that cannot be judged has no class."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out}: the result's name has to end in .csv or .parquet.")
    card, model = read_model(folder)
    table = read_table(path, card.features, card.pir_window_epochs)
    predict, firsts = model.predictor(), range(0, len(table.used), _BLOCK_ROWS)
    probabilities = np.concatenate(
        [predict(table.features(card.features, slice(first, first + _BLOCK_ROWS))) for first in firsts]
    )
    given = probabilities.argmax(axis=1)

    rows = np.flatnonzero(table.given.numbers["PRN"] != 0)
    rows = rows[np.argsort(table.given.file_rows[rows], kind="stable")]
    stand_ins = table.stand_ins()[rows]
    judged = pa.array(stand_ins, mask=stand_ins < 0)
    numbers = pa.array(given).take(judged)
    columns = _identities(table, rows, out) | {
        "predicted": numbers,
        "class": pa.array(CLASS_NAMES).take(numbers),
    }
    for name, chances in zip(PROBABILITY_NAMES, probabilities.T, strict=True):
        columns[name] = pa.array(chances).take(judged)
    _write(out, columns)

    count, figures = len(CLASS_NAMES), None
    if LABEL in table.given.numbers and (is_labelled := ~np.isnan(labels := table.column(LABEL))).any():
        pairs = labels[is_labelled].astype(np.int64) * count + given[is_labelled]
        figures = class_figures(np.bincount(pairs, minlength=count**2).reshape(count, count))
    return Classified(table.counts, np.bincount(given, minlength=count).tolist(), figures)


def explain_table(path: Path, folder: Path, out: Path, count: int, seed: int = 0) -> Explanation:
    require_unused(out)
    card, model = read_model(folder)
    table = read_table(path, card.features, card.pir_window_epochs)
    chosen = _sample(table, count, seed)
    explanation = explain_rows(model, table.features(card.features, chosen), seed)

    require_unused(out)
    out.mkdir(parents=True, exist_ok=True)
    columns = _identities(table, table.used[chosen], out / VALUES)
    for place, label in enumerate(explanation.classes):
        columns[f"{label}_base"] = explanation.base_values[:, place]
        for name, values in zip(explanation.names, explanation.values[..., place].T, strict=True):
            columns[f"{label}_{name}"] = values
    _write(out / VALUES, columns)
    importance = {
        "format_version": FORMAT_VERSION,
        "model": f"{card.name} {card.version}",
        "output": explanation.output,
        "rows": len(chosen),
        "all": explanation.ranking(),
        "classes": {label: explanation.ranking(place) for place, label in enumerate(explanation.classes)},
    }
    write_whole(out / IMPORTANCE, pretty_json(importance))
    page = Page(f"gnsswatch: SHAP for {card.name}")
    leading = f"The leading features: {', '.join(list(explanation.ranking())[:5])}."
    page.banner(f"What {card.name} relies on", [leading, f"{shown(path)}: {table.counts}."], COLOUR)
    add_plots(page, explanation)
    page.write(out / REPORT)
    return explanation


def _sample(table: Table, count: int, seed: int) -> Integers:
    """In random order, and as even between the classes as the table's labels allow."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(table.used))
    if LABEL in table.given.numbers:
        labels, turns = np.nan_to_num(table.column(LABEL)[order]), np.empty(len(order), np.int64)
        for label in np.unique(labels):
            turns[labels == label] = np.arange(np.count_nonzero(labels == label))
        order = order[np.argsort(turns, kind="stable")]
    return rng.permutation(order[:count])


def _identities(table: Table, rows: Integers, out: Path) -> dict[str, Any]:
    """The columns that lead back to the table."""
    given = table.given
    columns: dict[str, Any] = {"row": given.file_rows[rows]}
    if given.channels is not None:
        columns["channel"] = given.channels[rows]
    if given.scenarios:
        names = given.scenarios.names
        if out.suffix.lower() == ".csv":  # a spreadsheet would run these as formulas
            names = tuple(f"'{name}" if name.startswith(_FORMULA_OPENINGS) else name for name in names)
        columns["scenario"] = pa.array(names).take(given.scenarios.codes[rows])
    for name in (TIME, "PRN", "RX", LABEL):
        if name in given.numbers:
            column = pa.array(given.numbers[name][rows], from_pandas=True)
            columns[name] = column.cast(pa.int32()) if name in ("PRN", LABEL) else column
    return columns


def _write(path: Path, columns: dict[str, Any]) -> None:
    from pyarrow import csv, parquet

    with drafted(path) as draft, draft.open("wb") as file:
        (csv.write_csv if path.suffix.lower() == ".csv" else parquet.write_table)(pa.table(columns), file)
