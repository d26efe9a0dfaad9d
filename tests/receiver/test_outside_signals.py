"""Signals that our simulator did not make."""

import numpy as np
import pytest
from support import ArraySource, Watched, outside_data

from gnsswatch import RecordingOptions, open_recording
from gnsswatch.core.geodesy import Position
from gnsswatch.core.samples import Datatype, SampleFormat

PARIS = Position(48.858370, 2.294481, 60)
PARIS_PRNS = [2, 5, 7, 8, 9, 11, 13, 14, 15, 18, 20, 27, 28, 30]


def paris():
    options = RecordingOptions(format="ci1", rate_hz=2.6e6)
    return open_recording(outside_data("iq/gpssim_paris_2600ksps_1bit.bin"), options)


def test_fixes_on_gps_sdr_sim():
    watched = Watched(paris())
    assert watched.last.index.tolist() == PARIS_PRNS
    assert np.hypot(*watched.errors_enu_m(PARIS)[:, :2].T).max() < 10
    # 2022-01-01 09:59:54 is 554,394 s into the week.
    assert (watched.rows.RX - watched.rows.t_s).dropna().between(554_393.98, 554_394.02).all()


def test_gps_sdr_sim_with_noise_is_a_clean_sky():
    rng = np.random.default_rng(47)
    blocks = [
        (8 * block + 16.5 * rng.standard_normal(block.size, np.float32)).round().astype(np.int8)
        for block in paris().blocks()
    ]
    watched = Watched(
        ArraySource(np.concatenate(blocks), SampleFormat(datatype=Datatype.CI8, sample_rate_hz=2.6e6))
    )
    assert watched.last.CN0.max() == pytest.approx(47, abs=1)
    assert np.hypot(*watched.errors_enu_m(PARIS)[:, :2].T).max() < 10
    assert watched.events == []
    assert (watched.band.state[10:] == "authentic").all()


def test_holds_the_strongest_satellites_of_a_real_sky():
    options = RecordingOptions(format="ci8", rate_hz=4e6, invert=True)
    watched = Watched(open_recording(outside_data("iq/pocketsdr_L1_20211202_084700_4MHz_IQ.bin"), options))
    for prn, cn0_dbhz in {26: 47.8, 31: 47.7, 29: 43.9, 16: 42.9, 32: 40.0}.items():
        rows = watched.rows[prn == watched.rows.PRN]
        assert len(rows) == rows.locked.sum() == 25
        assert rows.CN0.median() == pytest.approx(cn0_dbhz, abs=2)
        assert rows.phase_lock.iloc[-1] > 0.9
        assert rows.PD.isna().all()
        assert rows[["DO", "CP", "EC", "PC", "LC", "TCD"]].notna().all().all()
    assert watched.events == []
    assert (watched.rows.p_authentic.dropna() > 0.5).all()
