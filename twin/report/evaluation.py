"""The page that shows how well scar weights did on a cohort."""

import io
import json
from base64 import b64encode
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twin.report.templating import render
from twin.scar import metrics
from twin_solvers.arrays import Floats

_DOT, _LINE = "#1f6fd0", "#d02020"
_COLUMNS = {"true_burden": ("LGE burden (%)", 0), "burden": ("Predicted (%)", 0), "mesh_error": ("Mesh error (mm)", 2)}


def write_evaluation(scores: xr.Dataset, path: Path) -> None:
    ill = scores.isel(scan=scores.true_burden.values > 0)
    columns = _COLUMNS | {name: (title, 2) for name, title in metrics.NODE_MEASURES.items()}
    text = render(
        "evaluation.html",
        weights=json.loads(scores.attrs["weights"])["scar"],
        left_out=scores.attrs["left_out"].splitlines(),
        summary=json.loads(scores.attrs["summary"]),
        figures=[_encoded(draw(ill)) for draw in (_cases, _cohort)] if ill.sizes["scan"] else [],
        columns=columns,
        names=scores.scan.values,
        table={name: scores[name].values for name in columns},
    )
    path.write_text(text, "utf-8")


def _encoded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return b64encode(picture.getvalue()).decode()


def _cases(ill: xr.Dataset) -> Figure:
    """The unrolled endocardium of a good, a middling and a poor case."""
    figure, ranked = Figure((12, 3.2), layout="constrained"), ill.sortby("dice")
    round_, along = ill.circumferential.values, ill.longitudinal.values
    for axes, percentile in zip(figure.subplots(1, 3, sharey=True), (90, 50, 10), strict=True):
        case = ranked.isel(scan=round(percentile / 100 * (ill.sizes["scan"] - 1)))
        shading = axes.tripcolor(round_, along, case.probability, shading="gouraud", cmap="Reds", vmin=0, vmax=1)
        for scar, colour, style in ((case.scar, "black", "dashed"), (case.true_scar, _DOT, "solid")):
            if scar.any() and not scar.all():
                axes.tricontour(round_, along, scar.values.astype(float), [0.5], colors=colour, linestyles=style)
        axes.set_xticks(np.array([1, 4, 7, 10]) / 12, ["inferior", "lateral", "anterior", "septal"])
        axes.set_yticks([0, 1], ["apex", "base"])
        axes.set(title=f"{percentile}th percentile: Dice {float(case.dice):.2f}", xlim=(0, 1), ylim=(0, 1))
    figure.colorbar(shading, label="Predicted probability")
    return figure


def _cohort(ill: xr.Dataset) -> Figure:
    figure = Figure((12, 7), layout="constrained")
    shifts, burdens, differences, segments, overlap, distance = figure.subplots(2, 3).ravel()
    across, along = ill.circumferential_shift.values, ill.longitudinal_shift.values
    circle = metrics.localisation_errors(across, along)["overall"] * np.exp(2j * np.pi * np.linspace(0, 1))
    _scatter(shifts, across, along, "Centroid shift round the LV (%)", "Centroid shift toward the base (%)")
    shifts.plot(circle.real, circle.imag, "--", color=_LINE)
    shifts.set_aspect("equal", "datalim")
    found, true = ill.burden.values, ill.true_burden.values
    _scatter(differences, (found + true) / 2, found - true, "Mean of the burdens (%)", "Predicted minus LGE (points)")
    for name, level in metrics.burden_agreement(found, true).items():
        if name in ("bias", "lower_limit", "upper_limit") and np.isfinite(level):
            differences.axhline(level, color=_LINE, linestyle="-" if name == "bias" else "--")
    by_segment = ill.true_segment_burden.values[:, :16].ravel(), ill.segment_burden.values[:, :16].ravel()
    for axes, x, y, *labels in (
        (burdens, true, found, "LGE burden (%)", "Predicted burden (%)"),
        (segments, *by_segment, "LGE burden of a segment (%)", "Predicted burden of a segment (%)"),
        (overlap, ill.mesh_error.values, ill.dice.values, "Mesh error (mm)", "Dice"),
        (distance, ill.mesh_error.values, ill.assd.values, "Mesh error (mm)", "ASSD (mm)"),
    ):
        _scatter(axes, x, y, *labels)
        line, ends = metrics.trend(x, y), np.array([x.min(), x.max()])
        axes.plot(ends, line["intercept"] + line["slope"] * ends, color=_LINE)
    return figure


def _scatter(axes: Axes, x: Floats, y: Floats, across: str, up: str) -> None:
    axes.scatter(x, y, s=14, color=_DOT, alpha=0.6, linewidths=0)
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
