"""What the values of the samples say about how they were recorded."""

import numpy as np

from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype, SampleFormat

_LOOK_COMPONENTS = 1 << 16
_MIN_COMPONENTS = 1024


def check_sign(block: RawSamples, datatype: Datatype) -> None:
    """Refuse signed samples read as unsigned, and the reverse.

    Either mistake moves the middle of the histogram to its two ends. Clipping fills only the very ends.
    """
    head = np.ascontiguousarray(block[-_LOOK_COMPONENTS:])
    other = datatype[0] + {"i": "u", "u": "i"}.get(datatype[1], "?") + datatype[2:]
    if other not in tuple(Datatype) or head.size < _MIN_COMPONENTS:
        return
    limits = np.iinfo(head.dtype)
    half_range = (limits.max - limits.min) / 2
    from_middle = np.abs(head - (limits.max + limits.min) / 2)
    inner = np.count_nonzero(from_middle < half_range / 2)
    outer = np.count_nonzero(from_middle < half_range - 1.5) - inner
    if outer > 3 * inner + head.size / 20 and np.unique(head).size > 2:
        if head.itemsize > 1 and _component_width_bytes(head) == 1:
            raise InputError(_width_advice(head, datatype, 1))
        mean = head.view(Datatype(other).numpy_name).mean()
        radio = {"cu8": " (RTL-SDR)", "ci8": " (HackRF)"}.get(other, "")
        raise InputError(
            f"samples average {mean:.1f} as {other}{radio}, and split into two extremes as {datatype}. "
            f"Try --format {other}."
        )


def likely_cause_of_silence(block: RawSamples, sample_format: SampleFormat) -> str:
    """Why a recording that begins with this block may show no satellite."""
    head = np.ascontiguousarray(block[:_LOOK_COMPONENTS])
    datatype = sample_format.datatype
    if head.size >= _MIN_COMPONENTS:
        if head.min() == head.max():
            return (
                f"Every sample at the start is {head[0]:g}, so the radio delivered nothing then. Try --start."
            )
        width_bytes = _component_width_bytes(head)
        if width_bytes and width_bytes != min(head.itemsize, 4) and datatype is not Datatype.CI1:
            return _width_advice(head, datatype, width_bytes)
    return (
        f"Check the rate ({sample_format.sample_rate_hz / 1e6:g} Msps), the IF "
        f"({sample_format.if_hz / 1e6:g} MHz) and the sample width ({datatype}). "
        "If those are right, the antenna probably had no power: turn on its bias."
    )


def _width_advice(head: RawSamples, datatype: Datatype, width_bytes: int) -> str:
    octets = "u8" if head.view(np.uint8).std() < head.view(np.int8).std() else "i8"
    name = datatype[0] + {1: octets, 2: "i16_le", 4: "f32_le"}[width_bytes]
    widths = f"{8 * width_bytes} bits, not {datatype.component_bits}"
    return f"The sample width looks like {widths}. Try --format {name}."


def _component_width_bytes(head: RawSamples) -> int | None:
    """The bytes of a component vary by different amounts, and that pattern repeats at its width."""
    octets = head.view(np.uint8)
    lanes = octets[: octets.size // 4 * 4].reshape(-1, 4).T
    shares = np.stack([np.bincount(lane, minlength=256) for lane in lanes]) / lanes.shape[1]
    entropy_bits = -(shares * np.log2(shares + 1e-12)).sum(axis=1)
    if abs(entropy_bits[1] - entropy_bits[3]) > 1:
        return 4
    if abs(entropy_bits[0] - entropy_bits[1]) > 0.5:
        return 2
    return 1 if entropy_bits.max() < 7.8 else None
