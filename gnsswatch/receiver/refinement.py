"""From a search peak to a confirmed signal, with its Doppler, code phase, code rate and level."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gnsswatch.core.arrays import Complexes
from gnsswatch.core.constants import CODE_CHIPS, CODE_PERIOD_S, CYCLES_PER_CHIP
from gnsswatch.core.records import PROMPT, TAP_COUNT
from gnsswatch.receiver.baseband import Baseband
from gnsswatch.receiver.correlator import (
    Replicas,
    code_period_samples,
    correlate_each_period,
    new_scratch,
    periods_that_fit,
)
from gnsswatch.receiver.loops import cn0_dbhz
from gnsswatch.receiver.search import Peak

MEASURED_S = 0.04
MIN_LEVEL_HZ = 10**3.05
CERTAIN_SCORE = 7.5

_SEGMENT_PERIODS = 20
# The search's Doppler is wrong only on a sidelobe, where the true one has 2.5 times the level or more.
_SEARCH_FAVOUR = 1.5
_MAX_DRIFT_CHIPS_S = 225.0  # twice 100 ppm: an oscillator that far off, seen in an inverted spectrum
# C/A codes cross-correlate at up to -21 dB, where the Dopplers differ by whole kilohertz.
_MAX_CROSS_CORRELATION = 10**-1.7


@dataclass(frozen=True, kw_only=True)
class Signal:
    prn: int
    doppler_hz: float
    code_start_sample: float
    """Where any one of its code periods begins."""
    code_drift_chips_s: float
    level_hz: float = math.nan
    """Its power over the floor's density."""

    @property
    def cn0_dbhz(self) -> float:
        return cn0_dbhz(self.level_hz)

    def period_samples(self, rate_hz: float) -> float:
        return code_period_samples(rate_hz, self.doppler_hz, self.code_drift_chips_s)

    def first_start_in(self, samples: Baseband) -> float:
        return samples.begin + (self.code_start_sample - samples.begin) % self.period_samples(samples.rate_hz)

    def delay_chips(self, reference: "Signal", rate_hz: float) -> float:
        """How much later than the reference this code arrives, within half a period."""
        periods = (self.code_start_sample - reference.code_start_sample) / reference.period_samples(rate_hz)
        return math.remainder(periods, 1) * CODE_CHIPS

    def delayed(self, chips: float, rate_hz: float) -> "Signal":
        delay_samples = chips * self.period_samples(rate_hz) / CODE_CHIPS
        return replace(self, code_start_sample=self.code_start_sample + delay_samples)

    def may_be_cross_correlation(self, others: Iterable["Signal"], tolerance_hz: float) -> bool:
        return any(
            self.level_hz < other.level_hz * _MAX_CROSS_CORRELATION
            and abs(math.remainder(self.doppler_hz - other.doppler_hz, 1 / CODE_PERIOD_S)) < tolerance_hz
            for other in others
        )


@dataclass(frozen=True)
class DriftMeasurement:
    doppler_hz: float
    code_drift_chips_s: float
    sigma_chips_s: float

    @property
    def drift_if_inverted_chips_s(self) -> float:
        return self.code_drift_chips_s + 2 * self.doppler_hz / CYCLES_PER_CHIP


class Refiner:
    """Measures signals in the first 40 ms of some samples, and follows them through the rest."""

    def __init__(self, samples: Baseband, replicas: Replicas) -> None:
        self.samples = samples
        self._opening = samples.first(MEASURED_S)
        self._replicas = replicas
        self._noise_power = self._opening.noise_power()
        self._scratch = new_scratch(samples.rate_hz)

    def confirm(self, peak: Peak, code_drift_chips_s: float) -> Signal | None:
        signal = self._with_doppler(_peak_signal(peak, code_drift_chips_s))
        signal = self._centred(signal, self._opening)
        if not signal.level_hz > MIN_LEVEL_HZ:
            return None
        if peak.score > CERTAIN_SCORE:
            return signal
        # A marginal peak has to show again in samples that the search did not see.
        unseen = self.samples._replace(begin=math.ceil(peak.searched_to_sample)).first(MEASURED_S)
        taps = self._prompts(signal, unseen)
        return signal if len(taps) and self._level_hz(taps) * CODE_PERIOD_S * len(taps) ** 0.5 > 4 else None

    def rough_drift_chips_s(self, peak: Peak, expected_chips_s: float) -> float:
        """Try every code drift, for when the tuner and the sample clock may not share an oscillator."""
        drifts = [expected_chips_s, *np.arange(-_MAX_DRIFT_CHIPS_S, _MAX_DRIFT_CHIPS_S + 1, 5.0).tolist()]
        signal = _peak_signal(peak, expected_chips_s)
        # One replica serves them all: over a single period its stretch hardly shows.
        trials = [
            self._taps(replace(signal, code_drift_chips_s=drift), self._opening, signal) for drift in drifts
        ]
        levels_hz = [
            max(self._level_hz(taps[:, tap]) for tap in range(PROMPT - 2, PROMPT + 3)) for taps in trials
        ]
        return drifts[int(np.argmax(levels_hz))] if max(levels_hz) > 1.1 * levels_hz[0] else expected_chips_s

    def measure_drift(self, signal: Signal) -> DriftMeasurement | None:
        """Follow the code from segment to segment for as long as the signal lasts, and fit a line."""
        rate_hz, latest = self.samples.rate_hz, signal
        segment_samples = round(_SEGMENT_PERIODS * CODE_PERIOD_S * rate_hz)
        delays_chips = []
        for begin in range(self.samples.begin, self.samples.end - segment_samples + 1, segment_samples):
            latest = self._centred(latest, self.samples._replace(begin=begin, end=begin + segment_samples))
            if latest.level_hz < 0.4 * signal.level_hz:
                break
            delays_chips.append(latest.delay_chips(signal, rate_hz))
        if len(delays_chips) < 4:
            return None
        times_s = np.arange(len(delays_chips)) * segment_samples / rate_hz
        slope, intercept = np.polyfit(times_s, delays_chips, 1)
        scatter_chips = np.std(delays_chips - slope * times_s - intercept, ddof=2)
        thermal_chips = 0.5 / math.sqrt(signal.level_hz * _SEGMENT_PERIODS * CODE_PERIOD_S)
        sigma_chips_s = max(scatter_chips, thermal_chips) / (times_s.std() * math.sqrt(len(times_s)))
        return DriftMeasurement(
            signal.doppler_hz, signal.code_drift_chips_s - float(slope), float(sigma_chips_s)
        )

    def _prompts(self, signal: Signal, samples: Baseband) -> Complexes:
        return self._taps(signal, samples, tap_count=3)[:, 1]

    def _taps(
        self, signal: Signal, samples: Baseband, replica_of: Signal | None = None, tap_count: int = TAP_COUNT
    ) -> Complexes:
        """Shaped (period, tap)."""
        start_sample, period_samples = signal.first_start_in(samples), signal.period_samples(samples.rate_hz)
        replica = self._replicas.get(signal.prn, (replica_of or signal).period_samples(samples.rate_hz))
        periods = max(periods_that_fit(start_sample, period_samples, samples.end), 0)
        taps = np.empty((periods, tap_count), np.complex128)
        correlate_each_period(
            samples, replica, start_sample, period_samples, signal.doppler_hz, self._scratch, taps
        )
        return taps

    def _level_hz(self, by_period: Complexes) -> float:
        power = float(np.vdot(by_period, by_period).real) / len(by_period)
        return (power / self._noise_power - 1) / CODE_PERIOD_S

    def _with_doppler(self, signal: Signal) -> Signal:
        # Squaring removes the data bits, and leaves the Doppler known only to a multiple of 500 Hz.
        spectrum = np.abs(np.fft.fft(self._prompts(signal, self._opening) ** 2, 512))
        doppler_hz = signal.doppler_hz + float(np.fft.fftfreq(512, CODE_PERIOD_S)[spectrum.argmax()]) / 2
        choices = {step: replace(signal, doppler_hz=doppler_hz + 500.0 * step) for step in range(-3, 4)}
        levels_hz = {step: self._level_hz(self._prompts(one, self._opening)) for step, one in choices.items()}
        levels_hz[0] *= _SEARCH_FAVOUR
        return choices[max(levels_hz, key=levels_hz.__getitem__)]

    def _centred(self, signal: Signal, samples: Baseband) -> Signal:
        """Move the code until the taps half a chip either side of prompt are equal."""
        for _ in range(3):
            taps = self._taps(signal, samples)
            early, late = (taps[:, PROMPT].conj() @ taps).real[[PROMPT - 2, PROMPT + 2]]
            error_chips = 0.5 * (late - early) / (abs(late) + abs(early) + 1e-300)
            signal = signal.delayed(float(error_chips), samples.rate_hz)
        return replace(signal, level_hz=self._level_hz(taps[:, PROMPT]))


def _peak_signal(peak: Peak, code_drift_chips_s: float) -> Signal:
    return Signal(
        prn=peak.prn,
        doppler_hz=peak.doppler_hz,
        code_start_sample=peak.code_start_sample,
        code_drift_chips_s=code_drift_chips_s,
    )
