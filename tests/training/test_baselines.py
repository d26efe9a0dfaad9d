import dataclasses

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import Watched, scenario

from gnsswatch.bench.baseline_inputs import PAPER_NAMES, Inputs
from gnsswatch.bench.baselines import BASELINE_NAMES, Baselines, shipped_baselines
from gnsswatch.training.baselines import Material, material, tune

STEPS, SATELLITES, ONSET = 60, 6, 30


def made_up(seed, is_attack):
    """An attack raises the power, skews the peaks and raises C/N0, each far above the noise."""
    rng, steps = np.random.default_rng(seed), np.arange(STEPS).repeat(SATELLITES)
    is_on = is_attack & (np.arange(STEPS) >= ONSET)
    paper = rng.normal(size=(len(steps), len(PAPER_NAMES))).astype(np.float32)
    paper[:, PAPER_NAMES.index("CN0")] += 6 * is_on[steps]
    inputs = Inputs(
        t_s=np.arange(1, STEPS + 1) / 5,
        power_db=rng.normal(rng.uniform(0, 40), 0.02, STEPS) + is_on,
        steps=steps.astype(np.int32),
        prns=np.tile(np.arange(1, SATELLITES + 1, dtype=np.int32), STEPS),
        differences=(rng.normal(0, 0.3, (len(steps), 3)) + 4j * is_on[steps, None]).astype(np.complex64),
        paper=paper,
    )
    return Material(
        inputs=inputs, labels=is_on[steps] * 1, attack=slice(ONSET if is_attack else STEPS, STEPS)
    )


def test_tuned_baselines_catch_a_plain_attack_that_they_have_not_seen(tmp_path):
    tuned = tune([made_up(seed, seed % 2 == 0) for seed in range(16)], tmp_path)
    assert tuned.training["caught"] == dict.fromkeys(BASELINE_NAMES, 8)
    baselines = Baselines(tmp_path)
    attack, calm = (baselines.scores(made_up(99, is_attack).inputs) for is_attack in (True, False))
    for name in BASELINE_NAMES:
        assert np.median(calm[name]) < baselines.tuned.thresholds[name] < attack[name][ONSET:].max()
        assert_array_equal(attack[name][:ONSET], calm[name][:ONSET])


def test_material_is_what_the_tables_hold():
    described = scenario(3, attack={"start_s": 2.1, "advantage_db": 5, "delay_us": 0.3})
    watched = Watched(described)
    run, rows = material(described, watched.blocks), watched.rows
    assert run.attack == slice(10, 15)
    assert_array_equal(run.labels, run.inputs.steps >= 10)
    last = rows[rows.t_s.isin(run.inputs.t_s) & rows.locked]
    assert_array_equal(run.inputs.paper, last[list(PAPER_NAMES)].to_numpy(np.float32))

    step = rows[(last.PRN.iloc[0] == rows.PRN) & rows.t_s.between(1.01, 1.21)]
    early, prompt, late = (step[f"tap_{n}_i"] + 1j * step[f"tap_{n}_q"] for n in ("e050", "p", "l050"))
    expected = ((late - early) * np.exp(-1j * np.angle(prompt)) / np.sqrt(step.noise_floor)).mean()
    is_row = (run.inputs.steps == 5) & (run.inputs.prns == last.PRN.iloc[0])
    assert_allclose(run.inputs.differences[is_row, 1], [expected], rtol=1e-4)

    louder = dataclasses.replace(run.inputs, power_db=run.inputs.power_db + 30)
    assert_allclose(
        *(shipped_baselines().scores(one)["band power"] for one in (run.inputs, louder)), atol=1e-9
    )
