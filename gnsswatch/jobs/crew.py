"""What a pool needs of its workers, local or not."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Crew:
    submit: Callable[..., Future[Any]]
    """Takes a function and its arguments, as an executor's does."""
    size: Callable[[], int]
    """How many jobs can run at once just now; at least one."""
    check: Callable[[], None] = lambda: None
    """Called while nothing finishes. Raises `ToolError` if nothing ever will."""
