"""How well a segmenter's labels match an expert's."""

from collections.abc import Sequence

import numpy as np

from twin.imaging.masks import dice
from twin.progress import Progress, counted, silent
from twin_models.segmenter import Segmenter
from twin_models.segmenter.network import LV, MYOCARDIUM, RV
from twin_models.segmenter.stacks import LabelledStack
from twin_solvers.arrays import Floats

PARTS = {"LV": LV, "myocardium": MYOCARDIUM, "RV": RV}


def score_segmenter(segmenter: Segmenter, stacks: Sequence[LabelledStack], progress: Progress = silent) -> Floats:
    """(stack, part) Dice of whole stacks on their own grids, from the full field of view, in the order of PARTS."""
    scores = []
    for stack in counted(stacks, "Scoring the segmenter", len(stacks), progress):
        found = segmenter.segment(stack.images[None], stack.spacing)[0][0]
        scores.append([dice(found == label, stack.labels == label) for label in PARTS.values()])
    return np.reshape(scores, (-1, len(PARTS)))
