"""The progress bar. It is drawn on standard error, and only when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, done_s: float, note: str = "") -> None: ...


@contextmanager
def progress_bar(total_s: float | None) -> Iterator[Advance]:
    """Yields a function to call with the seconds of signal done so far."""
    if not sys.stderr.isatty():
        yield lambda done_s, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    seconds = TextColumn("{task.completed:.0f} s" + ("" if total_s is None else f" of {total_s:.0f}"))
    columns = BarColumn(), seconds, TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    options = {"refresh_per_second": 4, "transient": True, "redirect_stdout": sys.stdout.isatty()}
    with Progress(*columns, console=Console(stderr=True), **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task("starting (the first run compiles, which takes a while)", total=total_s)
        yield lambda done_s, note="": bar.update(task, completed=done_s, description=note)
