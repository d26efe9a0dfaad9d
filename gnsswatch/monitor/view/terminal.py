"""The monitor on standard output: a live panel in a terminal, and plain lines anywhere else."""

import contextlib
import math
from datetime import UTC, datetime

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from gnsswatch.core.clock import steady_s
from gnsswatch.core.records import Event, Verdict
from gnsswatch.monitor.observer import Health, Start
from gnsswatch.monitor.view.board import Board, Snapshot
from gnsswatch.monitor.view.history import Second
from gnsswatch.monitor.view.wording import event_kind, fix_facts, health_facts, printable, run_time, utc_text
from gnsswatch.store.run_folder import Summary

STATUS_EVERY_S = 600.0

_COLOURS = {"undecided": "bright_black", "authentic": "green", "jamming": "dark_orange3", "spoofing": "red"}
_BAR_FROM_DBHZ, _BAR_DB_PER_CELL, _BAR_CELLS = 25.0, 3.0, 9


def terminal_view(console: Console | None = None, *, note: str = "") -> Board:
    """`note` is a line that the full screen would otherwise hide."""
    console = console or Console()
    return (
        Screen(console, note) if console.is_terminal and not console.is_dumb_terminal else LogLines(console)
    )


def _event_line(event: Event) -> str:
    return printable(f"{utc_text(event.utc)} {event.t_s:9.2f} s  {event_kind(event)}: {event.evidence}")


def _opening_line(start: Start) -> str:
    return printable(f"Monitoring {start.source} into {start.folder}. {start.forecast}")


def _write_line(console: Console, line: str) -> None:
    """Not through rich, which ends the process at a broken pipe: a reader that has left is no reason to."""
    with contextlib.suppress(OSError):
        console.file.write(line.encode(console.encoding, "replace").decode(console.encoding) + "\n")
        console.file.flush()


class LogLines(Board):
    """A line for each event, for each change of state, and now and then to show that it is alive."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._told_state, self._told_at_s = Verdict.UNDECIDED, steady_s()

    def on_start(self, start: Start) -> None:
        super().on_start(start)
        _write_line(self._console, _opening_line(start))

    def on_event(self, event: Event) -> None:
        super().on_event(event)
        _write_line(self._console, _event_line(event))

    def on_health(self, health: Health) -> None:
        super().on_health(health)
        now, state = self.snapshot, self.snapshot.state
        if state is not self._told_state or steady_s() - self._told_at_s >= STATUS_EVERY_S:
            self._told_state, self._told_at_s = state, steady_s()
            facts = "; ".join(f"{fact.name.lower()} {fact.text}" for fact in health_facts(now))
            status = f"status {state}: {0 if now.is_stale else now.satellites} satellites; {facts}"
            _write_line(self._console, f"{utc_text(datetime.now(UTC))} {now.t_s or 0:9.2f} s  {status}")


class Screen(Board):
    """The whole terminal while the run lasts. It leaves the latest events behind."""

    def __init__(self, console: Console, note: str) -> None:
        super().__init__()
        self._console, self._notes = console, [note] if note else []
        self._live = Live(console=console, screen=True, auto_refresh=False)

    def on_start(self, start: Start) -> None:
        super().on_start(start)
        self._notes.append(_opening_line(start))
        self._live.start()
        self._console.show_cursor()  # a killed run could not bring it back
        self._draw()

    def on_health(self, health: Health) -> None:
        super().on_health(health)
        self._draw()

    def on_end(self, summary: Summary | None) -> None:
        super().on_end(summary)
        self._live.stop()
        for event in self.snapshot.events:
            _write_line(self._console, _event_line(event))

    def _draw(self) -> None:
        now = self.snapshot
        events = [
            Text(_event_line(event), _COLOURS.get(event.kind, ""))
            for event in reversed(now.events[-self._console.height :])
        ]
        notes = [Text(note, "dim") for note in self._notes]
        self._live.update(Group(_panel(now), *notes, *events), refresh=True)


def _panel(now: Snapshot) -> Panel:
    colour = _COLOURS[now.state]
    parts: list[RenderableType] = [
        Text.assemble((f" {now.state.upper()} ", f"bold white on {colour}"), " ", printable(now.evidence))
    ]
    if notice := now.notice:
        parts.append(Text(notice, "bold black on yellow"))
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(), padding=(0, 1))
    for fact in health_facts(now) + fix_facts(now):
        facts.add_row(fact.name, Text(fact.text, "bold yellow" if fact.is_trouble else ""))
    both = Table.grid(padding=(0, 2))
    both.add_row(*([_satellites(now.latest)] if now.latest else []), facts)
    title = f"{printable(now.start.source) if now.start else ''}  {run_time(now.t_s or 0)}"
    return Panel(Group(*parts, "", both), title=Text(title), title_align="left", border_style=colour)


def _satellites(second: Second) -> Table:
    names = ("PRN", "C/N0", "", "Elev", "P(false)")
    columns = (Column(name, justify="right" if name else "left", no_wrap=True) for name in names)
    table = Table(*columns, box=None, padding=(0, 1, 0, 0))
    for prn, values in second.satellites().items():
        false, elevation_deg = 1 - values["p_authentic"], values["elevation_deg"]
        cells = min(max(round((values["CN0"] - _BAR_FROM_DBHZ) / _BAR_DB_PER_CELL), 0), _BAR_CELLS)
        table.add_row(
            str(prn),
            f"{values['CN0']:.1f}",
            Text(("|" * cells).ljust(_BAR_CELLS), "red" if false > 0.5 else "green"),
            "" if math.isnan(elevation_deg) else f"{elevation_deg:.0f}",
            "" if math.isnan(false) else f"{false:.2f}",
        )
    return table
