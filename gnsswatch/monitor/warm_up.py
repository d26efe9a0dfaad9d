"""Compiling the kernels before capture starts, so that no sample waits for the compiler."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnsswatch.capture.site import Site
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.codes import ca_chips
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS
from gnsswatch.core.samples import SampleFormat
from gnsswatch.detector.model import ChannelModel
from gnsswatch.monitor.pipeline import Pipeline
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.position import compile_fix
from gnsswatch.receiver.search import GLANCE, Snapshot, Window

_PRN, _CN0_DBHZ = 1, 50.0
_NOISE_COUNTS = 20.0
_PIECE_S, _PIECES = 0.1, 11  # the searches of the first whole second have kernels of their own


@dataclass
class _OneSatellite:
    sample_format: SampleFormat
    name = "warm-up"
    start_s = 0.0
    duration_s = first_sample_utc = None

    def blocks(self) -> Iterator[RawSamples]:
        form, noise = self.sample_format, np.random.default_rng(0)
        dtype = np.dtype(form.datatype.numpy_name).newbyteorder("=")
        t_s = np.arange(round(_PIECE_S * form.sample_rate_hz)) / form.sample_rate_hz
        chips = ca_chips(_PRN)[(t_s * CHIP_RATE_HZ).astype(np.int64) % CODE_CHIPS]
        amplitude = np.sqrt(2 * 10 ** (_CN0_DBHZ / 10) / form.sample_rate_hz)
        signal = amplitude * chips * np.exp(2j * np.pi * form.if_hz * (-1 if form.inverted else 1) * t_s)
        values = signal.view(np.float64) if form.datatype.components == 2 else signal.real
        counts = np.clip(_NOISE_COUNTS * (values + noise.standard_normal(values.size)), -127, 127)
        piece = (counts + (127.5 if dtype.kind == "u" else 0)).astype(dtype)
        return iter([piece] * _PIECES)


def warm_up(sample_format: SampleFormat, model: ChannelModel, threads: int | None) -> None:
    source = _OneSatellite(sample_format)
    for _ in Pipeline(source, model, site=Site(), threads=threads).run():
        pass
    compile_fix()
    silence = Baseband(np.zeros(5000, np.uint32), 2e6, 0, 5000)
    Snapshot(silence, Window(0.0, 0.0), GLANCE).strongest_peak(_PRN)  # a narrow search has its own kernel
