"""From the channels' data bits to GPS time, ephemerides and a fix."""

import math
from collections import defaultdict
from dataclasses import astuple, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from gnsswatch.capture.site import Site
from gnsswatch.core import lnav
from gnsswatch.core.arrays import Flags, Record, Records
from gnsswatch.core.atmosphere import NIGHT_IONOSPHERE
from gnsswatch.core.constants import LIGHT_SPEED_MPS, PRN_COUNT, WEEK_S
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import BROADCAST_WEEKS, GpsTime, full_week, gps_calendar, gps_seconds, wrap_week_s
from gnsswatch.core.navigation import MIN_SATELLITES, Fix, NavigationReport, SatelliteTime, is_an_orbit
from gnsswatch.core.orbits import EPHEMERIS, MAX_EPHEMERIS_AGE_S
from gnsswatch.core.records import Event
from gnsswatch.receiver.decoder import BitStream
from gnsswatch.receiver.position import solve_fix
from gnsswatch.receiver.timekeeping import Timekeeper

if TYPE_CHECKING:
    from gnsswatch.capture.rinex import NavigationFile

_RESELECT_S = 60.0
# Ranges that disagree by this much are of two skies or two times, and their fix is nowhere.
_CONTRADICTED_SCATTER_M = 1000.0


class _TrustedOrbits:
    """A navigation file's ephemerides, which serve until a satellite's own has been read."""

    def __init__(self, nav: "NavigationFile", date: datetime | None, recorded: datetime | None) -> None:
        self._nav, self._has_date = nav, date is not None
        hints_s = [gps_seconds(hint) for hint in (date, recorded) if hint]
        self._likely_s = next((s for s in hints_s if date or nav.covers(s, s)), sum(nav.span_s) / 2)
        self._selected_at_s = -math.inf
        self._by_prn = np.zeros(PRN_COUNT, EPHEMERIS)

    def by_prn(self, now: GpsTime) -> tuple[Records, bool]:
        """The ephemerides by PRN - 1, and whether the week is only a guess."""
        if now.week_mod_1024 is None:
            gps_s = _near(self._likely_s, now.tow_s)
        else:
            gps_s = self._nav.in_era(now.week_mod_1024 * WEEK_S + now.tow_s)
        if abs(gps_s - self._selected_at_s) > _RESELECT_S:
            self._selected_at_s, self._by_prn = gps_s, np.zeros(PRN_COUNT, EPHEMERIS)
            if self._nav.covers(gps_s, gps_s):
                current = self._nav.current(gps_s)
                self._by_prn[current["prn"].astype(np.int64) - 1] = current
        return self._by_prn, now.week_mod_1024 is None and not self._has_date


class Navigator:
    def __init__(self, channels: Records, site: Site, recorded: datetime | None) -> None:
        """`recorded` is the recording's own date. It is only a hint of the era and the week."""
        self.time = Timekeeper(channels)
        self._channels = channels
        self._date = site.date or recorded or (gps_calendar(site.nav.span_s[0]) if site.nav else None)
        self._trusted = _TrustedOrbits(site.nav, site.date, recorded) if site.nav else None
        self._streams: dict[int, BitStream] = {}
        self._subframes: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._ephemerides = np.zeros(PRN_COUNT, EPHEMERIS)
        self._just_read: list[Records] = []
        self._ionosphere = site.nav.ionosphere if site.nav else NIGHT_IONOSPHERE
        self._position: Position | None = None
        self._week_and_tow: tuple[int, float] | None = None
        self._weeks_read: dict[int, tuple[int, float]] = {}
        """By slot: the lock that last brought a week number, and the seconds into the era at which it did."""

    @property
    def ephemerides(self) -> Records:
        """As last read, by PRN - 1."""
        return self._ephemerides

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

    def report(self, t_s: float) -> NavigationReport:
        """What has been decoded, without a fix. Call it once a second, after `decode`."""
        lock_ids, times = self._channels["lock_id"].tolist(), []
        for slot, tow_s, header_s in self.time.readings(t_s):
            lock_id, read_at_s = self._weeks_read.get(slot, (0, math.nan))
            era_s = _near(read_at_s, tow_s) if lock_id == lock_ids[slot] else math.nan
            times.append(SatelliteTime(slot + 1, tow_s, era_s, header_s))
        ephemerides, self._just_read = tuple(self._just_read), []
        return NavigationReport(t_s=t_s, times=tuple(times), ephemerides=ephemerides)

    def solve(self, report: NavigationReport, rows: Records, band_row: Record) -> NavigationReport:
        """Add a fix from one epoch's observations. Writes to its band row, and to the channels."""
        self._channels["range_residual_m"] = np.nan
        ephemerides = self._ephemerides[rows["PRN"] - 1]
        usable, is_a_guess = _serves(ephemerides, rows), False
        if self._trusted and not usable.all() and (now := self.gps_time(report.t_s)):
            trusted, is_a_guess = self._trusted.by_prn(now)
            ephemerides[~usable] = trusted[rows["PRN"][~usable] - 1]
            usable = _serves(ephemerides, rows)
        usable &= (ephemerides["health"] == 0) & rows["locked"] & rows["bit_synced"] & np.isfinite(rows["PD"])
        if np.count_nonzero(usable) < MIN_SATELLITES:
            return report
        ranges, fix = solve_fix(rows[usable], ephemerides[usable], self._ionosphere, self._position)
        if is_a_guess and not (fix and fix.is_sound):  # the file may be of another week
            return report
        self._position = fix.position if fix else None
        if fix:
            slots = ranges.prns - 1
            self._channels["azimuth_deg"][slots] = np.degrees(fix.azimuth_rad)
            self._channels["elevation_deg"][slots] = np.degrees(fix.elevation_rad)
            self._channels["range_residual_m"][slots] = fix.residuals_m
            self.time.clock_bias_s = fix.clock_bias_m / LIGHT_SPEED_MPS
            if not _CONTRADICTED_SCATTER_M < fix.scatter_m < math.inf:
                _record_fix(fix, band_row)
        return replace(report, ranges=ranges, fix=fix)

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
            self._weeks_read[slot] = self._streams[slot].lock_id, week * WEEK_S + self._week_and_tow[1]
        subframes = self._subframes[slot]
        subframes[number] = payload
        if len(subframes) == 3:
            ephemeris = lnav.read_ephemeris(slot + 1, [subframes[n] for n in (1, 2, 3)])
            if ephemeris is not None and is_an_orbit(ephemeris):
                self._just_read.append(ephemeris)
                self._ephemerides[slot] = ephemeris
                subframes.clear()


def _near(known_s: float, tow_s: float) -> float:
    """The moment with this time of week that lies nearest to a known one."""
    return known_s + wrap_week_s(tow_s - known_s)


def _serves(ephemerides: Records, rows: Records) -> Flags:
    is_fresh = np.abs(wrap_week_s(rows["TOW"] - ephemerides["toe_s"])) <= MAX_EPHEMERIS_AGE_S
    return np.asarray(is_fresh & (ephemerides["prn"] == rows["PRN"]))


def _record_fix(fix: Fix, row: Record) -> None:
    row["lat_deg"], row["lon_deg"], row["height_m"] = astuple(fix.position)
    row["east_mps"], row["north_mps"], row["up_mps"] = fix.position.enu_axes() @ fix.velocity_mps
    row["clock_bias_m"], row["clock_drift_mps"], row["pdop"] = fix.clock_bias_m, fix.clock_drift_mps, fix.pdop
    row["range_residual_rms_m"] = math.sqrt(fix.residuals_m @ fix.residuals_m / len(fix.residuals_m))
