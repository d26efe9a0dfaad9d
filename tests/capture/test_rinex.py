import gzip
import warnings
from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Watched, outside_data, scenario

from gnsswatch import InputError
from gnsswatch.capture.rinex import read_navigation
from gnsswatch.core.gpstime import gps_seconds
from gnsswatch.core.orbits import satellite_state

GEORINEX_NAMES = {
    "af0_s": "SVclockBias",
    "af1_s_s": "SVclockDrift",
    "iode": "IODE",
    "crs_m": "Crs",
    "delta_n_rad_s": "DeltaN",
    "m0_rad": "M0",
    "cuc_rad": "Cuc",
    "eccentricity": "Eccentricity",
    "cus_rad": "Cus",
    "sqrt_a": "sqrtA",
    "toe_s": "Toe",
    "cic_rad": "Cic",
    "node_rad": "Omega0",
    "cis_rad": "Cis",
    "inclination_rad": "Io",
    "crc_m": "Crc",
    "perigee_rad": "omega",
    "node_rate_rad_s": "OmegaDot",
    "inclination_rate_rad_s": "IDOT",
    "week": "GPSWeek",
    "health": "health",
    "tgd_s": "TGD",
    "iodc": "IODC",
}


@pytest.mark.parametrize(
    "name", ["brdc0010.22n", "HERT00GBR_R_20240920000_01D_GN.rnx.gz", "ESBC00DNK_R_20201770000_01D_MN.rnx.gz"]
)
def test_agrees_with_georinex(name):
    path = outside_data(f"nav/{name}")
    with warnings.catch_warnings(action="ignore"):
        import georinex

        theirs = georinex.load(path, use={"G"})
    table = theirs.to_dataframe().dropna(subset="Toe").reset_index()
    table = table.assign(prn=table.sv.str[1:3].astype(int)).sort_values(["prn", "GPSWeek", "Toe", "IODE"])
    navigation = read_navigation(path)
    ours = np.sort(navigation.ephemerides, order=["prn", "week", "toe_s", "iode"])
    assert len(ours) == len(table) > 100
    for our_name, their_name in GEORINEX_NAMES.items():
        assert_allclose(ours[our_name], table[their_name], rtol=1e-12, err_msg=our_name)
    assert_allclose(
        navigation.ionosphere.alpha + navigation.ionosphere.beta, theirs.attrs["ionospheric_corr_GPS"]
    )


def test_successive_real_ephemerides_agree_on_the_orbit():
    navigation, noon_s = (
        read_navigation(outside_data("nav/brdc0730.23n")),
        gps_seconds(datetime(2023, 3, 14, 12)),
    )
    early_m, late_m = (
        satellite_state(navigation.current(t_s), np.array(noon_s % 604_800 + 3600))[0]
        for t_s in (noon_s, noon_s + 7200)
    )
    assert 0 < np.median(np.linalg.norm(early_m - late_m, axis=1)) < 2


def test_a_simulation_from_rinex_3_fixes_across_a_change_of_ephemeris():
    nav = str(outside_data("nav/ESBC00DNK_R_20201770000_01D_MN.rnx.gz"))
    described = scenario(
        56, start="2020-06-25T12:59:28", site={"lat_deg": 55.5, "lon_deg": 8.4}, sky={"nav": nav}
    )
    watched = Watched(described)
    assert len(watched.fixes) == 36
    assert np.abs(watched.errors_enu_m(described.site.position)[:, :2]).max() < 6
    assert watched.events == []


def test_a_date_outside_the_file_names_its_span():
    with pytest.raises(InputError, match=r"covers 2022-01-01 00:00 to 2022-01-01 2.*not 2024-01-01"):
        read_navigation(outside_data("nav/brdc0010.22n")).current(gps_seconds(datetime(2024, 1, 1)))


def test_a_file_saved_again_on_windows_reads_the_same(tmp_path):
    original = outside_data("nav/brdc0010.22n")
    text = original.read_text().replace("D", "d").replace("\n", "\r\n\r\n")
    (tmp_path / "saved.22N.GZ").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert (
        read_navigation(tmp_path / "saved.22N.GZ").ephemerides == read_navigation(original).ephemerides
    ).all()


HEADER = f"{'2':>6}{'':14}{'NAVIGATION DATA':40}RINEX VERSION / TYPE\n{'':60}END OF HEADER\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "does not open as"),
        (HEADER.replace("NAVIGATION", "OBSERVATIO"), "does not open as"),
        (HEADER, "no GPS ephemeris"),
        (HEADER + " 1 22  1  1  0  0  0.0 0.1D-03\n", "line 3 is cut off"),
    ],
)
def test_bad_files_are_named(tmp_path, text, words):
    (tmp_path / "bad.n").write_text(text)
    with pytest.raises(InputError, match=words):
        read_navigation(tmp_path / "bad.n")
