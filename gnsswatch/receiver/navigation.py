"""From the channels' data bits to GPS time, ephemerides and a fix."""

import math
from collections import defaultdict
from dataclasses import astuple
from datetime import datetime

import numpy as np

from gnsswatch.core import lnav
from gnsswatch.core.arrays import Record, Records
from gnsswatch.core.atmosphere import NIGHT_IONOSPHERE
from gnsswatch.core.constants import LIGHT_SPEED_MPS, PRN_COUNT, WEEK_S
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import BROADCAST_WEEKS, GpsTime, full_week, wrap_week_s
from gnsswatch.core.orbits import EPHEMERIS, MAX_EPHEMERIS_AGE_S
from gnsswatch.core.records import Event
from gnsswatch.receiver.decoder import BitStream
from gnsswatch.receiver.position import MIN_SATELLITES, Fix, solve_fix
from gnsswatch.receiver.timekeeping import Timekeeper


class Navigator:
    def __init__(self, channels: Records, date: datetime | None) -> None:
        self.time = Timekeeper(channels)
        self._channels = channels
        self._date = date
        self._streams: dict[int, BitStream] = {}
        self._subframes: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._ephemerides = np.zeros(PRN_COUNT, EPHEMERIS)
        self._ionosphere = NIGHT_IONOSPHERE
        self._position: Position | None = None
        self._week_and_tow: tuple[int, float] | None = None

    def gps_time(self, t_s: float) -> GpsTime | None:
        if math.isnan(tow_s := self.time.gps_tow_s(t_s)):
            return None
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
        event = self.time.settle(t_s)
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
            self.time.clock_bias_s = fix.clock_bias_m / LIGHT_SPEED_MPS
            _record_fix(fix, band_row)

    def _read_headers(self, slot: int, t_s: float) -> None:
        channel = self._channels[slot]
        lock_id = int(channel["lock_id"])
        if slot not in self._streams or self._streams[slot].lock_id != lock_id:
            self._streams[slot] = BitStream(lock_id)
        for header in self._streams[slot].read_headers(channel):
            self.time.hear(slot, header, t_s)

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
    row["lat_deg"], row["lon_deg"], row["height_m"] = astuple(fix.position)
    row["east_mps"], row["north_mps"], row["up_mps"] = fix.velocity_enu_mps
    row["clock_bias_m"], row["clock_drift_mps"], row["pdop"] = fix.clock_bias_m, fix.clock_drift_mps, fix.pdop
    row["range_residual_rms_m"] = math.sqrt(fix.residuals_m @ fix.residuals_m / len(fix.residuals_m))
