"""`gnsswatch replay`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from gnsswatch.capture.options import RecordingOptions
from gnsswatch.cli import flags
from gnsswatch.cli.progress import progress_bar
from gnsswatch.cli.stopping import StoppableEpochs, StoppableSource, StopRequest
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.samples import IqSource

if TYPE_CHECKING:
    from gnsswatch.capture.site import Site
    from gnsswatch.core.records import Event
    from gnsswatch.monitor.block import Block
    from gnsswatch.store.run_folder import Summary

EXIT_STATUS = {"authentic": 0, "spoofing": 3, "jamming": 3, "undecided": 4}


def replay(
    file: flags.File,
    out: flags.RunOut,
    sample_format: flags.Format = None,
    rate: flags.Rate = None,
    intermediate: flags.If = None,
    invert: flags.Invert = False,
    start_s: flags.Start = 0.0,
    duration_s: flags.Duration = None,
    preset: flags.Preset = None,
    position: flags.SitePosition = None,
    nav: flags.Nav = None,
    date: flags.Date = None,
    model: flags.Model = None,
    threads: flags.Threads = None,
    no_report: flags.NoReport = False,
) -> int:
    """Judge a recording or a folder of GNSS-SDR's tracking dumps, and write a run folder.

    Exit status: 0 authentic, 3 an alarm was raised, 4 undecided, 2 bad input, 1 a failure.
    """
    with StopRequest() as stop:
        site = flags.site_flagged(position, nav, date)
        options = flags.recording_flagged(
            sample_format, rate, intermediate, invert, start_s, duration_s, preset
        )
        summary = replay_aloud(
            _open(file, options, stop),
            out,
            model=model,
            site=site,
            threads=threads,
            report=not no_report,
        )
    return EXIT_STATUS[summary.verdict]


def _open(file: str, options: RecordingOptions, stop: StopRequest) -> IqSource | EpochSource:
    from gnsswatch.capture.gnss_sdr.dumps import is_tracking_dump, open_tracking_dumps
    from gnsswatch.capture.recording import open_recording

    if is_tracking_dump(Path(file)):
        return StoppableEpochs(open_tracking_dumps(file, options), stop)
    return StoppableSource(open_recording(file, options), stop, may_stall=True)


def replay_aloud(
    source: IqSource | EpochSource,
    out: Path,
    *,
    model: Path | None = None,
    site: "Site | None" = None,
    threads: int | None = None,
    report: bool = True,
) -> "Summary":
    """With a progress bar, a line for each event, and the verdict."""
    from gnsswatch.capture.site import Site
    from gnsswatch.monitor.replay import replay_at

    with progress_bar(source.duration_s) as advance:

        def show(block: "Block") -> None:
            for event in block.events:
                say_event(event)
            advance(block.t_s - source.start_s, f"{block.state}, {block.band['satellites'][-1]} satellites")

        summary = replay_at(
            site or Site(),
            source,
            out,
            model=model,
            threads=threads,
            report=report,
            on_block=show,
        )
    say_verdict(summary, out, report=report)
    return summary


def say_event(event: "Event") -> None:
    kind = f"{event.kind} ({event.signal_class.label})" if event.signal_class else event.kind
    say(f"{event.t_s:8.2f} s  {kind}: {event.evidence}")


def say_verdict(summary: "Summary", out: Path, *, report: bool) -> None:
    from gnsswatch.store.run_folder import CLIPS, REPORT

    ending = " (interrupted)" if summary.status == "interrupted" else ""
    say(f"Verdict after {summary.duration_s:g} s{ending}: {summary.verdict}. {summary.message}")
    if place := summary.position:
        say(f"Last fix: {place.lat_deg:.6f}, {place.lon_deg:.6f}, {place.height_m:.1f} m")
    if (out / CLIPS).is_dir():
        say(f"Clips: {out / CLIPS}")
    say(f"Report: {out / REPORT}" if report else f"Run folder: {out}")


def say(line: str) -> None:
    with contextlib.suppress(OSError):  # a reader that has left is no reason to lose the run
        print(line, flush=True)
