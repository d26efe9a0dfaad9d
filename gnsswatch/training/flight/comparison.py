"""`--method cnn-xgboost`: the stack, its ablation and the paper's baselines, under both splits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.detector.flight.student import STACK_KIND
from gnsswatch.detector.trees import compile_trees
from gnsswatch.store.model_folder import ModelCard, version_of, write_model_folder
from gnsswatch.training.checkpoints import Checkpoints, experiment
from gnsswatch.training.estimators import estimator_probabilities, fit_booster, fit_estimator
from gnsswatch.training.evaluation import Metrics, evaluate
from gnsswatch.training.flight.labels import LabelledFlight
from gnsswatch.training.flight.stack import (
    CLASSES,
    FEATURES,
    FOLDS,
    balanced,
    feature_rows,
    fit_stack,
    scaler_of,
)
from gnsswatch.training.report import write_results
from gnsswatch.training.splits import Split, grouped_split, random_split

METHOD, ABLATED = "cnn-xgboost", "cnn-xgboost, no magnetometer"
BLOCK_S, TEST_SHARE = 5.0, 0.3
# The paper's table 3.
_PAPER_ACCURACIES = {
    METHOD: 0.9979,
    "decision-tree": 0.9751,
    "gbdt": 0.9724,
    "svm-linear": 0.7490,
    "svm-rbf": 0.8042,
    "knn": 0.7946,
    "mlp": 0.8237,
    "xgboost": 0.9668,
}
_FEW_ATTACKS = 10


class _Rows(NamedTuple):
    names: tuple[str, ...]
    features: Floats
    labels: Integers
    blocks: Integers
    notes: list[str]


def run_comparison(
    flights: Sequence[LabelledFlight],
    out: Path,
    *,
    epochs: int = 100,
    seed: int = 0,
    say: Callable[[str], None] | None = None,
) -> Metrics:
    names, features, labels, blocks, notes = _rows(flights)
    splits = [
        grouped_split(labels, blocks, TEST_SHARE, seed, f"blocks of {BLOCK_S:g} s within each flight"),
        random_split(labels, TEST_SHARE, seed),
    ]
    stacks = {METHOD: list(range(len(names)))}
    if len(kept := [place for place, name in enumerate(names) if not name.startswith("mag")]) < len(names):
        stacks[ABLATED] = kept

    def run(split: Split, steps: Checkpoints) -> dict[str, Floats32]:
        (train, test), known = (features[split.train], features[split.test]), labels[split.train]
        given = {
            name: fit_stack(
                train[:, columns],
                known,
                split.groups[split.train],
                epochs,
                seed,
                steps.within(f"{len(columns)}-features"),
            ).probabilities(test[:, columns])
            for name, columns in stacks.items()
        }
        return given | _baselines(train, known, test, seed)

    settings = {"features": names, "epochs": epochs, "folds": FOLDS, "seed": seed}
    data = {one.flight.name: str(one) for one in flights}
    with experiment(out, {"method": METHOD, **settings}, [features, labels, blocks], say) as steps:
        metrics = evaluate(
            run,
            splits,
            labels,
            steps,
            method=METHOD,
            model=METHOD,
            classes=CLASSES,
            paper_accuracies=_PAPER_ACCURACIES,
            data=data,
            settings=settings,
            notes=notes,
        )
        files = fit_stack(features, labels, blocks, epochs, seed, steps.within("all-rows")).files()
        card = ModelCard(
            name=METHOD,
            version=version_of(files),
            kind=STACK_KIND,
            features=names,
            classes=CLASSES,
            training={"data": data, "settings": settings},
        )
        write_model_folder(out, card, files)
        write_results(out, metrics)
    return metrics


def _rows(flights: Sequence[LabelledFlight]) -> _Rows:
    tables = [feature_rows(one.flight) for one in flights]
    for one, table in zip(flights, tables, strict=True):
        if not np.isfinite(table[:, 0]).any():
            raise InputError(f"{one.flight.name}: it has no 3D fix.")
    is_known = np.all([np.isfinite(table).any(axis=0) for table in tables], axis=0)
    features = np.concatenate(tables)[:, is_known]
    is_whole = np.isfinite(features).all(axis=1)
    labels = np.concatenate([one.is_attacked for one in flights])[is_whole].astype(np.int64)
    places = [
        (number, t_s // BLOCK_S)
        for number, one in enumerate(flights)
        for t_s in one.flight.fixes["t_s"].tolist()
    ]
    blocks = np.unique(np.array(places)[is_whole], axis=0, return_inverse=True)[1].ravel()
    spoofed_blocks = len(np.unique(blocks[labels == 1]))
    if min(spoofed_blocks, len(np.unique(blocks)) - spoofed_blocks) < 2:
        raise InputError(
            f"{METHOD} needs benign and attacked fixes, each in at least two blocks of {BLOCK_S:g} s, and "
            f"{labels.sum()} of {len(labels)} are attacked. Mark an attack with --attack LOG=START."
        )
    names, lacking = (tuple(np.array(FEATURES)[which].tolist()) for which in (is_known, ~is_known))
    notes = [f"Left out, because a log lacks them: {', '.join(lacking)}."] if lacking else []
    if not is_whole.all():
        notes.append(f"Fixes left out for a missing value: {np.count_nonzero(~is_whole):,}.")
    if (attacks := sum(bool(one.is_attacked.any()) for one in flights)) < _FEW_ATTACKS:
        notes.append(
            f"The {labels.sum():,} spoofed fixes come from {attacks} flight{'s' * (attacks > 1)}, and "
            f"calling every fix authentic already scores {1 - labels.mean():.2%}. Both splits test on "
            "attacks that the model has seen part of, at places that it knows, so neither shows that it "
            "would find another."
        )
    return _Rows(names, features[is_whole], labels, blocks, notes)


def _baselines(train: Floats, labels: Integers, test: Floats, seed: int) -> dict[str, Floats32]:
    scaler = scaler_of(train)
    rows, scaled = balanced(scaler(train), labels, seed), scaler(test)
    given = {
        name: estimator_probabilities(fit_estimator(name, *rows, seed), scaled, len(CLASSES))
        for name in _PAPER_ACCURACIES
        if name not in (METHOD, "xgboost")
    }
    return given | {"xgboost": compile_trees(fit_booster(*rows, len(CLASSES), seed)).probabilities(scaled)}
