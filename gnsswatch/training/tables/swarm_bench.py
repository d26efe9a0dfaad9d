"""The swarm's search beside the plain way to run it, on the same rows, folds, seed and stopping rule."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.extras import require_extra
from gnsswatch.training.swarm import PAPER_BOUNDS, Position, Trial, minimise
from gnsswatch.training.tables.experiment import lesson_of
from gnsswatch.training.tables.material import read_material
from gnsswatch.training.tables.pir_pso_xgboost import PAPER_FEATURES, chosen, search
from gnsswatch.training.tables.settings import Settings


class Way(msgspec.Struct, frozen=True, kw_only=True):
    positions: int
    wall_s: float
    cpu_s: float
    accuracy: float
    """Of what it chose, by `cross_val_score` for both."""
    parameters: Position


class SwarmTimes(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = 1
    rows: int
    ours: Way
    plain: Way


def measure_swarm(path: Path, settings: Settings, say: Callable[[str], None]) -> SwarmTimes:
    """On the paper's stratified folds."""
    require_extra("train", "bench swarm")
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from xgboost import XGBClassifier

    material = read_material([path], None, PAPER_FEATURES, settings.window_epochs)
    rows = np.arange(len(material.labels))
    lesson = lesson_of(material, rows, rows, settings, Checkpoints(None, say)).sample(settings.search_rows)
    folds, labels = PredefinedSplit(lesson.folds()), np.unique(lesson.labels, return_inverse=True)[1]

    def accuracy(position: Position) -> float:
        classifier = XGBClassifier(random_state=settings.seed).set_params(**position)
        return float(cross_val_score(classifier, lesson.scaled, labels, cv=folds, error_score="raise").mean())

    def ours() -> tuple[Position, int]:
        tuning = search(lesson)
        return chosen(tuning), len(tuning.history)

    def plain() -> tuple[Position, int]:
        found = minimise(
            lambda position: [1 - accuracy(position)],
            PAPER_BOUNDS,
            particles=settings.particles,
            iterations=settings.iterations,
            seed=settings.seed,
            on_trial=tell,
        )
        return found.position, len(found.history)

    def tell(trial: Trial) -> None:
        if trial.particle == settings.particles - 1:
            say(f"the plain way: iteration {trial.iteration}, best accuracy {1 - trial.best_fitness:.2%}")

    def timed(way: Callable[[], tuple[Position, int]]) -> Way:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        position, positions = way()
        wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
        return Way(
            positions=positions, wall_s=wall_s, cpu_s=cpu_s, accuracy=accuracy(position), parameters=position
        )

    return SwarmTimes(rows=len(labels), ours=timed(ours), plain=timed(plain))
