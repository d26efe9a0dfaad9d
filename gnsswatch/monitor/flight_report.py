"""The sections of a flight's report: the track, the residual and the receiver's health."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Event, EventKind, Verdict
from gnsswatch.monitor.plots import STATE_COLOURS
from gnsswatch.store.page import Figure, Page
from gnsswatch.store.parts import list_parts, read_groups
from gnsswatch.store.run_folder import FLIGHT_VERSION, FLIGHT_VERSION_KEY, RECEIVER, Run, Summary

_MAX_POINTS, _MAX_EVENT_LINES = 3000, 200
_COLOURS = ("#1f5fbf", "#7b8494", "#8a4fb0")
_LOG_RANGE = 30
# Heading, unit, caption, and the columns by their names in the legend.
_CHARTS = (
    (
        "Residual",
        "m",
        "How far each fix lay from where the last second of fixes and the IMU put it. "
        "Dotted lines are events; gaps were not judged.",
        {"residual": "residual_m", "limit": "residual_limit_m"},
    ),
    (
        "Track against velocity",
        "m",
        "How far the track has left the sum of the receiver's own velocities.",
        {"distance": "walk_m", "limit": "walk_limit_m"},
    ),
    ("Classifier", "chance of spoofing", "", {"chance": "p_spoofed"}),
    ("Satellites", "satellites", "Used in the fix.", {"satellites": "satellites"}),
    (
        "Stated accuracy",
        "m, m/s",
        "The receiver's own estimate of its error.",
        {
            "horizontal": "horizontal_accuracy_m",
            "vertical": "vertical_accuracy_m",
            "speed": "speed_accuracy_mps",
        },
    ),
    ("Noise", "receiver's units", "", {"noise": "noise", "jamming": "jamming_indicator"}),
)


def flight_facts(summary: Summary) -> dict[str, str]:
    settings = summary.settings
    return {
        "Source": str(settings.get("source")),
        "Form": str(settings.get("form")),
        "Missing sensors": ", ".join(settings.get("missing_sensors", ())) or "none",
        "Evidence": "the student alone" if settings.get("student_only") else "the student and the receiver",
    }


def add_flight_plots(page: Page, run: Run, events: Sequence[Event]) -> None:
    table, summary = _read_fixes(run), run.summary
    if not np.isfinite(table["north_m"]).any():
        page.note("Track", "The log has no 3D fix.")
    else:
        caption = "As the receiver gave it, from the first fix. The cross is the first alarm."
        page.figure("Track", caption, _track(table, summary.first_alarm_s), half=True)
    marked = sorted(events, key=lambda event: event.kind is EventKind.RECEIVER)
    over_time = {
        "xaxis": {
            "title": {"text": "log time (s)"},
            "range": [summary.start_s, summary.start_s + summary.duration_s],
        },
        "shapes": [_event_line(event) for event in marked[:_MAX_EVENT_LINES]],
        "showlegend": True,
    }
    if figure := _chart(table, "m", {"height": "height_m"}, over_time | {"height": 380, "showlegend": False}):
        page.figure("Height", "Above sea level.", figure, half=True)
    for heading, unit, caption, columns in _CHARTS:
        if figure := _chart(table, unit, columns, over_time):
            page.figure(heading, caption, figure)


def _event_line(event: Event) -> dict[str, Any]:
    state = {EventKind.CLEAR: Verdict.AUTHENTIC, EventKind.RECEIVER: Verdict.UNDECIDED}.get(event.kind)
    style = {"color": STATE_COLOURS[state or Verdict(event.kind)], "width": 1.5, "dash": "dot"}
    return {
        "type": "line",
        "yref": "paper",
        "x0": event.t_s,
        "x1": event.t_s,
        "y0": 0,
        "y1": 1,
        "line": style,
    }


def _line(name: str, x: Floats, y: Floats, colour: str, **more: Any) -> dict[str, Any]:
    style = {"mode": "lines", "line": {"color": colour, "width": 1.5}, "marker": {"color": colour, "size": 5}}
    return {"name": name, "x": x.round(3), "y": y.round(3), **style, **more}


def _read_fixes(run: Run) -> dict[str, Any]:
    if (version := run.summary.settings[FLIGHT_VERSION_KEY]) != FLIGHT_VERSION:
        raise InputError(
            f"{run.folder}: it has flight format {version}, and this gnsswatch reads {FLIGHT_VERSION}."
        )
    groups = [group for part in list_parts(run.folder / RECEIVER) for group in read_groups(part)]
    if not groups:
        raise InputError(f"{run.folder / RECEIVER}: it has no parts.")
    table = pa.concat_tables(groups).combine_chunks()
    # `to_numpy` would import pandas, which takes longer than the whole check.
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def _peaks(values: Floats) -> Integers:
    """Few enough rows to draw, with the highest and the lowest of each stretch among them."""
    stretch = 2 * len(values) // _MAX_POINTS + 1
    if stretch <= 2:
        return np.arange(len(values))
    padded = np.pad(values, (0, -len(values) % stretch), "edge").reshape(-1, stretch)
    picks = [np.where(np.isnan(padded), -np.inf, sign * padded).argmax(axis=1) for sign in (1, -1)]
    return np.unique((np.arange(len(padded)) * stretch + np.array(picks)).clip(max=len(values) - 1))


def _chart(
    table: Mapping[str, Any], unit: str, columns: Mapping[str, str], layout: Mapping[str, Any]
) -> Figure | None:
    data, tops = [], []
    for (name, column), colour in zip(columns.items(), _COLOURS, strict=False):
        if np.isfinite(values := table[column]).any():
            rows = _peaks(values)
            data.append(_line(name, table["t_s"][rows], values[rows], colour))
            tops.append((np.nanmax(values), np.nanmedian(values)))
    if not data:
        return None
    highest, usual = np.max(tops, axis=0)
    scale = "log" if len(columns) > 1 and highest > _LOG_RANGE * usual > 0 else "linear"
    return {"data": data, "layout": {**layout, "yaxis": {"title": {"text": unit}, "type": scale}}}


def _track(table: Mapping[str, Any], first_alarm_s: float | None) -> Figure:
    placed = np.flatnonzero(np.isfinite(table["north_m"]))
    rows = np.union1d(*(placed[_peaks(table[axis][placed])] for axis in ("east_m", "north_m")))
    t_s, east_m, north_m, states = (table[name][rows] for name in ("t_s", "east_m", "north_m", "state"))
    data = [_line("track", east_m, north_m, "#c9ced6", showlegend=False, hoverinfo="skip")]
    for state in Verdict:
        if (is_in := states == state).any():
            times = {"text": [f"{at_s:.1f} s" for at_s in t_s[is_in]], "mode": "markers"}
            data.append(_line(str(state), east_m[is_in], north_m[is_in], STATE_COLOURS[state], **times))
    if first_alarm_s is not None:
        at = placed[
            table["t_s"][placed].searchsorted(first_alarm_s - 1e-6, side="left").clip(max=len(placed) - 1)
        ]
        cross = {"mode": "markers", "marker": {"symbol": "x", "size": 12, "color": "#1c2430"}}
        data.append(_line("alarm", table["east_m"][[at]], table["north_m"][[at]], "#1c2430", **cross))
    axes = {
        "xaxis": {"title": {"text": "east (m)"}},
        "yaxis": {"title": {"text": "north (m)"}, "scaleanchor": "x"},
    }
    return {"data": data, "layout": axes | {"height": 380, "showlegend": True}}
