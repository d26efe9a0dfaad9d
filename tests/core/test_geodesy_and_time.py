from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import GpsTime, full_week, gps_seconds, wrap_week_s


def test_the_axes_of_the_ellipsoid():
    assert_allclose(Position(0, 90, 10).ecef_m(), [0, 6_378_147, 0], atol=1e-6)
    assert_allclose(Position(-90, 0, 0).ecef_m(), [0, 0, -6_356_752.3142], atol=1e-3)


def test_coordinates_go_there_and_back():
    for lat_deg, lon_deg, height_m in np.random.default_rng(0).uniform(
        (-90, -180, -400), (90, 180, 1e5), (200, 3)
    ):
        place = Position(lat_deg, lon_deg, height_m)
        assert_allclose(place.offset_enu_m(Position.from_ecef(place.ecef_m())), 0, atol=1e-4)


def test_azimuth_runs_clockwise_from_north():
    azimuth_rad, elevation_rad = Position(0, 0, 0).look_angles_rad(
        np.array([[0, 0, 1.0], [1, 1, 0], [0, -1, 0]])
    )
    assert_allclose(np.degrees(azimuth_rad), [0, 90, 270])
    assert_allclose(np.degrees(elevation_rad), [0, 45, 0])


def test_the_second_rollover_was_on_7_april_2019():
    assert gps_seconds(datetime(2019, 4, 7)) == 2048 * 604_800


@pytest.mark.parametrize(("year", "week"), [(1993, 681), (2012, 1705), (2031, 2729)])
def test_a_date_settles_the_era(year, week):
    assert full_week(681, datetime(year, 6, 1)) == week


def test_times_wrap_at_the_end_of_the_week():
    assert wrap_week_s(1.0 - 604_799.0) == 2
    assert GpsTime(tow_s=0.5, week_mod_1024=0, week=2048).shifted(-1) == GpsTime(
        tow_s=604_799.5, week_mod_1024=1023, week=2047
    )
