"""The commands that use, train and score a network on its own."""

import json
from pathlib import Path
from typing import Annotated

import typer

import twin
from twin.cli.options import Device, OnDevice, Settings, overrides_of
from twin.errors import located

StartFrom = Annotated[
    str | None, typer.Option("--from", metavar="WEIGHTS", help="Fine-tune a weights file, or `shipped`.")
]
Steps = Annotated[int | None, typer.Option(help="By default, a full training or a short fine-tuning.")]
DataName = Annotated[str, typer.Option(help="How results will credit the data.")]
PairedScans = Annotated[Path, typer.Argument(help="A folder for each scan, with its cine and lge_labels.nii.gz.")]


def segment(
    image: Annotated[Path, typer.Argument(help="A 3D or 4D NIfTI short-axis stack.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The NIfTI file to write.")],
    weights: Annotated[Path | None, typer.Option(help="From twin train segmenter; else the shipped ones.")] = None,
    device: OnDevice = Device.auto,
) -> None:
    """Label cine MRI: 1 RV, 2 myocardium, 3 LV."""
    from twin import terminal

    with terminal.progress() as progress:
        notes = twin.segment(image, output, weights=weights, device=device.value, progress=progress)
    terminal.print_notes(notes)
    print(f"Wrote {output}")


train = typer.Typer(help="Train or fine-tune a network.", no_args_is_help=True, rich_markup_mode=None)


@train.command()
def segmenter(
    folder: Annotated[Path, typer.Argument(help="Labelled NIfTI stacks, laid out as for ACDC or nnU-Net.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for segmenter.safetensors.")],
    start_from: StartFrom = None,
    steps: Steps = None,
    convention: Annotated[
        str | None, typer.Option(help="As in acdc or '{lv: 1, myocardium: 2, rv: 3}'; else told from the anatomy.")
    ] = None,
    data_name: DataName = "labelled cine",
    device: OnDevice = Device.auto,
) -> None:
    """Train the cine segmenter. After an interruption, the same command goes on."""
    from twin import terminal
    from twin.scenario.documents import parse

    with located("--convention"):
        numbering = parse(convention) if convention else None
    with terminal.progress() as progress:
        trained = twin.train_segmenter(
            folder,
            output,
            start_from=start_from,
            steps=steps,
            convention=numbering,
            data_name=data_name,
            device=device.value,
            progress=progress,
        )
    print(f"Trained on {trained['trained on']}.")
    print(f"Dice on the patients left out: {trained.get('dice', 'none were, since they are under four')}.")
    print(f"Wrote {trained['file']}. Use it as anatomy.weights, or with twin segment --weights.")


@train.command()
def scar(
    folder: PairedScans,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for geomo.safetensors.")],
    start_from: StartFrom = None,
    folds: Annotated[int | None, typer.Option(help="Of the patients; each gives one network of the ensemble.")] = None,
    epochs: Annotated[int | None, typer.Option(help="At most; a fold stops once it no longer improves.")] = None,
    thickness: Annotated[bool, typer.Option(help="Let the network see wall thickness.")] = True,
    settings: Settings = None,
    data_name: DataName = "paired cine and LGE",
    device: OnDevice = Device.auto,
) -> None:
    """Train scar prediction on paired cine and LGE. After an interruption, the same command goes on."""
    from twin import terminal

    with terminal.progress() as progress:
        trained = twin.train_scar(
            folder,
            output,
            start_from=start_from,
            folds=folds,
            epochs=epochs,
            thickness=thickness,
            overrides=overrides_of(settings),
            data_name=data_name,
            device=device.value,
            progress=progress,
        )
    terminal.print_notes([f"Left out {line}" for line in trained["left out"].splitlines()])
    print(f"Trained on {trained['trained on']}.")
    print(f"Dice on each fold's own patients, which also chose its epoch and the threshold: {trained['dice']}.")
    print(f"Wrote {trained['file']}. Use it as scar.predicted.weights, and score it with twin evaluate --weights.")


@train.command()
def echo(
    folder: Annotated[Path, typer.Argument(help="3D echo in images/ and its labels in labels/, as for MITEA.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for ghostcat.safetensors.")],
    start_from: StartFrom = None,
    steps: Steps = None,
    data_name: DataName = "labelled 3D echo",
    device: OnDevice = Device.auto,
) -> None:
    """Train the 3D echo network. After an interruption, the same command goes on."""
    from twin import terminal

    with terminal.progress() as progress:
        trained = twin.train_echo(
            folder,
            output,
            start_from=start_from,
            steps=steps,
            data_name=data_name,
            device=device.value,
            progress=progress,
        )
    print(f"Trained on {trained['trained on']}.")
    if trained["whole cycles"] == "0":
        terminal.print_notes(["No scan has a whole cycle, so Stage II was not trained."])
    print(f"Dice on the patients left out: {trained.get('dice', 'none were, since they are too few')}.")
    print(f"Wrote {trained['file']}. Use it as anatomy.weights.")


def evaluate(
    folder: PairedScans,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for evaluation.nc and its page.")] = Path(
        "out"
    ),
    weights: Annotated[Path | None, typer.Option(help="From twin train scar; else the shipped ones.")] = None,
    settings: Settings = None,
    device: OnDevice = Device.auto,
) -> None:
    """Score scar prediction against LGE."""
    from twin import terminal
    from twin.io.results import EVALUATION, EVALUATION_REPORT

    with terminal.progress() as progress:
        scores = twin.evaluate(
            folder, output, weights=weights, overrides=overrides_of(settings), device=device.value, progress=progress
        )
    for name, line in json.loads(scores.attrs["summary"]).items():
        print(f"{name:<32}{line}")
    used = "The weights are '{name}', trained on {trained on}.".format_map(json.loads(scores.attrs["weights"])["scar"])
    terminal.print_notes([used, *(f"Left out {line}" for line in scores.attrs["left_out"].splitlines())])
    print(f"Wrote {output / EVALUATION} and {output / EVALUATION_REPORT}")
