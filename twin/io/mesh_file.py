"""A mesh as its file holds it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from twin.errors import TwinError, suggest
from twin_solvers.arrays import Floats, Ints

Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class MeshFile:
    points: Floats  # (node, 3), in the file's unit
    tets: Ints  # (cell, 4)
    point_data: Fields = field(default_factory=dict)
    cell_data: Fields = field(default_factory=dict)
    triangles: Ints = field(default_factory=lambda: np.empty((0, 3), int))
    triangle_data: Fields = field(default_factory=dict)
    surface_names: dict[str, int] = field(default_factory=dict)  # Gmsh's names for the triangles' physical tags
    files: tuple[Path, ...] = field(default=(), compare=False)  # all that were read

    def tag_fields(self) -> Fields:
        """The cell fields that could be region tags."""
        fields = {
            name: values.ravel().astype(int)
            for name, values in self.cell_data.items()
            if values.size == len(self.tets) and values.dtype.kind in "iufb" and np.all(np.mod(values, 1) == 0)
        }
        return {
            name: tags for name, tags in fields.items() if name != "gmsh:geometrical" and len(np.unique(tags)) <= 500
        }

    def tagged(self, field_name: str | None, wanted: tuple[int, ...]) -> np.ndarray:
        """(cell,) whether each cell has one of the wanted tags, all of which must occur."""
        fields = self.tag_fields()
        if not fields:
            raise TwinError("the mesh has no cell field of whole numbers. Add the tags to it, or remove this key.")
        if field_name is None and len(fields) > 1:
            raise TwinError(f"the mesh has the fields {', '.join(fields)}. Name one with `field`.")
        if field_name is not None and field_name not in fields:
            raise TwinError(f"the mesh has no cell field '{field_name}'. {suggest(field_name, fields)}")
        return has_labels(fields[field_name or next(iter(fields))], wanted)


def has_labels(labels: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    present = np.unique(labels)
    for label in wanted:
        if label not in present:
            raise TwinError(f"nothing is tagged {label}. Choose from: {', '.join(f'{tag:g}' for tag in present[:40])}.")
    return np.isin(labels, wanted)
