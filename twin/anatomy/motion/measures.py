"""Volumes, mass, wall thickness and strain of a moving heart."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy import meshing
from twin.anatomy.coordinates import find_coordinates
from twin.anatomy.frame import find_frame
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.motion.fit import MovingHeart
from twin.anatomy.segments import SEGMENTS, node_segments
from twin.anatomy.ventricles import find_ventricles
from twin.units import DENSITY
from twin_models import template
from twin_models.ghostcat import measures as ghostcat
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints, dot, unit
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.mesh import area_vectors, cell_means, node_shares
from twin_solvers.proximity import MovingSurface
from twin_solvers.shell import enclosed_volume

_WALLS = (Label.LV_ENDOCARDIUM, Label.RV_ENDOCARDIUM, Label.EPICARDIUM)


@dataclass(frozen=True)
class Cavity:
    volume: Floats  # (frame,) ml; NaN for an RV that was not outlined

    @property
    def edv(self) -> float:
        return float(self.volume.max())

    @property
    def esv(self) -> float:
        """NaN from one frame."""
        return float(self.volume.min()) if len(self.volume) > 1 else np.nan

    @property
    def ef(self) -> float:
        """%"""
        return 100 * (1 - self.esv / self.edv)


@dataclass(frozen=True)
class Volumes:
    lv: Cavity
    rv: Cavity
    lv_wall: Floats  # (frame,) ml, with the septum
    lv_mass: float  # g, at end diastole; of LV meshes, the mean of that and end systole


@dataclass(frozen=True)
class Regional:
    """Means over the LV's wall, weighted by area at end diastole."""

    overall: Floats  # (frame,)
    by_segment: Floats  # (frame, 17)


@dataclass(frozen=True)
class Measures(Volumes):
    """Strains are changes of length since end diastole, in %. Contours do not show twist, so it is in none of them."""

    thickness: Regional  # mm
    circumferential: Regional
    longitudinal: Regional
    radial: Regional
    vertex_thickness: Floats  # (frame, vertex) mm to the other side of the wall; NaN inside the base's cut face
    vertex_segments: Ints  # (vertex,) 1-17, or 0 in the RV's free wall


def measure_volumes(heart: MovingHeart) -> Volumes:
    cavities = [template.measure(frame) for frame in heart.points]
    lv, rv = np.array([(cavity.lv, cavity.rv if heart.has_rv else np.nan) for cavity in cavities]).T
    wall = np.array([enclosed_volume(frame, atlas().lv_wall) for frame in heart.points]) / 1000
    return Volumes(Cavity(lv), Cavity(rv), wall, DENSITY * float(wall[heart.end_diastole]))


def measure_meshes(meshes: Floats) -> Volumes:
    """Of an echo's (frame, 2, vertex, 3) LV meshes, as GHOST-CAT's paper takes them."""
    lv = ghostcat.cavity_volume(meshes)
    return Volumes(Cavity(lv), Cavity(np.nan * lv), ghostcat.wall_volume(meshes), ghostcat.indices(meshes).mass)


def measure_motion(heart: MovingHeart, segments: Ints | None = None, *, depth: float = 0.5) -> Measures:
    """Strain along the wall is taken at a depth from 0, the endocardium, to 1.

    Pass `segments_from` the twin's tetrahedra where they exist; otherwise they are made here, which takes seconds.
    """
    parts, rest = atlas(), heart.points[heart.end_diastole]
    segments = find_segments(heart) if segments is None else segments
    faces, thickness = parts.faces(Label.LV_ENDOCARDIUM), _thickness(heart.points)
    layer = _layer(heart, depth)
    areas = np.linalg.norm(area_vectors(layer[heart.end_diastole], faces), axis=1)
    weights = node_shares(faces, areas, len(rest))[parts.lv]
    members = weights[:, None] * (segments[parts.lv, None] == np.array(SEGMENTS))

    def means(values: Floats) -> Regional:
        with np.errstate(invalid="ignore"):
            return Regional(values @ weights / weights.sum(), values @ members / members.sum(axis=0))

    axis = unit(rest[parts.lv_rim].mean(axis=0) - rest[parts.lv].mean(axis=0))
    circumferential, longitudinal = (
        means(np.stack([node_shares(faces, areas * frame, len(rest))[parts.lv] / weights for frame in strain]))
        for strain in _strains(layer, faces, axis, heart.end_diastole)
    )
    wall = means(thickness[:, parts.lv])
    radial = Regional(*(100 * (mean / mean[heart.end_diastole] - 1) for mean in (wall.overall, wall.by_segment)))
    return Measures(
        **vars(measure_volumes(heart)),
        thickness=wall,
        circumferential=circumferential,
        longitudinal=longitudinal,
        radial=radial,
        vertex_thickness=thickness,
        vertex_segments=segments,
    )


def segments_from(heart: MovingHeart, nodes: Floats, segments: Ints) -> Ints:
    """(vertex,) from the (node, 3) positions and (node,) segments of tetrahedra that fill the end-diastolic frame."""
    return segments[KDTree(nodes).query(heart.points[heart.end_diastole])[1]]


def find_segments(heart: MovingHeart, resolution: float = 1.5) -> Ints:
    """(vertex,) as the twin's tetrahedra would give them, at a resolution in mm."""
    mesh = meshing.mesh_surface(heart.points[heart.end_diastole], heart.triangles, resolution, heart.labels)
    found = find_ventricles(mesh, None, meshing.surface_labels(mesh))
    volume, frame = found.volume, find_frame(found.volume, found.boundary, None)
    solvers = LaplaceSolver(volume.points, volume.tets), EikonalSolver(volume.points, volume.tets, np.eye(3))
    return segments_from(heart, volume.points, node_segments(find_coordinates(volume, found.boundary, frame, *solvers)))


def _thickness(points: Floats) -> Floats:
    parts, thickness = atlas(), np.full(points.shape[:2], np.nan)
    for wall in _WALLS:
        vertices = np.unique(parts.faces(wall))
        others = MovingSurface(points[0], parts.faces(*set(_WALLS) - {wall}))
        thickness[:, vertices] = [others.distances(frame, frame[vertices]) for frame in points]
    return thickness


def _layer(heart: MovingHeart, depth: float) -> Floats:
    """(frame, vertex, 3) with the LV's endocardium moved toward the places that face it at end diastole."""
    parts, rest, layer = atlas(), heart.points[heart.end_diastole], heart.points.copy()
    outer = parts.faces(*_WALLS[1:])
    found, feet = MovingSurface(rest, outer).nearest(rest, rest[parts.lv])
    corners = rest[outer[found]] - feet[:, None]
    shares = np.linalg.norm(np.cross(np.roll(corners, 1, axis=1), np.roll(corners, 2, axis=1)), axis=2)
    facing = np.einsum("vc,fvca->fva", shares / shares.sum(axis=1, keepdims=True), heart.points[:, outer[found]])
    layer[:, parts.lv] += depth * (facing - layer[:, parts.lv])
    return layer


def _strains(points: Floats, faces: Ints, axis: Floats, reference: int) -> Floats:
    """(2, frame, face) % round the axis and along the meridians."""
    normals = unit(area_vectors(points[reference], faces))
    outward = cell_means(faces, points[reference]) - points[reference, atlas().lv].mean(axis=0)
    meridians = unit(np.cross(normals, np.cross(axis, outward)))
    edges = points[:, faces[:, 1:]] - points[:, faces[:, :1]]  # (frame, face, 2, 3)
    steps = np.stack([np.cross(meridians, normals), meridians], axis=1) @ np.linalg.pinv(edges[reference])
    carried = steps @ edges
    return 100 * (np.sqrt(dot(carried, carried)) - 1).transpose(2, 0, 1)
