"""What the pipeline yields, and the two tables that it is flattened into."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats32, Integers, Records
from gnsswatch.core.records import BAND, OBSERVATION, STATES, TAP_OFFSETS_CHIPS, Event, Finding, Verdict
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.features.field import FIELD
from gnsswatch.features.interference import INTERFERENCE
from gnsswatch.features.navigation import NAVIGATION
from gnsswatch.features.pir import PIR

if TYPE_CHECKING:
    import pandas as pd

TAP_NAMES = tuple(
    f"tap_{'e' if chips < 0 else 'l'}{abs(round(chips * 100)):03d}" if chips else "tap_p"
    for chips in TAP_OFFSETS_CHIPS
)
PROBABILITY_NAMES = tuple(f"p_{name}" for name in CLASS_NAMES)

_PROBABILITIES = np.dtype([(name, "f4") for name in PROBABILITY_NAMES])
_STATE_NAMES = np.array([str(state) for state in STATES])


@dataclass(frozen=True, kw_only=True)
class Block:
    """Up to ten consecutive epochs. The first four arrays are shaped (epoch, channel), the rest (epoch,)."""

    channels: Records
    pir: Records
    field: Records
    probabilities: Floats32
    """With the four classes as a last dimension."""
    band: Records
    interference: Records
    navigation: Records
    states: Integers
    events: tuple[Event, ...]
    findings: tuple[Finding, ...] = ()
    """The contradictions in navigation that stand, when the last epoch ends a second."""

    @property
    def t_s(self) -> float:
        """At the last epoch."""
        return float(self.band["t_s"][-1])

    @property
    def state(self) -> Verdict:
        """At the last epoch."""
        return STATES[int(self.states[-1])]

    def observables(self) -> "pd.DataFrame":
        """This block's rows of `observables.parquet`."""
        import pandas as pd

        return pd.DataFrame(observable_columns([self]))

    def receiver(self) -> "pd.DataFrame":
        """This block's rows of `receiver.parquet`."""
        import pandas as pd

        columns: dict[str, Any] = receiver_columns([self])
        columns["spectrum_db"] = [None if np.isnan(row[0]) else row for row in columns["spectrum_db"]]
        return pd.DataFrame(columns)


def _joined(parts: Sequence[NDArray[Any]], dtype: np.dtype[np.void]) -> Records:
    """As bytes, because numpy joins records one field at a time."""
    return np.concatenate([np.empty(0, np.uint8), *(part.reshape(-1).view(np.uint8) for part in parts)]).view(
        dtype
    )


def _fields(*tables: Records) -> dict[str, NDArray[Any]]:
    return {name: table[name] for table in tables for name in table.dtype.names or ()}


def observable_columns(blocks: Sequence[Block]) -> dict[str, NDArray[Any]]:
    columns = _fields(
        _joined([block.channels for block in blocks], OBSERVATION),
        _joined([block.probabilities for block in blocks], _PROBABILITIES),
        _joined([block.pir for block in blocks], PIR),
        _joined([block.field for block in blocks], FIELD),
    )
    for name, tap in zip(TAP_NAMES, columns.pop("taps").T, strict=True):
        columns[f"{name}_i"], columns[f"{name}_q"] = tap.real, tap.imag
    is_busy = columns["PRN"] > 0
    return columns if is_busy.all() else {name: values[is_busy] for name, values in columns.items()}


def receiver_columns(blocks: Sequence[Block]) -> dict[str, NDArray[Any]]:
    columns = _fields(
        _joined([block.band for block in blocks], BAND),
        _joined([block.interference for block in blocks], INTERFERENCE),
        _joined([block.navigation for block in blocks], NAVIGATION),
    )
    states = np.concatenate([np.empty(0, np.int8), *(block.states for block in blocks)])
    return columns | {"state": _STATE_NAMES[states]}
