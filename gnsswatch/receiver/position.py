"""Position, velocity and clock from one epoch's pseudoranges and Dopplers."""

import math
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Floats, Records
from gnsswatch.core.atmosphere import NIGHT_IONOSPHERE, Ionosphere, troposphere_delay_m
from gnsswatch.core.constants import L1_WAVELENGTH_M, LIGHT_SPEED_MPS
from gnsswatch.core.geodesy import Position
from gnsswatch.core.jit import kernel
from gnsswatch.core.navigation import MIN_SATELLITES, Fix, Ranges
from gnsswatch.core.orbits import EPHEMERIS, clock_offset_s, path_length_m, satellite_state

OUTLIER_M = 60.0

_MAX_PDOP = 30.0
_HEIGHTS_M = (-2_000.0, 2_000_000.0)
_RATE_STEP_S = 0.01
_RIDGE = 1e-14
# The broadcast ionosphere removes about half of the true delay (IS-GPS-200, 20.3.3.5.2.5).
_DELAY_MODEL_ERROR = 0.5


class _Fit(NamedTuple):
    antenna_m: Floats
    bias_m: float
    residuals_m: Floats
    design: Floats
    weights: Floats


class _Ranges(NamedTuple):
    satellite_m: Floats
    measured_m: Floats
    tow_s: Floats
    ionosphere: Ionosphere

    def fit(self, noise_m: Floats, start_m: Floats) -> _Fit | None:
        """Weighted least squares. A satellite with infinite noise has no say."""
        antenna_m, delays_m = start_m.copy(), np.zeros_like(noise_m)
        design = np.ones((len(noise_m), 4))
        step_m = 0.0 if start_m.any() else np.inf
        for _ in range(10):
            sight_m = self.satellite_m - antenna_m
            if step_m < 1e5:  # near enough to know what air the signals came through
                site = Position.from_ecef(antenna_m)
                azimuth_rad, elevation_rad = site.look_angles_rad(sight_m)
                delays_m = self.ionosphere.delay_m(site, azimuth_rad, elevation_rad, self.tow_s)
                delays_m += troposphere_delay_m(site.height_m, elevation_rad)
            weights = 1 / np.hypot(noise_m, _DELAY_MODEL_ERROR * delays_m)
            paths_m = path_length_m(self.satellite_m, antenna_m)
            design[:, :3] = -sight_m / paths_m[:, None]
            misses_m = self.measured_m - paths_m - delays_m
            solution = _weighted_solution(design, misses_m, weights)
            antenna_m += solution[:3]
            step_m = float(np.abs(solution[:3]).max())
            if step_m < 50:
                return _Fit(antenna_m, float(solution[3]), misses_m - design @ solution, design, weights)
        return None


def _weighted_solution(design: Floats, values: Floats, weights: Floats) -> Floats:
    squares = weights * weights
    return _cofactors(design, squares) @ (values * squares @ design)


@kernel
def _cofactors(design: Floats, weights: Floats) -> Floats:
    """The inverse of the normal matrix, by Gauss and Jordan. Without a geometry it is huge, but finite."""
    size = design.shape[1]
    matrix = np.zeros((size, size))
    for satellite, weight in enumerate(weights):
        for row in range(size):
            matrix[row, row] += weight * _RIDGE
            for column in range(size):
                matrix[row, column] += weight * design[satellite, row] * design[satellite, column]
    for place in range(size):
        pivot, matrix[place, place] = matrix[place, place], 1.0
        for column in range(size):
            matrix[place, column] /= pivot
        for row in range(size):
            if row != place:
                factor, matrix[row, place] = matrix[row, place], 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[place, column]
    return matrix


def compile_fix() -> None:
    """Run each kernel that a fix needs, on nothing."""
    nothing = np.empty(0)
    satellite_state(np.empty(0, EPHEMERIS), nothing)
    NIGHT_IONOSPHERE.delay_m(Position(0.0, 0.0, 0.0), nothing, nothing, nothing)
    _cofactors(np.empty((0, 4)), nothing)


def solve_fix(
    rows: Records, ephemerides: Records, ionosphere: Ionosphere, near: Position | None
) -> tuple[Ranges, Fix | None]:
    """`rows` are observations with a time and an ephemeris each. They may give no fix."""
    sent_s = rows["TOW"] - clock_offset_s(ephemerides, rows["TOW"])
    satellite_m, clock_s = satellite_state(ephemerides, sent_s + np.array([[0.0], [_RATE_STEP_S]]))
    ranges = _Ranges(satellite_m[0], rows["PD"] + LIGHT_SPEED_MPS * clock_s[0], sent_s, ionosphere)
    measured = Ranges(rows["PRN"], ranges.satellite_m, ranges.measured_m)
    noise_m = np.sqrt(1 + 10 ** ((42 - rows["CN0"].astype(np.float64)) / 10))
    fit = ranges.fit(noise_m, near.ecef_m() if near else np.zeros(3))
    if fit and (outlier := _lone_outlier(fit)) is not None:
        noise_m[outlier] = np.inf
        fit = ranges.fit(noise_m, fit.antenna_m)
    if fit is None:
        return measured, None
    antenna_m, bias_m, residuals_m, design, weights = fit
    position = Position.from_ecef(antenna_m)
    pdop = math.sqrt(abs(sum(_cofactors(design, np.sign(weights)).diagonal()[:3].tolist())))
    if pdop > _MAX_PDOP or not _HEIGHTS_M[0] < position.height_m < _HEIGHTS_M[1]:
        return measured, None

    standing_m = path_length_m(satellite_m, antenna_m) - LIGHT_SPEED_MPS * clock_s
    rate_misses_mps = -L1_WAVELENGTH_M * rows["TCD"] - (standing_m[1] - standing_m[0]) / _RATE_STEP_S
    rates_mps = _weighted_solution(design, rate_misses_mps, weights)
    azimuth_rad, elevation_rad = position.look_angles_rad(-design[:, :3])
    return measured, Fix(
        position=position,
        antenna_m=antenna_m,
        velocity_mps=rates_mps[:3],
        clock_bias_m=bias_m,
        clock_drift_mps=float(rates_mps[3]),
        pdop=pdop,
        residuals_m=residuals_m,
        weights=weights,
        azimuth_rad=azimuth_rad,
        elevation_rad=elevation_rad,
    )


def _lone_outlier(fit: _Fit) -> int | None:
    """The satellite that alone explains a bad fit, if there is one."""
    if len(fit.weights) <= MIN_SATELLITES + 1 or np.abs(fit.residuals_m).max() < OUTLIER_M:
        return None
    worst_m = []
    for weights in fit.weights * (1 - np.eye(len(fit.weights))):
        left_m = fit.residuals_m - fit.design @ _weighted_solution(fit.design, fit.residuals_m, weights)
        worst_m.append(np.abs(left_m[weights > 0]).max())
    return int(np.argmin(worst_m)) if min(worst_m) < OUTLIER_M / 2 else None
