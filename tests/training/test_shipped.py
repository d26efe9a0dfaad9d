import numpy as np

from gnsswatch import EventKind
from gnsswatch.detector.trees import compile_trees
from gnsswatch.training.shipped import TEST_SEEDS, TRAINING_SEEDS, Outcome, fit, labelled_rows, score


def test_a_model_fitted_to_some_scenarios_classes_another():
    tables = [labelled_rows(family, seed) for family in ("open sky", "meaconing") for seed in range(4)]
    trees = compile_trees(fit(*(np.concatenate(column) for column in zip(*tables, strict=True))))
    features, labels = labelled_rows("meaconing", 8)
    assert 0.05 < (labels == 1).mean() < 0.95
    assert (trees.margins(features).argmax(axis=1) == labels).mean() > 0.85


def test_training_and_test_seeds_are_apart():
    assert max(TRAINING_SEEDS) < min(TEST_SEEDS)


def test_an_early_or_wrong_alarm_is_no_catch():
    spoofing, jamming = EventKind.SPOOFING, EventKind.JAMMING
    alarms = ([(9.0, spoofing)], [(11.0, jamming)], [(11.0, jamming), (12.5, spoofing)], [])
    runs = [Outcome(family="subset", onset_s=10.0, alarms=list(some)) for some in alarms]
    runs.append(Outcome(family="open sky", onset_s=None, alarms=[(30.0, jamming)]))
    assert score(runs) == {
        "subset": {"runs": 4, "false_alarms": 1, "caught": 1, "median_delay_s": 2.5},
        "open sky": {"runs": 1, "false_alarms": 1},
    }
