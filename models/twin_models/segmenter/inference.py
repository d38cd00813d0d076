"""Finds the heart in a few images, then labels a window around it in all of them."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn

from twin_models.devices import choose_device, mixed_precision
from twin_models.segmenter.network import LV, MYOCARDIUM, PIXEL, RV, WINDOW, build_network, standardised
from twin_models.segmenter.windows import Images, Window
from twin_models.weights import load_weights

SHIPPED_WEIGHTS = Path(__file__).with_name("segmenter.safetensors")
MAX_FIELD_OF_VIEW = 1000.0  # mm

# The network's answers are averaged over mirrorings of (image, slice, row, column), some of them also transposed.
_MIRRORINGS = (((), False), ((1, 2, 3), False), ((1, 2), True), ((3,), True))
_SCOUTED_SLICES = 5
_MARGIN = 10  # pixels between the heart and the edge of its window
_MAX_WINDOW = 160
_LEAST_WALL, _LEAST_CAVITY = 300.0, 100.0  # mm² that must be beyond doubt in some slice, for there to be a heart
_BEYOND_DOUBT = 0.8
_BENEFIT = 20  # pixels taken as certain, which makes the confidence of an empty slice 1


class Segmenter:
    def __init__(self, network: nn.Module, provenance: dict[str, str]) -> None:
        self.network, self.provenance = network.eval(), provenance
        self.device = next(network.parameters()).device

    @classmethod
    def load(cls, path: Path | None = None, device: str = "auto") -> "Segmenter":
        """The shipped weights, or others from `twin train`. A wrong file or device is a ValueError."""
        network = build_network()
        provenance = load_weights(network, Path(path or SHIPPED_WEIGHTS))
        return cls(network.to(choose_device(device)), provenance)

    @torch.inference_mode()
    def segment(
        self, images: NDArray, spacing: tuple[float, float], *, long_axis: bool = False
    ) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Label (phase, slice, row, column) images, whose rows and columns are `spacing` mm apart.

        Short-axis slices come in their order, from either end; each long-axis slice is a view of its own. Returns the
        labels (1 RV, 2 myocardium, 3 LV) and each (phase, slice)'s confidence, from 0 to 1. With no heart, both are 0.
        """
        _check(images, spacing)
        if long_axis and images.shape[1] > 1:
            views = [self.segment(images[:, [index]], spacing, long_axis=True) for index in range(images.shape[1])]
            return np.hstack([view[0] for view in views]), np.hstack([view[1] for view in views])
        series = Images(images, spacing, self.device)
        labels, confidence = np.zeros(images.shape, np.uint8), np.zeros(images.shape[:2], np.float32)
        if window := self._find_heart(series, long_axis):
            for phase in range(len(images)):
                probabilities = self._predict(series.cut(phase, window), len(_MIRRORINGS))
                confidence[phase] = _confidence(probabilities)
                labels[phase] = series.labels(_without_strays(probabilities), window)
        return labels, confidence

    def _predict(self, windows: Tensor, mirrorings: int = 1) -> Tensor:
        """(image, class, row, column) probabilities of (image, 3, row, column) windows."""
        windows, answers = standardised(windows), []
        for axes, transposed in _MIRRORINGS[:mirrorings]:
            seen = windows.flip(axes).mT if transposed else windows.flip(axes)
            with mixed_precision(self.device):
                logits = torch.cat([self.network(part) for part in seen.split(16)])
            logits = (logits.mT if transposed else logits).flip([axis for axis in axes if axis > 1])
            answers.append(logits.float().contiguous().softmax(1))
        return torch.stack(answers).mean(0)

    def _find_heart(self, series: Images, long_axis: bool) -> Window | None:
        phases, slices = series.images.shape[:2]
        some_phases = np.unique(np.arange(3) * phases // 3).tolist()
        some_slices = np.unique(np.linspace(0, slices - 1, _SCOUTED_SLICES + 2)[1:-1].round()).astype(int).tolist()
        tiles = series.tiles()
        for phase in some_phases:  # a second phase is needed only if the first is spoiled
            scouted = [self._predict(series.cut(phase, tile)[some_slices]) for tile in tiles]
            best = int(np.argmax([float(_evidence(found).sum()) for found in scouted]))
            window = _around(scouted[best], tiles[best])
            for _ in range(2):  # the first window may have cut the heart
                stacks = [self._predict(series.cut(phase, window)) for phase in some_phases]
                found = torch.cat([_without_strays(stack) for stack in stacks])
                window = _around(found, window)
            if _is_heart(found, long_axis):
                return window
        return None


def _check(images: NDArray, spacing: tuple[float, float]) -> None:
    if images.ndim != 4 or not images.size:
        raise ValueError(f"the images have shape {images.shape}; give (phase, slice, row, column)")
    extent = np.multiply(images.shape[2:], spacing)
    if not ((extent > 0) & (extent <= MAX_FIELD_OF_VIEW)).all():
        raise ValueError(
            f"the images measure {extent[0]:.4g} × {extent[1]:.4g} mm, and the limit is {MAX_FIELD_OF_VIEW:g}; "
            "correct their pixel spacing"
        )


def _around(probabilities: Tensor, window: Window) -> Window:
    """A window centred on what was found in this one, and wide enough for it."""
    heart = np.argwhere((_without_strays(probabilities)[:, 0] < 0.5).any(dim=0).cpu().numpy())
    if not len(heart):
        return window
    low, high = heart.min(axis=0), heart.max(axis=0)
    size = np.clip(16 * np.ceil(((high - low).max() + 2 * _MARGIN) / 16), WINDOW, _MAX_WINDOW)
    return Window(window.centre + (low + high - window.size + 1) / 2 * PIXEL, int(size))


def _is_heart(probabilities: Tensor, long_axis: bool) -> bool:
    """A stomach can pass for an LV, but has no RV beside it. Nor has a two-chamber view."""
    sure = (probabilities > _BEYOND_DOUBT).sum((2, 3)) * PIXEL**2
    left = (sure[:, MYOCARDIUM] > _LEAST_WALL) & (sure[:, LV] > _LEAST_CAVITY)
    return bool((left & (long_axis or sure[:, RV] > _LEAST_CAVITY)).any())


def _evidence(probabilities: Tensor) -> Tensor:
    """(image, row, column): near 1 only where the network is sure of a part of the heart. Look-alikes leave doubt."""
    return probabilities[:, 1:].amax(dim=1) ** 8


def _without_strays(probabilities: Tensor) -> Tensor:
    """Keeps the surest piece, and those in line with it, since a spoiled slice can cut the heart in two."""
    pieces, count = ndimage.label((probabilities[:, 0] < 0.5).cpu().numpy())
    if count < 2:
        return probabilities
    heart = pieces == 1 + np.argmax(np.bincount(pieces.ravel(), _evidence(probabilities).cpu().numpy().ravel())[1:])
    in_line = np.bincount(pieces[:, heart.any(axis=0)].ravel(), minlength=count + 1) > np.bincount(pieces.ravel()) / 2
    stray = torch.from_numpy((pieces > 0) & ~in_line[pieces]).to(probabilities.device)
    return torch.where(stray[:, None], probabilities.new_tensor([1, 0, 0, 0])[:, None, None], probabilities)


def _confidence(probabilities: Tensor) -> NDArray[np.float32]:
    """The overlap to expect between each slice's labels and the truth, if the probabilities are right."""
    best, labels = probabilities.max(dim=1)
    right = (best * (labels > 0)).sum((1, 2))
    either = torch.where(labels > 0, 1, (1 - best) * (best < _BEYOND_DOUBT)).sum((1, 2))
    return ((right + _BENEFIT) / (either + _BENEFIT)).cpu().numpy()
