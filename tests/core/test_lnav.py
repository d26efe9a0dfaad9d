import random

import pytest

from gnsswatch.bench.constellation import NominalConstellation
from gnsswatch.core import lnav

ALL_ONES = (1 << 302) - 1


def random_payload(seed):
    """With zeros where the encoder chooses the bits."""
    return random.Random(seed).getrandbits(240) & ~(3 << 192 | 3)


@pytest.mark.parametrize("seed", range(20))
def test_a_subframe_decodes_in_either_polarity(seed):
    payload = random_payload(seed)
    bits = lnav.encode_subframe(payload)
    assert bits & 3 == bits >> 240 & 3 == 0
    for received in (bits, bits ^ ALL_ONES):
        assert lnav.decode_words(received, 10) & ~(3 << 192 | 3) == payload


def test_parity_catches_every_single_error_and_sampled_triple_ones():
    bits, rng = lnav.encode_subframe(random_payload(1)), random.Random(2)
    for places in [[place] for place in range(300)] + [rng.sample(range(300), 3) for _ in range(500)]:
        assert lnav.decode_words(bits ^ sum(1 << place for place in places), 10) is None


def test_an_ephemeris_survives_to_within_the_rounding_of_its_fields():
    for ephemeris in NominalConstellation().current(1.4e9):
        decoded = lnav.read_ephemeris(1, lnav.ephemeris_payloads(ephemeris))
        for fields in lnav.EPHEMERIS_FIELDS.values():
            for name, field in fields.items():
                expected = ephemeris[name] % 1024 if name == "week" else ephemeris[name]
                assert abs(decoded[name] - expected) <= field.scale / 2


def test_subframes_of_different_issues_are_not_joined():
    old, new = (
        lnav.ephemeris_payloads(NominalConstellation().current(t_s)[0]) for t_s in (1.4e9, 1.4e9 + 7200)
    )
    assert lnav.read_ephemeris(1, [old[0], old[1], new[2]]) is None
