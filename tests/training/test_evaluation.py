import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from gnsswatch import InputError
from gnsswatch.detector.trees import compile_trees
from gnsswatch.store.model_folder import pack_arrays, pack_estimator, unpack_arrays, unpack_estimator
from gnsswatch.training.checkpoints import Checkpoints, experiment
from gnsswatch.training.estimators import estimator_probabilities, fit_booster, fit_estimator
from gnsswatch.training.evaluation import evaluate, score
from gnsswatch.training.report import summary_lines, write_results
from gnsswatch.training.splits import grouped_split, random_split

CLASSES = ("a", "b", "c")


@pytest.mark.parametrize("seed", range(5))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, chances = rng.integers(0, 3, 300), rng.dirichlet([1, 1, 1], 300)
    scores, given = score(labels, chances, CLASSES), chances.argmax(axis=1)
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, given))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(labels, given, average="macro"))
    assert scores.precision == pytest.approx(metrics.precision_score(labels, given, average="weighted"))
    assert scores.classes["b"].auc == pytest.approx(metrics.roc_auc_score(labels == 1, chances[:, 1]))
    assert scores.confusion[2][0] == np.sum((labels == 2) & (given == 0))


@pytest.mark.parametrize("seed", range(10))
def test_splits_share_out_every_class_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(12), rng.integers(20, 50, 12))
    labels = groups % 3 * (rng.random(len(groups)) < 0.7)
    random, grouped = random_split(labels, 0.3, seed), grouped_split(labels, groups, 0.3, seed, "groups")
    assert_allclose(np.bincount(labels[random.test]), 0.3 * np.bincount(labels), atol=0.51)
    assert not set(groups[grouped.train]) & set(groups[grouped.test])
    for split in (random, grouped):
        assert sorted([*split.train, *split.test]) == list(range(len(labels)))
        assert set(labels[split.train]) == set(labels[split.test]) == {0, 1, 2}


@pytest.mark.parametrize("leaks", [True, False])
def test_the_report_says_whether_the_random_split_leaks(tmp_path, leaks):
    groups = np.repeat(np.arange(60), 10)
    labels = groups % 3
    features = (groups if leaks else labels)[:, None].astype(float)

    def run(split, checkpoints):
        estimator = fit_estimator("knn", features[split.train], labels[split.train])
        return {"<KNN>": estimator_probabilities(estimator, features[split.test], 3)}

    splits = grouped_split(labels, groups, 0.3, 0, "other groups"), random_split(labels, 0.3, 0)
    about = {"paper_accuracies": {"<KNN>": 0.854}, "data": {"file": "<b>.csv"}, "settings": {}}
    found = evaluate(run, splits, labels, Checkpoints(), method="m", model="<KNN>", classes=CLASSES, **about)
    write_results(tmp_path, found)
    written, page = (
        json.loads((tmp_path / "metrics.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert written["random_split"]["accuracy"] > 0.95
    assert (written["grouped_split"]["macro_f1"] < 0.5) == written["leakage"]["is_shown"] == leaks
    assert ("The random split leaks" in page) == leaks
    assert ("Answering a every time would score 33.33%" in page) == leaks
    assert "&lt;b&gt;.csv" in page
    assert "<KNN>" not in page
    assert "85.40%" in list(summary_lines(found))[1]


@pytest.mark.parametrize(
    "name",
    ["decision-tree", "knn", "logistic-regression", "naive-bayes", "random-forest", "svm-linear", "svm-rbf"],
)
def test_an_estimator_learns_and_survives_skops_with_a_class_that_it_never_saw(name):
    features = np.random.default_rng(0).normal(size=(200, 2))
    labels = 2 * (features[:, 0] > 0)
    estimator = unpack_estimator(pack_estimator(fit_estimator(name, features, labels)), "model")
    chances = estimator_probabilities(estimator, np.array([[-1.5, 0], [1.5, 0]]), 3)
    assert chances.argmax(axis=1).tolist() == [0, 2]
    assert_allclose(chances[:, [0, 2]].sum(axis=1), 1, rtol=1e-6)


def test_the_default_booster_is_xgboosts_classifier():
    from xgboost import XGBClassifier

    features = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.digitize(features.sum(axis=1), [-0.5, 0.5])
    ours = compile_trees(fit_booster(features, labels, 3)).probabilities(features)
    assert_allclose(ours, XGBClassifier().fit(features, labels).predict_proba(features), atol=1e-5)


class Stranger:
    pass


def test_model_files_that_hold_objects_are_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", weights=np.array([Stranger()]))
    for content in ((tmp_path / "objects.npz").read_bytes(), b"", pack_arrays({"a": np.ones(99)})[:-30]):
        with pytest.raises(InputError, match="weights is not an archive of plain arrays"):
            unpack_arrays(content, "weights")
    with pytest.raises(InputError, match="Stranger"):
        unpack_estimator(pack_estimator(Stranger()), "model")


def test_an_experiment_resumes_only_itself_and_never_overwrites_results(tmp_path):
    def run(seed, data, make):
        with experiment(tmp_path, {"seed": seed}, [np.array(data)]) as checkpoints:
            files = checkpoints.within("step").files("fit", make)
            if make is first:
                raise KeyboardInterrupt
            (tmp_path / "result").write_bytes(files["a"])

    def first():
        return {"a": b"kept"}

    with pytest.raises(KeyboardInterrupt):
        run(1, [1], first)
    with pytest.raises(InputError, match="differs in: seed, data"):
        run(2, [2], dict)
    run(1, [1], dict)
    with pytest.raises(InputError, match="never overwritten"):
        run(1, [1], dict)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("result", b"kept")]
