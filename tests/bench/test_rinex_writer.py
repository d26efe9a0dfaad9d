import warnings
from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import outside_data

from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.rinex_writer import rinex_text
from gnsswatch.capture.rinex import read_navigation
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.core.orbits import satellite_state

PRNS = [2, 9, 30]


def written(tmp_path, broadcast, gps_s):
    (tmp_path / "sky.24n").write_text(rinex_text(broadcast, PRNS, gps_s, gps_s + 60))
    return tmp_path / "sky.24n"


@pytest.mark.parametrize(
    ("nav", "start"), [(None, datetime(2031, 3, 1, 23, 30)), ("brdc0010.22n", datetime(2022, 1, 1, 10, 20))]
)
def test_our_reader_finds_the_same_orbits_and_clocks(tmp_path, nav, start):
    broadcast, gps_s = Broadcast(nav and str(outside_data(f"nav/{nav}"))), gps_seconds(start)
    navigation = read_navigation(written(tmp_path, broadcast, gps_s))
    assert navigation.ephemerides["prn"].tolist() == PRNS * 2
    tow_s, ours = np.array(gps_s % 604_800), broadcast.ephemerides(gps_s)[np.array(PRNS) - 1]
    (place_m, clock_s), expected = (
        satellite_state(navigation.current(gps_s), tow_s),
        satellite_state(ours, tow_s),
    )
    assert_allclose(place_m, expected[0], atol=1e-3, rtol=0)
    assert_allclose(clock_s, expected[1], atol=1e-14, rtol=0)
    assert_allclose(navigation.ionosphere.alpha, broadcast.ionosphere.alpha, rtol=1e-4)


def test_georinex_reads_it_across_the_end_of_a_week(tmp_path):
    broadcast, gps_s = Broadcast(None), gps_seconds(datetime(2024, 9, 7, 23, 30))
    with warnings.catch_warnings(action="ignore"):
        import georinex

        theirs = georinex.load(written(tmp_path, broadcast, gps_s))
    assert theirs.sv.values.tolist() == ["G02", "G09", "G30"]
    assert theirs.GPSWeek.values[:, 0].tolist() == [2330, 2331]
    last, ours = theirs.sel(time="2024-09-08T00:00"), broadcast.ephemerides(gps_s)[np.array(PRNS) - 1]
    for their_name, name in {"M0": "m0_rad", "Omega0": "node_rad", "TGD": "tgd_s", "IODC": "iodc"}.items():
        assert_allclose(last[their_name], ours[name], rtol=1e-11)
    assert_allclose(theirs.attrs["ionospheric_corr_GPS"][4:], broadcast.ionosphere.beta, rtol=1e-4)
