"""From a scenario to a result."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twin.errors import TwinError, located
from twin.progress import Progress, silent
from twin.scenario.study import Source, Study, load

if TYPE_CHECKING:
    import xarray as xr

    from twin.inputs import Inputs
    from twin.simulation import Outcome

MAX_RESULT_BYTES = 8 * 10**9


def run(
    scenario: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    report: bool = True,
    progress: Progress = silent,
) -> "xr.Dataset":
    """Simulate every case of a scenario.

    Args:
        scenario: a YAML file, or a mapping with the same keys, whose paths are relative to the working folder.
        output: a folder for `result.nc` and `report.html`. Nothing is written without it.
        overrides: dotted keys and their values, as with `--set`.
        report: whether the folder gets the report.
        progress: called with the current stage, its steps done and its steps in all.

    Raises:
        TwinError: on bad input.
    """
    study = load(scenario, overrides)
    progress("Loading the solvers", 0, 0)
    # These take a second to import, which a mistyped scenario need not wait for.
    from twin.dataset import assemble
    from twin.io import results
    from twin.simulation import Simulator

    with located(study.origin):
        inputs = _read(study, progress)
    if output is not None:
        results.prepare(Path(output))
    with located(study.origin):
        result = assemble(study, inputs, _counted(Simulator(inputs).run(study.cases), len(study.cases), progress))
    if output is not None:
        progress("Writing", 0, 0)
        writers = {results.RESULT: lambda path: results.write_result(result, path)}
        if report:
            from twin.report.page import write_report

            writers[results.REPORT] = lambda path: write_report(result, path)
        results.publish(Path(output), writers)
    return result


def check(scenario: Source, *, overrides: Mapping[str, Any] | None = None, progress: Progress = silent) -> list[str]:
    """Raise any TwinError that `run` would, without computing ECGs. Returns lines that describe the study."""
    study = load(scenario, overrides)
    from twin.simulation import Simulator

    with located(study.origin):
        inputs = _read(study, progress)
        simulator = Simulator(inputs)
        for done, case in enumerate(study.cases):
            progress("Checking the cases", done, len(study.cases))
            with located(case.place):
                simulator.excite(case.settings)
    volume = inputs.heart.volume
    heart = f"{len(volume.points):,} nodes, {len(volume.tets):,} tetrahedra, {volume.volumes.sum() / 1000:.0f} ml"
    return [f"Heart: {heart}", *inputs.notes, *(f"Case: {case.name}" for case in study.cases)]


def _read(study: Study, progress: Progress) -> "Inputs":
    from twin.inputs import read_inputs

    inputs = read_inputs(study, progress)
    frames = max(case.settings.solver.duration for case in study.cases) / study.vm_step if study.vm_step else 0
    size = len(study.cases) * (4 * (5 + frames) * len(inputs.heart.file.points) + len(inputs.heart.volume.tets))
    if size > MAX_RESULT_BYTES:
        key, remedy = ("solver.vm_step", "a longer step or fewer cases") if frames else ("cases", "fewer cases")
        raise TwinError(
            f"{key}: the result would take {size / 1e9:.0f} GB of {MAX_RESULT_BYTES / 1e9:.0f} allowed. Use {remedy}."
        )
    return inputs


def _counted(outcomes: Iterator["Outcome"], total: int, progress: Progress) -> Iterator["Outcome"]:
    progress("Simulating", 0, total)
    for done, outcome in enumerate(outcomes, 1):
        progress("Simulating", done, total)
        yield outcome
