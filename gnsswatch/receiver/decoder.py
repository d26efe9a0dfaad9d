"""One lock's stream of data bits: its subframe headers, and the subframes that pass parity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnsswatch.core import lnav
from gnsswatch.core.arrays import Record
from gnsswatch.core.constants import PERIODS_PER_BIT, WEEK_S

WEEK_MS = round(WEEK_S * 1000)
SUBFRAME_MS = lnav.SUBFRAME_S * 1000

_HEADER_BITS = 2 + 2 * lnav.WORD_BITS
_KEPT_BITS = 3 * lnav.SUBFRAME_BITS
# The last two bits of the subframe before are always zero.
_OPENINGS = (f"{lnav.PREAMBLE:010b}", f"{lnav.PREAMBLE ^ 0x3FF:010b}")


@dataclass(frozen=True)
class Header:
    start_periods: int
    """The channel's count of code periods where the subframe begins."""
    tow_at_start_ms: int
    """The time of week that this implies for the channel's first period."""


class BitStream:
    def __init__(self, lock_id: int) -> None:
        self.lock_id = lock_id
        self._bits = ""
        self._end_periods = 0
        self._bit_count = self._bit_count_at_sync = 0
        self._decoded_to_periods = 0

    def read_headers(self, channel: Record) -> list[Header]:
        """Take the channel's new bits. Data can look like a header, so each is only a claim."""
        bit_count, end_periods = int(channel["bit_count"]), int(channel["last_bit_end_periods"])
        if (at_sync := int(channel["bit_count_at_sync"])) != self._bit_count_at_sync:
            self._bits, self._bit_count, self._bit_count_at_sync = "", at_sync, at_sync
        fresh = (
            (channel["bits"].take(np.arange(self._bit_count, bit_count), mode="wrap") + ord("0"))
            .tobytes()
            .decode()
        )
        self._bits = (self._bits + fresh)[-_KEPT_BITS:]
        self._bit_count, self._end_periods = bit_count, end_periods

        headers = []
        last = len(self._bits) - _HEADER_BITS
        for opening in _OPENINGS:
            index = max(last - len(fresh), -1)
            while 0 <= (index := self._bits.find(opening, index + 1)) <= last:
                if header := self._header_at(index):
                    headers.append(header)
        return headers

    def read_subframes(self, tow_at_start_ms: int) -> Iterator[int]:
        """The payloads of the whole subframes that have come in since the last call."""
        first_periods = max(self._periods_at(2), self._decoded_to_periods)
        start_periods = first_periods + -(first_periods + tow_at_start_ms) % SUBFRAME_MS
        while start_periods + SUBFRAME_MS <= self._end_periods:
            index = (start_periods - self._periods_at(2)) // PERIODS_PER_BIT
            bits = int(self._bits[index : index + 2 + lnav.SUBFRAME_BITS], 2)
            self._decoded_to_periods = start_periods = start_periods + SUBFRAME_MS
            payload = lnav.decode_words(bits, lnav.SUBFRAME_WORDS)
            if payload is not None and lnav.PREAMBLE_FIELD.read(payload) == lnav.PREAMBLE:
                yield payload

    def _periods_at(self, index: int) -> int:
        return self._end_periods - (len(self._bits) - index) * PERIODS_PER_BIT

    def _header_at(self, index: int) -> Header | None:
        text = self._bits[index : index + _HEADER_BITS]
        payload = lnav.decode_words(int(text, 2), 2)
        if payload is None or text[-1] != text[-2]:
            return None
        count = (int(lnav.NEXT_SUBFRAME_COUNT.read(payload)) - 1) % lnav.SUBFRAMES_PER_WEEK
        if lnav.SUBFRAME_ID.read(payload) != count % 5 + 1:
            return None
        start_periods = self._periods_at(index + 2)
        return Header(start_periods, (count * SUBFRAME_MS - start_periods) % WEEK_MS)
