"""GNSS-SDR's live observables, through the pipeline."""

from collections.abc import Generator
from pathlib import Path

from gnsswatch.capture.gnss_sdr.epochs import UDP, EpochMaker, no_measurements
from gnsswatch.capture.gnss_sdr.udp import Observables
from gnsswatch.capture.live import Link
from gnsswatch.capture.site import Site
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Epochs, Event, EventKind
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.options import MonitorOptions
from gnsswatch.monitor.pipeline import ReducedPipeline
from gnsswatch.store.disk import Disk


class ObservablesFeed:
    """A `Feed`."""

    is_live = True
    recorded_bytes_per_s = clip_bytes = 0.0

    def __init__(self, source: Observables, model: Path | None, site: Site, options: MonitorOptions) -> None:
        if options.share_iq or options.record or options.trust_clock:
            raise InputError(
                f"--share-iq, --record and --trust-clock need samples, and {source.name} has none."
            )
        self._source, self._pipeline = source, ReducedPipeline(source, model, site)
        self._spare = ReducedPipeline(source, model, site)
        self.start_s, self.duration_s = source.start_s, source.duration_s
        self.settings, self.versions = self._pipeline.settings, self._pipeline.versions

    def link(self) -> Link:
        return self._source.link()

    def items(self, disk: Disk) -> Generator[Block | Event | None, None, None]:
        self._compile_kernels()
        yield None
        for item in self._source.items():
            if isinstance(item, Epochs):
                yield self._pipeline.judge(item)
            elif item:
                yield Event(t_s=item.t_s, kind=EventKind.RECEIVER, evidence=item.text, utc=item.utc)
            else:
                yield None

    def _compile_kernels(self) -> None:
        measurements = no_measurements(5)
        measurements[:, 0] = 1
        for epochs in EpochMaker(UDP).feed(measurements):
            self._spare.judge(epochs)
