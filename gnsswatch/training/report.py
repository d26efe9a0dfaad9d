"""What a training run leaves for people: `report.html`, and the same figures for the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.store.page import Figure, Page
from gnsswatch.training.evaluation import ClassScores, Metrics, Result, Scores, write_metrics
from gnsswatch.training.splits import GROUPED, RANDOM

REPORT = "report.html"
SPLIT_TITLES = {GROUPED: "grouped split", RANDOM: "random split"}
COLOUR, WARNING_COLOUR = "#27496d", "#9a5b00"

_MAX_LABELLED_FEATURES = 20


def write_results(folder: Path, metrics: Metrics, more: Callable[[Page], None] | None = None) -> None:
    """`metrics.json` and the report. `more` adds the method's own sections, after the comparison."""
    page, grouped = Page(f"gnsswatch: {metrics.model}"), metrics.grouped_split
    page.banner(
        f"{metrics.model}: {grouped.accuracy:.2%} accuracy, macro F1 {grouped.macro_f1:.3f}",
        [f"Tested on {metrics.splits[GROUPED].description}.", metrics.leakage.text, *metrics.notes],
        WARNING_COLOUR if metrics.leakage.is_shown else COLOUR,
    )
    page.table(
        "Models",
        "The grouped split is the headline. Balanced accuracy is the mean recall of the classes. "
        "The paper's accuracy is on its own data, split at random.",
        *_comparison(metrics),
    )
    page.table(
        "Splits",
        "Scalers, resampling, feature selection and tuning saw the training rows only.",
        ["Split", "Rows", *metrics.classes, "Tested on"],
        (
            [SPLIT_TITLES[name], side, *(f"{count:,}" for count in rows.values()), text]
            for name, facts in metrics.splits.items()
            for side, rows, text in (
                ("training", facts.train_rows, ""),
                ("test", facts.test_rows, facts.description),
            )
        ),
    )
    if more:
        more(page)
    for name in sorted(metrics.models, key=lambda name: name != metrics.model):
        _add_model(page, name, metrics)
    page.facts("Data", _worded(metrics.data), half=True)
    page.facts("Settings", _worded(metrics.settings | {"gnsswatch": metrics.gnsswatch}), half=True)
    page.write(folder / REPORT)
    write_metrics(folder, metrics)


def summary_lines(metrics: Metrics) -> Iterator[str]:
    heads, rows = _comparison(metrics)
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    for name, *cells in (heads, *rows):
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
    yield from (metrics.leakage.text, *metrics.notes)


def bar_figure(values: Mapping[str, float], axis_title: str) -> Figure:
    """The largest comes on top."""
    names = sorted(values, key=values.__getitem__)
    bars = {"type": "bar", "orientation": "h", "y": names, "x": [values[name] for name in names]}
    return {
        "data": [bars | {"marker": {"color": COLOUR}}],
        "layout": {
            "height": 90 + 20 * len(names),
            "margin": {"l": 64, "r": 24, "t": 24, "b": 44},
            "xaxis": {"title": {"text": axis_title}},
            "yaxis": {"type": "category", "automargin": True, "dtick": 1},
        },
    }


def correlation_figure(names: Sequence[str], correlations: Floats) -> Figure:
    """`correlations` is NaN for a feature that does not vary."""
    cells = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": np.ma.masked_invalid(correlations.round(3)).tolist(),
        "texttemplate": "%{z:.2f}" if len(names) <= _MAX_LABELLED_FEATURES else "",
        "hovertemplate": "%{y} and %{x}: %{z:.3f}<extra></extra>",
        "colorscale": [[0, WARNING_COLOUR], [0.5, "#ffffff"], [1, COLOUR]],
        "zmin": -1,
        "zmax": 1,
    }
    axis = {"type": "category", "automargin": True, "dtick": 1, "showgrid": False}
    layout = {"height": 280 + 16 * len(names), "xaxis": axis, "yaxis": axis | {"autorange": "reversed"}}
    return {"data": [cells], "layout": layout}


def by_split(result: Result) -> dict[str, Scores]:
    return {GROUPED: result.grouped_split, RANDOM: result.random_split}


def _comparison(metrics: Metrics) -> tuple[list[str], list[list[str]]]:
    def cells(scores: Scores) -> list[str]:
        return [f"{scores.accuracy:.2%}", f"{scores.balanced_accuracy:.2%}", f"{scores.macro_f1:.3f}"]

    others = "balanced", "macro F1"
    heads = ["Model", "Grouped: accuracy", *others, "Random: accuracy", *others, "Paper"]
    return heads, [
        [
            name,
            *cells(result.grouped_split),
            *cells(result.random_split),
            "" if result.paper_accuracy is None else f"{result.paper_accuracy:.2%}",
        ]
        for name, result in metrics.models.items()
    ]


def _add_model(page: Page, name: str, metrics: Metrics) -> None:
    both = by_split(metrics.models[name])
    rows = []
    for split, scores in both.items():
        lines: dict[str, ClassScores | Scores] = {**scores.classes, "weighted mean": scores}
        for label, one in lines.items():
            auc = one.auc if isinstance(one, ClassScores) else None
            shares = (f"{share:.2%}" for share in (one.precision, one.recall, one.f1))
            rows.append([SPLIT_TITLES[split], label, *shares, "" if auc is None else f"{auc:.4f}"])
    page.table(name, "", ["Split", "Class", "Precision", "Recall", "F1", "Area under ROC"], rows)
    for split, scores in both.items():
        figure = _confusion_figure(scores, metrics.classes)
        page.figure(f"{name}: confusion, {SPLIT_TITLES[split]}", "Test rows.", figure, half=True)
    for split, scores in both.items():
        figure = _roc_figure(scores, metrics.roc_false_rates)
        page.figure(f"{name}: ROC, {SPLIT_TITLES[split]}", "Each class against the rest.", figure, half=True)


def _confusion_figure(scores: Scores, classes: tuple[str, ...]) -> Figure:
    counts = np.array(scores.confusion)
    cells = {
        "type": "heatmap",
        "x": classes,
        "y": classes,
        "z": (counts / counts.sum(axis=1, keepdims=True).clip(1)).round(4).tolist(),
        "text": [[f"{count:,}" for count in row] for row in scores.confusion],
        "texttemplate": "%{text}",
        "hovertemplate": "%{z:.2%} of %{y} given as %{x}<extra></extra>",
        "colorscale": [[0, "#ffffff"], [1, COLOUR]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
    }
    axes = {
        "xaxis": {"title": {"text": "given"}},
        "yaxis": {"title": {"text": "true"}, "autorange": "reversed", "automargin": True},
    }
    return {"data": [cells], "layout": axes | {"margin": {"l": 130, "r": 24, "t": 24, "b": 44}}}


def _roc_figure(scores: Scores, false_rates: tuple[float, ...]) -> Figure:
    curves = [
        {"mode": "lines", "name": name, "x": (0, *false_rates), "y": (0, *one.roc_true_rates)}
        for name, one in scores.classes.items()
        if one.roc_true_rates
    ]
    axes = {
        "xaxis": {"title": {"text": "false positive rate"}},
        "yaxis": {"title": {"text": "true positive rate"}},
    }
    return {"data": curves, "layout": axes}


def _worded(facts: Mapping[str, Any]) -> dict[str, str]:
    return {name.replace("_", " "): _text(value) for name, value in facts.items()}


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_text(inner)}" for name, inner in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "none"
    return "none" if value is None else f"{value:,}" if type(value) is int else str(value)
