"""The main job: a source through the pipeline into a run folder."""

import os
from collections.abc import Callable
from pathlib import Path

from gnsswatch.capture.site import DateLike, PositionLike, Site
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.samples import IqSource
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.pipeline import pipeline_for
from gnsswatch.monitor.recorder import Recorder
from gnsswatch.store.files import require_unused
from gnsswatch.store.run_folder import Summary


def replay(
    source: IqSource | EpochSource,
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    position: PositionLike | None = None,
    nav: str | os.PathLike[str] | None = None,
    date: DateLike | None = None,
    threads: int | None = None,
    report: bool = True,
    on_block: Callable[[Block], None] | None = None,
) -> Summary:
    """Judge a source and write the run folder `out`. Raises `InputError`, or `OSError` if writing fails.

    However the run ends, the folder holds what had been measured. A `KeyboardInterrupt`, also one raised
    by the source or by `on_block`, ends it in good order: the summary's status is then `interrupted`.
    """
    site = Site.of(position, nav, date)
    return replay_at(site, source, Path(out), model=model, threads=threads, report=report, on_block=on_block)


def replay_at(
    site: Site,
    source: IqSource | EpochSource,
    folder: Path,
    *,
    model: str | os.PathLike[str] | None,
    threads: int | None,
    report: bool,
    on_block: Callable[[Block], None] | None,
) -> Summary:
    """`replay`, for a site that has already been read."""
    require_unused(folder)
    pipeline = pipeline_for(source, model, site, threads)
    recorder = Recorder(folder, source.start_s, pipeline.settings, pipeline.versions)

    def add_all() -> None:
        for block in pipeline.run():
            recorder.add(block)
            if on_block:
                on_block(block)

    summary = recorder.record(add_all)
    if report:
        from gnsswatch.monitor.report import write_report

        write_report(folder)
    return summary
