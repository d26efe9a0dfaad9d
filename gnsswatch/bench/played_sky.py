"""A sky that comes as samples from elsewhere, with the scenario's attack, troubles and oscillator on it."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from gnsswatch.bench.background import unit_amplitude
from gnsswatch.bench.broadcast import Broadcast
from gnsswatch.bench.envelopes import (
    beat_m,
    echoed,
    false_phasor,
    lead_cycles,
    pushed_m,
    pushed_range_m,
    strength,
)
from gnsswatch.bench.geometry import viewpoints
from gnsswatch.bench.impairments import Impairments
from gnsswatch.bench.resampling import Ray, Tape
from gnsswatch.bench.scenario import Attack, Scenario
from gnsswatch.core.arrays import Floats, Floats32, RawSamples
from gnsswatch.core.constants import L1_HZ, L1_WAVELENGTH_M, LIGHT_SPEED_MPS


@dataclass(frozen=True, kw_only=True)
class Feed:
    """Satellites that come in one stream, and so fare alike."""

    blocks: Callable[[], Generator[RawSamples, None, None]]
    """Feeds that have the same one read it once between them."""
    rate_hz: float
    first_sample_s: float
    """When that reaches the antenna, with the attack's delay."""
    strongest_amplitude: float
    """Of the satellite that `strongest_cn0_dbhz` stands for, which may be in another feed."""
    leader: int = 1
    """The PRN whose fades, echoes and line of sight hold for them all."""
    is_false: bool = False
    holds_push: bool = False


def played_span_s(scenario: Scenario, attack: Attack | None) -> tuple[float, float]:
    """The stretch of a feed that is heard, counted from the start and before its `first_sample_s`."""
    first_s, last_s = (attack.start_s, attack.end_s) if attack else (0.0, scenario.duration_s)
    t_s = np.minimum([first_s, last_s], scenario.duration_s)
    sent_s = t_s - Impairments(scenario).clock_error_s(t_s)
    if attack:
        sent_s -= (beat_m(attack, t_s) + (attack.push == "time") * pushed_m(attack, t_s)) / LIGHT_SPEED_MPS
    return float(sent_s[0]), float(sent_s[1])


class PlayedSky:
    """`opened` closes the feeds."""

    def __init__(self, scenario: Scenario, feeds: list[Feed], opened: ExitStack) -> None:
        self._scenario, self._feeds = scenario, feeds
        rate_hz = scenario.front_end.sample_rate_hz
        self._tapes = {
            blocks: Tape(opened.enter_context(closing(blocks())), feed_rate_hz, rate_hz)
            for blocks, feed_rate_hz in {feed.blocks: feed.rate_hz for feed in feeds}.items()
        }
        self._true, self._false = viewpoints(scenario, Broadcast(scenario.sky.nav))
        self._impairments = Impairments(scenario)
        self._amplitude = unit_amplitude(rate_hz) * 10 ** (scenario.sky.strongest_cn0_dbhz / 20)
        self._drawn_cycles = np.random.default_rng(scenario.seed).random(1)
        self._rays: dict[Tape, list[Ray]] = {}

    def prepare(self, t_s: Floats) -> None:
        clock_error_s = self._impairments.clock_error_s(t_s)
        cycles = self._impairments.tuner_cycles(t_s) - L1_HZ * clock_error_s
        self._rays = {tape: [] for tape in self._tapes.values()}
        attack, sky = self._scenario.attack, self._scenario.sky
        for feed in self._feeds:
            amplitude = np.full_like(t_s, self._amplitude / feed.strongest_amplitude)
            elevation_rad = np.zeros((1, t_s.size))
            if sky.antenna_ripple_db or sky.fading_db:
                path = self._true.path_of(feed.leader, t_s)
                amplitude *= np.ravel(10 ** (self._impairments.antenna_ripple_db(path.sight_enu, t_s) / 20))
                elevation_rad = path.elevation_rad
            plain = Ray((t_s - clock_error_s - feed.first_sample_s) * feed.rate_hz, cycles, amplitude)
            self._rays[self._tapes[feed.blocks]] += (
                [self._false_ray(attack, feed, plain, t_s)]
                if attack and feed.is_false
                else self._true_rays(feed, plain, elevation_rad, t_s)
            )

    def add(self, knot: int, i: Floats32, q: Floats32) -> None:
        for tape, rays in self._rays.items():
            tape.play(rays, knot, i, q)

    def _true_rays(self, feed: Feed, plain: Ray, elevation_rad: Floats, t_s: Floats) -> list[Ray]:
        amplitude = plain.amplitude * self._impairments.fading(np.array([feed.leader]), elevation_rad, t_s)[0]
        attack = self._scenario.attack
        if attack and attack.replaces_sky and feed.leader in (attack.prns or [feed.leader]):
            amplitude *= 1 - strength(attack, t_s)
        return [plain._replace(amplitude=amplitude)] + [
            Ray(
                plain.samples - echo.delay_m / LIGHT_SPEED_MPS * feed.rate_hz,
                *echoed(echo, t_s, plain.cycles, amplitude),
            )
            for echo in self._scenario.echoes
            if echo.prn == feed.leader
        ]

    def _false_ray(self, attack: Attack, feed: Feed, plain: Ray, t_s: Floats) -> Ray:
        push_m, drift_m = np.zeros_like(t_s), beat_m(attack, t_s)
        if attack.push_mps and not feed.holds_push:
            push_m = pushed_range_m(attack, t_s, self._false.path_of(feed.leader, t_s).sight_enu[0])
        over_true = false_phasor(attack, t_s, push_m)
        carrier_m = drift_m if attack.frequency_locked else drift_m + push_m
        return Ray(
            plain.samples - (drift_m + push_m) / LIGHT_SPEED_MPS * feed.rate_hz,
            plain.cycles - carrier_m / L1_WAVELENGTH_M + lead_cycles(attack, over_true, self._drawn_cycles),
            plain.amplitude * np.abs(over_true),
        )
