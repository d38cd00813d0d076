"""The variables that describe the heart."""

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import Surface
from twin.dataset.layout import in_file_order
from twin.units import DENSITY


def anatomy_values(heart: Heart) -> dict[str, np.ndarray]:
    at, volume = heart.coordinates, heart.volume
    fields = {
        "apicobasal": at.apicobasal,
        "transmural": at.transmural,
        "rotational": at.rotational,
        "transventricular": at.in_rv,
        "wall_depth": np.where(at.in_lv_wall, at.depth, np.nan),
    }
    return {name: in_file_order(heart, values) for name, values in fields.items()} | {
        "points": heart.file.points,
        "tets": heart.file.tets[volume.file_cells[volume.file_order]].astype(np.int32),
        "faces": volume.file_nodes[heart.boundary.triangles].astype(np.int32),
        "face_surface": heart.boundary.labels,
        "face_cell": np.argsort(volume.file_order)[heart.boundary.cells].astype(np.int32),
        "surface": in_file_order(heart, heart.node_surfaces, Surface.NONE),
        "aha_segment": in_file_order(heart, heart.node_segments, 0),
        "fibre": heart.fibres.fibre[volume.file_order].astype(np.float32),
        "sheet": heart.fibres.sheet[volume.file_order].astype(np.float32),
        "heart_axes": heart.frame.axes,
        "myocardial_mass": np.array(DENSITY / 1000 * volume.volumes.sum()),
    }
