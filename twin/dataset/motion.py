"""The variables that describe the beat seen in a scan."""

from typing import TYPE_CHECKING, Any

import numpy as np

from twin.variables import STRAINS
from twin_models.ghostcat.measures import longitudinal_strain
from twin_models.ghostcat.template import faces, side_of

if TYPE_CHECKING:
    from twin.anatomy.scans import Motion
    from twin.imaging.echo import LvMeshes


def motion_values(motion: "Motion") -> dict[str, np.ndarray]:
    surface, measures = motion.surface, motion.measures
    values: dict[str, Any] = {
        "surface_points": surface.points.astype(np.float32),
        "surface_faces": surface.triangles.astype(np.int32),
        "surface_part": surface.labels.astype(np.int8),
        "vertex_segment": measures.vertex_segments.astype(np.int8),
        "vertex_thickness": measures.vertex_thickness.astype(np.float32),
        "end_diastole": surface.end_diastole,
        "end_systole": surface.end_systole,
        "lv_wall_volume": measures.lv_wall,
        "lv_mass": measures.lv_mass,
        "slice_shift": surface.shifts,
    }
    for side, cavity in (("lv", measures.lv), ("rv", measures.rv)):
        values |= {f"{side}_{name}": getattr(cavity, name) for name in ("volume", "edv", "esv", "ef")}
        values[f"{side}_sv"] = cavity.edv - cavity.esv
    regional = {"wall_thickness": measures.thickness} | {f"{way}_strain": getattr(measures, way) for way in STRAINS}
    for name, means in regional.items():
        unknown = np.nan if name.endswith("strain") and len(surface.points) == 1 else 0
        values |= {name: means.overall + unknown, f"segment_{name}": means.by_segment + unknown}
    values |= _mesh_values(motion.meshes, surface.end_diastole) if motion.meshes else {}
    return {name: np.asarray(value) for name, value in (values | _fit_errors(motion)).items()}


def motion_coordinates(motion: "Motion") -> dict[str, Any]:
    contours = motion.drawing.contours
    views = [view.value for view in contours.views]
    coordinates = {"frame": np.arange(contours.frames), "slice": list(contours.names), "slice_view": ("slice", views)}
    return coordinates | ({"lv_surface": ["endocardium", "epicardium"]} if motion.meshes else {})


def _mesh_values(meshes: "LvMeshes", end_diastole: int) -> dict[str, Any]:
    strain = longitudinal_strain(meshes.points, end_diastole) if len(meshes.points) > 1 else np.array([np.nan])
    return {
        "lv_mesh": meshes.points.astype(np.float32),
        "lv_mesh_faces": faces(side_of(meshes.points)).astype(np.int32),
        "gls": strain,
        "peak_gls": strain.min(),
        "segmentation_agreement": meshes.agreement,
    }


def _fit_errors(motion: "Motion") -> dict[str, Any]:
    """Cells that the fit left out keep their distance, so that it shows why."""
    contours, distances = motion.drawing.contours, motion.surface.distances
    shape, on_wall = (contours.frames, len(contours.names)), np.isfinite(distances)
    cells = np.ravel_multi_index((contours.frame, contours.slice), shape)[on_wall]
    sums, counts, used = (
        np.bincount(cells, weights[on_wall], np.prod(shape)).reshape(shape)
        for weights in (distances, on_wall, motion.surface.used)
    )
    return {
        "fit_error": sums / np.where(counts > 0, counts, np.nan),
        "slice_used": (used > 0).astype(np.int8),
        "mean_fit_error": distances[on_wall & motion.surface.used].mean(),
    }
