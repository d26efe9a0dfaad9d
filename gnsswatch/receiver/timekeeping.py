"""Each channel's transmit time, and the receiver's own clock, from subframe headers."""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.constants import CODE_PERIOD_S, EPOCH_S, PERIODS_PER_BIT, PRN_COUNT, WEEK_S
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.records import Event, EventKind
from gnsswatch.receiver.decoder import SUBFRAME_MS, WEEK_MS, Header

SAME_TIME_S = 0.06
"""How far one sky's times can seem to differ: by flight time, the age of a reading, and a stale bit edge."""
MAX_CLOCK_ERROR = 250e-6

_TYPICAL_FLIGHT_S = 0.075
_SAME_SKY_S = 0.04  # flight times differ by 20 ms at most
_CLAIM_LIFE_S = 20.0
_EARLY_HEADER_MS = 1000  # how much sooner a gap may bring the next header, and still be seen at once


@dataclass(frozen=True)
class _Claim:
    """A header's word on the time, waiting for a second one to agree."""

    slot: int
    lock_id: int
    header: Header
    t_s: float
    sent_less_t_s: float


class Timekeeper:
    def __init__(self, channels: Records) -> None:
        self.clock_bias_s = 0.0
        """How far the receiver's clock is ahead of GPS time, as far as is known."""
        self._channels = channels
        self._rx_less_t_s = math.nan
        self._claims: deque[_Claim] = deque(maxlen=4 * PRN_COUNT)
        self._last_good_header_periods = [0] * PRN_COUNT
        self._jumps_ms: dict[int, float] = {}
        self._jump_seen_s = -math.inf
        self._timed_lock_ids = [0] * PRN_COUNT
        self._last_heard: _Claim | None = None

    def receiver_time_s(self, t_s: Floats) -> Floats:
        """Set once from the first decoded time, and then left to run on the sample clock."""
        return (t_s + self._rx_less_t_s) % WEEK_S

    def gps_tow_s(self, t_s: float) -> float:
        return (t_s + self._rx_less_t_s - self.clock_bias_s) % WEEK_S

    def forget(self) -> None:
        self._rx_less_t_s = math.nan
        self._channels["tow_at_start_ms"] = np.nan
        self._claims.clear()
        self._last_heard = None

    def readings(self, t_s: float) -> Iterator[tuple[int, float, float]]:
        """For each locked channel with a time: its slot, that time, and when its last good header began."""
        columns = (
            self._channels[name].tolist() for name in ("prn", "absent_s", "tow_at_start_ms", "periods")
        )
        for slot, (prn, absent_s, tow_at_start_ms, periods) in enumerate(zip(*columns, strict=True)):
            if prn and not absent_s and not math.isnan(tow_at_start_ms):
                header_s = t_s - (periods - self._last_good_header_periods[slot]) * CODE_PERIOD_S
                yield slot, (tow_at_start_ms + periods) * CODE_PERIOD_S % WEEK_S, header_s

    def hear(self, slot: int, header: Header, t_s: float) -> None:
        channel = self._channels[slot]
        sent_s = (header.tow_at_start_ms + int(channel["periods"])) * CODE_PERIOD_S
        claim = _Claim(slot, int(channel["lock_id"]), header, t_s, sent_s - t_s)
        if header.tow_at_start_ms == channel["tow_at_start_ms"]:
            self._last_good_header_periods[slot], self._last_heard = header.start_periods, claim
        else:
            self._claims.append(claim)

    def settle(self, t_s: float) -> Event | None:
        """Take each claim that the clock or another header agrees with. Returns an event if time jumped."""
        claims = [claim for claim in self._claims if t_s - claim.t_s < _CLAIM_LIFE_S]
        clock_s = self._rx_less_t_s - self.clock_bias_s - _TYPICAL_FLIGHT_S
        jumps_ms, event = {}, None
        for claim in filter(self._is_open, claims):
            witnesses_s = [clock_s, *(other.sent_less_t_s for other in claims if other is not claim)]
            if any(abs(wrap_week_s(claim.sent_less_t_s - other_s)) < _SAME_SKY_S for other_s in witnesses_s):
                known_ms = float(self._channels["tow_at_start_ms"][claim.slot])
                if not math.isnan(known_ms):
                    jumps_ms[claim.slot + 1] = math.remainder(
                        claim.header.tow_at_start_ms - known_ms, WEEK_MS
                    )
                event = event or self._jump_across_outage(claim, t_s)
                self._accept(claim, t_s)
        return self._time_jump(jumps_ms, t_s) if jumps_ms else event

    def _is_open(self, claim: _Claim) -> bool:
        """What looks like a header inside a subframe that is known to be one, is data."""
        channel = self._channels[claim.slot]
        if channel["lock_id"] != claim.lock_id or channel["tow_at_start_ms"] == claim.header.tow_at_start_ms:
            return False
        if claim.header.start_periods % PERIODS_PER_BIT != channel["bit_edge"]:  # read before the edge moved
            return False
        since_good_ms = claim.header.start_periods - self._last_good_header_periods[claim.slot]
        return math.isnan(channel["tow_at_start_ms"]) or since_good_ms >= SUBFRAME_MS - _EARLY_HEADER_MS

    def _accept(self, claim: _Claim, t_s: float) -> None:
        self._channels["tow_at_start_ms"][claim.slot] = claim.header.tow_at_start_ms
        self._last_good_header_periods[claim.slot] = claim.header.start_periods
        self._timed_lock_ids[claim.slot], self._last_heard = claim.lock_id, claim
        if math.isnan(self._rx_less_t_s):
            arrival_s = claim.sent_less_t_s + t_s + _TYPICAL_FLIGHT_S
            self._rx_less_t_s, self.clock_bias_s = round(arrival_s / EPOCH_S) * EPOCH_S - t_s, 0.0

    def _jump_across_outage(self, claim: _Claim, t_s: float) -> Event | None:
        """When no lock that knew the time is left, the first new one is held against the last header."""
        channels, last = self._channels, self._last_heard
        if last is None or ((channels["lock_id"] == self._timed_lock_ids) & (channels["prn"] > 0)).any():
            return None
        jump_s = wrap_week_s(claim.sent_less_t_s - last.sent_less_t_s)
        if abs(jump_s) < SAME_TIME_S + MAX_CLOCK_ERROR * (t_s - last.t_s):
            return None
        self._rx_less_t_s = math.nan
        return _jump_event(t_s, (), jump_s, f"about {jump_s:+.2f} s while no satellite was in lock")

    def _time_jump(self, fresh_ms: dict[int, float], t_s: float) -> Event | None:
        """One jump shows in each channel's next header, and those need not all come in the same second."""
        if t_s - self._jump_seen_s > _CLAIM_LIFE_S or fresh_ms.keys() & self._jumps_ms.keys():
            self._jumps_ms, self._jump_seen_s = {}, t_s
        was_reported = len(self._jumps_ms) >= 2
        self._jumps_ms |= fresh_ms
        if was_reported or len(self._jumps_ms) < 2:
            return None
        jump_s = statistics.median(self._jumps_ms.values()) / 1000
        self._rx_less_t_s += jump_s
        return _jump_event(t_s, tuple(sorted(self._jumps_ms)), jump_s, f"{jump_s:+.3f} s")


def _jump_event(t_s: float, prns: tuple[int, ...], jump_s: float, size: str) -> Event:
    cause = "lost samples" if jump_s > 0 else "repeated samples"
    evidence = f"{cause}, or a false time: GPS time jumped by {size}"
    return Event(t_s=t_s, kind=EventKind.RECEIVER, prns=prns, evidence=evidence)
