"""How the electrodes see a heart, through its blood pools, the lungs and the torso."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from twin.anatomy import torso
from twin.anatomy.coarsening import nearest
from twin.anatomy.electrodes import axes_of
from twin.anatomy.frame import body_axes
from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA, Boundary, Surface, rim_of
from twin.cache import cached
from twin.ecg.leads import ELECTRODES, independent_leads
from twin.errors import located
from twin.scenario import schema
from twin_solvers.arrays import Floats, Ints, unit
from twin_solvers.distance import SignedDistance
from twin_solvers.lead_field import Grid, solve_potentials
from twin_solvers.mesh import components

SPACING = 5.0  # mm between the torso's nodes, around the heart
# mm next to the wall that count as muscle. They also keep the grid from smearing the blood into a thin wall.
_TRABECULAE = 3.5


@dataclass(frozen=True)
class Skin:
    points: Floats  # (vertex, 3) mm, in the heart's frame
    triangles: Ints

    @classmethod
    def closed(cls, points: Floats, triangles: Ints) -> "Skin":
        """Torsos are often cut open at the neck, arms and waist, so every opening is capped."""
        points, welded = np.unique(points.round(4), axis=0, return_inverse=True)
        rim = rim_of(triangles := welded.ravel()[triangles])
        loops, loop = np.unique(components(rim, len(points))[rim[:, 0]], return_inverse=True)
        hubs = [points[rim[loop == number, 0]].mean(axis=0) for number in range(len(loops))]
        return cls(
            np.vstack([points, *hubs]), np.vstack([triangles, np.column_stack([rim[:, ::-1], len(points) + loop])])
        )


@dataclass(frozen=True)
class LeadField:
    values: Floats  # (node, 8) for I, II and V1-V6
    electrodes: Floats  # (9, 3) mm, in the heart's frame
    outline: Floats  # (level, turn, 3) mm: rings of the skin, for drawing
    touches: bool  # whether the heart was moved onto an electrode


@dataclass
class LeadFields(dict[tuple[schema.Electrodes | None, schema.Torso], LeadField]):
    """One heart's lead field for the keys of each case, solved when it is first asked for."""

    heart: Heart
    anatomy: schema.Anatomy
    electrodes: dict[schema.Electrodes, Floats]
    skins: dict[str, Skin]

    def __missing__(self, body: tuple[schema.Electrodes | None, schema.Torso]) -> LeadField:
        file, keys = body
        electrodes, skin = self.electrodes[file] if file else None, self.skins.get(keys.surface or "")
        return self.setdefault(body, lead_field(self.heart, self.anatomy, keys, electrodes, skin))


def lead_field(
    heart: Heart, anatomy: schema.Anatomy, keys: schema.Torso, electrodes: Floats | None, skin: Skin | None
) -> LeadField:
    axes = body_axes(heart.frame, anatomy) if electrodes is None else axes_of(electrodes)
    inputs = (heart.boundary, heart.frame.centre, axes, keys.model_copy(update={"surface": None}), electrodes, skin)
    return cached(LeadField, inputs, lambda: solve(heart.boundary, heart.frame.centre, axes, keys, electrodes, skin))


def solve(
    boundary: Boundary, centre: Floats, axes: Floats, keys: schema.Torso, electrodes: Floats | None, skin: Skin | None
) -> LeadField:
    """`centre` and `axes` set the body's coordinates."""
    points = (boundary.points - centre) @ axes.T
    outer = points[np.unique(boundary.triangles)]
    if electrodes is None:
        body = torso.standard_body(outer, keys)
    elif skin is None:
        body = torso.body_through(outer, (electrodes - centre) @ axes.T, keys)
    else:
        vertices = (skin.points - centre) @ axes.T
        with located("torso.surface", keys.surface):
            body = torso.measured_body(
                outer, (electrodes - centre) @ axes.T, SignedDistance(vertices, skin.triangles), vertices
            )
    # The body is built around the heart as given, and the heart then moves within it.
    turn = Rotation.from_rotvec(keys.heart_rotation, degrees=True).as_matrix()
    points, outer = (positions @ turn.T + keys.heart_shift for positions in (points, outer))
    moved, hull = any(keys.heart_rotation + keys.heart_shift), torso.around(outer)
    inner = np.array([outer.min(axis=0), outer.max(axis=0)])
    grid, sigma = Grid.graded(inner, body.bounds, SPACING), keys.conductivity
    level = np.minimum(body.skin(grid.points), hull(grid.points) - SPACING) if moved else body.skin(grid.points)
    blood = _blood(replace(boundary, points=points), grid.points, hull(grid.points))
    lungs = np.maximum(torso.lungs(body, hull, grid.points, level), SPACING - blood)
    conductivity = grid.conductivities(level, sigma.torso, [(lungs, sigma.lung), (blood, sigma.blood)])
    potentials = solve_potentials(grid, conductivity, body.electrodes, independent_leads(np.eye(len(ELECTRODES))))
    if electrodes is None or moved:
        given = body.electrodes if electrodes is None else (electrodes - centre) @ axes.T
        electrodes = (given - keys.heart_shift) @ turn @ axes + centre
    outline = (_rings(body) - keys.heart_shift) @ turn @ axes + centre
    touches = bool(moved and hull(body.electrodes).min() < 0)
    return LeadField(grid.interpolation(points) @ potentials, electrodes, outline, touches)


def _blood(boundary: Boundary, points: Floats, hull: Floats) -> Floats:
    """A level set of the blood at the points, whose distance outside the heart's hull is `hull`.

    It fills the cavities, and goes on into a ball on each opening that stands for the atrium and the great artery.
    """
    above = np.full(len(points), np.inf)
    for surface in ENDOCARDIA[: 1 + boundary.has_rv]:
        opening = boundary.area_vectors[boundary.labels == surface].sum(axis=0)
        radius = np.sqrt(np.linalg.norm(opening) / np.pi)
        centre = boundary.opening_centre(surface) + 0.8 * radius * unit(opening)
        above = np.minimum(above, np.linalg.norm(points - centre, axis=1) - 1.3 * radius)
    near, level = np.flatnonzero(np.minimum(hull, above) < SPACING), np.minimum(above, 2 * SPACING)
    muscle = SignedDistance(boundary.points, boundary.triangles)
    walls, enclosed = np.flatnonzero(boundary.labels != Surface.BASE), hull[near] < 0
    in_cavity = np.zeros(len(near), bool)
    closest = nearest(points[near[enclosed]], boundary.centres[walls])
    in_cavity[enclosed] = np.isin(boundary.labels[walls[closest]], ENDOCARDIA)
    level[near] = np.maximum(np.where(in_cavity, -SPACING, level[near]), _TRABECULAE - muscle(points[near]))
    return level


def _rings(body: torso.Body) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 37)
    levels = np.linspace(body.bounds[0, 2] + 10, body.bounds[1, 2] - 10, 14)
    hubs = np.column_stack([np.tile(body.trunk.centre, (len(levels), 1)), levels])[:, None]
    spokes = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    radii = np.full((len(levels), len(angles), 1), 256.0)
    for halving in range(1, 9):
        radii -= np.sign(body.skin((hubs + radii * spokes).reshape(-1, 3))).reshape(radii.shape) * 256 / 2**halving
    return hubs + radii * spokes
