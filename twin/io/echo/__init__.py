"""Cartesian 3D and 4D echo, or its labels, brought to one storage order and to mm whichever format it is in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from twin.errors import TwinError, located
from twin.io.echo.dicom import read_dicom_volume
from twin.io.echo.files import content_of, echo_files
from twin.io.echo.grid import arranged
from twin.io.echo.itk import read_metaimage, read_nrrd
from twin.io.echo.nifti import read_nifti_volume
from twin.io.echo.voxels import METAIMAGE, NRRD, Echo, Stored, check_shape, is_volume_file

__all__ = ["Echo", "content_of", "echo_files", "is_volume_file", "read_echo"]


def read_echo(path: str | Path | Sequence[str | Path], units: str | None = None) -> Echo:
    """A file, a folder, or a file for each frame. `units` overrules the header's."""
    paths = [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))
    files = echo_files(paths)
    if not is_volume_file(files[0]):
        return arranged(read_dicom_volume(files, chosen=len(paths) > 1), units)
    frames: list[Echo] = []
    for file in files:
        with located(file.name * (len(files) > 1 and file in paths)):
            frames.append(arranged(_read_volume(file), units))
            if len(files) == 1:
                return frames[0]
            _check_same_grid(frames[-1], frames[0], len(files))
    notes = [note for frame in frames for note in frame.notes]
    notes += ["The files were put in the order of their numbers."] * (len(paths) > 1 and files != paths)
    parts = tuple(part for frame in frames for part in frame.files)
    return Echo(np.concatenate([one.images for one in frames]), frames[0].affine, parts, tuple(dict.fromkeys(notes)))


def _read_volume(file: Path) -> Stored:
    name = file.name.lower()
    read = read_nrrd if name.endswith(NRRD) else read_metaimage if name.endswith(METAIMAGE) else read_nifti_volume
    return read(file)


def _check_same_grid(frame: Echo, first: Echo, count: int) -> None:
    if len(frame.images) > 1:
        raise TwinError("it is 4D. Give it alone, or give a 3D file for each frame.")
    check_shape(count, frame.images.shape[1:], frame.images.itemsize)
    if frame.images.shape != first.images.shape or not np.allclose(frame.affine, first.affine, 0.002, 0.002):
        raise TwinError("its grid is not the first file's, so they are two acquisitions. Give the frames of one echo.")
