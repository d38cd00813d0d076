"""Scar predicted from the wall's shape and motion. PyTorch is imported only once there is a heart to predict for."""

import json
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from twin.anatomy.motion import MovingHeart
from twin.anatomy.motion.atlas import atlas
from twin.cache import cached
from twin.errors import TwinError, located
from twin.imaging.segmenters import check_device, refusals
from twin.io.hashes import file_hash
from twin.scar.endocardium import end_systole_of, endocardium, wall_of
from twin.scar.maps import ScarMap
from twin_solvers.arrays import Floats

if TYPE_CHECKING:
    from twin_models.geomo.ensemble import Ensemble
    from twin_models.geomo.graph import Mesh

SHIPPED_WEIGHTS = Path(str(files("twin_models") / "geomo" / "geomo.safetensors"))


class ScarPredictor:
    def __init__(self, weights: Path | None = None, device: str = "auto") -> None:
        check_device(device)
        self.weights, self.device = Path(weights or SHIPPED_WEIGHTS), device

    def predict(self, points: Floats, threshold: float | None = None) -> ScarMap:
        """On `atlas().lv`, from the template's (frame, vertex, 3) positions in any pose, with end diastole first.

        Two frames are end diastole and end systole, and more are one cycle. A vertex is scarred from a probability of
        `threshold`: by default, the one that did best on the weights' validation patients.
        """
        if threshold is not None and not 0 < threshold < 1:
            raise TwinError(f"the threshold is {threshold}. Give a probability between 0 and 1.")
        end_systole = end_systole_of(points)  # refuses before PyTorch is loaded
        ensemble, mesh, _ = self._loaded
        probability, depth = ensemble.predict(wall_of(points, end_systole, int(ensemble.frames)), mesh)
        scarred = probability >= (self.threshold if threshold is None else threshold)
        note = "The scar is predicted from wall motion, not imaged, by the weights '{name}', trained on {trained on}."
        return ScarMap(
            points[0, atlas().lv].astype(float),
            scarred,
            depth * scarred,
            probability,
            weights=json.dumps({"scar": self.credits}),
            notes=(note.format_map(self.credits),),
        )

    @property
    def threshold(self) -> float:
        return round(float(self._loaded[0].threshold), 4)

    @property
    def credits(self) -> dict[str, str]:
        """Which weights these are, and what they were trained on."""
        from twin_models.weights import credits_of

        return credits_of(self._loaded[2])

    @cached_property
    def _loaded(self) -> tuple["Ensemble", "Mesh", dict[str, str]]:
        from twin_models.devices import choose_device
        from twin_models.geomo.ensemble import Ensemble
        from twin_models.geomo.graph import Mesh

        with refusals(None):
            device = choose_device(self.device)
        with refusals(self.weights.name):
            ensemble, provenance = Ensemble.load(self.weights)
        return ensemble.to(device), Mesh(endocardium(), device), provenance


def predict_scar(
    heart: MovingHeart, weights: Path | None = None, threshold: float | None = None, device: str = "auto"
) -> ScarMap:
    """Cached by the heart's points and the weights' content."""
    predictor, points = ScarPredictor(weights, device), np.roll(heart.points, -heart.end_diastole, axis=0)
    with located(predictor.weights.name):
        digest = file_hash(predictor.weights)
    return cached(ScarMap, ("predicted", points, digest, threshold), lambda: predictor.predict(points, threshold))
