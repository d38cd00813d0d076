"""The keys that describe the heart."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import (
    Angle,
    File,
    Integer,
    LengthUnit,
    Name,
    Number,
    Section,
    Several,
    Word,
    refusal,
    shorthand,
)


class Tags(Section):
    """Which tagged regions of the mesh are the ventricles. All other cells are left out."""

    field: Name | None = None
    """The cell field that holds the tags; needed only if the mesh has several."""
    lv: Several[Integer] = ()
    """Tags of the left ventricle."""
    rv: Several[Integer] = ()
    """Tags of the right ventricle."""


class Surfaces(Section):
    """The mesh's own surface labels. Whatever they leave out is the base."""

    field: Name
    """The field, on nodes or on boundary triangles, that holds the labels."""
    epicardium: Several[Integer]
    """Labels of the epicardium."""
    lv_endocardium: Several[Integer]
    """Labels of the LV endocardium."""
    rv_endocardium: Several[Integer] = ()
    """Labels of the RV endocardium, its septal side included."""


class Fibres(Section):
    """Fibre and sheet directions: the mesh's own if it has them, else by rule."""

    source: Word[Literal["auto", "rule"]] = "auto"
    """`rule` ignores fibres that come with the mesh."""
    file: File | None = None
    """A separate file of fibres: `.lon`, `.blon`, or a mesh or point cloud in the mesh's frame and unit."""
    field: Name | None = None
    """The node or cell field with the fibres, unless it has a usual name such as `fibre`, `fibers` or `f0`."""
    sheet_field: Name | None = None
    """Likewise for the sheets (`sheet`, `s0`)."""
    helix: tuple[Angle, Angle] = (60, -60)
    """The rule's helix angle at the endocardium and the epicardium."""
    sheet: tuple[Angle, Angle] = (-65, 25)
    """The rule's sheet angle, from the transmural direction, at the endocardium and the epicardium."""


class Shape(Section):
    """The clinical numbers that shape the reference heart. Each is an average adult's when absent."""

    lv_volume: Annotated[Number, Field(ge=60, le=350)] | None = None
    """LV end-diastolic volume in ml."""
    rv_volume: Annotated[Number, Field(ge=60, le=280)] | None = None
    """RV end-diastolic volume in ml."""
    lv_wall: Annotated[Number, Field(ge=5, le=20)] | None = None
    """Thickness of the LV's free wall."""
    septum: Annotated[Number, Field(ge=5, le=25)] | None = None
    """Thickness of the septum."""
    rv_wall: Annotated[Number, Field(ge=3, le=8)] | None = None
    """Thickness of the RV's free wall."""
    apex_wall: Annotated[Number, Field(ge=3, le=15)] | None = None
    """Thickness at the LV apex."""
    sphericity: Annotated[Number, Field(ge=0.45, le=0.9)] | None = None
    """The LV cavity's width over its length."""


class Axis(Section):
    """How a heart with no patient frame lies in the chest."""

    frontal: Annotated[Number, Field(ge=-30, le=80)] = 38
    """The long axis below the leftward direction, seen from the front."""
    transverse: Annotated[Number, Field(ge=0, le=80)] = 46
    """The long axis in front of the leftward direction, seen from above."""
    roll: Annotated[Number, Field(ge=-60, le=60)] = 0
    """A turn about the long axis; positive brings the RV upward."""


class Convention(Section):
    """Which number of a label file means which part: a name, as in `convention: acdc`, or the numbers."""

    name: Word[Literal["acdc", "ukbb", "mnms", "mnms2", "emidec", "myops", "mmwhs", "totalsegmentator"]] | None = None
    """A data set's or a tool's numbering."""
    lv: Several[Integer] = ()
    """Labels of the LV cavity."""
    myocardium: Several[Integer] = ()
    """Labels of the LV's wall, with the septum."""
    rv: Several[Integer] = ()
    """Labels of the RV cavity."""

    @model_validator(mode="after")
    def _name_or_numbers(self) -> Self:
        if any((self.lv, self.myocardium, self.rv)) if self.name else not (self.lv and self.myocardium):
            raise refusal("give either a name, or the numbers as in {lv: 3, myocardium: 2, rv: 1}.")
        return self


SCANS = ("cine", "labels", "contours", "echo")
_SOURCES = ("mesh", "surface", "shape", *SCANS)
# The keys that apply to some sources only.
_NEEDS = {
    "resolution": ("surface", "shape", *SCANS),
    "tags": ("mesh",),
    "convention": ("labels",),
    "weights": ("cine", "echo"),
    "long_axis": ("cine",),
    "rings": ("echo",),
    "units": ("mesh", "surface", "echo"),
    **dict.fromkeys(("surfaces", "frame"), ("mesh", "surface")),
}


class Anatomy(Section):
    """The heart, from one of `mesh`, `surface`, `shape`, `cine`, `labels`, `contours` or `echo`; the reference heart
    when absent. Cases cannot change it."""

    mesh: File | None = None
    """A tetrahedral mesh."""
    surface: Several[File] = ()
    """A surface of the ventricular muscle to fill with tetrahedra: one file, or its parts (`*` matches any name)."""
    shape: Shape | None = None
    cine: Several[File] = ()
    """Cine MRI: a DICOM study's folder, a 3D or 4D NIfTI stack, or a stack for each frame, as in `[ED, ES]`."""
    labels: Several[File] = ()
    """Labelled NIfTI: a 3D or 4D file, or a file for each frame, as in `[ED, ES]`."""
    contours: File | None = None
    """biv-me's guide points: their folder, or one file."""
    echo: Several[File] = ()
    """3D or 4D echo as NIfTI, NRRD, MetaImage or DICOM: one file, a folder, or a file for each frame."""
    convention: Annotated[Convention, shorthand("name")] | None = None
    """What the numbers of `labels` mean; told from the anatomy when absent."""
    weights: File | None = None
    """Weights from `twin train`, in place of the shipped ones: the segmenter's for `cine`, or the echo network's."""
    long_axis: bool = True
    """Whether the long-axis views of a DICOM study are used, for the valves and the apex."""
    rings: Annotated[Integer, Field(ge=28, le=112)] = 28
    """Rings, and columns, of an echo's LV meshes: 28 gives 785 vertices a surface, and 56 gives 3,137."""
    units: LengthUnit | None = None
    """The file's unit; read from the size of the heart, or of the echo, when absent. Giving it also vouches for an
    echo's voxel sizes, as a child's heart needs."""
    resolution: Annotated[Number, Field(ge=0.7, le=3)] | None = None
    """Mean edge length where we make the tetrahedra; 1.5 when absent, or less if a scanned heart needs it."""
    frame: Word[Literal["lps", "ras"]] | None = None
    """The patient frame that the file is in. Without it or electrodes, the heart is posed by `axis`."""
    axis: Axis = Axis()
    tags: Tags | None = None
    surfaces: Surfaces | None = None
    fibres: Fibres = Fibres()

    @property
    def source(self) -> str:
        """The key that gives the heart."""
        return next((key for key in _SOURCES if getattr(self, key)), "shape")

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        if len(sources := [key for key in _SOURCES if getattr(self, key)]) > 1:
            raise refusal(f"{' and '.join(sources)} each give the heart. Keep one.")
        for key, allowed in _NEEDS.items():
            if getattr(self, key) != Anatomy.model_fields[key].default and self.source not in allowed:
                raise refusal(f"this applies only to anatomy.{' or anatomy.'.join(allowed)}. Remove it.", key)
        if self.frame and self.axis != Axis():
            raise refusal("a heart in a patient frame keeps its own axis. Remove one of the two keys.", "axis")
        return self
