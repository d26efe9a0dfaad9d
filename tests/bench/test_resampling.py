import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gnsswatch.bench.resampling import Ray, Tape

EPOCH_SAMPLES, EPOCHS = 3000, 5
TONES = np.array([-0.3, 0.02, 0.17])


def tones(samples, cycles_per_sample=TONES):
    return np.exp(2j * np.pi * np.multiply.outer(samples, cycles_per_sample)).sum(axis=-1)


def played(signal, rays, step, block_samples=10**6):
    raw = signal.astype(np.complex64).view(np.float32)
    blocks = (raw[n : n + 2 * block_samples] for n in range(0, raw.size, 2 * block_samples))
    tape, out = Tape(blocks, step, 1.0), np.zeros((EPOCHS, 2, EPOCH_SAMPLES), np.float32)
    for knot, (i, q) in enumerate(out):
        tape.play(rays, knot, i, q)
    return (out[:, 0] + 1j * out[:, 1]).ravel()


KNOTS, SAMPLES = np.arange(EPOCHS + 1.0) * EPOCH_SAMPLES, np.arange(EPOCHS * EPOCH_SAMPLES)
ONES = np.ones_like(KNOTS)


@pytest.mark.parametrize("step", [1.0, 1.00008, 0.9993, 0.52, 1.27, 4.9])
def test_rays_are_the_delayed_and_turned_signal(step):
    inside = TONES / max(step, 1)
    rays = [Ray(20.3 + step * KNOTS, 0.01 * KNOTS, ONES), Ray(7000.8 + step * KNOTS, 0.25 * ONES, ONES / 2)]
    expected = tones(20.3 + step * SAMPLES, inside) * np.exp(0.02j * np.pi * SAMPLES)
    expected += 0.5j * tones(7000.8 + step * SAMPLES, inside)
    signal = tones(np.arange(90_000), inside)
    assert np.std(played(signal, rays, step) - expected) < 0.03 * np.std(expected)
    assert_array_equal(played(signal, rays, step, block_samples=997), played(signal, rays, step))


def test_a_faster_tape_does_not_alias():
    assert abs(played(tones(np.arange(70_000), [0.3]), [Ray(50 + 4 * KNOTS, ONES, ONES)], 4)).max() < 0.02


def test_a_tape_is_silent_beyond_its_ends_and_keeps_its_place_while_unheard():
    signal = tones(np.arange(9000), [0.01])
    whole = played(signal, [Ray(KNOTS - 4000, 0 * ONES, ONES)], 1.0)
    assert not whole[:3990].any()
    assert not whole[13_010:].any()
    late = played(
        signal, [Ray(KNOTS - 4000, 0 * ONES, np.array([0, 0, 0, 1.0, 1, 1]))], 1.0, block_samples=700
    )
    assert_allclose(late[9000:12_000], signal[5000:8000], atol=0.02)
