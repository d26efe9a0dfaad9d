"""A complex sample in 32 bits: the upper halves of two floats, I above Q.

Memory sets the receiver's pace, and this halves it. The rounding lies 55 dB below the band's power,
at any level.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.jit import kernel, step

Packed: TypeAlias = NDArray[np.uint32]

HALF_BITS, UPPER_HALF = 16, 0xFFFF0000

_ROUNDING = 1 << HALF_BITS - 1


@step
def real(sample: np.uint32) -> np.float32:
    return np.uint32(sample & UPPER_HALF).view(np.float32)


@step
def imaginary(sample: np.uint32) -> np.float32:
    return np.uint32(sample << HALF_BITS).view(np.float32)


@step
def pack(i: Floats32, q: Floats32, samples: Packed) -> None:
    i_bits, q_bits = i.view(np.uint32), q.view(np.uint32)
    for n in range(samples.size):
        samples[n] = (i_bits[n] + _ROUNDING) & UPPER_HALF | np.uint32(q_bits[n] + _ROUNDING) >> HALF_BITS


@kernel
def packed(i: Floats32, q: Floats32) -> Packed:
    samples = np.empty(i.size, np.uint32)
    pack(i, q, samples)
    return samples


@step
def unpack(samples: Packed, i: Floats32, q: Floats32) -> None:
    for n in range(samples.size):
        i[n], q[n] = real(samples[n]), imaginary(samples[n])
