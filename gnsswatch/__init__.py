"""Watch GPS L1 C/A at the signal level. docs/python-api.md describes these names."""

import importlib
from typing import TYPE_CHECKING

from gnsswatch.core.version import __version__

if TYPE_CHECKING:
    from gnsswatch.bench.scenario import Scenario, load_scenario
    from gnsswatch.bench.simulator import Simulator
    from gnsswatch.capture.gnss_sdr.dumps import open_tracking_dumps
    from gnsswatch.capture.gnss_sdr.udp import open_observables
    from gnsswatch.capture.options import RecordingOptions
    from gnsswatch.capture.radio_options import RadioOptions
    from gnsswatch.capture.recording import open_recording
    from gnsswatch.capture.sources import open_live, play
    from gnsswatch.core.errors import InputError, ToolError
    from gnsswatch.core.geodesy import Position
    from gnsswatch.core.records import Event, EventKind, Finding, SignalClass, Verdict
    from gnsswatch.core.samples import IqSource
    from gnsswatch.monitor.block import Block
    from gnsswatch.monitor.flight import check_flight
    from gnsswatch.monitor.live import monitor_live
    from gnsswatch.monitor.observer import Health, Observer
    from gnsswatch.monitor.opening import acquire
    from gnsswatch.monitor.options import MonitorOptions
    from gnsswatch.monitor.pipeline import watch
    from gnsswatch.monitor.replay import replay
    from gnsswatch.monitor.replay_many import Replayed, replay_many
    from gnsswatch.monitor.report import write_report
    from gnsswatch.receiver.one_shot import Satellite
    from gnsswatch.store.run_folder import Run, Summary

__all__ = [
    "Block",
    "Event",
    "EventKind",
    "Finding",
    "Health",
    "InputError",
    "IqSource",
    "MonitorOptions",
    "Observer",
    "Position",
    "RadioOptions",
    "RecordingOptions",
    "Replayed",
    "Run",
    "Satellite",
    "Scenario",
    "SignalClass",
    "Simulator",
    "Summary",
    "ToolError",
    "Verdict",
    "__version__",
    "acquire",
    "check_flight",
    "load_scenario",
    "monitor_live",
    "open_live",
    "open_observables",
    "open_recording",
    "open_tracking_dumps",
    "play",
    "replay",
    "replay_many",
    "watch",
    "write_report",
]

# Each name is imported when it is first used, so that `gnsswatch --help` need not wait for numba.
_NAMES_BY_MODULE = {
    "bench.scenario": ("Scenario", "load_scenario"),
    "bench.simulator": ("Simulator",),
    "capture.gnss_sdr.dumps": ("open_tracking_dumps",),
    "capture.gnss_sdr.udp": ("open_observables",),
    "capture.options": ("RecordingOptions",),
    "capture.radio_options": ("RadioOptions",),
    "capture.recording": ("open_recording",),
    "capture.sources": ("open_live", "play"),
    "core.errors": ("InputError", "ToolError"),
    "core.geodesy": ("Position",),
    "core.records": ("Event", "EventKind", "Finding", "SignalClass", "Verdict"),
    "core.samples": ("IqSource",),
    "monitor.block": ("Block",),
    "monitor.flight": ("check_flight",),
    "monitor.live": ("monitor_live",),
    "monitor.observer": ("Health", "Observer"),
    "monitor.opening": ("acquire",),
    "monitor.options": ("MonitorOptions",),
    "monitor.pipeline": ("watch",),
    "monitor.replay": ("replay",),
    "monitor.replay_many": ("Replayed", "replay_many"),
    "monitor.report": ("write_report",),
    "receiver.one_shot": ("Satellite",),
    "store.run_folder": ("Run", "Summary"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
