"""Kalman filters for boxes at constant velocity, stepped by seconds and not by frames.

A box is its centre and the logarithms of its sides, each filtered alone. Distances are in box
sizes, so that one set of constants serves near and far.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

Coordinates = Float[np.ndarray, "boxes 4"]

# Standard deviations, in x, y, width and height.
JITTER = np.array([0.08, 0.08, 0.15, 0.1])
"""Of a detector's box."""
DRIFT = np.array([0.07, 0.07, 0.15, 0.1])
"""In a second, besides the velocity."""
SPEED = np.array([1.5, 1.0, 0, 0])
"""Of a box that is new, or has just swerved."""
ACCELERATION = np.array([0.4, 0.3, 0, 0])
TAILS = 8
"""The degrees of freedom of Student's t, since a half-hidden box is far off in a side or two."""
CUT_OFF = 4
"""How many times less the sides of a box tell where the picture's edge cuts it."""
SWERVE = 2.0
"""An error of more standard deviations than this casts doubt on the velocity."""


def coordinates(boxes: Coordinates) -> Coordinates:
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    return np.hstack([boxes[:, :2] + sides / 2, np.log(sides)])


def sizes(boxes: Coordinates) -> Float[np.ndarray, "boxes 1"]:
    return np.exp((boxes[:, 2:3] + boxes[:, 3:]) / 2)


class Motion(NamedTuple):
    position: Coordinates
    velocity: Coordinates
    variance: Coordinates
    covariance: Coordinates
    velocity_variance: Coordinates

    @classmethod
    def at(cls, position: Coordinates) -> Self:
        zeros = np.zeros_like(position)
        return cls(position, zeros, zeros + JITTER**2, zeros, zeros + SPEED**2)

    def after(self, seconds: float) -> "Motion":
        position, velocity, variance, covariance, velocity_variance = self
        noise = ACCELERATION**2 * seconds
        growth = 2 * covariance + DRIFT**2 + seconds * (velocity_variance + noise / 3)
        return Motion(
            position + seconds * velocity,
            velocity,
            variance + seconds * growth,
            covariance + seconds * (velocity_variance + noise / 2),
            velocity_variance + noise,
        )

    def surprise(
        self, seen: Coordinates, is_cut: Bool[np.ndarray, "tracks boxes"]
    ) -> Float[np.ndarray, "tracks boxes"]:
        """The negative log-likelihood of each box, from 0 where a sure filter expects it."""
        spread = self.variance + JITTER**2
        errors = (seen.T[:, None] - self.position.T[..., None]) ** 2 / (TAILS * spread.T[..., None])
        errors[:2] /= np.maximum(sizes(self.position), sizes(seen).T * is_cut) ** 2
        errors[2:] /= np.where(is_cut, CUT_OFF**2, 1)
        vagueness = np.log(spread / JITTER**2).sum(1, keepdims=True)
        return ((TAILS + 1) * np.log((1 + errors).prod(0)) + vagueness) / 2

    def updated(self, seen: Coordinates) -> "Motion":
        position, velocity, variance, covariance, velocity_variance = self
        error, spread = seen - position, variance + JITTER**2
        gain, velocity_gain = variance / spread, covariance / spread
        doubt = ((error / sizes(position)) ** 2 / spread / SWERVE**2 - 1).clip(0, 1)
        return Motion(
            position + gain * error,
            velocity + velocity_gain * error,
            (1 - gain) * variance,
            (1 - gain) * covariance,
            velocity_variance - velocity_gain * covariance + doubt * SPEED**2,
        )
