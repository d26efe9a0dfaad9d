"""Detection rate, delay and false alarms of several detectors, on the same flights and attacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from gnsswatch.bench.dice import Dice
from gnsswatch.bench.flight.attacks import ATTACKS
from gnsswatch.capture.flight.log import FlightLog
from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.errors import InputError
from gnsswatch.detector.flight.alarms import spoofing_causes
from gnsswatch.detector.flight.evidence import Evidence
from gnsswatch.detector.flight.student import Predictor

FORMAT_VERSION = 1
DEADLINE_S, LEAST_TRIALS = 30.0, 40
TEACHER, STUDENT, WHOLE_CHECK = "teacher", "student", "flight check"

_MIN_LEAD_IN_S, _LEAD_IN_S = 20.0, 100.0
_ALARM_S = 10.0


@dataclass(frozen=True)
class Kinematics:
    """No network: the IMU's acceleration as it is."""

    threshold: float

    def predict_mps2(self, steps: Records) -> Floats:
        return np.asarray(steps["inputs"][:, 3:])


class Detection(msgspec.Struct, frozen=True, kw_only=True):
    trials: int
    found: int
    median_delay_s: float | None
    longest_delay_s: float | None


class DetectorScores(msgspec.Struct, frozen=True, kw_only=True):
    false_alarms: int
    false_alarms_per_hour: float
    attacks: dict[str, Detection]


class Lag(msgspec.Struct, frozen=True, kw_only=True):
    """The student against its teacher, in trials."""

    both_found: int
    more_than_one_fix_later: int
    most_fixes_later: int
    teacher_alone: int
    student_alone: int


class FlightScores(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    flights: int
    hours: float
    detectors: dict[str, DetectorScores]
    lag: Lag | None


def score_flights(
    flights: Sequence[FlightLog],
    predictors: Mapping[str, Predictor],
    *,
    least_trials: int = LEAST_TRIALS,
    seed: int = 0,
    on_flight: Callable[[int], None] | None = None,
) -> FlightScores:
    """Each predictor alone, and the one called `STUDENT` also with the receiver's evidence.

    An attack is found by a first alarm within `DEADLINE_S`. An alarm before the onset makes it a miss.
    """
    if not (roomy := sum(map(has_room_for_attacks, flights))):
        raise InputError(f"An attack needs a flight with {_MIN_LEAD_IN_S + DEADLINE_S:.0f} s of fixes.")
    hours, onsets_per_flight = hours_of(flights), -(-least_trials // roomy)
    false_alarms = dict.fromkeys([*predictors, WHOLE_CHECK], 0)
    trials: list[list[list[tuple[float, float]]]] = []
    for number, flight in enumerate(flights):
        for name, alarms_s in _alarms_s(flight, predictors):
            false_alarms[name] += count_alarms(alarms_s)
        dice, (start_s, end_s) = Dice(f"onsets {number}", seed), _open_span_s(flight)
        for _ in range(onsets_per_flight if start_s < end_s else 0):
            onset_s, course_rad = dice.between(start_s, end_s), dice.between(0, 2 * np.pi)
            part = flight.between(onset_s - _LEAD_IN_S, onset_s + DEADLINE_S)
            attacked = (attack.added_to(part, onset_s, course_rad) for attack in ATTACKS)
            trials.append([[*_outcomes(one, predictors, onset_s)] for one in attacked])
        if on_flight:
            on_flight(number + 1)
    delays_s, fixes = np.array(trials).T  # (detector, attack, trial)
    detectors = {
        name: DetectorScores(
            false_alarms=count,
            false_alarms_per_hour=round(count / hours, 3),
            attacks={str(attack): _detection(one) for attack, one in zip(ATTACKS, delays_s[n], strict=True)},
        )
        for n, (name, count) in enumerate(false_alarms.items())
    }
    by_name = dict(zip(false_alarms, fixes, strict=True))
    lag = _lag(by_name[TEACHER], by_name[STUDENT]) if TEACHER in predictors else None
    return FlightScores(flights=len(flights), hours=round(hours, 3), detectors=detectors, lag=lag)


def hours_of(flights: Sequence[FlightLog]) -> float:
    return sum(end_s - start_s for start_s, end_s in (flight.span_s for flight in flights)) / 3600


def count_alarms(alarms_s: Floats) -> int:
    """Fixes that raise one close together count once."""
    return int(np.count_nonzero(np.diff(alarms_s, prepend=-np.inf) > _ALARM_S))


def has_room_for_attacks(flight: FlightLog) -> bool:
    start_s, end_s = _open_span_s(flight)
    return bool(start_s < end_s)


def _open_span_s(flight: FlightLog) -> tuple[float, float]:
    t_s = flight.fixes["t_s"][np.isfinite(flight.fixes["lat_deg"])]
    return (t_s[0] + _MIN_LEAD_IN_S, t_s[-1] - DEADLINE_S) if t_s.size else (0, 0)


def _alarms_s(flight: FlightLog, predictors: Mapping[str, Predictor]) -> Iterator[tuple[str, Floats]]:
    """Every fix that would raise an alarm, as though none held."""
    whole = Evidence(flight, predictors[STUDENT])
    alone = Evidence(flight, predictors[STUDENT], use_receiver=False)
    for name, predictor in predictors.items():
        yield name, alone.t_s[alone.departure_from(predictor).held_ratio > 1]
    is_spoofed = np.any([holds for holds, _ in spoofing_causes(whole)], axis=0)
    yield WHOLE_CHECK, whole.t_s[is_spoofed | whole.is_jammed]


def _outcomes(
    flight: FlightLog, predictors: Mapping[str, Predictor], onset_s: float
) -> Iterator[tuple[float, float]]:
    """For each detector the delay, and the number of the alarm's fix. Both are NaN for a miss."""
    for _, alarms_s in _alarms_s(flight, predictors):
        is_found = alarms_s.size and alarms_s[0] > onset_s
        yield (
            (alarms_s[0] - onset_s, flight.fixes["t_s"].searchsorted(alarms_s[0]))
            if is_found
            else (np.nan, np.nan)
        )


def _detection(delays_s: Floats) -> Detection:
    found_s = delays_s[np.isfinite(delays_s)]
    median_s, longest_s = (
        np.percentile(found_s, [50, 100]).round(2).tolist() if found_s.size else (None, None)
    )
    return Detection(
        trials=len(delays_s), found=len(found_s), median_delay_s=median_s, longest_delay_s=longest_s
    )


def _lag(teacher_fixes: Floats, student_fixes: Floats) -> Lag:
    later = student_fixes - teacher_fixes
    both = later[np.isfinite(later)]
    return Lag(
        both_found=len(both),
        more_than_one_fix_later=int((both > 1).sum()),
        most_fixes_later=int(both.max(initial=0)),
        teacher_alone=int(np.isfinite(teacher_fixes).sum()) - len(both),
        student_alone=int(np.isfinite(student_fixes).sum()) - len(both),
    )


def score_table(scores: FlightScores) -> tuple[list[str], list[list[str]]]:
    """Headings and rows: the share found and the median delay."""

    def cell(one: Detection) -> str:
        return f"{one.found / one.trials:.0%}" + (f", {one.median_delay_s:.1f} s" if one.found else "")

    detectors = scores.detectors.values()
    rows = [[name, *(cell(one.attacks[name]) for one in detectors)] for name in map(str, ATTACKS)]
    rows.append(["false alarms an hour", *(f"{one.false_alarms_per_hour:.2f}" for one in detectors)])
    return ["Attack", *scores.detectors], rows


def score_notes(scores: FlightScores) -> list[str]:
    trials = next(iter(scores.detectors[STUDENT].attacks.values())).trials
    notes = [
        f"Each cell is the share of {trials} simulated attacks found within {DEADLINE_S:.0f} s, and the "
        f"median delay. False alarms are from {scores.hours:.2f} h in {scores.flights} benign flights."
    ]
    if lag := scores.lag:
        notes.append(
            f"Of {lag.both_found} attacks that both found, the student was more than one fix after its "
            f"teacher in {lag.more_than_one_fix_later} (at most {lag.most_fixes_later} fixes). The teacher "
            f"alone found {lag.teacher_alone} more, and the student alone {lag.student_alone}."
        )
    return notes
