"""The last minutes of a run, a mean for each second, in the form that the report's plots take."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.constants import EPOCHS_PER_S, PRN_COUNT
from gnsswatch.core.records import PROMPT, TAP_COUNT
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.digest import Digest

KEPT_S = 300

_CHANNEL_COLUMNS = ("CN0", "TCD", "azimuth_deg", "elevation_deg")
_COLUMNS = (*_CHANNEL_COLUMNS, "p_authentic")
_BAND_COLUMNS = ("band_power_db", "noise_floor_db", "clipped_fraction")
_FIX_COLUMNS = ("t_s", "lat_deg", "lon_deg", "height_m", "clock_bias_m", "clock_drift_mps")
_NAVIGATION_COLUMNS = ("site_distance_m", "site_height_error_m")


class Second(NamedTuple):
    """Means over a second, NaN where it had no value."""

    t_s: float
    state: int
    """The gravest."""
    by_prn: Floats
    """(PRN - 1, column), with the taps after the named columns."""
    spectrum_db: Floats
    values: dict[str, float]
    """Of the band, the fix and navigation."""

    def satellites(self) -> dict[int, dict[str, float]]:
        """Those that were in lock."""
        return {
            int(slot) + 1: dict(zip(_COLUMNS, self.by_prn[slot].tolist(), strict=False))
            for slot in np.flatnonzero(np.isfinite(self.by_prn[:, 0]))
        }


def _means(groups: Records, values: Floats) -> Floats:
    """`groups` says which rows of `values` go into each mean."""
    known = np.isfinite(values)
    counts = groups @ known.astype(np.float64)
    return np.asarray(groups @ np.where(known, values, 0.0) / np.where(counts, counts, np.nan))


def _channel_values(block: Block) -> tuple[Records, Floats]:
    keep = block.channels["locked"] & (block.channels["PC"] > 0)
    column = {name: block.channels[name][keep] for name in ("PRN", "PC", "noise_floor", "taps")}
    taps, scale = column["taps"], column["PC"] * np.sqrt(column["noise_floor"])
    peaks = (taps * taps[:, PROMPT, None].conj()).real / scale[:, None]
    named = [block.channels[name][keep] for name in _CHANNEL_COLUMNS]
    return column["PRN"], np.column_stack([*named, block.probabilities[keep, 0], peaks])


def _second(blocks: Sequence[Block]) -> Second:
    prns, values = map(np.concatenate, zip(*map(_channel_values, blocks), strict=True))
    spectra_db = np.concatenate([block.band["spectrum_db"] for block in blocks])
    columns = {
        name: np.concatenate([getattr(block, table)[name] for block in blocks])
        for table, names in (("band", _BAND_COLUMNS + _FIX_COLUMNS), ("navigation", _NAVIGATION_COLUMNS))
        for name in names
    }
    columns["t_s"] = np.where(np.isfinite(columns["lat_deg"]), columns["t_s"], np.nan)
    every_epoch = np.ones(len(spectra_db))
    means = _means(every_epoch, np.column_stack(list(columns.values())))
    return Second(
        t_s=blocks[-1].t_s,
        state=max(int(block.states.max()) for block in blocks),
        by_prn=_means(np.arange(1, PRN_COUNT + 1)[:, None] == prns, values),
        spectrum_db=_means(every_epoch, spectra_db),
        values=dict(zip(columns, means.tolist(), strict=True)),
    )


class History:
    def __init__(self) -> None:
        self.seconds: deque[Second] = deque(maxlen=KEPT_S)
        self._blocks: list[Block] = []
        self._epochs = 0

    def add(self, block: Block) -> bool:
        """Returns whether it has completed a second."""
        self._blocks.append(block)
        self._epochs += len(block.band)
        if self._epochs < EPOCHS_PER_S:
            return False
        self.seconds.append(_second(self._blocks))
        self._blocks, self._epochs = [], self._epochs - EPOCHS_PER_S
        return True


def digest_of(seconds: Sequence[Second]) -> Digest:
    by_prn = np.stack([second.by_prn for second in seconds])
    seen = np.flatnonzero(np.isfinite(by_prn[:, :, 0]).any(axis=0))
    values = {name: np.array([second.values[name] for second in seconds]) for name in seconds[0].values}
    return Digest(
        t_s=np.array([second.t_s for second in seconds]),
        prns=(seen + 1).tolist(),
        channels={name: by_prn[:, seen, index] for index, name in enumerate(_COLUMNS)},
        peaks=by_prn[:, seen, -TAP_COUNT:],
        band={name: values[name] for name in _BAND_COLUMNS},
        spectrum_db=np.stack([second.spectrum_db for second in seconds]),
        states=np.array([second.state for second in seconds]),
        fixes={name: values[name][np.isfinite(values["t_s"])] for name in _FIX_COLUMNS},
        navigation={name: values[name] for name in _NAVIGATION_COLUMNS},
    )
