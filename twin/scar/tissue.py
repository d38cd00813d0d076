"""Tissue classes from a scenario's scar."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.heart import Heart
from twin.anatomy.sites import locate
from twin.anatomy.surfaces import Surface
from twin.errors import TwinError, located
from twin.scar.maps import Class, ScarMap, fullest
from twin.scenario.schema import Scar
from twin.units import DENSITY
from twin_solvers.arrays import Floats, Ints, Mask, distance_to_segment
from twin_solvers.mesh import cell_means

__all__ = ["TERRITORIES", "Class", "Tissue", "classify"]

TERRITORIES = {"anterior": (1, 2, 7, 8, 13, 14, 17), "inferior": (3, 4, 9, 10, 15), "lateral": (5, 6, 11, 12, 16)}
_DETAIL = 2.0  # mm


@dataclass(frozen=True)
class Tissue:
    scar: Scar
    classes: Ints  # (cell,) Class
    map: ScarMap | None = None  # of an imaged or predicted scar

    @property
    def speeds(self) -> Floats:
        """(cell,) share of the healthy speeds."""
        return np.array([1, self.scar.border_zone.speed, self.scar.core_speed])[self.classes]

    @property
    def conductivities(self) -> Floats:
        """(cell,) share of the healthy intracellular conductivity. A core that conducts is like the border zone."""
        remodelled = self.scar.border_zone.conductivity
        return np.array([1, remodelled, remodelled if self.scar.core_speed else 0])[self.classes]

    def mass(self, heart: Heart, kind: Class) -> float:
        """g"""
        return float(DENSITY / 1000 * heart.volume.volumes[self.classes == kind].sum())

    def burden(self, heart: Heart) -> float:
        """The share of the LV endocardium that lies on core, in %."""
        lv = heart.boundary.labels == Surface.LV_ENDOCARDIUM
        scarred = self.classes[heart.boundary.cells[lv]] == Class.CORE
        return float(100 * np.average(scarred, weights=heart.boundary.areas[lv]))


def classify(heart: Heart, scar: Scar, found: ScarMap | None = None) -> Tissue:
    """`found` is the map of an imaged or predicted scar. Unlike one that the scenario places, it may be empty."""
    classes = np.zeros(len(heart.volume.tets), np.int8)
    if not scar.sources or scar.transmurality == 0:
        return Tissue(scar, classes, found)
    with located(f"scar.{scar.sources[0]}"):
        if found:
            core, border = _from_map(heart, found, scar.transmurality)
        elif scar.tags:
            core, border = (
                heart.file.tagged(scar.tags.field, tags)[heart.volume.file_cells]
                for tags in (scar.tags.core, scar.tags.border_zone)
            )
        else:
            core, border = _core(heart, scar), np.zeros(len(classes), bool)
        if not (found or core.any() or border.any()):
            raise TwinError("the scar holds no cell of the ventricles. Make it larger or deeper.")
    if core.any() and not border.any() and scar.border_zone.width:
        tets, size = heart.volume.tets, len(heart.volume.points)
        in_core = np.bincount(np.compress(core, tets, axis=0).ravel(), minlength=size)
        edge = np.flatnonzero((in_core > 0) & (in_core < np.bincount(tets.ravel(), minlength=size)))
        border = _within(heart, edge, scar.border_zone.width) if len(edge) else border
    classes[border], classes[core] = Class.BORDER_ZONE, Class.CORE
    return Tissue(scar, classes, found)


def _from_map(heart: Heart, found: ScarMap, transmurality: float | None) -> tuple[Mask, Mask]:
    """(cell,) core and border zone. Each cell takes the map's nearest vertices, at its own depth in the wall."""
    tets, volumes = heart.volume.tets, heart.volume.volumes
    in_lv = heart.cell_segments > 0
    nodes = np.flatnonzero(np.bincount(np.compress(in_lv, tets, axis=0).ravel()))
    # A fine mesh has many more vertices than an image has detail, and they would slow the search.
    kept = np.unique(np.floor(found.points / _DETAIL), axis=0, return_index=True)[1]
    distances, nearest = KDTree(found.points[kept]).query(heart.volume.points[nodes], 3)
    nearness = 1 / (1e-3 + distances**2 - 0.9 * distances[:, :1] ** 2)  # along the wall, less the way through it
    nearest, nearness = kept[nearest], nearness / nearness.sum(axis=1, keepdims=True)

    def filled(layers: Floats) -> Mask:
        """The cells that hold as much as the (vertex, layer) shares do, however coarse the mesh."""
        touched = np.flatnonzero(layers.sum(axis=1)[nearest].sum(axis=1))
        above = np.zeros((len(heart.volume.points), layers.shape[1] + 1), np.float32)  # the sums down to each depth
        above[nodes[touched], 1:] = np.einsum("nk,nkl->nl", nearness[touched], layers.cumsum(axis=1)[nearest[touched]])
        cells = np.flatnonzero(in_lv & (cell_means(tets, above[:, -1].astype(float)) > 0))
        depths, count = heart.coordinates.depth[tets[cells]] * layers.shape[1], layers.shape[1]
        middle, half = depths.mean(axis=1), np.sqrt(3 / 5) * depths.std(axis=1)  # as a tetrahedron's volume spreads
        top = np.rint(middle - half).clip(0, count - 1).astype(int)[:, None]
        bottom = np.rint(middle + half)[:, None].clip(top + 1, count).astype(int)
        shares = ((above[tets[cells], bottom] - above[tets[cells], top]) / (bottom - top)).mean(axis=1)
        chosen = np.zeros(len(tets), bool)
        chosen[cells] = fullest(shares, volumes[cells], shares @ volumes[cells])
        return chosen

    core = filled(found.core(transmurality))
    if found.layers is None or transmurality is not None or Class.BORDER_ZONE not in found.layers:
        return core, np.zeros_like(core)
    return core, filled((found.layers != Class.HEALTHY).astype(float)) & ~core


def _core(heart: Heart, scar: Scar) -> Mask:
    deep_enough = cell_means(heart.volume.tets, heart.coordinates.depth) <= (scar.transmurality or 1)
    if not scar.centre:
        return deep_enough & np.isin(
            heart.cell_segments, TERRITORIES[scar.territory] if scar.territory else scar.segments
        )
    assert scar.radius is not None
    centre = locate(heart, scar.centre)
    if not heart.coordinates.in_lv_wall[centre]:
        raise TwinError("it lies in the RV's free wall. Scars are placed in the LV and the septum.")
    # The radius runs along the wall, so it is measured from a line through the wall's whole thickness.
    points, depth = heart.volume.points, heart.coordinates.depth
    ends = []
    for level in (0, 1):
        layer = np.flatnonzero(depth == level)
        ends.append(points[layer[np.linalg.norm(points[layer] - points[centre], axis=1).argmin()]])
    line = distance_to_segment(points, *ends)
    near = np.flatnonzero(line <= 2.0)
    return deep_enough & (heart.cell_segments > 0) & _within(heart, near, scar.radius, line[near])


def _within(heart: Heart, nodes: Ints, distance: float, offsets: Floats | float = 0.0) -> Mask:
    """(cell,) whether a cell's middle is within a distance of the nodes, through the muscle."""
    margin = 3 * np.cbrt(heart.volume.volumes.max())  # so that every corner of such a cell is reached
    return cell_means(heart.volume.tets, heart.ruler.solve(nodes, offsets, until=distance + margin)) <= distance
