"""The `twin` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import twin
from twin.cli import networks
from twin.cli.options import Device, OnDevice, Settings, overrides_of
from twin.errors import TwinError

app = typer.Typer(
    help="Cardiac digital twins: a scenario file in, activation maps and 12-lead ECGs out.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Scenario = Annotated[Path, typer.Argument(help="A scenario YAML file.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Folder for result.nc and report.html.")]
Report = Annotated[bool, typer.Option(help="Write report.html.")]


@app.command()
def demo(
    output: Output = Path("out"), report: Report = True, settings: Settings = None, device: OnDevice = Device.auto
) -> None:
    """Take the bundled synthetic patient from images to a report on predicted and imaged scar."""
    from twin.examples import example

    run(example("demo"), output, report, settings, device)


@app.command()
def run(
    scenario: Scenario,
    output: Output = Path("out"),
    report: Report = True,
    settings: Settings = None,
    device: OnDevice = Device.auto,
) -> None:
    """Simulate a scenario's cases."""
    from twin import terminal

    with terminal.progress() as progress:
        result = twin.run(
            scenario, output, overrides=overrides_of(settings), report=report, device=device.value, progress=progress
        )
    from twin.io.results import CALIBRATED, REPORT, RESULT

    terminal.print_result(result)
    names = [RESULT] + [CALIBRATED] * ("calibrated_scenario" in result.attrs) + [REPORT] * report
    print("Wrote", " and ".join(str(output / name) for name in names))


@app.command()
def build(
    scenario: Scenario,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for twin.nc and twin.html.")] = Path("out"),
    report: Annotated[bool, typer.Option(help="Write twin.html.")] = True,
    settings: Settings = None,
    device: OnDevice = Device.auto,
) -> None:
    """Build the anatomy, motion and scar, without simulating."""
    from twin import terminal

    with terminal.progress() as progress:
        built = twin.build(
            scenario, output, overrides=overrides_of(settings), report=report, device=device.value, progress=progress
        )
    from twin.io.results import TWIN, TWIN_REPORT

    terminal.print_twin(built)
    print("Wrote", " and ".join(str(output / name) for name in [TWIN] + [TWIN_REPORT] * report))


@app.command()
def check(scenario: Scenario, settings: Settings = None, device: OnDevice = Device.auto) -> None:
    """Check a scenario, its files and its stimuli, and list its cases."""
    from twin import terminal

    with terminal.progress() as progress:
        lines = twin.check(scenario, overrides=overrides_of(settings), device=device.value, progress=progress)
    print(*lines, f"{scenario} is valid.", sep="\n")


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="The new scenario file, or its folder.")] = Path("scenario.yaml"),
    example: Annotated[
        str,
        typer.Option(
            help="One of: starter, demo, beats, sinus, blocks, crt, infarcts, search, trains, calibrate, mri, echo."
        ),
    ] = "starter",
) -> None:
    """Write a scenario to edit, and a JSON Schema for your editor."""
    from twin.examples import start_from

    written = start_from(example, path)
    print(f"Wrote {written}. Run it with: twin run {written} -o out")


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(help="A result.nc, or its folder.")],
    second: Annotated[Path, typer.Argument(help="Another, or the same one.")],
    cases: Annotated[
        tuple[str, str] | None, typer.Option(help="A case from each; by default, those of one name.")
    ] = None,
) -> None:
    """Show how two results differ."""
    from twin import terminal

    terminal.print_comparison(twin.compare(first, second, cases=cases))


class Beat(StrEnum):
    dominant = "dominant"
    ectopic = "ectopic"


@app.command()
def ecg(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Clinical ECGs, in any supported format.")],
    json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the beats in a .png, .pdf or .svg file.")] = None,
    beat: Annotated[Beat, typer.Option(help="The commonest beat, or the commonest other one.")] = Beat.dominant,
    rate: Annotated[float | None, typer.Option(help="Samples a second, if a file does not say.")] = None,
    unit: Annotated[str | None, typer.Option(help="mV or uV, if a file does not say.")] = None,
    leads: Annotated[str, typer.Option(help="Their order, as in I,II,V1, if a file does not say.")] = "",
) -> None:
    """Measure the heart rate, QRS, QT and axis of clinical ECGs."""
    from twin import measuring, terminal

    readings = [measuring.read_beat(file, beat=beat.value, rate=rate, unit=unit, leads=leads) for file in files]
    terminal.print_readings(readings, as_json=json)
    for path in measuring.plot_readings(readings, plot) if plot else ():
        print(f"Wrote {path}", file=sys.stderr)
    if any(reading.error for reading in readings):
        raise typer.Exit(1)


app.command()(networks.segment)
app.add_typer(networks.train, name="train")
app.command()(networks.evaluate)


def main() -> None:
    try:
        app()
    except TwinError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use a coarser mesh, fewer cases or a longer solver.vm_step.")
