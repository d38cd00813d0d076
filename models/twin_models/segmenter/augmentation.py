"""Random windows of labelled stacks, disturbed as other scanners, protocols and patients would disturb them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from twin_models.segmenter.network import CLASSES, LV, MYOCARDIUM, PIXEL, RV, WINDOW, standardised
from twin_models.segmenter.stacks import LabelledStack

_ASTRAY = 0.15  # the share of windows placed anywhere, as they are while the heart is being sought


class Source:
    """A stack made ready for drawing windows from."""

    def __init__(self, stack: LabelledStack, device: torch.device) -> None:
        images = stack.images - stack.images.min()
        self.images = torch.tensor(images / max(np.percentile(images, 99.5), 1e-12), dtype=torch.float32, device=device)
        self.labels = torch.tensor(stack.labels, device=device)
        self.size = np.multiply(stack.labels.shape[1:], stack.spacing)[::-1]  # mm, (across, down) as in a sampling grid
        self.centre = stack.heart_centre[::-1]
        areas = np.stack([np.count_nonzero(stack.labels == label, axis=(1, 2)) for label in (RV, MYOCARDIUM, LV)])
        self.cavities = max(areas[[0, 2]].sum(axis=0).mean() * np.prod(stack.spacing), 300)  # mm² in a mean slice
        # Most of the error is in slices where a label starts or ends, and above all where a large one does: the base.
        ends = _either_side(np.diff(areas > 0).max(axis=0), 1)
        jumps = _either_side((np.abs(np.diff(areas)) / (1 + areas.max(axis=1, keepdims=True))).max(axis=0), 0)
        jumps[[0, -1]] = np.maximum(jumps, areas.sum(axis=0) / (1 + areas.sum(axis=0).max()))[[0, -1]]
        self.odds, self.focused_odds = (odds / odds.sum() for odds in (1.0 + ends, 1 + 4 * jumps**2))


def _either_side(between: NDArray, beyond: float) -> NDArray:
    """For each slice, the greater of the values between it and its two neighbours."""
    return np.maximum(np.r_[beyond, between], np.r_[between, beyond])


def draw_batch(sources: Sequence[Source], random: np.random.Generator, focused: bool = False) -> tuple[Tensor, Tensor]:
    """One window of each source: the network's input, and (window, class, row, column) shares of each pixel."""
    device = sources[0].images.device
    bends = _smooth_field(random, (len(sources), 2, 6, 6), device) * _uniform(random, 0, 3.5, len(sources), device)
    line = (torch.arange(WINDOW, device=device) - (WINDOW - 1) / 2) * PIXEL
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1) + bends.permute(0, 2, 3, 1)
    windows = torch.cat([_window(*pair, random, focused) for pair in zip(sources, places, strict=True)])
    images, heart = windows[:, :3], windows[:, 3:]
    shares = torch.cat([1 - heart.sum(1, keepdim=True), heart], dim=1)
    return standardised(_degraded(_recontrasted(images, random), random)), shares


def _window(source: Source, places: Tensor, random: np.random.Generator, focused: bool) -> Tensor:
    """(1, 3 slices + 3 labels, row, column), sampled at (row, column, 2) mm under a random pose."""
    index = int(random.choice(len(source.odds), p=source.focused_odds if focused else source.odds))
    before, after = _neighbours(source.images, index, random)
    heart = source.labels[index] == torch.arange(1, CLASSES, device=places.device)[:, None, None]
    layers = torch.cat([torch.stack([before, source.images[index], after]), heart])

    angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(random.uniform(-0.25, 0.25) + random.normal(0, 0.05, 2)) * [random.choice([-1, 1]), 1]
    astray = random.random() < _ASTRAY
    centre = random.uniform(-0.42, 0.42, 2) * source.size if astray else source.centre + random.normal(0, 10, 2)
    pose = places.new_tensor(np.vstack([stretch[:, None] * turn, centre]) / (source.size / 2))
    return functional.grid_sample(layers[None], (places @ pose[:2] + pose[2])[None], align_corners=False)


def _neighbours(images: Tensor, index: int, random: np.random.Generator) -> list[Tensor]:
    """The slices on either side, in either order, some farther off or out of line. A missing one repeats the slice."""
    stride = int(random.choice([0, 1, 2], p=[0.1, 0.7, 0.2]) * random.choice([-1, 1]))
    sides = []
    for other in (index - stride, index + stride):
        if other == index or not 0 <= other < len(images) or random.random() < 0.05:
            sides.append(images[index])
        else:
            shift = random.normal(0, 3 if random.random() < 0.3 else 0, 2).round().astype(int).tolist()
            sides.append(images[other].roll(shift, (0, 1)) * random.uniform(0.9, 1.1))
    return sides


def _recontrasted(images: Tensor, random: np.random.Generator) -> Tensor:
    """Another coil's shading, another display curve, and sometimes clipped highlights."""
    count, device = len(images), images.device
    shading = _smooth_field(random, (count, 1, 4, 4), device) * _uniform(random, 0, 0.3, count, device)
    gamma = _uniform(random, -0.5, 0.45, count, device).exp()
    images = ((images + 1e-3).log() * gamma + shading).exp()
    ceiling = images.mean((1, 2, 3), keepdim=True) * _uniform(random, 0.5, 3, count, device).exp()
    images = torch.minimum(images, ceiling)
    return images / images.mean((1, 2, 3), keepdim=True)


def _degraded(images: Tensor, random: np.random.Generator) -> Tensor:
    """Noise, then a coarser acquisition or a sharpening filter."""
    generator = torch.Generator(images.device).manual_seed(int(random.integers(2**62)))
    results = []
    for image in images.split(1):
        if random.random() < 0.4:
            noise = torch.randn(image.shape[2:], generator=generator, device=image.device) * random.uniform(0, 0.2)
            # A repeated slice must stay a repeat.
            others = [(side - image[0, 1]).abs().max() > 0 for side in image[0]]
            image = image + torch.stack([noise.rot90(k + 1) if other else noise for k, other in enumerate(others)])
        if random.random() < 0.4:
            size = (WINDOW * random.uniform(0.45, 0.95, 2)).astype(int).tolist()
            coarse = functional.interpolate(image, size, mode="bilinear")
            blurred = functional.interpolate(coarse, WINDOW, mode="bilinear")
            image = blurred if random.random() < 0.65 else image.lerp(blurred, -random.uniform(0.3, 1.2))
        results.append(image)
    return torch.cat(results)


def _uniform(random: np.random.Generator, low: float, high: float, count: int, device: torch.device) -> Tensor:
    return torch.tensor(random.uniform(low, high, (count, 1, 1, 1)), dtype=torch.float32, device=device)


def _smooth_field(random: np.random.Generator, knots: tuple[int, int, int, int], device: torch.device) -> Tensor:
    """Normal values at a few knots, interpolated over the window."""
    values = torch.tensor(random.normal(size=knots), dtype=torch.float32, device=device)
    coarse = functional.interpolate(values, WINDOW // 4, mode="bicubic", align_corners=True)
    return functional.interpolate(coarse, WINDOW, mode="bilinear", align_corners=True)
