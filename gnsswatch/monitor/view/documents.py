"""The two JSON documents that the dashboard's page asks for."""

from typing import Any

from gnsswatch.monitor.plots import NO_FIX, STATE_COLOURS, Plots
from gnsswatch.monitor.view.board import Snapshot
from gnsswatch.monitor.view.history import digest_of
from gnsswatch.monitor.view.wording import event_kind, fix_facts, health_facts, printable, run_time, utc_text
from gnsswatch.store.page import PLOT_CONFIG, PLOT_LAYOUT, Figure

FORMAT_VERSION = 1

_NO_SAMPLES = "GNSS-SDR's observables do not give this."
_HEIGHT, _SKY_HEIGHT = 250, 320


def status_document(now: Snapshot) -> dict[str, Any]:
    state = now.state
    return {
        "format_version": FORMAT_VERSION,
        "source": printable(now.start.source) if now.start else "",
        "state": state,
        "colour": STATE_COLOURS[state],
        "evidence": printable(now.evidence),
        "t_s": now.t_s,
        "run_time": run_time(now.t_s or 0),
        "stale": now.is_stale,
        "ended": now.ending is not None,
        "notice": now.notice,
        "facts": [fact._asdict() for fact in health_facts(now) + fix_facts(now)],
        "event_count": sum(now.event_counts.values()),
        "events": [
            {
                "t_s": event.t_s,
                "utc": utc_text(event.utc),
                "kind": event_kind(event),
                "prns": event.prns,
                "evidence": printable(event.evidence),
            }
            for event in reversed(now.events)
        ],
    }


def figures_document(now: Snapshot) -> dict[str, Any]:
    """Each panel is a Plotly figure, or the reason why there is none."""
    panels = {
        name: panel if isinstance(panel, str) else _sized(panel) for name, panel in _panels(now).items()
    }
    return {"format_version": FORMAT_VERSION, "config": PLOT_CONFIG, "panels": panels}


def _panels(now: Snapshot) -> dict[str, Figure | str]:
    if not (now.seconds and now.start):
        return {}
    digest = digest_of(now.seconds)
    from_s = now.seconds[0].t_s - 1
    plots = Plots(digest, [event for event in now.events if event.t_s >= from_s], from_s, first_alarm_s=None)
    panels: dict[str, Figure | str] = dict.fromkeys(("timeline", "cn0", "peaks"), "No satellite is in lock.")
    if cn0 := plots.by_satellite("CN0", "dB-Hz"):
        panels |= {"timeline": plots.timeline(), "cn0": cn0}
    if (rate_hz := now.start.settings.get("baseband_rate_hz")) is None:
        return panels | dict.fromkeys(("peaks", "spectrum", "waterfall", "sky", "position"), _NO_SAMPLES)
    panels |= {"spectrum": plots.spectrum(rate_hz), "waterfall": plots.waterfall(rate_hz)}
    if cn0:
        panels["peaks"] = plots.peaks()
    if not digest.fixes["t_s"].size:
        return panels | dict.fromkeys(("sky", "position"), NO_FIX)
    sky = plots.sky()
    sky["layout"]["height"] = _SKY_HEIGHT
    return panels | {"sky": sky, "position": plots.position_and_clock()}


def _sized(figure: Figure) -> Figure:
    layout = PLOT_LAYOUT | {"height": _HEIGHT, "uirevision": "kept"} | figure["layout"]
    if "shapes" in layout:  # a new range of time would undo the operator's zoom every second
        layout["xaxis"] = {key: value for key, value in layout["xaxis"].items() if key != "range"}
    return figure | {"layout": layout}
