"""Random settings that are no attack: places, vehicles, front ends, and what goes wrong with them."""

import math
from datetime import datetime, timedelta
from typing import Any

from gnsswatch.bench.constellation import ISSUE_S
from gnsswatch.bench.dice import Dice
from gnsswatch.bench.scenario import Echo, Fade, FrontEnd, GainStep, Gap, Motion, Site, Sky
from gnsswatch.core.samples import Datatype

_NARROW_RATES_HZ = (2.048e6, 2.048e6, 2.048e6, 2.4e6, 2.4e6, 2.6e6, 2.6e6)
_WIDE_RATES_HZ = (
    4e6,
    4e6,
    4e6,
    4e6,
    4e6,
    4.092e6,
    5e6,
    5e6,
    5e6,
    5.4567e6,
    8e6,
    8e6,
    10e6,
    12.5e6,
    20e6,
    25e6,
)
_TROUBLE_EVERY_S = 40.0


def start(dice: Dice, duration_s: float) -> datetime:
    """One run in five sees a new ephemeris."""
    issue_s = (dice.whole(0, round(12 * 365 * 86_400 / ISSUE_S)) + 0.5) * ISSUE_S
    before_s = dice.between(0, duration_s if dice.chance(0.2) else ISSUE_S)
    return datetime(2015, 1, 1) + timedelta(seconds=round(issue_s - before_s))


def site(dice: Dice) -> Site:
    return Site(
        lat_deg=math.degrees(math.asin(dice.between(-0.9, 0.96))),
        lon_deg=dice.between(-180, 180),
        height_m=dice.between(0, 2000),
    )


def driving(dice: Dice, duration_s: float) -> Motion:
    speed_mps = dice.between(1, 45)
    return Motion(
        speed_mps=speed_mps,
        heading_deg=dice.between(0, 360),
        turn_radius_m=max(speed_mps**2 / dice.between(0.2, 12), 15),
        turn_at_s=dice.between(0, duration_s),
    )


def sky(dice: Dice, *, most_cn0_dbhz: float, is_moving: bool, is_rough: bool) -> Sky:
    return Sky(
        strongest_cn0_dbhz=dice.between(42, most_cn0_dbhz),
        horizon_loss_db=dice.between(4, 13),
        mask_deg=dice.one_of(0, 0, 5, 5, 10, 15),
        antenna_ripple_db=dice.between(0.5, 2.5) if is_rough else dice.one_of(0.0, dice.between(0, 1)),
        fading_db=dice.between(0.5, 2.5) if is_rough else dice.one_of(0.0, dice.between(0, 1)),
        fading_hz=dice.log_between(0.1, 3) if is_moving else dice.log_between(0.005, 0.2),
    )


def front_end(dice: Dice, *, has_poor_oscillator: bool) -> FrontEnd:
    rate_hz = dice.one_of(*dice.one_of(_NARROW_RATES_HZ, _WIDE_RATES_HZ))
    bits = dice.one_of(1, 2, 3, 4, 8, 8, 8, 12, 16)
    bandwidth_hz = dice.between(max(1.7e6, 0.35 * rate_hz), 0.95 * rate_hz)
    return FrontEnd(
        format=Datatype.CI16_LE if bits > 8 else Datatype.CI8,
        sample_rate_hz=rate_hz,
        bandwidth_hz=dice.one_of(None, bandwidth_hz, bandwidth_hz),
        filter=dice.one_of("linear", "butterworth"),
        filter_offset_hz=dice.one_of(0.0, 0.0, dice.signed(0, 0.12 * bandwidth_hz)),
        bits=bits,
        agc=dice.chance(0.4),
        dc_offset=dice.one_of(0.0, dice.between(-0.3, 0.3)),
        tuner_offset_hz=dice.one_of(0.0, dice.signed(0, 200)),
        **_oscillator(dice, is_poor=has_poor_oscillator),
    )


def _oscillator(dice: Dice, *, is_poor: bool) -> dict[str, Any]:
    if not is_poor:
        return {
            "oscillator_ppm": dice.signed(0, dice.one_of(1, 1, 3)),
            "oscillator_drift_ppb_s": dice.signed(0, dice.one_of(0.3, 2)),
            "phase_noise_adev": dice.one_of(0.0, dice.log_between(1e-12, 5e-11)),
            "frequency_wander_adev": dice.one_of(0.0, dice.log_between(1e-12, 2e-10)),
        }
    return {
        "oscillator_ppm": dice.signed(0, dice.one_of(2, 30, 100)),
        "oscillator_drift_ppb_s": dice.signed(0, 5),
        "warm_up_ppm": dice.signed(0, 2),
        "warm_up_s": dice.between(60, 300),
        "phase_noise_adev": dice.log_between(1e-11, 1.5e-10),
        "frequency_wander_adev": dice.log_between(5e-11, 1.5e-9),
        "tuner_drift_hz_s": dice.signed(0, dice.one_of(2, 30)) if dice.chance(0.3) else 0.0,
    }


class Troubles:
    """Things that come and go. A longer run has more of them."""

    def __init__(self, dice: Dice, prns: list[int], duration_s: float) -> None:
        self._dice, self._prns, self._duration_s = dice, prns, duration_s
        self._rounds = max(round(duration_s / _TROUBLE_EVERY_S), 1)

    def spell(self, longest_ramp_s: float, shortest_s: float) -> dict[str, Any]:
        start_s, ramp_s = self._dice.between(0, self._duration_s - 5), self._dice.between(0, longest_ramp_s)
        end_s = start_s + 2 * ramp_s + self._dice.between(shortest_s, 25)
        return {"start_s": start_s, "ramp_s": ramp_s, "end_s": end_s}

    def echoes(self, share: float) -> tuple[Echo, ...]:
        dice = self._dice
        return tuple(
            Echo(
                **spell,
                prn=prn,
                delay_m=min(dice.log_between(3, dice.one_of(100, 100, 1200)), 900),
                level_db=dice.between(-24, -6),
                doppler_offset_hz=dice.signed(0, dice.one_of(0.02, 0.02, 0.3, 10)),
            )
            for prn in self._prns
            if dice.chance(share)
            for spell in ([{}] if dice.chance(0.5) else [self.spell(4, 2) for _ in range(self._rounds)])
        )

    def blockages(self) -> tuple[Fade, ...]:
        dice, prns = self._dice, self._prns
        spells = [
            (self.spell(3, 1), dice.one_of(0.3, 0.3, 0.95)) for _ in range(self._rounds * dice.whole(1, 2))
        ]
        if dice.chance(0.3):  # a run that starts beside a wall, which shades each satellite differently
            end_s, ramp_s = dice.between(5, 30), dice.between(0, 3)
            spells.append(({"end_s": end_s, "ramp_s": ramp_s, "starts_on": True}, 0.1))
        fades = []
        for spell, least_share in spells:
            depth_db = dice.one_of(2, 5, 12, 40)
            fades += [
                Fade(**spell, loss_db=depth_db * dice.between(least_share, 1), prns=(prn,))
                for prn in dice.one_of(tuple(prns), dice.some_of(prns, 1, len(prns) // 2))
            ]
        return tuple(fades)

    def risings(self) -> tuple[Fade, ...]:
        """A satellite comes over the skyline, and another goes behind it."""
        dice = self._dice
        rising, setting = dice.one_of(*self._prns), dice.one_of(*self._prns)
        end_s, start_s = (dice.between(10, self._duration_s) for _ in range(2))
        return (
            Fade(starts_on=True, end_s=end_s, ramp_s=dice.between(0, 10), loss_db=40, prns=(rising,)),
            Fade(start_s=start_s, ramp_s=dice.between(0, 10), loss_db=40, prns=(setting,)),
        )

    def gain_steps(self) -> tuple[GainStep, ...]:
        """Each sets the gain anew. The highest settings clip eight bits."""
        dice = self._dice
        times_s = sorted(dice.between(1, self._duration_s) for _ in range(self._rounds * dice.whole(0, 2)))
        gains_db = [0.0, *(dice.between(-7, dice.one_of(7, 7, 15)) for _ in times_s)]
        return tuple(
            GainStep(at_s=at_s, gain_db=gains_db[n + 1] - gains_db[n]) for n, at_s in enumerate(times_s)
        )

    def gaps(self, rate_hz: float) -> tuple[Gap, ...]:
        dice = self._dice
        sizes = (1, 2, 188, 16_384, 131_072, *(round(rate_hz * gap_s) for gap_s in (0.008, 0.02, 0.7)))
        return tuple(
            Gap(at_s=dice.between(1, self._duration_s - 2), samples=dice.one_of(*sizes))
            for _ in range(self._rounds * dice.whole(1, 2))
        )
