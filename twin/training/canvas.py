"""Soft-edged shapes for painting synthetic MR images. A shape is its signed distance in mm, negative inside."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from twin_solvers.arrays import Floats

PIXEL = 1.5  # mm
SIZE = 176  # pixels

Point = tuple[float, float]


class Canvas:
    """An image, and the coordinates `u` and `v` of its pixels in mm. They are bent, so nothing painted is regular."""

    def __init__(self, image: Floats, centre: Point, random: np.random.Generator) -> None:
        self.image, self.random = image, random
        down, across = (np.indices((SIZE, SIZE)) - SIZE / 2) * PIXEL
        self.u = centre[0] + across + random.uniform(1, 4) * self.noise(45) + 0.4 * self.noise(10)
        self.v = centre[1] + down + random.uniform(1, 4) * self.noise(45) + 0.4 * self.noise(10)

    def noise(self, grain: float) -> Floats:
        """A field of about unit spread, whose features are `grain` mm across."""
        knots = int(np.clip(SIZE * PIXEL / grain, 2, SIZE))
        weights = ndimage.zoom(np.eye(knots), (SIZE / knots, 1), order=1)
        weights = ndimage.gaussian_filter1d(weights, 0.35 * SIZE / knots, axis=0)
        field = weights @ self.random.normal(size=(knots, knots)) @ weights.T
        return field / field.std()

    def tissue(self, brightness: float, mottling: float) -> Floats:
        """Intensities that vary by up to the fraction `mottling`, on a fine and a coarse scale."""
        fine, coarse = self.random.uniform(0.2, 1, 2) * mottling
        return brightness * np.exp(0.6 * fine * self.noise(self.random.uniform(3, 7)) + coarse * self.noise(25))

    def paint(self, shape: Floats, intensity: Floats | float, opacity: Floats | float = 1.0, edge: float = 2.0) -> None:
        """`edge` is the width in mm over which the shape fades out."""
        self.image = self.image + np.clip(0.5 - shape / edge, 0, 1) * opacity * (intensity - self.image)

    def ellipse(self, centre: Point, radii: Point) -> Floats:
        return (np.hypot((self.u - centre[0]) / radii[0], (self.v - centre[1]) / radii[1]) - 1) * min(radii)

    def tube(self, path: list[Point], radius: float) -> Floats:
        distances = []
        for (u, v), (end_u, end_v) in pairwise(path):
            du, dv = end_u - u, end_v - v
            along = np.clip(((self.u - u) * du + (self.v - v) * dv) / (du**2 + dv**2 + 1e-9), 0, 1)
            distances.append(np.hypot(self.u - u - along * du, self.v - v - along * dv))
        return np.min(distances, axis=0) - radius


def distance_to(mask: np.ndarray) -> Floats:
    """mm from each pixel to the mask, which must not be empty."""
    return ndimage.distance_transform_edt(~mask) * PIXEL


def heading(start: Point, length: float, angle: float) -> Point:
    """The point `length` mm on, at `angle` radians from +v toward +u."""
    return start[0] + length * np.sin(angle), start[1] + length * np.cos(angle)
