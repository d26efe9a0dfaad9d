"""The opening of a recording: its satellites, or why it shows none."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from gnsswatch.capture.histogram import likely_cause_of_silence
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource
from gnsswatch.receiver.acquisition import InvertedSpectrumError
from gnsswatch.receiver.one_shot import OPENING_S, Satellite, find_satellites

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
            self._blocks.append(block[: self._missing])
            self._missing -= block.size

    def satellites(self) -> list[Satellite]:
        try:
            satellites = find_satellites(np.concatenate(self._blocks), self._source.sample_format)
        except InvertedSpectrumError:
            raise inversion_error(self._source) from None
        except InputError as error:
            raise InputError(f"{self._source.name}: {error}") from None
        self.check_mirror([s.doppler_hz for s in satellites], [s.cn0_dbhz for s in satellites])
        return satellites

    def check_mirror(self, dopplers_hz: Sequence[float], cn0s_dbhz: Sequence[float]) -> None:
        """Given what was found, raise `InputError` if the sky really lies on the other side of the centre.

        A wrong side shows nothing, or a faint image of the sky one chip rate away from it.
        """
        sample_format = self._source.sample_format
        if not sample_format.if_hz or sample_format.datatype.components == 1:
            return
        if any(abs(doppler_hz) < _ON_FREQUENCY_HZ for doppler_hz in dopplers_hz):
            return
        mirrored = dataclasses.replace(sample_format, inverted=not sample_format.inverted)
        try:
            found = find_satellites(np.concatenate(self._blocks), mirrored, wide=False)
        except InvertedSpectrumError:
            advice = f"Try --if {-sample_format.if_hz:.10g}."
            raise InputError(
                f"{self._source.name}: L1 lies on the other side of the centre. {advice}"
            ) from None
        if max((s.cn0_dbhz for s in found), default=0) > max(cn0s_dbhz, default=0) + 3:
            raise inversion_error(self._source)

    def explain_silence(self) -> str:
        cause = likely_cause_of_silence(np.concatenate(self._blocks), self._source.sample_format)
        return f"No satellite was found. {cause}"


def read_opening(source: IqSource) -> Opening:
    opening = Opening(source)
    with closing(block for block in source.blocks()) as blocks:
        for block in blocks:
            opening.keep(block)
            if opening.is_complete:
                break
    return opening


def acquire(source: IqSource) -> list[Satellite]:
    """The satellites in the first 0.2 s, by PRN."""
    return read_opening(source).satellites()
