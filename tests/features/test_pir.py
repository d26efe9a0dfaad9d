import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from gnsswatch.core.records import OBSERVATION
from gnsswatch.features.pir import PirResiduals


def plain_residuals(one, window):
    """The paper's Table 2 and equations 1 to 3, over one lock."""
    one = one.astype(float)
    return pd.DataFrame(
        {
            "res_CP_PC": (one.CP - one.PC).abs(),
            "res_PIP_PQP": (one.PIP - one.PQP).abs(),
            "res_DO_PD": (one.DO - one.PD.diff() / one.RX.diff()).abs(),
            "res_EC_LC": (one.EC - one.LC).abs(),
            "res_CN0_jump": one.CN0.diff().abs(),
            "res_TOW": one.TOW.diff(),
            "res_TCD_jump": one.TCD.diff().abs(),
            "res_RX_var": one.RX.rolling(window + 1).apply(lambda values: values.var(ddof=1), raw=True),
            "res_CN0_slope": one.CN0.diff(window),
        }
    )


@pytest.mark.parametrize(("seed", "window"), [(0, 1), (1, 10), (2, 37)])
def test_equals_the_paper_when_fed_in_unequal_pieces(seed, window):
    rng = np.random.default_rng(seed)
    rows = np.zeros((600, 3), OBSERVATION)
    names = ["DO", "PD", "CP", "EC", "LC", "PC", "PIP", "PQP", "TCD", "CN0", "TOW", "RX"]
    for name in names:
        rows[name] = rng.normal(0, 100, rows.shape)
    rows["PRN"] = [4, 32, 1]
    rows["RX"] = 491_568 + np.cumsum(rng.uniform(0.01, 0.03, rows.shape), axis=0)
    rows["RX"][:50] = rows["RX"][300:305] = np.nan
    rows["lock_epochs"] = np.arange(600)[:, None] % [600, 250, 97]

    residuals = PirResiduals(window)
    streamed = np.concatenate(
        [residuals.update(piece) for piece in np.split(rows, np.sort(rng.integers(0, 600, 30)))]
    )
    for column in range(3):
        table = pd.DataFrame({name: rows[name][:, column] for name in names})
        locks = table.groupby(np.cumsum(rows["lock_epochs"][:, column] == 0))
        expected = pd.concat(plain_residuals(one, window) for _, one in locks)
        assert_frame_equal(pd.DataFrame(streamed[:, column]), expected, rtol=1e-6, atol=1e-10)
