"""The three networks as one, which is what a weights file holds."""

import torch
from torch import nn

from twin_models.ghostcat.pose import PoseNetwork
from twin_models.ghostcat.stage_one import Design, StageOne
from twin_models.ghostcat.stage_two import StageTwo


class GhostCat(nn.Module):
    def __init__(self, design: Design | None = None) -> None:
        """The first weights are always the same."""
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.pose, self.stage_one, self.stage_two = PoseNetwork(), StageOne(design or Design()), StageTwo()

    @property
    def device(self) -> torch.device:
        return self.stage_one.template.device
