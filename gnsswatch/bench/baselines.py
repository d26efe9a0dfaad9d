"""Three simpler detectors to compare with. Each gives a causal score for each step, and has a threshold."""

import functools
import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.bench.baseline_inputs import SPACINGS_CHIPS, STEP_S, Inputs
from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.jit import kernel
from gnsswatch.detector.trees import compile_trees
from gnsswatch.store.files import read_limited, read_versioned, write_whole

FORMAT_VERSION = 1
TUNED_BASELINES = Path(__file__).with_name("tuned_baselines")
BASELINE_NAMES = ("band power", "power and distortion", "paper XGBoost")

# Finest around no change, where a matched spoofer shows, and reaching beyond 50 dB.
POWER_EDGES_DB = 0.05 * np.sinh(np.arange(-5.1, 7.8, 0.2))
DISTORTION_EDGES = np.geomspace(1 / 32, 64, 45)

_SETTINGS, _BOOSTER = "baselines.json", "booster.json"
_OPENING_STEPS = round(2 / STEP_S)


class _Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    window_s: float
    """The time constant of the smoothing."""


class _Power(_Settings, frozen=True, kw_only=True):
    reference_s: float | None
    """The reference is the mean of the first 2 s. It then follows with this time constant, or stays."""

    def power_change_db(self, inputs: Inputs) -> Floats:
        reference_db = _followed(inputs.power_db, None, _OPENING_STEPS, self.reference_s)
        return _followed(np.nan_to_num(inputs.power_db - reference_db), None, 0, self.window_s)


class BandPower(_Power, frozen=True, kw_only=True):
    fall_weight: float
    """How much a fall in power counts, beside a rise."""

    def scores(self, inputs: Inputs) -> Floats:
        change_db = self.power_change_db(inputs)
        return np.where(change_db > 0, change_db, -self.fall_weight * change_db)


class PowerDistortion(_Power, frozen=True, kw_only=True):
    """After Wesson et al.: regions in the plane of band power and the peak's symmetric difference."""

    spacing_chips: float
    distortion_window_s: float
    distortion_reference_s: float | None
    """As `reference_s`, for each satellite's own difference. With None the reference is zero."""
    rank: int
    """The satellite with this place from the top speaks for the sky; with 0 their mean does."""
    hold_s: float
    """The time constant over which the cells' scores are gathered."""

    def cells(self, inputs: Inputs) -> tuple[Integers, Integers]:
        differences = inputs.differences[:, SPACINGS_CHIPS.index(self.spacing_chips)].astype(np.complex128)
        if self.distortion_reference_s:
            differences -= _followed(differences, inputs.prns, _OPENING_STEPS, self.distortion_reference_s)
        sizes = np.abs(_followed(differences, inputs.prns, 0, self.distortion_window_s))
        distortion = _over_satellites(sizes, inputs.steps, len(inputs.t_s), self.rank)
        change_db = self.power_change_db(inputs)
        return POWER_EDGES_DB.searchsorted(change_db), DISTORTION_EDGES.searchsorted(distortion)

    def scores(self, cells: tuple[Integers, Integers], regions: Floats) -> Floats:
        calmest = float(regions.min())
        return np.asarray(_followed(regions[cells] - calmest, None, 0, self.hold_s) + calmest)


class PaperXgboost(_Settings, frozen=True, kw_only=True):
    jamming_weight: float
    reference_s: float | None
    """Each satellite's suspicion counts from its own running mean over this long. With None, from zero."""
    rank: int

    def scores(self, inputs: Inputs, probabilities: Floats32) -> Floats:
        """`probabilities` is (row, 3): authentic, spoofed and jammed."""
        suspicion = probabilities[:, 1].astype(np.float64) + self.jamming_weight * probabilities[:, 2]
        if self.reference_s:
            suspicion -= _followed(suspicion, inputs.prns, _OPENING_STEPS, self.reference_s)
        smoothed = np.maximum(_followed(suspicion, inputs.prns, 0, self.window_s), 0)
        return _over_satellites(smoothed, inputs.steps, len(inputs.t_s), self.rank)


class Tuned(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    thresholds: dict[str, float]
    band_power: BandPower
    power_distortion: PowerDistortion
    paper_xgboost: PaperXgboost
    training: dict[str, Any]
    """How they were tuned and how they scored, for people to read."""
    regions: list[list[float]]
    """The score of each (power cell, distortion cell)."""


class Baselines:
    def __init__(self, folder: Path) -> None:
        self.tuned = read_versioned(folder / _SETTINGS, Tuned, FORMAT_VERSION)
        self._regions = np.array(self.tuned.regions)
        self._trees = compile_trees(read_limited(folder / _BOOSTER))

    def scores(self, inputs: Inputs) -> dict[str, Floats]:
        tuned = self.tuned
        scores = (
            tuned.band_power.scores(inputs),
            tuned.power_distortion.scores(tuned.power_distortion.cells(inputs), self._regions),
            tuned.paper_xgboost.scores(inputs, self._trees.probabilities(inputs.paper)),
        )
        return dict(zip(BASELINE_NAMES, scores, strict=True))


@functools.cache
def shipped_baselines() -> Baselines:
    return Baselines(TUNED_BASELINES)


def write_baselines(folder: Path, tuned: Tuned, booster_json: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / _BOOSTER, booster_json)
    write_whole(folder / _SETTINGS, msgspec.json.format(msgspec.json.encode(tuned), indent=0) + b"\n")


def _followed(
    values: NDArray[Any], prns: Integers | None, opening_steps: int, time_constant_s: float | None
) -> NDArray[Any]:
    """A running mean, for each satellite if they are given. Without an opening it starts from zero."""
    weight = -math.expm1(-STEP_S / time_constant_s) if time_constant_s else 0.0
    return _follow(values, np.zeros(len(values), np.int32) if prns is None else prns, opening_steps, weight)


@kernel
def _follow(values: NDArray[Any], slots: Integers, opening_steps: int, weight: float) -> NDArray[Any]:
    means, counts = np.zeros(PRN_COUNT + 1, values.dtype), np.zeros(PRN_COUNT + 1, np.int64)
    followed = np.empty_like(values)
    for row, slot in enumerate(slots):
        if np.isfinite(values[row]):
            counts[slot] += 1
            share = 1 / counts[slot] if counts[slot] <= opening_steps else weight
            means[slot] += share * (values[row] - means[slot])
        followed[row] = means[slot]
    return followed


@kernel
def _over_satellites(values: Floats, steps: Integers, step_count: int, rank: int) -> Floats:
    """Of values that are not negative. A step with too few satellites gives zero."""
    largest, sums, counts = np.zeros((step_count, rank)), np.zeros(step_count), np.zeros(step_count)
    for row, step in enumerate(steps):
        value = values[row]
        sums[step] += value
        counts[step] += 1
        for place in range(rank):
            largest[step, place], value = max(largest[step, place], value), min(largest[step, place], value)
    for step in range(step_count):
        # The mean of a few survivors would be as noisy as one satellite.
        sums[step] = largest[step, rank - 1] if rank else sums[step] / max(counts[step], 4)
    return sums
