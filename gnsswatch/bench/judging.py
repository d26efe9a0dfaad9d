"""What one detector's alarms in one run amount to. docs/bench.md has the definitions."""

from collections.abc import Sequence

import msgspec
import numpy as np

from gnsswatch.bench.outcome import Alarm, Limit, Outcome, onset_s_of, or_never
from gnsswatch.bench.truth import Truth
from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.records import EventKind

LIMITS_S: dict[Limit, float] = {"unaligned": 5.0, "jamming": 1.0, "from_start": 15.0}
POSITION_LIMIT_M, TIME_LIMIT_NS = 30.0, 100.0
CLEARING_S = 15.0


class Judgement(msgspec.Struct, frozen=True, kw_only=True):
    """None marks a question that does not arise in this run."""

    family: str
    name: str
    quiet_s: float
    """How long it ran before any attack."""
    false_alarms: list[Alarm]
    limit: Limit | None = None
    caught: bool | None = None
    delay_s: float | None = None
    within_limit: bool | None = None
    told_apart: bool | None = None
    position_error_m: float | None = None
    time_error_ns: float | None = None
    push_in_time: bool | None = None
    held: bool | None = None
    cleared: bool | None = None


def judge_run(run: Outcome, alarms: Sequence[Alarm]) -> Judgement:
    truth, onset_s = run.truth, or_never(onset_s_of(run.truth))
    judgement = Judgement(
        family=run.family,
        name=run.name,
        quiet_s=max(min(onset_s, run.stop_s) - run.start_s, 0.0),
        false_alarms=[alarm for alarm in alarms if alarm.t_s < onset_s],
    )
    if onset_s_of(truth) is None:
        return judgement

    wanted, from_s, counts_from_s = EventKind.SPOOFING, truth.spoofing_s, truth.spoofing_counts_from_s
    if from_s is None:
        wanted, from_s, counts_from_s = EventKind.JAMMING, onset_s, truth.jamming_s
    cleared_by_s = or_never(truth.end_s) + CLEARING_S
    during = [alarm for alarm in alarms if onset_s <= alarm.t_s <= cleared_by_s]
    catch = next((alarm for alarm in during if alarm.t_s >= from_s and alarm.kind in (wanted, None)), None)
    judgement = msgspec.structs.replace(
        judgement, limit=run.limit, caught=catch is not None, told_apart=_told_apart(truth, during)
    )
    if catch is None:
        return msgspec.structs.replace(
            judgement, within_limit=False if run.limit else None, push_in_time=False if run.push else None
        )

    delay_s = round(max(catch.t_s - or_never(counts_from_s), 0.0), 6)
    error_m = float(np.interp(catch.t_s, run.t_s, run.push_error_m)) if run.push else 0.0
    error_ns = error_m / LIGHT_SPEED_MPS * 1e9
    is_early = error_ns < TIME_LIMIT_NS if run.push == "time" else error_m < POSITION_LIMIT_M
    return msgspec.structs.replace(
        judgement,
        delay_s=delay_s,
        within_limit=delay_s <= LIMITS_S[run.limit] if run.limit else None,
        position_error_m=error_m if run.push == "position" else None,
        time_error_ns=error_ns if run.push == "time" else None,
        push_in_time=is_early if run.push else None,
        held=or_never(catch.until_s) >= min(or_never(run.fading_s), or_never(truth.end_s)),
        cleared=all(alarm.until_s is not None for alarm in during) if cleared_by_s <= run.stop_s else None,
    )


def _told_apart(truth: Truth, alarms: Sequence[Alarm]) -> bool | None:
    kinds = [alarm.kind for alarm in alarms if alarm.kind]
    if not kinds:
        return None
    if truth.spoofing_s is None:
        return EventKind.SPOOFING not in kinds
    is_jamming_first = or_never(truth.interference_s) < truth.spoofing_s
    return kinds[0] is (EventKind.JAMMING if is_jamming_first else EventKind.SPOOFING)
