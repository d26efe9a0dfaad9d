import math

import msgspec
import numpy as np
import pytest
import sigmf
from support import scenario

from gnsswatch import Scenario, load_scenario
from gnsswatch.bench.random_scenarios import (
    ATTACK_FAMILIES,
    BENIGN_FAMILIES,
    FAMILIES,
    JAMMING_FAMILIES,
    SPOOFING_FAMILIES,
    random_scenario,
)
from gnsswatch.bench.scenario import Jammer, library_names
from gnsswatch.bench.sigmf_writer import write_sigmf
from gnsswatch.bench.sky import SkyModel
from gnsswatch.bench.truth import JammingCost, Truth, truth_of

EMPTY_SKY = {"sky": {"satellites": 0}, "front_end": {"format": "cf32_le"}}


@pytest.mark.parametrize("over_noise_db", [-5, 3, 10])
def test_noise_costs_what_it_adds_to_the_floor(over_noise_db):
    cost_db = JammingCost(scenario(1, **EMPTY_SKY)).cost_db(Jammer(over_noise_db=over_noise_db))
    assert cost_db == pytest.approx(10 * math.log10(1 + 10 ** (over_noise_db / 10)), abs=0.1)


def test_jamming_begins_where_the_ramp_costs_6_db():
    jammer = {"start_s": 5, "ramp_s": 10, "end_s": 40, "over_noise_db": 10}
    truth = truth_of(scenario(60, jammer=jammer, **EMPTY_SKY))
    assert (truth.interference_s, truth.end_s, truth.spoofing_s) == (5, 40, None)
    assert truth.jamming_s == pytest.approx(5 + 10 * math.sqrt((10**0.6 - 1) / 10), abs=0.1)


@pytest.mark.parametrize(("over_noise_db", "front_end"), [(3, {}), (20, {"agc": True}), (20, {"bits": 1})])
def test_weak_noise_or_noise_that_looks_like_blockage_is_no_jamming(over_noise_db, front_end):
    assert truth_of(scenario(9, jammer={"over_noise_db": over_noise_db}, front_end=front_end)) == Truth()


def test_onsets_are_times_in_the_samples():
    attack = {"start_s": 10, "ramp_s": 2, "push_after_s": 3, "push_mps": 1, "constant_amplitude": True}
    truth = truth_of(scenario(30, attack=attack, gaps=[{"at_s": 4, "samples": 1_024_000}]))
    assert truth == Truth(spoofing_s=9.5, spoofing_counts_from_s=14.5, is_push=True)


@pytest.mark.parametrize(("over_noise_db", "label"), [(12, "jamming"), (0, "interference")])
def test_only_what_costs_6_db_is_annotated_as_jamming(tmp_path, over_noise_db, label):
    path = write_sigmf(
        scenario(0.04, jammer={"start_s": 0.02, "over_noise_db": over_noise_db}), tmp_path / "x"
    )
    assert [note["core:label"] for note in sigmf.fromfile(path).get_annotations()] == [label]


@pytest.mark.parametrize("name", library_names())
def test_a_library_scenario_is_what_its_name_says(name):
    described = load_scenario(name)
    truth = truth_of(described)
    assert described.description
    assert (truth.jamming_s is not None) == ("jam" in name)
    assert (truth.spoofing_s is None) == (name in ("clean", "rough-drive") or name.endswith("jamming"))
    if name in ("simplistic", "intermediate", "sophisticated"):
        assert described.attack.signal_class.label == name


@pytest.mark.parametrize("family", FAMILIES)
def test_random_scenarios_are_valid_and_within_their_ranges(family):
    for seed in range(300_000, 300_006):
        drawn = random_scenario(family, seed)
        assert msgspec.convert(msgspec.to_builtins(drawn), Scenario) == drawn
        assert 2.048e6 <= drawn.front_end.sample_rate_hz <= 25e6
        assert 42 <= drawn.sky.strongest_cn0_dbhz <= (51 if family in ATTACK_FAMILIES else 54)
        truth, attack = truth_of(drawn), drawn.attack
        assert (truth == Truth()) == (family in BENIGN_FAMILIES)
        assert (truth.spoofing_s is not None) == (family in SPOOFING_FAMILIES)
        assert (truth.jamming_s is not None) == (family in (*JAMMING_FAMILIES, "jam-then-spoof"))
        if not attack:
            continue
        least_db, most_db = {"drowning": (20, 50), "ds7": (0, 0)}.get(family, (0.4, 10))
        assert least_db <= attack.advantage_db <= most_db
        assert attack.ramp_s <= 10
        assert attack.push_mps == 0 or 1 <= abs(attack.push_mps) <= 20
        if family == "subset":
            in_view = SkyModel(drawn).signals(np.zeros(1)).prns.tolist()
            assert len(attack.prns) >= 3
            assert set(attack.prns) < set(in_view)
        if family in ("simplistic", "sophisticated"):
            assert attack.signal_class.label == family


def test_half_of_the_random_runs_are_narrow():
    rates_hz = [random_scenario("ds2", seed).front_end.sample_rate_hz for seed in range(300_000, 300_150)]
    assert np.mean(np.array(rates_hz) <= 2.6e6) == pytest.approx(0.5, abs=0.12)
