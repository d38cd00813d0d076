"""From a scenario to a result."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from twin.errors import TwinError, located
from twin.progress import Progress, counted, silent
from twin.scenario.study import Case, Source, Study, load

if TYPE_CHECKING:
    import xarray as xr

    from twin.inputs import Inputs

MAX_RESULT_BYTES = 8 * 10**9


def run(
    scenario: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    report: bool = True,
    device: str = "auto",
    progress: Progress = silent,
) -> "xr.Dataset":
    """Simulate every case of a scenario.

    Args:
        scenario: a YAML file, or a mapping with the same keys, whose paths are relative to the working folder.
        output: a folder for `result.nc`, `report.html` and a fit's `calibrated.yaml`. Nothing is written without it.
        overrides: dotted keys and their values, as with `--set`.
        report: whether the folder gets the report.
        device: where the networks run: `cpu`, `cuda`, or `auto` for the GPU when there is one.
        progress: called with the current stage, its steps done and its steps in all.

    Raises:
        TwinError: on bad input.
    """
    study = load(scenario, overrides)
    progress("Loading the solvers", 0, 0)
    # These take a second to import, which a mistyped scenario need not wait for.
    from twin.dataset import assemble
    from twin.io import results
    from twin.simulation import Simulator, on_all_cores
    from twin.studies.calibration.calibrated import calibrate
    from twin.studies.search import run_search

    with _working_on(study):
        study, inputs = _read(study, progress, device)
    if output is not None:
        results.prepare(Path(output))
    with _working_on(study):
        simulator, search = Simulator(inputs), study.shared.search
        calibrated = calibrate(study, simulator, progress)
        fitted = calibrated.study if calibrated else study
        findings = run_search(fitted, search, simulator, progress, calibrated) if search else None
        outcomes = calibrated.outcomes() if calibrated else on_all_cores(lambda c: [simulator.simulate(c)], study.cases)
        result = assemble(
            fitted, inputs, counted(outcomes, "Simulating", len(study.cases), progress), findings, calibrated
        )
    if output is not None:
        progress("Writing", 0, 0)
        writers: dict[str, Callable[[Path], object]] = {results.RESULT: lambda path: results.write_result(result, path)}
        if calibrated:
            text = "".join(f"# {note}\n" for note in result.notes.splitlines()) + calibrated.scenario(Path(output))
            writers[results.CALIBRATED] = lambda path: path.write_text(text, "utf-8")
        if report:
            from twin.report.page import write_report

            writers[results.REPORT] = lambda path: write_report(
                result, path, inputs.heart.motion, inputs.scars.values()
            )
        results.publish(Path(output), writers)
    return result


def build(
    scenario: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    report: bool = True,
    device: str = "auto",
    progress: Progress = silent,
) -> "xr.Dataset":
    """The anatomy, its motion and each case's scar, without simulating.

    The arguments are those of `run`, but the folder gets `twin.nc` and `twin.html`.
    """
    study = load(scenario, overrides)
    progress("Loading the solvers", 0, 0)
    from twin.dataset import assemble_twin
    from twin.inputs import read_patient
    from twin.io import results
    from twin.scar.tissue import Tissue

    with _working_on(study):
        patient = read_patient(study, progress, device)
        size = len(patient.heart.volume.tets) + 4 * _scar_maps(study) * len(patient.heart.file.points)
        _check_size(len(study.cases) * size, "cases", "fewer cases")
        in_heart = cache(patient.tissue)

        def tissue(case: Case) -> Tissue:
            with located(case.place):
                return in_heart(case.settings.scar)

        tissues = counted(map(tissue, study.cases), "Placing the scars", len(study.cases), progress)
        built = assemble_twin(study, patient, tissues)
    if output is not None:
        progress("Writing", 0, 0)
        results.prepare(Path(output))
        writers: dict[str, Callable[[Path], object]] = {results.TWIN: lambda path: results.write_result(built, path)}
        if report:
            from twin.report.page import write_twin_report

            writers[results.TWIN_REPORT] = lambda path: write_twin_report(
                built, path, patient.heart.motion, patient.scars.values()
            )
        results.publish(Path(output), writers)
    return built


def check(
    scenario: Source, *, overrides: Mapping[str, Any] | None = None, device: str = "auto", progress: Progress = silent
) -> list[str]:
    """Raise any TwinError that `run` would, without computing ECGs. Returns lines that describe the study."""
    study = load(scenario, overrides)
    from twin.simulation import Simulator
    from twin.studies.calibration.calibrated import check_cases
    from twin.studies.search import run_search

    with _working_on(study):
        study, inputs = _read(study, progress, device)
        simulator = Simulator(inputs)
        check_cases(study, simulator, progress)
        if study.shared.search:
            run_search(study, study.shared.search.model_copy(update={"sites": 1}), simulator, silent)
    volume = inputs.heart.volume
    heart = f"{len(volume.points):,} nodes, {len(volume.tets):,} tetrahedra, {volume.volumes.sum() / 1000:.0f} ml"
    return [f"Heart: {heart}", *inputs.notes, *(f"Case: {case.name}" for case in study.cases)]


@contextmanager
def _working_on(study: Study) -> Iterator[None]:
    # The cores go to our own threads. BLAS would spin on them between the small products that it gets here.
    with located(study.origin), threadpool_limits(1, "blas"):
        yield


def _read(study: Study, progress: Progress, device: str) -> tuple[Study, "Inputs"]:
    from twin.inputs import read_inputs
    from twin.studies.recorded import as_recorded

    inputs = read_inputs(study, progress, device)
    study, fitted = as_recorded(study, inputs), any(recording.calibrate for recording in study.shared.clinical_ecg)
    rhythms = [(case.settings.rhythm, case.settings.solver.duration) for case in study.cases]
    longest = max(last + (r.beats - 1) * 60_000 / r.heart_rate + sum(r.extrastimuli) for r, last in rhythms)
    frames, beats = (
        longest / study.vm_step if study.vm_step else 0,
        max(r.beats + len(r.extrastimuli) for r, _ in rhythms),
    )
    maps = 4.5 + _scar_maps(study) + beats + frames + fitted * (3 + study.shared.calibration.members)
    size = len(study.cases) * (4 * maps * len(inputs.heart.file.points) + len(inputs.heart.volume.tets))
    _check_size(size, *(("solver.vm_step", "a longer step or fewer cases") if frames else ("cases", "fewer cases")))
    return study, inputs


def _scar_maps(study: Study) -> int:
    scars = [case.settings.scar for case in study.cases]
    return any(scar.sources for scar in scars) + any(scar.predicted for scar in scars)


def _check_size(size: float, key: str, remedy: str) -> None:
    if size > MAX_RESULT_BYTES:
        raise TwinError(
            f"{key}: the result would take {size / 1e9:.0f} GB of {MAX_RESULT_BYTES / 1e9:.0f} allowed. Use {remedy}."
        )
