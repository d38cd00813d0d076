"""From a 3D echo to LV meshes through one cycle. PyTorch is imported only once there are images to work on."""

from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from twin.imaging.echo.checks import check_coverage, check_grey_levels, check_mass, check_size, check_voxel_sizes
from twin.imaging.echo.cuts import cut_views
from twin.imaging.echo.cycle import check_timing, first_cycle
from twin.imaging.echo.sector import padded_with_black, sector_of
from twin.imaging.segmenters import refusals
from twin.io.contours import Contours
from twin.io.echo import Echo
from twin.io.hashes import file_hash
from twin.io.slices import Slice
from twin.progress import Progress
from twin_models.ghostcat.measures import cavity_volume
from twin_solvers.arrays import Floats

SHIPPED_WEIGHTS = Path(str(files("twin_models") / "ghostcat" / "ghostcat.safetensors"))
NO_REAL_SCAN = (
    "The echo network's shipped weights learned from simulated echo alone and have not seen a real scan. Check the "
    "meshes against the images before you rely on a number."
)


@dataclass(frozen=True)
class LvMeshes:
    points: Floats  # (frame, 2, vertex, 3) mm, as `twin_models.ghostcat.template` lays them out
    agreement: Floats  # (frame,) with the network's own segmentation


@dataclass(frozen=True)
class Reconstructed:
    meshes: LvMeshes
    contours: Contours  # the meshes' outlines in the standard views
    images: tuple[Slice, ...]
    credits: dict[str, str]


def reconstruct(
    echo: Echo, weights: Path, side: int, device: str, progress: Progress, *, vouched: bool = False
) -> Reconstructed:
    """A clip of several beats gives its first. `vouched` is whether the user says that the voxel sizes are right."""
    check_grey_levels(echo)
    if not vouched:
        check_voxel_sizes(echo)
    given, sector = len(echo.images), sector_of(echo.images)
    echo = replace(echo, images=padded_with_black(echo.images[: first_cycle(echo)], sector))
    progress("Loading PyTorch", 0, 0)
    from twin_models.ghostcat.inference import Reconstructor

    with refusals(weights.name):
        network = Reconstructor(weights, device)
    with refusals(""):
        found = network.reconstruct(echo.images, echo.affine, side=side, progress=progress)
    meshes = np.asarray(found.meshes, float)
    volumes = cavity_volume(meshes)
    full = int(volumes.argmax())
    notes = [NO_REAL_SCAN] * (network.credits["sha256"] == file_hash(SHIPPED_WEIGHTS))
    notes += check_coverage(meshes[full], sector, echo.affine)
    check_size(meshes[full], vouched=vouched)
    check_mass(meshes)
    notes += check_timing(volumes, given)
    progress("Cutting the standard views", 0, 0)
    contours, images = cut_views(echo, meshes, full)
    contours = replace(contours, notes=(*notes, *echo.notes))
    return Reconstructed(LvMeshes(meshes, np.asarray(found.agreement, float)), contours, images, network.credits)
