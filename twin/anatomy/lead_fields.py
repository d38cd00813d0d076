"""How the electrodes see a heart, through its blood pools, the lungs and the torso."""

from dataclasses import dataclass

import numpy as np
from twin_solvers.distance import SignedDistance

from twin.anatomy import torso
from twin.anatomy.electrodes import axes_of
from twin.anatomy.frame import body_axes
from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA, Boundary, rim_of
from twin.anatomy.volume import components
from twin.cache import cached
from twin.ecg.leads import ELECTRODES, independent_leads
from twin.errors import located
from twin.scenario import schema
from twin_solvers.arrays import Floats, Ints
from twin_solvers.lead_field import Grid, solve_potentials

SPACING = 4.5  # mm between the torso's nodes, around the heart


@dataclass(frozen=True)
class Skin:
    points: Floats  # (vertex, 3) mm, in the heart's frame
    triangles: Ints

    @classmethod
    def closed(cls, points: Floats, triangles: Ints) -> "Skin":
        """Torsos are often cut open at the neck, arms and waist, so every opening is capped."""
        points, welded = np.unique(points.round(4), axis=0, return_inverse=True)
        return cls(*_capped(points, welded.ravel()[triangles]))


@dataclass(frozen=True)
class LeadField:
    values: Floats  # (node, 8) for I, II and V1-V6
    electrodes: Floats  # (9, 3) mm, in the heart's frame
    axes: Floats  # rows: the patient's left, back and head
    outline: Floats  # (level, turn, 3) mm: rings of the skin, for drawing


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
    inner = np.array([outer.min(axis=0), outer.max(axis=0)])
    grid, sigma = Grid.graded(inner, body.bounds, SPACING), keys.conductivity
    level = body.skin(grid.points)
    organs = [(torso.lungs(body, torso.around(outer), grid.points, level), sigma.lung)]
    near = np.flatnonzero(((grid.points > inner[0] - 2 * SPACING) & (grid.points < inner[1] + 2 * SPACING)).all(axis=1))
    for surface in ENDOCARDIA[: 1 + boundary.has_rv]:
        pool = np.full(len(level), 2 * SPACING)
        pool[near] = SignedDistance(*_capped(points, boundary.triangles[boundary.labels == surface]))(grid.points[near])
        organs.append((pool, sigma.blood))
    conductivity = grid.conductivities(level, sigma.torso, organs)
    potentials = solve_potentials(grid, conductivity, body.electrodes, independent_leads(np.eye(len(ELECTRODES))))
    placed = body.electrodes @ axes + centre if electrodes is None else electrodes
    return LeadField(grid.interpolation(points) @ potentials, placed, axes, _rings(body) @ axes + centre)


def _capped(points: Floats, triangles: Ints) -> tuple[Floats, Ints]:
    """A surface with a fan over each of its openings, and without unused points."""
    rim = rim_of(triangles)
    loops, loop = np.unique(components(rim, len(points))[rim[:, 0]], return_inverse=True)
    hubs = [points[rim[loop == number, 0]].mean(axis=0) for number in range(len(loops))]
    fans = np.column_stack([rim[:, ::-1], len(points) + loop])
    used, closed = np.unique(np.vstack([triangles, fans]), return_inverse=True)
    return np.vstack([points, *hubs])[used], closed.reshape(-1, 3)


def _rings(body: torso.Body) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 37)
    levels = np.linspace(body.bounds[0, 2] + 10, body.bounds[1, 2] - 10, 14)
    hubs = np.column_stack([np.tile(body.trunk.centre, (len(levels), 1)), levels])[:, None]
    spokes = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    radii = np.full((len(levels), len(angles), 1), 256.0)
    for halving in range(1, 9):
        radii -= np.sign(body.skin((hubs + radii * spokes).reshape(-1, 3))).reshape(radii.shape) * 256 / 2**halving
    return hubs + radii * spokes
