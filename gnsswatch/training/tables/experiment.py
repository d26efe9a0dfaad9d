"""Running a paper's whole experiment under both splits, and writing its models and results."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.store.model_folder import ModelCard, version_of, write_model_folder
from gnsswatch.training.checkpoints import Checkpoints, experiment, require_unused_or_unfinished
from gnsswatch.training.evaluation import Metrics, evaluate
from gnsswatch.training.report import by_split, write_results
from gnsswatch.training.splits import GROUPED, Split, random_split
from gnsswatch.training.tables.lesson import Lesson
from gnsswatch.training.tables.material import Material, headline_split, read_material
from gnsswatch.training.tables.method import Method
from gnsswatch.training.tables.models import Model
from gnsswatch.training.tables.pir_pso_xgboost import PirPsoXgboost
from gnsswatch.training.tables.settings import MethodName, Settings
from gnsswatch.training.tables.stack_tabnet import StackTabnet

MODELS = "models"

_METHODS: dict[MethodName, Callable[[Settings], Method]] = {
    MethodName.PIR_PSO_XGBOOST: PirPsoXgboost,
    MethodName.STACK_TABNET: StackTabnet,
}
_COMMON_SETTINGS = ("method", "features", "split", "baselines", "seed", "window_epochs", "folds", "epochs")


def train(
    tables: Sequence[Path],
    out: Path,
    settings: Settings,
    *,
    attacks: Path | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> Metrics:
    """`out` becomes the headline model's folder. The same call resumes one that was interrupted."""
    require_unused_or_unfinished(out)
    method = _METHODS[settings.method](settings)
    material = read_material(tables, attacks, method.features, settings.window_epochs)
    grouped = headline_split(material, method.test_share, settings)
    splits = grouped, random_split(material.labels, method.test_share, settings.seed)
    if len(np.unique(material.labels[grouped.train])) < 2:
        raise InputError(f"A test on {grouped.description} leaves one class to train on. Bring more rows.")
    given = dataclasses.asdict(settings)
    stated = {name: given[name] for name in (*_COMMON_SETTINGS, "train_rows", *method.settings_used)}
    data = material.features, material.labels, material.scenarios, material.t_s
    with experiment(out, stated, data, on_progress) as checkpoints:
        for note in (*material.notes, *method.notes):
            checkpoints.say(note)
        kept: dict[str, Model] = {}
        details: dict[str, Any] = {}

        def run(split: Split, step: Checkpoints) -> dict[str, Floats32]:
            models = method.compare(
                lesson_of(material, split.train, split.groups, settings, step), split.name
            )
            details[split.name] = {name: model.facts for name, model in models.items() if model.facts}
            if split.name == GROUPED:
                kept.update(models)
            step.say(f"testing on {len(split.test):,} rows")
            test = functools.partial(_test, material, split.test)
            return {
                name: step.within("test").array(_slug(name), functools.partial(test, model))
                for name, model in models.items()
            }

        metrics = evaluate(
            run,
            splits,
            material.labels,
            checkpoints,
            method=settings.method,
            model=method.headline,
            classes=CLASS_NAMES,
            paper_accuracies=method.paper_accuracies,
            data=material.facts,
            settings=stated,
        )
        notes = (*material.notes, *method.notes, *_sampling_notes(settings, stated, grouped), *metrics.notes)
        metrics = msgspec.structs.replace(metrics, notes=notes, details=details)
        everything = np.arange(len(material.labels))
        final = method.refit(
            lesson_of(material, everything, grouped.groups, settings, checkpoints.within("final"))
        )
        for name, model in kept.items():
            _write_model(
                out / MODELS / _slug(name), name, model, metrics, "the grouped split's training rows"
            )
        _write_model(
            out, method.headline, final, metrics, "all rows; the scores are those of the splits' fits"
        )
        write_results(out, metrics, method.add_sections)
    return metrics


def lesson_of(
    material: Material, rows: Integers, groups: Integers, settings: Settings, checkpoints: Checkpoints
) -> Lesson:
    return Lesson(
        features=material.features[rows],
        names=material.names,
        labels=material.labels[rows],
        groups=groups[rows],
        settings=settings,
        checkpoints=checkpoints,
    )


def _test(material: Material, rows: Integers, model: Model) -> Floats32:
    columns = [material.names.index(name) for name in model.features]
    return model.probabilities(material.features[rows][:, columns])


def _sampling_notes(settings: Settings, stated: dict[str, Any], split: Split) -> list[str]:
    rows, notes = min(len(split.train), settings.train_rows or len(split.train)), []
    if rows < len(split.train):
        notes.append(f"No model learnt from more than about {rows:,} rows (--train-rows).")
    if stated.get("search_rows", rows) < rows:
        notes.append(f"The swarm searched on a sample of {settings.search_rows:,} rows (--search-rows).")
    return notes


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def _write_model(folder: Path, name: str, model: Model, metrics: Metrics, fitted_to: str) -> None:
    result = metrics.models[name]
    scores = {
        split: {"accuracy": one.accuracy, "macro_f1": one.macro_f1} for split, one in by_split(result).items()
    }
    card = ModelCard(
        name=_slug(name),
        version=version_of(model.files),
        kind=model.kind,
        features=model.features,
        classes=CLASS_NAMES,
        pir_window_epochs=metrics.settings["window_epochs"],
        training={"fitted_to": fitted_to, **scores, "notes": metrics.notes, **metrics.data, **model.facts},
    )
    write_model_folder(folder, card, model.files)
