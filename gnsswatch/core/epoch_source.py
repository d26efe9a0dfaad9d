"""What another receiver offers in place of samples."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from gnsswatch.core.records import Epochs


@runtime_checkable
class EpochSource(Protocol):
    """Epochs with the reduced set of observables. The properties are those of an `IqSource`."""

    @property
    def name(self) -> str: ...

    @property
    def start_s(self) -> float: ...

    @property
    def duration_s(self) -> float | None: ...

    @property
    def first_sample_utc(self) -> datetime | None: ...

    def epochs(self) -> Iterator["Epochs"]: ...
