"""SHAP's bar, violin and dependence plots, class by class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.store.page import Figure, Page
from gnsswatch.training.report import COLOUR, bar_figure
from gnsswatch.training.tables.explanation import Explanation

_SHOWN_FEATURES, _DEPENDENCE_FEATURES = 15, 3
_PLOTTED_ROWS = 2000


def add_plots(page: Page, explanation: Explanation) -> None:
    about = f"SHAP values of {explanation.output}, on {len(explanation.values):,} rows."
    for place, label in enumerate(explanation.classes):
        ranking = dict(list(explanation.ranking(place).items())[:_SHOWN_FEATURES])
        columns = {name: explanation.names.index(name) for name in ranking}
        values = {name: explanation.values[:_PLOTTED_ROWS, n, place] for name, n in columns.items()}
        inputs = {name: explanation.features[:_PLOTTED_ROWS, n] for name, n in columns.items()}
        bars = bar_figure(ranking, "mean |SHAP|")
        page.figure(f"{label}: SHAP bar plot", about, bars, half=True)
        caption = f"A value above zero speaks for {label}."
        page.figure(f"{label}: SHAP violin plot", caption, _violins(values, bars["layout"]), half=True)
        caption = "The leading features, in the table's own units."
        page.figure(f"{label}: SHAP dependence plots", caption, _dependence(inputs, values))


def _violins(values: dict[str, NDArray[Any]], layout: dict[str, Any]) -> Figure:
    style = {"type": "violin", "points": False, "spanmode": "hard", "line": {"color": COLOUR, "width": 1}}
    violins = [style | {"name": name, "x": one.round(5).tolist()} for name, one in reversed(values.items())]
    return {"data": violins, "layout": layout | {"showlegend": False, "xaxis": {"title": {"text": "SHAP"}}}}


def _dependence(inputs: dict[str, NDArray[Any]], values: dict[str, NDArray[Any]]) -> Figure:
    names = list(values)[:_DEPENDENCE_FEATURES]
    grid = {"rows": 1, "columns": len(names), "pattern": "independent"}
    layout: dict[str, Any] = {
        "showlegend": False,
        "grid": grid,
        "margin": {"l": 64, "r": 24, "t": 24, "b": 44},
    }
    dots = []
    for number, name in enumerate(names, 1):
        suffix, is_known = "" if number == 1 else number, np.isfinite(inputs[name])
        dots.append(
            {
                "mode": "markers",
                "marker": {"size": 4, "color": COLOUR, "opacity": 0.5},
                "name": name,
                "x": inputs[name][is_known].tolist(),
                "y": values[name][is_known].round(5).tolist(),
                "xaxis": f"x{suffix}",
                "yaxis": f"y{suffix}",
            }
        )
        layout[f"xaxis{suffix}"] = {"title": {"text": name}}
    return {"data": dots, "layout": layout | {"yaxis": {"title": {"text": "SHAP"}}}}
