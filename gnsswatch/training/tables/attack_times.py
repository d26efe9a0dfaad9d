"""A CSV of when each run was attacked, and the labels that follow from it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gnsswatch.capture.tables.columns import Columns, places_of, require_columns
from gnsswatch.capture.tables.files import open_table
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import CLASS_BY_WORD, SignalClass

_TEXTS, _NUMBERS = ("run", "class", "prns"), ("onset_s", "end_s")
_HEADINGS = {name: name for name in ("run", "class", *_NUMBERS, "prns")} | {
    "path": "run",
    "start_s": "onset_s",
    "onset": "onset_s",
    "start": "onset_s",
    "end": "end_s",
    "prn": "prns",
}
_CLASSES = CLASS_BY_WORD | {"none": SignalClass.AUTHENTIC}


@dataclass(frozen=True, kw_only=True)
class Attack:
    where: str
    run: str
    signal_class: SignalClass
    onset_s: float
    end_s: float
    prns: tuple[int, ...]
    """Empty for all."""


@dataclass(frozen=True)
class AttackTimes:
    path: Path
    attacks: tuple[Attack, ...]

    def by_run(self, runs: Sequence[Path]) -> list[list[Attack]]:
        """A row names a run by its path from this file's folder, or by a name that only one run has."""
        found = []
        for run in runs:
            name = run.resolve().name
            is_alone = [other.resolve().name for other in runs].count(name) == 1
            found.append(
                [
                    attack
                    for attack in self.attacks
                    if (self.path.parent / attack.run).resolve() == run.resolve()
                    or (is_alone and attack.run == name)
                ]
            )
            if not found[-1]:
                raise InputError(f"{self.path}: no row names {run}. List a clean run as authentic.")
        return found


def read_attack_times(path: Path) -> AttackTimes:
    table = open_table(path, _HEADINGS)
    places = places_of(path, table.top[0], _HEADINGS)
    require_columns(path, places, ("run", "class", "onset_s"))
    # An unknown column may be a misspelt end_s or prns, without which too much would be labelled.
    known = set(places.values())
    for place, heading in enumerate([] if {"end_s", "prns"} <= set(places) else table.top[0]):
        if place not in known and heading.strip().lower() not in ("", "notes"):
            raise InputError(
                f"{path}: unknown column {heading!r}. Use {', '.join(_TEXTS + _NUMBERS)}, notes."
            )
    wanted = ([places[name] for name in names if name in places] for names in (_NUMBERS, _TEXTS))
    columns = Columns(path, table.read(1, *wanted))
    count = len(columns.cells.rows)
    texts = (columns.texts(places[n], n).strings() if n in places else [""] * count for n in _TEXTS)
    times_s = (
        columns.numbers(places[n], n).tolist() if n in places else [math.nan] * count for n in _NUMBERS
    )
    attacks = [
        _attack(f"{path}, row {row}", run, word, prns, onset_s, end_s)
        for row, run, word, prns, onset_s, end_s in zip(columns.cells.rows, *texts, *times_s, strict=True)
        if run or word or not math.isnan(onset_s)
    ]
    return AttackTimes(path, tuple(attacks))


def _attack(where: str, run: str, word: str, prns: str, onset_s: float, end_s: float) -> Attack:
    if not run or "\0" in run:
        raise InputError(f"{where}: it names no run.")
    if (signal_class := _CLASSES.get(word.lower())) is None:
        raise InputError(f"{where}: class is {word!r}. Use {', '.join(one.label for one in SignalClass)}.")
    end_s = math.inf if math.isnan(end_s) else end_s
    if signal_class and not 0 <= onset_s < end_s:
        raise InputError(f"{where}: an attack needs an onset_s of 0 or more, and any end_s after that.")
    numbers = [re.fullmatch(r"[Gg]?([0-9]{1,2})", one) for one in re.findall(r"[^\s,;]+", prns)]
    if not all(number and 1 <= int(number[1]) <= PRN_COUNT for number in numbers):
        raise InputError(f"{where}: prns is {prns!r}. Write numbers from 1 to {PRN_COUNT}, as 3 17 22.")
    listed = tuple(int(number[1]) for number in numbers if number)
    return Attack(where=where, run=run, signal_class=signal_class, onset_s=onset_s, end_s=end_s, prns=listed)


def labels_of(attacks: Sequence[Attack], t_s: Floats, prns: Integers) -> Integers:
    labels = np.zeros(len(t_s), np.int64)
    for attack in attacks:
        if attack.signal_class:
            is_false = (t_s >= attack.onset_s) & (t_s < attack.end_s)
            is_false &= np.isin(prns, attack.prns) | (not attack.prns)
            if not is_false.any():
                raise InputError(
                    f"{attack.where}: no usable row of {attack.run} lies in this attack. "
                    f"They span {t_s.min():g} to {t_s.max():g} s."
                )
            if not np.isin(labels[is_false], (SignalClass.AUTHENTIC, attack.signal_class)).all():
                raise InputError(f"{attack.where}: it overlaps an attack of another class.")
            labels[is_false] = attack.signal_class
    return labels
