"""The opening of a recording: its satellites, or why it shows none."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from gnsswatch.capture.histogram import likely_cause_of_silence
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import CHIP_RATE_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource
from gnsswatch.receiver.acquisition import InvertedSpectrumError
from gnsswatch.receiver.one_shot import OPENING_S, Satellite, find_satellites
from gnsswatch.receiver.refinement import Signal

_IMAGE_CN0_DBHZ = 42.0  # an image is about 12 dB below the sky
_ON_FREQUENCY_HZ = 10_000.0


def inversion_error(source: IqSource) -> InputError:
    advice = "Leave out --invert." if source.sample_format.inverted else "Add --invert."
    return InputError(f"{source.name}: its spectrum is inverted. {advice}")


class Opening:
    """Keeps the first samples of a source as they pass."""

    def __init__(self, source: IqSource) -> None:
        self._source = source
        sample_format = source.sample_format
        self._missing = round(OPENING_S * sample_format.sample_rate_hz) * sample_format.datatype.components
        self._blocks: list[RawSamples] = []

    @property
    def is_complete(self) -> bool:
        return self._missing <= 0

    def keep(self, block: RawSamples) -> None:
        if not self.is_complete:
            self._blocks.append(block[: self._missing].copy())
            self._missing -= block.size

    def release(self) -> None:
        self._blocks, self._missing = [], 0

    def satellites(self) -> list[Satellite]:
        try:
            satellites = find_satellites(np.concatenate(self._blocks), self._source.sample_format)
        except InvertedSpectrumError:
            raise inversion_error(self._source) from None
        except InputError as error:
            raise InputError(f"{self._source.name}: {error}") from None
        self.check_placement([s.doppler_hz for s in satellites], [s.cn0_dbhz for s in satellites])
        return satellites

    def check_placement(self, dopplers_hz: Sequence[float], cn0s_dbhz: Sequence[float]) -> None:
        """Given what was found, raise `InputError` if the sky really lies elsewhere in the band.

        With a wrong IF or sense there is nothing to find, or a faint image of the sky one chip rate away.
        """
        strongest_dbhz = max(cn0s_dbhz, default=0.0)
        if strongest_dbhz > _IMAGE_CN0_DBHZ and min(map(abs, dopplers_hz)) < _ON_FREQUENCY_HZ:
            return
        if_hz, inverted = self._source.sample_format.if_hz, self._source.sample_format.inverted
        if if_hz and self._source.sample_format.datatype.components == 2:
            self._try_placement(if_hz, not inverted, strongest_dbhz)
        for side in (-1, 1) if dopplers_hz else ():
            elsewhere_hz = round(if_hz + statistics.median(dopplers_hz) + side * CHIP_RATE_HZ, -3)
            self._try_placement(elsewhere_hz, inverted, strongest_dbhz)

    def _try_placement(self, if_hz: float, inverted: bool, strongest_dbhz: float) -> None:
        told = self._source.sample_format
        try:
            placed = dataclasses.replace(told, if_hz=if_hz, inverted=inverted)
            found: Sequence[Satellite | Signal] = find_satellites(
                np.concatenate(self._blocks), placed, wide=False
            )
        except InvertedSpectrumError as error:
            # The sky is there, the other way up. For complex samples that puts it across the centre.
            found, inverted = error.signals, not inverted
            if_hz *= -1 if told.datatype.components == 2 else 1
        except InputError:  # the band does not reach that far
            return
        if max((one.cn0_dbhz for one in found), default=0) <= strongest_dbhz + 3:
            return
        if if_hz == told.if_hz:
            raise inversion_error(self._source)
        advice = f"Try --if {if_hz:.10g}" + (" --invert." if inverted else ".")
        raise InputError(f"{self._source.name}: L1 is not at the IF of {told.if_hz:.10g} Hz. {advice}")

    def explain_silence(self) -> str:
        cause = likely_cause_of_silence(np.concatenate(self._blocks), self._source.sample_format)
        return f"No satellite was found. {cause}"


def read_opening(source: IqSource) -> Opening:
    opening = Opening(source)
    for block in source.blocks():
        opening.keep(block)
        if opening.is_complete:
            break
    return opening


def acquire(source: IqSource) -> list[Satellite]:
    """The satellites in the first 0.2 s, by PRN."""
    return read_opening(source).satellites()
