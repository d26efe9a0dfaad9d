"""A SigMF recording that grows as samples arrive, written by another thread."""

import contextlib
import os
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from gnsswatch.capture.sigmf_file import BASELINE_KEY, START_KEY, global_fields
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import L1_HZ
from gnsswatch.core.records import Event
from gnsswatch.core.samples import SampleFormat
from gnsswatch.store.disk import ALARM_SHARE, RECORDING_SHARE, Disk, Lane
from gnsswatch.store.files import pretty_json, write_whole

_SIGMF_VERSION = "1.2.0"


class IqFile:
    """Once the disk has refused a write, the file ends there."""

    def __init__(
        self,
        stem: Path,
        sample_format: SampleFormat,
        start_s: float,
        disk: Disk,
        lane: Lane,
        *,
        is_clip: bool,
    ) -> None:
        self.samples = 0
        self._stem, self._format, self._start_s = stem, sample_format, start_s
        self._lane = lane
        what, share = ("clips", ALARM_SHARE) if is_clip else ("the IQ", RECORDING_SHARE)
        self._store = partial(disk.store, what, share=share)
        self._captures: dict[int, dict[str, Any]] = {}
        self._annotations: list[dict[str, Any]] = []
        self._stream: BinaryIO | None = None
        self._metadata_bytes = 0
        self._has_ended = False

    def begin_capture(self, utc: datetime | None) -> None:
        """At the start, and after each gap."""
        capture = {"core:sample_start": self.samples, "core:frequency": L1_HZ - self._format.if_hz}
        stamp = {"core:datetime": f"{utc:%Y-%m-%dT%H:%M:%S.%f}Z"} if utc else {}
        if not self._has_ended:
            self._captures[self.samples] = capture | stamp

    def annotate(self, event: Event, samples_ago: int) -> None:
        if not self._has_ended:
            place = {"core:sample_start": max(self.samples - samples_ago - 1, 0), "core:sample_count": 1}
            self._annotations.append(place | {"core:label": event.kind, "core:comment": event.evidence})

    def append(self, raw: RawSamples) -> None:
        self.samples += raw.size // self._format.datatype.components
        if not self._has_ended:
            self._lane.submit(partial(self._append, raw), raw.nbytes)

    def describe(self, description: str, baseline: Callable[[], object] | None = None) -> None:
        """Write the metadata, or write it again. `baseline` is called by the writing thread."""
        lists = {"captures": list(self._captures.values()), "annotations": list(self._annotations)}
        self._lane.submit(partial(self._describe, description, baseline, lists))

    def close(self) -> None:
        self._lane.submit(self._close)

    def _append(self, raw: RawSamples) -> None:
        def write() -> int:
            if self._stream is None:
                self._stream = self._stem.with_suffix(".sigmf-data").open("xb")
            self._stream.write(raw.astype(self._format.datatype.numpy_name, copy=False).data)
            self._stream.flush()
            return raw.nbytes

        self._has_ended = self._has_ended or not self._store(raw.nbytes, write)

    def _describe(
        self, description: str, baseline: Callable[[], object] | None, lists: dict[str, Any]
    ) -> None:
        if self._has_ended:
            return
        fields = global_fields(self._format, description) | {"core:version": _SIGMF_VERSION}
        fields |= {START_KEY: self._start_s} | ({BASELINE_KEY: baseline()} if baseline else {})
        content = pretty_json({"global": fields, **lists})
        growth_bytes, self._metadata_bytes = len(content) - self._metadata_bytes, len(content)

        def write() -> int:
            self._stem.parent.mkdir(exist_ok=True)
            write_whole(self._stem.with_suffix(".sigmf-meta"), content, durable=True)
            return growth_bytes

        self._has_ended = not self._store(growth_bytes, write)

    def _close(self) -> None:
        def finish() -> int:
            if stream := self._stream:
                with stream:
                    os.fsync(stream.fileno())
            return 0

        if self._has_ended:
            with contextlib.suppress(OSError):
                finish()
        else:
            self._store(0, finish)
