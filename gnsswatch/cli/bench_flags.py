"""What the `bench` commands share."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gnsswatch.core.errors import InputError

FIRST_SEED = 1_000_000
MAX_SEED = 10**15
EXIT_INTERRUPTED = 130

Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the figures here.")]


def require_new_file(path: Path | None, flag: str, *, coming_folder: Path | None = None) -> None:
    """Before any long work. The command is about to make `coming_folder`."""
    if path is None:
        return
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is never overwritten. Choose another {flag}.")
    if coming_folder and coming_folder.resolve() == path.parent.resolve():
        return
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path.parent} is not a folder that can be written to. Choose another {flag}.")


@contextmanager
def interruptible(last_words: Callable[[], str]) -> Iterator[None]:
    """Ctrl-C and SIGTERM both end the command with one line."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print(last_words(), file=sys.stderr)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
