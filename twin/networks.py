"""Using, training and scoring the networks on their own, outside a scenario."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twin.errors import TwinError, located
from twin.imaging.cine import segment_file
from twin.imaging.conventions import Convention
from twin.imaging.segmenters import SHIPPED_WEIGHTS, LearnedSegmenter, check_device
from twin.progress import Progress, silent

if TYPE_CHECKING:
    import xarray as xr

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
    file, earlier = _weights_files(output, start_from, SHIPPED_WEIGHTS, device)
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


def train_scar(
    folder: Place,
    output: Place,
    *,
    start_from: Place | None = None,
    folds: int | None = None,
    epochs: int | None = None,
    thickness: bool = True,
    overrides: Mapping[str, Any] | None = None,
    data_name: str = "paired cine and LGE",
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, str]:
    """Train scar prediction on a folder of paired cine and LGE, and write `geomo.safetensors` into `output`.

    Args:
        folds, epochs: by default 3, and from 28 to 200 as the cohort is large or small. Each fold
            gives one network of the ensemble.
        thickness: whether the network sees wall thickness.
        overrides: scenario keys for every scan, such as `scar.convention`.

    The other arguments and the result are as for `train_segmenter`. Its `left out` lists the scans that failed.
    """
    from twin.scar.prediction import SHIPPED_WEIGHTS
    from twin.training.paired_scans import read_paired_scans

    file, earlier = _weights_files(output, start_from, SHIPPED_WEIGHTS, device)
    cohort = read_paired_scans(Path(folder), overrides, device, progress)
    progress("Loading PyTorch", 0, 0)
    from twin.training import scar

    provenance = scar.train_scar(
        list(cohort.examples.values()),
        file,
        folds=folds,
        epochs=epochs,
        start_from=earlier,
        thickness=thickness,
        data_name=data_name,
        device=device,
        progress=progress,
    )
    return provenance | {"file": str(file), "left out": "\n".join(cohort.left_out)}


def evaluate(
    folder: Place,
    output: Place | None = None,
    *,
    weights: Place | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> "xr.Dataset":
    """Score scar weights, by default the shipped ones, on a folder as `train_scar` reads it.

    The folder `output` gets `evaluation.nc` and `evaluation.html`.
    """
    from twin.io import results
    from twin.report.evaluation import write_evaluation
    from twin.scar.prediction import ScarPredictor
    from twin.training.paired_scans import read_paired_scans
    from twin.training.scar_evaluation import evaluate_scar

    predictor = ScarPredictor(Path(weights) if weights else None, device)
    progress(f"Loading the weights '{predictor.credits['name']}'", 0, 0)
    if output is not None:
        results.prepare(Path(output))
    scores = evaluate_scar(read_paired_scans(Path(folder), overrides, device, progress), predictor, progress)
    if output is not None:
        writers = {
            results.EVALUATION: lambda path: results.write_result(scores, path),
            results.EVALUATION_REPORT: lambda path: write_evaluation(scores, path),
        }
        results.publish(Path(output), writers)
    return scores


def train_echo(
    folder: Place,
    output: Place,
    *,
    start_from: Place | None = None,
    steps: int | None = None,
    data_name: str = "labelled 3D echo",
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, str]:
    """Train on a MITEA-style folder of 3D echo, and write `ghostcat.safetensors` into `output`.

    The arguments and the result are as for `train_segmenter`.
    """
    from twin.imaging.echo import SHIPPED_WEIGHTS
    from twin.training.labelled_echo import prepare_folder

    file, earlier = _weights_files(output, start_from, SHIPPED_WEIGHTS, device)
    scratch = file.with_name(f"{file.name}.examples")
    examples = prepare_folder(Path(folder), scratch, progress)
    progress("Loading PyTorch", 0, 0)
    from twin.training import echo

    provenance = echo.train_echo(
        examples, file, steps=steps, start_from=earlier, data_name=data_name, device=device, progress=progress
    )
    shutil.rmtree(scratch, ignore_errors=True)  # it holds copies of the patients' images
    return provenance | {"file": str(file)}


def _weights_files(output: Place, start_from: Place | None, shipped: Path, device: str) -> tuple[Path, Path | None]:
    """The file to write, and any to start from. What is wrong with them is said before the slow part."""
    check_device(device)
    file = Path(output) / shipped.name
    earlier = shipped if start_from == SHIPPED else Path(start_from) if start_from else None
    if file.exists():
        raise TwinError(f"{file}: it exists already and was left alone. Name another folder.")
    if earlier:
        with located(earlier):
            earlier.stat()
    return file, earlier
