"""From the channels' data bits to GPS time, ephemerides and a fix."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gnsswatch.core import lnav
from gnsswatch.core.arrays import Floats, Record, Records
from gnsswatch.core.atmosphere import NIGHT_IONOSPHERE
from gnsswatch.core.constants import CODE_PERIOD_S, EPOCH_S, LIGHT_SPEED_MPS, PRN_COUNT, WEEK_S
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import BROADCAST_WEEKS, GpsTime, full_week, wrap_week_s
from gnsswatch.core.orbits import EPHEMERIS, MAX_EPHEMERIS_AGE_S
from gnsswatch.core.records import Event, EventKind
from gnsswatch.receiver.decoder import SUBFRAME_MS, WEEK_MS, BitStream, Header
from gnsswatch.receiver.position import MIN_SATELLITES, Fix, solve_fix

_TYPICAL_FLIGHT_S = 0.075
_SAME_SKY_S = 0.04  # flight times differ by 20 ms at most
_CLAIM_LIFE_S = 20.0


@dataclass(frozen=True)
class _Claim:
    """A header's word on the time, waiting for a second one to agree."""

    slot: int
    lock_id: int
    header: Header
    t_s: float
    sent_less_t_s: float


class Navigator:
    def __init__(self, channels: Records, date: datetime | None) -> None:
        self._channels = channels
        self._date = date
        self._streams: dict[int, BitStream] = {}
        self._trusted_to_periods = [0] * PRN_COUNT
        self._claims: deque[_Claim] = deque(maxlen=4 * PRN_COUNT)
        self._subframes: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._ephemerides = np.zeros(PRN_COUNT, EPHEMERIS)
        self._ionosphere = NIGHT_IONOSPHERE
        self._position: Position | None = None
        self._rx_less_t_s = math.nan
        self._clock_bias_s = 0.0
        self._jumps_ms: dict[int, float] = {}
        self._jump_seen_s = -math.inf
        self._week_and_tow: tuple[int, float] | None = None

    def receiver_time_s(self, t_s: Floats) -> Floats:
        """Set once from the first decoded time, and then left to run on the sample clock."""
        return (t_s + self._rx_less_t_s) % WEEK_S

    def forget_time(self) -> None:
        self._rx_less_t_s = math.nan
        self._channels["tow_at_start_ms"] = np.nan
        self._claims.clear()

    def gps_time(self, t_s: float) -> GpsTime | None:
        if math.isnan(self._rx_less_t_s):
            return None
        tow_s = (t_s + self._rx_less_t_s - self._clock_bias_s) % WEEK_S
        if self._week_and_tow is None:
            return GpsTime(tow_s=tow_s, week_mod_1024=None, week=None)
        week, read_at_s = self._week_and_tow
        week = (week + round((read_at_s - tow_s) / WEEK_S)) % BROADCAST_WEEKS
        return GpsTime(
            tow_s=tow_s, week_mod_1024=week, week=full_week(week, self._date) if self._date else None
        )

    def decode(self, t_s: float) -> Event | None:
        """Read the channels' new bits. Returns an event when they show that time has jumped."""
        slots = np.flatnonzero(self._channels["prn"]).tolist()
        for slot in slots:
            self._read_headers(slot, t_s)
        event = self._settle_claims(t_s)
        for slot in slots:
            if not math.isnan(tow_at_start_ms := self._channels["tow_at_start_ms"][slot]):
                for payload in self._streams[slot].read_subframes(int(tow_at_start_ms)):
                    self._take_subframe(slot, payload)
        return event

    def solve(self, rows: Records, band_row: Record) -> None:
        """Fix from one epoch's observations. Writes to its band row, and to the channels."""
        self._channels["range_residual_m"] = np.nan
        ephemerides = self._ephemerides[rows["PRN"] - 1]
        usable = (ephemerides["prn"] == rows["PRN"]) & (ephemerides["health"] == 0)
        usable &= rows["locked"] & rows["bit_synced"] & np.isfinite(rows["PD"])
        usable &= np.abs(wrap_week_s(rows["TOW"] - ephemerides["toe_s"])) <= MAX_EPHEMERIS_AGE_S
        if np.count_nonzero(usable) < MIN_SATELLITES:
            return
        fix = solve_fix(rows[usable], ephemerides[usable], self._ionosphere, self._position)
        self._position = fix.position if fix else None
        if fix:
            slots = rows["PRN"][usable] - 1
            self._channels["azimuth_deg"][slots] = np.degrees(fix.azimuth_rad)
            self._channels["elevation_deg"][slots] = np.degrees(fix.elevation_rad)
            self._channels["range_residual_m"][slots] = fix.residuals_m
            self._clock_bias_s = fix.clock_bias_m / LIGHT_SPEED_MPS
            _record_fix(fix, band_row)

    def _read_headers(self, slot: int, t_s: float) -> None:
        channel = self._channels[slot]
        lock_id = int(channel["lock_id"])
        if slot not in self._streams or self._streams[slot].lock_id != lock_id:
            self._streams[slot] = BitStream(lock_id)
        for header in self._streams[slot].read_headers(channel):
            if header.tow_at_start_ms == channel["tow_at_start_ms"]:
                self._trusted_to_periods[slot] = header.start_periods + SUBFRAME_MS
            elif (
                math.isnan(channel["tow_at_start_ms"])
                or header.start_periods >= self._trusted_to_periods[slot] - 1000
            ):
                sent_s = (header.tow_at_start_ms + int(channel["periods"])) * CODE_PERIOD_S
                self._claims.append(_Claim(slot, lock_id, header, t_s, sent_s - t_s))

    def _settle_claims(self, t_s: float) -> Event | None:
        """Take a claim that the running clock, or any other header, agrees with."""
        jumps_ms = {}
        claims = [claim for claim in self._claims if t_s - claim.t_s < _CLAIM_LIFE_S]
        clock_s = self._rx_less_t_s - self._clock_bias_s - _TYPICAL_FLIGHT_S
        for claim in claims:
            channel = self._channels[claim.slot]
            known_ms, claimed_ms = float(channel["tow_at_start_ms"]), claim.header.tow_at_start_ms
            is_stale = (
                not math.isnan(known_ms)
                and self._trusted_to_periods[claim.slot] > claim.header.start_periods + SUBFRAME_MS
            )
            if channel["lock_id"] != claim.lock_id or known_ms == claimed_ms or is_stale:
                continue
            witnesses_s = [clock_s, *(other.sent_less_t_s for other in claims if other is not claim)]
            if any(
                abs(wrap_week_s(claim.sent_less_t_s - witness_s)) < _SAME_SKY_S for witness_s in witnesses_s
            ):
                if not math.isnan(known_ms):
                    jumps_ms[claim.slot + 1] = math.remainder(claimed_ms - known_ms, WEEK_MS)
                channel["tow_at_start_ms"] = claimed_ms
                self._trusted_to_periods[claim.slot] = claim.header.start_periods + SUBFRAME_MS
                if math.isnan(self._rx_less_t_s):
                    self._rx_less_t_s = (
                        round((claim.sent_less_t_s + t_s + _TYPICAL_FLIGHT_S) / EPOCH_S) * EPOCH_S - t_s
                    )
                    self._clock_bias_s = 0.0
        return self._time_jump(jumps_ms, t_s) if jumps_ms else None

    def _time_jump(self, fresh_ms: dict[int, float], t_s: float) -> Event | None:
        """One jump shows in each channel's next header, and those need not all come in the same second."""
        if t_s - self._jump_seen_s > _CLAIM_LIFE_S or fresh_ms.keys() & self._jumps_ms.keys():
            self._jumps_ms, self._jump_seen_s = {}, t_s
        was_reported = len(self._jumps_ms) >= 2
        jumps_ms = self._jumps_ms = self._jumps_ms | fresh_ms
        if was_reported or len(jumps_ms) < 2:
            return None
        jump_s = float(np.median(list(jumps_ms.values()))) / 1000
        self._rx_less_t_s += jump_s
        cause = "lost samples" if jump_s > 0 else "repeated samples"
        evidence = f"{cause}, or a false time: GPS time jumped by {jump_s:+.3f} s"
        return Event(t_s=t_s, kind=EventKind.RECEIVER, prns=tuple(sorted(jumps_ms)), evidence=evidence)

    def _take_subframe(self, slot: int, payload: int) -> None:
        number = int(lnav.SUBFRAME_ID.read(payload))
        if number == 4 and lnav.PAGE_ID.read(payload) == lnav.IONOSPHERE_PAGE_ID:
            self._ionosphere = lnav.read_ionosphere(payload)
        if number not in lnav.EPHEMERIS_FIELDS:
            return
        if number == 1:
            week = int(lnav.EPHEMERIS_FIELDS[1]["week"].read(payload))
            self._week_and_tow = week, lnav.NEXT_SUBFRAME_COUNT.read(payload) * lnav.SUBFRAME_S
        subframes = self._subframes[slot]
        subframes[number] = payload
        if len(subframes) == 3:
            ephemeris = lnav.read_ephemeris(slot + 1, [subframes[n] for n in (1, 2, 3)])
            if ephemeris is not None and ephemeris["sqrt_a"] > 2530:  # above the ground (table 20-III)
                self._ephemerides[slot] = ephemeris
                subframes.clear()


def _record_fix(fix: Fix, row: Record) -> None:
    row["lat_deg"], row["lon_deg"], row["height_m"] = (
        fix.position.lat_deg,
        fix.position.lon_deg,
        fix.position.height_m,
    )
    row["east_mps"], row["north_mps"], row["up_mps"] = fix.velocity_enu_mps
    row["clock_bias_m"], row["clock_drift_mps"], row["pdop"] = fix.clock_bias_m, fix.clock_drift_mps, fix.pdop
    row["range_residual_rms_m"] = math.sqrt(fix.residuals_m @ fix.residuals_m / len(fix.residuals_m))
