"""What a scenario's settings say has happened: labels, onsets, and what its jammer costs."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench.background import Background
from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.envelopes import false_phasor, pushed_m
from gnsswatch.bench.geometry import viewpoints
from gnsswatch.bench.radio import Radio
from gnsswatch.bench.scenario import Attack, FrontEnd, Jammer, Scenario
from gnsswatch.bench.sky import SkyModel
from gnsswatch.core.arrays import Floats, Floats32, Integers
from gnsswatch.core.constants import ALL_PRNS, CODE_NOISE_BANDWIDTH_HZ
from gnsswatch.core.packing import packed
from gnsswatch.core.samples import Datatype
from gnsswatch.receiver.baseband import noise_weights, tap_noise_power

JAMMING_COST_DB = 6.0

_LABEL_FROM_DB = -10.0
_PROBE_S = 0.01


@dataclass(frozen=True, kw_only=True)
class Truth:
    """Times are those of the samples. A benign run has none."""

    spoofing_s: float | None = None
    """The first false sample."""
    spoofing_counts_from_s: float | None = None
    """Later only at constant amplitude, which changes nothing that a receiver sees until its push."""
    interference_s: float | None = None
    """The first sample of a jammer that comes to cost 6 dB."""
    jamming_s: float | None = None
    """When it first costs that."""
    end_s: float | None = None
    is_push: bool = False


def truth_of(scenario: Scenario) -> Truth:
    attack, jammer = scenario.attack, scenario.jammer
    times_s: dict[str, float] = {}
    if jammer and (jamming_s := _jamming_onset_s(scenario, jammer)) is not None:
        times_s |= {"interference_s": jammer.start_s, "jamming_s": jamming_s, "end_s": jammer.end_s}
    if attack:
        counts_from_s = attack.push_start_s if attack.constant_amplitude else attack.start_s
        end_s = max(attack.end_s, times_s.get("end_s", 0.0))
        times_s |= {"spoofing_s": attack.start_s, "spoofing_counts_from_s": counts_from_s, "end_s": end_s}
    return Truth(
        **{
            name: t_s - scenario.lost_before_s(t_s)
            for name, t_s in times_s.items()
            if t_s < scenario.duration_s
        },
        # A push that was under way before the first sample could not have been caught early.
        is_push=bool(attack and attack.push_mps and attack.is_aligned and attack.start_s + attack.ramp_s > 0),
    )


def attack_labels(scenario: Scenario, t_s: Floats, prns: Integers) -> Integers:
    """The class of each PRN at each time in the samples: the attack's, once its signal is within 10 dB."""
    if (attack := scenario.attack) is None:
        return np.zeros(np.broadcast(t_s, prns).shape, np.int64)
    t_s = _sky_time_s(scenario, t_s)
    is_near = np.abs(false_phasor(attack, t_s, np.zeros(()))) >= 10 ** (_LABEL_FROM_DB / 20)
    return np.where(is_near & np.isin(prns, _false_prns(scenario, attack)), int(attack.signal_class), 0)


@functools.lru_cache(maxsize=4)
def _false_prns(scenario: Scenario, attack: Attack) -> list[int]:
    """A sky of another place or time lacks some of the true one's satellites. A file's are not known."""
    prns = set(attack.prns or ALL_PRNS)
    if not (attack.is_aligned or attack.recording):
        false = viewpoints(scenario, Broadcast(scenario.sky.nav))[1]
        times_s = min(attack.start_s, scenario.duration_s), min(attack.end_s, scenario.duration_s)
        prns &= {prn for t_s in times_s for prn in false.paths(np.array([t_s])).prns.tolist()}
    return sorted(prns)


def push_error_m(scenario: Scenario, t_s: float) -> float:
    """How far the push has moved the false position or time, at this time in the samples."""
    attack = scenario.attack
    return abs(float(pushed_m(attack, _sky_time_s(scenario, np.array(t_s))))) if attack else 0.0


def _sky_time_s(scenario: Scenario, t_s: Floats) -> Floats:
    for gap in sorted(scenario.gaps, key=lambda gap: gap.at_s):
        t_s = t_s + (t_s > gap.at_s) * gap.samples / scenario.front_end.sample_rate_hz
    return t_s


class JammingCost:
    """The C/N0 that a jammer takes from a scenario's satellites, measured through its front end."""

    def __init__(self, scenario: Scenario) -> None:
        front_end = scenario.front_end
        bits = front_end.bits or min(front_end.format.component_bits, 16)
        self._front_end = replace(front_end, format=Datatype.CF32_LE, bits=bits, if_hz=0.0, inverted=False)
        self._seed = scenario.seed
        sky = SkyModel(replace(scenario, attack=None, echoes=(), fades=())).signals(np.zeros(1))
        # To each satellite the others are noise too, which a jammer has to rise above.
        self._sky_db = 10 * math.log10(1 + float((sky.amplitude**2).sum()) / CODE_NOISE_BANDWIDTH_HZ)
        self._quiet_db = self._noise_over_signal_db(None)

    def cost_db(self, jammer: Jammer, strength: float = 1.0) -> float:
        level_db = jammer.over_noise_db + 20 * math.log10(strength) - self._sky_db
        steady = replace(jammer, start_s=0.0, ramp_s=0.0, end_s=math.inf, over_noise_db=level_db)
        return self._noise_over_signal_db(steady) - self._quiet_db

    def _noise_over_signal_db(self, jammer: Jammer | None) -> float:
        """A converter has the same gain for a weak signal as for the Gaussian noise around it."""
        front_end = self._front_end
        quiet, jammed = (
            Background(Scenario(seed=self._seed, front_end=front_end, jammer=one)) for one in (None, jammer)
        )
        samples = np.empty((2, round(front_end.sample_rate_hz * _PROBE_S)), np.float32)
        quiet.fill(0, *samples)
        calm = samples.copy()
        jammed.fill_noise(0, *samples)
        noise = _through(replace(front_end, bits=None, agc=False), calm, samples)
        jammed.fill(0, *samples)
        received = _through(front_end, samples if front_end.agc else calm, samples)
        gain = float(np.vdot(received, noise) / np.vdot(noise, noise))
        floor = tap_noise_power(packed(*received), noise_weights(front_end.sample_rate_hz))
        return 10 * math.log10(floor / max(gain**2, 1e-30))


def _through(front_end: FrontEnd, first: Floats32, samples: Floats32) -> Floats32:
    """Both are shaped (2, sample), as is the result. `first` sets the gain."""
    radio, out = Radio(front_end), np.empty(samples.size, np.float32)
    for i, q in (first.copy(), samples.copy()):
        radio.receive(i, q, 1.0, out)
    parts = np.ascontiguousarray(out.reshape(-1, 2).T)
    return np.asarray(parts - parts.mean(axis=1, keepdims=True))


def _jamming_onset_s(scenario: Scenario, jammer: Jammer) -> float | None:
    meter = JammingCost(scenario)
    low, high = (
        0.0,
        1.0
        if jammer.starts_on
        else min((jammer.end_s - jammer.start_s) / 2 / jammer.ramp_s, 1.0)
        if jammer.ramp_s
        else 1.0,
    )
    if meter.cost_db(jammer, high) < JAMMING_COST_DB or is_like_blockage(scenario.front_end, jammer):
        return None
    if jammer.starts_on:
        return 0.0
    while (high - low) * jammer.ramp_s > 0.02:
        middle = (low + high) / 2
        low, high = (low, middle) if meter.cost_db(jammer, middle) >= JAMMING_COST_DB else (middle, high)
    return jammer.start_s + high * jammer.ramp_s


def is_like_blockage(front_end: FrontEnd, jammer: Jammer) -> bool:
    """Noise behind an AGC or a single bit leaves the samples as they were, and counts as only degraded."""
    return jammer.kind == "noise" and (
        front_end.agc or (front_end.bits or front_end.format.component_bits) == 1
    )
