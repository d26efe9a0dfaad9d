"""The labelled `field` rows that one simulated run gives for training."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnsswatch.bench.dice import Dice
from gnsswatch.bench.scenario import Scenario
from gnsswatch.bench.truth import attack_labels
from gnsswatch.core.arrays import Flags, Floats, Floats32, Integers, Records
from gnsswatch.core.records import Epochs
from gnsswatch.features.field import FIELD, FieldResiduals

# One row in so many is kept. Neighbouring epochs are nearly the same, and most authentic ones are dull.
_THIN_ONSET, _THIN_FALSE, _THIN_STIRRED, _THIN_DULL = 15, 50, 40, 300
_ONSET_S, _ONSET_WEIGHT = 3.0, 2.0
_USUAL_SATELLITES, _FEWEST_SATELLITES = 8, 3
_BYSTANDER_WEIGHT = 0.3  # to doubt a true signal during an attack, or just after it, raises no false alarm
_SETTLING_S = 1.5
_LATE_START_S = 15.0
_LATE_FALSE_WEIGHT = 0.5


class Rows(NamedTuple):
    features: Floats32
    """(row, feature), in the order of `FIELD_NAMES`."""
    labels: Integers
    weights: Floats32


def joined(parts: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def labelled_rows(scenario: Scenario, run: Sequence[Epochs]) -> Rows:
    """Of the whole run, and again as a monitor that was started in the middle of it would see them."""
    rng = np.random.default_rng(scenario.seed)
    parts = [_sampled(scenario, run, rng)]
    for start_s in _late_starts_s(scenario):
        later = [epochs for epochs in run if 0 <= epochs.band["t_s"][0] - start_s < _LATE_START_S]
        rows = _sampled(scenario, later, rng, from_s=start_s + _SETTLING_S)
        parts.append(
            rows._replace(
                weights=rows.weights * np.where(rows.labels, _LATE_FALSE_WEIGHT, 1).astype(np.float32)
            )
        )
    return joined(parts)


def _late_starts_s(scenario: Scenario) -> Iterator[float]:
    """In a push or an unaligned attack, just before a blockage lifts, or anywhere in a benign run."""
    dice, attack = Dice("late start", scenario.seed), scenario.attack
    if attack is None:
        yield dice.between(0, max(scenario.duration_s - _LATE_START_S, 0))
        ends_s = sorted(
            {fade.end_s - fade.ramp_s for fade in scenario.fades if fade.end_s < scenario.duration_s}
        )
        yield from (max(end_s - dice.between(2, 8), 0) for end_s in ends_s[:3])
    elif (
        math.isinf(attack.end_s)
        and (attack.push_mps or not attack.is_aligned)
        and not attack.constant_amplitude
    ):
        yield attack.push_start_s + dice.between(0, 8)


def _sampled(
    scenario: Scenario, run: Sequence[Epochs], rng: np.random.Generator, from_s: float = 0.0
) -> Rows:
    residuals = FieldResiduals()
    fields, times_s, prns = [np.empty(0, np.uint8)], [np.empty(0)], [np.empty(0, np.int32)]
    for epochs in run:
        fields.append(residuals.update(epochs.channels, epochs.band)[0].reshape(-1).view(np.uint8))
        times_s.append(epochs.channels["t_s"].ravel())
        prns.append(epochs.channels["PRN"].ravel())
    field, t_s, prn = np.concatenate(fields).view(FIELD), np.concatenate(times_s), np.concatenate(prns)
    labels = attack_labels(scenario, t_s, prn)
    is_onset = t_s < (scenario.attack.start_s + _ONSET_S if scenario.attack else 0)
    thinning = np.where(
        labels,
        np.where(is_onset, _THIN_ONSET, _THIN_FALSE),
        np.where(_is_stirred(field), _THIN_STIRRED, _THIN_DULL),
    )
    kept = ~np.isnan(field["cn0_dbhz"]) & (t_s >= from_s) & (rng.random(len(t_s)) * thinning < 1)
    kept &= ~_is_unteachable(scenario, t_s, prn, labels)
    # An attack on three satellites matters as much as one on ten.
    false_weight = _USUAL_SATELLITES / max(len(np.unique(prn[labels > 0])), _FEWEST_SATELLITES)
    weights = (
        thinning / _THIN_FALSE * np.where(labels, false_weight * np.where(is_onset, _ONSET_WEIGHT, 1), 1)
    )
    if scenario.attack:
        weights[(labels == 0) & (t_s > scenario.attack.start_s)] *= _BYSTANDER_WEIGHT
    return Rows(field[kept][:, None].view(np.float32), labels[kept], weights[kept].astype(np.float32))


def _is_stirred(field: Records) -> Flags:
    is_stirred: Flags = (field["sky_third_unrest_sigmas"] > 3.5) | (field["sky_third_ripple_db"] > 4)
    is_stirred |= (field["sky_third_code_kink_sigmas"] > 3) | (field["sky_code_kink_sigmas"] > 2)
    is_stirred |= np.isfinite(field["second_peak_chips"]) | (field["sky_jolt_age_s"] < 10)
    return is_stirred


def _is_unteachable(scenario: Scenario, t_s: Floats, prns: Integers, labels: Integers) -> Flags:
    """A false signal that is on and too weak for a label; one that, by design, changes nothing yet."""
    if (attack := scenario.attack) is None:
        return np.zeros(len(t_s), np.bool_)
    is_on = (t_s >= attack.start_s - scenario.lost_before_s(attack.start_s)) & (
        t_s < attack.end_s + _SETTLING_S
    )
    is_hidden = attack.constant_amplitude & (t_s < attack.push_start_s + _SETTLING_S)
    return np.asarray(is_on & (is_hidden | ((labels == 0) & np.isin(prns, np.unique(prns[labels > 0])))))
