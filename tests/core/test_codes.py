import numpy as np
import pytest
from numpy.testing import assert_allclose

from gnsswatch.core.codes import ca_bits, ca_chips, mean_chip

# IS-GPS-200, table 3-Ia.
FIRST_CHIPS_OCTAL = (
    "1440 1620 1710 1744 1133 1455 1131 1454 1626 1504 1642 1750 1764 1772 1775 1776 "
    "1156 1467 1633 1715 1746 1763 1063 1706 1743 1761 1770 1774 1127 1453 1625 1712"
)


@pytest.mark.parametrize(("prn", "octal"), list(enumerate(FIRST_CHIPS_OCTAL.split(), start=1)))
def test_codes_open_with_the_specified_chips(prn, octal):
    assert int("".join(map(str, ca_bits(prn)[:10])), 2) == int(octal, 8)


def test_cross_correlation_takes_the_three_values_of_a_gold_code():
    correlation = np.fft.ifft(np.fft.fft(ca_chips(7)) * np.fft.fft(ca_chips(29)).conj()).real
    assert set(np.rint(correlation)) == {-65, -1, 63}


def test_mean_chip_is_the_average_over_its_window():
    centres = np.random.default_rng(0).uniform(-5, 1030, 300)
    within = centres[:, None] + (np.arange(2000) - 999.5) / 2000 * 0.4
    assert_allclose(
        mean_chip(3, centres, 0.4), ca_chips(3)[np.floor(within).astype(int) % 1023].mean(axis=1), atol=2e-3
    )
