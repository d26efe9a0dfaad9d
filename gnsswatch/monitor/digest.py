"""A run of any length, reduced to what its plots can show. It is read one part at a time."""

import math
from dataclasses import dataclass

import numpy as np

from gnsswatch.core.arrays import Floats, Integers
from gnsswatch.core.constants import EPOCH_S, PRN_COUNT
from gnsswatch.core.records import PROMPT, SPECTRUM_BINS, STATES
from gnsswatch.monitor.block import TAP_NAMES
from gnsswatch.store.parts import read_parts
from gnsswatch.store.run_folder import OBSERVABLES, RECEIVER, Run

_MAX_BINS = 600
_MIN_BINS = 25
_TICK_EPOCHS = 10

_CHANNEL_COLUMNS = (
    *("CN0", "TCD", "p_authentic", "level_change_db", "distortion_sigmas", "code_carrier_walk_m"),
    *("second_peak_delay_us", "second_peak_db", "azimuth_deg", "elevation_deg", "range_residual_m"),
)
_BAND_COLUMNS = ("band_power_db", "noise_floor_db")
_FIX_COLUMNS = ("t_s", "lat_deg", "lon_deg", "height_m", "clock_bias_m", "clock_drift_mps")
# Runs of earlier versions lack these.
_NAVIGATION_COLUMNS = ("site_distance_m", "site_height_error_m", "clock_jump_m", "position_jump_m")


@dataclass(frozen=True, kw_only=True)
class Digest:
    """Means over bins of time, NaN where a bin has no value."""

    t_s: Floats
    prns: list[int]
    channels: dict[str, Floats]
    """Each shaped (bin, satellite), for locked channels."""
    peaks: Floats
    """(bin, satellite, tap): the part in phase with prompt, over the noise's amplitude."""
    band: dict[str, Floats]
    spectrum_db: Floats
    states: Integers
    """The gravest in each bin."""
    fixes: dict[str, Floats]
    """The last fix of each bin that has one."""
    navigation: dict[str, Floats]


class _Means:
    def __init__(self, cells: int, width: int) -> None:
        self._sums, self._counts = np.zeros((cells, width)), np.zeros((cells, width))

    def add(self, cells: Integers, values: Floats) -> None:
        """`values` is shaped (row, width)."""
        known = np.isfinite(values)
        flat = (cells[:, None] * values.shape[1] + np.arange(values.shape[1]))[known]
        np.add.at(self._sums.reshape(-1), flat, values[known].astype(np.float64))
        np.add.at(self._counts.reshape(-1), flat, 1.0)

    def result(self) -> Floats:
        return np.asarray(self._sums / np.where(self._counts, self._counts, np.nan))


class _Bins:
    def __init__(self, start_s: float, duration_s: float) -> None:
        epochs = max(round(duration_s / EPOCH_S), 1)
        ticks = math.ceil(epochs / _TICK_EPOCHS / _MAX_BINS)
        self._start_s = start_s
        self._epochs = 1 if epochs < _MIN_BINS * _TICK_EPOCHS else ticks * _TICK_EPOCHS
        self.count = math.ceil(epochs / self._epochs)
        self.end_s = start_s + np.minimum(np.arange(1, self.count + 1) * self._epochs, epochs) * EPOCH_S

    def of(self, t_s: Floats) -> Integers:
        epochs = np.rint((t_s - self._start_s) / EPOCH_S).astype(np.int64) - 1
        return np.clip(epochs // self._epochs, 0, self.count - 1)


def _digest_channels(run: Run, bins: _Bins) -> Floats:
    """(bin, PRN - 1, column), with the taps after the named columns."""
    tap_columns = [f"{name}_{part}" for name in TAP_NAMES for part in "iq"]
    means = _Means(bins.count * PRN_COUNT, len(_CHANNEL_COLUMNS) + len(TAP_NAMES))
    wanted = ["t_s", "PRN", "locked", "PC", "noise_floor", *_CHANNEL_COLUMNS, *tap_columns]
    for part in read_parts(run.folder / OBSERVABLES, wanted):
        keep = part["locked"].to_numpy() & (part["PC"].to_numpy() > 0)
        column = {name: part[name].to_numpy()[keep] for name in wanted}
        taps = np.stack([column[name] for name in tap_columns], axis=1).view(np.complex64)
        peaks = (taps * taps[:, PROMPT, None].conj()).real / (column["PC"] * np.sqrt(column["noise_floor"]))[
            :, None
        ]
        values = np.column_stack([*(column[name] for name in _CHANNEL_COLUMNS), peaks])
        means.add(bins.of(column["t_s"]) * PRN_COUNT + column["PRN"] - 1, values)
    return means.result().reshape(bins.count, PRN_COUNT, -1)


def digest_run(run: Run) -> Digest:
    bins = _Bins(run.summary.start_s, run.summary.duration_s)
    band, spectrum = _Means(bins.count, len(_BAND_COLUMNS)), _Means(bins.count, SPECTRUM_BINS)
    states, fixes = np.zeros(bins.count, np.int64), np.full((bins.count, len(_FIX_COLUMNS)), np.nan)
    navigation = {name: _Means(bins.count, 1) for name in _NAVIGATION_COLUMNS}
    for part in read_parts(run.folder / RECEIVER):
        cells = bins.of(part["t_s"].to_numpy())
        band.add(cells, np.column_stack([part[name].to_numpy() for name in _BAND_COLUMNS]))
        for name in navigation.keys() & part.column_names:
            navigation[name].add(cells, part[name].to_numpy()[:, None])
        spectra = part["spectrum_db"].combine_chunks()
        has_spectrum = spectra.is_valid().to_numpy(zero_copy_only=False)
        spectrum.add(cells[has_spectrum], spectra.flatten().to_numpy().reshape(-1, SPECTRUM_BINS))
        names = part["state"].to_numpy()
        for gravity, state in enumerate(STATES):
            np.maximum.at(states, cells[names == state], gravity)
        has_fix = np.isfinite(part["lat_deg"].to_numpy())
        fixes[cells[has_fix]] = np.column_stack([part[name].to_numpy()[has_fix] for name in _FIX_COLUMNS])

    by_prn = _digest_channels(run, bins)
    seen = np.flatnonzero(np.isfinite(by_prn[:, :, 0]).any(axis=0))
    return Digest(
        t_s=bins.end_s,
        prns=(seen + 1).tolist(),
        channels={name: by_prn[:, seen, index] for index, name in enumerate(_CHANNEL_COLUMNS)},
        peaks=by_prn[:, seen, len(_CHANNEL_COLUMNS) :],
        band=dict(zip(_BAND_COLUMNS, band.result().T, strict=True)),
        spectrum_db=spectrum.result(),
        states=states,
        fixes=dict(zip(_FIX_COLUMNS, fixes[np.isfinite(fixes[:, 0])].T, strict=True)),
        navigation={name: means.result()[:, 0] for name, means in navigation.items()},
    )
