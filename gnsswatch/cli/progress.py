"""The progress bar. It is drawn on standard error, and only when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress_bar(total: float | None, unit: str = "s") -> Iterator[Advance]:
    """Yields a function to call with how much is done so far: by default, seconds of signal."""
    if not sys.stderr.isatty():
        yield lambda done, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    count = TextColumn("{task.completed:.0f} " + unit + ("" if total is None else f" of {total:.0f}"))
    columns = BarColumn(), count, TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    options = {"refresh_per_second": 4, "transient": True, "redirect_stdout": sys.stdout.isatty()}
    with Progress(*columns, console=Console(stderr=True), **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task("starting (the first run compiles, which takes a while)", total=total)
        yield lambda done, note="": bar.update(task, completed=done, description=note)
