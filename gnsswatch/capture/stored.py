"""Opening whatever `replay` is given."""

from pathlib import Path

from gnsswatch.capture.gnss_sdr.dumps import is_tracking_dump, open_tracking_dumps
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.recording import open_recording
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.samples import IqSource


def open_stored(path: str, options: RecordingOptions) -> IqSource | EpochSource:
    """A recording, or GNSS-SDR's tracking dumps. Raises `InputError`."""
    return (open_tracking_dumps if is_tracking_dump(Path(path)) else open_recording)(path, options)
