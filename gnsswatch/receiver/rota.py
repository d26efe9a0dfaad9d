"""Taking PRNs in turn."""

from collections.abc import Container, Sequence


class Rota:
    def __init__(self, prns: Sequence[int]) -> None:
        self._waiting = list(prns)

    def peek(self, wanted: Container[int]) -> int:
        """The one that `take` would give."""
        return next(prn for prn in self._waiting if prn in wanted)

    def take(self, wanted: Container[int]) -> int:
        """The next that is wanted. Those before it lose their turn."""
        prn = self.peek(wanted)
        place = self._waiting.index(prn) + 1
        self._waiting = self._waiting[place:] + self._waiting[:place]
        return prn
