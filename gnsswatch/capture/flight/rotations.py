"""Quaternions, shaped (..., 4) with the scalar first."""

import numpy as np

from gnsswatch.core.arrays import Floats

GRAVITY_MPS2 = np.array([0.0, 0.0, 9.80665])


def from_euler(roll_rad: Floats, pitch_rad: Floats, yaw_rad: Floats) -> Floats:
    roll, pitch, yaw = (
        about(angle_rad[:, None] * axis)
        for angle_rad, axis in zip((roll_rad, pitch_rad, yaw_rad), np.eye(3), strict=True)
    )
    return product(yaw, product(pitch, roll))


def about(turn_rad: Floats) -> Floats:
    """A turn about each vector, by its length."""
    half_rad = np.linalg.norm(turn_rad, axis=-1, keepdims=True) / 2
    return np.concatenate([np.cos(half_rad), turn_rad / 2 * np.sinc(half_rad / np.pi)], axis=-1)


def product(outer: Floats, inner: Floats) -> Floats:
    (a, u), (b, v) = ((turn[..., :1], turn[..., 1:]) for turn in (outer, inner))
    return np.concatenate([a * b - (u * v).sum(axis=-1, keepdims=True), a * v + b * u + np.cross(u, v)], -1)


def inverse(turns: Floats) -> Floats:
    return np.asarray(turns * [1, -1, -1, -1])


def unit(turns: Floats) -> Floats:
    return np.asarray(turns / np.linalg.norm(turns, axis=-1, keepdims=True).clip(1e-9))


def rotated(turns: Floats, vectors: Floats) -> Floats:
    twice = 2 * np.cross(turns[..., 1:], vectors)
    return np.asarray(vectors + turns[..., :1] * twice + np.cross(turns[..., 1:], twice))


def tilt_deg(turns: Floats) -> Floats:
    """From level: 180 is upside down."""
    return np.asarray(np.degrees(2 * np.arcsin(np.hypot(turns[..., 1], turns[..., 2]).clip(max=1))))
