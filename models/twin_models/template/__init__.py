"""The ventricular muscle as one closed surface, with the same triangles and labels for every shape.

In the heart's own frame, in mm: x runs from the RV to the LV's lateral wall, y from the anterior wall to the inferior
wall, and z from the apex to the base, which is the plane z = 0. The LV's axis is the z axis.
"""

from twin_models.template.shape import Shape
from twin_models.template.surface import Label, Template, Volumes, build, measure, rows_from_horn

__all__ = ["Label", "Shape", "Template", "Volumes", "build", "measure", "rows_from_horn"]
