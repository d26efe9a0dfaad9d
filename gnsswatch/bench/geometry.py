"""How long each satellite's signal takes to reach an antenna."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.motion_file import read_track
from gnsswatch.bench.scenario import Motion, Scenario
from gnsswatch.core.arrays import Floats, Integers, Records
from gnsswatch.core.atmosphere import troposphere_delay_m
from gnsswatch.core.constants import LIGHT_SPEED_MPS, PRN_COUNT, WEEK_S
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.core.orbits import path_length_m, satellite_state


class Paths(NamedTuple):
    """Shaped (satellite, time). The ranges hold the satellite's clock error and the atmosphere."""

    prns: Integers
    code_m: Floats
    carrier_m: Floats
    elevation_rad: Floats
    sight_enu: Floats


def travelled_enu_m(motion: Motion, t_s: Floats) -> Floats:
    """Shaped (time, 3)."""
    if motion.file:
        return read_track(motion.file).travelled_enu_m(t_s)
    ahead_m, right_m = motion.speed_mps * t_s, np.zeros_like(t_s)
    if radius_m := motion.turn_radius_m:
        arc_m = motion.speed_mps * np.maximum(t_s - motion.turn_at_s, 0)
        ahead_m += radius_m * np.sin(arc_m / radius_m) - arc_m
        right_m = radius_m * (1 - np.cos(arc_m / radius_m))
    sin, cos = math.sin(math.radians(motion.heading_deg)), math.cos(math.radians(motion.heading_deg))
    return np.stack(
        [ahead_m * sin + right_m * cos, ahead_m * cos - right_m * sin, np.zeros_like(t_s)], axis=-1
    )


class Viewpoint:
    """The sky from the scenario's antenna, or from a place and time offset from it.

    Ask for consecutive spans of time: ranges are kept continuous where the ephemeris changes.
    """

    def __init__(
        self,
        scenario: Scenario,
        broadcast: Broadcast,
        offset_enu_m: tuple[float, float, float] = (0.0, 0.0, 0.0),
        delay_s: float = 0.0,
    ) -> None:
        self._scenario = scenario
        self._broadcast = broadcast
        self.is_moving = bool(scenario.motion.speed_mps or scenario.motion.file)
        home = scenario.site.position
        if scenario.motion.file:
            track = read_track(scenario.motion.file)
            track.check_lasts(scenario.duration_s)
            home = track.start
        self.site = Position.from_ecef(home.ecef_m() + np.array(offset_enu_m) @ home.enu_axes())
        if offset_enu_m[2] == 0:  # a far place lies on the ground, not on the site's horizon
            self.site = Position(self.site.lat_deg, self.site.lon_deg, home.height_m)
        self.start_gps_s = round(gps_seconds(scenario.start) - delay_s)
        self.late_s = delay_s - (gps_seconds(scenario.start) - self.start_gps_s)
        """What is left of the delay once `start_gps_s` has taken its whole seconds."""
        self._ephemerides = broadcast.ephemerides(self.start_gps_s)
        self._carried_m = np.zeros(PRN_COUNT)

        at_start = self._trace(self._ephemerides[self._ephemerides["prn"] > 0], np.zeros(1))
        self.highest_at_start_rad = float(at_start.elevation_rad.max())
        self._allowed = np.full(PRN_COUNT, scenario.sky.satellites is None)
        highest_first = at_start.prns[np.argsort(-at_start.elevation_rad[:, 0])]
        self.highest_prn = int(highest_first[0])
        self._allowed[highest_first[: scenario.sky.satellites] - 1] = True

    def paths(self, t_s: Floats) -> Paths:
        """For the satellites above the mask at the first of these times, counted from the start."""
        ephemerides = self._broadcast.ephemerides(self.start_gps_s + t_s[0])
        if ephemerides is not self._ephemerides:
            both = (ephemerides["prn"] > 0) & (self._ephemerides["prn"] > 0)
            old, new = (self._trace(issue[both], t_s[:1]) for issue in (self._ephemerides, ephemerides))
            self._carried_m[both] += (old.code_m - new.code_m)[:, 0]
            self._ephemerides = ephemerides
        ephemerides = ephemerides[(ephemerides["prn"] > 0) & self._allowed]
        risen = self._trace(ephemerides, t_s[:1]).elevation_rad[:, 0] > math.radians(
            self._scenario.sky.mask_deg
        )
        paths = self._trace(ephemerides[risen], t_s)
        carried_m = self._carried_m[paths.prns - 1, None]
        return paths._replace(code_m=paths.code_m + carried_m, carrier_m=paths.carrier_m + carried_m)

    def path_of(self, prn: int, t_s: Floats) -> Paths:
        """For one satellite, whether it is above the mask or not."""
        return self._trace(self._ephemerides[prn - 1 : prn], t_s)

    def antenna_ecef_m(self, t_s: Floats) -> Floats:
        """Shaped (time, 3)."""
        return self.site.ecef_m() + travelled_enu_m(self._scenario.motion, t_s) @ self.site.enu_axes()

    def _trace(self, ephemerides: Records, t_s: Floats) -> Paths:
        site, axes, antenna_m = self.site, self.site.enu_axes(), self.antenna_ecef_m(t_s)
        tow_s = self.start_gps_s % WEEK_S - self.late_s + t_s
        path_m = np.full(1, 2.2e7)
        for _ in range(2):
            satellite_m, clock_s = satellite_state(ephemerides[:, None], tow_s - path_m / LIGHT_SPEED_MPS)
            path_m = path_length_m(satellite_m, antenna_m)
        sight = (satellite_m - antenna_m) / path_m[..., None]
        azimuth_rad, elevation_rad = site.look_angles_rad(sight)
        ionosphere_m = self._broadcast.ionosphere.delay_m(site, azimuth_rad, elevation_rad, tow_s)
        range_m = path_m - LIGHT_SPEED_MPS * clock_s + troposphere_delay_m(site.height_m, elevation_rad)
        prns = ephemerides["prn"].astype(np.int64)
        return Paths(prns, range_m + ionosphere_m, range_m - ionosphere_m, elevation_rad, sight @ axes.T)


def viewpoints(scenario: Scenario, broadcast: Broadcast) -> tuple[Viewpoint, Viewpoint]:
    """The true one and the spoofer's, which is the same object unless it claims another place or time."""
    true, attack = Viewpoint(scenario, broadcast), scenario.attack
    if not attack or not (attack.delay_us or any(attack.offset_enu_m) or attack.motion_file):
        return true, true
    if attack.motion_file:
        scenario = replace(scenario, motion=Motion(file=attack.motion_file))
    return true, Viewpoint(scenario, broadcast, attack.offset_enu_m, attack.delay_us * 1e-6)
