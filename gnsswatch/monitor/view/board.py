"""What a view knows of a run, gathered from the monitor's calls."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from gnsswatch.core.clock import steady_s
from gnsswatch.core.records import Event, EventKind, Verdict
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.observer import Health, Observer, Start
from gnsswatch.monitor.view.history import History, Second
from gnsswatch.store.run_folder import Summary

STALE_S = 3.0
KEPT_EVENTS = 200

_ALARMS = (Verdict.SPOOFING, Verdict.JAMMING)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    start: Start | None = None
    health: Health | None = None
    seconds: tuple[Second, ...] = ()
    events: tuple[Event, ...] = ()
    """The latest, oldest first."""
    event_counts: Mapping[EventKind, int] = field(default_factory=dict)
    last_by_kind: Mapping[EventKind, Event] = field(default_factory=dict)
    t_s: float | None = None
    judged_state: Verdict = Verdict.UNDECIDED
    satellites: int = 0
    judged_at_s: float = math.nan
    """By `steady_s`."""
    ending: str | None = None

    @property
    def age_s(self) -> float | None:
        """Of the samples that were last judged; None before the first."""
        if self.t_s is None:
            return None
        return steady_s() - self.judged_at_s + (self.health.lag_s if self.health else 0.0)

    @property
    def is_stale(self) -> bool:
        is_cut_off = self.health is not None and not self.health.connected
        return self.age_s is not None and (self.age_s > STALE_S or is_cut_off or self.ending is not None)

    @property
    def state(self) -> Verdict:
        """An alarm stands while nothing is known. An all-clear does not."""
        return Verdict.UNDECIDED if self.is_stale and self.judged_state not in _ALARMS else self.judged_state

    @property
    def latest(self) -> Second | None:
        """The last whole second, unless it is stale."""
        return self.seconds[-1] if self.seconds and not self.is_stale else None

    @property
    def notice(self) -> str | None:
        """Why what is shown is not the present."""
        if self.ending or not self.is_stale:
            return self.ending
        is_behind = self.health and self.health.connected and self.health.lag_s > STALE_S / 2
        cause = "this computer has fallen behind" if is_behind else "nothing is arriving from the source"
        return f"Stale data, {self.age_s:.0f} s old: {cause}."

    @property
    def evidence(self) -> str:
        state = self.state
        if state in _ALARMS:
            alarm = self.last_by_kind.get(EventKind(state))
            return f"Since {alarm.t_s:.2f} s: {alarm.evidence}." if alarm else ""
        earlier = [f"{kind} at {self.last_by_kind[kind].t_s:.2f} s" for kind in self._raised_kinds()]
        past = f" Earlier in this run: {' and '.join(earlier)}." if earlier else ""
        if self.t_s is None:
            return "Waiting for the first data. A first run compiles its kernels, which takes a while."
        if self.is_stale:
            return f"Last judged {self.judged_state}, at {self.t_s:.1f} s.{past}"
        if state is Verdict.AUTHENTIC:
            return f"No alarm, with {self.satellites} satellites in lock.{past}"
        return f"The sky cannot be judged now, with {self.satellites} satellites in lock.{past}"

    def _raised_kinds(self) -> list[EventKind]:
        return [kind for kind in map(EventKind, _ALARMS) if kind in self.last_by_kind]


class Board(Observer):
    """`snapshot` is replaced whole, so any thread may read it."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self._history = History()

    def on_start(self, start: Start) -> None:
        self.snapshot = dataclasses.replace(self.snapshot, start=start)

    def on_block(self, block: Block) -> None:
        self.snapshot = dataclasses.replace(
            self.snapshot,
            seconds=tuple(self._history.seconds) if self._history.add(block) else self.snapshot.seconds,
            t_s=block.t_s,
            judged_state=block.state,
            satellites=int(block.band["satellites"][-1]),
            judged_at_s=steady_s(),
        )

    def on_event(self, event: Event) -> None:
        before = self.snapshot
        self.snapshot = dataclasses.replace(
            before,
            events=(*before.events[1 - KEPT_EVENTS :], event),
            event_counts=Counter(before.event_counts) + Counter([event.kind]),
            last_by_kind={**before.last_by_kind, event.kind: event},
        )

    def on_health(self, health: Health) -> None:
        self.snapshot = dataclasses.replace(self.snapshot, health=health)

    def on_end(self, summary: Summary | None) -> None:
        ending = f"The run has ended. Its verdict is {summary.verdict}." if summary else "The run has failed."
        self.snapshot = dataclasses.replace(self.snapshot, ending=ending)
