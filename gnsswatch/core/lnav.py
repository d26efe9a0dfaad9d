"""The LNAV message's words and fields (IS-GPS-200, 20.3), in both directions.

A subframe's *payload* is its 240 data bits, without parity, as one integer with the first bit highest.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Records
from gnsswatch.core.atmosphere import Ionosphere
from gnsswatch.core.constants import SEMICIRCLE_RAD
from gnsswatch.core.orbits import EPHEMERIS

PREAMBLE = 0b10001011
WORD_BITS = 30
SUBFRAME_WORDS = 10
SUBFRAME_BITS = WORD_BITS * SUBFRAME_WORDS
SUBFRAME_S = 6
SUBFRAMES_PER_WEEK = 100_800
IONOSPHERE_PAGE_ID = 56

_DATA_BITS = 24
_DATA_MASK = (1 << _DATA_BITS) - 1
_PAYLOAD_BITS = _DATA_BITS * SUBFRAME_WORDS

# Table 20-XIV: for D25 to D30, the bit of the word before (D29 or D30) and the data bits that it sums.
_PARITY_SUMS = (
    (29, (1, 2, 3, 5, 6, 10, 11, 12, 13, 14, 17, 18, 20, 23)),
    (30, (2, 3, 4, 6, 7, 11, 12, 13, 14, 15, 18, 19, 21, 24)),
    (29, (1, 3, 4, 5, 7, 8, 12, 13, 14, 15, 16, 19, 20, 22)),
    (30, (2, 4, 5, 6, 8, 9, 13, 14, 15, 16, 17, 20, 21, 23)),
    (30, (1, 3, 5, 6, 7, 9, 10, 14, 15, 16, 17, 18, 21, 22, 24)),
    (29, (3, 5, 6, 8, 9, 10, 11, 13, 15, 19, 22, 23, 24)),
)
_PARITY_MASKS = tuple(
    1 << (_DATA_BITS + WORD_BITS - earlier) | sum(1 << (_DATA_BITS - bit) for bit in bits)
    for earlier, bits in _PARITY_SUMS
)


class Field(NamedTuple):
    first_bit: int
    """Counted from 0, in the payload."""
    bits: int
    scale: float = 1
    signed: bool = False

    def read(self, payload: int) -> float:
        count = payload >> (_PAYLOAD_BITS - self.first_bit - self.bits) & ((1 << self.bits) - 1)
        if self.signed and count >> (self.bits - 1):
            count -= 1 << self.bits
        return count * self.scale

    def placed(self, value: float) -> int:
        count = round(value / self.scale) & ((1 << self.bits) - 1)
        return count << (_PAYLOAD_BITS - self.first_bit - self.bits)


def _signed(first_bit: int, bits: int, exponent: int, unit: float = 1.0) -> Field:
    return Field(first_bit, bits, unit * 2.0**exponent, signed=True)


PREAMBLE_FIELD = Field(0, 8)
NEXT_SUBFRAME_COUNT = Field(24, 17)
SUBFRAME_ID = Field(43, 3)
DATA_ID = Field(48, 2)
PAGE_ID = Field(50, 6)
LEAP_SECONDS = (_signed(192, 8, 0), _signed(216, 8, 0))
_IODC_HIGH = Field(70, 2, 256)
_ALPHA = tuple(_signed(56 + 8 * n, 8, exponent) for n, exponent in enumerate((-30, -27, -24, -24)))
_BETA = tuple(_signed(88 + 8 * n, 8, exponent) for n, exponent in enumerate((11, 14, 16, 16)))

# Figure 20-1 and tables 20-I and 20-III. Subframe 1's "iode" is the low byte of the IODC.
EPHEMERIS_FIELDS: Mapping[int, Mapping[str, Field]] = {
    1: {
        "week": Field(48, 10),
        "accuracy_index": Field(60, 4),
        "health": Field(64, 6),
        "tgd_s": _signed(160, 8, -31),
        "iode": Field(168, 8),
        "toc_s": Field(176, 16, 16),
        "af2_s_s2": _signed(192, 8, -55),
        "af1_s_s": _signed(200, 16, -43),
        "af0_s": _signed(216, 22, -31),
    },
    2: {
        "iode": Field(48, 8),
        "crs_m": _signed(56, 16, -5),
        "delta_n_rad_s": _signed(72, 16, -43, SEMICIRCLE_RAD),
        "m0_rad": _signed(88, 32, -31, SEMICIRCLE_RAD),
        "cuc_rad": _signed(120, 16, -29),
        "eccentricity": Field(136, 32, 2.0**-33),
        "cus_rad": _signed(168, 16, -29),
        "sqrt_a": Field(184, 32, 2.0**-19),
        "toe_s": Field(216, 16, 16),
    },
    3: {
        "cic_rad": _signed(48, 16, -29),
        "node_rad": _signed(64, 32, -31, SEMICIRCLE_RAD),
        "cis_rad": _signed(96, 16, -29),
        "inclination_rad": _signed(112, 32, -31, SEMICIRCLE_RAD),
        "crc_m": _signed(144, 16, -5),
        "perigee_rad": _signed(160, 32, -31, SEMICIRCLE_RAD),
        "node_rate_rad_s": _signed(192, 24, -43, SEMICIRCLE_RAD),
        "iode": Field(216, 8),
        "inclination_rate_rad_s": _signed(224, 14, -43, SEMICIRCLE_RAD),
    },
}


def _encode_word(data: int, earlier_two: int) -> int:
    word = data ^ _DATA_MASK if earlier_two & 1 else data
    for mask in _PARITY_MASKS:
        word = word << 1 | ((earlier_two << _DATA_BITS | data) & mask).bit_count() & 1
    return word


def encode_subframe(payload: int) -> int:
    """The 300 bits on the air."""
    bits = 0
    for index in range(SUBFRAME_WORDS):
        data = payload >> (_PAYLOAD_BITS - _DATA_BITS * (index + 1)) & _DATA_MASK
        word = _encode_word(data, bits & 3)
        if index in (1, 9):  # their last two data bits are chosen so that the word ends in 00
            choices = (_encode_word(data & ~3 | spare, bits & 3) for spare in range(4))
            word = next(choice for choice in choices if choice & 3 == 0)
        bits = bits << WORD_BITS | word
    return bits


def decode_words(bits: int, word_count: int) -> int | None:
    """The payload of a subframe's first words, or None when their parity fails.

    `bits` holds the last two bits of the subframe before, then the words, in either polarity.
    """
    payload = 0
    for index in range(word_count):
        word = bits >> (WORD_BITS * (word_count - 1 - index))
        earlier_two = word >> WORD_BITS & 3
        data = (word >> 6 ^ -(earlier_two & 1)) & _DATA_MASK
        if _encode_word(data, earlier_two) != word & ((1 << WORD_BITS) - 1):
            return None
        payload = payload << _DATA_BITS | data
    return payload << _DATA_BITS * (SUBFRAME_WORDS - word_count)


def ephemeris_payloads(ephemeris: Records) -> list[int]:
    """Subframes 1 to 3 of one ephemeris, without their first two words."""
    payloads = [
        sum(field.placed(float(ephemeris[name])) for name, field in fields.items())
        for fields in EPHEMERIS_FIELDS.values()
    ]
    payloads[0] |= _IODC_HIGH.placed(float(ephemeris["iodc"]) // 256 * 256)
    return payloads


def read_ephemeris(prn: int, payloads: Sequence[int]) -> Records | None:
    """The ephemeris in subframes 1 to 3, or None when they belong to different issues."""
    ephemeris = np.zeros((), EPHEMERIS)
    issues = set()
    for payload, fields in zip(payloads, EPHEMERIS_FIELDS.values(), strict=True):
        issues.add(fields["iode"].read(payload))
        for name, field in fields.items():
            ephemeris[name] = field.read(payload)
    ephemeris["prn"] = prn
    ephemeris["iodc"] = _IODC_HIGH.read(payloads[0]) + ephemeris["iode"]
    return ephemeris if len(issues) == 1 else None


def ionosphere_payload(ionosphere: Ionosphere) -> int:
    values = zip(_ALPHA + _BETA, ionosphere.alpha + ionosphere.beta, strict=True)
    return PAGE_ID.placed(IONOSPHERE_PAGE_ID) | sum(field.placed(value) for field, value in values)


def read_ionosphere(payload: int) -> Ionosphere:
    return Ionosphere(tuple(f.read(payload) for f in _ALPHA), tuple(f.read(payload) for f in _BETA))
