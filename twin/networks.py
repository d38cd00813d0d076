"""Using and training the networks on their own, outside a scenario."""

import os
from pathlib import Path

from twin.errors import TwinError, located
from twin.imaging.cine import segment_file
from twin.imaging.conventions import Convention
from twin.imaging.segmenters import SHIPPED_WEIGHTS, LearnedSegmenter, check_device
from twin.progress import Progress, silent

Place = str | os.PathLike[str]
SHIPPED = "shipped"


def segment(
    image: Place, output: Place, *, weights: Place | None = None, device: str = "auto", progress: Progress = silent
) -> list[str]:
    """Label a 3D or 4D NIfTI short-axis stack on its own grid: 1 RV, 2 myocardium, 3 LV. Returns notes."""
    if Path(image).is_dir():
        raise TwinError("the image is a folder. Give a NIfTI file; a DICOM study goes in a scenario's anatomy.cine.")
    segmenter = LearnedSegmenter(Path(weights) if weights else None, device)
    with located(image):
        notes = segment_file(Path(image), Path(output), segmenter, progress)
    return [*notes, "The labels are by the weights '{name}', trained on {trained on}.".format_map(segmenter.credits)]


def train_segmenter(
    folder: Place,
    output: Place,
    *,
    start_from: Place | None = None,
    steps: int | None = None,
    convention: str | Convention | None = None,
    data_name: str = "labelled cine",
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, str]:
    """Train on a folder of labelled NIfTI stacks, and write `segmenter.safetensors` into the folder `output`.

    Args:
        start_from: weights to fine-tune, or "shipped". Without it, training starts afresh.
        steps: by default, as many as made the shipped weights, or fewer for fine-tuning.
        convention: what the labels' numbers mean; told from the anatomy when absent.
        data_name: how results will credit the data.

    Returns:
        What the weights record of themselves, and their `file`.
    """
    check_device(device)
    file = Path(output) / SHIPPED_WEIGHTS.name
    earlier = SHIPPED_WEIGHTS if start_from == SHIPPED else Path(start_from) if start_from else None
    if file.exists():
        raise TwinError(f"{file}: it exists already and was left alone. Name another folder.")
    progress("Loading PyTorch", 0, 0)
    from twin.training import segmenter

    provenance = segmenter.train_segmenter(
        Path(folder),
        file,
        start_from=earlier,
        steps=steps,
        device=device,
        convention=convention,
        data_name=data_name,
        progress=progress,
    )
    return provenance | {"file": str(file)}
