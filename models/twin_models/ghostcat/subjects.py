"""What the networks learn from: a subject's labelled frames."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from twin_models.ghostcat.scans import Volumes, affine_of, transformed
from twin_models.template.rows import Array


@dataclass(frozen=True)
class Subject:
    """Kept as bytes on the host, so that hundreds fit in memory."""

    fine: Volumes
    coarse: Volumes
    meshes: Array  # (frame, 2, vertex, 3) mm
    labels: NDArray[np.uint8]  # (frame, x, y, z), only the box round the ventricle
    to_labels: Array  # (4, 4) from mm to that box's voxels

    @classmethod
    def of(cls, images: NDArray, affine: Array, meshes: Array, labels: NDArray[np.uint8]) -> "Subject":
        """Every frame given must be labelled: 1 cavity, 2 myocardium."""
        fine = Volumes.of(images, affine, torch.device("cpu"))
        small = [
            Volumes(one.voxels.round().byte(), one.affine) for one in (fine, fine.coarse(list(range(len(images)))))
        ]
        (box,) = ndimage.find_objects(labels.any(axis=0).view(np.uint8))
        to_box = affine_of(np.eye(3), -np.array([part.start for part in box]))
        return cls(small[0], small[1], meshes, labels[:, *box].copy(), to_box @ np.linalg.inv(affine))

    def labels_at(self, frame: int, points: Array) -> NDArray[np.uint8]:
        voxels = transformed(points, self.to_labels).T
        return ndimage.map_coordinates(self.labels[frame], voxels, order=0, mode="grid-constant")
