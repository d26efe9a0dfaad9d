"""A live source's samples, through the pipeline and to whatever else keeps or shares them."""

import contextlib
from collections.abc import Generator, Iterator
from datetime import datetime, timedelta

from gnsswatch.capture.live import Chunk, Link, LiveSource
from gnsswatch.capture.site import Site
from gnsswatch.core.clock import Arrivals, ComputerClock
from gnsswatch.core.records import Event, EventKind
from gnsswatch.detector.model import ChannelModel
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.iq_keeping import AFTER_S, BEFORE_S, Clips, Keeper, WholeRecording
from gnsswatch.monitor.options import MonitorOptions
from gnsswatch.monitor.pipeline import Pipeline
from gnsswatch.monitor.publishing import IqSharer
from gnsswatch.monitor.warm_up import warm_up
from gnsswatch.store.disk import Disk


class IqFeed:
    """A `Feed`."""

    def __init__(
        self,
        source: LiveSource,
        model: ChannelModel,
        site: Site,
        options: MonitorOptions,
        threads: int | None,
    ) -> None:
        self._source, self._model, self._options, self._threads = source, model, options, threads
        self.start_s, self.duration_s, self.is_live = source.start_s, source.duration_s, source.driver.is_live
        self._arrivals = Arrivals()
        clock = ComputerClock(self._arrivals, options.trust_clock, source.driver.max_backlog_s)
        has_clock = self.is_live or options.trust_clock
        self._pipeline = Pipeline(
            source, model, site=site, threads=threads, clock=clock if has_clock else None
        )
        self.settings = self._pipeline.settings | source.driver.settings()
        self.versions = self._pipeline.versions
        bytes_per_s = source.sample_format.sample_rate_hz * source.sample_format.datatype.sample_bytes
        self.recorded_bytes_per_s = options.record * bytes_per_s
        self.clip_bytes = options.clips * (BEFORE_S + AFTER_S) * bytes_per_s

    def link(self) -> Link:
        return self._source.link()

    def items(self, disk: Disk) -> Generator[Block | Event | None, None, None]:
        source, endpoint = self._source, self._options.share_iq
        with contextlib.ExitStack() as opened:
            sharer = opened.enter_context(IqSharer(endpoint, source.sample_format)) if endpoint else None
            keepers = [opened.enter_context(contextlib.closing(keeper)) for keeper in self._keepers(disk)]
            opened.enter_context(source)
            warm_up(source.sample_format, self._model, self._threads)
            yield None
            follows_gap = False
            for item in source.items():
                if isinstance(item, Chunk):
                    self._arrivals.add(item.stamp)
                    self.settings["first_sample_utc"] = source.first_sample_utc
                    if sharer:
                        sharer.send(item.raw)
                    for keeper in keepers:
                        keeper.take(item.raw, follows_gap=follows_gap)
                    follows_gap = False
                    yield from _kept(self._pipeline.feed(item.raw), keepers)
                elif item:
                    follows_gap = self.is_live
                    yield Event(t_s=item.t_s, kind=EventKind.RECEIVER, evidence=item.text, utc=item.utc)
                else:
                    yield None
            yield from _kept(self._pipeline.finish(), keepers)

    def _keepers(self, disk: Disk) -> Iterator[Keeper]:
        if self._options.clips:
            yield Clips(self._source, disk, self._utc_at, self._pipeline)
        if self._options.record:
            yield WholeRecording(self._source, disk, self._utc_at)

    def _utc_at(self, t_s: float) -> datetime | None:
        """A file without a date must not be given today's, which would settle its week era wrongly."""
        if self.is_live:
            return self._arrivals.utc(t_s)
        began = self._source.first_sample_utc
        return began and began + timedelta(seconds=t_s)


def _kept(blocks: Iterator[Block], keepers: list[Keeper]) -> Iterator[Block]:
    for block in blocks:
        try:
            yield block
        finally:  # also when the run stops at this block, which may hold an alarm
            for keeper in keepers:
                keeper.follow(block)
