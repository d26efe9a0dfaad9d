import numpy as np
import pytest
import xgboost

from gnsswatch import InputError
from gnsswatch.training.fold_fits import Folds
from gnsswatch.training.splits import grouped_folds
from gnsswatch.training.swarm import PAPER_BOUNDS, Range, _CrossValidation, minimise, tune_xgboost

BOWL = {"x": Range(-5, 5), "y": Range(0, 100), "n": Range(1, 9, is_whole=True)}
SMALL = {
    "particles": 4,
    "iterations": 2,
    "folds": 3,
    "fixed": {"nthread": 1},
    "bounds": PAPER_BOUNDS | {"n_estimators": Range(8, 15, is_whole=True), "learning_rate": Range(0.3, 0.5)},
}


def bowl(position):
    return [(position["x"] - 1) ** 2 + (position["y"] / 10 - 7) ** 2 + (position["n"] - 4) ** 2]


def test_the_swarm_finds_the_bottom_of_a_bowl_and_stays_within_its_ranges():
    seen = []
    search = minimise(bowl, BOWL, iterations=40, patience=40, on_trial=seen.append)
    assert search.position == pytest.approx({"x": 1, "y": 70, "n": 4}, abs=0.2)
    assert search.fitness == bowl(search.position)[0] == min(trial.fitness for trial in seen)
    assert tuple(seen) == search.history
    assert all(-5 <= trial.position["x"] <= 5 and trial.position["n"] in range(1, 10) for trial in seen)


def test_a_seed_fixes_the_search():
    assert minimise(bowl, BOWL, seed=1) == minimise(bowl, BOWL, seed=1) != minimise(bowl, BOWL, seed=2)


def test_a_search_that_gains_nothing_stops_early():
    assert minimise(lambda position: [1.0], BOWL, patience=3).history[-1].iteration == 4


def test_racing_spares_folds_that_agree_and_changes_nothing():
    def search(race):
        parts = []

        def folds(position):
            for _ in range(5):
                parts.append(bowl(position)[0])
                yield parts[-1]

        return minimise(folds, BOWL, race=race).position, len(parts)

    (raced, raced_parts), (plain, plain_parts) = search(True), search(False)
    assert raced == plain
    assert raced_parts < 0.8 * plain_parts


def test_folds_keep_groups_whole_and_share_out_the_classes():
    groups = np.repeat(np.arange(15), 4)
    labels = groups % 3 * np.tile([0, 0, 1, 1], 15)
    folds = grouped_folds(labels, groups.astype(str), 5, seed=0)
    assert (np.ptp(folds.reshape(15, 4), axis=1) == 0).all()
    assert all(set(labels[folds == fold]) == {0, 1, 2} for fold in range(5))
    with pytest.raises(InputError, match="15 groups cannot make 16 folds"):
        grouped_folds(labels, groups, 16, seed=0)


def test_a_feature_that_only_names_the_scenario_earns_nothing():
    groups = np.repeat(np.arange(30), 40)
    features, labels = groups[:, None].astype(float), groups % 2
    bounds = SMALL["bounds"] | {"max_depth": Range(30, 30, is_whole=True), "gamma": Range(0, 0)}
    by_row = tune_xgboost(features, labels, np.arange(len(labels)), **SMALL | {"bounds": bounds})
    by_scenario = tune_xgboost(features, labels, groups, **SMALL | {"bounds": bounds})
    assert by_row.fitness < 0.05 < 0.4 < by_scenario.fitness


def test_weights_count_and_the_result_trains_a_model():
    features = np.random.default_rng(0).normal(size=(1500, 2))
    groups, is_noise = np.arange(1500) // 50, np.arange(1500) % 3 == 0
    labels = np.where(is_noise, np.arange(1500) % 2, features[:, 0] > 0)
    assert tune_xgboost(features, labels, groups, **SMALL).fitness > 0.12
    tuning = tune_xgboost(features, labels, groups, np.where(is_noise, 0.01, 1.0), **SMALL)
    assert tuning.fitness < 0.04
    booster = xgboost.train(tuning.parameters, xgboost.DMatrix(features, labels), tuning.rounds)
    assert booster.inplace_predict(np.array([[-1.0, 0], [1.0, 0]])).round().tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_a_hurried_swarm_measures_its_best_in_full_and_little_else(seed):
    parts = []

    def folds(position):
        for fold in range(5):
            parts.append(bowl(position)[0] + fold)
            yield parts[-1]

    search = minimise(folds, BOWL, iterations=30, patience=30, hurry=True, seed=seed)
    assert len(parts) < 0.35 * 5 * len(search.history)
    assert search.fitness == pytest.approx(sum(folds(search.position)))
    assert search.position == pytest.approx({"x": 1, "y": 70, "n": 4}, abs=0.5)


@pytest.mark.parametrize("hurry", [False, True])
def test_the_search_does_not_depend_on_the_workers_and_one_alone_wastes_no_fit(hurry, monkeypatch):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(900, 4))
    rows = features, (features.sum(1) + rng.normal(size=900) > 0).astype(int), np.arange(900) // 30
    made, asked, make, ask = [], [], Folds.__call__, _CrossValidation._fit
    monkeypatch.setattr(Folds, "__call__", lambda self, fit: made.append(fit) or make(self, fit))
    monkeypatch.setattr(_CrossValidation, "_fit", lambda self, fit: asked.append(fit) or ask(self, fit))
    alone = tune_xgboost(*rows, **SMALL, hurry=hurry, workers=1)
    assert made == asked
    assert tune_xgboost(*rows, **SMALL, hurry=hurry, workers=5) == alone
    assert made != asked
