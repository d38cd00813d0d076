"""The smooth walls, before they are meshed.

Everything is a height above the LV endocardium, along its normals. That surface is convex, so the normals never cross
and nor do walls at different heights. A place on it is a `level`, the fraction of the meridian from the apex (0) to the
base (1), and an `angle` in radians from the middle of the septum (0) toward the inferior wall.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twin_models.template.rows import Array, resample, unit
from twin_models.template.shape import Shape

HORN_RADIUS = 2.0  # mm; the RV cavity is wherever a ball this size fits between the septum and the free wall

_WIDEST = 0.2  # the LV is widest this fraction of its length below the base
_BASAL_NARROWING = 0.05  # of its radius
_APICAL_TAPER = 0.42  # the level at which the walls reach their full thickness
_HALF_WRAP = np.radians(68)
_RV_SHORTFALL = 0.12  # of the LV cavity's length, between the tips of the two cavities
_GROOVE_SOFTNESS = 5.0  # mm

_LEVELS = np.linspace(0, 1, 161)
_STEP = 1 / 160  # for differences, in level and in angle


def _smoothstep(x: Array) -> Array:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def _turned(radius: Array, z: Array, angle: Array) -> Array:
    return np.stack(np.broadcast_arrays(-radius * np.cos(angle), radius * np.sin(angle), z), axis=-1)


def angle_of(points: Array) -> Array:
    return np.arctan2(points[..., 1], -points[..., 0])


def _bullet(sphericity: float) -> Array:
    """(level, 2) radius and z of an LV cavity of unit length. It is fuller than an ellipse."""
    turn = np.linspace(0, np.pi / 2, 1000)
    apical = np.column_stack([np.sqrt(1 - np.cos(turn) ** 2.2), -_WIDEST - (1 - _WIDEST) * np.cos(turn)])
    rise = np.linspace(0, 1, 200)[1:]
    basal = np.column_stack([1 - _BASAL_NARROWING * rise**2, _WIDEST * (rise - 1)])
    return resample(np.vstack([apical, basal]) * (sphericity / 2, 1), len(_LEVELS) - 1)


@dataclass(frozen=True)
class LeftVentricle:
    shape: Shape

    @cached_property
    def meridian(self) -> Array:
        """(4, level): the endocardium's radius and z, then those of its normal into the muscle."""
        profile = _bullet(self.shape.sphericity)
        volume = np.trapezoid(np.pi * profile[:, 0] ** 2, profile[:, 1])
        normals = np.gradient(profile, axis=0)[:, ::-1] * (1, -1)
        normals[0] = (0, -1)
        normals[:, 1] = np.minimum(normals[:, 1], 0)  # level above the widest ring, which keeps the base flat
        return np.vstack([profile.T * np.cbrt(1000 * self.shape.lv_volume / volume), unit(normals).T])

    def point(self, level: Array, angle: Array, height: Array | float = 0.0) -> Array:
        radius, z, outward, upward = (np.interp(level, _LEVELS, values) for values in self.meridian)
        return _turned(radius + height * outward, z + height * upward, angle)

    def locate(self, points: Array) -> tuple[Array, Array, Array]:
        """The level, angle and height of (point, 3) positions outside the cavity."""
        radius, z, outward, upward = self.meridian
        across, up = np.hypot(points[:, :1], points[:, 1:2]) - radius, points[:, 2:] - z
        beyond = up * outward - across * upward  # how far basal of each level's normal
        below = np.clip((beyond > 0).sum(axis=1) - 1, 0, len(_LEVELS) - 2)
        before, after = np.take_along_axis(beyond, below[:, None] + (0, 1), axis=1).T
        level, angle = (below + before / (before - after)) * _STEP, angle_of(points)
        return level, angle, np.linalg.norm(points - self.point(level, angle), axis=1)

    def thickness(self, level: Array, angle: Array | float) -> Array:
        shape = self.shape
        septal = _smoothstep((np.cos(angle) + 0.45) / 1.2)  # all septum within 41°, all free wall beyond 117°
        full = shape.lv_wall + (shape.septum - shape.lv_wall) * septal
        return shape.apex_wall + (full - shape.apex_wall) * _smoothstep(level / _APICAL_TAPER)

    def outside(self, level: Array, angle: Array) -> Array:
        return self.point(level, angle, self.thickness(level, angle))

    @cached_property
    def rv_reach(self) -> float:
        """How far down from the base the RV extends, in levels."""
        _, z, _, upward = self.meridian
        tips = z + (self.thickness(_LEVELS, 0.0) + HORN_RADIUS) * upward - HORN_RADIUS
        return 1 - float(np.interp(z[0] * (1 - _RV_SHORTFALL), np.maximum.accumulate(tips), _LEVELS))

    @property
    def rv_depths(self) -> tuple[float, float]:
        """The range of `Heart.rv_depth`. A deeper RV is too steep at its edges to keep its wall's thickness."""
        radius, z, _, _ = self.meridian
        return 1.0, float(min(-z[0], 3.5 * radius.max()))


@dataclass(frozen=True)
class Heart:
    lv: LeftVentricle
    rv_depth: float  # mm; roughly how far the RV's free wall stands off the basal septum

    def epicardium(self, level: Array, angle: Array) -> Array:
        # Both run to 1 at the edge of the RV: toward the inferior groove, and toward the apex.
        across = ((angle + np.pi) % (2 * np.pi) - np.pi) / _HALF_WRAP
        down = np.abs(1 - level) / self.lv.rv_reach
        dome = np.maximum(1 - across**2 - down**4, -3)
        acute_margin = 0.3 * np.tanh(across) * _smoothstep(0.4 + 1.5 * down)
        outflow = 0.4 * np.exp(-(((across + 0.7) / 0.4) ** 2) - (down / 0.3) ** 2)
        # Normals that point down the axis carry less, or a deep RV would hang below its own tip.
        taper = np.interp(level, _LEVELS, self.lv.meridian[2]) ** 2 / (1 + down**2)
        # Room for the wall and a horn, however shallow the RV; it falls away outside the dome.
        lip = (self.lv.shape.rv_wall + 2 * HORN_RADIUS) * (1 - 0.2 * np.exp(-2 * dome))
        rise = lip + self.rv_depth * dome * taper * (1 + acute_margin + outflow)
        rise = _GROOVE_SOFTNESS * np.logaddexp(0, rise / _GROOVE_SOFTNESS)
        return self.lv.point(level, angle, self.lv.thickness(level, angle) + rise * _smoothstep(level / 0.12))

    def under_epicardium(self, level: Array, angle: Array, depth: float) -> Array:
        here, lower, onward = self.epicardium(
            np.stack([level, level - _STEP, level]), np.stack([angle, angle, angle + _STEP])
        )
        normal = unit(np.cross(here - lower, onward - here))
        # Sliding along the wall keeps points of the base in its plane without changing their depth.
        slid = normal.copy()
        slid[..., 2] *= _smoothstep((1 - level) / 0.2)
        return here - depth * slid / (slid * normal).sum(axis=-1, keepdims=True)

    def rv_endocardium(self, spokes: int = 65, steps: int = 25) -> tuple[Array, Array, Array]:
        """(row, spoke, 3) grids of the free wall, the horn and the septum, each starting where the last one ends.

        Spokes fan out from the middle of the free wall's basal edge, round the horn, and meet again on the septum's.
        The first runs along the base by the inferior horn, and the last by the anterior one.
        """
        lv, wall = self.lv, self.lv.shape.rv_wall
        fan = np.linspace(0, np.pi, spokes)
        down, across = lv.rv_reach * np.sin(fan), _HALF_WRAP * np.cos(fan)
        low, high = np.full(spokes, 0.2), np.full(spokes, 1.35)
        for _ in range(12):  # roll the ball out along each spoke until it touches the septum
            reach = (low + high) / 2
            centres = self.under_epicardium(np.maximum(1 - reach * down, 0.02), reach * across, wall + HORN_RADIUS)
            level, angle, height = lv.locate(centres)
            fits = height - lv.thickness(level, angle) > HORN_RADIUS
            low, high = np.where(fits, reach, low), np.where(fits, high, reach)
        out = np.linspace(0, 1, steps)[:, None]
        free_wall = self.under_epicardium(1 - out * reach * down, out * reach * across, wall)
        septum = lv.outside(1 - out[::-1] * (1 - level), out[::-1] * angle)
        return free_wall, _horn(centres, free_wall[-1], septum[0], unit(free_wall[-1] - free_wall[-2])), septum


def _horn(centres: Array, start: Array, end: Array, onward: Array) -> Array:
    """(5, spoke, 3) arcs round the ball, from where it touches the free wall to where it touches the septum."""
    chord = unit(end - start)
    # The two contacts alone do not say which way is out when they face each other.
    along = np.gradient(centres, axis=0)
    along[[0, -1]] = (0, 0, -1), (0, 0, 1)
    out = unit(np.cross(along, chord))
    out *= np.sign((out * onward).sum(axis=-1, keepdims=True))
    first, last = unit(start - centres), unit(end - centres)
    return np.stack([start, *(centres + HORN_RADIUS * unit(way) for way in (first + out, out, last + out)), end])
