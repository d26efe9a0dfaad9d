"""Seeded random scenarios, for training a detector and for testing it on others."""

import math
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

import numpy as np

from gnsswatch.bench.scenario import (
    Attack,
    Echo,
    Fade,
    FrontEnd,
    GainStep,
    Gap,
    Jammer,
    Motion,
    Scenario,
    Site,
    Sky,
)
from gnsswatch.bench.sky import SkyModel
from gnsswatch.core.samples import Datatype

_T = TypeVar("_T")

BENIGN_FAMILIES = ("open sky", "multipath", "blockage", "front-end faults")
SPOOFING_FAMILIES = ("another place", "meaconing", "drowning", "intermediate", "subset", "sophisticated")
FAMILIES = (*BENIGN_FAMILIES, *SPOOFING_FAMILIES, "jamming")

DURATION_S = 40.0
_RATES_HZ = (2.048e6, 2.048e6, 2.4e6, 2.6e6, 2.6e6, 4e6, 4e6, 5e6, 5.4567e6, 8e6)


def random_scenario(family: str, seed: int) -> Scenario:
    """The same family and seed give the same scenario. Its description is the family."""
    return _Dice(family, seed).scenario()


class _Dice:
    def __init__(self, family: str, seed: int) -> None:
        self._family = family
        self._rng = np.random.default_rng([FAMILIES.index(family), seed])

    def _between(self, low: float, high: float) -> float:
        return float(self._rng.uniform(low, high))

    def _chance(self, probability: float) -> bool:
        return self._between(0, 1) < probability

    def _one_of(self, *choices: _T) -> _T:
        return choices[int(self._rng.integers(len(choices)))]

    def _some_of(self, prns: list[int], least: int, most: int) -> tuple[int, ...]:
        count = int(self._rng.integers(least, max(most, least) + 1))
        return tuple(sorted(self._rng.permutation(prns)[:count].tolist()))

    def _signed(self, low: float, high: float) -> float:
        return self._one_of(-1, 1) * self._between(low, high)

    def scenario(self) -> Scenario:
        family = self._family
        setting: dict[str, Any] = {
            "description": family,
            "seed": int(self._rng.integers(1 << 62)),
            "duration_s": DURATION_S,
            "start": datetime(2015, 1, 1) + timedelta(seconds=int(self._rng.integers(12 * 365 * 86_400))),
            "site": Site(
                lat_deg=math.degrees(math.asin(self._between(-0.9, 0.96))),
                lon_deg=self._between(-180, 180),
                height_m=self._between(0, 2000),
            ),
            "motion": self._motion(),
            "sky": Sky(
                strongest_cn0_dbhz=self._between(42, 55),
                horizon_loss_db=self._between(4, 13),
                mask_deg=self._one_of(0, 0, 5, 5, 10, 15),
            ),
            "front_end": self._front_end(),
        }
        prns = SkyModel(Scenario(**setting)).signals(np.array([0.0, 0.02])).prns.tolist()
        # Every family has a little of the benign troubles, so that none of them marks a run as safe.
        has_faults = family == "front-end faults" or self._chance(0.1)
        return Scenario(
            **setting,
            echoes=self._echoes(prns, share=0.7 if family == "multipath" else self._one_of(0, 0.15, 0.3)),
            fades=self._fades(prns)
            + (self._blockages(prns) if family == "blockage" or self._chance(0.05) else ()),
            gain_steps=self._gain_steps() if has_faults else (),
            gaps=self._gaps(setting["front_end"].sample_rate_hz) if has_faults else (),
            attack=self._attack(prns) if family in SPOOFING_FAMILIES else None,
            jammer=self._jammer(setting["front_end"]),
        )

    def _motion(self) -> Motion:
        if self._chance(0.6):
            return Motion()
        speed_mps = self._between(1, 45)
        return Motion(
            speed_mps=speed_mps,
            heading_deg=self._between(0, 360),
            turn_radius_m=max(speed_mps**2 / self._between(0.2, 12), 15),
            turn_at_s=self._between(0, DURATION_S),
        )

    def _front_end(self) -> FrontEnd:
        rate_hz = self._one_of(*_RATES_HZ)
        return FrontEnd(
            format=Datatype.CI8,
            sample_rate_hz=rate_hz,
            bandwidth_hz=self._one_of(None, self._between(1.7e6, 0.95 * rate_hz)),
            bits=self._one_of(1, 2, 4, 8, 8, 8),
            agc=self._chance(0.4),
            dc_offset=self._one_of(0.0, self._between(-0.3, 0.3)),
            oscillator_ppm=self._signed(0, self._one_of(1, 1, 1, 3, 30)),
            oscillator_drift_ppb_s=self._signed(0, self._one_of(0.3, 5)),
            tuner_offset_hz=self._one_of(0.0, self._signed(0, 200)),
            tuner_drift_hz_s=self._signed(0, 60) if self._chance(0.1) else 0.0,
        )

    def _spell(self, latest_start_s: float, longest_ramp_s: float, shortest_s: float) -> dict[str, Any]:
        start_s, ramp_s = self._between(0, latest_start_s), self._between(0, longest_ramp_s)
        return {
            "start_s": start_s,
            "ramp_s": ramp_s,
            "end_s": start_s + 2 * ramp_s + self._between(shortest_s, 25),
        }

    def _echoes(self, prns: list[int], share: float) -> tuple[Echo, ...]:
        return tuple(
            Echo(
                **(self._spell(30, 4, 2) if self._chance(0.5) else {}),
                prn=prn,
                delay_m=min(float(self._rng.exponential(self._one_of(30, 30, 200))), 900),
                level_db=self._between(-24, -6),
                doppler_offset_hz=self._signed(0, self._one_of(0.02, 0.02, 0.3, 10)),
            )
            for prn in prns
            if self._chance(share)
        )

    def _fades(self, prns: list[int]) -> tuple[Fade, ...]:
        """The slow wander of each satellite's level that any antenna shows."""
        spread_db = self._one_of(0.0, 0.3, 0.6, 1.2)
        return tuple(
            Fade(**self._spell(35, 12, 0), loss_db=float(self._rng.normal(0, spread_db)), prns=(prn,))
            for prn in prns * 2
            if spread_db
        )

    def _blockages(self, prns: list[int]) -> tuple[Fade, ...]:
        fades = []
        for _ in range(self._one_of(1, 2, 3)):
            spell = self._spell(30, 3, 1)
            least_share = self._one_of(0.3, 0.3, 0.95)
            if self._chance(0.2):  # a run that starts beside a wall, which shades each satellite differently
                spell, least_share = spell | {"start_s": 0.0, "ramp_s": 0.0}, 0.1
            depth_db = self._one_of(2, 5, 12, 40)
            fades += [
                Fade(**spell, loss_db=depth_db * self._between(least_share, 1), prns=(prn,))
                for prn in self._one_of(tuple(prns), self._some_of(prns, 1, len(prns) // 2))
            ]
        return tuple(fades)

    def _gain_steps(self) -> tuple[GainStep, ...]:
        return tuple(
            GainStep(at_s=self._between(1, 38), gain_db=self._signed(1, 7))
            for _ in range(self._one_of(0, 1, 2))
        )

    def _gaps(self, rate_hz: float) -> tuple[Gap, ...]:
        sizes = (
            1,
            2,
            188,
            16_384,
            131_072,
            round(rate_hz * 0.008),
            round(rate_hz * 0.02),
            round(rate_hz * 0.7),
        )
        return tuple(
            Gap(at_s=self._between(1, 38), samples=self._one_of(*sizes)) for _ in range(self._one_of(1, 2, 3))
        )

    def _jammer(self, front_end: FrontEnd) -> Jammer | None:
        # Noise behind an AGC or a single bit cannot be told from blockage, and counts as that.
        hides_noise = front_end.agc or front_end.bits == 1
        kind: Literal["noise", "tone"] = self._one_of("noise", "tone")
        if self._family == "jamming":
            kind, over_noise_db = "tone" if hides_noise else kind, self._between(10, 30)
        elif self._family == "blockage" and hides_noise and self._chance(0.2):
            kind, over_noise_db = "noise", self._between(0, 20)
        elif self._family == "front-end faults" and self._chance(0.5):  # a spur, or a little noise
            over_noise_db = self._between(-20, -6)
        else:
            return None
        start_s = self._between(5, 25)
        return Jammer(
            start_s=start_s,
            end_s=start_s + self._between(8, 30),
            ramp_s=self._one_of(0.0, self._between(0, 3)),
            kind=kind,
            over_noise_db=over_noise_db,
            offset_hz=self._signed(0, 4e5),
        )

    def _attack(self, prns: list[int]) -> Attack:
        family = self._family
        fields: dict[str, Any] = {
            "start_s": self._between(5, 18),
            "ramp_s": self._one_of(0.0, self._between(0, 10)),
            "advantage_db": self._between(0.4, 2 if family == "sophisticated" else 10),
        }
        if family in ("another place", "meaconing", "drowning"):
            if self._chance(0.6 if family == "drowning" else 0.2):
                fields |= {"start_s": 0.0, "ramp_s": 0.0}
            if family == "meaconing":
                return Attack(**fields, delay_us=self._between(2.5, 40))
            if family == "drowning":
                fields["advantage_db"] = self._between(20, 50)
            return Attack(
                **fields,
                offset_enu_m=(self._signed(1e3, self._one_of(2e4, 2e6)), self._signed(1e3, 2e4), 0.0),
                delay_us=self._between(0, self._one_of(1e3, 1e10)),
                doppler_offset_hz=self._signed(0, 1500),
            )
        frequency_locked = self._chance(0.8 if family == "sophisticated" else 0.3)
        phase_deg = self._one_of(None, None, self._between(-120, 120))
        if family == "sophisticated" and not frequency_locked:
            phase_deg = self._between(-30, 30)
        is_coherent = frequency_locked or phase_deg is not None
        return Attack(
            **fields,
            prns=self._some_of(prns, 3, len(prns) - 2) if family == "subset" else None,
            delay_us=self._one_of(0.0, self._between(-0.1, 0.1)),
            doppler_offset_hz=0.0 if is_coherent else self._one_of(0.0, self._signed(0, 3)),
            push=self._one_of("time", "time", "time", "east", "north", "up"),
            push_mps=self._signed(1, 20),
            push_after_s=self._between(0, 6),
            frequency_locked=frequency_locked,
            phase_deg=phase_deg,
        )
