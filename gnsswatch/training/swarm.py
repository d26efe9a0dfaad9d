"""The PIR paper's particle swarm (its algorithm 1, section 3.3 and table 3), and XGBoost tuned by it."""

import contextlib
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.errors import InputError
from gnsswatch.jobs.parallel import Pool, open_pool
from gnsswatch.training.checkpoints import Checkpoints
from gnsswatch.training.fold_fits import ROUNDS, Fit, Folds, Score
from gnsswatch.training.fold_fits import Stopping as Stopping
from gnsswatch.training.splits import grouped_folds

Position: TypeAlias = dict[str, float]

# The paper gives none of these. They are the customary values.
_FIRST_INERTIA, _LAST_INERTIA = 0.9, 0.4
_OWN_PULL = _SOCIAL_PULL = 2.0
_MAX_STEP = 0.3  # of a range; with such pulls, unlimited speeds would only bounce between the bounds
_RACE_FROM_PARTS = 2
_ROUNDING = 1e-9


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
    ROUNDS: Range(50, 200, is_whole=True),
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


class Prospect(NamedTuple):
    """A position that is yet to be measured."""

    position: Position
    is_given_up: Callable[[Sequence[float]], bool]
    """After these parts, if the bests stay as they are now."""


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
    foresee: Callable[[list[Prospect]], None] | None = None,
) -> Search:
    """Stops early once the best has not improved for `patience` iterations.

    A position's fitness is the sum of the parts that `fitness` yields, such as one for each fold. Only a
    particle's best steers the swarm, so `race` gives up a position that trails it after two parts or more.
    `hurry` gives one up as soon as it trails the swarm's best, and guesses that the rest would have tied.
    Before each position, `foresee` is told of it and of the iteration's later ones, to work ahead.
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

    def prospect(particle: int, position: Position) -> Prospect:
        if hurry:
            return Prospect(position, functools.partial(_trails_leader, best_parts[leader]))
        return Prospect(position, functools.partial(_loses_race, best_parts[particle] if race else []))

    for iteration in range(1, iterations + 1):
        positions = [*map(position_at, places)]
        for particle, (place, position) in enumerate(zip(places, positions, strict=True)):
            key = tuple(position.values())
            if key in known:
                parts = known[key]
            else:
                if foresee:
                    later = itertools.islice(enumerate(positions), particle, None)
                    foresee([prospect(n, one) for n, one in later if tuple(one.values()) not in known])
                parts, is_given_up = _measured(fitness(position), prospect(particle, position))
                if is_given_up:
                    # A guess never beats the leader, so the swarm's best is always measured in full.
                    parts = parts + best_parts[leader][len(parts) :] if hurry else []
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


def _measured(parts: Iterable[float], prospect: Prospect) -> tuple[list[float], bool]:
    """The parts, as far as they were needed, and whether the position was given up."""
    done: list[float] = []
    for part in parts:
        done.append(part)
        if prospect.is_given_up(done):
            return done, True
    return done, False


def _loses_race(rival: Sequence[float], done: Sequence[float]) -> bool:
    return _RACE_FROM_PARTS <= len(done) < len(rival) and sum(done) > sum(rival[: len(done)])


def _trails_leader(leader: Sequence[float], done: Sequence[float]) -> bool:
    return bool(leader) and (sum(done) > sum(leader[: len(done)]) + _ROUNDING or sum(done) >= sum(leader))


class _CrossValidation:
    """The swarm asks for one fit at a time. Spare workers make those that it is likely to ask for next.

    A fit that it never asks for is ignored, so the search does not depend on the workers.
    """

    def __init__(self, pool: Pool[Fit, Score], fold_count: int, checkpoints: Checkpoints) -> None:
        self._pool, self._fold_count, self._checkpoints = pool, fold_count, checkpoints
        self._prospects: list[Prospect] = []
        self._begun: set[Fit] = set()
        self._scores: dict[Fit, Score] = {}
        self._numbers = itertools.count()

    def foresee(self, prospects: list[Prospect]) -> None:
        self._prospects = prospects

    def rounds(self, position: Position) -> int:
        return round(statistics.mean(self._scores[fit].rounds for fit in self._fits(position)))

    def errors(self, position: Position) -> Iterator[float]:
        """They sum to one less the folds' mean accuracy: the paper's equation 4."""
        for fit in self._fits(position):
            # A seeded search asks for the same fits in the same order, so a number names one.
            kept = self._checkpoints.array(f"fit-{next(self._numbers)}", functools.partial(self._fit, fit))
            self._scores[fit] = Score(float(kept[0]), int(kept[1]))
            yield self._part(fit)

    def _fits(self, position: Position) -> list[Fit]:
        return [Fit(tuple(position.items()), fold) for fold in range(self._fold_count)]

    def _part(self, fit: Fit) -> float:
        return self._scores[fit].error / self._fold_count

    def _fit(self, fit: Fit) -> Floats:
        while fit not in self._scores:
            self._pool.fill(self._to_begin(fit))
            self._scores.update(self._pool.finished())
        return np.array(self._scores[fit], np.float64)

    def _to_begin(self, needed: Fit) -> Iterator[Fit]:
        """After `needed`, first the fits that depend on the fewest results which are not yet known."""
        likely: list[tuple[int, Fit]] = []
        for position, is_given_up in self._prospects:
            fits = self._fits(position)
            parts = [*map(self._part, itertools.takewhile(self._scores.__contains__, fits))]
            if not any(is_given_up(parts[: count + 1]) for count in range(len(parts))):
                likely += enumerate(fits[len(parts) :])
        likely.sort(key=lambda one: (one[0], one[1].fold))
        for fit in (needed, *(fit for _, fit in likely)):
            if fit not in self._begun:
                self._begun.add(fit)
                yield fit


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
    workers: int | None = None,
    scheduler: str | None = None,
) -> Tuning:
    """Minimise one less the weighted accuracy on folds that never split a group.

    `features` is (row, feature), and the other arrays are (row,). With a group for each row, the folds are
    the paper's stratified ones. `fixed` has XGBoost parameters that are not searched, such as `max_bin`.
    Fits run side by side, each on one thread; `nthread` in `fixed` is the default for `workers`.
    """
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    if features.ndim != 2 or {labels.shape, groups.shape, weights.shape} != {features.shape[:1]}:
        raise InputError("Tuning takes a label, a group and a weight for each row of features.")
    if ROUNDS not in bounds:
        raise InputError(f"The ranges have to include {ROUNDS}.")
    fold_of_row = grouped_folds(labels, groups, folds, seed)
    given = objective(int(labels.max()) + 1) | {"seed": seed} | dict(fixed or {})
    fitter = Folds(features, labels, weights, fold_of_row, given, stopping or Stopping())
    workers = workers or given.get("nthread")
    with (
        open_pool(fitter, workers=workers, scheduler=scheduler, releases_gil=True) as pool,
        contextlib.closing(fitter),
    ):
        validation = _CrossValidation(pool, fitter.count, checkpoints or Checkpoints())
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
            foresee=validation.foresee,
        )
    return Tuning(
        parameters=fitter.parameters(search.position),
        rounds=validation.rounds(search.position),
        fitness=search.fitness,
        history=search.history,
    )
