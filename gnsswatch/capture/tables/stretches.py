"""Recovering each satellite's unbroken stretches from rows in any order, and finding repeated rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Flags, Floats, Integers
from gnsswatch.core.constants import EPOCH_S, WEEK_S
from gnsswatch.core.jit import kernel
from gnsswatch.core.records import OBSERVABLE_NAMES

_SAMPLED_STEPS = 10_000


class Stretches(NamedTuple):
    order: Integers
    """The rows, stretch after stretch."""
    starts: Flags
    """In that order."""
    epoch_s: float


def at(values: NDArray[Any], places: Integers) -> NDArray[Any]:
    """`places` rise. When they are all of them, nothing is copied."""
    return values if len(places) == len(values) else values[places]


def repeats(numbers: Mapping[str, NDArray[Any]], places: Integers) -> tuple[Integers, Integers]:
    """Among these rows, those that have an earlier one's observables, and for each the first such."""
    # Few rows share a mark, so few are compared whole.
    marks = at(numbers["DO"], places) + at(numbers["CP"], places)
    ranked = np.sort(marks)
    if not (repeated := ranked[1:][ranked[1:] == ranked[:-1]]).size:
        return places[:0], places[:0]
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
    order = _by_track(tracks)
    steps_s = _steps_s(tracks, t_s, order)
    if (unsorted := tracks[order[steps_s < 0]]).size:
        places = np.flatnonzero(np.isin(tracks, unsorted)[order])
        rows, own = order[places], tracks[order[places]]
        by_time = rows[np.lexsort((t_s[rows], own))]
        gaps_s = _steps_s(tracks, t_s, by_time)
        order[places] = np.where(np.isin(own, own[gaps_s < _usual_s(gaps_s) / 2]), rows, by_time)
        steps_s[places] = _steps_s(tracks, t_s, order[places])
    epoch_s = _usual_s(steps_s)
    return Stretches(order, ~((steps_s > epoch_s / 2) & (steps_s < 1.5 * epoch_s)), epoch_s)


def _by_track(tracks: Integers) -> Integers:
    """A stable order. Rows of one track that follow each other are sorted as one."""
    firsts = np.flatnonzero(np.append(True, tracks[1:] != tracks[:-1]))
    keys = tracks[firsts]
    ranks = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    counts = np.diff(firsts, append=len(tracks))[ranks]
    return _spelt_out(firsts[ranks], counts)


@kernel
def _spelt_out(firsts: Integers, counts: Integers) -> Integers:
    rows, place = np.empty(counts.sum(), np.int64), 0
    for run, first in enumerate(firsts):
        for row in range(first, first + counts[run]):
            rows[place], place = row, place + 1
    return rows


@kernel
def _steps_s(tracks: Integers, t_s: Floats, order: Integers) -> Floats:
    """To each row from the one before it. A track's first has NaN."""
    steps_s = np.empty(len(order))
    steps_s[0] = np.nan
    for place in range(1, len(order)):
        before, row = np.uint64(order[place - 1]), np.uint64(order[place])
        step_s = t_s[row] - t_s[before] if tracks[row] == tracks[before] else np.nan
        steps_s[place] = step_s + WEEK_S if step_s < -WEEK_S / 2 else step_s
    return steps_s


def _usual_s(steps_s: Floats) -> float:
    if np.count_nonzero(steps_s > 0) > len(steps_s) / 2 > _SAMPLED_STEPS:
        steps_s = np.random.default_rng(0).choice(steps_s, _SAMPLED_STEPS)
    forward_s = steps_s[steps_s > 0]
    return round(float(np.quantile(forward_s, 0.5, method="lower")), 6) if forward_s.size else EPOCH_S
