"""What a paper's method has to supply to `experiment.py`."""

from collections.abc import Mapping
from typing import Protocol

from gnsswatch.store.page import Page
from gnsswatch.training.tables.lesson import Lesson
from gnsswatch.training.tables.models import Model


class Method(Protocol):
    headline: str
    features: tuple[str, ...]
    test_share: float
    settings_used: tuple[str, ...]
    """Beside those that every method uses."""
    paper_accuracies: Mapping[str, float]
    notes: tuple[str, ...]

    def compare(self, lesson: Lesson, split: str) -> dict[str, Model]:
        """Every model of the paper's tables, by the paper's name for it."""

    def refit(self, lesson: Lesson) -> Model:
        """The headline model again, with what the grouped split chose for it."""

    def add_sections(self, page: Page) -> None: ...
