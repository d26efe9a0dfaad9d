"""From a flight's evidence to its events, the state at each fix, and its verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Flags, Floats, Integers
from gnsswatch.core.records import STATES, Event, EventKind, Verdict
from gnsswatch.detector.flight.evidence import Evidence, has_lasted
from gnsswatch.detector.verdict import MIN_JUDGED_FRACTION
from gnsswatch.features.motion import STEP_S
from gnsswatch.features.motion_receiver import WALK_S

_RECOVERY_S = 10.0
_GAP_S = 2.6
_MAX_START_UP_S = 120.0  # a cold receiver has had time to settle
_HEALTH_WORDS = {
    "satellites": "{now:.0f} satellites, from {before:.0f}",
    "horizontal_accuracy_m": "accuracy {now:.1f} m, from {before:.1f}",
    "speed_accuracy_mps": "speed accuracy {now:.2f} m/s, from {before:.2f}",
    "noise": "noise level {now:.0f}, from {before:.0f}",
    "jamming_indicator": "jamming indicator {now:.0f}, from {before:.0f}",
    "interference_flag": "the receiver warns of interference",
}


@dataclass(frozen=True, kw_only=True)
class Judgement:
    events: list[Event]
    states: Integers
    """At each fix, as an index of `STATES`."""
    judged_fraction: float
    verdict: Verdict
    message: str

    @property
    def first_alarm_s(self) -> float | None:
        alarms = (EventKind.SPOOFING, EventKind.JAMMING)
        return next((event.t_s for event in self.events if event.kind in alarms), None)


def judge(evidence: Evidence, spoofed_chances: Floats | None = None) -> Judgement:
    """`spoofed_chances` is a classifier's opinion of each fix, as one more piece of evidence.

    A spoofing alarm holds to the end: nothing in a log shows that the true sky is back.
    """
    t_s, causes = evidence.t_s, spoofing_causes(evidence, spoofed_chances)
    firsts = sorted(
        ((int(holds.argmax()), say) for holds, say in causes if holds.any()), key=lambda one: one[0]
    )
    is_spoofed = np.arange(len(t_s)) >= (firsts[0][0] if firsts else len(t_s))
    is_jammed = _held_until(evidence.is_jammed, has_lasted(t_s, ~np.any(evidence.signs, axis=0), _RECOVERY_S))
    events = [
        Event(
            t_s=_time_s(t_s[row]), kind=EventKind.RECEIVER if later else EventKind.SPOOFING, evidence=say(row)
        )
        for later, (row, say) in enumerate(firsts)
    ]
    events += _jamming_events(evidence, is_jammed, is_spoofed)
    events += _receiver_events(evidence, is_spoofed | is_jammed)
    events.sort(key=lambda event: event.t_s)
    states = np.select(
        [is_spoofed, is_jammed, evidence.steps["judged"]],
        [STATES.index(state) for state in (Verdict.SPOOFING, Verdict.JAMMING, Verdict.AUTHENTIC)],
        STATES.index(Verdict.UNDECIDED),
    )
    judged = _judged_fraction(evidence, states != STATES.index(Verdict.UNDECIDED))
    verdict, message = _verdict(evidence, events, judged)
    return Judgement(events=events, states=states, judged_fraction=judged, verdict=verdict, message=message)


def _time_s(t_s: float) -> float:
    return round(float(t_s), 6)


def _held_until(begins: Flags, ends: Flags) -> Flags:
    last_begun, last_ended = (
        np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1)) for flags in (begins, ends)
    )
    return np.asarray(last_begun > last_ended)


def spoofing_causes(
    evidence: Evidence, chances: Floats | None = None
) -> list[tuple[Flags, Callable[[int], str]]]:
    """For each, the fixes at which it holds, and how to word it at one of them."""
    t_s, departure, walk, leap = evidence.t_s, evidence.departure, evidence.walk, evidence.leap

    def departed(row: int) -> str:
        doubted = evidence.steps["anchor"][row]
        distance_m = float(np.linalg.norm(departure.residual_m[doubted]))
        return (
            f"the fix at {t_s[doubted]:.2f} s lay {distance_m:.1f} m from where the IMU put it, against a "
            f"limit of {distance_m / departure.ratio[doubted]:.1f} m, and the fixes stayed away"
        )

    def walked(row: int) -> str:
        return (
            f"the track moved {walk.distance_m[row]:.1f} m away from the receiver's own velocity within "
            f"{WALK_S:.0f} s, against a limit of {walk.limit_m[row]:.1f} m"
        )

    def leapt(row: int) -> str:
        return (
            f"the fix leapt {leap.distance_m[row]:,.0f} m, where a drone could go {leap.limit_m[row]:,.0f} m"
        )

    causes: list[tuple[Flags, Callable[[int], str]]] = [
        (departure.held_ratio > 1, departed),
        (evidence.has_walked, walked),
        (leap.is_over, leapt),
    ]
    if chances is not None:
        is_classed = has_lasted(t_s, chances > 0.5, STEP_S)
        causes.append(
            (is_classed, lambda row: f"the classifier gives spoofing a chance of {chances[row]:.0%}")
        )
    return causes


def _symptoms(evidence: Evidence, row: int) -> str:
    fix = evidence.flight.fixes[row]
    words = ["no fix"] if np.isnan(fix["lat_deg"]) else []
    words += [
        _HEALTH_WORDS[name].format(now=fix[name], before=health.baseline[row])
        for name, health in evidence.health.items()
        if health.is_worse[row]
    ]
    if evidence.departure.is_doubted[row]:
        words.append(
            f"the fix is {np.linalg.norm(evidence.departure.residual_m[row]):.1f} m from its prediction"
        )
    return "; ".join(words)


def _jamming_events(evidence: Evidence, is_jammed: Flags, is_spoofed: Flags) -> Iterator[Event]:
    for row in np.flatnonzero(np.diff(is_jammed, prepend=False)).tolist():
        if is_jammed[row]:
            kind, text = EventKind.JAMMING, f"the receiver is disturbed: {_symptoms(evidence, row)}"
        else:
            kind, text = EventKind.CLEAR, f"the receiver has been healthy for {_RECOVERY_S:.0f} s"
        yield Event(
            t_s=_time_s(evidence.t_s[row]),
            kind=EventKind.RECEIVER if is_spoofed[row] else kind,
            evidence=text,
        )


def _receiver_events(evidence: Evidence, is_alarmed: Flags) -> Iterator[Event]:
    t_s, flight, (fewer, vaguer, _) = evidence.t_s, evidence.flight, evidence.signs
    start_s, end_s = flight.span_s

    def note(at_s: float, text: str) -> Event:
        return Event(t_s=_time_s(at_s), kind=EventKind.RECEIVER, evidence=text)

    def onsets(holds: Flags) -> list[int]:
        rows = np.flatnonzero(holds)
        return list(rows[np.diff(t_s[rows], prepend=-np.inf) > _RECOVERY_S].tolist())

    if flight.missing_sensors:
        yield note(start_s, f"the log has no {', no '.join(flight.missing_sensors)}")
    times_s = np.append(t_s, end_s)
    for row in np.flatnonzero(np.diff(times_s) > _GAP_S).tolist():
        yield note(times_s[row + 1], f"no fix was logged for {times_s[row + 1] - times_s[row]:.1f} s")
    anchor = evidence.steps["anchor"]
    for row in onsets(evidence.departure.is_doubted[anchor] & evidence.steps["measured"] & ~is_alarmed):
        distance_m = np.linalg.norm(evidence.departure.residual_m[anchor[row]])
        yield note(
            t_s[row],
            f"a glitch: the fix at {t_s[anchor[row]]:.2f} s was {distance_m:.1f} m off, and came back",
        )
    for row in onsets(evidence.is_upset):
        yield note(t_s[row], "a blow, a tumble or an upturned airframe: motion is not judged meanwhile")
    is_degraded = fewer & (vaguer | np.isnan(flight.fixes["lat_deg"]))
    for row in onsets(has_lasted(t_s, is_degraded, 2 * STEP_S) & ~is_alarmed):
        yield note(t_s[row], f"signal degraded, perhaps by blockage: {_symptoms(evidence, row)}")


def _judged_fraction(evidence: Evidence, is_judged: Flags) -> float:
    """Of the time after start-up, which ends with the first fix that could be judged."""
    if not is_judged.any():
        return 0.0
    t_s, (start_s, end_s) = evidence.t_s, evidence.flight.span_s
    begun_s = min(t_s[is_judged.argmax()], start_s + _MAX_START_UP_S)
    held_s = np.diff(t_s, append=end_s).clip(max=_GAP_S)
    return round(float(held_s[is_judged].sum() / max(end_s - begun_s, STEP_S)), 4)


def _verdict(evidence: Evidence, events: list[Event], judged: float) -> tuple[Verdict, str]:
    for verdict in (Verdict.SPOOFING, Verdict.JAMMING):
        if alarm := next((event for event in events if event.kind == EventKind(verdict)), None):
            return verdict, f"Alarm at {alarm.t_s:.2f} s: {alarm.evidence}."
    missing = evidence.flight.missing_sensors
    lack = f" The log has no {', no '.join(missing)}." if missing else ""
    placed = int(np.isfinite(evidence.flight.fixes["lat_deg"]).sum())
    if judged >= MIN_JUDGED_FRACTION:
        return (
            Verdict.AUTHENTIC,
            f"No alarm on {placed:,} fixes, with {judged:.0%} of the flight judged.{lack}",
        )
    if not placed:
        cause = "There is no 3D fix to judge."
    elif not evidence.inertial.is_there:
        cause = "No alarm, but there is no motion to hold the fixes against."
    elif not judged:
        cause = "No fix could be judged: the log is too short, or its fixes are too poor or too far apart."
    else:
        cause = (
            f"Only {judged:.0%} of the flight could be judged, and a verdict takes "
            f"{MIN_JUDGED_FRACTION:.0%}. That needs good fixes, and the IMU and attitude at 2 Hz or more."
        )
    return Verdict.UNDECIDED, cause + lack
