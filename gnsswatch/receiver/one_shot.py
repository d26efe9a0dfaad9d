"""Acquisition alone, on the opening of a recording."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCH_S, L1_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import BAND
from gnsswatch.core.samples import SampleFormat
from gnsswatch.receiver.acquisition import COLD_PLAN, Acquirer
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.correlator import Replicas
from gnsswatch.receiver.frontend import Frontend
from gnsswatch.receiver.workers import Workers

OPENING_S = 0.2
_SHORTEST_S = 0.004


@dataclass(frozen=True, kw_only=True)
class Satellite:
    prn: int
    doppler_hz: float
    """With the oscillator's error in it."""
    code_start_samples: float
    """From the first sample to the start of the first whole code period, at the recording's own rate."""
    cn0_dbhz: float


def oscillator_error_ppm(satellites: list[Satellite]) -> float:
    """Positive when it runs fast. The sky's own Dopplers spread about evenly to both sides."""
    dopplers_hz = [satellite.doppler_hz for satellite in satellites]
    return -(min(dopplers_hz) + max(dopplers_hz)) / 2 / L1_HZ * 1e6


def find_satellites(raw: RawSamples, sample_format: SampleFormat, *, wide: bool = True) -> list[Satellite]:
    """`wide` also searches for an oscillator that is far off."""
    frontend = Frontend(sample_format)
    rate_hz = frontend.rate_hz
    count = min(raw.size // frontend.components_per_sample, round(OPENING_S * rate_hz))
    if count < _SHORTEST_S * rate_hz:
        raise InputError(
            f"it lasts {count / rate_hz * 1e3:.3g} ms, and a search needs {_SHORTEST_S * 1e3:g} ms."
        )
    epochs = math.ceil(count / int(rate_hz * EPOCH_S))
    samples = Baseband(np.empty(count, np.uint32), rate_hz, 0, count)
    frontend.convert(raw, np.arange(epochs + 1) * count // epochs, samples.iq, np.zeros(epochs, BAND))
    signals = Acquirer(Replicas(rate_hz), Workers()).survey(samples, COLD_PLAN if wide else COLD_PLAN[:2])
    return [
        Satellite(
            prn=signal.prn,
            doppler_hz=signal.doppler_hz,
            code_start_samples=frontend.raw_sample(signal.first_start_in(samples))
            % signal.period_samples(sample_format.sample_rate_hz),
            cn0_dbhz=signal.cn0_dbhz,
        )
        for signal in signals
    ]
