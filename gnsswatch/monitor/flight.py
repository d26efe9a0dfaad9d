"""`flight check`: a drone's log through the detector into a run folder."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gnsswatch.capture.flight.log import FIX, PLACE_NAMES, FlightLog, stacked
from gnsswatch.capture.flight.reading import read_flight
from gnsswatch.core.arrays import Floats
from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import STATES
from gnsswatch.core.version import __version__
from gnsswatch.detector.flight.alarms import Judgement, judge
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import SHIPPED_STUDENT, Student
from gnsswatch.features.motion import local_track_m
from gnsswatch.store.files import require_unused
from gnsswatch.store.parts import Columns
from gnsswatch.store.run_folder import FLIGHT_VERSION, FLIGHT_VERSION_KEY, RunWriter, Summary


class Classifier(NamedTuple):
    version: str
    spoofed_chances: Callable[[FlightLog], Floats]
    """For each fix."""


def check_flight(
    log: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    classifier: Classifier | None = None,
    student_only: bool = False,
    report: bool = True,
) -> Summary:
    """Judge a flight log and write the run folder `out`. Raises `InputError`, or `OSError` on writing."""
    folder = Path(out)
    require_unused(folder)
    student = Student.read(SHIPPED_STUDENT if model is None else Path(model))
    flight = read_flight(log)
    evidence = Evidence(flight, student, use_receiver=not student_only)
    chances = classifier.spoofed_chances(flight) if classifier else None
    judgement = judge(evidence, chances)
    versions = {"gnsswatch": __version__, "model": f"flight-student {student.version}"}
    versions |= {"classifier": classifier.version} if classifier else {}
    summary = _summary(flight, judgement, student_only, versions)

    writer = RunWriter(folder)
    writer.observables.write({"t_s": np.empty(0), "PRN": np.empty(0, np.int32)})  # a log has no channels
    writer.receiver.write(_columns(flight, evidence, judgement, chances))
    for event in judgement.events:
        writer.write_event(replace(event, utc=datetime.now(UTC)))
    writer.write_summary(summary)
    if report:
        from gnsswatch.monitor.report import write_report

        write_report(folder)
    return summary


def _summary(
    flight: FlightLog, judgement: Judgement, student_only: bool, versions: dict[str, str]
) -> Summary:
    start_s, end_s = flight.span_s
    placed = flight.fixes[np.isfinite(flight.fixes["lat_deg"])]
    return Summary(
        verdict=judgement.verdict,
        message=judgement.message,
        status="complete",
        start_s=round(start_s, 6),
        duration_s=round(end_s - start_s, 6),
        judged_fraction=judgement.judged_fraction,
        first_alarm_s=judgement.first_alarm_s,
        satellites=(),
        position=Position(*stacked(placed, PLACE_NAMES)[-1].tolist()) if placed.size else None,
        oscillator_ppm=None,
        settings={
            FLIGHT_VERSION_KEY: FLIGHT_VERSION,
            "source": os.fsencode(flight.name).decode(errors="replace"),
            "form": flight.form,
            "missing_sensors": list(flight.missing_sensors),
            "student_only": student_only,
        },
        versions=versions,
    )


def _columns(flight: FlightLog, evidence: Evidence, judgement: Judgement, chances: Floats | None) -> Columns:
    axes, departure = ("north", "east", "down"), evidence.departure
    residual_m = np.linalg.norm(departure.residual_m, axis=1)
    return {
        **{name: flight.fixes[name] for name in FIX.names or ()},
        **{f"{axis}_m": one for axis, one in zip(axes, local_track_m(flight.fixes).T, strict=True)},
        **{f"residual_{axis}_m": one for axis, one in zip(axes, departure.residual_m.T, strict=True)},
        "residual_m": residual_m,
        "residual_limit_m": residual_m / departure.ratio.clip(1e-12),
        "walk_m": evidence.walk.distance_m,
        "walk_limit_m": evidence.walk.limit_m,
        "p_spoofed": np.full(len(residual_m), np.nan) if chances is None else chances,
        "state": np.array([str(state) for state in STATES])[judgement.states],
    }
