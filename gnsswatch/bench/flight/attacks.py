"""False jumps and drifts, added to a benign log. The receiver's health is left as it was."""

from dataclasses import dataclass, replace

import numpy as np

from gnsswatch.capture.flight import rotations
from gnsswatch.capture.flight.log import FlightLog, Series
from gnsswatch.core.arrays import Floats
from gnsswatch.features.motion import metres_per_degree

JUMP, DRIFT, BARE_DRIFT = "jump", "drift", "drift of position alone"

_DRAG_S, _MAX_DRAG_MPS2 = 3.0, 2.0


@dataclass(frozen=True)
class Attack:
    kind: str
    size: float
    """Metres for a jump, and metres a second for a drift."""

    def __str__(self) -> str:
        return f"{self.kind}, {self.size:g} {'m' if self.kind == JUMP else 'm/s'}"

    def added_to(self, flight: FlightLog, onset_s: float, course_rad: float) -> FlightLog:
        fixes, direction = flight.fixes.copy(), np.array([np.cos(course_rad), np.sin(course_rad), 0])
        since_s = (fixes["t_s"] - onset_s).clip(0)
        offset_m = self.size * (since_s > 0 if self.kind == JUMP else since_s)
        north_deg, east_deg = (offset_m[:, None] * direction[:2] / metres_per_degree(fixes["lat_deg"])).T
        fixes["lat_deg"] += north_deg
        fixes["lon_deg"] += east_deg
        if self.kind != DRIFT:
            return replace(flight, fixes=fixes)
        fixes["north_mps"] += self.size * direction[0] * (since_s > 0)
        fixes["east_mps"] += self.size * direction[1] * (since_s > 0)
        fixes["speed_mps"] = np.hypot(fixes["north_mps"], fixes["east_mps"])
        fixes["course_rad"] = np.arctan2(fixes["east_mps"], fixes["north_mps"])

        def drag_mps2(t_s: Floats) -> Floats:
            """The autopilot believes the false velocity, and tilts its attitude until the IMU agrees."""
            age = (t_s - onset_s).clip(0) / _DRAG_S
            return np.asarray(
                (self.size / _DRAG_S * age * np.exp(-age)).clip(max=_MAX_DRAG_MPS2)[:, None] * direction
            )

        attitude, felt = flight.attitude, flight.acceleration_mps2
        tilt_rad = np.cross(drag_mps2(attitude.t_s), [0, 0, 1]) / rotations.GRAVITY_MPS2[2]
        return replace(
            flight,
            fixes=fixes,
            attitude=Series(attitude.t_s, rotations.product(rotations.about(tilt_rad), attitude.values)),
            acceleration_mps2=Series(felt.t_s, felt.values + drag_mps2(felt.t_s)),
        )


ATTACKS = (
    *(Attack(JUMP, size_m) for size_m in (2, 5, 10, 20, 50)),
    *(Attack(DRIFT, size_mps) for size_mps in (1, 2, 5, 10, 20)),
    *(Attack(BARE_DRIFT, size_mps) for size_mps in (0.5, 1, 2)),
)
