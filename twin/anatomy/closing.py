"""Make one closed surface, wound outward, from loose triangles, or say why that cannot be done."""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.surfaces import Surface
from twin.errors import TwinError
from twin_solvers import shell
from twin_solvers.arrays import Floats, Ints, unit
from twin_solvers.distance import windings
from twin_solvers.mesh import area_vectors, cell_means, components

_WELD = 1e-3  # mm
_GAP = 4.0  # mm between the rims of two parts
_HOLE = 100.0  # mm²; a longer one is closed too if it is a slit, under half a gap wide on average
_WALL = 25.0  # mm from an endocardium's rim to the epicardium's, at the median
_MOST_OPENINGS, _MOST_RIMS = 2000, 50
_LARGEST_ISLAND = 0.02  # share of the area
_TANGLED = 0.005  # share of the area that may lie on the wrong side of the rest


def close(points: Floats, triangles: Ints, labels: Ints | None) -> tuple[Floats, Ints, Ints | None, list[str]]:
    """(node, 3) mm, triangles and their Surface labels, repaired; and a note on each kind of repair."""
    triangles = _same_as(points)[triangles]
    ordered = np.sort(triangles, axis=1)
    order = np.lexsort(ordered.T)
    first = np.append(True, np.diff(ordered[order], axis=0).any(axis=1))
    kept = np.sort(order[first & np.diff(ordered[order], axis=1).all(axis=1)])  # neither repeated nor collapsed
    triangles, marks = triangles[kept], np.full(len(kept), Surface.BASE, np.int8) if labels is None else labels[kept]
    uses = shell.edge_uses(triangles)[0]
    if len(forks := shell.sides(triangles)[(uses > 1) & (uses % 2 == 1)]):
        raise TwinError(
            f"the surface branches {_near(points[forks[0]])}, where three triangles share an edge. "
            "Remove its inner walls and flaps."
        )
    added, notes = _patches(points, triangles)
    marks = np.concatenate([marks, *(_patch_labels(patch, triangles, marks) for patch in added)])
    triangles = np.concatenate([triangles, *added])

    piece = components(triangles, len(points))[triangles[:, 0]]
    areas = np.bincount(piece, _areas(points, triangles))
    if areas.max() < (1 - _LARGEST_ISLAND) * areas.sum():
        raise TwinError(
            f"the surface is {np.count_nonzero(areas)} separate closed pieces. "
            "Give the one surface of the muscle, or its epicardium and endocardia without caps."
        )
    if not (main := piece == areas.argmax()).all():
        notes.append(f"{np.count_nonzero(~main)} triangles apart from the surface were left out.")
    used, triangles = np.unique(triangles[main], return_inverse=True)
    points, triangles = points[used], shell.wound_alike(triangles.reshape(-1, 3))
    if shell.enclosed_volume(points, triangles) < 0:
        triangles = triangles[:, ::-1]
    notes += _crossings(points, triangles)
    return points, np.ascontiguousarray(triangles), None if labels is None else marks[main], notes


def _crossings(points: Floats, triangles: Ints) -> list[str]:
    """Refuse a closed surface that passes through itself, unless so little that a note will do."""
    centres, normals = cell_means(triangles, points), unit(area_vectors(points, triangles))
    areas = _areas(points, triangles)
    before, behind = windings(
        points, triangles, np.vstack([centres + 1e-5 * normals, centres - 1e-5 * normals])
    ).reshape(2, -1)
    wrong = (before != 0) | (behind != 1)
    if not (tangled := areas * wrong).sum() > 1e-6 * areas.sum():
        return []
    if tangled.sum() > _TANGLED * areas.sum():
        raise TwinError(
            f"the surface intersects itself {_near(centres[[tangled.argmax()]])}, so its inside is ambiguous "
            f"({tangled.sum() / areas.sum():.1%} of its area). Move the walls apart there."
        )
    return [f"The surface intersects itself over {tangled.sum():.3g} mm²; the overlap counts as muscle."]


def _same_as(points: Floats) -> Ints:
    distinct, first, index = np.unique(points, axis=0, return_index=True, return_inverse=True)
    distances, nearest = KDTree(distinct).query(distinct, 4, distance_upper_bound=_WELD)
    own = np.arange(len(distinct))[:, None]
    group = components(np.hstack([own, np.where(np.isfinite(distances), nearest, own)]), len(distinct))
    return first[np.unique(group, return_index=True)[1]][group][index.ravel()]


def _patches(points: Floats, triangles: Ints) -> tuple[list[Ints], list[str]]:
    """Triangles over the small holes, the gaps between parts, and a missing base."""
    loops = shell.rims(triangles)
    if len(loops) > _MOST_OPENINGS:
        raise TwinError(f"the surface has {len(loops):,} holes or loose pieces. Merge its nodes and export it again.")
    piece = components(triangles, len(points))
    holes, gaps, large = [], [], []
    for loop in sorted(loops, key=lambda loop: -np.linalg.norm(_opening(points[loop]))):
        length = np.linalg.norm(points[loop] - points[np.roll(loop, 1)], axis=1).sum()
        limit = max(_HOLE, length * _GAP / 4)
        small = np.linalg.norm(_opening(points[loop])) < limit
        if small and _areas(points, patch := shell.span(points, loop, triangles)).sum() < limit:
            holes.append(patch)
        else:
            large.append(loop)
    left = dict(enumerate(large))
    widths = {
        (i, j): max(_apart(points, large[i], large[j]).max(), _apart(points, large[j], large[i]).max())
        for i, j in combinations(range(min(len(large), _MOST_RIMS)), 2)
    }
    # Rims of different parts come first, because a narrow base's own two may be nearer to each other.
    for i, j in sorted(widths, key=lambda pair: (piece[large[pair[0]][0]] == piece[large[pair[1]][0]], widths[pair])):
        if widths[i, j] <= _GAP and i in left and j in left:
            gaps.append(shell.span(points, _joined(points, left.pop(i), [left.pop(j)]), triangles))
            piece[piece == piece[large[j][0]]] = piece[large[i][0]]
    notes = [f"Small holes in the surface were closed ({len(holes)})."] if holes else []
    notes += [f"The gaps of up to {_GAP:g} mm between the surface's parts were closed ({len(gaps)})."] if gaps else []
    if not left:
        return holes + gaps, notes
    outer, *inner = left.values()
    one_each = len({piece[loop[0]] for loop in left.values()}) == len(left)
    if len(inner) not in (1, 2) or not one_each or any(np.median(_apart(points, i, outer)) > _WALL for i in inner):
        raise TwinError(
            f"the surface is open. The widest of its large holes ({len(left)}) is "
            f"{np.linalg.norm(points[outer] - points[outer].mean(axis=0), axis=1).max() * 2:.0f} mm across, "
            f"{_near(points[outer])}. Close them, or add the missing parts."
        )
    base = shell.span(points, _joined(points, outer, inner), triangles)
    return [*holes, *gaps, base], [*notes, "The surface had no base, so its rims were bridged."]


def _joined(points: Floats, outer: Ints, inner: list[Ints]) -> Ints:
    """One path around the band between the loops: it goes out to each inner loop, around it backwards, and returns."""
    path = outer
    for loop in inner:
        loop = loop[::-1] if _opening(points[loop]) @ _opening(points[outer]) > 0 else loop
        distances, nearest = KDTree(points[loop]).query(points[path])
        at = np.where(np.bincount(path)[path] > 1, np.inf, distances).argmin()
        loop = np.roll(loop, -nearest[at])
        path = np.concatenate([path[: at + 1], loop, loop[:1], path[at:]])
    return path


def _patch_labels(patch: Ints, triangles: Ints, labels: Ints) -> Ints:
    """A patch within one wall belongs to it; any other is base."""
    around = labels[np.isin(triangles, patch).sum(axis=1) > 1]
    return np.full(len(patch), Surface.BASE if np.ptp(around) else around[0], np.int8)


def _opening(loop: Floats) -> Floats:
    """The area vector of a closed path."""
    return np.cross(loop - loop[0], np.roll(loop, -1, axis=0) - loop[0]).sum(axis=0) / 2


def _apart(points: Floats, loop: Ints, other: Ints) -> Floats:
    """From each node of a loop to the other's edges."""
    along = np.linspace(points[other], points[np.roll(other, 1)], 8, endpoint=False)
    return KDTree(along.reshape(-1, 3)).query(points[loop])[0]


def _areas(points: Floats, triangles: Ints) -> Floats:
    return np.linalg.norm(area_vectors(points, triangles), axis=1)


def _near(places: Floats) -> str:
    return "near ({:.0f}, {:.0f}, {:.0f}) mm".format(*places.mean(axis=0))
