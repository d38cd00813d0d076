"""From a 3D echo clip to its moving LV mesh: the pose, Stage I in every frame, Stage II, and the checks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from twin_models.devices import choose_device
from twin_models.ghostcat.crossings import LEAST_WALL, crosses, held_apart
from twin_models.ghostcat.measures import CAVITY, MYOCARDIUM, overlaps, voxelise
from twin_models.ghostcat.network import GhostCat
from twin_models.ghostcat.pose import find_pose
from twin_models.ghostcat.scans import FINE, Volumes, pose_of, transformed
from twin_models.ghostcat.stage_one import CROP, TEMPORAL_LAYER, StageOne
from twin_models.ghostcat.stage_two import LEAST_FRAMES, pooled
from twin_models.ghostcat.template import SIDE, resample
from twin_models.template.rows import Array
from twin_models.weights import credits_of, load_weights

SHIPPED_WEIGHTS = Path(__file__).with_name("ghostcat.safetensors")
FIELD_OF_VIEW = (40.0, 400.0)  # mm
MAX_FRAMES, MAX_SIDE = 500, 112
MAX_VOXELS = 300e6  # in the whole clip, once averaged down

LEAST_CERTAINTY = 0.45
LEAST_AGREEMENT = 0.8

_SCOUTED = 3  # frames that set the pose
_BEYOND_DOUBT = 2.2  # as a logit: nine to one

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Reconstruction:
    meshes: Array  # (frame, 2, vertex, 3) mm
    agreement: Array  # (frame,) Dice between the mesh and the segmentation, the mean of cavity and myocardium
    certainty: Array  # (frame,) how much of a usual ventricle the segmentation is sure of
    stage_one: Array  # the meshes before Stage II
    labels: NDArray[np.uint8]  # (frame, x, y, z) the segmentation, on a grid of its own: 1 cavity, 2 myocardium
    label_affine: Array  # (4, 4) from that grid's voxels to mm


class Reconstructor:
    def __init__(self, weights: Path | None = None, device: str = "auto") -> None:
        """The shipped weights, or others from `twin train`. A wrong file or device is a ValueError."""
        network = GhostCat()
        self.provenance = load_weights(network, Path(weights or SHIPPED_WEIGHTS))
        self.network = network.to(choose_device(device)).eval()

    @property
    def credits(self) -> dict[str, str]:
        """Which weights these are, and what they were trained on."""
        return credits_of(self.provenance)

    def reconstruct(
        self, images: NDArray, affine: Array, *, side: int = SIDE, progress: Progress | None = None
    ) -> Reconstruction:
        """The LV in (frame, x, y, z) images of any scale; `affine` takes their voxels to right-handed mm.

        The frames are in their order in time. Each surface gets `side**2 + 1` vertices. Where there is no ventricle,
        or the mesh cannot be trusted, the ValueError says so in words for users.
        """
        _check_input(images, affine, side)
        found = estimate(self.network, images, affine, side, progress)
        check(found)
        return found


@torch.inference_mode()
def estimate(
    network: GhostCat, images: NDArray, affine: Array, side: int = SIDE, progress: Progress | None = None
) -> Reconstruction:
    """The networks' answer, unchecked."""
    report = progress or (lambda *_: None)
    report("Finding the ventricle", 0, 0)
    volumes = Volumes.of(images, affine, network.device)
    pose = locate(network, volumes)
    report("Reconstructing the ventricle", 0, 0)
    logits, first, tokens = run_stage_one(network.stage_one, volumes.crops(pose[None], CROP)[:, 0])
    second = network.stage_two(tokens, first) if network.stage_two.trained and len(first) >= LEAST_FRAMES else first
    both = held_apart(torch.stack([first, second]), LEAST_WALL / np.linalg.norm(pose[:3, 0])).double().cpu().numpy()
    labels = labels_of(logits).cpu().numpy()
    agreement = [
        overlaps(voxelise(mesh, CROP.shape, CROP.affine), seen).mean()
        for mesh, seen in zip(both[1], labels, strict=True)
    ]
    before, after = resample(transformed(both, pose), side)
    return Reconstruction(after, np.array(agreement), _certainty(logits), before, labels, pose @ CROP.affine)


def locate(network: GhostCat, volumes: Volumes) -> Array:
    """One (4, 4) pose for the whole clip: the pose network's, then twice that of Stage I's own meshes."""
    frames = np.unique(np.arange(_SCOUTED) * len(volumes.voxels) // _SCOUTED).tolist()
    pose, scouted = find_pose(network.pose, volumes.coarse(frames)), Volumes(volumes.voxels[frames], volumes.affine)
    for _ in range(2):
        meshes = network.stage_one(scouted.crops(pose[None], CROP)[:, 0]).meshes[-1]
        pose = pose @ pose_of(meshes.mean(0).cpu().numpy())
    return pose


def run_stage_one(network: StageOne, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each crop's logits, mesh and token for Stage II."""
    parts = [network(part) for part in crops.split(32 if crops.is_cuda else 2)]  # small batches stay in a CPU's cache
    return (
        torch.cat([part.logits for part in parts]),
        torch.cat([part.meshes[-1] for part in parts]),
        torch.cat([pooled(part.features[TEMPORAL_LAYER]) for part in parts]),
    )


def labels_of(logits: Tensor) -> Tensor:
    """(crop, x, y, z) bytes on the crop's grid."""
    inner, outer = (functional.interpolate(logits, CROP.shape, mode="trilinear") > 0).unbind(1)
    return (outer.byte() * MYOCARDIUM).masked_fill(inner, CAVITY)


def check(found: Reconstruction) -> None:
    """Refuse what would pass the template, or a guess, for the patient."""
    if not np.median(found.certainty) >= LEAST_CERTAINTY:
        raise ValueError(
            "no left ventricle was found in the volume. Give a Cartesian B-mode volume that holds the whole "
            "ventricle, with its voxel size in mm"
        )
    remedy = "The image may be too poor, or the ventricle partly outside it; give a clearer clip"
    doubtful = ~((found.agreement >= LEAST_AGREEMENT) & (found.certainty >= LEAST_CERTAINTY / 2))
    if doubtful.any():
        raise ValueError(
            f"the mesh disagrees with the network's own segmentation in {_named(doubtful)} (Dice down to "
            f"{found.agreement.min():.2f}, where {LEAST_AGREEMENT:g} is needed). {remedy}"
        )
    if (tangled := np.array([crosses(mesh) for mesh in found.meshes])).any():
        raise ValueError(f"the mesh passes through itself in {_named(tangled)}. {remedy}")


def _certainty(logits: Tensor) -> Array:
    """The share of what might be ventricle that surely is; 0 where next to nothing might be."""
    inside = logits[:, 1].flatten(1)
    least = inside.shape[1] / 20
    return ((inside > _BEYOND_DOUBT).sum(1) / (inside > -_BEYOND_DOUBT).sum(1).clamp(min=least)).cpu().numpy()


def _named(frames: NDArray[np.bool_]) -> str:
    numbers = np.flatnonzero(frames)
    if len(numbers) == 1:
        return f"frame {numbers[0]}"
    return f"{len(numbers)} of {len(frames)} frames, from frame {numbers[0]}"


def _check_input(images: NDArray, affine: Array, side: int) -> None:
    if images.ndim != 4 or not images.size or min(images.shape[1:]) < 8:
        raise ValueError(f"the images have shape {images.shape}; give 3D volumes, as (frame, x, y, z)")
    if len(images) > MAX_FRAMES:
        raise ValueError(f"the clip has {len(images)} frames, and the limit is {MAX_FRAMES}; export one beat")
    if not 8 <= side <= MAX_SIDE:
        raise ValueError(f"a surface of {side} rings was asked for; choose from 8 to {MAX_SIDE}")
    if np.shape(affine) != (4, 4) or not np.isfinite(affine).all() or np.linalg.cond(affine[:3, :3]) > 100:
        raise ValueError("the volume's position in space is missing or flat; export it again with its voxel size")
    extent = images.shape[1:] * np.linalg.norm(affine[:3, :3], axis=0)
    if extent.min() < FIELD_OF_VIEW[0] or extent.max() > FIELD_OF_VIEW[1]:
        size = " × ".join(f"{length:.4g}" for length in extent)
        raise ValueError(
            f"the volume measures {size} mm, and each side must be from {FIELD_OF_VIEW[0]:g} to "
            f"{FIELD_OF_VIEW[1]:g}; correct its voxel size"
        )
    if len(images) * np.minimum(images.shape[1:], extent / FINE).prod() > MAX_VOXELS:
        raise ValueError(f"{len(images)} frames of this size are too many to hold; export one beat")
