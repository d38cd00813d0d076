"""The networks of all folds, with their calibration: what a weights file holds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from twin_models.geomo.arrays import CYCLE_FRAMES, Wall
from twin_models.geomo.batches import stacked
from twin_models.geomo.calibration import UNCALIBRATED, calibrated
from twin_models.geomo.features import describe
from twin_models.geomo.graph import Mesh
from twin_models.geomo.network import GeoMoNet, ScarNetwork
from twin_models.weights import load_weights

SHIPPED_WEIGHTS = Path(__file__).with_name("geomo.safetensors")
MAX_FOLDS = 50
FRAME_LIMITS = (4, 60)


class Ensemble(nn.Module):
    curve: Tensor
    threshold: Tensor  # a probability
    frames: Tensor  # to which a cycle is resampled

    def __init__(self, members: Sequence[ScarNetwork], frames: int = CYCLE_FRAMES) -> None:
        super().__init__()
        self.members, self.thickness = nn.ModuleList(members), members[0].thickness
        self.register_buffer("curve", torch.tensor(UNCALIBRATED))
        self.register_buffer("threshold", torch.tensor(0.5))
        self.register_buffer("frames", torch.tensor(frames))

    @classmethod
    def load(cls, path: Path = SHIPPED_WEIGHTS) -> tuple["Ensemble", dict[str, str]]:
        """With its provenance. A wrong file is a ValueError."""
        names = []
        with suppress(SafetensorError, OSError), safe_open(path, "pt") as file:  # `load_weights` words the refusal
            names = file.keys()
        folds = min(max(sum(name.endswith(".fusion") for name in names), 1), MAX_FOLDS)
        thickness = "members.0.motion.layers.3.bias" in names
        with torch.random.fork_rng(devices=[]):
            ensemble = cls([GeoMoNet(thickness) for _ in range(folds)])
        provenance = load_weights(ensemble, path)
        if not FRAME_LIMITS[0] <= ensemble.frames <= FRAME_LIMITS[1]:
            raise ValueError(f"it asks for {int(ensemble.frames)} frames. Give weights that `twin train` wrote")
        return ensemble.eval(), provenance

    @torch.no_grad()
    def predict(self, wall: Wall, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
        """Each node's probability of scar, and its transmurality if it is scarred."""
        points, thickness = stacked([wall], mesh)
        features = describe(points, thickness if self.thickness else None, mesh)
        logits, depth = torch.stack([torch.cat(member(features, mesh)[:2]) for member in self.members]).mean(dim=0)
        probability, depth = torch.stack([calibrated(logits, self.curve), depth]).cpu().double().numpy()
        return probability, depth
