"""How two results differ, case by case."""

import os

import numpy as np
import xarray as xr

from twin.ecg.measures import angle_between, correlations
from twin.errors import TwinError, suggest
from twin.io.results import open_result
from twin.variables import HEADLINE, VARIABLES

Result = xr.Dataset | str | os.PathLike[str]


def compare(first: Result, second: Result, *, cases: tuple[str, str] | None = None) -> xr.Dataset:
    """Differences, second minus first, between the cases of the same name, or between the two named in `cases`.

    With no name in common, a lone case is compared with each of the others. Maps are compared on the same mesh only.
    """
    a, b = (result if isinstance(result, xr.Dataset) else open_result(result) for result in (first, second))
    pairs = _pairs(a, b, cases)
    a, b = (result.sel(case=[pair[side] for pair in pairs]) for side, result in enumerate((a, b)))
    values = {f"{name}_change": ("case", b[name].values - a[name].values, VARIABLES[name].unit) for name in HEADLINE}
    values["qrs_axis_change"] = ("case", angle_between(b.qrs_axis.values, a.qrs_axis.values), "°")
    samples = min(a.sizes["time"], b.sizes["time"])
    ecg_a, ecg_b = a.ecg.values[..., :samples], b.ecg.values[..., :samples]
    values["ecg_correlation"] = ("case lead", correlations(ecg_a, ecg_b), "")
    values["ecg_rms_error"] = ("case lead", np.sqrt(np.nanmean((ecg_b - ecg_a) ** 2, axis=-1)), "mV")
    if a.points.shape == b.points.shape and np.allclose(a.points, b.points, atol=0.01):
        change = b.activation_time.values - a.activation_time.values
        values["activation_time_change"] = ("case node", change, "ms")
        values["activation_rms_error"] = ("case", np.sqrt(xr.DataArray(change**2).mean("dim_1").values), "ms")
    names = [left if left == right else f"{left} vs {right}" for left, right in pairs]
    variables = {name: (dims.split(), data, {"units": unit}) for name, (dims, data, unit) in values.items()}
    return xr.Dataset(variables, {"case": names, "lead": a.lead.values})


def _pairs(a: xr.Dataset, b: xr.Dataset, cases: tuple[str, str] | None) -> list[tuple[str, str]]:
    left, right = a.case.values.tolist(), b.case.values.tolist()
    if cases:
        for name, names, which in zip(cases, (left, right), ("first", "second"), strict=True):
            if name not in names:
                raise TwinError(f"the {which} result has no case '{name}'. {suggest(name, names[:20])}")
        return [cases]
    if shared := [(name, name) for name in left if name in right]:
        return shared
    if min(len(left), len(right)) == 1:
        return [(one, other) for one in left for other in right]
    raise TwinError("the results have no case name in common. Name one from each with --cases A B.")
