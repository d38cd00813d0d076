"""What the command line prints."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from twin.progress import Progress
from twin.variables import HEADLINE, VARIABLES

if TYPE_CHECKING:
    import xarray as xr

_MOST_ROWS = 40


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


def print_result(result: "xr.Dataset") -> None:
    _print_table(
        result, {f"{title} ({VARIABLES[name].unit})": (result[name], ".0f") for name, title in HEADLINE.items()}
    )
    for case in result.case.values if "search_rank" in result else ():
        ranked = result.sel(case=case)
        if (ranked.search_rank == 1).any():
            best = ranked.isel(site=int(ranked.search_rank.argmin("site")))
            segment, delay = int(best.aha_segment[best.site_node]), float(best.search_best_vv_delay)
            print(f"Best LV site in {case}: node {int(best.site_node)}, segment {segment}, VV delay {delay:g} ms")
    for note in result.attrs["notes"].splitlines()[:_MOST_ROWS]:
        print(f"Note: {note}")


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


def _print_table(
    data: "xr.Dataset", columns: Mapping[str, tuple["xr.DataArray", str]], rows: int | None = _MOST_ROWS
) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Case", overflow="fold")
    for title in columns:
        table.add_column(title, justify="right", overflow="fold")
    for index, name in enumerate(data.case.values[:rows]):
        cells = ((float(values.values[index]), style) for values, style in columns.values())
        table.add_row(str(name), *("-" if math.isnan(value) else format(value, style) for value, style in cells))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 250
    console.print(table)
    if rows and data.sizes["case"] > rows:
        print(f"and {data.sizes['case'] - rows} more cases")
