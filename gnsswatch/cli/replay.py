"""`gnsswatch replay`."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gnsswatch.capture.options import RecordingOptions
from gnsswatch.cli import flags
from gnsswatch.cli.progress import progress_bar
from gnsswatch.cli.replay_table import BAD_INPUT, FAILED, NOT_BEGUN, endings, table_lines
from gnsswatch.cli.stopping import StoppableEpochs, StoppableSource, StopRequest
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.samples import IqSource

if TYPE_CHECKING:
    from gnsswatch.capture.site import Site
    from gnsswatch.core.records import Event
    from gnsswatch.monitor.block import Block
    from gnsswatch.monitor.replay_many import Replayed
    from gnsswatch.store.run_folder import Summary

EXIT_STATUS = {"authentic": 0, "spoofing": 3, "jamming": 3, "undecided": 4}

_ENDING_STATUS = EXIT_STATUS | {FAILED: 1, BAD_INPUT: 2, NOT_BEGUN: 4}
# The first of these that any recording has is the command's, so that no trouble hides an alarm.
_URGENCY = (3, 1, 2, 4, 0)


def replay(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="SigMF, WAV or raw samples; - is standard input.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The run folder to make. For many files, the folder of their runs.")
    ],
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
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
) -> int:
    """Judge recordings or folders of GNSS-SDR's tracking dumps, and write a run folder for each.

    With several files, --workers or --scheduler, the run folders are made inside --out.

    Exit status: 0 authentic, 3 an alarm was raised, 4 undecided, 2 bad input, 1 a failure.
    """
    with StopRequest() as stop:
        options = flags.recording_flagged(
            sample_format, rate, intermediate, invert, start_s, duration_s, preset
        )
        if len(files) == 1 and workers is None and scheduler is None:
            site = flags.site_flagged(position, nav, date)
            source = _open(files[0], options, stop)
            summary = replay_aloud(source, out, model=model, site=site, threads=threads, report=not no_report)
            return EXIT_STATUS[summary.verdict]
        from gnsswatch.monitor.replay_many import replay_many

        with _telling_each(files) as tell:
            results = replay_many(
                files,
                out,
                options,
                model=model,
                position=position,
                nav=nav,
                date=date,
                threads=threads,
                report=not no_report,
                workers=workers,
                scheduler=scheduler,
                on_replayed=tell,
                should_stop=lambda: stop.is_requested,
            )
        for line in ("", *table_lines(results), f"Run folders: {out}"):
            say(line)
    return min((_ENDING_STATUS[ending] for one in results for ending in endings(one)), key=_URGENCY.index)


def _open(file: str, options: RecordingOptions, stop: StopRequest) -> IqSource | EpochSource:
    from gnsswatch.capture.stored import open_stored

    source = open_stored(file, options)
    if isinstance(source, EpochSource):
        return StoppableEpochs(source, stop)
    return StoppableSource(source, stop, may_stall=True)


@contextlib.contextmanager
def _telling_each(files: list[str]) -> Iterator[Callable[["Replayed"], None]]:
    """With a progress bar, a line for each recording as it ends."""
    from gnsswatch.monitor.run_names import run_names

    done = itertools.count(1)
    with progress_bar(len(run_names(map(Path, files))), "recordings") as advance:

        def tell(one: "Replayed") -> None:
            if one.summary:
                say(f"{one.folder.name}: {one.summary.verdict}. {one.summary.message}")
            if one.error:
                with contextlib.suppress(OSError):
                    print(one.error, file=sys.stderr, flush=True)
            advance(next(done), one.folder.name)

        yield tell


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
