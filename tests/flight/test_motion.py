from dataclasses import replace

import numpy as np
import pytest
from flight_support import SEED, at, calm, changed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from gnsswatch.bench.flight.attacks import DRIFT, Attack
from gnsswatch.bench.flight.simulator import simulate_flight
from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.log import PLACE_NAMES, FlightLog, Series, fixes_of, stacked
from gnsswatch.core.geodesy import Position
from gnsswatch.detector.flight.alarms import judge
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import Student
from gnsswatch.features.motion import local_track_m, metres_per_degree, steps_of
from gnsswatch.features.motion_imu import Inertial


def test_rotations_are_scipys():
    angles_rad, vectors = np.random.default_rng(0).uniform(-3, 3, (2, 50, 3))
    turns, known = rotations.from_euler(*angles_rad.T), Rotation.from_euler("xyz", angles_rad)
    assert_allclose(rotations.rotated(turns, vectors), known.apply(vectors), atol=1e-12)
    assert_allclose(np.cos(np.radians(rotations.tilt_deg(turns))), known.apply([0, 0, 1])[:, 2], atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_the_track_is_in_metres_north_east_and_down(seed):
    fixes = calm(seed).fixes
    first, *places = (Position(*place) for place in stacked(fixes, PLACE_NAMES))
    east_m, north_m, up_m = np.array([first.offset_enu_m(place) for place in places]).T
    assert_allclose(local_track_m(fixes)[1:], np.stack([north_m, east_m, -up_m], axis=1), atol=0.3)


@pytest.mark.parametrize("rate_hz", [1, 3, 10])
def test_on_an_exact_circle_the_imu_explains_every_step(rate_hz):
    """Facing east and banked, across the date line."""
    imu_s, fix_s = np.arange(0, 60, 0.005), np.arange(1, 59, 1 / rate_hz)

    def circle_m(t_s):
        return 20 * np.stack([np.cos(t_s / 2), np.sin(t_s / 2), 0 * t_s], axis=1)

    body = Rotation.from_euler("xyz", [20, 0, 90], degrees=True)
    north_deg, east_deg = (circle_m(fix_s)[:, :2] / metres_per_degree(np.array(50.0))).T
    place = {"lat_deg": 50 + north_deg, "lon_deg": (east_deg + 360) % 360 - 180, "height_m": 0 * fix_s}
    flight = FlightLog(
        name="circle",
        form="made",
        fixes=fixes_of({"t_s": fix_s + 0.13, **place}),
        force_mps2=Series(imu_s, body.inv().apply(-circle_m(imu_s) / 4 - [0, 0, 9.80665])),
        attitude=Series(imu_s[::10], np.tile(body.as_quat(scalar_first=True), (len(imu_s) // 10, 1))),
    )
    steps = steps_of(flight.fixes, Inertial(flight))
    assert steps["judged"][2 * rate_hz :].all()
    steps = steps[steps["judged"]]
    assert_allclose(np.linalg.norm(steps["seen_mps2"], axis=1), 5, rtol=0.03)
    assert_allclose(steps["inputs"][:, 3:], steps["seen_mps2"], atol=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_nothing_looks_ahead(seed):
    flight = simulate_flight(SEED + 5 * seed, 120)
    flight = Attack(DRIFT, 15).added_to(flight, at(flight, 50), seed)
    flight = changed(
        flight, at(flight, 45), satellites=lambda count: count - 6, noise=lambda level: 2 * level
    )
    whole = Evidence(flight, Student.read())
    for count in np.random.default_rng(seed).integers(5, len(flight.fixes), 3):
        part = Evidence(flight.between(0, flight.fixes["t_s"][count - 1] + 1e-9), Student.read())
        assert_allclose(part.departure.ratio, whole.departure.ratio[:count], atol=1e-4)
        assert_allclose(part.walk.distance_m, whole.walk.distance_m[:count], atol=1e-6)
        assert_array_equal(judge(part).states, judge(whole).states[:count])


def test_steps_name_no_place_and_no_time():
    flight = calm()
    later = {
        name: Series(series.t_s + 4096, series.values)
        for name, series in vars(flight).items()
        if isinstance(series, Series)
    }
    moves = {"t_s": lambda t_s: t_s + 4096, "lon_deg": lambda lon: lon - 77, "height_m": lambda m: m + 900}
    moved = replace(changed(flight, 0, **moves), **later)
    here, there = (steps_of(one.fixes, Inertial(one))["inputs"] for one in (flight, moved))
    assert_allclose(here, there, atol=1e-3)
