"""Tuning the bench's baselines to catch all that they can at one false alarm in ten hours.

What is fitted is scored on runs that it has not seen, so that a threshold holds on new ones.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.bench.baseline_inputs import PAPER_NAMES, SPACINGS_CHIPS, STEP_S, InputGatherer, Inputs
from gnsswatch.bench.baselines import (
    BASELINE_NAMES,
    DISTORTION_EDGES,
    POWER_EDGES_DB,
    TUNED_BASELINES,
    BandPower,
    PaperXgboost,
    PowerDistortion,
    Tuned,
    write_baselines,
)
from gnsswatch.bench.outcome import onset_s_of, or_never
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.truth import attack_labels, truth_of
from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Epochs
from gnsswatch.detector.trees import compile_trees
from gnsswatch.features.pir import PirResiduals

_FALSE_ALARMS_PER_HOUR = 0.1
# The highest quiet score is one run's luck, so settings are also judged at a few more false alarms.
_EXTRA_FALSE_ALARMS = (0, 0, 1, 3)
_PROMPT_STEPS = round(5 / STEP_S)
_PROMPTNESS_WORTH = 0.2

_WINDOWS_S = (1.0, 0.1, 0.4, 2.5, 6.0)
_POWER = {"window_s": _WINDOWS_S, "reference_s": (None, 1.0, 3.0, 10.0, 30.0)}
_RANKS = (0, 1, 2, 3, 5)
_BAND_POWER = _POWER | {"fall_weight": (0.0, 0.5, 1.0)}
_POWER_DISTORTION = _POWER | {
    "spacing_chips": SPACINGS_CHIPS,
    "distortion_window_s": _WINDOWS_S,
    "distortion_reference_s": (None, 3.0, 15.0),
    "rank": _RANKS,
    "hold_s": _WINDOWS_S,
}
_BORDER = {"power_weight": (0.3, 0.0, 0.1, 0.2, 0.5, 1.0)}
_LOG_ODDS = {"blur_cells": (1.0, 0.25, 0.5, 2.0), "attack_weight": (1.0, 0.0, 0.5)}
_PAPER_XGBOOST = {
    "window_s": _WINDOWS_S,
    "jamming_weight": (1.0, 0.0, 0.5, 2.0),
    "reference_s": (None, 3.0, 15.0),
    "rank": _RANKS,
}

# These four let trees learn scenarios by heart, so the search may do without them.
_IDENTIFYING = ("PRN", "PD", "RX", "TOW")
_BOOSTERS = ((6, _IDENTIFYING), (4, _IDENTIFYING), (6, ()))
_BOOSTING = {"objective": "multi:softprob", "num_class": 3, "eta": 0.25, "min_child_weight": 30, "seed": 0}
_ROUNDS = 50
_MAX_FIT_ROWS = 250_000
_SPOOFED, _JAMMED = 1, 2


@dataclass(frozen=True, kw_only=True)
class Material:
    inputs: Inputs
    labels: Integers
    """(row,): authentic, spoofed or jammed."""
    attack: slice
    """Its steps. In a benign run it is empty, and comes after the last."""


@dataclass(frozen=True, kw_only=True)
class _Fit:
    merit: float
    threshold: float
    caught: int


def material(scenario: Scenario, run: Iterable[Epochs]) -> Material:
    gatherer, residuals, truth = InputGatherer(), PirResiduals(), truth_of(scenario)
    for epochs in run:
        gatherer.add(epochs.channels, residuals.update(epochs.channels), epochs.band)
    inputs = gatherer.inputs()
    onset_s, jamming_s, end_s = map(or_never, (onset_s_of(truth), truth.jamming_s, truth.end_s))
    t_s = inputs.t_s[inputs.steps]
    is_spoofed = attack_labels(scenario, t_s, inputs.prns) > 0
    labels = np.where(is_spoofed, _SPOOFED, _JAMMED * ((t_s >= jamming_s) & (t_s < end_s)))
    attack = slice(*inputs.t_s.searchsorted([onset_s, end_s]).tolist())
    return Material(inputs=inputs, labels=labels.astype(np.int8), attack=attack)


def tune(materials: Sequence[Material], folder: Path = TUNED_BASELINES) -> Tuned:
    attacks = sum(run.attack.stop > run.attack.start for run in materials)
    if min(attacks, len(materials) - attacks) < 2:
        raise InputError("Tuning the baselines takes at least two attack runs and two benign ones.")
    # Alternate runs make the two folds, so each gets half of the attacks.
    runs = sorted(materials, key=lambda run: run.attack.stop > run.attack.start)

    def power_fit(settings: dict[str, Any]) -> _Fit:
        return _fit(runs, [BandPower(**settings).scores(run.inputs) for run in runs])

    power, power_best = _climb(_BAND_POWER, power_fit)
    distortion, regions, distortion_best = max(
        _tune_power_distortion(runs, _LOG_ODDS, _log_odds),
        _tune_power_distortion(runs, _BORDER, _straight_border),
        key=lambda found: found[-1].merit,
    )
    paper, (depth, left_out), paper_best = max(
        (_tune_paper_xgboost(runs, *booster) for booster in _BOOSTERS), key=lambda found: found[-1].merit
    )
    fits = dict(zip(BASELINE_NAMES, (power_best, distortion_best, paper_best), strict=True))
    tuned = Tuned(
        thresholds={name: fit.threshold for name, fit in fits.items()},
        band_power=BandPower(**power),
        power_distortion=distortion,
        paper_xgboost=paper,
        regions=regions.round(3).tolist(),
        training={
            "data": "simulated; labels come from each scenario's settings",
            "runs": len(runs),
            "attack_runs": attacks,
            "caught": {name: fit.caught for name, fit in fits.items()},
            "booster": _BOOSTING | {"max_depth": depth, "rounds": _ROUNDS, "left_out": left_out},
        },
    )
    write_baselines(folder, tuned, _boost(runs, depth, left_out))
    return tuned


def _fit(runs: Sequence[Material], scores: Sequence[Floats]) -> _Fit:
    quiet, whole, prompt = np.array(
        [
            [
                part.max(initial=-math.inf)
                for part in (one[: run.attack.start], one[run.attack], one[run.attack][:_PROMPT_STEPS])
            ]
            for run, one in zip(runs, scores, strict=True)
        ]
    ).T
    quiet_hours = sum(run.attack.start for run in runs) * STEP_S / 3600
    allowed = int(quiet_hours * _FALSE_ALARMS_PER_HOUR) + np.array(_EXTRA_FALSE_ALARMS)
    thresholds = np.sort(quiet)[::-1].take(allowed, mode="clip")[:, None]
    is_caught = (whole > thresholds) & (quiet <= thresholds)
    merit = is_caught.mean() + _PROMPTNESS_WORTH * (is_caught & (prompt > thresholds)).mean()
    return _Fit(merit=float(merit), threshold=float(thresholds[0, 0]), caught=int(is_caught[0].sum()))


def _climb(
    choices: Mapping[str, Sequence[Any]], fit_of: Callable[[dict[str, Any]], _Fit]
) -> tuple[dict[str, Any], _Fit]:
    """From each setting's first choice, change one setting at a time until none gains."""
    known = functools.cache(lambda values: fit_of(dict(zip(choices, values, strict=True))))
    best, previous = tuple(values[0] for values in choices.values()), None
    while best != previous:
        previous = best
        for place, values in enumerate(choices.values()):
            others = ((*best[:place], value, *best[place + 1 :]) for value in values)
            best = max((best, *others), key=lambda candidate: known(candidate).merit)
    return dict(zip(choices, best, strict=True)), known(best)


def _tune_power_distortion(
    runs: Sequence[Material], shapes: Mapping[str, Sequence[Any]], regions_of: Callable[..., Floats]
) -> tuple[PowerDistortion, Floats, _Fit]:
    def prepared(settings: dict[str, Any]) -> tuple[PowerDistortion, list[Any], Callable[[slice], Floats]]:
        rule = PowerDistortion(**{name: settings[name] for name in _POWER_DISTORTION})
        cells = [rule.cells(run.inputs) for run in runs]
        shape = {name: settings[name] for name in shapes}
        return rule, cells, lambda some: regions_of(runs[some], cells[some], **shape)

    def fit_of(settings: dict[str, Any]) -> _Fit:
        rule, cells, regions_from = prepared(settings)
        tables = regions_from(slice(1, None, 2)), regions_from(slice(0, None, 2))
        return _fit(runs, [rule.scores(one, tables[number % 2]) for number, one in enumerate(cells)])

    settings, fit = _climb({**shapes, **_POWER_DISTORTION}, fit_of)
    rule, _, regions_from = prepared(settings)
    return rule, regions_from(slice(None)), fit


def _straight_border(*_: object, power_weight: float) -> Floats:
    """Cruder than learnt regions, but a rare benign run cannot upset it as much."""
    power_db, distortion = (np.append(edges, edges[-1]) for edges in (POWER_EDGES_DB, DISTORTION_EDGES))
    return power_weight * np.maximum(power_db, 0)[:, None] + distortion


def _log_odds(
    runs: Sequence[Material],
    cells: Sequence[tuple[Integers, Integers]],
    blur_cells: float,
    attack_weight: float,
) -> Floats:
    """With an `attack_weight` of 1 the likelihood ratio, and with 0 only how rare a cell is when quiet."""
    shape = len(POWER_EDGES_DB) + 1, len(DISTORTION_EDGES) + 1
    places = [np.ravel_multi_index(one, shape) for one in cells]
    # Tails that never reach zero rank the empty cells by their distance from the full ones.
    down, across = (np.exp(-abs(np.arange(n)[:, None] - np.arange(n)) / blur_cells) for n in shape)

    def log_density(part: Callable[[Material], slice]) -> Floats:
        seen = np.concatenate([one[part(run)] for run, one in zip(runs, places, strict=True)])
        density = down @ np.bincount(seen, minlength=math.prod(shape)).reshape(shape) @ across
        return np.asarray(np.log(density / density.sum()))

    attacked, quiet = log_density(lambda run: run.attack), log_density(lambda run: slice(run.attack.start))
    return attack_weight * attacked - quiet


def _tune_paper_xgboost(
    runs: Sequence[Material], depth: int, left_out: tuple[str, ...]
) -> tuple[PaperXgboost, tuple[int, tuple[str, ...]], _Fit]:
    trees = [compile_trees(_boost(runs[first::2], depth, left_out)) for first in (1, 0)]
    held_out = [trees[number % 2].probabilities(run.inputs.paper) for number, run in enumerate(runs)]

    def fit_of(settings: dict[str, Any]) -> _Fit:
        rule = PaperXgboost(**settings)
        return _fit(runs, [rule.scores(run.inputs, one) for run, one in zip(runs, held_out, strict=True)])

    settings, fit = _climb(_PAPER_XGBOOST, fit_of)
    return PaperXgboost(**settings), (depth, left_out), fit


def _boost(runs: Sequence[Material], depth: int, left_out: tuple[str, ...]) -> bytes:
    import xgboost

    rng, share = np.random.default_rng(0), _MAX_FIT_ROWS / sum(len(run.labels) for run in runs)
    chosen = [(run, rng.random(len(run.labels)) < share) for run in runs]
    features: Floats32 = np.concatenate([run.inputs.paper[rows] for run, rows in chosen])
    features[:, np.isin(PAPER_NAMES, left_out)] = np.nan
    features[np.isinf(features)] = np.nan
    table = xgboost.QuantileDMatrix(features, np.concatenate([run.labels[rows] for run, rows in chosen]))
    return bytes(xgboost.train(_BOOSTING | {"max_depth": depth}, table, _ROUNDS).save_raw("json"))
