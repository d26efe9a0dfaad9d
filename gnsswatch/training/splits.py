"""The two ways to hold rows out for a test: at random as the papers do, and by group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Flags, Integers
from gnsswatch.core.errors import InputError

RANDOM, GROUPED = "random_split", "grouped_split"


@dataclass(frozen=True, kw_only=True)
class Split:
    name: str
    """`RANDOM` or `GROUPED`."""
    description: str
    train: Integers
    test: Integers
    groups: Integers
    """For every row, what a fold inside the training rows must keep whole. At random, each row is alone."""


def random_split(labels: Integers, test_share: float, seed: int) -> Split:
    """Stratified by class."""
    groups = np.arange(len(labels))
    is_test = held_out(labels, groups, test_share, seed)
    return split_of(RANDOM, "rows drawn at random, as in the paper", is_test, groups)


def grouped_split(
    labels: Integers, groups: NDArray[Any], test_share: float, seed: int, description: str
) -> Split:
    """No group is on both sides."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return split_of(GROUPED, description, held_out(labels, numbers, test_share, seed), numbers)


def split_of(
    name: str, description: str, is_test: Flags, groups: Integers, is_train: Flags | None = None
) -> Split:
    """By default, all the other rows are for training."""
    train, test = np.flatnonzero(~is_test if is_train is None else is_train), np.flatnonzero(is_test)
    if not train.size or not test.size:
        raise InputError(f"There are too few rows for both training and a test on {description}.")
    return Split(name=name, description=description, train=train, test=test, groups=groups)


def held_out(labels: Integers, groups: NDArray[Any], share: float, seed: int) -> Flags:
    """The rows of about `share` of each class's groups: at least one of two, and never all."""
    classes, group_of_row = group_classes(labels, groups)
    rng, is_held = np.random.default_rng(seed), np.zeros(len(classes), np.bool_)
    for signal_class in np.unique(classes):
        members = rng.permutation(np.flatnonzero(classes == signal_class))
        is_held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    return is_held[group_of_row]


def group_classes(labels: Integers, groups: NDArray[Any]) -> tuple[Integers, Integers]:
    """Each group's class, and each row's group.

    A group with any false rows counts for their class, however many authentic ones lead in.
    """
    names, group_of_row = np.unique(groups, return_inverse=True)
    classes = np.zeros(len(names), np.int64)
    np.maximum.at(classes, group_of_row, labels)
    return classes, group_of_row


def grouped_folds(labels: Integers, groups: NDArray[Any], folds: int, seed: int) -> Integers:
    """Each row's fold. A group stays whole, and the groups of each class are dealt out evenly."""
    classes, group_of_row = group_classes(labels, groups)
    if not 2 <= folds <= len(classes):
        raise InputError(f"{len(classes)} groups cannot make {folds} folds, which takes at least 2 of each.")
    fold_of_group = np.empty(len(classes), np.int64)
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    fold_of_group[order] = np.arange(len(classes)) % folds
    return fold_of_group[group_of_row]
