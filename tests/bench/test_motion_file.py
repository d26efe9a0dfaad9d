import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Watched, scenario, true_signals

from gnsswatch import InputError, load_scenario
from gnsswatch.bench.geometry import travelled_enu_m
from gnsswatch.bench.motion_file import read_track
from gnsswatch.bench.sky import SkyModel
from gnsswatch.core.geodesy import Position
from gnsswatch.core.records import SignalClass

SITE = {"lat_deg": -33.9, "lon_deg": -70.7, "height_m": 500}
DRIVE = scenario(4, site=SITE, motion={"speed_mps": 20, "turn_radius_m": 80}, sky={"satellites": 4})
T_S = np.arange(41) / 10
HOME = DRIVE.site.position
ECEF_M = HOME.ecef_m() + travelled_enu_m(DRIVE.motion, T_S) @ HOME.enu_axes()
PLACES = [Position.from_ecef(row) for row in ECEF_M]


def minutes(degrees, width, decimals):
    return f"{int(abs(degrees)):0{width}}{abs(degrees) % 1 * 60:0{decimals + 3}.{decimals}f}"


def gga(decimals):
    return "".join(
        f"$GNGGA,120000.00,{minutes(place.lat_deg, 2, decimals)},S,{minutes(place.lon_deg, 3, decimals)},W,"
        f"1,08,1.0,{place.height_m - 30:.3f},M,30.0,M,,*00\n$GNRMC,120000.00,A*00\n"
        for place in PLACES
    )


ECEF = "".join(f"{n},{x:.3f}, {y:.3f}, {z:.3f}\n" for n, (x, y, z) in enumerate(ECEF_M))
DEGREES = "".join(f"0,{place.lat_deg:.9f},{place.lon_deg:.9f},{place.height_m:.3f}\n" for place in PLACES)
FORMS = {
    "ecef": ECEF,
    "degrees": DEGREES,
    "gga": gga(7),
    "gga in lower case": gga(7).lower(),
    "semicolons": ECEF.replace(",", ";"),
    "tabs": DEGREES.replace(",", "\t"),
    "from a spreadsheet": "\ufeffMy drive\n\nTime,LAT,Lon,Height\n" + DEGREES.replace("\n", "\r\n,,,\r\n"),
}


def written(tmp_path, text):
    (tmp_path / "drive.csv").write_text(text)
    return str(tmp_path / "drive.csv")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_drive(tmp_path, form):
    track, t_s = read_track(written(tmp_path, FORMS[form])), np.linspace(0, 4, 173)
    assert_allclose(HOME.offset_enu_m(track.start), 0, atol=0.002)
    assert_allclose(track.travelled_enu_m(t_s), travelled_enu_m(DRIVE.motion, t_s), atol=0.07)


def test_a_receiver_holds_lock_along_a_coarsely_rounded_file(tmp_path):
    described = scenario(4, motion={"file": written(tmp_path, gga(4))}, sky={"satellites": 4})
    watched = Watched(described)
    assert watched.locks().tolist() == [1] * 4
    assert (watched.rows[watched.rows.t_s > 1].groupby("PRN").phase_lock.mean() > 0.9).all()
    for prn, (doppler_hz, _) in true_signals(DRIVE, 3).items():
        near = watched.rows[(prn == watched.rows.PRN) & watched.rows.t_s.between(2.8, 3.2)]
        assert near.DO.mean() == pytest.approx(doppler_hz, abs=3)


def test_a_scenario_finds_the_file_beside_it_and_starts_at_its_first_row(tmp_path):
    written(tmp_path, ECEF)
    (tmp_path / "s.toml").write_text("duration_s = 5\n[motion]\nfile = 'drive.csv'")
    loaded = load_scenario(tmp_path / "s.toml")
    assert math.hypot(*HOME.offset_enu_m(loaded.site.position)) < 0.002
    with pytest.raises(InputError, match=r"41 rows last 4\.1 s"):
        SkyModel(loaded)
    for more, words in (("[site]\nlat_deg = 3", r"Drop \[site\]"), ("speed_mps = 3", "no room for a speed")):
        (tmp_path / "s.toml").write_text(f"[motion]\nfile = 'drive.csv'\n{more}")
        with pytest.raises(InputError, match=words):
            load_scenario(tmp_path / "s.toml")


def test_the_false_sky_follows_its_own_file(tmp_path):
    attack = {"motion_file": written(tmp_path, ECEF), "replaces_sky": True}
    spoofed = scenario(4, attack=attack, sky={"satellites": 4})
    false, driven = true_signals(spoofed, 2), true_signals(DRIVE, 2)
    assert list(false) == list(driven)
    assert_allclose([false[prn][0] for prn in false], [driven[prn][0] for prn in false], atol=0.2)
    assert spoofed.attack.signal_class is SignalClass.SIMPLISTIC
    assert scenario(4, attack=attack | {"aligned": True}).attack.signal_class is SignalClass.INTERMEDIATE


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "fewer than two positions"),
        ("0,48,2,40\n0.1,48,2", "line 2 has 3 columns"),
        ("0,48,2,40\n\n0.1,48,nan,40", "line 3 has 'nan'"),
        ("0;48,1;2,1;40\n0;48,1;2,1;40", "line 1 has '48,1'"),
        ("0,139.7,35.6,40\n0.1,139.7,35.6,40", "line 1 has a latitude of 139.7"),
        ("t,lon,lat,h\n0,2,48,40\n0.1,2,48,40", "line 1 has 'lon' as column 2"),
        ("0,48,2,40\n0.1,48,3,40", "line 2 lies 746.. m from"),
        ("0,4273,149,4716\n0.1,4273,149,4716", "line 1 is at a height of -6"),
        ("$GPGGA,0,,,,,0,00,,,M,,M,,*00", "line 1 has no fix"),
        ("$GPGGA,0,4852.4,N", "line 1 is cut off"),
        ("$GPGGA,0,4872.4,N,00217.5,E,1,05,1,0,M,0,M,,*00", "line 1 has 4872.4,N"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_track(written(tmp_path, text))
