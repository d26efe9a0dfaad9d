"""Scoring every method's models under both splits, side by side, and `metrics.json`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Flags, Integers
from gnsswatch.core.version import __version__
from gnsswatch.store.files import pretty_json, write_whole
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.splits import GROUPED, RANDOM, Split

FORMAT_VERSION = 1
METRICS = "metrics.json"

_TELLING_GAP = 0.02
# Dense where a detector works, at few false positives.
ROC_FALSE_RATES = (0.0, *np.geomspace(1e-4, 0.04, 14).round(5).tolist(), *(n / 20 for n in range(1, 21)))


class ClassScores(msgspec.Struct, frozen=True, kw_only=True):
    rows: int
    precision: float
    recall: float
    f1: float
    auc: float | None
    roc_true_rates: list[float]
    """Against the other classes, at `roc_false_rates`. Empty where the test has this class alone."""


class Scores(msgspec.Struct, frozen=True, kw_only=True):
    accuracy: float
    macro_f1: float
    """Over the classes that occur in the test rows."""
    balanced_accuracy: float
    """Their mean recall: the accuracy on a test with as many rows of each."""
    precision: float
    recall: float
    f1: float
    """These three are means over the classes, weighted by their rows, as in the papers."""
    classes: dict[str, ClassScores]
    confusion: list[list[int]]
    """(true class, given class)."""


class Result(msgspec.Struct, frozen=True, kw_only=True):
    grouped_split: Scores
    random_split: Scores
    paper_accuracy: float | None = None


class SplitFacts(msgspec.Struct, frozen=True, kw_only=True):
    description: str
    train_rows: dict[str, int]
    test_rows: dict[str, int]


class Leakage(msgspec.Struct, frozen=True, kw_only=True):
    is_shown: bool
    accuracy_gap: float
    macro_f1_gap: float
    text: str


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    gnsswatch: str = __version__
    method: str
    model: str
    """The one among `models` that the next three are about."""
    grouped_split: Scores
    random_split: Scores
    leakage: Leakage
    classes: tuple[str, ...]
    splits: dict[str, SplitFacts]
    notes: tuple[str, ...]
    data: dict[str, Any]
    settings: dict[str, Any]
    models: dict[str, Result]
    roc_false_rates: tuple[float, ...] = ROC_FALSE_RATES
    details: dict[str, Any] = {}
    """What only this method has."""


def score(labels: Integers, probabilities: NDArray[np.floating], classes: Sequence[str]) -> Scores:
    """`probabilities` is (row, class)."""
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    given, numbers = probabilities.argmax(axis=1), np.arange(len(classes))
    precision, recall, f1, rows = precision_recall_fscore_support(
        labels, given, labels=numbers, zero_division=0
    )
    by_class = {}
    for number in np.flatnonzero(rows).tolist():
        auc, true_rates = _roc(labels == number, probabilities[:, number])
        by_class[classes[number]] = ClassScores(
            rows=int(rows[number]),
            precision=float(precision[number]),
            recall=float(recall[number]),
            f1=float(f1[number]),
            auc=auc,
            roc_true_rates=true_rates,
        )
    return Scores(
        accuracy=float(np.mean(given == labels)),
        macro_f1=float(f1[rows > 0].mean()),
        balanced_accuracy=float(recall[rows > 0].mean()),
        precision=float(np.average(precision, weights=rows)),
        recall=float(np.average(recall, weights=rows)),
        f1=float(np.average(f1, weights=rows)),
        classes=by_class,
        confusion=confusion_matrix(labels, given, labels=numbers).tolist(),
    )


def _roc(is_class: Flags, chances: NDArray[np.floating]) -> tuple[float | None, list[float]]:
    from sklearn.metrics import auc, roc_curve

    if is_class.all():
        return None, []
    false_rates, true_rates, _ = roc_curve(is_class, chances)
    curve = np.interp(ROC_FALSE_RATES, false_rates, true_rates)
    return float(auc(false_rates, true_rates)), curve.round(4).tolist()


def evaluate(
    run: Callable[[Split, Checkpoints], Mapping[str, NDArray[np.floating]]],
    splits: Sequence[Split],
    labels: Integers,
    checkpoints: Checkpoints,
    *,
    method: str,
    model: str,
    classes: Sequence[str],
    paper_accuracies: Mapping[str, float],
    data: Mapping[str, Any],
    settings: Mapping[str, Any],
    notes: Sequence[str] = (),
) -> Metrics:
    """`run` fits its models to a split's training rows, and gives each one's probabilities for the test rows.

    `splits` are the grouped and the random one, and `model` names the headline among the models.
    """
    scores = {
        split.name: {
            name: score(labels[split.test], probabilities, classes)
            for name, probabilities in run(split, checkpoints.within(split.name)).items()
        }
        for split in splits
    }
    models = {
        name: Result(
            grouped_split=grouped,
            random_split=scores[RANDOM][name],
            paper_accuracy=paper_accuracies.get(name),
        )
        for name, grouped in scores[GROUPED].items()
    }
    facts = {split.name: _facts(split, labels, classes) for split in splits}
    return Metrics(
        method=method,
        model=model,
        grouped_split=models[model].grouped_split,
        random_split=models[model].random_split,
        leakage=leakage(models[model], facts[GROUPED].description),
        classes=tuple(classes),
        splits=facts,
        notes=(*notes, *_absences(facts[GROUPED]), *_idleness(models[model], facts[GROUPED])),
        data=dict(data),
        settings=dict(settings),
        models=models,
    )


def _facts(split: Split, labels: Integers, classes: Sequence[str]) -> SplitFacts:
    train, test = (
        dict(zip(classes, np.bincount(labels[rows], minlength=len(classes)).tolist(), strict=True))
        for rows in (split.train, split.test)
    )
    return SplitFacts(description=split.description, train_rows=train, test_rows=test)


def _absences(facts: SplitFacts) -> list[str]:
    return [
        f"The grouped split has no {name} rows to {'test on' if rows else 'learn from'}."
        for name, rows in facts.train_rows.items()
        if bool(rows) != bool(facts.test_rows[name])
    ]


def _idleness(result: Result, facts: SplitFacts) -> list[str]:
    name, rows = max(facts.test_rows.items(), key=lambda item: item[1])
    if result.grouped_split.accuracy > (share := rows / sum(facts.test_rows.values())) + _TELLING_GAP:
        return []
    return [f"Answering {name} every time would score {share:.2%} under the grouped split."]


def leakage(result: Result, description: str) -> Leakage:
    grouped, random = result.grouped_split, result.random_split
    accuracy_gap, f1_gap = random.accuracy - grouped.accuracy, random.macro_f1 - grouped.macro_f1
    figures = (
        f"accuracy is {random.accuracy:.2%} on random rows and {grouped.accuracy:.2%} on {description}, "
        f"and macro F1 is {random.macro_f1:.3f} and {grouped.macro_f1:.3f}"
    )
    if is_shown := max(accuracy_gap, f1_gap) > _TELLING_GAP:
        text = (
            f"The random split leaks: {figures}. A random test row has near copies among the training rows, "
            "so that figure rewards recognising the recording. Rely on the grouped split."
        )
    else:
        text = f"The two splits show no leakage: {figures}."
    return Leakage(is_shown=is_shown, accuracy_gap=accuracy_gap, macro_f1_gap=f1_gap, text=text)


def write_metrics(folder: Path, metrics: Metrics) -> None:
    write_whole(folder / METRICS, pretty_json(metrics))
