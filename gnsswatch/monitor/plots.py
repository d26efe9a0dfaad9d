"""The report's figures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.colors import qualitative

from gnsswatch.core.arrays import Floats
from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import STATES, TAP_OFFSETS_CHIPS, Event, EventKind, Verdict
from gnsswatch.monitor.digest import Digest
from gnsswatch.receiver.spectrum import spectrum_offsets_hz
from gnsswatch.store.page import Figure

NO_FIX = "No fix. One takes four satellites, and 18 to 36 s of their navigation data."
STATE_COLOURS = {
    Verdict.UNDECIDED: "#7b8494",
    Verdict.AUTHENTIC: "#23794a",
    Verdict.JAMMING: "#b8620a",
    Verdict.SPOOFING: "#c02b2b",
}
_EVENT_COLOURS = {
    EventKind.SPOOFING: STATE_COLOURS[Verdict.SPOOFING],
    EventKind.JAMMING: STATE_COLOURS[Verdict.JAMMING],
    EventKind.CLEAR: STATE_COLOURS[Verdict.AUTHENTIC],
    EventKind.RECEIVER: STATE_COLOURS[Verdict.UNDECIDED],
}
_PRN_COLOURS = [*qualitative.D3, *qualitative.Dark24]
_EARLY_COLOUR, _LATER_COLOUR = "#7b8494", "#1f5fbf"
_MAX_EVENT_LINES = 200
_PEAK_COLUMNS = 6
_MOMENT_S = 1.0


def _numbers(values: Floats, decimals: int = 2) -> Any:
    return np.where(np.isfinite(values), values.round(decimals), None).tolist()  # type: ignore[call-overload]


def _line(name: str, x: Floats, y: Floats, colour: str, **more: Any) -> dict[str, Any]:
    style = {"line": {"color": colour, "width": 1.5}, "marker": {"color": colour, "size": 4}}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": _numbers(x, 3),
        "y": _numbers(y),
        **style,
        **more,
    }


def _mean(values: Floats) -> Floats:
    """Over the first axis, leaving out NaN."""
    counts = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(counts, counts, np.nan))


class Plots:
    def __init__(
        self, digest: Digest, events: Sequence[Event], start_s: float, first_alarm_s: float | None
    ) -> None:
        self._digest, self._start_s = digest, start_s
        alarms_first = sorted(events, key=lambda event: event.kind is EventKind.RECEIVER)
        self._event_lines = [
            {"type": "line", "yref": "paper", "x0": event.t_s, "x1": event.t_s, "y0": 0, "y1": 1}
            | {"line": {"color": _EVENT_COLOURS[event.kind], "width": 1.5, "dash": "dot"}}
            for event in alarms_first[:_MAX_EVENT_LINES]
        ]
        # Two moments to compare: the start, and the end or the seconds after the first alarm.
        t_s = digest.t_s
        later_s = t_s[-1] if first_alarm_s is None else min(first_alarm_s + 8, t_s[-1])
        while first_alarm_s and later_s > first_alarm_s + 1 and digest.states[t_s.searchsorted(later_s)] < 2:
            later_s -= 1
        later = int(t_s.searchsorted(later_s))
        self._moments = [
            (f"at {t_s[last]:.1f} s", colour, (t_s <= t_s[last]) & (t_s > t_s[last] - _MOMENT_S))
            for last, colour in (
                (min(int(t_s.searchsorted(start_s + 2)), later // 2), _EARLY_COLOUR),
                (later, _LATER_COLOUR),
            )
        ]

    def _over_time(self, data: list[dict[str, Any]], y_title: str, **layout: Any) -> Figure:
        x_axis = {"title": {"text": "time (s)"}, "range": [self._start_s, float(self._digest.t_s[-1])]}
        axes = {"xaxis": x_axis, "yaxis": {"title": {"text": y_title}}, "shapes": self._event_lines}
        return {"data": data, "layout": axes | {"showlegend": True} | layout}

    def timeline(self) -> Figure:
        digest, steps = self._digest, len(STATES)
        states = {
            "type": "heatmap",
            "x": _numbers(np.append(self._start_s, digest.t_s)),
            "y": ["state"],
            "z": [digest.states.tolist()],
            "text": [[str(STATES[state]) for state in digest.states]],
            "hovertemplate": "%{x} s: %{text}<extra></extra>",
            "colorscale": [[index / (steps - 1), STATE_COLOURS[state]] for index, state in enumerate(STATES)],
            "zmin": 0,
            "zmax": steps - 1,
            "showscale": False,
            "yaxis": "y2",
        }
        chances = {
            "type": "heatmap",
            "x": states["x"],
            "y": [f"PRN {prn}" for prn in digest.prns],
            "z": _numbers(1 - digest.channels["p_authentic"].T),
            "hovertemplate": "%{y} at %{x} s: %{z}<extra></extra>",
            "colorscale": [[0, "#dcefe3"], [0.5, "#f2c879"], [1, STATE_COLOURS[Verdict.SPOOFING]]],
            "zmin": 0,
            "zmax": 1,
            "ygap": 1,
            "colorbar": {"thickness": 12, "title": {"text": "P(false)"}},
        }
        height = 130 + 18 * len(digest.prns)
        y_axis = {
            "domain": [0, 1 - 36 / (height - 68)],
            "autorange": "reversed",
            "showgrid": False,
            "dtick": 1,
        }
        y_axis_2 = {"domain": [1 - 26 / (height - 68), 1]}
        return self._over_time(
            [states, chances], "", yaxis=y_axis, yaxis2=y_axis_2, height=height, showlegend=False
        )

    def by_satellite(self, column: str, y_title: str, mode: str = "lines") -> Figure | None:
        digest = self._digest
        lines = [
            _line(f"PRN {prn}", digest.t_s, values, colour, mode=mode)
            for prn, values, colour in zip(digest.prns, digest.channels[column].T, _PRN_COLOURS, strict=False)
            if np.isfinite(values).any()
        ]
        return self._over_time(lines, y_title, height=320) if lines else None

    def navigation(self, columns: dict[str, str]) -> Figure | None:
        """`columns` gives each line's name."""
        t_s, lines = self._digest.t_s, []
        for (column, name), colour in zip(columns.items(), _PRN_COLOURS, strict=False):
            values_m = self._digest.navigation[column]
            if (known := np.isfinite(values_m)).any():
                lines.append(_line(name, t_s[known], values_m[known], colour, mode="lines+markers"))
        return self._over_time(lines, "m", height=240) if lines else None

    def power(self) -> Figure:
        lines = []
        for name, colour in (("band_power_db", _LATER_COLOUR), ("noise_floor_db", "#b8620a")):
            level_db = self._digest.band[name]
            known_db = level_db[np.isfinite(level_db)]
            lines.append(
                _line(name[:-3].replace("_", " "), self._digest.t_s, level_db - known_db[:1].sum(), colour)
            )
        return self._over_time(lines, "dB from the start", height=240)

    def spectrum(self, rate_hz: float) -> Figure:
        offsets_mhz, spectra_db = spectrum_offsets_hz(rate_hz) / 1e6, self._digest.spectrum_db
        lines = [
            _line(name, offsets_mhz, _mean(spectra_db[bins]), colour) for name, colour, bins in self._moments
        ]
        axes = {
            "xaxis": {"title": {"text": "MHz from L1"}, "zeroline": False},
            "yaxis": {"title": {"text": "dB/Hz"}},
        }
        return {"data": lines, "layout": axes}

    def waterfall(self, rate_hz: float) -> Figure:
        filled = np.isfinite(self._digest.spectrum_db[:, 0])
        image = {
            "type": "heatmap",
            "x": _numbers(np.append(self._start_s, self._digest.t_s[filled])),
            "y": _numbers(spectrum_offsets_hz(rate_hz) / 1e6, 4),
            "z": _numbers(self._digest.spectrum_db[filled].T, 1),
            "colorscale": "Viridis",
            "colorbar": {"thickness": 12, "title": {"text": "dB/Hz"}},
        }
        return self._over_time([image], "MHz from L1", showlegend=False)

    def peaks(self) -> Figure:
        prns, data = self._digest.prns, []
        rows = math.ceil(len(prns) / _PEAK_COLUMNS)
        layout: dict[str, Any] = {
            "grid": {"rows": rows, "columns": _PEAK_COLUMNS, "pattern": "independent", "ygap": 0.35},
            "height": 70 + 150 * rows,
            "annotations": [],
        }
        for index, prn in enumerate(prns):
            axis = str(index + 1) if index else ""
            for name, colour, bins in self._moments:
                placing = {
                    "xaxis": f"x{axis}",
                    "yaxis": f"y{axis}",
                    "legendgroup": name,
                    "showlegend": index == 0,
                }
                shape = _mean(self._digest.peaks[bins, index])
                data.append(
                    _line(name, np.array(TAP_OFFSETS_CHIPS), shape, colour, mode="lines+markers", **placing)
                )
            layout[f"xaxis{axis}"] = {"zeroline": False, "range": [-1.6, 1.6], "dtick": 1}
            layout[f"yaxis{axis}"] = {"matches": "y"} if index else {}
            corner = {
                "xref": f"x{axis} domain",
                "yref": f"y{axis} domain",
                "x": 0,
                "y": 1.12,
                "showarrow": False,
            }
            layout["annotations"].append({"text": f"PRN {prn}", **corner})
        return {"data": data, "layout": layout}

    def sky(self) -> Figure:
        digest, data = self._digest, []
        for index, (prn, colour) in enumerate(zip(digest.prns, _PRN_COLOURS, strict=False)):
            known = np.isfinite(digest.channels["elevation_deg"][:, index])
            count = int(known.sum())
            data.append(
                {
                    "type": "scatterpolar",
                    "mode": "markers+text",
                    "name": f"PRN {prn}",
                    "r": _numbers(digest.channels["elevation_deg"][known, index]),
                    "theta": _numbers(digest.channels["azimuth_deg"][known, index]),
                    "text": [""] * (count - 1) + [str(prn)],
                    "textposition": "top center",
                    "marker": {
                        "color": colour,
                        "size": [3] * (count - 1) + [12],
                        "opacity": 1,
                        "line": {"width": 0},
                    },
                }
            )
        polar = {
            "radialaxis": {
                "range": [90, 0],
                "tickvals": [60, 30],
                "ticksuffix": "°",
                "showline": False,
                "ticks": "",
            },
            "angularaxis": {
                "direction": "clockwise",
                "rotation": 90,
                "tickvals": [0, 90, 180, 270],
                "ticktext": [*"NESW"],
            },
        }
        margin = {"l": 40, "r": 40, "t": 30, "b": 30}
        return {
            "data": data,
            "layout": {"polar": polar, "showlegend": False, "height": 380, "margin": margin},
        }

    def _offsets_enu_m(self) -> Floats:
        fixes = self._digest.fixes
        places = [
            Position(*place)
            for place in zip(fixes["lat_deg"], fixes["lon_deg"], fixes["height_m"], strict=True)
        ]
        return np.array([places[0].offset_enu_m(place) for place in places])

    def ground_track(self) -> Figure:
        east_m, north_m, _ = self._offsets_enu_m().T
        states = self._digest.states[
            self._digest.t_s.searchsorted(self._digest.fixes["t_s"] - 1e-6).clip(
                max=len(self._digest.t_s) - 1
            )
        ]
        data = [
            _line(
                str(state),
                east_m[states == index],
                north_m[states == index],
                STATE_COLOURS[state],
                mode="markers",
            )
            | {"marker": {"color": STATE_COLOURS[state], "size": 7}}
            for index, state in enumerate(STATES)
            if index in states
        ]
        axes = {
            "xaxis": {"title": {"text": "east (m)"}},
            "yaxis": {"title": {"text": "north (m)"}, "scaleanchor": "x"},
        }
        return {"data": data, "layout": axes | {"height": 380, "showlegend": True}}

    def position_and_clock(self) -> Figure:
        fixes = self._digest.fixes
        t_s, bias_m = fixes["t_s"], fixes["clock_bias_m"]
        first_drift_mps = np.median(np.diff(bias_m[:11]) / np.diff(t_s[:11])) if len(t_s) > 1 else 0.0
        series = [*self._offsets_enu_m().T, bias_m - bias_m[0] - first_drift_mps * (t_s - t_s[0])]
        names = ("east", "north", "up", "clock")
        lines = [
            _line(name, t_s, values, colour, mode="lines+markers")
            for name, values, colour in zip(names, series, _PRN_COLOURS, strict=False)
        ]
        return self._over_time(lines, "m from the first fix")
