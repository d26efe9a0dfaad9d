"""The labelled rows of one or more tables, and how they are split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, SPOOFING_FAMILIES
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.errors import InputError
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.training.splits import GROUPED, Split, group_classes, grouped_split, split_of
from gnsswatch.training.tables.attack_times import labels_of, read_attack_times
from gnsswatch.training.tables.settings import Grouping, Settings
from gnsswatch.training.tables.table import LABEL, TIME, Table, read_table, shown

_MIN_SCENARIOS = 3  # of a class: one to test on, and two so that the folds of the rest all learn it
_MIN_CLASS_ROWS = 4


@dataclass(frozen=True, kw_only=True)
class Material:
    """Stretch after stretch."""

    features: NDArray[np.floating]
    names: tuple[str, ...]
    labels: Integers
    scenarios: Integers
    """A table that names none is one."""
    t_s: Floats
    facts: dict[str, Any]
    notes: tuple[str, ...]


def read_material(
    paths: Sequence[Path], attacks: Path | None, names: Sequence[str], window_epochs: int
) -> Material:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A table is given twice, which would put the same rows in training and in the test.")
    runs = [path for path in paths if path.is_dir() and path.suffix.lower() != ".parquet"]
    if attacks and not runs:
        raise InputError(f"--attacks labels run folders, and none is given. A table has its column {LABEL}.")
    if runs and not attacks:
        raise InputError(
            f"{runs[0]} is a folder, which has no labels. Give a run's attack times as --attacks."
        )
    attacks_of = dict(zip(runs, read_attack_times(attacks).by_run(runs), strict=True)) if attacks else {}

    parts, facts, notes, scenario_count = [], [], [], 0
    is_lacking = np.zeros(len(names), np.bool_)
    for path in paths:
        is_run = path in attacks_of
        table = read_table(
            path, names, window_epochs, needs_labels=not is_run, may_lack=FIELD_NAMES if is_run else ()
        )
        is_lacking |= [table.lacks(name) for name in names]
        t_s = table.column(TIME if is_run else "RX")
        if is_run:
            labels = labels_of(attacks_of[path], t_s, table.column("PRN"))
        else:
            labels = table.column(LABEL).astype(np.int64)
        named = table.given.scenarios
        scenarios = scenario_count + (named.codes[table.used] if named else np.zeros(len(t_s), np.int64))
        scenario_count = int(scenarios.max()) + 1
        parts.append((table.features(names), labels, scenarios, t_s))
        stretches = int(table.starts.sum())
        facts.append({"path": shown(path), **msgspec.to_builtins(table.counts), "stretches": stretches})
        notes += _notes(table, window_epochs)
    features, labels, scenarios, t_s = map(np.concatenate, zip(*parts, strict=True))
    if is_lacking.any():
        features[:, is_lacking] = np.nan  # in every run, or a model would tell the runs apart by them
        notes.append(f"Runs of an earlier release lack {', '.join(np.array(names)[is_lacking])}: left out.")
    _require_classes(counts := np.bincount(labels, minlength=len(CLASS_NAMES)))
    return Material(
        features=features,
        names=tuple(names),
        labels=labels,
        scenarios=scenarios,
        t_s=t_s,
        facts={
            "tables": facts,
            "rows": dict(zip(CLASS_NAMES, counts.tolist(), strict=True)),
            "scenarios": len(np.unique(scenarios)),
        },
        notes=tuple(notes),
    )


def _require_classes(counts: Integers) -> None:
    if np.count_nonzero(counts) < 2:
        raise InputError(f"Every row is {CLASS_NAMES[counts.argmax()]}. Training takes two classes or more.")
    for name, count in zip(CLASS_NAMES, counts.tolist(), strict=True):
        if 0 < count < _MIN_CLASS_ROWS:
            raise InputError(f"Only {count} rows are {name}. A class needs {_MIN_CLASS_ROWS} or more.")


def _notes(table: Table, window_epochs: int) -> list[str]:
    name, notes, scenarios = shown(table.path), [], table.given.scenarios
    families = {*BENIGN_FAMILIES, *SPOOFING_FAMILIES}
    if scenarios and all(one.rpartition("-")[0] in families for one in scenarios.names):
        notes.append(f"{name} is simulated: its scenarios are those of bench dataset.")
    if table.counts.used < table.counts.read:
        notes.append(f"{name}: {table.counts}.")
    if not np.isclose(table.epoch_s, EPOCH_S, rtol=0.01):
        notes.append(
            f"{name} has a row every {table.epoch_s:g} s and the monitor every {EPOCH_S:g} s, "
            "so the monitor's residuals are not the ones that this model has learnt."
        )
    if table.starts.sum() * window_epochs > len(table.starts) / 2:
        notes.append(f"{name} has such short stretches that many of its residuals are unknown.")
    return notes


def headline_split(material: Material, test_share: float, settings: Settings) -> Split:
    """By scenario where there are enough of them, and otherwise by time."""
    labels = material.labels
    scenario_counts = np.bincount(group_classes(labels, material.scenarios)[0], minlength=len(CLASS_NAMES))
    scarce = [CLASS_NAMES[n] for n in np.unique(labels[labels > 0]) if scenario_counts[n] < _MIN_SCENARIOS]
    if settings.split is Grouping.SCENARIO and scenario_counts.max() < 2:
        raise InputError("A split by scenario takes two scenarios or runs of one class. Use --split time.")
    if settings.split is Grouping.TIME or (scarce and settings.split is None):
        return _time_split(material, test_share, settings)
    return grouped_split(labels, material.scenarios, test_share, settings.seed, "scenarios never trained on")


def _time_split(material: Material, test_share: float, settings: Settings) -> Split:
    """All the satellites of an instant go together, and it counts for the highest class among them."""
    ticks = np.round((material.t_s - material.t_s.min()) / EPOCH_S).astype(np.int64)
    classes, instants = group_classes(material.labels, material.scenarios * (ticks.max() + 1) + ticks)
    rows, shares = np.bincount(instants), np.zeros(len(classes))
    for signal_class in np.unique(classes):
        own = rows[classes == signal_class]
        shares[classes == signal_class] = (own.cumsum() - own / 2) / own.sum()
    spans = (shares / (1 - test_share) * settings.folds).astype(np.int64)
    is_test = (spans >= settings.folds)[instants]
    # No training row shares a window with a test row.
    passed, places = np.append(0, is_test.cumsum()), np.arange(len(is_test))
    reach = settings.window_epochs
    is_near = passed.take(places + reach + 1, mode="clip") > passed.take(places - reach, mode="clip")
    groups = (spans * len(CLASS_NAMES) + classes)[instants]
    return split_of(GROUPED, f"the last {test_share:.0%} of each class's time", is_test, groups, ~is_near)
