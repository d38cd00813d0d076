"""From cine images, labels, guide points or 3D echo to the moving heart. The slow stages are cached by content."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from twin.anatomy.motion import (
    Measures,
    MovingHeart,
    fit_meshes,
    fit_motion,
    measure_meshes,
    measure_motion,
    segments_from,
)
from twin.cache import cached, fingerprint
from twin.errors import TwinError, located
from twin.imaging import echo
from twin.imaging.cine import contours_from_cine
from twin.imaging.conventions import Convention
from twin.imaging.crops import cropped
from twin.imaging.labels import contours_from_labels
from twin.imaging.segmenters import LearnedSegmenter, check_device
from twin.io.contours import Contours
from twin.io.dicom_headers import dicom_files
from twin.io.echo import content_of, echo_files, is_volume_file, read_echo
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


@dataclass(frozen=True, kw_only=True)
class EchoDrawing(Drawing):
    """The contours and images are the standard views, cut from the meshes and the volume."""

    meshes: echo.LvMeshes


@dataclass(frozen=True)
class Scan:
    drawing: Drawing
    surface: MovingHeart
    hashes: dict[str, str]  # what the heart came from is first

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.surface.notes, *(f"Left out: {line.rstrip('.')}." for line in self.surface.left_out))

    @property
    def meshes(self) -> echo.LvMeshes | None:
        return self.drawing.meshes if isinstance(self.drawing, EchoDrawing) else None

    def measured(self, nodes: Floats, segments: Ints, progress: Progress) -> "Motion":
        """The surface takes its AHA segments from the tetrahedra's nodes, so that strain and activation share them."""
        by_vertex = segments_from(self.surface, nodes, segments)

        def measure() -> Measures:
            progress("Measuring the motion", 0, 0)
            measures = measure_motion(self.surface, by_vertex)
            return replace(measures, **vars(measure_meshes(self.meshes.points))) if self.meshes else measures

        return Motion(**vars(self), measures=cached(Measures, (self.surface, self.meshes, by_vertex), measure))


@dataclass(frozen=True)
class Motion(Scan):
    measures: Measures


def read_scan(study: Study, device: str, progress: Progress) -> Scan:
    anatomy = study.shared.anatomy
    if anatomy.echo:
        return _from_echo(study, device, progress)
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


def _from_echo(study: Study, device: str, progress: Progress) -> Scan:
    anatomy = study.shared.anatomy
    paths = _paths(study, anatomy.echo)
    check_device(device)
    with located("weights", anatomy.weights):
        weights = study.path(anatomy.weights) if anatomy.weights else echo.SHIPPED_WEIGHTS
        settings = file_hash(weights), anatomy.rings, anatomy.units
    progress("Reading the echo", 0, 0)
    hashes, content = _echo_hashes(paths)

    def draw() -> EchoDrawing:
        clip = read_echo(paths, anatomy.units)
        found = echo.reconstruct(clip, weights, anatomy.rings, device, progress, vouched=bool(anatomy.units))
        return EchoDrawing(
            found.contours, found.images, json.dumps({"echo network": found.credits}), meshes=found.meshes
        )

    drawing = cached(EchoDrawing, (content, settings), draw)
    given = drawing.meshes.points, drawing.contours
    return Scan(drawing, cached(MovingHeart, given, lambda: fit_meshes(*given, progress)), hashes)


def _echo_hashes(paths: list[Path]) -> tuple[dict[str, str], object]:
    """Those to record, under no name that the scenario does not give; and all that reading the echo depends on."""
    files = echo_files(paths)
    data = [part for file in files for part in content_of(file)[1:]]
    each = list(map(file_hash, files + data))
    content = each, len(paths) > 1, files == paths
    if not all(map(is_volume_file, paths)):
        return {"echo export": fingerprint(sorted(each))}, content
    return hashes_by_name(files) | ({"detached voxels": joint_hash(data)} if data else {}), content


def _paths(study: Study, names: tuple[str, ...]) -> list[Path]:
    paths = []
    for number, name in enumerate(names, 1):
        with located(f"file {number}" * (len(names) > 1)):
            paths.append(study.path(name))
    return paths


def _convention(anatomy: Anatomy) -> str | Convention | None:
    given = anatomy.convention
    return (given.name or given.model_dump(exclude_defaults=True)) if given else None
