"""The statistics that the bench reports. A figure that nothing was counted for is None."""

import math
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gnsswatch.core.arrays import Floats

PAPER_CLASS_COUNTS = (397_825, 36_458, 44_232, 32_015)
"""The PIR paper's table 4."""


class Share(msgspec.Struct, frozen=True):
    count: int
    of: int
    rate: float | None


class Spread(msgspec.Struct, frozen=True):
    median: float
    p95: float
    worst: float


class FalseAlarmRate(msgspec.Struct, frozen=True):
    count: int
    hours: float
    per_hour: float | None
    upper_95_per_hour: float | None


class ClassFigures(msgspec.Struct, frozen=True):
    confusion: list[list[int]]
    accuracy: float | None
    macro_f1: float | None
    """Over the classes that occur."""
    paper_balance_accuracy: float | None
    paper_balance_macro_f1: float | None


def share(answers: Iterable[bool | None]) -> Share:
    """Of those that are not None."""
    known = [answer for answer in answers if answer is not None]
    return Share(sum(known), len(known), sum(known) / len(known) if known else None)


def spread(values: Sequence[float]) -> Spread | None:
    return Spread(*np.percentile(values, [50, 95, 100]).round(3).tolist()) if values else None


def poisson_upper_95(count: int) -> float:
    """The mean at which so few events, or fewer, have a chance of 5%."""
    events = np.arange(count + 1)
    log_factorials = np.log(np.maximum(events, 1)).cumsum()
    low, high = float(count), 2.0 * count + 10
    while high - low > 1e-9 * high:
        mean = (low + high) / 2
        chance = np.exp(events * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if chance > 0.05 else (low, mean)
    return high


def false_alarm_rate(count: int, duration_s: float) -> FalseAlarmRate:
    if not (hours := duration_s / 3600):
        return FalseAlarmRate(count, 0.0, None, None)
    return FalseAlarmRate(count, hours, count / hours, poisson_upper_95(count) / hours)


def class_figures(confusion: ArrayLike) -> ClassFigures:
    """`confusion` is (true class, given class). The papers' balance needs every class to occur."""
    counts = np.asarray(confusion)
    totals = counts.sum(axis=1)
    raw = _accuracy_and_f1(counts) if totals.any() else (None, None)
    reweighted = (
        _accuracy_and_f1(counts * (PAPER_CLASS_COUNTS / totals)[:, None]) if totals.all() else (None, None)
    )
    return ClassFigures(counts.tolist(), *raw, *reweighted)


def _accuracy_and_f1(counts: Floats) -> tuple[float, float]:
    right, true, given = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    return float(right.sum() / true.sum()), float((2 * right[true > 0] / (true + given)[true > 0]).mean())
