"""From cine images, labels or guide points to the moving heart. The slow stages are cached by content."""

import json
from dataclasses import dataclass
from pathlib import Path

from twin.anatomy.motion import Measures, MovingHeart, fit_motion, measure_motion, segments_from
from twin.cache import cached
from twin.errors import TwinError, located
from twin.imaging.cine import contours_from_cine
from twin.imaging.conventions import Convention
from twin.imaging.crops import cropped
from twin.imaging.labels import contours_from_labels
from twin.imaging.segmenters import LearnedSegmenter
from twin.io.contours import Contours
from twin.io.dicom_headers import dicom_files
from twin.io.guide_points import read_guide_points
from twin.io.hashes import file_hash, hashes_by_name, joint_hash
from twin.io.nifti import is_nifti
from twin.io.slices import Slice
from twin.progress import Progress
from twin.scenario.schema import Anatomy
from twin.scenario.study import Study
from twin_solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class Drawing:
    contours: Contours
    images: tuple[Slice, ...] = ()  # 8-bit crops behind each of the contours' slices, if there are images
    weights: str = "{}"  # JSON: by network, which weights drew the contours


@dataclass(frozen=True)
class Scan:
    drawing: Drawing
    surface: MovingHeart
    hashes: dict[str, str]  # what the heart came from is first

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.surface.notes, *(f"Left out: {line.rstrip('.')}." for line in self.surface.left_out))

    def measured(self, nodes: Floats, segments: Ints, progress: Progress) -> "Motion":
        """The surface takes its AHA segments from the tetrahedra's nodes, so that strain and activation share them."""
        by_vertex = segments_from(self.surface, nodes, segments)

        def measure() -> Measures:
            progress("Measuring the motion", 0, 0)
            return measure_motion(self.surface, by_vertex)

        return Motion(**vars(self), measures=cached(Measures, (self.surface, by_vertex), measure))


@dataclass(frozen=True)
class Motion(Scan):
    measures: Measures


def read_scan(study: Study, device: str, progress: Progress) -> Scan:
    anatomy = study.shared.anatomy
    if anatomy.cine:
        drawing, hashes = _segmented(study, device, progress)
    elif anatomy.labels:
        progress("Drawing the contours", 0, 0)
        traced = contours_from_labels(_paths(study, anatomy.labels), _convention(anatomy))
        drawing, hashes = Drawing(traced.contours), hashes_by_name(traced.files)
    else:
        progress("Reading the guide points", 0, 0)
        traced = read_guide_points(study.path(anatomy.contours or ""))
        drawing, hashes = Drawing(traced.contours), {"guide points": joint_hash(traced.files)}
    return Scan(drawing, cached(MovingHeart, drawing.contours, lambda: fit_motion(drawing.contours, progress)), hashes)


def _segmented(study: Study, device: str, progress: Progress) -> tuple[Drawing, dict[str, str]]:
    anatomy = study.shared.anatomy
    paths = _paths(study, anatomy.cine)
    with located("weights", anatomy.weights):
        segmenter = LearnedSegmenter(study.path(anatomy.weights) if anatomy.weights else None, device)
        weights = file_hash(segmenter.weights)
    progress("Reading the images", 0, 0)
    if all(map(is_nifti, paths)):
        if not anatomy.long_axis:
            raise TwinError("only a DICOM study has long-axis views. Remove anatomy.long_axis.")
        hashes, content = hashes_by_name(paths), list(map(file_hash, paths))
    else:
        content = [joint_hash(dicom_files(path)) for path in paths]
        hashes = {"DICOM study": content[0]}

    def draw() -> Drawing:
        traced = contours_from_cine(paths, segmenter, progress, use_long_axis=anatomy.long_axis)
        return Drawing(traced.contours, cropped(traced), json.dumps({"segmenter": segmenter.credits}))

    return cached(Drawing, (content, weights, anatomy.long_axis), draw), hashes


def _paths(study: Study, names: tuple[str, ...]) -> list[Path]:
    paths = []
    for number, name in enumerate(names, 1):
        with located(f"file {number}" * (len(names) > 1)):
            paths.append(study.path(name))
    return paths


def _convention(anatomy: Anatomy) -> str | Convention | None:
    given = anatomy.convention
    return (given.name or given.model_dump(exclude_defaults=True)) if given else None
