import dataclasses
import io
from pathlib import Path

import pytest
from rich.console import Console
from rich.text import Text
from support import Watched, scenario

from gnsswatch import Event, EventKind, Verdict
from gnsswatch.monitor.observer import Health, Start
from gnsswatch.monitor.view import board, history
from gnsswatch.monitor.view.documents import figures_document
from gnsswatch.monitor.view.terminal import terminal_view

HOSTILE = "[bold]sky\x1b]0;title\x07\n.bin"
START = Start(
    source=HOSTILE, folder=Path("run"), start_s=0, duration_s=None, settings={}, forecast="Disk: ample."
)
HEALTH = Health(
    **dict.fromkeys(("t_s", "buffer_fill", "lag_s", "missed_s", "reconnections", "disk_used_bytes"), 0),
    source=HOSTILE,
    connected=True,
    state=Verdict.AUTHENTIC,
    load=0.25,
    overflows=2,
    disk_free_bytes=10**10,
    storing=True,
)


@pytest.fixture(scope="module")
def watched():
    return Watched(scenario(3))


def shown(watched, monkeypatch, **console_options):
    monkeypatch.setattr(board, "STALE_S", 1e9)
    monkeypatch.setenv("TERM", "xterm")
    stream = io.StringIO()
    view = terminal_view(Console(file=stream, width=80, height=24, **console_options))
    view.on_start(START)
    for block in watched.blocks:
        view.on_block(block)
        view.on_health(HEALTH)
    view.on_event(Event(t_s=3, kind=EventKind.RECEIVER, evidence=HOSTILE))
    view.on_health(dataclasses.replace(HEALTH, connected=False))
    view.on_end(None)
    return stream.getvalue()


def test_a_pipe_gets_a_plain_line_for_each_event_and_change_of_state(watched, monkeypatch):
    opening, authentic, event, cut_off = lines = shown(
        watched, monkeypatch, force_terminal=False
    ).splitlines()
    assert all(line.isprintable() for line in lines)
    assert opening.endswith("Disk: ample.")
    assert "status authentic: 10 satellites" in authentic
    assert event.endswith(r"3.00 s  receiver: [bold]sky\x1b]0;title\x07\n.bin")
    assert "status undecided: 0 satellites; input not arriving" in cut_off


def test_a_terminal_gets_a_panel_that_names_cannot_steer(watched, monkeypatch):
    output = shown(watched, monkeypatch, force_terminal=True)
    assert "\x1b]" not in output
    text = Text.from_ansi(output).plain
    for words in ("AUTHENTIC", "[bold]sky", "25% of real time", "2 overflows", "Stale data", "UNDECIDED"):
        assert words in text
    for cn0_dbhz in watched.rows[watched.rows.t_s > 2.01].groupby("PRN").CN0.mean():
        assert f" {cn0_dbhz:.1f} |" in text


def test_a_view_keeps_only_so_much_and_draws_a_sky_without_samples(watched, monkeypatch):
    monkeypatch.setattr(history, "KEPT_S", 2)
    view = board.Board()
    view.on_start(START)
    for number in range(board.KEPT_EVENTS + 5):
        view.on_event(Event(t_s=number, kind=EventKind.RECEIVER, evidence="gap"))
    for block in watched.blocks:
        view.on_block(block)
    now = view.snapshot
    assert [second.t_s for second in now.seconds] == [2, 3]
    assert (len(now.events), now.event_counts["receiver"]) == (board.KEPT_EVENTS, board.KEPT_EVENTS + 5)
    panels = figures_document(now)["panels"]
    assert {name for name, panel in panels.items() if isinstance(panel, dict)} == {"timeline", "cn0"}
