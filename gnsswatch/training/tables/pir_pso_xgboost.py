"""The PIR paper's experiment: its method, its ablation (section 5.2) and its baselines (table 6)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.store.model_folder import SCALED_BOOSTER
from gnsswatch.store.page import Figure, Page
from gnsswatch.training.extras import how_to_install, missing_modules, require_extra
from gnsswatch.training.report import SPLIT_TITLES, bar_figure
from gnsswatch.training.splits import GROUPED
from gnsswatch.training.swarm import PAPER_BOUNDS, Range, Stopping, Trial, Tuning, objective, tune_xgboost
from gnsswatch.training.tables.lesson import XGBOOST, Lesson
from gnsswatch.training.tables.models import NETWORKS, Model
from gnsswatch.training.tables.settings import FeatureSet, Settings

PAPER_FEATURES = (*OBSERVABLE_NAMES, *PIR_NAMES)

_PAPER_ACCURACIES = {
    "PIR-PSO-XGBoost": 0.9526,
    "PSO-XGBoost": 0.9399,
    "PIR-XGBoost": 0.9135,
    "XGBoost": 0.8986,
    "Logistic regression": 0.7789,
    "KNN": 0.8540,
    "MLP": 0.9149,
    "CNN": 0.8646,
    "RNN": 0.8928,
    "LSTM": 0.8999,
}
_BASELINES = {name: name.lower().replace(" ", "-") for name in list(_PAPER_ACCURACIES)[4:]}
_STOPPING = Stopping(min_rounds=int(PAPER_BOUNDS["n_estimators"].low), min_gain=1e-3)
# Accuracy does not mind a model that is never sure, and an alarm needs one that is.
_FIELD_BOUNDS = PAPER_BOUNDS | {"learning_rate": Range(0.1, 0.3)}
_SHOWN_FEATURES = 25


def search(lesson: Lesson) -> Tuning:
    settings, checkpoints = lesson.settings, lesson.checkpoints.within("swarm")
    sample = lesson.sample(settings.search_rows)

    def tell(trial: Trial) -> None:
        if trial.particle == settings.particles - 1:
            best = f"best accuracy {1 - trial.best_fitness:.2%}"
            checkpoints.say(f"iteration {trial.iteration} of at most {settings.iterations}, {best}")

    checkpoints.say(f"{settings.particles} particles on {len(sample.labels):,} rows")
    return tune_xgboost(
        sample.scaled,
        sample.labels,
        sample.groups,
        particles=settings.particles,
        iterations=settings.iterations,
        folds=sample.fold_count,
        bounds=PAPER_BOUNDS if settings.features is FeatureSet.PAPER else _FIELD_BOUNDS,
        fixed=objective(len(CLASS_NAMES)),
        hurry=True,
        stopping=_STOPPING,
        seed=settings.seed,
        on_trial=tell,
        checkpoints=checkpoints,
        workers=settings.workers,
        scheduler=settings.scheduler,
    )


class PirPsoXgboost:
    test_share = 0.3
    settings_used: tuple[str, ...] = ("particles", "iterations", "search_rows")

    def __init__(self, settings: Settings) -> None:
        require_extra("train", "Training")
        self._settings, self._is_paper = settings, settings.features is FeatureSet.PAPER
        self.headline = "PIR-PSO-XGBoost" if self._is_paper else "Field-PSO-XGBoost"
        self.features: tuple[str, ...] = PAPER_FEATURES if self._is_paper else FIELD_NAMES
        self.paper_accuracies: Mapping[str, float] = _PAPER_ACCURACIES if self._is_paper else {}
        self._baselines = _BASELINES if settings.baselines else {}
        self.notes: tuple[str, ...] = ()
        if settings.baselines and "torch" in missing_modules("deep"):
            self._baselines = {name: one for name, one in _BASELINES.items() if one not in NETWORKS}
            self.notes = (f"MLP, CNN, RNN and LSTM need torch, and are left out. {how_to_install('deep')}",)
        self._tunings: dict[str, Tuning] = {}
        self._importances: dict[str, dict[str, float]] = {}

    def compare(self, lesson: Lesson, split: str) -> dict[str, Model]:
        lesson = lesson.sample(self._settings.train_rows)
        self._tunings[split] = search(lesson.within("tuned"))
        models = {self.headline: _tuned(lesson.within("tuned"), self._tunings[split])}
        self._importances[split] = models[self.headline].facts["importance"]
        plain = lesson.only(OBSERVABLE_NAMES) if self._is_paper else lesson
        if self._settings.baselines:
            if self._is_paper:
                ablated = plain.within("tuned-without-residuals")
                models["PSO-XGBoost"] = _tuned(ablated, search(ablated))
                models["PIR-XGBoost"] = lesson.within("untuned").fit(XGBOOST)
            models["XGBoost"] = plain.fit(XGBOOST)
        return models | {name: plain.fit(learner) for name, learner in self._baselines.items()}

    def refit(self, lesson: Lesson) -> Model:
        return _tuned(lesson.sample(self._settings.train_rows), self._tunings[GROUPED])

    def add_sections(self, page: Page) -> None:
        for split, importance in self._importances.items():
            figure = bar_figure(dict(list(importance.items())[:_SHOWN_FEATURES]), "share of the total gain")
            page.figure(f"Feature importance, {SPLIT_TITLES[split]}", self.headline, figure, half=True)
        for split, tuning in self._tunings.items():
            caption = "Validation accuracy on the folds of the training rows."
            page.figure(f"The swarm, {SPLIT_TITLES[split]}", caption, _swarm_figure(tuning), half=True)
        for split, tuning in self._tunings.items():
            values = {name: f"{value:.4g}" for name, value in chosen(tuning).items()}
            page.facts(f"What it chose, {SPLIT_TITLES[split]}", values, half=True)


def chosen(tuning: Tuning) -> dict[str, float]:
    """`n_estimators` is what early stopping left."""
    return {name: tuning.parameters.get(name, tuning.rounds) for name in PAPER_BOUNDS}


def _tuned(lesson: Lesson, tuning: Tuning) -> Model:
    import xgboost

    model = lesson.fit(XGBOOST, tuning)
    booster = xgboost.Booster(model_file=bytearray(model.files[SCALED_BOOSTER]))
    by_place = booster.get_score(importance_type="total_gain")
    gains = np.array([by_place.get(f"f{place}", 0.0) for place in range(len(lesson.names))])
    shares = gains / (gains.sum() or 1.0)
    facts = {
        "parameters": chosen(tuning),
        "validation_accuracy": 1 - tuning.fitness,
        "iterations": tuning.history[-1].iteration,
        "importance": {
            lesson.names[n]: round(float(shares[n]), 5) for n in np.argsort(-shares, kind="stable")
        },
    }
    return replace(model, facts=facts)


def _swarm_figure(tuning: Tuning) -> Figure:
    best = {"mode": "lines", "line": {"shape": "hv"}, "y": [1 - one.best_fitness for one in tuning.history]}
    axes = {
        "xaxis": {"title": {"text": "positions tried"}},
        "yaxis": {"tickformat": ".2%", "minallowed": 0, "maxallowed": 1},
    }
    return {"data": [best | {"x0": 1}], "layout": axes}
