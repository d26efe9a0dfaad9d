"""The C/A codes, and tables of them sampled at fractions of a sample."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import CODE_CHIPS

# IS-GPS-200, table 3-Ia: how far G2 is delayed for PRN 1 to 32.
_G2_DELAY_CHIPS = (
    5, 6, 7, 8, 17, 18, 139, 140, 141, 251, 252, 254, 255, 256, 257, 258,
    469, 470, 471, 472, 473, 474, 509, 512, 513, 514, 515, 516, 859, 860, 861, 862,
)  # fmt: skip
_TABLE_STEPS_PER_CHIP = 128


@functools.cache
def _shift_register(stages: tuple[int, ...]) -> NDArray[np.uint8]:
    bits = [1] * 10
    while len(bits) < CODE_CHIPS:
        bits.append(sum(bits[-stage] for stage in stages) % 2)
    return np.array(bits, np.uint8)


def ca_bits(prn: int) -> NDArray[np.uint8]:
    """The 1023 chips of a satellite's code, as 0 and 1 (IS-GPS-200, 3.3.2.3)."""
    g2 = np.roll(_shift_register((2, 3, 6, 8, 9, 10)), _G2_DELAY_CHIPS[prn - 1])
    return _shift_register((3, 10)) ^ g2


@functools.cache
def ca_chips(prn: int) -> Floats:
    """The same as +1 and -1."""
    chips = 1.0 - 2.0 * ca_bits(prn)
    chips.flags.writeable = False
    return chips


def mean_chip(prn: int, centre_chips: Floats, width_chips: float) -> Floats:
    """The code averaged over a window of at most one chip, which is what one sample sees of it."""
    chips = ca_chips(prn)
    opening_chips = centre_chips - width_chips / 2
    first = np.floor(opening_chips).astype(np.int64)
    first_share = np.minimum((first + 1 - opening_chips) / width_chips, 1.0)
    before, after = chips.take(first, mode="wrap"), chips.take(first + 1, mode="wrap")
    mean: Floats = after + first_share * (before - after)
    return mean


def table_phases(samples_per_chip: float) -> int:
    """How many rows a phase table has at this rate."""
    return math.ceil(_TABLE_STEPS_PER_CHIP / samples_per_chip)


def phase_table(
    waveform: Callable[[Floats], Floats], samples_per_chip: float, phases: int, first_sample: int, count: int
) -> Floats:
    """Sample a waveform, given by chips, once for each fraction of a sample.

    Returns (phases, count). Element [p, n] lies `first_sample + n + p / phases` samples into the code.
    """
    whole_samples = first_sample + np.arange(count)
    return np.stack(
        [waveform((whole_samples + phase / phases) / samples_per_chip) for phase in range(phases)]
    )
