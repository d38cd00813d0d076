"""From a 3D echo to LV meshes through one cycle. PyTorch is imported only once there are images to work on."""

from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from twin.imaging.echo.cuts import cut_views
from twin.imaging.echo.cycle import first_cycle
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
_OPEN_ENDS = 2.0  # times the largest change of volume between frames, from the last frame to the first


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


def reconstruct(echo: Echo, weights: Path, side: int, device: str, progress: Progress) -> Reconstructed:
    """A clip of several beats gives its first."""
    given, frames = len(echo.images), first_cycle(echo)
    echo = replace(echo, images=echo.images[:frames])
    progress("Loading PyTorch", 0, 0)
    from twin_models.ghostcat.inference import Reconstructor

    with refusals(weights.name):
        network = Reconstructor(weights, device)
    with refusals(""):
        found = network.reconstruct(echo.images, echo.affine, side=side, progress=progress)
    meshes = np.asarray(found.meshes, float)
    volumes = cavity_volume(meshes)
    progress("Cutting the standard views", 0, 0)
    contours, images = cut_views(echo, meshes, int(volumes.argmax()))
    notes = [NO_REAL_SCAN] * (network.credits["sha256"] == file_hash(SHIPPED_WEIGHTS))
    contours = replace(contours, notes=(*notes, *_timing_notes(volumes, given), *echo.notes))
    return Reconstructed(LvMeshes(meshes, np.asarray(found.agreement, float)), contours, images, network.credits)


def _timing_notes(volumes: Floats, given: int) -> list[str]:
    if given == 1:
        return ["The echo has one frame, which was taken as end diastole. It gives no ejection fraction or strain."]
    if len(volumes) < given:
        return [
            f"The clip goes on into another beat. Its first cycle was used: frames 0-{len(volumes) - 1} of {given}."
        ]
    if given > 2 and abs(volumes[-1] - volumes[0]) > _OPEN_ENDS * np.abs(np.diff(volumes)).max():
        return ["The clip seems to hold only part of a beat. EDV and ESV are the largest and smallest volumes in it."]
    return []
