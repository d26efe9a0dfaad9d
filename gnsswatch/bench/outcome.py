"""One run of the attack bench: what was true in it, and what each detector made of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import msgspec
import numpy as np

from gnsswatch.bench.baseline_inputs import InputGatherer
from gnsswatch.bench.baselines import shipped_baselines
from gnsswatch.bench.truth import Truth
from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import EventKind, SignalClass, Verdict
from gnsswatch.core.samples import IqSource
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.pipeline import watch

FORMAT_VERSION = 1
UNKNOWN_CLASS = -1

Limit: TypeAlias = Literal["unaligned", "jamming", "from_start"]
Push: TypeAlias = Literal["position", "time"]

_CLASSES = len(SignalClass)
_BLOCKS_PER_COUNT = 500


@dataclass(frozen=True, kw_only=True)
class Subject:
    source: IqSource | EpochSource
    truth: Truth
    labels: Callable[[Floats, Integers], Integers]
    """The class at each time and PRN, or `UNKNOWN_CLASS`."""
    is_unaligned: bool = False
    """Whether the time limit for unaligned spoofers holds for it."""
    fading_s: float | None = None
    """When the attack begins to go off."""
    push: Push | None = None
    push_error_m: Callable[[float], float] | None = None


class Case(Protocol):
    """What a worker needs to make a `Subject`."""

    @property
    def family(self) -> str: ...

    @property
    def name(self) -> str:
        """Within its family: a seed, or a recording's name."""

    @property
    def key(self) -> str:
        """A file name that changes with whatever would change the outcome."""

    @property
    def is_simulated(self) -> bool: ...

    def subject(self) -> Subject: ...


class Alarm(msgspec.Struct, frozen=True, kw_only=True):
    t_s: float
    kind: EventKind | None
    """A baseline's has none."""
    until_s: float | None = None
    """None when it stands at the end of the run."""
    evidence: str = ""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """The lists of floats have a value for each step."""

    format_version: int = FORMAT_VERSION
    family: str
    name: str
    truth: Truth
    start_s: float = 0.0
    stop_s: float
    undecided_s: float = 0.0
    refusal: str | None = None
    """Why the pipeline gave up on a simulated run."""
    limit: Limit | None = None
    fading_s: float | None = None
    push: Push | None = None
    alarms: list[Alarm] = []
    confusion: list[list[int]] = msgspec.field(default_factory=lambda: [[0] * _CLASSES] * _CLASSES)
    """Judged channel-epochs, as (true class, given class)."""
    t_s: list[float] = []
    push_error_m: list[float] = []
    baseline_scores: dict[str, list[float]] = {}


def onset_s_of(truth: Truth) -> float | None:
    """The first sample that is not benign."""
    return min((t_s for t_s in (truth.spoofing_s, truth.interference_s) if t_s is not None), default=None)


def observe(case: Case, model: Path | None) -> Outcome:
    subject, refusal = case.subject(), None
    gatherer, log, confusion = InputGatherer(), _AlarmLog(), _Confusion(subject.labels)
    try:
        for block in watch(subject.source, model=model, threads=1):
            gatherer.add(block.channels, block.pir, block.band)
            log.add(block)
            confusion.add(block)
    except InputError as error:
        # Simulated samples are sound, so turning them down is a failure that has to be scored.
        if not case.is_simulated:
            raise
        refusal = str(error)
    inputs, start_s = gatherer.inputs(), subject.source.start_s
    t_s = inputs.t_s.tolist()
    return Outcome(
        family=case.family,
        name=case.name,
        truth=subject.truth,
        start_s=start_s,
        stop_s=max(t_s, default=start_s),
        undecided_s=log.undecided_s,
        refusal=refusal,
        limit=_limit(subject),
        fading_s=subject.fading_s,
        push=subject.push,
        alarms=log.alarms,
        confusion=confusion.counts().tolist(),
        t_s=t_s,
        push_error_m=[round(subject.push_error_m(one), 3) for one in t_s] if subject.push_error_m else [],
        baseline_scores={name: one.tolist() for name, one in shipped_baselines().scores(inputs).items()},
    )


def _limit(subject: Subject) -> Limit | None:
    truth = subject.truth
    if truth.spoofing_s is None:
        return None if truth.jamming_s is None else "jamming"
    if truth.spoofing_s <= subject.source.start_s:
        return "from_start"
    return "unaligned" if subject.is_unaligned else None


class _AlarmLog:
    def __init__(self) -> None:
        self.alarms: list[Alarm] = []
        self.undecided_s = 0.0
        self._standing: list[int] = []

    def add(self, block: Block) -> None:
        for event in block.events:
            if event.kind in (EventKind.SPOOFING, EventKind.JAMMING):
                self._standing.append(len(self.alarms))
                self.alarms.append(Alarm(t_s=event.t_s, kind=event.kind, evidence=event.evidence))
        state = block.state
        self.undecided_s += len(block.band) * EPOCH_S * (state is Verdict.UNDECIDED)
        for place in self._standing.copy():
            alarm = self.alarms[place]
            # The state shows spoofing over jamming, so it hides the end of a jamming alarm.
            if state not in (Verdict.SPOOFING, alarm.kind):
                self.alarms[place] = msgspec.structs.replace(alarm, until_s=block.t_s)
                self._standing.remove(place)


class _Confusion:
    """Labelling costs by the call, so it takes many blocks at once."""

    def __init__(self, labels: Callable[[Floats, Integers], Integers]) -> None:
        self._labels = labels
        self._counts = np.zeros(_CLASSES**2, np.int64)
        self._waiting: list[tuple[Floats, Integers, Integers]] = []

    def add(self, block: Block) -> None:
        is_judged, rows = ~np.isnan(block.probabilities[..., 0]), block.channels
        given = block.probabilities[is_judged].argmax(axis=1)
        self._waiting.append((rows["t_s"][is_judged], rows["PRN"][is_judged], given))
        if len(self._waiting) == _BLOCKS_PER_COUNT:
            self.counts()

    def counts(self) -> Integers:
        if self._waiting:
            t_s, prns, given = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
            true = self._labels(t_s, prns)
            cells = (true * _CLASSES + given)[true != UNKNOWN_CLASS]
            self._counts += np.bincount(cells, minlength=_CLASSES**2)
            self._waiting = []
        return self._counts.reshape(_CLASSES, _CLASSES)


def or_never(t_s: float | None) -> float:
    return math.inf if t_s is None else t_s
