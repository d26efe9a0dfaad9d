"""The attack bench's results: each detector's figures, by family and in total."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec
import numpy as np

from gnsswatch.bench.figures import (
    ClassFigures,
    FalseAlarmRate,
    Share,
    Spread,
    class_figures,
    false_alarm_rate,
    share,
    spread,
)
from gnsswatch.bench.judging import LIMITS_S, Judgement, judge_run
from gnsswatch.bench.outcome import Limit, Outcome, onset_s_of
from gnsswatch.bench.thresholds import alarms_above, matched_threshold

FORMAT_VERSION = 1


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """What runs have to share to be scored together."""

    format_version: int = FORMAT_VERSION
    data: Literal["simulated", "recorded"]
    generator: str | None = None
    first_seed: int | None = None
    model: str
    code: str


class Score(msgspec.Struct, frozen=True, kw_only=True):
    runs: int
    caught: Share
    told_apart: Share
    delay_s: Spread | None
    within_limit: dict[Limit, Share]
    position_error_m: Spread | None
    time_error_ns: Spread | None
    pushes_in_time: Share
    held: Share
    cleared: Share
    false_alarms: FalseAlarmRate
    lead_in_false_alarms: FalseAlarmRate


class Failure(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    family: str
    name: str
    t_s: float | None = None
    detail: str = ""


class DetectorResults(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    threshold_from: Literal["training", "matching"] | None = None
    threshold: float | None = None
    total: Score
    families: dict[str, Score]
    delays_s: list[float]
    misses: list[Failure]
    false_alarms: list[Failure]


class Results(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    setup: Setup
    detector: DetectorResults
    baselines: list[DetectorResults]
    epochs: ClassFigures
    epochs_by_family: dict[str, ClassFigures]
    benign_undecided_hours: float
    unjudged: list[Failure]
    """Runs in which no channel could be judged, or that the pipeline gave up on."""
    runs: list[Judgement]


def score(setup: Setup, outcomes: Sequence[Outcome], thresholds: Mapping[str, float]) -> Results:
    """`thresholds` has each baseline's trained one."""
    runs = [judge_run(run, run.alarms) for run in outcomes]
    detector = _detector_results("gnsswatch", runs)
    benign = [run for run in outcomes if onset_s_of(run.truth) is None and run.t_s]
    baselines = []
    for name, threshold in thresholds.items():
        baselines.append(_baseline_results(name, outcomes, "training", threshold))
        if benign:
            allowed = detector.total.false_alarms.count
            matched = matched_threshold([run.baseline_scores[name] for run in benign], allowed)
            baselines.append(_baseline_results(name, outcomes, "matching", matched))
    return Results(
        setup=setup,
        detector=detector,
        baselines=baselines,
        epochs=_class_figures(outcomes),
        epochs_by_family={
            family: _class_figures([run for run in outcomes if run.family == family])
            for family in detector.families
        },
        benign_undecided_hours=sum(run.undecided_s for run in benign) / 3600,
        unjudged=[
            Failure(family=run.family, name=run.name, detail=run.refusal or "it was undecided throughout")
            for run in outcomes
            if run.refusal or run.undecided_s > run.stop_s - run.start_s - 0.01
        ],
        runs=runs,
    )


def _class_figures(outcomes: Sequence[Outcome]) -> ClassFigures:
    return class_figures(np.sum([run.confusion for run in outcomes], axis=0))


def _baseline_results(
    name: str, outcomes: Sequence[Outcome], origin: Literal["training", "matching"], threshold: float
) -> DetectorResults:
    runs = [judge_run(run, alarms_above(run.t_s, run.baseline_scores[name], threshold)) for run in outcomes]
    return msgspec.structs.replace(_detector_results(name, runs), threshold_from=origin, threshold=threshold)


def _detector_results(name: str, runs: Sequence[Judgement]) -> DetectorResults:
    families: dict[str, list[Judgement]] = {}
    for run in runs:
        families.setdefault(run.family, []).append(run)
    return DetectorResults(
        name=name,
        total=_score(runs),
        families={family: _score(some) for family, some in families.items()},
        delays_s=sorted(_known(run.delay_s for run in runs)),
        misses=[Failure(family=run.family, name=run.name) for run in runs if run.caught is False],
        false_alarms=[
            Failure(
                family=run.family,
                name=run.name,
                t_s=round(alarm.t_s, 2),
                detail=f"{alarm.kind}: {alarm.evidence}" if alarm.kind else "",
            )
            for run in runs
            for alarm in run.false_alarms
        ],
    )


def _score(runs: Sequence[Judgement]) -> Score:
    return Score(
        runs=len(runs),
        caught=share(run.caught for run in runs),
        told_apart=share(run.told_apart for run in runs),
        delay_s=spread(_known(run.delay_s for run in runs)),
        within_limit={one: share(run.within_limit for run in runs if run.limit == one) for one in LIMITS_S},
        position_error_m=spread(_known(run.position_error_m for run in runs)),
        time_error_ns=spread(_known(run.time_error_ns for run in runs)),
        pushes_in_time=share(run.push_in_time for run in runs),
        held=share(run.held for run in runs),
        cleared=share(run.cleared for run in runs),
        false_alarms=_false_alarms([run for run in runs if run.caught is None]),
        lead_in_false_alarms=_false_alarms([run for run in runs if run.caught is not None]),
    )


def _false_alarms(runs: Sequence[Judgement]) -> FalseAlarmRate:
    return false_alarm_rate(sum(len(run.false_alarms) for run in runs), sum(run.quiet_s for run in runs))


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
