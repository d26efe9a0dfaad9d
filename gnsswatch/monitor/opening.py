"""The opening of a recording: its satellites, or why it shows none."""

import dataclasses
from contextlib import closing

import numpy as np

from gnsswatch.capture.histogram import likely_cause_of_silence
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import IqSource
from gnsswatch.receiver.acquisition import InvertedSpectrumError
from gnsswatch.receiver.one_shot import OPENING_S, Satellite, find_satellites


def inversion_error(source: IqSource) -> InputError:
    advice = "Leave out --invert." if source.sample_format.inverted else "Add --invert."
    return InputError(
        f"{source.name}: its spectrum is inverted (codes drift against their Doppler). {advice}"
    )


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
            return find_satellites(np.concatenate(self._blocks), self._source.sample_format)
        except InvertedSpectrumError:
            raise inversion_error(self._source) from None
        except InputError as error:
            raise InputError(f"{self._source.name}: {error}") from None

    def explain_silence(self) -> str:
        """Call when it showed no satellite. Raises `InputError` if they lie on the other side of the centre."""
        sample_format, raw = self._source.sample_format, np.concatenate(self._blocks)
        if sample_format.if_hz and sample_format.datatype.components == 2:
            try:
                if find_satellites(
                    raw, dataclasses.replace(sample_format, inverted=not sample_format.inverted), wide=False
                ):
                    raise inversion_error(self._source)
            except InvertedSpectrumError:
                raise InputError(
                    f"{self._source.name}: L1 lies on the other side of the centre. Try --if {-sample_format.if_hz:.10g}."
                ) from None
        return f"No satellite was found. {likely_cause_of_silence(raw, sample_format)}"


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
