"""What the values and the spectrum of a front end's samples say about it."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gnsswatch.core.arrays import Complexes, Floats, RawSamples
from gnsswatch.core.constants import CHIP_RATE_HZ
from gnsswatch.core.samples import SampleFormat

_FEW_LEVELS = 16
_LEAST_RMS_STEPS = 1.5  # below this, rounding is a noticeable part of the noise
_CLIPPED, _BADLY_CLIPPED = 0.01, 0.2
_STRONG_DC_DB = 0.0
_BINS, _NEIGHBOURS, _DC_BINS = 4096, 50, 2
_LEAST_SEGMENTS = 16
_SPUR_DB = 6.0
_HARMFUL_SPUR_DB = -13.0
_NAMED_SPURS = 3


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Check:
    name: str
    grade: Grade
    finding: str
    advice: str = ""
    value: float | None = None
    """docs/doctor.md gives each check's unit."""


def check_samples(raw: RawSamples, sample_format: SampleFormat) -> list[Check]:
    levels, counts = np.unique(raw, return_counts=True)
    components = raw.reshape(-1, sample_format.datatype.components).astype(np.float64)
    if np.ptp(components, axis=0).max() == 0:
        finding = "the samples never change"
        return [Check("level", Grade.FAULT, finding, "The radio delivers nothing. Plug it in anew.", 0.0)]
    if raw.dtype.kind == "u":
        components -= np.iinfo(raw.dtype).max / 2
    samples = components @ np.array([1, 1j])[: components.shape[1]]
    rms = float(np.sqrt(components.var(axis=0).mean()))
    return [
        _level(levels, rms),
        _clipping(counts),
        _dc(samples),
        _spurs(samples - samples.mean(), sample_format),
    ]


def _level(levels: RawSamples, rms: float) -> Check:
    finding = f"{rms:.3g} rms"
    if levels.dtype.kind != "f":
        finding += f", {20 * math.log10(rms / 2 ** (8 * levels.itemsize - 1)):.0f} dB of full scale"
    # A recorder of few bits writes odd numbers. A starved converter toggles between neighbours.
    if levels.dtype.kind != "f" and rms < _LEAST_RMS_STEPS and 1 in np.diff(levels.astype(np.int64)):
        advice = f"Raise the gain by about {20 * math.log10(8 / rms):.0f} dB, and check the antenna's power."
        return Check("level", Grade.WARNING, f"{finding}: the noise hardly moves the converter", advice, rms)
    if len(levels) <= _FEW_LEVELS:
        finding = f"{len(levels)} levels, {rms:.3g} rms"
    return Check("level", Grade.OK, finding, value=rms)


def _clipping(counts: RawSamples) -> Check:
    """The extremes that occur count, since a converter may have fewer bits than its format."""
    if len(counts) <= _FEW_LEVELS:
        return Check("clipping", Grade.OK, f"does not apply to {len(counts)} levels")
    share = float((counts[0] + counts[-1]) / counts.sum())
    finding = f"{share:.2%} of the values are at the limits"
    if share < _CLIPPED:
        return Check("clipping", Grade.OK, finding, value=share)
    grade, cut_db = (Grade.FAULT, 15) if share > _BADLY_CLIPPED else (Grade.WARNING, 8)
    advice = f"Lower the gain by {cut_db} dB or more. Clipping hides a rise in power."
    return Check("clipping", grade, finding, advice, share)


def _dc(samples: Complexes) -> Check:
    dc_db = 10 * math.log10(abs(samples.mean()) ** 2 / samples.var() + 1e-9)
    finding = f"{dc_db:+.0f} dB against the rest of the band"
    if dc_db < _STRONG_DC_DB:
        return Check("DC", Grade.OK, finding, value=dc_db)
    advice = "It is removed, but takes up the converter's range. Turn on the radio's DC correction."
    return Check("DC", Grade.WARNING, finding, advice, dc_db)


def _lines(samples: Complexes, rate_hz: float) -> tuple[Floats, Floats]:
    """Frequencies, and powers in dB of the whole band's, strongest first."""
    segments = samples[: samples.size // _BINS * _BINS].reshape(-1, _BINS) * np.hanning(_BINS)
    power = np.square(np.abs(np.fft.fft(segments))).mean(axis=0)
    around = sliding_window_view(np.pad(power, _NEIGHBOURS, "wrap"), 2 * _NEIGHBOURS + 1)
    near = around[:, _NEIGHBOURS - 2 : _NEIGHBOURS + 3]
    floor, frequencies_hz = np.median(around, axis=1), np.fft.fftfreq(_BINS, 1 / rate_hz)
    is_line = (power == near.max(axis=1)) & (power > floor * 10 ** (_SPUR_DB / 10))
    is_line &= np.abs(frequencies_hz) > _DC_BINS * rate_hz / _BINS
    shares = np.maximum(near.sum(axis=1) - near.shape[1] * floor, power - floor)[is_line] / power.sum()
    order = np.argsort(-shares)
    return frequencies_hz[is_line][order], 10 * np.log10(shares[order])


def _spurs(samples: Complexes, sample_format: SampleFormat) -> Check:
    if samples.size < _BINS * _LEAST_SEGMENTS:
        return Check("spurs", Grade.UNKNOWN, "there are too few samples")
    rate_hz = sample_format.sample_rate_hz
    frequencies_hz, powers_db = _lines(samples, rate_hz)
    l1_hz = math.remainder(sample_format.if_hz, rate_hz)
    if sample_format.datatype.components == 1:  # each line shows on both sides, with half its power
        on_our_side = frequencies_hz * l1_hz > 0
        frequencies_hz, powers_db = frequencies_hz[on_our_side], powers_db[on_our_side] + 3
        offsets_hz = (frequencies_hz - l1_hz) * (-1 if sample_format.inverted else 1)
    else:
        offsets_hz = frequencies_hz * (-1 if sample_format.inverted else 1) - l1_hz
    if not offsets_hz.size:
        return Check("spurs", Grade.OK, "none")
    named = zip(offsets_hz[:_NAMED_SPURS], powers_db, strict=False)
    finding = ", ".join(f"{db:.0f} dB at {hz / 1e3:+.0f} kHz" for hz, db in named) + " from L1"
    if offsets_hz.size > _NAMED_SPURS:
        finding += f", and {offsets_hz.size - _NAMED_SPURS} weaker"
    if not (powers_db[np.abs(offsets_hz) < CHIP_RATE_HZ] > _HARMFUL_SPUR_DB).any():
        return Check("spurs", Grade.OK, finding, value=float(powers_db[0]))
    advice = "Move the radio and its cable away from computers, USB 3 ports and power supplies."
    return Check("spurs", Grade.WARNING, finding, advice, float(powers_db[0]))
