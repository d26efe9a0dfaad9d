"""Recovering each satellite's unbroken stretches from rows in any order, and finding repeated rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Flags, Floats, Integers
from gnsswatch.core.constants import EPOCH_S, WEEK_S
from gnsswatch.core.records import OBSERVABLE_NAMES


class Stretches(NamedTuple):
    order: Integers
    """The rows, stretch after stretch."""
    starts: Flags
    """In that order."""
    epoch_s: float


def repeats(numbers: Mapping[str, NDArray[Any]], places: Integers) -> tuple[Integers, Integers]:
    """Among these rows, those that have an earlier one's observables, and for each the first such."""
    marks = numbers["DO"][places] + numbers["CP"][places]  # few rows share it, so few are compared whole
    ranked = np.sort(marks)
    repeated = ranked[1:][ranked[1:] == ranked[:-1]]
    suspects = places[np.isin(marks, repeated)]
    rows = np.stack([numbers[name][suspects] for name in OBSERVABLE_NAMES], axis=1, dtype=np.float64)
    whole = rows.view(f"V{rows.itemsize * len(OBSERVABLE_NAMES)}")[:, 0]
    _, first, copy_of = np.unique(whole, return_index=True, return_inverse=True)
    originals = suspects[first[copy_of]]
    return suspects[originals != suspects], originals[originals != suspects]


def find_stretches(tracks: Integers, t_s: Floats) -> Stretches:
    """A stretch has one track's rows, an epoch apart. The epoch is the usual step between them.

    A track that has two rows for one time holds several recordings, which only their order tells apart.
    Any other is put in order of time.
    """
    order = np.argsort(tracks.astype(np.min_scalar_type(tracks.max())), kind="stable")
    ranked = tracks[order]
    is_same = ranked[1:] == ranked[:-1]
    steps_s = _steps_s(t_s[order])
    if (unsorted := np.unique(ranked[1:][is_same & (steps_s < 0)])).size:
        places = np.flatnonzero(np.isin(ranked, unsorted))
        by_time = order[places][np.lexsort((t_s[order[places]], ranked[places]))]
        gaps_s, is_inside = np.diff(t_s[by_time]), np.diff(ranked[places]) == 0
        epoch_s = _usual_s(gaps_s[is_inside])
        overlapping = ranked[places][1:][is_inside & (gaps_s < epoch_s / 2)]
        order[places] = np.where(np.isin(ranked[places], overlapping), order[places], by_time)
        steps_s = _steps_s(t_s[order])
    epoch_s = _usual_s(steps_s[is_same])
    goes_on = is_same & (np.abs(steps_s - epoch_s) < epoch_s / 2)
    return Stretches(order, np.append(True, ~goes_on), epoch_s)


def _steps_s(t_s: Floats) -> Floats:
    steps_s = np.diff(t_s)
    steps_s[steps_s < -WEEK_S / 2] += WEEK_S
    return steps_s


def _usual_s(steps_s: Floats) -> float:
    forward_s = steps_s[steps_s > 0]
    return round(float(np.quantile(forward_s, 0.5, method="lower")), 6) if forward_s.size else EPOCH_S


def places_in_stretch(starts: Flags) -> Integers:
    places = np.arange(len(starts))
    return places - np.maximum.accumulate(places * starts)
