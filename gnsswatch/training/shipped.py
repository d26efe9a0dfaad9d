"""Rebuild the shipped model: `python -m gnsswatch.training.shipped [FOLDER]`.

Random scenarios go through the simulator and the pipeline, and XGBoost is fitted to the `field` features.
The model is then scored on other scenarios, which nothing was fitted or stopped on.
"""

import functools
import hashlib
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, DURATION_S, FAMILIES, random_scenario
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.truth import attack_labels
from gnsswatch.core.arrays import Floats32, Integers
from gnsswatch.core.records import EventKind, SignalClass
from gnsswatch.detector.model import CLASS_NAMES, SHIPPED_MODEL
from gnsswatch.features.field import FIELD_NAMES, FieldResiduals
from gnsswatch.monitor.pipeline import receive, watch
from gnsswatch.store.model_folder import ModelCard, write_model_folder

_T = TypeVar("_T")

TRAINING_SEEDS = range(60)
BENIGN_SEEDS_PER_SEED = 2
TEST_SEEDS = range(5000, 5020)

_EPOCHS_PER_ROW = 10  # the features are smoothed over twice that, so more rows would add little
_AUTHENTIC_WEIGHT = 8.0  # a real sky is authentic far more often than the scenarios are
_ROUNDS = 50
_PARAMETERS = {
    "objective": "multi:softprob",
    "num_class": len(CLASS_NAMES),
    "max_depth": 5,
    "eta": 0.25,
    "min_child_weight": 100,
    "subsample": 0.7,
    "colsample_bynode": 0.5,
    "seed": 0,
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    family: str
    onset_s: float | None
    alarms: list[tuple[float, EventKind]]


def labelled_rows(family: str, seed: int) -> tuple[Floats32, Integers]:
    scenario, residuals = random_scenario(family, seed), FieldResiduals()
    features, labels = [], []
    for epochs in receive(Simulator(scenario), threads=1):
        field = residuals.update(epochs.channels, epochs.band)[0][::_EPOCHS_PER_ROW]
        can_judge = ~np.isnan(field["cn0_dbhz"])
        rows = epochs.channels[::_EPOCHS_PER_ROW][can_judge]
        features.append(field[can_judge][:, None].view(np.float32))
        labels.append(attack_labels(scenario, rows["t_s"], rows["PRN"]))
    return np.concatenate(features), np.concatenate(labels)


def fit(features: Floats32, labels: Integers) -> bytes:
    import xgboost

    weights = np.where(labels == SignalClass.AUTHENTIC, _AUTHENTIC_WEIGHT, 1.0)
    booster = xgboost.train(_PARAMETERS, xgboost.DMatrix(features, labels, weight=weights), _ROUNDS)
    return bytes(booster.save_raw("json"))


def outcome(model: Path, family: str, seed: int) -> Outcome:
    scenario = random_scenario(family, seed)
    threat = scenario.attack or (scenario.jammer if family == "jamming" else None)
    events = [event for block in watch(Simulator(scenario), model=model, threads=1) for event in block.events]
    return Outcome(
        family=family,
        onset_s=threat.start_s - scenario.lost_before_s(threat.start_s) if threat else None,
        alarms=[
            (event.t_s, event.kind)
            for event in events
            if event.kind in (EventKind.SPOOFING, EventKind.JAMMING)
        ],
    )


def score(outcomes: list[Outcome]) -> dict[str, dict[str, Any]]:
    """By family. A run is caught by the right kind of alarm after the onset; an earlier one is false."""
    scores: dict[str, dict[str, Any]] = {}
    for family in dict.fromkeys(run.family for run in outcomes):
        runs = [run for run in outcomes if run.family == family]
        wanted = EventKind.JAMMING if family == "jamming" else EventKind.SPOOFING
        delays_s, false_alarms = [], 0
        for run in runs:
            onset_s = DURATION_S + 1 if run.onset_s is None else run.onset_s
            false_alarms += any(t_s < onset_s for t_s, _ in run.alarms)
            delays_s += [t_s - onset_s for t_s, kind in run.alarms if kind is wanted and t_s >= onset_s][:1]
        scores[family] = {"runs": len(runs), "false_alarms": false_alarms}
        if family not in BENIGN_FAMILIES:
            scores[family] |= {
                "caught": len(delays_s),
                "median_delay_s": round(statistics.median(delays_s), 2) if delays_s else None,
            }
    return scores


def over_scenarios(job: Callable[[str, int], _T], seeds: range) -> list[_T]:
    """On all cores. Benign families get more runs, as false alarms are rarer than misses."""
    runs = [
        (family, seed * BENIGN_SEEDS_PER_SEED + extra)
        for family in FAMILIES
        for seed in seeds
        for extra in range(BENIGN_SEEDS_PER_SEED if family in BENIGN_FAMILIES else 1)
    ]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(job, *zip(*runs, strict=True)))


def rebuild(
    folder: Path, training_seeds: range = TRAINING_SEEDS, test_seeds: range = TEST_SEEDS
) -> ModelCard:
    tables = over_scenarios(labelled_rows, training_seeds)
    features, labels = (np.concatenate(column) for column in zip(*tables, strict=True))
    booster_json = fit(features, labels)
    training = {
        "data": "simulated; labels come from each scenario's settings",
        "scenarios": len(tables),
        "rows": len(labels),
        "rounds": _ROUNDS,
        "parameters": _PARAMETERS,
    }
    version = hashlib.sha256(booster_json).hexdigest()[:8]
    card = ModelCard(
        name="field", version=version, features=FIELD_NAMES, classes=CLASS_NAMES, training=training
    )
    write_model_folder(folder, card, booster_json)

    scores = score(over_scenarios(functools.partial(outcome, folder), test_seeds))
    card = msgspec.structs.replace(card, training=training | {"held_out": scores})
    write_model_folder(folder, card, booster_json)
    return card


if __name__ == "__main__":
    for name, figures in (
        rebuild(Path(sys.argv[1]) if sys.argv[1:] else SHIPPED_MODEL).training["held_out"].items()
    ):
        print(f"{name:18}", figures)
