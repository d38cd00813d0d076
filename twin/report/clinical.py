"""The recorded ECGs beside each case, and the fit to them."""

from typing import Any

import numpy as np
import xarray as xr

from twin.ecg.leads import INDEPENDENT
from twin.report import paper
from twin.variables import ECG_MEASURES, recording_name, verdict

_BY_LEAD = {
    "clinical_qrs_correlation": "r, QRS",
    "clinical_beat_correlation": "r, beat",
    "clinical_rms_error": "Error (mV)",
}
_ERRORS = ("qrs_duration_error", "qt_interval_error", "qrs_axis_error", "clinical_relative_error")


def recording_panel(result: xr.Dataset, index: int, given: dict[str, Any]) -> dict[str, Any]:
    trace = paper.Trace("clinical", result.clinical_time.values, result.clinical_ecg.values[index])
    return {
        "name": recording_name(given["file"], given["beat"]),
        "measures": {name: result[f"clinical_{name}"].values[index] for name in ECG_MEASURES},
        "trace": trace,
        "sheet": paper.lay_out([trace]),
        "quality": verdict(result, index),
    }


def beside(case: xr.Dataset, recordings: list[dict[str, Any]], start: int) -> list[dict[str, Any]]:
    """The recordings that belong with a case, moved onto its last beat, which begins at `start`."""
    found = []
    for index, recording in enumerate(recordings):
        pair = case.isel(recording=index)
        if pair.clinical_case and pair.clinical_lag.notnull():
            trace = recording["trace"]
            rows = [
                (title, pair[name].values, float(pair[name][INDEPENDENT].mean())) for name, title in _BY_LEAD.items()
            ]
            moved = paper.Trace("clinical", trace.times + int(pair.clinical_lag) - start, trace.ecg)
            found.append(recording | {"trace": moved, "rows": rows, "errors": [float(pair[name]) for name in _ERRORS]})
    return found


def envelope(case: xr.Dataset, start: int) -> list[paper.Trace]:
    """The lowest and the highest voltages of the ensemble."""
    if "member_ecg" not in case:
        return []
    ecg = case.member_ecg.values[..., ::2]
    return [paper.Trace("member", case.time.values[::2] - start, pick.reduce(ecg)) for pick in (np.fmin, np.fmax)]


def fitted_rows(result: xr.Dataset) -> list[tuple[str, np.ndarray, int]]:
    """Each fitted number's name; its best value, and least and greatest in the ensemble; and the decimals to show."""
    if "fitted_value" not in result:
        return []
    values = result.fitted_value
    names, ranges = values.parameter.values, np.array([values[0], values.min("member"), values.max("member")]).T
    decimals = [2 * any(word in name for word in ("speed", "slowing", "gain")) for name in names]
    return list(zip(names, ranges, decimals, strict=True))
