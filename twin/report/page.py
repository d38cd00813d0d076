"""Fill the report's template from a result."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr
from plotly.colors import get_colorscale
from plotly.offline import get_plotlyjs

from twin.ecg.leads import INDEPENDENT
from twin.report import bullseye, clinical, paper
from twin.report.maps import surface_data
from twin.report.motion import THICKNESS_COLOURS, motion_panel
from twin.report.scar import scar_panel
from twin.report.search import search_panel
from twin.report.templating import render
from twin.scar.maps import ScarMap
from twin.variables import HEADLINE, VARIABLES

if TYPE_CHECKING:
    from twin.anatomy.scans import Motion

MOST_CASES = 30  # that get figures; the table lists all
_COLOURS = {
    "activation_time": "Turbo_r",
    "repolarization_time": "Viridis",
    "apd": "Cividis",
    "activation_time_sd": "Magma",
    "vm": "Inferno",
    "aha_segment": "Turbo",
    "apicobasal": "Viridis",
    "rotational": "Twilight",
    "thickness": THICKNESS_COLOURS,
}
_COLUMNS = HEADLINE | {"scar_mass": "Core", "qrs_duration_change": "Δ QRS"}


def write_report(result: xr.Dataset, path: Path, motion: "Motion | None" = None, scars: Iterable[ScarMap] = ()) -> None:
    drawn = range(min(result.sizes["case"], MOST_CASES))
    scenario = json.loads(result.attrs["scenario"])
    recordings = [
        clinical.recording_panel(result, index, given) for index, given in enumerate(scenario["clinical_ecg"])
    ]
    page = _page(
        "report.html",
        result,
        motion,
        drawn,
        columns={name: (title, VARIABLES[name].unit) for name, title in _COLUMNS.items()},
        names=result.case.values,
        table={name: result[name].values for name in _COLUMNS},
        scar=scar_panel(result, motion, scars),
        likeness=result.ecg_correlation.isel(lead=INDEPENDENT).mean("lead").values,
        recordings=recordings,
        leads=result.lead.values,
        fitted=clinical.fitted_rows(result),
        spreads={
            name: result[f"member_{name}"].std("member", ddof=1).values
            for name in _COLUMNS
            if f"member_{name}" in result
        },
        cases=[_case(result.isel(case=index), recordings, scenario) for index in drawn],
    )
    path.write_text(page, "utf-8")


def write_twin_report(
    built: xr.Dataset, path: Path, motion: "Motion | None" = None, scars: Iterable[ScarMap] = ()
) -> None:
    """Without a scar the cases look alike, so one is drawn."""
    scarred = bool(built.tissue.any())
    drawn = range(min(built.sizes["case"], MOST_CASES if scarred else 1))
    cases = [(built.case.values[index], _scar_sectors(built.isel(case=index))) for index in drawn]
    content = {"cases": cases, "scarred": scarred, "scar": scar_panel(built, motion, scars)}
    path.write_text(_page("twin.html", built, motion, drawn, **content), "utf-8")


def _page(template: str, data: xr.Dataset, motion: "Motion | None", drawn: range, **content: Any) -> str:
    scenario = json.loads(data.attrs["scenario"])
    return render(
        template,
        attrs=data.attrs,
        sizes=data.sizes,
        mass=float(data.myocardial_mass),
        motion=motion_panel(data, motion.drawing) if motion else None,
        maps=surface_data(data, drawn) | {"colours": {name: get_colorscale(s) for name, s in _COLOURS.items()}},
        scenario=json.dumps(scenario | {"cases": dict(list(scenario["cases"].items())[:MOST_CASES])}, indent=1),
        hashes=json.loads(data.attrs["input_hashes"]),
        weights=json.loads(data.attrs["weights"]),
        plotly=get_plotlyjs(),
        **content,
    )


def _scar_sectors(case: xr.Dataset) -> list[bullseye.Sector]:
    return bullseye.sectors(case.segment_scar.values, 0, 100, "Reds")


def _case(case: xr.Dataset, recordings: list[dict[str, Any]], scenario: dict[str, Any]) -> dict[str, Any]:
    """The 12 leads show the last beat; a train also gets a rhythm strip."""
    start = round(case.beat_time.fillna(0).max().item()) if "beat_time" in case else 0
    times = case.time.values - start
    simulated = (
        paper.Trace("simulated", times, case.ecg.values)
        if start
        else paper.from_rest("simulated", times, case.ecg.values)
    )
    beside = clinical.beside(case, recordings, start)
    eyes = [
        _bullseye("Mean activation (ms)", case.segment_activation_time, case.activation_time),
        _bullseye("Mean repolarisation (ms)", case.segment_repolarization_time, case.repolarization_time),
    ]
    if case.scar_mass > 0:
        eyes.append(("Scar core (%)", _scar_sectors(case)))
    return {
        "name": case.case.item(),
        "sheet": paper.lay_out([*clinical.envelope(case, start), *(each["trace"] for each in beside), simulated]),
        "beside": beside,
        "strip": paper.rhythm_strip(case.time.values, case.ecg.values) if start else None,
        "bullseyes": eyes,
        "search": search_panel(case, scenario["search"]["rank_by"]) if "search" in scenario else None,
        "has_vm": "vm" in case and bool(case.vm.notnull().any()),
    }


def _bullseye(title: str, means: xr.DataArray, by_node: xr.DataArray) -> tuple[str, list[bullseye.Sector]]:
    """On the same colour scale as the 3D map."""
    return title, bullseye.sectors(
        means.values, float(by_node.min()), float(by_node.max()), _COLOURS[str(by_node.name)]
    )
