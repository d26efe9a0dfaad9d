"""Finding satellites: with nothing known, or next to those already found."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats
from gnsswatch.core.constants import ALL_PRNS, CODE_PERIOD_S
from gnsswatch.core.errors import InputError
from gnsswatch.receiver.baseband import SILENCE_POWER, Baseband
from gnsswatch.receiver.correlator import Replicas
from gnsswatch.receiver.refinement import CERTAIN_SCORE, MEASURED_S, DriftMeasurement, Refiner, Signal
from gnsswatch.receiver.search import DEEP, QUICK, Depth, Peak, Snapshot, Window
from gnsswatch.receiver.workers import Workers

_MAX_DOPPLER_SPREAD_HZ = 10_000.0
_WINDOW_HZ = 14_000.0
# Out to 175 kHz, which is 110 ppm, and the nearest first.
COLD_WINDOWS = tuple(
    Window((n - 0.5) * _WINDOW_HZ, (n + 0.5) * _WINDOW_HZ) for n in sorted(range(-12, 13), key=abs)
)
COLD_PLAN = (
    (COLD_WINDOWS[0], QUICK),
    (COLD_WINDOWS[0], DEEP),
    *[(window, QUICK) for window in COLD_WINDOWS[1:]],
    *[(window, DEEP) for window in COLD_WINDOWS[1:]],
)

_MAX_DRIFT_MEASUREMENTS = 32
# A marginal peak may be the cross-correlations of several satellites together, which blur its Doppler.
_SAME_HZ, _ROUGHLY_SAME_HZ = 15.0, 100.0
_SNAPSHOT_SHARE = 0.25  # of a search's time


class Search(NamedTuple):
    samples: Baseband
    window: Window
    depth: Depth
    prn: int


class Tick(NamedTuple):
    """One that is under way."""

    samples: Baseband
    """As they will be at its end."""
    arrived_sample: int
    epochs_left: int


class InvertedSpectrumError(InputError):
    """The satellites' codes drift the opposite way to their carriers."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        super().__init__("The spectrum is inverted.")
        self.signals = signals


def window_around(signals: Sequence[Signal]) -> Window:
    """Where the rest of the sky has to lie, given these satellites."""
    lowest_hz, highest_hz = min(s.doppler_hz for s in signals), max(s.doppler_hz for s in signals)
    return Window(
        min(highest_hz - _MAX_DOPPLER_SPREAD_HZ, lowest_hz - 1000),
        max(lowest_hz + _MAX_DOPPLER_SPREAD_HZ, highest_hz + 1000),
        statistics.median(s.code_drift_chips_s for s in signals),
    )


def windows_beside(home: Window) -> list[Window]:
    """Where a transmitter whose oscillator is up to 30 ppm off puts a sky, the nearest first."""
    centre_hz = (home.low_hz + home.high_hz) / 2
    return [
        Window(centre_hz + far.low_hz, centre_hz + far.high_hz, home.code_drift_chips_s)
        for far in COLD_WINDOWS[1:7]
    ]


def window_at(signal: Signal, half_width_hz: float) -> Window:
    return Window(
        signal.doppler_hz - half_width_hz, signal.doppler_hz + half_width_hz, signal.code_drift_chips_s
    )


class Acquirer:
    def __init__(self, replicas: Replicas, workers: Workers) -> None:
        self._replicas = replicas
        self._workers = workers
        self._drifts: list[DriftMeasurement] = []
        self._sense_is_settled = False
        self._snapshots: dict[tuple[int, int, Window, Depth], Snapshot] = {}

    def survey(self, samples: Baseband, plan: Iterable[tuple[Window, Depth]] = COLD_PLAN) -> list[Signal]:
        """Go through the plan until a satellite shows, then search the whole sky around it."""
        if samples.first(MEASURED_S).noise_power() <= SILENCE_POWER:
            return []
        refiner = Refiner(samples, self._replicas)
        for window, depth in plan:
            if peaks := self._peaks(samples, window, depth, ALL_PRNS):
                strongest = max(peaks, key=lambda peak: peak.power)
                drift_chips_s = refiner.rough_drift_chips_s(strongest, window.code_drift_chips_s)
                if signals := _confirmed(refiner, peaks, drift_chips_s, ()):
                    rest = sorted(set(ALL_PRNS) - {signal.prn for signal in signals})
                    signals += self.find(samples, window_around(signals), DEEP, rest, signals)
                    return self._with_common_drift(refiner, sorted(signals, key=lambda signal: signal.prn))
        return []

    def find(
        self, samples: Baseband, window: Window, depth: Depth, prns: Sequence[int], known: Sequence[Signal]
    ) -> list[Signal]:
        """Look for these PRNs. For one that is among the `known`, look for a second peak."""
        peaks = self._peaks(samples, window, depth, prns, known)
        return (
            _confirmed(Refiner(samples, self._replicas), peaks, window.code_drift_chips_s, known)
            if peaks
            else []
        )

    def search_ahead(self, search: Search, tick: Tick, known: Sequence[Signal]) -> None:
        """Do an epoch's share of a search that `find` is likely to be asked for at the end of the tick.

        A wrong guess costs time, and changes no result.
        """
        samples, window, depth, prn = search
        needed_s = (depth.periods * depth.sums + 1) * CODE_PERIOD_S
        if samples.first(needed_s).end > tick.arrived_sample:
            return
        share = 1 / (tick.epochs_left + 1)
        if (key := (samples.begin, samples.end, window, depth)) not in self._snapshots:
            self._snapshots[key] = Snapshot(samples, window, depth)
            share = max(share - _SNAPSHOT_SHARE, 0.0)
        self._snapshots[key].search_ahead(prn, _starts_in(samples, known).get(prn), share)

    def end_tick(self) -> None:
        self._snapshots.clear()

    def check_sense(self, samples: Baseband, signals: Sequence[Signal]) -> None:
        """Until the sense of the spectrum is settled, weigh every new satellite's evidence on it."""
        if signals and not self._sense_is_settled:
            self._measure_drifts(Refiner(samples, self._replicas), signals)

    def _peaks(
        self,
        samples: Baseband,
        window: Window,
        depth: Depth,
        prns: Sequence[int],
        known: Sequence[Signal] = (),
    ) -> list[Peak]:
        begun = self._snapshots.get((samples.begin, samples.end, window, depth))
        snapshot, known_starts = begun or Snapshot(samples, window, depth), _starts_in(samples, known)
        peaks = self._workers.map(lambda prn: snapshot.strongest_peak(prn, known_starts.get(prn)), prns)
        return [peak for peak in peaks if peak]

    def _with_common_drift(self, refiner: Refiner, signals: list[Signal]) -> list[Signal]:
        measured = self._measure_drifts(refiner, signals)
        if not measured:
            return signals
        drift_chips_s = statistics.median(m.code_drift_chips_s for m in measured)
        sigma_chips_s = 1.25 * statistics.median(m.sigma_chips_s for m in measured) / len(measured) ** 0.5
        if abs(drift_chips_s) < 3 * sigma_chips_s:
            drift_chips_s = 0.0  # the usual case: one oscillator drives both tuner and sample clock
        return [replace(signal, code_drift_chips_s=drift_chips_s) for signal in signals]

    def _measure_drifts(self, refiner: Refiner, signals: Sequence[Signal]) -> list[DriftMeasurement]:
        """Raises `InvertedSpectrumError`."""
        measured = [m for signal in signals if (m := refiner.measure_drift(signal))]
        if not self._sense_is_settled and measured:
            self._drifts = (self._drifts + measured)[-_MAX_DRIFT_MEASUREMENTS:]
            sigmas = np.array([m.sigma_chips_s for m in self._drifts])
            upright = _misfit(np.array([m.code_drift_chips_s for m in self._drifts]), sigmas)
            inverted = _misfit(np.array([m.drift_if_inverted_chips_s for m in self._drifts]), sigmas)
            if upright > 4 * inverted + 30:
                raise InvertedSpectrumError(signals)
            self._sense_is_settled = inverted > 4 * upright + 30
        return measured


def _starts_in(samples: Baseband, signals: Sequence[Signal]) -> dict[int, float]:
    return {signal.prn: signal.first_start_in(samples) for signal in signals}


def _misfit(drifts_chips_s: Floats, sigmas_chips_s: Floats) -> float:
    """Chi-square against one drift for all satellites."""
    common_chips_s = np.average(drifts_chips_s, weights=sigmas_chips_s**-2)
    return float((((drifts_chips_s - common_chips_s) / sigmas_chips_s) ** 2).sum())


def _confirmed(
    refiner: Refiner, peaks: list[Peak], drift_chips_s: float, known: Sequence[Signal]
) -> list[Signal]:
    scored = [(signal, peak.score) for peak in peaks if (signal := refiner.confirm(peak, drift_chips_s))]
    others = [*known, *(signal for signal, _ in scored)]
    return [
        signal
        for signal, score in scored
        if not signal.may_be_cross_correlation(
            others, _SAME_HZ if score > CERTAIN_SCORE else _ROUGHLY_SAME_HZ
        )
    ]
