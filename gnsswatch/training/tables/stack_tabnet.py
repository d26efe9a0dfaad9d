"""The Stack-TabNet paper's experiment: the stack, SHAP, the stack on eight features, and its baselines."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.store.model_folder import pack_estimator
from gnsswatch.store.page import Page
from gnsswatch.training.estimators import MAX_SVM_ROWS, fit_estimator
from gnsswatch.training.extras import require_extra
from gnsswatch.training.report import SPLIT_TITLES, bar_figure, correlation_figure
from gnsswatch.training.splits import GROUPED
from gnsswatch.training.tables.explanation import Explanation, explain_rows
from gnsswatch.training.tables.explanation_plots import add_plots
from gnsswatch.training.tables.lesson import XGBOOST, Lesson, undersample
from gnsswatch.training.tables.models import META_FILE, STACK, TABNET, Model, filled
from gnsswatch.training.tables.settings import FeatureSet, Settings

# From its sections 3.2.4 and 3.4.2.
_PAPER_ACCURACIES = {
    "Stack-TabNet-2": 0.9591,
    "Stack-TabNet-1": 0.9337,
    "TabNet": 0.9237,
    "Random forest": 0.8989,
    "XGBoost": 0.8863,
}
_BASES = {"XGBoost": XGBOOST, "Random forest": "random-forest", "TabNet": TABNET}
"""In the order of `STACK_BASES`."""
_BASELINES = {
    "Decision tree": "decision-tree",
    "Naive Bayes": "naive-bayes",
    "KNN": "knn",
    "Logistic regression": "logistic-regression",
    "SVM": "svm-rbf",
}
_KEPT_FEATURES = 8


class StackTabnet:
    headline = "Stack-TabNet-2"
    test_share = 0.25
    settings_used: tuple[str, ...] = ("shap_rows",)

    def __init__(self, settings: Settings) -> None:
        require_extra("deep", "--method stack-tabnet")
        self._settings, is_paper = settings, settings.features is FeatureSet.PAPER
        self.features: tuple[str, ...] = OBSERVABLE_NAMES if is_paper else FIELD_NAMES
        self.paper_accuracies: Mapping[str, float] = _PAPER_ACCURACIES if is_paper else {}
        self.notes: tuple[str, ...] = (
            "Only the training rows are undersampled. The paper's test rows are too, so set its accuracy "
            "beside the balanced one.",
        )
        self._explanations: dict[str, Explanation] = {}
        self._rows: dict[str, int] = {}
        self._correlations: Floats = np.empty((0, 0))

    def compare(self, lesson: Lesson, split: str) -> dict[str, Model]:
        if split == GROUPED:
            self._correlations = pd.DataFrame(lesson.features).corr().to_numpy()
        lesson = self._balanced(lesson)
        self._rows[split] = len(lesson.labels)
        first, bases = _stack(lesson.within("stack-1"))
        rows = lesson.features[np.random.default_rng(self._settings.seed).permutation(len(lesson.labels))]
        self._explanations[split] = explain_rows(
            first, rows[: self._settings.shap_rows], self._settings.seed, lesson.checkpoints
        )
        ranking = self._explanations[split].ranking()
        second, _ = _stack(lesson.only(self._kept(split)).within("stack-2"))
        models = {
            self.headline: second,
            "Stack-TabNet-1": replace(first, facts=first.facts | {"shap": ranking}),
        }
        models |= dict(reversed(bases.items()))
        if self._settings.baselines:
            models |= {name: lesson.fit(learner) for name, learner in _BASELINES.items()}
            if len(lesson.labels) > MAX_SVM_ROWS and split == GROUPED:
                self.notes += (f"The SVM is fitted to a sample of {MAX_SVM_ROWS:,} rows.",)
        return models

    def refit(self, lesson: Lesson) -> Model:
        return _stack(self._balanced(lesson).only(self._kept(GROUPED)))[0]

    def add_sections(self, page: Page) -> None:
        page.figure(
            "Correlation of the features",
            "Pearson's coefficients, on the grouped split's training rows before they are undersampled.",
            correlation_figure(self.features, self._correlations),
        )
        for split, explanation in self._explanations.items():
            page.figure(
                f"SHAP on the TabNet, {SPLIT_TITLES[split]}",
                f"It learnt from {self._rows[split]:,} rows. Kept: {', '.join(self._kept(split))}.",
                bar_figure(explanation.ranking(), "mean |SHAP| over the classes"),
                half=True,
            )
        add_plots(page, self._explanations[GROUPED])

    def _kept(self, split: str) -> list[str]:
        return list(self._explanations[split].ranking())[:_KEPT_FEATURES]

    def _balanced(self, lesson: Lesson) -> Lesson:
        counts = np.bincount(lesson.labels, minlength=len(CLASS_NAMES))
        each = min(
            counts[counts > 0].min(), (self._settings.train_rows or counts.sum()) // np.count_nonzero(counts)
        )
        return lesson.rows(undersample(lesson.labels, np.full(len(counts), each), self._settings.seed))


def _stack(lesson: Lesson) -> tuple[Model, dict[str, Model]]:
    """The stack, and its bases. The regression learns from probabilities for rows that a base never saw."""
    folds = lesson.folds()
    unseen = np.empty((len(folds), len(_BASES), len(CLASS_NAMES)), np.float32)
    for fold in range(lesson.fold_count):
        held = np.flatnonzero(folds == fold)
        others = lesson.rows(np.flatnonzero(folds != fold)).within(f"fold-{fold + 1}")
        for place, learner in enumerate(_BASES.values()):
            predict = functools.partial(_probabilities, others, learner, lesson, held)
            unseen[held, place] = others.checkpoints.array(f"{learner}-probabilities", predict)
    bases = {name: lesson.fit(learner) for name, learner in _BASES.items()}

    def meta() -> dict[str, bytes]:
        inputs = np.hstack([unseen.reshape(len(folds), -1), filled(lesson.scaled)])
        return {META_FILE: pack_estimator(fit_estimator("logistic-regression", inputs, lesson.labels))}

    files = {name: file for base in bases.values() for name, file in base.files.items()}
    files |= lesson.checkpoints.files("meta", meta)
    facts = {"features": lesson.names, "undersampled_rows": len(folds)}
    return Model(kind=STACK, features=lesson.names, files=files, facts=facts), bases


def _probabilities(others: Lesson, learner: str, lesson: Lesson, held: Integers) -> Floats32:
    return others.fit(learner).probabilities(lesson.features[held])
