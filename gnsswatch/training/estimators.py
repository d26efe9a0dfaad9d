"""The off-the-shelf classifiers that the papers compare with, at their libraries' defaults."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.training.swarm import objective

MAX_SVM_ROWS = 20_000
"""A kernel machine's cost grows faster than the square of its rows, so it is fitted to a sample."""
DEFAULT_ROUNDS = 100


def _unfitted(name: str, seed: int, rows: int) -> Any:
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

    return {
        "decision-tree": tree.DecisionTreeClassifier(random_state=seed),
        "gbdt": ensemble.GradientBoostingClassifier(random_state=seed),
        # A search tree is slower than this from about a dozen features up, and skops does not trust one.
        "knn": neighbors.KNeighborsClassifier(min(5, rows), algorithm="brute"),
        "logistic-regression": linear_model.LogisticRegression(max_iter=1000),
        "mlp": neural_network.MLPClassifier(random_state=seed),
        "naive-bayes": naive_bayes.GaussianNB(),
        "random-forest": ensemble.RandomForestClassifier(random_state=seed, n_jobs=-1),
        "svm-linear": svm.LinearSVC(random_state=seed),
        "svm-rbf": svm.SVC(random_state=seed),
    }[name]


def fit_estimator(name: str, features: NDArray[np.floating], labels: Integers, seed: int = 0) -> Any:
    """A scikit-learn classifier, for features that are standardised and all known."""
    from sklearn.dummy import DummyClassifier
    from sklearn.exceptions import ConvergenceWarning

    if name == "svm-rbf":
        some = np.random.default_rng(seed).permutation(len(labels))[:MAX_SVM_ROWS]
        features, labels = features[some], labels[some]
    # A fold of a few recordings can be left with one class, which most estimators refuse.
    estimator = _unfitted(name, seed, len(labels)) if np.ptp(labels) else DummyClassifier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # scikit-learn's own handler would keep a half-fitted network, which a checkpoint would make final.
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            return estimator.fit(features, labels)
        except UserWarning:
            raise KeyboardInterrupt from None


def estimator_probabilities(estimator: Any, features: NDArray[np.floating], class_count: int) -> Floats32:
    """(row, class), with zeros for a class that it never saw. An SVM's are the softmax of its margins."""
    probabilities = np.zeros((len(features), class_count), np.float32)
    if hasattr(estimator, "predict_proba"):
        probabilities[:, estimator.classes_] = estimator.predict_proba(features)
    else:
        margins = estimator.decision_function(features)
        probabilities[:, estimator.classes_] = softmax(
            margins if margins.ndim == 2 else np.stack([np.zeros_like(margins), margins], axis=1)
        )
    return probabilities


def softmax(margins: NDArray[np.floating]) -> Floats32:
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)


def fit_booster(
    features: NDArray[np.floating],
    labels: Integers,
    class_count: int,
    seed: int = 0,
    parameters: Mapping[str, Any] | None = None,
    rounds: int = DEFAULT_ROUNDS,
) -> bytes:
    """XGBoost's JSON, for `compile_trees`. Without `parameters`, it is a default `XGBClassifier`."""
    import xgboost

    given = objective(class_count) | {"seed": seed} | dict(parameters or {})
    table = xgboost.QuantileDMatrix(features, labels, max_bin=given.get("max_bin"))
    return bytes(xgboost.train(given, table, rounds).save_raw("json"))
