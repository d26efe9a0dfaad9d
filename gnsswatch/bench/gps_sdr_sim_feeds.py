"""Which runs of GPS-SDR-SIM make a scenario's true and false sky."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable

import numpy as np
from msgspec.structs import replace

from gnsswatch.bench.broadcast import Broadcast, issue_number
from gnsswatch.bench.constellation import ISSUE_S
from gnsswatch.bench.envelopes import PUSH_AXES, pushed_m
from gnsswatch.bench.geometry import Viewpoint, viewpoints
from gnsswatch.bench.gps_sdr_sim_run import Run
from gnsswatch.bench.motion_file import ROWS_PER_S
from gnsswatch.bench.played_sky import Feed, played_span_s
from gnsswatch.bench.rinex_writer import rinex_text
from gnsswatch.bench.scenario import Attack, Scenario
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.core.gpstime import gps_calendar

MAX_MOVING_S = 300
MAX_STANDING_S = 86_400
FADING_GROUPS = 3

# The program samples square chips, so their side lobes alias. At the front end's own rate the aliases
# would meet those of a receiver's replica, and the peak would swell and shrink as the delay changes.
# Against this much slip they average out in every 20 ms.
_SLIP_HZ = 200
_YEARS = range(2000, 2080)
_NEAR_US = 1000
_SURVEY_EVERY_S = 60


def program_feeds(scenario: Scenario, program: str) -> list[Feed]:
    """Raises `InputError` for what the program cannot make, and `ToolError` when it does not work."""
    attack = scenario.attack
    if scenario.sky.recording or (attack and attack.recording):
        raise InputError("This scenario names a recording, so GPS-SDR-SIM has no sky to make for it.")
    planner = _Planner(scenario, program)
    feeds = planner.true_feeds()
    if attack and attack.start_s < scenario.duration_s:
        feeds += planner.false_feeds(attack, feeds)
    return feeds


def _is_in_phase(attack: Attack) -> bool:
    return (attack.constant_amplitude or attack.phase_deg is not None) and abs(attack.delay_us) < _NEAR_US


def _is_pushed_aside(attack: Attack) -> bool:
    return attack.push != "time" and attack.push_mps != 0


def _is_true_sky_again(attack: Attack) -> bool:
    """Then the false sky costs no run of its own."""
    is_elsewhere = any(attack.offset_enu_m) or attack.motion_file or _is_pushed_aside(attack)
    return _is_in_phase(attack) and not is_elsewhere


def _is_one_by_one(attack: Attack) -> bool:
    """A motion file moves code and carrier together. To part them, each satellite is delayed on its own."""
    return _is_pushed_aside(attack) and (attack.frequency_locked or attack.constant_amplitude)


def _grouped(prns: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for prn in prns:
        groups.setdefault(key(prn), []).append(prn)
    return list(groups.values())


class _Planner:
    def __init__(self, scenario: Scenario, program: str) -> None:
        self._scenario, self._program = scenario, program
        self._broadcast = Broadcast(scenario.sky.nav)
        self._true, self._false = viewpoints(scenario, self._broadcast)
        front_end = scenario.front_end
        true_rate_hz = front_end.sample_rate_hz * (1 + front_end.oscillator_ppm * 1e-6)
        self._rate_hz = round((true_rate_hz + _SLIP_HZ) / ROWS_PER_S) * ROWS_PER_S
        self._strongest = self._strongest_amplitude(self._true)
        self._groups = self._true_groups()

    def true_feeds(self) -> list[Feed]:
        return [self._feed(self._true, group, 0, None, self._strongest) for group in self._groups]

    def false_feeds(self, attack: Attack, true_feeds: list[Feed]) -> list[Feed]:
        if _is_true_sky_again(attack):
            return [
                dataclasses.replace(feed, first_sample_s=attack.delay_us * 1e-6, is_false=True)
                for feed in true_feeds
                if feed.leader in (attack.prns or [feed.leader])
            ]

        is_one_by_one = _is_one_by_one(attack)
        has_ripple = self._scenario.sky.antenna_ripple_db > 0
        leaders = {prn: group[0] for group in self._groups for prn in group if has_ripple}
        prns = [prn for prn in self._risen(self._false) if prn in (attack.prns or [prn])]
        first_s = 0 if _is_in_phase(attack) else self._late_start_s(attack)
        strongest = self._strongest if attack.is_aligned else self._strongest_amplitude(self._false)
        holds_push = _is_pushed_aside(attack) and not is_one_by_one
        feeds = []
        for group in _grouped(prns, lambda prn: prn if is_one_by_one else leaders.get(prn)):
            feed = self._feed(self._false, group, first_s, attack, strongest, holds_push=holds_push)
            leader = feed.leader if is_one_by_one else leaders.get(feed.leader, feed.leader)
            feeds.append(dataclasses.replace(feed, leader=leader))
        return feeds

    def _true_groups(self) -> list[list[int]]:
        """A run costs more than its satellites do, so those that fare alike share one."""
        scenario, attack, prns = self._scenario, self._scenario.attack, self._risen(self._true)
        if attack and _is_one_by_one(attack) and scenario.sky.antenna_ripple_db:
            return [[prn] for prn in prns]  # each false satellite has to see its true one's lobe

        parts_targets = attack and (attack.replaces_sky or _is_true_sky_again(attack))
        targets = attack.prns if attack and parts_targets else None

        def lot(prn: int) -> Hashable:
            return (
                tuple(replace(fade, prns=None) for fade in scenario.fades if prn in (fade.prns or [prn])),
                tuple(replace(echo, prn=1) for echo in scenario.echoes if echo.prn == prn),
                prn in (targets or ()),
            )

        is_fading = scenario.sky.fading_db or scenario.sky.antenna_ripple_db
        most = max(math.ceil(len(prns) / FADING_GROUPS) if is_fading else len(prns), 1)
        return [group[n : n + most] for group in _grouped(prns, lot) for n in range(0, len(group), most)]

    def _risen(self, viewpoint: Viewpoint) -> list[int]:
        """The program knows no mask, so it is told only of the satellites that come above ours."""
        known = self._broadcast.ephemerides(viewpoint.start_gps_s)["prn"]
        times_s = np.arange(0, min(self._scenario.duration_s, MAX_STANDING_S), _SURVEY_EVERY_S)
        risen = {prn for t_s in times_s for prn in viewpoint.paths(np.array([t_s])).prns.tolist()}
        return sorted(prn for prn in risen if prn in known)

    def _late_start_s(self, attack: Attack) -> int:
        """Every carrier starts at phase zero, so any start but the true sky's gives each its own phase.

        The program changes its ephemerides late, but starts on the newest: so it starts before the change.
        """
        view = self._false
        change_s = round((issue_number(view.start_gps_s) + 0.5) * ISSUE_S) - view.start_gps_s
        needed_s = played_span_s(self._scenario, attack)[0] - view.late_s
        return min(math.floor(needed_s), change_s - 1) or -1

    def _feed(
        self,
        viewpoint: Viewpoint,
        prns: list[int],
        first_s: int,
        attack: Attack | None,
        strongest_amplitude: float,
        *,
        holds_push: bool = False,
    ) -> Feed:
        scenario, first_sample_s = self._scenario, first_s + viewpoint.late_s
        length_s = played_span_s(scenario, attack)[1] - first_sample_s
        rows = math.ceil(length_s * ROWS_PER_S) + 2
        is_moving = holds_push or viewpoint.is_moving
        if rows > (most_s := MAX_MOVING_S if is_moving else MAX_STANDING_S) * ROWS_PER_S:
            raise InputError(
                f"GPS-SDR-SIM makes under {most_s} s for a {'moving' if is_moving else 'fixed'} antenna, "
                f"and this scenario needs {length_s:.1f} s. Lower duration_s."
            )
        run = self._run(viewpoint, prns, first_s, rows)
        if is_moving:
            t_s = first_sample_s + np.arange(rows) / ROWS_PER_S
            antenna_m = viewpoint.antenna_ecef_m(t_s)
            if attack and holds_push:
                antenna_m += np.outer(
                    pushed_m(attack, t_s), viewpoint.site.enu_axes()[PUSH_AXES[attack.push]]
                )
            run = dataclasses.replace(run, antenna=antenna_m)
        return Feed(
            blocks=run.blocks,
            rate_hz=run.rate_hz,
            first_sample_s=first_sample_s,
            strongest_amplitude=strongest_amplitude,
            leader=prns[0],
            is_false=attack is not None,
            holds_push=holds_push,
        )

    def _run(self, viewpoint: Viewpoint, prns: list[int], first_s: int, rows: int) -> Run:
        start_gps_s = viewpoint.start_gps_s + first_s
        if (year := gps_calendar(start_gps_s).year) not in _YEARS:
            raise InputError(f"GPS-SDR-SIM reads the years {_YEARS[0]} to {_YEARS[-1]}, and not {year}.")
        return Run(
            program=self._program,
            rinex=rinex_text(self._broadcast, prns, start_gps_s, start_gps_s + rows / ROWS_PER_S),
            start_gps_s=start_gps_s,
            rate_hz=self._rate_hz,
            rows=rows,
            antenna=viewpoint.site,
        )

    def _strongest_amplitude(self, viewpoint: Viewpoint) -> float:
        """Alone, the highest satellite has a constant envelope."""
        values = np.concatenate(list(self._run(viewpoint, [viewpoint.highest_prn], 0, 2).blocks()))
        if not values.any():
            raise ToolError(f"{self._program} made silence where PRN {viewpoint.highest_prn} should be.")
        return math.sqrt(2 * np.mean(np.square(values, dtype=np.float32)))
