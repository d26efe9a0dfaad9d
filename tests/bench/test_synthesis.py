import numpy as np
import pytest
from numpy.testing import assert_allclose

from gnsswatch.bench.noise import fill_noise
from gnsswatch.bench.synthesis import Waveforms, add_signals, filtered_code, signal_room


@pytest.mark.parametrize("seed", range(4))
def test_signals_equal_their_definition_across_bits_and_in_a_last_part_of_a_block(seed):
    rng = np.random.default_rng(seed)
    rate_hz, prns = rng.uniform(2e6, 6e6), rng.integers(1, 33, 3)
    count, waveforms = round(rate_hz * 0.02), Waveforms(rate_hz, 2e6)
    waveforms.prepare(prns)
    periods = rng.uniform(0, 20, (3, 1)) + np.array([0, count / waveforms.period_samples])
    cycles, amplitude = rng.uniform(-100, 100, (3, 2)), rng.uniform(1, 1.1, (3, 2))
    bits = np.tile(np.array([1, -1, 1, -1], np.int8), (3, 1))
    room = np.zeros((2, count + 100), np.float32)
    described = prns, periods, cycles, amplitude, bits
    add_signals(waveforms.tables, waveforms.period_samples, *described, 0, signal_room(3), *room[:, :count])

    def along(knots):
        return np.linspace(*knots, count, endpoint=False)

    expected = sum(
        filtered_code(prn, 2e6)(along(its_periods) * 1023)
        * its_bits[(along(its_periods) // 20).astype(int)]
        * along(its_amplitude)
        * np.exp(2j * np.pi * along(its_cycles))
        for prn, its_periods, its_cycles, its_amplitude, its_bits in zip(*described, strict=True)
    )
    assert_allclose(room[0, :count] + 1j * room[1, :count], expected, atol=0.06)
    assert not room[:, count:].any()


def test_noise_depends_on_the_samples_number_and_not_on_the_pieces():
    whole, pieces = np.empty((2, 2, 10_000), np.float32)
    fill_noise(np.uint64(7), 0, 2.0, *whole)
    for first, end in ((0, 1), (1, 4099), (4099, 10_000)):
        fill_noise(np.uint64(7), first, 2.0, *pieces[:, first:end])
    assert_allclose(pieces, whole, atol=1e-5)
    assert_allclose(np.cov(whole), 4 * np.eye(2), atol=0.2)
