"""What the command line prints."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from twin.progress import Progress
from twin.variables import (
    CAVITY_MEASURES,
    HEADLINE,
    SCAR_MEASURES,
    STRAINS,
    VARIABLES,
    heading,
    recording_name,
    scar_differences,
    verdict,
)

if TYPE_CHECKING:
    import xarray as xr

    from twin.measuring import Reading

_MOST_ROWS = 40
_READING_TITLES = {
    "heart_rate": "Rate (/min)",
    "qrs_duration": "QRS (ms)",
    "qt_interval": "QT (ms)",
    "qtc": "QTc (ms)",
    "qrs_axis": "Axis (°)",
    "beats": "Beats",
    "dropped": "Dropped",
}


@contextmanager
def progress() -> Iterator[Progress]:
    """A live bar on a terminal; in a log, a line for each stage and each tenth of a long one."""
    console = Console(stderr=True)
    if not console.is_terminal:

        def log(stage: str, done: int, total: int) -> None:
            if not done or (total >= 20 and 10 * done // total > 10 * (done - 1) // total):
                console.print(f"{stage} {done}/{total}" if done else stage, highlight=False)

        yield log
        return
    columns = (
        bars.SpinnerColumn(),
        "{task.description}",
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        tasks = [bar.add_task("Starting", total=None)]

        def show(stage: str, done: int, total: int) -> None:
            if not done:
                bar.remove_task(tasks.pop())
                tasks.append(bar.add_task(stage, total=total or None))
            bar.update(tasks[0], completed=done)

        yield show


def print_twin(built: "xr.Dataset") -> None:
    sizes = built.sizes
    print(f"Heart: {sizes['node']:,} nodes, {sizes['cell']:,} tetrahedra, {float(built.myocardial_mass):.0f} g")
    if "frame" in built.dims:
        _print_motion(built)
    if (built.scar_mass + built.border_zone_mass).any():
        _print_measures(built, SCAR_MEASURES)
        _print_scar_differences(built)
    print_notes(built.attrs["notes"].splitlines())


def print_notes(notes: Sequence[str]) -> None:
    for note in notes[:_MOST_ROWS]:
        print(f"Note: {note}")
    if len(notes) > _MOST_ROWS:
        print(f"and {len(notes) - _MOST_ROWS} more notes")


def _print_motion(data: "xr.Dataset") -> None:
    titles = [f"{title} ({VARIABLES[f'lv_{name}'].unit})" for name, title in CAVITY_MEASURES.items()]
    rows = [
        [side.upper(), *(_cell(float(data[f"{side}_{name}"]), ".0f") for name in CAVITY_MEASURES)]
        for side in ("lv", "rv")
    ]
    _print_rows("Cavity", titles, rows)
    relaxed, squeezed = data.isel(frame=int(data.end_diastole)), data.isel(frame=int(data.end_systole))
    print(f"LV mass {float(data.lv_mass):.0f} g; wall at end diastole {float(relaxed.wall_thickness):.1f} mm")
    if data.sizes["frame"] > 1:
        print("End-systolic strain:", ", ".join(f"{way} {float(squeezed[f'{way}_strain']):.0f}%" for way in STRAINS))
    if math.isfinite(peak := float(data.get("peak_gls", math.nan))):
        print(f"Peak GLS {peak:.1f}%")
    source = "meshes" if "lv_mesh" in data else "contours"
    print(f"The surface lies {float(data.mean_fit_error):.2f} mm from the {source} on average.\n")


def _print_measures(data: "xr.Dataset", titles: Mapping[str, str]) -> None:
    _print_table(data, {heading(name, title): (data[name], ".0f") for name, title in titles.items()})


def _print_scar_differences(data: "xr.Dataset") -> None:
    """Of the cases whose scar is not the reference's."""
    if "scar_dice" not in data:
        return
    reference = data.sel(case=data.attrs["reference_case"])
    differing = data.isel(case=(data.scar_mass != reference.scar_mass).values)
    if differing.sizes["case"]:
        print(f"\nAgainst {data.attrs['reference_case']}:")
        columns = {
            heading(name, title): (differing[name], f"z.{digits}f")
            for name, (title, digits) in scar_differences(data).items()
        }
        _print_table(differing, columns)


def print_result(result: "xr.Dataset") -> None:
    if "frame" in result.dims:
        _print_motion(result)
    _print_measures(result, HEADLINE)
    _print_scar_differences(result)
    for case in result.case.values if "search_rank" in result else ():
        ranked = result.sel(case=case)
        if (ranked.search_rank == 1).any():
            best = ranked.isel(site=int(ranked.search_rank.argmin("site")))
            segment, delay = int(best.aha_segment[best.site_node]), float(best.search_best_vv_delay)
            print(f"Best LV site in {case}: node {int(best.site_node)}, segment {segment}, VV delay {delay:g} ms")
            if "search_win_share" in best:
                print(f"  It is the best of the leading sites on {float(best.search_win_share):.0%} of the ensemble.")
    if "recording" in result.dims:
        _print_agreement(result)
    print_notes(result.attrs["notes"].splitlines())


def _print_agreement(result: "xr.Dataset") -> None:
    from twin.ecg.leads import INDEPENDENT

    for index, keys in enumerate(json.loads(result.attrs["scenario"])["clinical_ecg"]):
        pairs = result.isel(recording=index, case=result.clinical_case.values[index] == 1, lead=INDEPENDENT)
        fit = f"a {quality} fit" if (quality := verdict(result, index)) else "not fitted"
        print(f"\nAgainst {recording_name(keys['file'], keys['beat'])}, {fit}:")
        columns = {
            "r, QRS": (pairs.clinical_qrs_correlation.mean("lead"), ".3f"),
            "r, beat": (pairs.clinical_beat_correlation.mean("lead"), ".3f"),
            "Error (%)": (pairs.clinical_relative_error, ".0f"),
            "Δ QRS (ms)": (pairs.qrs_duration_error, "+.0f"),
            "Δ QT (ms)": (pairs.qt_interval_error, "+.0f"),
            "Δ Axis (°)": (pairs.qrs_axis_error, "+.0f"),
        }
        _print_table(pairs, columns)


def print_comparison(changes: "xr.Dataset") -> None:
    columns = {
        f"Δ {title} ({VARIABLES[name].unit})": (changes[f"{name}_change"], "+.1f") for name, title in HEADLINE.items()
    }
    columns["ECG mean r"] = (changes.ecg_correlation.mean("lead"), ".3f")
    columns["ECG rms (mV)"] = ((changes.ecg_rms_error**2).mean("lead") ** 0.5, ".3f")
    if "activation_rms_error" in changes:
        columns["Map rms (ms)"] = (changes.activation_rms_error, ".1f")
    _print_table(changes, columns, rows=None)
    print("Differences are the second result minus the first.")
    if "activation_rms_error" not in changes:
        print("The meshes differ, so the activation maps were not compared.")


def print_readings(readings: Sequence["Reading"], *, as_json: bool) -> None:
    good = [reading for reading in readings if not reading.error]
    if as_json:
        print(json.dumps([reading.as_json() for reading in readings], indent=2, allow_nan=False))
    elif good:
        rows = []
        for reading in good:
            for name, values in ((reading.file, reading.values), ("  the machine's own", reading.stated)):
                rows += [[name, *(_cell(values.get(key, math.nan), ".0f") for key in _READING_TITLES)]] * bool(values)
        _print_rows("File", _READING_TITLES.values(), rows)
        for note in dict.fromkeys(note for reading in good for note in reading.notes):
            files = [reading.file for reading in good if note in reading.notes]
            print(f"Note: {'all files' if len(files) == len(readings) > 1 else ', '.join(files)}: {note}")
    for reading in readings:
        if reading.error:
            print(f"Error: {reading.error}", file=sys.stderr)


def _print_table(
    data: "xr.Dataset", columns: Mapping[str, tuple["xr.DataArray", str]], rows: int | None = _MOST_ROWS
) -> None:
    cells = (
        [str(name), *(_cell(float(values.values[index]), style) for values, style in columns.values())]
        for index, name in enumerate(data.case.values[:rows])
    )
    _print_rows("Case", columns, cells)
    if rows and data.sizes["case"] > rows:
        print(f"and {data.sizes['case'] - rows} more cases")


def _cell(value: float, style: str) -> str:
    return "-" if math.isnan(value) else format(value, style)


def _print_rows(first: str, titles: Iterable[str], rows: Iterable[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column(first, overflow="fold")
    for title in titles:
        table.add_column(title, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 250
    console.print(table)
