"""A live source's samples, through the pipeline and to whatever else keeps or shares them."""

import contextlib
from collections.abc import Generator

from gnsswatch.capture.live import Chunk, Link, LiveSource
from gnsswatch.capture.site import Site
from gnsswatch.core.records import Event, EventKind
from gnsswatch.detector.model import ChannelModel
from gnsswatch.monitor.block import Block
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
        self._pipeline = Pipeline(source, model, site=site, threads=threads)
        self.start_s, self.duration_s, self.is_live = source.start_s, source.duration_s, source.driver.is_live
        self.settings = self._pipeline.settings | source.driver.settings()
        self.versions = self._pipeline.versions
        self.recorded_bytes_per_s = self.clip_bytes = 0.0

    def link(self) -> Link:
        return self._source.link()

    def items(self, disk: Disk) -> Generator[Block | Event | None, None, None]:
        source, endpoint = self._source, self._options.share_iq
        with contextlib.ExitStack() as opened:
            sharer = opened.enter_context(IqSharer(endpoint, source.sample_format)) if endpoint else None
            opened.enter_context(source)
            warm_up(source.sample_format, self._model, self._threads)
            yield None
            for item in source.items():
                if isinstance(item, Chunk):
                    if sharer:
                        sharer.send(item.raw)
                    yield from self._pipeline.feed(item.raw)
                elif item:
                    yield Event(t_s=item.t_s, kind=EventKind.RECEIVER, evidence=item.text, utc=item.utc)
                else:
                    yield None
            yield from self._pipeline.finish()
