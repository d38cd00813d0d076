"""The data behind the interactive 3D maps: the boundary alone, packed small."""

from base64 import b64encode
from typing import Any

import numpy as np
import xarray as xr

from twin.ecg.leads import ELECTRODES

_MISSING = 65535
_MOST_FRAMES = 40
_FIELDS = ("activation_time", "repolarization_time", "apd", "activation_time_sd")
_ANATOMY = ("aha_segment", "apicobasal", "rotational")  # shown where nothing was simulated


def surface_data(result: xr.Dataset, cases: range) -> dict[str, Any]:
    """Positions are turned into the heart's own frame, so that the named views suit any mesh."""
    nodes, faces = np.unique(result.faces.values, return_inverse=True)
    centre, axes = result.points.values[nodes].mean(axis=0), result.heart_axes.values

    def placed(points: np.ndarray) -> list[list[float]]:
        return ((points[np.isfinite(points[:, 0])] - centre) @ axes.T).round(1).tolist()

    shown = []
    for index in cases:
        case = result.isel(case=index)
        fields = {
            name: packed(case[name].values[nodes]) for name in (_FIELDS if "ecg" in case else _ANATOMY) if name in case
        }
        entry: dict[str, Any] = {"fields": fields, "tissue": encoded(case.tissue.values[result.face_cell.values], "u1")}
        shown.append(entry)
        if "ecg" not in case:
            continue
        sites = case.pacing_position.values if "pacing_position" in case else np.empty((0, 3))
        entry |= {
            "sites": placed(sites),
            "electrodes": placed(case.electrode_position.values),
            "torso": [placed(ring) for ring in case.torso_outline.values],
            "tree": placed(case.purkinje_position.values),
            "parents": case.purkinje_parent.dropna("purkinje_node").values.astype(int).tolist(),
            "reached": case.purkinje_time.notnull().values.tolist(),
        }
        if "vm" in case and len(stored := np.flatnonzero(np.isfinite(case.vm.values[nodes[0]]))):
            frames = stored[:: -(-len(stored) // _MOST_FRAMES)]
            fields["vm"], entry["vm_times"] = (
                packed(case.vm.values[nodes][:, frames].T),
                case.vm_time.values[frames].tolist(),
            )
    return {
        "points": encoded(((result.points.values[nodes] - centre) @ axes.T).T, "<f4"),
        "faces": encoded(faces.reshape(-1, 3).T, "<u4"),
        "surfaces": encoded(result.face_surface.values, "u1"),
        "electrode_names": list(ELECTRODES),
        "missing": _MISSING,
        "cases": shown,
    }


def packed(values: np.ndarray) -> dict[str, Any]:
    """16-bit levels from `low` in steps of `step`."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    step = max(high - low, 1e-6) / (_MISSING - 1)
    levels = np.nan_to_num(np.rint((values - low) / step), nan=_MISSING)
    return {"low": low, "high": high, "step": step, "levels": encoded(levels, "<u2")}


def encoded(values: np.ndarray, kind: str) -> str:
    return b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()
