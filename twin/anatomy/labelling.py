"""Find the endocardia, the base and the epicardium of a bare mesh.

Cavities are where little of the sky is seen. Each grows outward until it meets a crease, its rim. The base is what
lies beyond the rim and faces the way the cavities open, and the rest is epicardium.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from twin.anatomy.surfaces import Boundary, Surface
from twin.errors import TwinError
from twin_solvers import shell
from twin_solvers.arrays import Floats, Ints, Mask, dot, reject, unit
from twin_solvers.mesh import components
from twin_solvers.visibility import openness

_SMALLEST_CAVITY = 0.04  # share of the boundary's area
_BASE_WIDTH = 6.0  # mm from the rim; a flat cut is followed much further
_OUTSIDE = 0  # cavities are numbered from 1


class NotVentricles(TwinError):
    def __init__(self, finding: str) -> None:
        super().__init__(
            f"this is not one or two ventricles: {finding}. Give a mesh of the ventricular muscle, open at the base, "
            "or pick the ventricles with anatomy.tags."
        )


def find_surfaces(boundary: Boundary, in_lv: Mask | None = None) -> Boundary:
    """Label the boundary. `in_lv` marks the cells that the user calls LV, which settles which cavity is which."""
    pairs, shared_edges = _neighbours(boundary.triangles)
    given, boundary = boundary, _without_steps(boundary, pairs, shared_edges)
    parts, cavity_count = _cavities(boundary, pairs)
    for cavity in range(1, cavity_count + 1):
        _check_openings(boundary, parts == cavity, pairs, shared_edges)
    base = _base(boundary, parts, pairs)
    labels = np.where(parts == _OUTSIDE, Surface.BASE, Surface.NONE)
    outer = _patches(pairs, (parts == _OUTSIDE) & ~base)
    labels[outer == np.bincount(outer[outer >= 0], boundary.areas[outer >= 0], minlength=1).argmax()] = (
        Surface.EPICARDIUM
    )
    if boundary.areas @ (labels == Surface.EPICARDIUM) < 0.25 * boundary.areas.sum():
        raise NotVentricles("it has no outer wall")
    cavities = [parts == cavity for cavity in range(1, cavity_count + 1)]
    if in_lv is None:
        cavities.sort(key=lambda faces: -_likeness_to_lv(boundary, faces, labels == Surface.EPICARDIUM))
    else:
        cavities.sort(key=lambda faces: -np.average(in_lv[boundary.cells], weights=boundary.areas * faces))
    for faces, surface in zip(cavities, (Surface.LV_ENDOCARDIUM, Surface.RV_ENDOCARDIUM), strict=False):
        labels[faces] = surface
    return replace(given, labels=labels.astype(np.int8))


def _neighbours(triangles: Ints) -> tuple[Ints, Ints]:
    """(pair, 2) faces that share an edge, and that edge's (pair, 2) nodes."""
    edges = np.sort(shell.sides(triangles), axis=1)
    keys = edges[:, 0].astype(np.int64) * (edges.max() + 1) + edges[:, 1]
    order = np.argsort(keys)
    # Where the surface pinches, four faces meet at an edge.
    same = [(np.flatnonzero(keys[order[gap:]] == keys[order[:-gap]]), gap) for gap in (1, 2, 3)]
    sides = np.concatenate([np.stack([order[first], order[first + gap]], axis=1) for first, gap in same])
    return sides // 3, edges[sides[:, 0]]


def _without_steps(boundary: Boundary, pairs: Ints, edges: Ints) -> Boundary:
    """A mesh made of voxels has creases everywhere, so it is labelled on a smoothed copy."""
    if np.mean(_bends(boundary, pairs) > 0.5) < 0.15:
        return boundary
    links = _graph(edges, np.ones(len(edges)), len(boundary.points))
    links, points = links + links.T, boundary.points
    counts = 1 + links.sum(axis=1)[:, None]
    for _ in range(5):
        points = (points + links @ points) / counts
    return replace(boundary, points=points)


def _bends(boundary: Boundary, pairs: Ints) -> Floats:
    """(pair,) 0 between faces in one plane, 1 at a right angle."""
    normals = unit(boundary.area_vectors)
    return 1 - dot(normals[pairs[:, 0]], normals[pairs[:, 1]])


def _graph(pairs: Ints, weights: Floats, size: int) -> csr_array:
    return csr_array((weights, pairs.T.astype(np.int32)), shape=(size, size))


def _patches(pairs: Ints, chosen: Mask) -> Ints:
    """(face,) the number of each chosen face's connected patch; -1 elsewhere."""
    inner = pairs[chosen[pairs].all(axis=1)]
    return np.where(chosen, components(inner, len(chosen)), -1)


def _steps(boundary: Boundary, pairs: Ints) -> Floats:
    return np.linalg.norm(boundary.centres[pairs[:, 0]] - boundary.centres[pairs[:, 1]], axis=1)


def _cavities(boundary: Boundary, pairs: Ints) -> tuple[Ints, int]:
    """(face,) _OUTSIDE, a cavity's number, or -1 on a void; and the number of cavities."""
    sky, size = openness(boundary.points, boundary.triangles), len(boundary.triangles)

    def deep_patches(threshold: float) -> list[Mask]:
        patches = _patches(pairs, sky < threshold)
        areas = np.bincount(patches + 1, boundary.areas)[1:]
        return [patches == patch for patch in np.flatnonzero(areas > _SMALLEST_CAVITY * boundary.areas.sum())]

    # Two cavities run together if the septum's crest lies in a trough, and a shallow one is missed if we look too deep.
    found = deep_patches(0.55)
    deeper = next((patches for level in (0.4, 0.25) if len(patches := deep_patches(level)) == 2), None)
    found = deeper if len(found) == 1 and deeper else found
    if len(found) not in (1, 2):
        raise NotVentricles(f"it has {len(found) or 'no'} cavities")
    # A flared outflow tract sees much of the sky too, but it faces the way the cavities open.
    basal = _facing_base(boundary, np.any(found, axis=0)) > 0
    seeds = np.where(sky > np.where(basal, 0.96, 0.7), _OUTSIDE, -1)
    for number, faces in enumerate(found, 1):
        seeds[faces & (sky <= max(0.4, float(np.median(sky[faces]))))] = number
    costs = _bends(boundary, pairs) + 0.003 * _steps(boundary, pairs)
    graph = _graph(pairs, costs, size)
    parts = _flood(graph, seeds)
    # A trabecula's tip can see the sky, but it is an island in its cavity.
    outside = _patches(pairs, parts == _OUTSIDE) + 1
    islands = (outside > 0) & (np.bincount(outside, boundary.areas)[outside] < 0.02 * boundary.areas.sum())
    parts = _flood(graph, np.where(islands, -1, parts))
    parts[_touching(boundary, parts == 1) & _touching(boundary, parts == 2)] = _OUTSIDE  # a rounded septal crest
    return parts, len(found)


def _flood(graph: csr_array, seeds: Ints) -> Ints:
    """Give each face the value of the nearest seed; -1 marks a face that is none, or that none reaches."""
    nearest = dijkstra(graph, False, np.flatnonzero(seeds >= 0), return_predecessors=True, min_only=True)[2]
    return np.where(nearest >= 0, seeds[np.maximum(nearest, 0)], -1)


def _facing_base(boundary: Boundary, cavities: Mask) -> Floats:
    """(face,) cosine to the direction of the base. The normals of a cavity add up to the normal of its opening."""
    return unit(boundary.area_vectors) @ unit(boundary.area_vectors[cavities].sum(axis=0))


def _touching(boundary: Boundary, faces: Mask) -> Mask:
    nodes = np.zeros(len(boundary.points), bool)
    nodes[boundary.triangles[faces]] = True
    return np.count_nonzero(nodes[boundary.triangles], axis=1) > 0


def _check_openings(boundary: Boundary, cavity: Mask, pairs: Ints, shared_edges: Ints) -> None:
    rim = shared_edges[cavity[pairs].sum(axis=1) == 1]
    loop, middles = components(rim, len(boundary.points))[rim[:, 0]], boundary.points[rim].mean(axis=1)
    spreads = [np.linalg.eigvalsh(np.cov(middles[loop == n].T)) for n in np.flatnonzero(np.bincount(loop) > 3)]
    ellipses = [2 * np.pi * np.sqrt(abs(narrow * wide)) for _, narrow, wide in spreads]
    openings = [area for area in ellipses if area > 0.005 * (boundary.areas @ cavity)]
    if not openings:
        raise NotVentricles("a cavity has no opening")
    if len(openings) > 2:
        raise NotVentricles(f"a cavity has {len(openings)} openings, as with atria attached or holes in the wall")
    if np.linalg.norm(boundary.area_vectors[cavity].sum(axis=0)) < 0.25 * sum(openings):  # they face opposite ways
        raise NotVentricles("a cavity has no apex")


def _base(boundary: Boundary, parts: Ints, pairs: Ints) -> Mask:
    inside, outside = parts > _OUTSIDE, parts == _OUTSIDE
    touching, facing = outside & _touching(boundary, inside), _facing_base(boundary, inside)
    effort = np.select([~outside, facing > 0.97, facing > 0.7], [np.inf, 0.15, 1.0], np.inf)
    costs = (_steps(boundary, pairs) + 1e-9) * effort[pairs].mean(axis=1)
    graph = _graph(pairs[np.isfinite(costs)], costs[np.isfinite(costs)], len(parts))
    return dijkstra(graph, False, np.flatnonzero(touching), limit=_BASE_WIDTH, min_only=True) < np.inf


def _likeness_to_lv(boundary: Boundary, cavity: Mask, epicardium: Mask) -> float:
    """The LV is rounder in short axis than the RV, and its free wall is thicker."""
    centres, areas = boundary.centres[cavity], boundary.areas[cavity]
    across = reject(centres, unit(boundary.area_vectors[cavity].sum(axis=0)))
    _, narrow, wide = np.linalg.eigvalsh(np.cov(across.T, aweights=areas))
    to_outside = KDTree(boundary.centres[epicardium]).query(centres)[0]
    return float(np.sqrt(narrow / wide) * np.quantile(to_outside, 0.3, weights=areas, method="inverted_cdf"))
