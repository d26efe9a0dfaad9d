"""The PIR paper's particle swarm (its algorithm 1, section 3.3 and table 3), and XGBoost tuned by it."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.splits import grouped_folds

if TYPE_CHECKING:
    from xgboost import DMatrix

Position: TypeAlias = dict[str, float]

# The paper gives none of these. They are the customary values.
_FIRST_INERTIA, _LAST_INERTIA = 0.9, 0.4
_OWN_PULL = _SOCIAL_PULL = 2.0
_MAX_STEP = 0.3  # of a range; with such pulls, unlimited speeds would only bounce between the bounds
_RACE_FROM_PARTS = 2
_ROUNDING = 1e-9
_STALE_ROUNDS = 10
_ROUNDS = "n_estimators"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_whole: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError(f"{self.low:g} to {self.high:g} is not a range.")

    def at(self, share: float) -> float:
        value = self.low + share * (self.high - self.low)
        return round(value) if self.is_whole else value


PAPER_BOUNDS = {
    "max_depth": Range(3, 10, is_whole=True),
    "learning_rate": Range(0.01, 0.3),
    "subsample": Range(0.6, 1.0),
    "colsample_bytree": Range(0.6, 1.0),
    "gamma": Range(0.0, 5.0),
    "reg_lambda": Range(0.0, 5.0),
    _ROUNDS: Range(50, 200, is_whole=True),
}


@dataclass(frozen=True, kw_only=True)
class Trial:
    iteration: int
    particle: int
    position: Position
    fitness: float | None
    """None when it was given up, because it trailed this particle's best."""
    best_fitness: float
    """Of the whole swarm so far."""


@dataclass(frozen=True, kw_only=True)
class Search:
    position: Position
    fitness: float
    history: tuple[Trial, ...]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    parameters: dict[str, Any]
    """With `rounds`, all that `xgboost.train` needs beside the data."""
    rounds: int
    """The folds' mean after early stopping, so at most the best position's `n_estimators`."""
    fitness: float
    history: tuple[Trial, ...]


def minimise(
    fitness: Callable[[Position], Iterable[float]],
    bounds: Mapping[str, Range],
    *,
    particles: int = 12,
    iterations: int = 15,
    patience: int = 4,
    race: bool = True,
    hurry: bool = False,
    seed: int = 0,
    on_trial: Callable[[Trial], None] | None = None,
) -> Search:
    """Stops early once the best has not improved for `patience` iterations.

    A position's fitness is the sum of the parts that `fitness` yields, such as one for each fold. Only a
    particle's best steers the swarm, so `race` gives up a position that trails it after two parts or more.
    `hurry` gives one up as soon as it trails the swarm's best, and guesses that the rest would have tied.
    """
    if min(particles, iterations, patience, len(bounds)) < 1:
        raise InputError("A swarm needs at least one particle, iteration, range and iteration of patience.")
    rng = np.random.default_rng(seed)
    places = rng.random((particles, len(bounds)))
    velocities = rng.uniform(-_MAX_STEP, _MAX_STEP, places.shape)
    best_places, best_fitness = places.copy(), np.full(particles, math.inf)
    best_parts: list[list[float]] = [[] for _ in range(particles)]
    known: dict[tuple[float, ...], list[float]] = {}
    history: list[Trial] = []
    leader, improved_at = 0, 0

    def position_at(place: NDArray[np.float64]) -> Position:
        return {name: bounds[name].at(share) for name, share in zip(bounds, place.tolist(), strict=True)}

    for iteration in range(1, iterations + 1):
        for particle, place in enumerate(places):
            position = position_at(place)
            key = tuple(position.values())
            if key in known:
                parts = known[key]
            elif hurry:
                parts = _hurried(fitness(position), best_parts[leader])
            else:
                parts = _raced(fitness(position), best_parts[particle] if race else [])
            if parts:
                known[key] = parts
                if sum(parts) < best_fitness[leader]:
                    leader, improved_at = particle, iteration
                if sum(parts) < best_fitness[particle]:
                    best_places[particle], best_fitness[particle] = place, sum(parts)
                    best_parts[particle] = parts
            history.append(
                Trial(
                    iteration=iteration,
                    particle=particle,
                    position=position,
                    fitness=sum(parts) if parts else None,
                    best_fitness=float(best_fitness[leader]),
                )
            )
            if on_trial:
                on_trial(history[-1])
        if iteration - improved_at >= patience:
            break
        inertia = _FIRST_INERTIA - iteration / iterations * (_FIRST_INERTIA - _LAST_INERTIA)
        own, social = rng.random((2, *places.shape))
        pulls = _OWN_PULL * own * (best_places - places)
        pulls += _SOCIAL_PULL * social * (best_places[leader] - places)
        velocities = np.clip(inertia * velocities + pulls, -_MAX_STEP, _MAX_STEP)
        places = np.clip(places + velocities, 0, 1)
    return Search(
        position=position_at(best_places[leader]), fitness=float(best_fitness[leader]), history=tuple(history)
    )


def _raced(parts: Iterable[float], rival: list[float]) -> list[float]:
    """All the parts, or none if they fall behind the rival's before the last."""
    done: list[float] = []
    for part in parts:
        done.append(part)
        if _RACE_FROM_PARTS <= len(done) < len(rival) and sum(done) > sum(rival[: len(done)]):
            return []
    return done


def _hurried(parts: Iterable[float], leader: list[float]) -> list[float]:
    """A guess never beats the leader, so the swarm's best is always measured in full."""
    done: list[float] = []
    for part in parts:
        done.append(part)
        if leader and (sum(done) > sum(leader[: len(done)]) + _ROUNDING or sum(done) >= sum(leader)):
            break
    return done + leader[len(done) :]


@dataclass(frozen=True, kw_only=True)
class Stopping:
    """A fold's fit ends once its held-out loss has not fallen by more than `min_gain` in ten rounds."""

    min_rounds: int = 1
    min_gain: float = 0.0


class _CrossValidation:
    """Each fold is binned once, for all the particles."""

    def __init__(
        self,
        features: NDArray[np.floating],
        labels: Integers,
        weights: NDArray[np.floating],
        fold_of_row: Integers,
        fixed: dict[str, Any],
        stopping: Stopping,
        checkpoints: Checkpoints,
    ) -> None:
        import xgboost

        self._fixed, self._stopping, self._checkpoints = fixed, stopping, checkpoints
        self._rounds: dict[tuple[float, ...], list[int]] = {}
        self._numbers = itertools.count()
        self._folds = []
        for fold in np.unique(fold_of_row):
            held, kept = fold_of_row == fold, fold_of_row != fold
            binning = {"max_bin": fixed.get("max_bin"), "nthread": fixed.get("nthread")}
            fitted = xgboost.QuantileDMatrix(features[kept], labels[kept], weight=weights[kept], **binning)
            self._folds.append((fitted, xgboost.DMatrix(features[held], labels[held], weight=weights[held])))

    def parameters(self, position: Position) -> dict[str, Any]:
        return self._fixed | {name: value for name, value in position.items() if name != _ROUNDS}

    def rounds(self, position: Position) -> int:
        return round(statistics.mean(self._rounds[tuple(position.values())]))

    def errors(self, position: Position) -> Iterator[float]:
        """They sum to one less the folds' mean accuracy: the paper's equation 4."""
        rounds = self._rounds[tuple(position.values())] = []
        for fold in self._folds:
            # A seeded search asks for the same fits in the same order, so a number names one.
            fit = functools.partial(self._fit, position, *fold)
            error, best_rounds = self._checkpoints.array(f"fit-{next(self._numbers)}", fit).tolist()
            rounds.append(int(best_rounds))
            yield error / len(self._folds)

    def _fit(self, position: Position, fitted: "DMatrix", held: "DMatrix") -> Floats:
        import xgboost

        booster, most = xgboost.Booster(self.parameters(position), [fitted, held]), int(position[_ROUNDS])
        best_loss, best_rounds = math.inf, most
        for rounds in range(1, most + 1):
            booster.update(fitted, rounds - 1)
            if rounds < self._stopping.min_rounds:
                continue
            if (loss := float(booster.eval(held).rpartition(":")[2])) < best_loss - self._stopping.min_gain:
                best_loss, best_rounds = loss, rounds
            elif rounds - best_rounds >= _STALE_ROUNDS:
                break
        chances = booster.predict(held, iteration_range=(0, best_rounds))
        is_wrong = (chances.argmax(1) if chances.ndim == 2 else chances > 0.5) != held.get_label()
        return np.array([np.average(is_wrong, weights=held.get_weight()), best_rounds], np.float64)


def objective(class_count: int) -> dict[str, Any]:
    if class_count <= 2:
        return {"objective": "binary:logistic"}
    return {"objective": "multi:softprob", "num_class": class_count}


def tune_xgboost(
    features: NDArray[np.floating],
    labels: Integers,
    groups: NDArray[Any],
    weights: NDArray[np.floating] | None = None,
    *,
    particles: int = 12,
    iterations: int = 15,
    folds: int = 5,
    bounds: Mapping[str, Range] = PAPER_BOUNDS,
    fixed: Mapping[str, Any] | None = None,
    patience: int = 4,
    race: bool = True,
    hurry: bool = False,
    stopping: Stopping | None = None,
    seed: int = 0,
    on_trial: Callable[[Trial], None] | None = None,
    checkpoints: Checkpoints | None = None,
) -> Tuning:
    """Minimise one less the weighted accuracy on folds that never split a group.

    `features` is (row, feature), and the other arrays are (row,). With a group for each row, the folds are
    the paper's stratified ones. `fixed` has XGBoost parameters that are not searched, such as `nthread`.
    """
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    if features.ndim != 2 or {labels.shape, groups.shape, weights.shape} != {features.shape[:1]}:
        raise InputError("Tuning takes a label, a group and a weight for each row of features.")
    if _ROUNDS not in bounds:
        raise InputError(f"The ranges have to include {_ROUNDS}.")
    fold_of_row = grouped_folds(labels, groups, folds, seed)
    given = objective(int(labels.max()) + 1) | {"seed": seed} | dict(fixed or {})
    validation = _CrossValidation(
        features, labels, weights, fold_of_row, given, stopping or Stopping(), checkpoints or Checkpoints()
    )
    search = minimise(
        validation.errors,
        bounds,
        particles=particles,
        iterations=iterations,
        patience=patience,
        race=race,
        hurry=hurry,
        seed=seed,
        on_trial=on_trial,
    )
    return Tuning(
        parameters=validation.parameters(search.position),
        rounds=validation.rounds(search.position),
        fitness=search.fitness,
        history=search.history,
    )
