"""The main job: a source through the pipeline into a run folder."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from gnsswatch.capture.site import DateLike, PositionLike, Site
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource
from gnsswatch.core.version import __version__
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.pipeline import judge, load_model
from gnsswatch.monitor.recorder import Recorder
from gnsswatch.receiver.frontend import choose_decimation
from gnsswatch.store.files import require_unused
from gnsswatch.store.run_folder import Summary


def replay(
    source: IqSource,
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
    source: IqSource,
    folder: Path,
    *,
    model: str | os.PathLike[str] | None,
    threads: int | None,
    report: bool,
    on_block: Callable[[Block], None] | None,
) -> Summary:
    """`replay`, for a site that has already been read."""
    require_unused(folder)
    channel_model = load_model(model)
    rate_hz = source.sample_format.sample_rate_hz
    settings = dataclasses.asdict(source.sample_format) | {
        "source": os.fsencode(source.name).decode(errors="replace"),
        "baseband_rate_hz": rate_hz / choose_decimation(rate_hz),
        "first_sample_utc": source.first_sample_utc,
        **site.settings(),
        "pir_window_epochs": channel_model.card.pir_window_epochs,
    }
    versions = {"gnsswatch": __version__, "model": f"{channel_model.card.name} {channel_model.card.version}"}
    recorder = Recorder(folder, source.start_s, settings, versions)
    try:
        for block in judge(source, channel_model, site=site, threads=threads):
            recorder.add(block)
            if on_block:
                on_block(block)
    except KeyboardInterrupt:
        summary = recorder.close("interrupted")
    except Exception as error:
        if recorder.has_begun:
            with contextlib.suppress(OSError):  # the first failure is the one to report
                recorder.close("failed", str(error))
        raise
    else:
        if not recorder.has_begun:
            raise InputError(f"{source.name}: it is shorter than one epoch of {EPOCH_S * 1e3:g} ms.")
        summary = recorder.close("complete")
    if report:
        from gnsswatch.monitor.report import write_report

        write_report(folder)
    return summary
