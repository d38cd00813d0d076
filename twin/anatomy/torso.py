"""The body around a heart: its skin, lungs and electrodes.

Everything here is in body coordinates: mm from the ventricles' centroid toward the patient's left, back and head.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from twin.ecg.leads import ELECTRODES
from twin.errors import TwinError
from twin.scenario import schema
from twin_solvers.arrays import Floats, unit
from twin_solvers.lattice import LevelSet

# An adult of 172 cm and 72 kg, in mm.
_HALF_WIDTH, _HALF_DEPTH, _SHOULDERS, _HIPS = 165.0, 110.0, 210.0, -340.0
_MIDLINE, _CHEST_WALL = -38.0, 38.0  # the body's midline, and the least distance from the heart to the skin
_FOURTH_SPACE, _FIFTH_SPACE = 42.0, -31.0  # the levels of V1-V2 and of V4-V6
_ARMPITS, _DIAPHRAGM = 108.0, -45.0  # the levels at which the arms join, and at which the lungs end
_RIB_CAGE = 0.2  # thickness around the lungs, as a share of the half-width
_SQUARENESS = 2.6  # of the superelliptic cross-section
_BULGE = 70.0  # mm over which the skin is drawn to a measured electrode
_OFF_SKIN = 30.0  # mm; an electrode further from the skin than this is not on it

_DIRECTIONS = unit(np.indices((5, 5, 5)).reshape(3, -1).T - 2.0)[np.arange(125) != 62]


def around(heart: Floats) -> LevelSet:
    """Roughly the distance from the convex hull of the heart's (point, 3) surface."""
    reach = (heart @ _DIRECTIONS.T).max(axis=0).astype(np.float32)
    return lambda points: (points.astype(np.float32) @ _DIRECTIONS.T.astype(np.float32) - reach).max(axis=1)


@dataclass(frozen=True)
class Trunk:
    """An upright cylinder, whose skin may be drawn in or out to pass through given points."""

    centre: Floats  # (2,)
    half_sizes: Floats  # (2,) width and depth
    stature: float  # height over the usual
    anchors: Floats = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def bounds(self) -> Floats:
        reach = 1.05 * self.half_sizes + np.abs(self._plain(self.anchors)).max(initial=0)
        return np.array(
            [[*(self.centre - reach), _HIPS * self.stature], [*(self.centre + reach), _SHOULDERS * self.stature]]
        )

    def level(self, points: Floats) -> Floats:
        """Roughly the distance outside the skin."""

        def nearness(positions: Floats) -> Floats:
            return np.exp(-cdist(positions, self.anchors, "sqeuclidean") / (2 * _BULGE**2))

        pull = np.linalg.solve(nearness(self.anchors) + 0.02 * np.eye(len(self.anchors)), self._plain(self.anchors))
        ends = np.maximum(points[:, 2] - _SHOULDERS * self.stature, _HIPS * self.stature - points[:, 2])
        return np.maximum(self._plain(points) - nearness(points) @ pull, ends)

    def on_front(self, across: float, level: float) -> Floats:
        """The front skin at a share of the half-width left of the midline, and at a usual adult's level."""
        forward = (1 - abs(across) ** _SQUARENESS) ** (1 / _SQUARENESS)
        return np.append(self.centre + self.half_sizes * (across, -forward), level * self.stature)

    def limb_ends(self) -> Floats:
        """RA, LA and LL. A limb carries no current, so a wrist or an ankle has the potential of its root."""
        hip = np.append(self.centre + self.half_sizes * (0.4, 0), _HIPS * self.stature)
        return np.array([self.on_front(-1, _ARMPITS), self.on_front(1, _ARMPITS), hip])

    def _plain(self, points: Floats) -> Floats:
        offsets = points[:, :2] - self.centre
        size = np.linalg.norm(offsets / self.half_sizes, _SQUARENESS, axis=1) + 1e-9
        return (np.linalg.norm(offsets, axis=1) + 1e-9 * self.half_sizes[1]) * (1 - 1 / size)


@dataclass(frozen=True)
class Body:
    skin: LevelSet
    trunk: Trunk  # the skin itself, or its likeness, which places the lungs
    bounds: Floats  # (2, 3)
    electrodes: Floats  # (9, 3), on the skin


def standard_body(heart: Floats, keys: schema.Torso) -> Body:
    """Our torso, with the heart a chest wall's thickness behind its front, and standard electrodes."""
    trunk = _sized_trunk(heart, keys)
    half_width = trunk.half_sizes[0]
    v2, v4 = 24 / half_width, 0.55  # beside the sternum; on the midclavicular line
    across = (-v2, v2, (v2 + v4) / 2, v4, 0.87, 1)
    levels = (_FOURTH_SPACE, _FOURTH_SPACE, (_FOURTH_SPACE + _FIFTH_SPACE) / 2, *[_FIFTH_SPACE] * 3)
    limbs = trunk.limb_ends()
    if keys.limb_electrodes == "torso":  # below the clavicles, and above the left iliac crest
        limbs = np.array([trunk.on_front(-0.65, 140), trunk.on_front(0.65, 140), trunk.on_front(0.8, -200)])
    return Body(trunk.level, trunk, trunk.bounds, np.vstack([limbs, *map(trunk.on_front, across, levels)]))


def body_through(heart: Floats, electrodes: Floats, keys: schema.Torso) -> Body:
    """Our torso, moved and drawn out so that the measured chest electrodes lie on it."""
    usual, sternum, hull = _sized_trunk(heart, keys), electrodes[3:5].mean(axis=0), around(heart)
    trunk = replace(usual, centre=sternum[:2] + usual.half_sizes * (0, 1), anchors=electrodes[3:])

    def skin(points: Floats) -> Floats:
        return np.minimum(trunk.level(points), hull(points) - 5)

    on_limb = np.abs(skin(electrodes[:3]))[:, None] > 3 * _OFF_SKIN
    placed = np.vstack([np.where(on_limb, trunk.limb_ends(), electrodes[:3]), electrodes[3:]])
    bounds = np.array(
        [np.minimum(trunk.bounds[0], heart.min(axis=0) - 10), np.maximum(trunk.bounds[1], heart.max(axis=0) + 10)]
    )
    return Body(skin, trunk, bounds, _onto(skin, placed))


def measured_body(heart: Floats, electrodes: Floats, skin: LevelSet, vertices: Floats) -> Body:
    """The user's torso: its level set, and the (vertex, 3) points of its surface."""
    if (outside := skin(heart)).max() > 0:
        raise TwinError(
            f"the heart lies up to {outside.max():.0f} mm outside this torso. Check their frames and units."
        )
    gaps = np.abs(skin(electrodes))
    if gaps[3:].max() > _OFF_SKIN:
        name = ELECTRODES[3 + gaps[3:].argmax()]
        raise TwinError(f"{name} is {gaps[3:].max():.0f} mm from this skin. Check that they share a frame and unit.")
    # The lungs are sized by how far the skin is from the heart's level in each direction.
    slab = np.linspace(vertices.min(axis=0), vertices.max(axis=0), 80)[:, :2]
    section = np.stack(np.meshgrid(*slab.T, 0.0), axis=-1).reshape(-1, 3)
    low, high = np.quantile(section[skin(section) < 0, :2], (0, 1), axis=0)
    trunk = Trunk((low + high) / 2, (high - low) / 2, 1.0)
    return Body(skin, trunk, np.array([vertices.min(axis=0), vertices.max(axis=0)]), _onto(skin, electrodes))


def lungs(body: Body, hull: LevelSet, points: Floats, skin: Floats) -> Floats:
    """A level set of the lungs at the points, whose distance outside the skin is `skin`."""
    trunk = body.trunk
    across, level = (points[:, 0] - trunk.centre[0]) / trunk.half_sizes[0], points[:, 2] / trunk.stature
    ribs, mediastinum = skin + _RIB_CAGE * trunk.half_sizes[0], 22 - np.abs(across) * trunk.half_sizes[0]
    dome = level - (170 - 120 * across**2)
    diaphragm = _DIAPHRAGM - 0.25 * (points[:, 1] - trunk.centre[1]).clip(0) - level
    # No lung lies in the heart, nor between it and the sternum.
    behind = points.copy()
    behind[:, 1] = behind[:, 1].clip(0)
    return np.maximum.reduce([ribs, mediastinum, dome, diaphragm, 6 - hull(points), -hull(behind)])


def _sized_trunk(heart: Floats, keys: schema.Torso) -> Trunk:
    girth = np.sqrt(keys.weight / 72 * 172 / keys.height)
    build, breast = {"female": (0.96, 4), "male": (1.04, -2), None: (1, 0)}[keys.sex]
    wall = _CHEST_WALL * girth**2 + breast
    half_sizes = girth * np.array([_HALF_WIDTH * build, _HALF_DEPTH])

    def trunk(centre: float) -> Trunk:
        return Trunk(np.array([_MIDLINE * girth, centre]), half_sizes, keys.height / 172)

    def crowding(centre: float) -> float:
        return float(trunk(centre)._plain(heart).max() + wall)

    while crowding(10) > 0:  # a large heart gets a larger chest
        half_sizes = half_sizes * 1.03
    return trunk(brentq(crowding, 10, 2 * half_sizes[1]))


def _onto(skin: LevelSet, points: Floats) -> Floats:
    """Slide points down the level set's gradient to the skin."""
    for _ in range(8):
        slope = np.stack([skin(points + step) - skin(points - step) for step in np.eye(3)], axis=1)
        points = points - skin(points)[:, None] * unit(slope)
    return points
