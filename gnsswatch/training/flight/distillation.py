"""`--method lstm-distill`: teachers, their students, thresholds from benign flight, and the report."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gnsswatch.bench.flight.scoring import (
    LEAST_TRIALS,
    STUDENT,
    TEACHER,
    FlightScores,
    Kinematics,
    count_alarms,
    has_room_for_attacks,
    hours_of,
    score_flights,
    score_notes,
    score_table,
)
from gnsswatch.capture.flight.log import FlightLog
from gnsswatch.core.errors import InputError
from gnsswatch.core.version import __version__
from gnsswatch.detector.flight import student as student_files
from gnsswatch.detector.flight.departure import departure_of
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import Predictor, Student
from gnsswatch.features.motion import MOTION_NAMES, stated_error_m
from gnsswatch.store.files import pretty_json, write_whole
from gnsswatch.store.model_folder import ModelCard, pack_arrays, read_arrays, version_of, write_model_folder
from gnsswatch.store.page import Page
from gnsswatch.training.checkpoints import Checkpoints, experiment
from gnsswatch.training.evaluation import FORMAT_VERSION, METRICS
from gnsswatch.training.fitting import weights_of, with_weights
from gnsswatch.training.flight.labels import LabelledFlight
from gnsswatch.training.flight.predictors import CELLS, Recurrent, Teacher, distil, examples_of, fit_teacher
from gnsswatch.training.report import COLOUR, REPORT

METHOD = "lstm-distill"
LEAST_EXAMPLES = 20_000

_SHARES = (0.0, 0.5, 0.75, 1.0)  # training, validation, test
_MIN_FLIGHTS = 8
# A few quiet minutes say little of the next flight, so the search does not go lower.
_THRESHOLDS = np.geomspace(4.0, 40.0, 96)
_FALSE_ALARMS_PER_HOUR, _MARGIN = 0.2, 1.1


@dataclass(frozen=True, kw_only=True)
class Settings:
    epochs: int = 100
    layers: int = 2
    seed: int = 0


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    weight_bytes: int
    threshold: float
    median_error_m: float | None
    """Of the predicted position, on the test."""
    first_alarms_s: dict[str, float | None]
    """On each flight that has an attack."""


class DistillationMetrics(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    gnsswatch: str = __version__
    method: str = METHOD
    split: str
    data: dict[str, str]
    settings: dict[str, Any]
    models: dict[str, Fit]
    test: FlightScores | None


def run_distillation(
    flights: Sequence[LabelledFlight], out: Path, settings: Settings, say: Callable[[str], None] | None = None
) -> DistillationMetrics:
    split, (train, validation, test) = _split([one.benign_part for one in flights], settings.seed)
    learnt, checked = ([Evidence(flight, Kinematics(1.0)) for flight in part] for part in (train, validation))
    benign = learnt + checked
    examples = (
        examples_of([one.steps for one in learnt], settings.seed, LEAST_EXAMPLES),
        examples_of([one.steps for one in checked], settings.seed + 1, LEAST_EXAMPLES),
    )
    with experiment(out, {"method": METHOD, **asdict(settings)}, [*examples[0], *examples[1]], say) as steps:
        predictors: dict[str, Predictor] = {}
        for cell in CELLS:
            names = (TEACHER, STUDENT) if cell == "lstm" else (f"{cell} {TEACHER}", f"{cell} {STUDENT}")
            fitting = (examples, settings.epochs, settings.seed)
            network = fit_teacher(cell, settings.layers, *fitting, steps.within(cell))
            student = distil(network, *fitting, steps.within(f"{cell}-student"))
            # As in the paper, a teacher and its student have one threshold.
            threshold = max(benign_threshold(one, benign) for one in (Teacher(network, 1.0), student))
            predictors[names[0]] = Teacher(network, threshold)
            predictors[names[1]] = replace(student, threshold=threshold)
        predictors["no network"] = Kinematics(benign_threshold(Kinematics(1.0), benign))
        metrics = DistillationMetrics(
            split=split,
            data=_data(flights),
            settings=asdict(settings),
            models={name: _fit(predictor, test, flights) for name, predictor in predictors.items()},
            test=_scores(test, predictors, settings.seed, steps),
        )
        _write_model(out, predictors, metrics)
        _write_report(out, metrics)
    return metrics


def benign_threshold(predictor: Predictor, benign: Sequence[Evidence]) -> float:
    """The lowest that these flights seldom cross, and a margin."""
    given = [
        (one.steps, predictor.predict_mps2(one.steps), stated_error_m(one.flight.fixes)) for one in benign
    ]
    allowed = _FALSE_ALARMS_PER_HOUR * hours_of([one.flight for one in benign])
    for threshold in _THRESHOLDS.tolist():
        alarms = [
            count_alarms(steps["t_s"][departure_of(steps, predicted, threshold, error_m).held_ratio > 1])
            for steps, predicted, error_m in given
        ]
        if sum(alarms) <= allowed:
            return round(_MARGIN * float(threshold), 3)
        given = [one for one, count in zip(given, alarms, strict=True) if count]
    raise InputError("The benign flights raise alarms at any threshold. Mark their attacks with --attack.")


def read_teacher(folder: Path) -> Teacher:
    weights = read_arrays(folder / student_files.TEACHER)
    threshold, layers = weights.pop("threshold", np.empty(0)), sum("weight_ih" in name for name in weights)
    if threshold.shape or threshold.dtype.kind != "f" or not threshold > 0 or not layers:
        raise InputError(
            f"{folder / student_files.TEACHER}: it does not hold a teacher's weights and threshold."
        )
    return Teacher(with_weights(Recurrent("lstm", layers), weights), float(threshold))


def _split(flights: Sequence[FlightLog], seed: int) -> tuple[str, list[list[FlightLog]]]:
    shares = list(pairwise(_SHARES))
    if len(flights) >= _MIN_FLIGHTS:
        order = np.random.default_rng(seed).permutation(len(flights)).tolist()
        parts = [order[round(low * len(order)) : round(high * len(order))] for low, high in shares]
        return "a quarter of the flights", [[flights[number] for number in part] for part in parts]
    return "the last quarter of each flight", [
        [flight.between(*np.interp(share, (0, 1), flight.span_s)) for flight in flights] for share in shares
    ]


def _data(flights: Sequence[LabelledFlight]) -> dict[str, str]:
    simulated = [one.flight for one in flights if one.flight.form == "simulated"]
    data = {one.flight.name: str(one) for one in flights if one.flight.form != "simulated"}
    return data | (
        {"simulated": f"{len(simulated)} flights, {hours_of(simulated):.1f} h"} if simulated else {}
    )


def _fit(predictor: Predictor, test: Sequence[FlightLog], flights: Sequence[LabelledFlight]) -> Fit:
    def first_alarm_s(flight: FlightLog) -> float | None:
        alone = Evidence(flight, predictor, use_receiver=False)
        return min(alone.t_s[alone.departure.held_ratio > 1].round(3).tolist(), default=None)

    residuals_m = np.concatenate([Evidence(flight, predictor).departure.residual_m for flight in test])
    errors_m = np.linalg.norm(residuals_m[np.isfinite(residuals_m[:, 0])], axis=1)
    return Fit(
        weight_bytes=0 if isinstance(predictor, Kinematics) else len(_packed(predictor)),
        threshold=predictor.threshold,
        median_error_m=round(float(np.median(errors_m)), 3) if errors_m.size else None,
        first_alarms_s={
            one.flight.name: first_alarm_s(one.flight) for one in flights if one.is_attacked.any()
        },
    )


def _scores(
    test: Sequence[FlightLog], predictors: dict[str, Predictor], seed: int, steps: Checkpoints
) -> FlightScores | None:
    if not any(map(has_room_for_attacks, test)):
        return None

    def tell(done: int) -> None:
        if done % 20 == 0:
            steps.say(f"attacks scored on {done} of {len(test)} flights")

    return score_flights(test, predictors, least_trials=LEAST_TRIALS, seed=seed, on_flight=tell)


def _packed(predictor: Predictor) -> bytes:
    if isinstance(predictor, Teacher):
        return pack_arrays(weights_of(predictor.network) | {"threshold": np.array(predictor.threshold)})
    assert isinstance(predictor, Student)
    return pack_arrays(predictor.arrays())


def _write_model(out: Path, predictors: dict[str, Predictor], metrics: DistillationMetrics) -> None:
    files = {
        student_files.STUDENT: _packed(predictors[STUDENT]),
        student_files.TEACHER: _packed(predictors[TEACHER]),
    }
    card = ModelCard(
        name=METHOD,
        version=version_of(files),
        kind=student_files.KIND,
        features=MOTION_NAMES,
        classes=(),
        training={"data": metrics.data, "settings": metrics.settings},
    )
    write_model_folder(out, card, files)


def result_tables(metrics: DistillationMetrics) -> list[tuple[str, str, list[str], list[list[str]]]]:
    """Each one's heading, caption, columns and rows."""

    def number(value: float | None) -> str:
        return "none" if value is None else f"{value:.2f}"

    attacked = [f"First alarm (s): {Path(name).name}" for name in metrics.models[STUDENT].first_alarms_s]
    rows = [
        [
            name,
            f"{fit.weight_bytes:,}",
            *map(number, (fit.threshold, fit.median_error_m, *fit.first_alarms_s.values())),
        ]
        for name, fit in metrics.models.items()
    ]
    caption = f"The teacher is the LSTM. Tested on {metrics.split}; a threshold is in usual errors."
    if metrics.test is None:
        caption += " That is too short to add attacks to."
    tables = [("Models", caption, ["Model", "Bytes", "Threshold", "Median error (m)", *attacked], rows)]
    if metrics.test:
        tables.append(("Simulated attacks", " ".join(score_notes(metrics.test)), *score_table(metrics.test)))
    return tables


def _write_report(out: Path, metrics: DistillationMetrics) -> None:
    page, student = Page(f"gnsswatch: {METHOD}"), metrics.models[STUDENT]
    page.banner(
        f"{METHOD}: a student of {student.weight_bytes:,} bytes",
        [f"Trained on benign flight alone, and tested on {metrics.split}."],
        COLOUR,
    )
    for table in result_tables(metrics):
        page.table(*table)
    page.facts("Data", metrics.data, half=True)
    page.facts("Settings", {name: str(value) for name, value in metrics.settings.items()}, half=True)
    page.write(out / REPORT)
    write_whole(out / METRICS, pretty_json(metrics))
