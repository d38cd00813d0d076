"""The variables of each case's scar, and how it differs from the reference case's."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import Surface
from twin.dataset.layout import in_file_order, segment_means
from twin.scar.maps import ScarMap
from twin.scar.tissue import Class, Tissue
from twin.scenario.study import Study
from twin.variables.scar import OVERLAPS, UNVALIDATED
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.mesh import cell_means
from twin_solvers.shell import sides

_DEPTHS = (np.arange(12) + 0.5) / 12  # at which a column of the wall is sampled


class Scars:
    """Reads each tissue as it is simulated, whatever its source, along a column behind every LV endocardial node."""

    def __init__(self, study: Study, heart: Heart) -> None:
        self._study, self._heart = study, heart
        self._any_scar = any(case.settings.scar.sources for case in study.cases)
        self._lining = np.flatnonzero(heart.boundary.labels == Surface.LV_ENDOCARDIUM)
        self._nodes, faces = np.unique(heart.boundary.triangles[self._lining], return_inverse=True)
        self._faces, self._points = faces.reshape(-1, 3), heart.volume.points[self._nodes]

    def values(self, tissue: Tissue) -> dict[str, Any]:
        heart, core = self._heart, tissue.classes == Class.CORE
        values = {
            "tissue": tissue.classes[heart.volume.file_order],
            "scar_burden": tissue.burden(heart),
            "scar_mass": tissue.mass(heart, Class.CORE),
            "border_zone_mass": tissue.mass(heart, Class.BORDER_ZONE),
            "segment_scar": segment_means(heart.cell_segments, 100 * core, heart.volume.volumes),
        }
        if not self._any_scar:
            return values
        depth, behind = self._transmurality(core), heart.boundary.cells[self._lining]
        segments, areas = heart.cell_segments[behind], heart.boundary.areas[self._lining]
        values |= {
            "scar_transmurality": self._through_wall(depth),
            "segment_scar_burden": segment_means(segments, 100 * core[behind], areas),
            "segment_transmurality": segment_means(segments, depth[self._faces].mean(axis=1), areas),
        }
        if tissue.map and tissue.map.probability is not None:
            values["scar_probability"] = self._through_wall(self._carried(tissue.map.points, tissue.map.probability))
        return values

    def across_cases(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From the stacked `values`: each case's source, and its scar against the reference case's."""
        cases, reference = self._study.cases, self._study.reference
        found = {"scar_source": np.array([next(iter(case.settings.scar.sources), "none") for case in cases])}
        if not self._any_scar:
            return found
        scars = values["scar_transmurality"][:, self._heart.volume.file_nodes[self._nodes]] > 0
        distinct = {scar.tobytes(): scar for scar in scars}
        overlaps = {key: self._overlap(scar, scars[reference]) for key, scar in distinct.items()}
        columns = np.array([overlaps[scar.tobytes()] for scar in scars]).T
        found["scar_burden_change"] = values["scar_burden"] - values["scar_burden"][reference]
        return found | dict(zip(OVERLAPS, columns, strict=True))

    def _overlap(self, scar: Mask, reference: Mask) -> list[float]:
        if not (scar.any() and reference.any()):
            return [0 if scar.any() or reference.any() else np.nan] + [np.nan] * 4
        from twin.scar.metrics import compare  # scipy.stats is slow to import

        at = self._heart.coordinates
        uvc = np.column_stack([at.rotational, at.apicobasal])[self._nodes]
        on_edge = np.ptp((scar + 2 * reference)[self._faces], axis=1) > 0
        found = compare(scar, reference, self._points, self._faces[on_edge], uvc)
        shift = np.linalg.norm(self._points[scar].mean(axis=0) - self._points[reference].mean(axis=0))
        return [found.dice, found.assd, float(shift), found.circumferential_shift, found.longitudinal_shift]

    def _transmurality(self, core: Mask) -> Floats:
        """A wall is a few cells thick, so scarred neighbours are averaged to even out their steps."""
        depth = core[self._columns].mean(axis=1) if core.any() else np.zeros(len(self._nodes))
        scarred = 1.0 * (depth > 0)
        for _ in range(2):
            depth = scarred * (self._neighbours @ depth) / np.maximum(self._neighbours @ scarred, 1)
        return depth

    def _carried(self, points: Floats, values: Floats) -> Floats:
        """From a scar map's vertices to the endocardial nodes."""
        distances, nearest = KDTree(points).query(self._points, 5)
        return np.average(values[nearest], axis=1, weights=distances[:, -1:] - distances + 1e-6)

    def _through_wall(self, values: Floats) -> Floats:
        return in_file_order(self._heart, np.append(values, np.nan)[self._feet])

    @cached_property
    def _feet(self) -> Ints:
        """(node,) the nearest endocardial node; -1 outside the LV wall."""
        in_wall = self._heart.coordinates.in_lv_wall.copy()
        in_wall[self._nodes] = True
        feet = np.full(len(in_wall), -1)
        feet[in_wall] = _tree(self._points).query(self._heart.volume.points[in_wall], eps=0.02)[1]
        return feet

    @cached_property
    def _columns(self) -> Ints:
        """(endocardial node, depth) the cells on the shortest way through the wall."""
        volume, cells = self._heart.volume, np.flatnonzero(self._heart.cell_segments > 0)
        outer = volume.points[self._heart.coordinates.depth == 1]
        ways = outer[_tree(outer).query(self._points)[1]] - self._points
        samples = self._points[:, None] + _DEPTHS[:, None] * ways[:, None]
        return cells[_tree(cell_means(volume.tets[cells], volume.points)).query(samples)[1]]

    @cached_property
    def _neighbours(self) -> sparse.csr_array:
        edges, count = sides(self._faces), len(self._nodes)
        return sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (count, count)) + sparse.eye_array(count)


def credits(drawn_by: str, maps: Iterable[ScarMap]) -> str:
    """JSON: the weights that drew the anatomy and those that predicted scars, numbered where cases use several."""
    used = json.loads(drawn_by)
    for network, weights in (pair for scar in maps for pair in json.loads(scar.weights).items()):
        if weights not in used.values():
            earlier = sum(name.startswith(network) for name in used)
            used[f"{network} {earlier + 1}" if earlier else network] = weights
    return json.dumps(used)


def caveats(maps: Iterable[ScarMap]) -> list[str]:
    used = [weights for scar in maps for weights in json.loads(scar.weights).values()]
    return [UNVALIDATED] * any(weights["trained on"].startswith("synthetic") for weights in used)


def _tree(points: Floats) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)  # quicker to build
