"""The template's LV endocardium as a mesh of its own, and a moving heart as the scar network sees it."""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from twin.anatomy.coordinates import ANTERIOR_JUNCTION, Coordinates
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.segments import node_segments
from twin.errors import TwinError
from twin_models.geomo.arrays import CYCLE_FRAMES, Endocardium, Wall, at_times, cycle_times
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints
from twin_solvers.distance import feet_on
from twin_solvers.mesh import area_vectors, node_shares
from twin_solvers.shell import sides

_LEAST_EJECTION = 0.02
_VOLUMES = (10.0, 1500.0)  # ml


@cache
def endocardium() -> Endocardium:
    """Its nodes are `atlas().lv`. Coordinates come from the template's rows and angles, so need no tetrahedra."""
    parts = atlas()
    points, faces = parts.points[parts.lv], np.searchsorted(parts.lv, parts.faces(Label.LV_ENDOCARDIUM))
    apex = points[:, 2].argmin()
    edges = sparse.csr_array((np.ones(faces.size), tuple(sides(faces).T)))
    rows = shortest_path(edges, directed=False, unweighted=True, indices=apex)
    longitudinal, circumferential = rows / rows.max(), _circumferential(points)
    everywhere = np.ones(len(points), bool)
    septal = (circumferential > ANTERIOR_JUNCTION).astype(float)
    coordinates = Coordinates(
        longitudinal, 1.0 * everywhere, circumferential, ~everywhere, everywhere, 0.0 * everywhere, septal, points[apex]
    )
    areas = node_shares(faces, np.linalg.norm(area_vectors(points, faces), axis=1), len(points))
    return Endocardium(points, faces, circumferential, longitudinal, node_segments(coordinates), areas)


def end_systole_of(points: Floats) -> int:
    """The frame of the smallest LV. Refuses (frame, vertex, 3) points from which no scar can be predicted."""
    parts = atlas()
    if points.ndim != 3 or points.shape[1:] != parts.points.shape or not np.isfinite(points).all():
        raise TwinError(f"scar is predicted from finite (frame, {len(parts.points)}, 3) points of the fitted template.")
    if len(points) < 2:
        raise TwinError(
            "scar is predicted from motion, and there is a single frame. Give a cycle, or end diastole and end systole."
        )
    inner = points[:, parts.lv] - points[:, parts.lv_rim].mean(axis=1, keepdims=True)
    a, b, c = (inner.take(corner, axis=1) for corner in endocardium().faces.T)
    volumes = np.einsum("fta,fta->f", a, np.cross(c, b)) / 6000
    if not _VOLUMES[0] < volumes[0] < _VOLUMES[1]:
        raise TwinError(f"the LV holds {volumes[0]:.3g} ml. Give its points in mm, and not mirrored.")
    if volumes.min() > (1 - _LEAST_EJECTION) * volumes[0]:
        raise TwinError("the LV does not contract after its first frame. Give end diastole, and then end systole.")
    return int(volumes.argmin())


def wall_of(points: Floats, end_systole: int, frames: int = CYCLE_FRAMES) -> Wall:
    """From the template's (frame, vertex, 3) positions in any pose, with end diastole first.

    More than two frames are a cycle, and are resampled to `frames`. Each frame loses its own rigid motion.
    """
    if len(points) > 2:
        points = at_times(points, cycle_times(end_systole, len(points), frames))
    inner, typical = points[:, atlas().lv].astype(float), endocardium().points
    thickness = [_thickness(frame) for frame in points.astype(float)]
    inner -= inner.mean(axis=1, keepdims=True)
    rest = _turned(inner[0], typical - typical.mean(axis=0))
    return Wall(np.array([_turned(frame, rest) for frame in inner], np.float32), np.array(thickness, np.float32))


def _circumferential(points: Floats) -> Floats:
    """Even in angle between the RV's junctions."""
    horn = atlas().points[atlas().from_horn == 0]
    tips = horn[np.argsort(horn[:, 2])[-2:]]
    anterior, posterior = np.sort(np.arctan2(tips[:, 1], tips[:, 0]))
    turned = (posterior - np.arctan2(points[:, 1], points[:, 0])) % (2 * np.pi)
    return np.interp(turned, [0, posterior - anterior, 2 * np.pi], [0, ANTERIOR_JUNCTION, 1]) % 1


def _thickness(points: Floats) -> Floats:
    """(node,) mm to the face whose middle is nearest: within 0.1 mm of the exact search, and five times as quick."""
    corners, inner = points.take(_far_side(), axis=0), points[atlas().lv]
    middles = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
    nearest = KDTree(middles, leafsize=32, compact_nodes=False, balanced_tree=False).query(inner)[1]
    return np.linalg.norm(feet_on(corners.reshape(-1, 9), inner, nearest) - inner, axis=1)


@cache
def _far_side() -> Ints:
    """The faces behind the LV's wall."""
    parts = atlas()
    faces = parts.faces(Label.EPICARDIUM, Label.RV_ENDOCARDIUM)
    return faces[~np.isin(faces, np.concatenate([parts.free_wall, parts.rv_epicardium])).all(axis=1)]


def _turned(points: Floats, onto: Floats) -> Floats:
    return points @ Rotation.align_vectors(onto, points)[0].as_matrix().T
