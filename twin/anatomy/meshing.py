"""Tetrahedra from a ventricular surface, in one file or in parts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.anatomy.closing import close
from twin.anatomy.fitting import fit
from twin.anatomy.given_surfaces import SURFACE_NAMES, label_from_corners, named_surfaces
from twin.anatomy.surfaces import ENDOCARDIA, Surface
from twin.anatomy.volume import MAX_CELLS, check_mesh
from twin.errors import TwinError, located, suggest
from twin.io.mesh_file import MeshFile, has_labels
from twin.io.meshes import read_mesh
from twin.scenario.schema import Surfaces
from twin.units import MILLIMETRES
from twin_solvers import shell
from twin_solvers.arrays import Floats, Ints
from twin_solvers.distance import SignedDistance
from twin_solvers.lattice import stuff
from twin_solvers.mesh import area_vectors, boundary, cell_means

MAX_TRIANGLES = 3_000_000
_MAX_CUBES = 20_000_000  # of the resolution's size, in the box around the surface
_CELLS_PER_CUBE = 12  # likewise, in the muscle
_VOLUME_ERROR = 0.01
_SHIFTS = (0.0, 0.27, 0.71)  # of the lattice, in edges; the next is tried when a mesh is not true to the surface
_WALLS = (Surface.EPICARDIUM, *ENDOCARDIA)
# In order of precedence, since `lv_epi` is epicardium and `rv_endo` is not the LV's.
_PART_NAMES = {Surface.BASE: "base"} | {
    wall: SURFACE_NAMES[wall.name.lower()] for wall in (Surface.EPICARDIUM, *ENDOCARDIA[::-1])
}
LABEL_FIELD = "surface"


@dataclass(frozen=True)
class ClosedSurface:
    points: Floats  # (node, 3) mm
    triangles: Ints  # (face, 3), wound outward
    labels: Ints | None  # (face,) Surface
    scale: float  # mm per unit of the files
    files: tuple[Path, ...]
    notes: tuple[str, ...]


def read_surface(paths: Sequence[Path], stated_unit: str | None, given: Surfaces | None) -> ClosedSurface:
    """Merge and repair the parts. A volume mesh stands for its boundary."""
    if not paths:
        raise TwinError("no file is named. Give the surface's file, or those of its parts.")
    parts, outlines = [], []
    for path in paths:
        with located(path.name if len(paths) > 1 else None):
            parts.append(part := read_mesh(path))
            outlines.append(_outline(part))
        _check_count(sum(map(len, outlines)))
    starts = np.cumsum([0, *(len(part.points) for part in parts)])
    points = np.concatenate([part.points for part in parts], dtype=float)
    triangles = np.concatenate([outline + start for outline, start in zip(outlines, starts, strict=False)])
    scale = MILLIMETRES[check_mesh(MeshFile(points, triangles), stated_unit)]  # it only asks which nodes are used
    if given := given or named_surfaces(parts[0]):
        with located("anatomy.surfaces"):
            labels: Ints | None = _given_labels(parts, triangles, given)
    else:
        named = _labels_by_name(paths)
        labels = None if named is None else np.repeat(named, [len(outline) for outline in outlines])
    points, triangles, labels, notes = close(points * scale, triangles, labels)
    files = tuple(file for part in parts for file in part.files)
    return ClosedSurface(points, triangles, labels, scale, files, tuple(notes))


def mesh_surface(points: Floats, triangles: Ints, resolution: float, labels: Ints | None = None) -> MeshFile:
    """Fill a closed surface (mm) with tetrahedra whose edges are about `resolution` mm long.

    With a Surface label for each triangle, the result has its boundary as triangles, with the field "surface".
    """
    points, triangles = np.asarray(points, float), np.asarray(triangles)
    _outline(MeshFile(points, np.empty((0, 4), int), triangles=triangles))
    points, triangles, labels, _ = close(points, triangles, labels)
    centre, axes = _principal_frame(points, triangles)
    source = (points - centre) @ axes.T
    volume, lower, upper = shell.enclosed_volume(source, triangles), source.min(axis=0), source.max(axis=0)
    finest = np.cbrt(max(np.prod(upper - lower) / _MAX_CUBES, volume * _CELLS_PER_CUBE / MAX_CELLS))
    if not resolution >= finest:
        raise TwinError(f"the mesh would be too large. Use an anatomy.resolution of {finest + 0.005:.2f} mm or more.")
    distance = SignedDistance(source, triangles)
    for shift in _SHIFTS:
        nodes, tets = stuff(distance, lower - shift * resolution * np.array([1, 0.6, 0.3]), upper, resolution)
        fault = "nothing is left of the walls"
        if len(tets) and not (fault := _topology_fault(faces := boundary(tets)[0], triangles)):
            fit(nodes, tets, faces, source, triangles, resolution)
            error = shell.enclosed_volume(nodes, faces) / volume - 1
            if abs(error) <= _VOLUME_ERROR:
                break
            fault = f"the mesh's volume is {error:+.1%} off the surface's"
    else:
        raise TwinError(f"with edges of {resolution:g} mm, {fault}. Use a finer anatomy.resolution.")
    if labels is None:
        return MeshFile(nodes @ axes + centre, tets)
    found = _kept_apart(faces, labels[distance.nearest(_just_off(nodes, faces))[0]])
    return MeshFile(nodes @ axes + centre, tets, triangles=faces, triangle_data={LABEL_FIELD: found})


def surface_labels(mesh: MeshFile) -> Surfaces | None:
    """How to read the labels of a mesh from `mesh_surface`, if it has any. An LV alone has no RV endocardium."""
    if not len(mesh.triangles):
        return None
    walls = _WALLS if Surface.RV_ENDOCARDIUM in mesh.triangle_data[LABEL_FIELD] else _WALLS[:2]
    return Surfaces.model_validate({"field": LABEL_FIELD} | {wall.name.lower(): int(wall) for wall in walls})


def _outline(part: MeshFile) -> Ints:
    cells = part.tets if len(part.tets) else part.triangles
    if not len(cells) or part.points.shape[1] != 3:
        raise TwinError("it has no triangles in three dimensions. Give a surface mesh, not points or contours.")
    _check_count(len(part.triangles))
    if cells.min() < 0 or cells.max() >= len(part.points):
        raise TwinError(f"its cells use nodes outside 0-{len(part.points) - 1}. Check whether they count from 1.")
    if not np.isfinite(part.points).all():
        raise TwinError("a node has a NaN or infinite coordinate. Repair the surface.")
    return boundary(cells)[0] if len(part.tets) else cells


def _check_count(triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise TwinError(f"it has over {MAX_TRIANGLES:,} triangles. Decimate it; edges of 1 mm are enough.")


def _given_labels(parts: list[MeshFile], triangles: Ints, given: Surfaces) -> Ints:
    on_triangles = all(given.field in part.triangle_data and not len(part.tets) for part in parts)
    fields = [part.triangle_data if on_triangles else part.point_data for part in parts]
    for part, held in zip(parts, fields, strict=True):
        if given.field not in held or held[given.field].size != len(held[given.field]):
            remedy = suggest(given.field, [*part.point_data, *part.triangle_data])
            raise TwinError(f"the surface has no labels '{given.field}' on its nodes or triangles. {remedy}")
    values = np.concatenate([held[given.field].ravel() for held in fields])
    labels = np.full(len(values), Surface.BASE, np.int8)
    for wall in _WALLS:
        labels[has_labels(values, getattr(given, wall.name.lower()))] = wall
    return labels if on_triangles else label_from_corners(labels[triangles])


def _labels_by_name(paths: Sequence[Path]) -> Ints | None:
    """(part,) Surface, if every part's name has one and the LV has both its walls."""
    names = [set(re.findall("[a-z]+", path.stem.lower().replace("cardial", "cardium"))) for path in paths]
    shared = set.intersection(*names)
    labels = [
        next((s for s, pattern in _PART_NAMES.items() if any(re.fullmatch(pattern, w) for w in words - shared)), None)
        for words in names
    ]
    complete = None not in labels and {Surface.EPICARDIUM, Surface.LV_ENDOCARDIUM} <= set(labels)
    return np.array(labels, np.int8) if complete else None


def _principal_frame(points: Floats, triangles: Ints) -> tuple[Floats, Floats]:
    """The surface's centroid, and (3, 3) right-handed axes as rows that turn with it."""
    areas, centres = np.linalg.norm(area_vectors(points, triangles), axis=1), cell_means(triangles, points)
    centre = np.average(centres, axis=0, weights=areas)
    axes = np.linalg.eigh(np.cov(centres.T, aweights=areas))[1].T
    skews = areas @ ((centres - centre) @ axes.T) ** 3
    axes *= np.where(skews < 0, -1, 1)[:, None]
    axes[np.abs(skews).argmin()] *= np.sign(np.linalg.det(axes))
    return centre, axes


def _topology_fault(faces: Ints, triangles: Ints) -> str:
    if shell.patches(faces).any():
        return "the mesh falls into pieces or has voids"
    if len(shell.pinched_nodes(triangles)):  # a surface that touches itself has no one count of tunnels
        return ""
    ours, theirs = (1 - shell.euler_characteristic(surface) // 2 for surface in (faces, triangles))
    return f"the mesh has {ours} holes through it where the surface has {theirs}" if ours != theirs else ""


def _just_off(points: Floats, faces: Ints) -> Floats:
    """A point behind each face's centre. One in front of a crease would be equally near to both its sides."""
    normals = area_vectors(points, faces)
    return cell_means(faces, points) - 0.05 * normals / np.sqrt(np.linalg.norm(normals, axis=1))[:, None]


def _kept_apart(faces: Ints, labels: Ints) -> Ints:
    """An endocardial face that touches an earlier wall becomes base."""
    labels = labels.astype(np.int8)
    for wall in ENDOCARDIA:
        labels[(labels == wall) & np.isin(faces, faces[labels < wall]).any(axis=1)] = Surface.BASE
    return labels
