"""The scenarios that the shipped model and the baselines learn from."""

from collections.abc import Iterator

from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, FAMILIES, JAMMING_FAMILIES, random_scenario

# What is hard to tell apart gets more seeds.
_SEEDS_PER_ROUND = (
    dict.fromkeys(FAMILIES, 2)
    | dict.fromkeys(JAMMING_FAMILIES, 1)
    | dict.fromkeys(BENIGN_FAMILIES, 3)
    | {"multipath": 4, "blockage": 7, "vehicle": 6, "subset": 12, "ds7": 5, "ds1": 4, "from-start": 4}
)
_NARROW_HZ, _WIDE_HZ = 2.6e6, 5.5e6


def training_runs(rounds: int) -> Iterator[tuple[str, int]]:
    """Families and seeds. A high sample rate costs much and teaches little more, so most are left out."""
    for turn in range(rounds):
        for family, count in _SEEDS_PER_ROUND.items():
            for seed in range(turn * count, (turn + 1) * count):
                rate_hz = random_scenario(family, seed).front_end.sample_rate_hz
                if seed % (1 if rate_hz <= _NARROW_HZ else 3 if rate_hz <= _WIDE_HZ else 5) == 0:
                    yield family, seed
