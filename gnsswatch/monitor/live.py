"""`monitor`: a live feed into a run folder, to subscribers, and to the views."""

import contextlib
import dataclasses
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from gnsswatch.capture.live import Link, LiveSource
from gnsswatch.capture.site import DateLike, PositionLike, Site
from gnsswatch.capture.sources import play
from gnsswatch.core.records import Event, EventKind, Verdict
from gnsswatch.core.samples import IqSource
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.forecast import forecast
from gnsswatch.monitor.iq_feed import IqFeed
from gnsswatch.monitor.observer import Health, Observer, Relay, Start
from gnsswatch.monitor.options import MonitorOptions
from gnsswatch.monitor.pipeline import load_model
from gnsswatch.monitor.publishing import Publisher
from gnsswatch.monitor.recorder import Recorder
from gnsswatch.monitor.storage import LiveWriter
from gnsswatch.store.disk import Disk
from gnsswatch.store.files import require_unused
from gnsswatch.store.run_folder import Summary

_HEALTH_EVERY_S = 0.5
_LOAD_HEALTHS = 10


class Feed(Protocol):
    """Where a live run's blocks come from."""

    start_s: float
    duration_s: float | None
    is_live: bool
    """False for a recording, which can wait for the disk."""
    settings: dict[str, Any]
    """For the summary. It is read each time that the summary is written."""
    versions: dict[str, str]
    recorded_bytes_per_s: float
    clip_bytes: float

    def items(self, disk: Disk) -> Generator[Block | Event | None, None, None]:
        """Blocks, events that belong to no block, and None at least five times a second without either."""

    def link(self) -> Link: ...


def monitor_live(
    source: IqSource,
    out: str | os.PathLike[str],
    options: MonitorOptions | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    position: PositionLike | None = None,
    nav: str | os.PathLike[str] | None = None,
    date: DateLike | None = None,
    threads: int | None = None,
    observers: Iterable[Observer] = (),
    should_stop: Callable[[], bool] = bool,
) -> Summary:
    """Watch a source from `open_live`, or play any other in real time, and write the run folder `out`.

    It runs until the source ends, `should_stop` returns true or a `KeyboardInterrupt` comes. Raises
    `InputError`; or `OSError` at the end, if the disk has cost the run any data.
    """
    options = options or MonitorOptions()
    with source if isinstance(source, LiveSource) else play(source) as live:
        feed = IqFeed(live, load_model(model), Site.of(position, nav, date), options, threads)
        return supervise(feed, Path(out), options, observers, should_stop)


def supervise(
    feed: Feed,
    folder: Path,
    options: MonitorOptions,
    observers: Iterable[Observer],
    should_stop: Callable[[], bool],
) -> Summary:
    """`monitor_live`, for any feed."""
    require_unused(folder)
    disk = Disk(folder, options.quota_bytes)
    feed.settings |= dataclasses.asdict(options)
    with contextlib.ExitStack() as opened:
        outputs: list[Observer] = (
            [opened.enter_context(Publisher(options.publish))] if options.publish else []
        )
        outputs += [Relay(observer, disk.news.append) for observer in observers]
        summary = None
        try:
            summary = _Watch(feed, disk, options, outputs).run(should_stop)
        finally:
            for output in outputs:
                output.on_end(summary)
    if options.report:
        from gnsswatch.monitor.report import write_report

        write_report(folder)
    return summary


class _Watch:
    def __init__(self, feed: Feed, disk: Disk, options: MonitorOptions, outputs: list[Observer]) -> None:
        self._feed, self._disk, self._options, self._outputs = feed, disk, options, outputs
        open_writer = partial(LiveWriter, disk, thin=options.thin, is_patient=not feed.is_live)
        self._recorder = Recorder(disk.folder, feed.start_s, feed.settings, feed.versions, open_writer)
        self._t_s, self._state = feed.start_s, Verdict.UNDECIDED
        self._health_due_s = 0.0
        self._work: deque[tuple[float, float]] = deque(maxlen=_LOAD_HEALTHS)

    def run(self, should_stop: Callable[[], bool]) -> Summary:
        feed = self._feed
        outlook = forecast(
            self._disk,
            thin=self._options.thin,
            recorded_bytes_per_s=feed.recorded_bytes_per_s,
            clip_bytes=feed.clip_bytes,
        )
        start = Start(
            source=feed.settings["source"],
            folder=self._disk.folder,
            start_s=feed.start_s,
            duration_s=feed.duration_s,
            settings=dict(feed.settings),
            forecast=outlook,
        )
        for output in self._outputs:
            output.on_start(start)
        return self._recorder.record(partial(self._follow, should_stop))

    def _follow(self, should_stop: Callable[[], bool]) -> None:
        try:
            with contextlib.closing(self._feed.items(self._disk)) as items:
                for item in items:
                    if isinstance(item, Block):
                        self._pass_block(item)
                    elif item:
                        self._pass_event(item)
                    self._pass_news()
                    if time.monotonic() >= self._health_due_s:
                        self._pass_health()
                    if should_stop():
                        raise KeyboardInterrupt
        finally:
            self._pass_news()
            self._pass_health()

    def _pass_block(self, block: Block) -> None:
        """The folder comes first, so that a kill cannot lose an event that anyone has seen."""
        self._recorder.add(block)
        self._t_s, self._state = block.t_s, block.state
        for output in self._outputs:
            for event in block.events:
                output.on_event(event)
            output.on_block(block)

    def _pass_event(self, event: Event) -> None:
        self._recorder.add_events(event)
        for output in self._outputs:
            output.on_event(event)

    def _pass_news(self) -> None:
        while self._disk.news:
            text = self._disk.news.popleft()
            self._pass_event(
                Event(t_s=self._t_s, kind=EventKind.RECEIVER, evidence=text, utc=datetime.now(UTC))
            )

    def _pass_health(self) -> None:
        link, now_s = self._feed.link(), time.monotonic()
        self._health_due_s, self._recorder.missed_s = now_s + _HEALTH_EVERY_S, link.missed_s
        self._work.append((now_s - link.idle_s, self._t_s))
        (first_work_s, first_t_s), (work_s, t_s) = self._work[0], self._work[-1]
        is_blind = not link.connected and self._state is Verdict.AUTHENTIC
        health = Health(
            source=self._feed.settings["source"],
            connected=link.connected,
            t_s=t_s,
            state=Verdict.UNDECIDED if is_blind else self._state,
            buffer_fill=link.buffer_fill,
            lag_s=link.lag_s,
            load=(work_s - first_work_s) / (t_s - first_t_s) if t_s > first_t_s else 0.0,
            overflows=link.overflows,
            reconnections=link.reconnections,
            missed_s=link.missed_s,
            disk_used_bytes=self._disk.used_bytes,
            disk_free_bytes=self._disk.free_bytes,
            storing=self._disk.is_storing,
        )
        for output in self._outputs:
            output.on_health(health)
