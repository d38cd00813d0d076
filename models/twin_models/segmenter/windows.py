"""Square windows at the network's resolution, cut from images on any grid, and the way back."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from twin_models.segmenter.network import PIXEL, WINDOW

_MAX_GAIN = 1.15  # between neighbouring slices; a scanner may scale each series on its own


@dataclass(frozen=True)
class Window:
    centre: NDArray[np.float64]  # (2,) mm down and across from the image's middle
    size: int = WINDOW  # pixels

    def places(self) -> NDArray[np.float64]:
        """(2, size) mm of its rows and of its columns."""
        return self.centre[:, None] + _centres(self.size, PIXEL)


class Images:
    """A (phase, slice, row, column) series, with the same intensities whatever offset and scale it is stored with."""

    def __init__(self, images: NDArray, spacing: tuple[float, float], device: torch.device) -> None:
        self.images, self.spacing, self.device = images, spacing, device
        self.extent = np.multiply(images.shape[2:], spacing)  # mm
        sample = np.nan_to_num(images[:: -(-len(images) // 3), :, ::2, ::2].astype(np.float32), posinf=0, neginf=0)
        # A few wild pixels must not set the contrast.
        self.floor, ceiling = np.percentile(sample, [0.05, 99.9], axis=(0, 2, 3))[..., None, None].astype(np.float32)
        self.range = np.maximum(ceiling - self.floor, 1e-30)

    def cut(self, phase: int, window: Window) -> Tensor:
        """(slice, 3, size, size): each slice between its neighbours. One that is blank or absent repeats the slice."""
        pixels = np.nan_to_num(self.images[phase].astype(np.float32) - self.floor, posinf=0, neginf=0)
        pixels = pixels.clip(0, 1.5 * self.range) / self.range.max()
        slices = torch.from_numpy(pixels).to(self.device)[None]
        if min(self.spacing) < 0.7 * PIXEL:  # fine pixels would alias
            size = np.minimum(pixels.shape[1:], np.ceil(self.extent / (0.7 * PIXEL))).astype(int).tolist()
            slices = functional.interpolate(slices, size, mode="bilinear", antialias=True)
        slices = _sampled(slices, *(window.places() / (self.extent[:, None] / 2)))[0]
        level = slices.mean((1, 2), keepdim=True) + 1e-9
        sides = []
        for step in (-1, 1):
            other = (torch.arange(len(slices), device=self.device) + step).clamp(0, len(slices) - 1)
            gain = level[other] / level
            matched = slices[other] * gain.clamp(1 / _MAX_GAIN, _MAX_GAIN) / gain
            sides.append(torch.where(slices[other].std((1, 2), keepdim=True) > 1e-6, matched, slices))
        return torch.stack([sides[0], slices, sides[1]], dim=1)

    def labels(self, probabilities: Tensor, window: Window) -> NDArray[np.uint8]:
        """(slice, row, column) on the images' own grid, from a window's (slice, class, size, size)."""
        rows, columns = (
            (_centres(count, step) - centre) / (window.size * PIXEL / 2)
            for count, step, centre in zip(self.images.shape[2:], self.spacing, window.centre, strict=True)
        )
        down, across = np.abs(rows) < 1, np.abs(columns) < 1
        labels = np.zeros(self.images.shape[1:], np.uint8)
        found = _sampled(probabilities, rows[down], columns[across]).max(dim=1).indices
        labels[:, down[:, None] & across] = found.flatten(1).cpu().numpy()
        return labels

    def tiles(self) -> list[Window]:
        """Overlapping windows, such that any heart lies well inside one."""
        reach = np.maximum(self.extent - WINDOW * PIXEL, 0) / 2
        counts = np.ceil(2 * reach / (0.45 * WINDOW * PIXEL)).astype(int) + 1
        rows, columns = (np.linspace(-far, far, count) for far, count in zip(reach, counts, strict=True))
        return [Window(np.array([row, column])) for row in rows for column in columns]


def _centres(count: int, step: float) -> NDArray[np.float64]:
    return (np.arange(count) - (count - 1) / 2) * step


def _sampled(layers: Tensor, rows: NDArray, columns: NDArray) -> Tensor:
    """(image, layer, row, column) values at coordinates that run from -1 to 1 over each image."""
    grid = layers.new_tensor(np.stack(np.meshgrid(columns, rows), axis=-1))
    return functional.grid_sample(layers, grid.expand(len(layers), -1, -1, -1), align_corners=False)
