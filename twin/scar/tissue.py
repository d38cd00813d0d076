"""Tissue classes from a scenario's scar."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.sites import locate
from twin.anatomy.surfaces import Surface
from twin.errors import TwinError, located
from twin.scenario.schema import Scar
from twin.units import DENSITY
from twin_solvers.arrays import Floats, Ints, Mask, distance_to_segment
from twin_solvers.mesh import cell_means

TERRITORIES = {"anterior": (1, 2, 7, 8, 13, 14, 17), "inferior": (3, 4, 9, 10, 15), "lateral": (5, 6, 11, 12, 16)}


class Class(IntEnum):
    HEALTHY = 0
    BORDER_ZONE = 1
    CORE = 2


@dataclass(frozen=True)
class Tissue:
    scar: Scar
    classes: Ints  # (cell,) Class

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


def classify(heart: Heart, scar: Scar) -> Tissue:
    classes = np.zeros(len(heart.volume.tets), np.int8)
    if not scar.sources or not scar.transmurality:
        return Tissue(scar, classes)
    with located(f"scar.{scar.sources[0]}"):
        if scar.tags:
            core, border = (
                heart.file.tagged(scar.tags.field, tags)[heart.volume.file_cells]
                for tags in (scar.tags.core, scar.tags.border_zone)
            )
        else:
            core, border = _core(heart, scar), np.zeros(len(classes), bool)
        if not core.any() and not border.any():
            raise TwinError("the scar holds no cell of the ventricles. Make it larger or deeper.")
    if core.any() and not border.any() and scar.border_zone.width:
        tets, size = heart.volume.tets, len(heart.volume.points)
        in_core = np.bincount(np.compress(core, tets, axis=0).ravel(), minlength=size)
        edge = np.flatnonzero((in_core > 0) & (in_core < np.bincount(tets.ravel(), minlength=size)))
        border = _within(heart, edge, scar.border_zone.width) if len(edge) else border
    classes[border], classes[core] = Class.BORDER_ZONE, Class.CORE
    return Tissue(scar, classes)


def _core(heart: Heart, scar: Scar) -> Mask:
    deep_enough = cell_means(heart.volume.tets, heart.coordinates.depth) <= scar.transmurality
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
