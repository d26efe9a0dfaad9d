"""`report.html`: a run folder as one offline page."""

import os
from collections.abc import Sequence
from pathlib import Path

from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import Event
from gnsswatch.monitor.digest import Digest, digest_run
from gnsswatch.monitor.flight_report import add_flight_plots, flight_facts
from gnsswatch.monitor.plots import NO_FIX, STATE_COLOURS, Plots
from gnsswatch.store.page import Page
from gnsswatch.store.run_folder import EVENTS, REPORT, Run, Summary

_MAX_EVENT_ROWS = 500
_EVENT_HEADINGS = (
    "Time (s)",
    "GPS TOW (s)",
    "Kind",
    "Class",
    "PRNs",
    "Evidence",
    "Leading features (log odds)",
)
_FLIGHT_EVENT_COLUMNS = tuple(map(_EVENT_HEADINGS.index, ("Time (s)", "Kind", "Evidence")))
_FLIGHT_FACTS = ("Span", "Judged", "Last fix")
_STATUS_NOTES = {
    "running": "This run was killed, or is still going. The report shows what it had stored.",
    "interrupted": "This run was stopped before the end of its input.",
}
_EVIDENCE = (
    (
        "level_change_db",
        "Amplitude over noise",
        "dB from baseline",
        "A spoofer that lines up with the sky changes it on many satellites at once.",
    ),
    (
        "distortion_sigmas",
        "Peak distortion",
        "sigma from baseline",
        "Multipath distorts a few peaks; a spoofer that pulls the codes away distorts most.",
    ),
    (
        "code_carrier_walk_m",
        "Code against carrier",
        "m",
        "How far the code has left the carrier in about the last ten seconds.",
    ),
    (
        "second_peak_delay_us",
        "Second peaks",
        "µs after the tracked peak",
        "Another signal with the same PRN, away from the one being tracked.",
    ),
)


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Write the report of a run, finished or not, and return its path. Raises `InputError`."""
    run = Run(folder)
    summary, events = run.summary, run.events()
    source = str(summary.settings.get("source", ""))
    page = Page(f"gnsswatch: {summary.verdict}, {source}")
    notes = [_STATUS_NOTES[summary.status]] if summary.status in _STATUS_NOTES else []
    page.banner(summary.verdict.capitalize(), [summary.message, *notes], STATE_COLOURS[summary.verdict])
    versions = ", ".join(f"{name} {version}" for name, version in summary.versions.items())
    given = flight_facts(summary) if run.is_flight else _input_facts(summary)
    page.facts("Result", _result_facts(summary, is_flight=run.is_flight), half=True)
    page.facts("Input", given | {"Versions": versions}, half=True)
    _add_events(page, events, _FLIGHT_EVENT_COLUMNS if run.is_flight else range(len(_EVENT_HEADINGS)))
    if run.is_flight:
        add_flight_plots(page, run, events)
    else:
        digest = digest_run(run)
        plots = Plots(digest, events, summary.start_s, summary.first_alarm_s)
        _add_plots(page, plots, digest, summary.settings.get("baseband_rate_hz"))
    page.write(run.folder / REPORT)
    return run.folder / REPORT


def _place_text(place: Position) -> str:
    return f"{place.lat_deg:.6f}°, {place.lon_deg:.6f}°, {place.height_m:.0f} m"


def _result_facts(summary: Summary, *, is_flight: bool) -> dict[str, str]:
    place, ppm = summary.position, summary.oscillator_ppm
    facts = {
        "Span": f"{summary.start_s:g} s to {summary.start_s + summary.duration_s:g} s",
        "Judged": f"{summary.judged_fraction:.0%} of the run after start-up",
        "Satellites": ", ".join(map(str, summary.satellites)) or "none",
        "Last fix": _place_text(place) if place else "none",
        "Oscillator": "not known without a fix" if ppm is None else f"{ppm:+.3f} ppm",
    }
    return {name: facts[name] for name in _FLIGHT_FACTS} if is_flight else facts


def _input_facts(summary: Summary) -> dict[str, str]:
    settings = summary.settings
    samples = "none: GNSS-SDR's observables give no peaks, spectrum or fix"
    if "datatype" in settings:
        rate_msps, if_mhz = settings["sample_rate_hz"] / 1e6, settings["if_hz"] / 1e6
        samples = f"{settings['datatype']}, {rate_msps:g} Msps, IF {if_mhz:g} MHz"
    place = settings.get("position")
    site = {
        "Position": place and _place_text(Position(**place)),
        "Navigation file": settings.get("nav"),
        "Date": str(settings.get("date") or "").removesuffix("T00:00:00"),
    }
    return {
        "Source": settings["source"],
        "Samples": samples + (", inverted" if settings.get("inverted") else ""),
        "Recorded": settings["first_sample_utc"] or "not stated",
        **{name: text for name, text in site.items() if text},
    }


def _add_events(page: Page, events: list[Event], columns: Sequence[int]) -> None:
    if not events:
        page.note("Events", "None.")
        return
    rows = [
        (
            f"{event.t_s:.2f}",
            f"{event.gps_time.tow_s:.2f}" if event.gps_time else "",
            event.kind,
            event.signal_class.label if event.signal_class else "",
            ", ".join(map(str, event.prns)),
            event.evidence,
            ", ".join(f"{name} {log_odds:+.1f}" for name, log_odds in event.contributions.items()),
        )
        for event in events[:_MAX_EVENT_ROWS]
    ]
    caption = (
        f"The first {len(rows)} of {len(events)}. {EVENTS} has them all." if len(rows) < len(events) else ""
    )
    headings, *cells = ([row[column] for column in columns] for row in (_EVENT_HEADINGS, *rows))
    page.table("Events", caption, headings, cells)


def _add_plots(page: Page, plots: Plots, digest: Digest, rate_hz: float | None) -> None:
    """A run that was given another receiver's observables has no `rate_hz`."""
    if cn0 := plots.by_satellite("CN0", "dB-Hz"):
        caption = "The sky's state, and each satellite's chance of being false. Dotted lines are events."
        page.figure("Timeline", caption, plots.timeline())
        page.figure("C/N0", "Drag to zoom. Click a name to hide it, or twice to show it alone.", cn0)
    if cn0 and rate_hz:
        caption = (
            "Amplitude over noise against delay in chips, each a mean over one second. Late is to the right."
        )
        page.figure("Correlation peaks", caption, plots.peaks())
    for column, heading, unit, caption in _EVIDENCE:
        if figure := plots.by_satellite(column, unit):
            page.figure(heading, caption, figure)
    page.figure(
        "Band power",
        "The noise floor is the power that a C/A correlator collects without a signal.",
        plots.power(),
    )
    if rate_hz:
        page.figure("Spectrum", "In the recording's own units.", plots.spectrum(rate_hz), half=True)
        page.figure("Waterfall", "The spectrum over time.", plots.waterfall(rate_hz), half=True)
    if doppler := plots.by_satellite("TCD", "Hz"):
        page.figure("Doppler", "The oscillator's error is in it.", doppler)
    if not digest.fixes["t_s"].size:
        if rate_hz:
            page.note("Position", NO_FIX)
        return
    page.figure("Sky", "Azimuth and elevation of the satellites in the fix.", plots.sky(), half=True)
    page.figure("Ground track", "From the first fix, coloured by state.", plots.ground_track(), half=True)
    page.figure(
        "Position and clock",
        "The clock is shown less its drift over the first fixes.",
        plots.position_and_clock(),
    )
    if site := plots.navigation({"site_distance_m": "distance", "site_height_error_m": "height"}):
        page.figure("Fix against --position", "Horizontal distance, and height above it.", site)
    if jumps := plots.navigation({"clock_jump_m": "clock", "position_jump_m": "position"}):
        caption = "Against the prediction from the fixes before. Lost samples make the clock's negative."
        page.figure("Jumps", caption, jumps)
    if residuals := plots.by_satellite("range_residual_m", "m"):
        page.figure("Range residuals", "Measured less predicted pseudorange, after the fix.", residuals)
