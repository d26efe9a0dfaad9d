"""The attack bench's `report.html`."""

from html import escape
from pathlib import Path
from typing import Any

from gnsswatch.bench import attack_tables as tables
from gnsswatch.bench.judging import POSITION_LIMIT_M, TIME_LIMIT_NS
from gnsswatch.bench.scoring import DetectorResults, Results
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.store.page import Figure, Page

_BANNER_COLOUR = "#27415f"
_COLOURS = ("#1f5fbf", "#b8620a", "#23794a", "#8a4fb0")
_LIMIT_LINE = {"color": "#c02b2b", "width": 1.5, "dash": "dot"}
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
_MARGIN = {"l": 64, "r": 16, "t": 24, "b": 44}


def write_attack_report(results: Results, path: Path) -> None:
    page = Page(f"gnsswatch attack bench: {tables.headline(results)}")
    page.banner(tables.headline(results), tables.provenance(results), _BANNER_COLOUR)
    page.facts("Summary", {row[0]: row[1] for row in tables.summary(results).rows})
    _add_table(page, tables.attacks(results))
    _add_table(page, tables.comparison(results))
    if results.detector.total.caught.of:
        page.figure("Detection by family", "The share of runs caught.", _detection(results))
    if results.detector.delays_s:
        page.figure("Time to alarm", "Of all attack runs, misses included.", _progress(results), half=True)
        page.figure(
            "Time to alarm by family", "A dot for each catch.", _dots(results, "delay_s", "s"), half=True
        )
    for heading, name, unit, limit in (
        ("Position error at the alarm", "position_error_m", "m", POSITION_LIMIT_M),
        ("Time error at the alarm", "time_error_ns", "ns", TIME_LIMIT_NS),
    ):
        if getattr(results.detector.total, name):
            caption = "A dot for each push that was caught. The dotted line is the limit."
            page.figure(heading, caption, _dots(results, name, unit, limit), half=True)
    _add_table(page, tables.benign(results))
    if (confusion := tables.confusion(results)).rows:
        page.figure(confusion.heading, confusion.caption, _confusion(results))
    _add_table(page, tables.failures(results))
    page.write(path)


def _add_table(page: Page, table: tables.Table) -> None:
    if table.rows:
        page.table(*table)


def _plain(text: str) -> str:
    """Plotly reads some HTML in its labels."""
    return escape(text, quote=False)


def _compared(results: Results) -> list[tuple[DetectorResults, str]]:
    """Each baseline once: matched where there was benign time to match on."""
    last_of_each = {detector.name: detector for detector in (results.detector, *results.baselines)}
    return list(zip(last_of_each.values(), _COLOURS, strict=False))


def _figure(data: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    axes = {"xaxis": x | {"automargin": True}, "yaxis": y | {"automargin": True}}
    return {"data": data, "layout": {"height": 380, "legend": _LEGEND, "margin": _MARGIN, **axes, **layout}}


def _detection(results: Results) -> Figure:
    families = [name for name, one in results.detector.families.items() if one.caught.of]
    bars = [
        {
            "type": "bar",
            "name": tables.label(detector),
            "x": [_plain(name) for name in families],
            "y": [detector.families[name].caught.rate for name in families],
            "marker": {"color": colour},
        }
        for detector, colour in _compared(results)
    ]
    return _figure(bars, {"type": "category"}, {"tickformat": ".0%", "range": [0, 1.02]})


def _progress(results: Results) -> Figure:
    attacks, compared = results.detector.total.caught.of, _compared(results)
    last_s = 1.2 * max(max(detector.delays_s, default=1.0) for detector, _ in compared) + 0.1
    lines = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": tables.label(detector),
            "x": [0, *detector.delays_s, last_s],
            "y": [count / attacks for count in (*range(len(detector.delays_s) + 1), len(detector.delays_s))],
            "line": {"color": colour, "shape": "hv"},
        }
        for detector, colour in compared
    ]
    caught = {"tickformat": ".0%", "range": [0, 1.02], "title": {"text": "Caught"}}
    below = {"orientation": "h", "x": 0, "y": -0.22, "yanchor": "top"}
    return _figure(lines, {"title": {"text": "Seconds from the onset"}}, caught, legend=below)


def _dots(results: Results, name: str, unit: str, limit: float | None = None) -> Figure:
    runs = [run for run in results.runs if getattr(run, name) is not None]
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": [_plain(run.family) for run in runs],
        "y": [round(getattr(run, name), 2) for run in runs],
        "text": [_plain(run.name) for run in runs],
        "marker": {"color": _COLOURS[0], "opacity": 0.5, "size": 7},
        "cliponaxis": False,
    }
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit, "y1": limit, "line": _LIMIT_LINE}
    top = 1.08 * max(limit or 1.0, *(getattr(run, name) for run in runs))
    values = {"title": {"text": unit}, "range": [0, top]}
    return _figure([dots], {"type": "category", "dtick": 1}, values, shapes=[line] if limit else [])


def _confusion(results: Results) -> Figure:
    counts = results.epochs.confusion
    cells = {
        "type": "heatmap",
        "x": CLASS_NAMES,
        "y": CLASS_NAMES,
        "z": [[count / max(sum(row), 1) for count in row] for row in counts],
        "text": [[f"{count:,} ({count / max(sum(row), 1):.1%})" for count in row] for row in counts],
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": [[0, "#f4f5f7"], [1, _COLOURS[0]]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
    }
    return _figure([cells], {"side": "top"}, {"autorange": "reversed"}, height=260)
