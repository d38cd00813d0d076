"""A folder of 3D echo and its labels, made into the examples that the echo network's training reads."""

from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from twin.cache import cached, fingerprint
from twin.errors import TwinError, located
from twin.imaging.echo.sector import padded_with_black, sector_of
from twin.imaging.lv_layout import lv_axes, renumbered
from twin.io.echo import Echo, content_of, is_volume_file, read_echo
from twin.io.hashes import file_hash
from twin.io.meshes import read_mesh
from twin.progress import Progress, counted, silent
from twin.training.echo_examples import EchoExample
from twin.training.labelled_echo.folder import LAYOUT, Labelled, Scan, find_scans
from twin.training.labelled_echo.masks import agrees, fit_masks, in_roles
from twin.training.labelled_echo.turns import lateral_scores, settle_turns
from twin_models.ghostcat.measures import CAVITY, cavity_volume
from twin_models.ghostcat.template import SIDE
from twin_solvers.arrays import Floats

_MESH = (2, SIDE**2 + 1, 3)
_SAME_ORDER = 8.0  # mm from a given mesh's vertices to the fitted ones, on average; twist moves them less
_SAME_FRAME = 0.97  # the least correlation of a labelled volume with its frame in the cycle


@dataclass(frozen=True)
class _Clip:
    """Frames on one grid."""

    images: np.ndarray  # (frame, x, y, z)
    labels: NDArray[np.uint8]
    affine: Floats
    sources: dict[int, Labelled]  # of each labelled frame


@dataclass(frozen=True)
class _Fit:
    meshes: Floats  # (labelled frame, 2, vertex, 3), numbered alike
    scores: Floats  # from `lateral_scores`; empty where given meshes tell the turn


@dataclass(frozen=True)
class _Fits:
    clips: tuple[_Fit, ...]


def prepare_folder(folder: Path, scratch: Path, progress: Progress = silent) -> list[Path]:
    """An `EchoExample` file in `scratch` for each scan. Those that are there already are kept.

    A folder of such files is returned as it is, and so are the training parts of a simulated cohort.
    """
    with located(folder):
        if not folder.is_dir():
            raise TwinError(f"it is not a folder. {LAYOUT}")
        if prepared := [file for part in ("", "train", "cycles") for file in sorted((folder / part).glob("[!.]*.npz"))]:
            return list(map(_checked, prepared))
        scans = find_scans(folder)
    with located(scratch):
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    fitted = [_fitted(scan) for scan in counted(scans, "Fitting meshes to the labels", len(scans), progress)]
    unturned = [fit for _, fits in fitted for fit in fits.clips if fit.scores.size]
    axes = [lv_axes(fit.meshes[0]) for fit in unturned]
    turns, examples = iter(settle_turns([fit.scores for fit in unturned], axes) if unturned else ()), []
    for scan, (key, fits) in counted(zip(scans, fitted, strict=True), "Writing the examples", len(scans), progress):
        meshes = [renumbered(fit.meshes, next(turns)) if fit.scores.size else fit.meshes for fit in fits.clips]
        files = [scratch / f"{scan.patient}-{fingerprint((key, part))[:16]}.npz" for part in meshes]
        if not all(file.exists() for file in files):
            for clip, part, file in zip(_read_scan(scan), meshes, files, strict=True):
                with located(scratch):
                    _example(scan.patient, clip, part).save(file)
        examples += files
    return examples


def _checked(file: Path) -> Path:
    try:
        with ZipFile(file) as archive:
            if set(archive.namelist()) == {f"{field.name}.npy" for field in fields(EchoExample)}:
                return file
    except BadZipFile:
        pass
    raise TwinError(f"{file.name} is not a prepared example of echo. Remove it, or prepare it again.")


def _fitted(scan: Scan) -> tuple[list[str], _Fits]:
    """What identifies a scan's content, and its meshes."""
    key = []
    for file in scan.files:
        with located(file):
            key += [file_hash(part) for part in (content_of(file) if is_volume_file(file) else [file])]
    return key, cached(_Fits, key, lambda: _Fits(tuple(map(_fit, _read_scan(scan)))))


def _read_scan(scan: Scan) -> list[_Clip]:
    clips = [_read_pair(one) for one in scan.labelled]
    if scan.cycle:
        with located(scan.cycle):
            return [_in_cycle(read_echo(scan.cycle), clips)]
    if any(len(clip.images) > 1 or not _same_grid(clip, clips[0]) for clip in clips):
        return clips
    clips.sort(key=lambda clip: -np.count_nonzero(clip.labels == CAVITY))
    images, labels = np.concatenate([clip.images for clip in clips]), np.concatenate([clip.labels for clip in clips])
    return [_Clip(images, labels, clips[0].affine, {frame: clip.sources[0] for frame, clip in enumerate(clips)})]


def _read_pair(files: Labelled) -> _Clip:
    with located(files.image):
        echo = read_echo(files.image)
        if echo.images.min() == echo.images.max():
            raise TwinError("it is blank. Export it again, or remove it and its labels.")
    with located(files.labels):
        drawn = read_echo(files.labels)
        if not _same_grid(drawn, echo) or len(drawn.images) != len(echo.images):
            raise TwinError("its grid or its number of frames is not its image's. Save the labels on the image's grid.")
        labels = in_roles(drawn.images)
        frames = np.flatnonzero(labels.any(axis=(1, 2, 3))).tolist()
        if files.mesh and len(frames) > 1:
            raise TwinError("it has several labelled frames but one mesh. Save a file for each, or remove the mesh.")
    return _Clip(echo.images, labels, echo.affine, dict.fromkeys(frames, files))


def _same_grid(first: Echo | _Clip, second: Echo | _Clip) -> bool:
    steps = np.allclose(first.affine[:, :3], second.affine[:, :3], 0, 0.005)
    return (
        first.images.shape[1:] == second.images.shape[1:] and steps and np.allclose(first.affine, second.affine, 0, 0.3)
    )


def _in_cycle(cycle: Echo, clips: list[_Clip]) -> _Clip:
    """Each labelled volume goes to the frame that it is a copy of."""
    labels, sources = np.zeros(cycle.images.shape, np.uint8), {}
    for clip in clips:
        for frame, files in clip.sources.items():
            if not _same_grid(clip, cycle):
                raise TwinError(f"its grid is not that of {files.image.name}. Export them alike, or remove this file.")
            wanted = clip.images[frame, ::3, ::3, ::3].ravel()
            with np.errstate(invalid="ignore"):  # a blank frame is like nothing
                likeness = np.nan_to_num(
                    [np.corrcoef(wanted, one[::3, ::3, ::3].ravel())[0, 1] for one in cycle.images]
                )
            if likeness.max() < _SAME_FRAME or (best := int(likeness.argmax())) in sources:
                raise TwinError(f"{files.image.name} is not a frame of its own in it. Give that scan's cycle, or none.")
            labels[best], sources[best] = clip.labels[frame], files
    return _Clip(cycle.images, labels, cycle.affine, dict(sorted(sources.items())))


def _fit(clip: _Clip) -> _Fit:
    meshes = {frame: _read_given(one.mesh, clip, frame) for frame, one in clip.sources.items() if one.mesh}
    given = bool(meshes)
    for frame in sorted(clip.sources.keys() - meshes):
        with located(clip.sources[frame].labels):
            lateral = lv_axes(next(iter(meshes.values())))[0] if meshes else None
            meshes[frame] = fit_masks(clip.labels[frame], clip.affine, lateral)
            if not agrees(meshes[frame], clip.labels[frame], clip.affine):
                raise TwinError("no LV mesh fits it. Check that it is one cavity in one wall, cut off at the base.")
    ordered = np.array([meshes[frame] for frame in clip.sources])
    return _Fit(
        ordered, np.empty(0) if given else lateral_scores(clip.images[list(clip.sources)], ordered, clip.affine)
    )


def _read_given(file: Path, clip: _Clip, frame: int) -> Floats:
    remedy = "Give the endocardium and then the epicardium in the template's order, or remove it to fit the labels."
    with located(file):
        points = read_mesh(file).points
        if points.size != np.prod(_MESH):
            raise TwinError(f"it has {len(points)} vertices, not {2 * _MESH[1]}. {remedy}")
        for signs in ((1, 1, 1), (-1, -1, 1)):  # LPS, or NIfTI's RAS
            mesh = points.reshape(_MESH) * signs
            if agrees(mesh, clip.labels[frame], clip.affine):
                own = fit_masks(clip.labels[frame], clip.affine, lv_axes(mesh)[0])
                if np.linalg.norm(mesh - own, axis=-1).mean() < _SAME_ORDER:
                    return mesh
        raise TwinError(f"it does not lie on its labels, in mm, or its vertices are in another order. {remedy}")


def _example(patient: str, clip: _Clip, fitted: Floats) -> EchoExample:
    frames, volumes, meshes = list(clip.sources), cavity_volume(fitted), np.full((len(clip.images), *_MESH), np.nan)
    meshes[frames] = fitted
    full, empty = frames[volumes.argmax()], frames[volumes.argmin()]
    images = padded_with_black(clip.images, sector_of(clip.images))
    return EchoExample(patient, _in_bytes(images), clip.affine, meshes, clip.labels, full, empty)


def _in_bytes(images: np.ndarray) -> NDArray[np.uint8]:
    if images.dtype == np.uint8:
        return images
    black, scale = float(images.min()), 255 / (float(images.max()) - float(images.min()))
    return np.array([np.rint((image - black) * scale).astype(np.uint8) for image in images])
