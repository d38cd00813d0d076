"""Score scar weights on moving hearts whose scar is known."""

import json

import numpy as np
import xarray as xr

from twin.anatomy.segments import SEGMENTS
from twin.progress import Progress, counted, silent
from twin.scar import metrics
from twin.scar.endocardium import endocardium
from twin.scar.prediction import ScarPredictor
from twin.training.paired_scans import Cohort

_UNITS = {"assd": "mm", "error": "mm", "shift": "%", "burden": "%"}  # by the last word of a name


def evaluate_scar(cohort: Cohort, predictor: ScarPredictor, progress: Progress = silent) -> xr.Dataset:
    """By scan: each `metrics.Agreement` measure, the mesh's error, and both scars by node and by segment."""
    wall, examples = endocardium(), list(cohort.examples.values())
    maps = [predictor.predict(one.points) for one in counted(examples, "Predicting", len(examples), progress)]
    uvc = np.column_stack([wall.circumferential, wall.longitudinal])
    pairs = list(zip(maps, examples, strict=True))
    scores = metrics.columns(
        [metrics.compare(found.scarred, one.scarred, found.points, wall.faces, uvc) for found, one in pairs]
    )
    predicted, true = np.array([(found.scarred, one.scarred) for found, one in pairs]).swapaxes(0, 1)
    by_node, by_segment = ("scan", "node"), ("scan", "segment")
    result = xr.Dataset(
        {name: ("scan", values) for name, values in scores.items()}
        | {
            "mesh_error": ("scan", [one.mesh_error for one in examples]),
            "scar": (by_node, predicted),
            "true_scar": (by_node, true),
            "probability": (by_node, np.array([found.probability for found in maps])),
            "transmurality": (by_node, np.array([found.transmurality for found in maps])),
            "true_transmurality": (by_node, np.array([one.transmurality for one in examples])),
            "segment_burden": (by_segment, metrics.segment_burdens(predicted, wall.segments)),
            "true_segment_burden": (by_segment, metrics.segment_burdens(true, wall.segments)),
        },
        {
            "scan": list(cohort.examples),
            "patient": ("scan", [one.patient for one in examples]),
            "segment": list(SEGMENTS),
            "circumferential": ("node", wall.circumferential),
            "longitudinal": ("node", wall.longitudinal),
        },
        {"weights": json.dumps({"scar": predictor.credits}), "left_out": "\n".join(cohort.left_out)},
    )
    for name, values in result.data_vars.items():
        if unit := _UNITS.get(str(name).rpartition("_")[2]):
            values.attrs["units"] = unit
    return result.assign_attrs(summary=json.dumps(summarise(result)))


def summarise(scores: xr.Dataset) -> dict[str, str]:
    """Named lines of text. Overlap and position are of the scans with a true scar."""
    ill = scores.isel(scan=scores.true_burden.values > 0)
    spared = scores.burden.values[scores.true_burden.values == 0]
    lines = {
        "Scans": f"{scores.sizes['scan']}, of {len(set(scores.patient.values))} patients; {ill.sizes['scan']} scarred"
    }
    if len(spared):
        lines["Burden where there is no scar"] = f"median {np.median(spared):.1f}%, largest {spared.max():.1f}%"
    if not ill.sizes["scan"]:
        return lines
    for name, title in metrics.NODE_MEASURES.items():
        lines[title] = "{:.3f} ± {:.3f}".format(*metrics.mean_and_sd(ill[name].values))
    lines["Scars missed altogether"] = f"{int((ill.burden == 0).sum())}, which have no precision, ASSD or centroid"
    regional = metrics.regional_agreement(ill.segment_burden.values, ill.true_segment_burden.values)
    shifts = metrics.localisation_errors(ill.circumferential_shift.values, ill.longitudinal_shift.values)
    burden = metrics.burden_agreement(ill.burden.values, ill.true_burden.values)
    lines |= {
        "Segment burden": "r {r:.3f} (p {p:.2g})".format_map(regional),
        f"Segments over {regional['threshold']:.0f}% scar": (
            "accuracy {accuracy:.3f}, sensitivity {sensitivity:.3f}, specificity {specificity:.3f}, F1 {f1:.3f}, "
            "kappa {kappa:.3f}"
        ).format_map(regional),
        "Centroid error": "{overall:.1f}%: {circumferential:.1f}% round, {longitudinal:.1f}% along".format_map(shifts),
        "Burden error": "{error:.1f} ± {error_sd:.1f} points; r {r:.3f} (p {p:.2g})".format_map(burden),
        "Burden bias": "{bias:+.1f} points, limits {lower_limit:+.1f} to {upper_limit:+.1f}".format_map(burden),
    }
    for name, title in (("dice", "Dice"), ("assd", "ASSD")):
        line = metrics.trend(ill.mesh_error.values, ill[name].values)
        lines[f"{title} against mesh error"] = f"R² {line['r'] ** 2:.3f} (p {line['p']:.2g})"
    return {name: line.replace("nan", "–") for name, line in lines.items()}
