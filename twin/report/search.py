"""The site search of one case: its ranking, and its map on the bull's-eye."""

from typing import Any

import numpy as np
import xarray as xr

from twin.report import bullseye
from twin.variables import VARIABLES

_LISTED = 8
COLUMNS = {
    "search_best_vv_delay": "LV first by",
    "search_qrs_duration": "QRS",
    "search_qrs_area": "QRS area",
    "search_total_activation_time": "Activation",
    "search_lv_activation_sd": "LV SD",
    "search_q_lv": "Q-LV",
    "search_rv_to_lv": "RV to LV",
    "search_scar_distance": "To scar",
}


def search_panel(case: xr.Dataset, rank_by: str) -> dict[str, Any] | None:
    if "search_rank" not in case or case.search_rank.isnull().all():
        return None
    name = f"search_{rank_by}"
    at_best = case[[*COLUMNS, "search_rank"]].isel(vv_delay=case[name].fillna(np.inf).argmin("vv_delay"))
    place = case[["aha_segment", "apicobasal", "rotational"]].isel(node=case.site_node)
    scores, order = at_best[name].values, at_best.search_rank.values.argsort()
    fills = bullseye.colours(scores, np.nanmin(scores), np.nanmax(scores), "Viridis_r")
    spots = map(bullseye.spot, place.apicobasal.values, place.rotational.values)
    listed = [site for site in order[:_LISTED] if np.isfinite(scores[site])]
    return {
        "score": f"{COLUMNS[name]} ({VARIABLES[name].unit})",
        "range": (np.nanmin(scores), np.nanmax(scores)),
        "sectors": bullseye.sectors(case.segment_scar.values, 0, 400, "Greys"),
        "dots": list(zip(spots, fills, scores, at_best.search_rank.values, strict=True)),
        "radius": float(np.clip(45 / np.sqrt(len(scores)), 1.5, 6)),
        "stability": _stability(case, order[0], VARIABLES[name].unit),
        "headings": [f"{title} ({VARIABLES[column].unit})" for column, title in COLUMNS.items()],
        "rows": [
            [place.aha_segment.values[site], *(at_best[column].values[site] for column in COLUMNS)] for site in listed
        ],
    }


def _stability(case: xr.Dataset, best: int, unit: str) -> dict[str, Any] | None:
    if "search_win_share" not in case:
        return None
    shares = case.search_win_share.values
    winners = np.flatnonzero(shares > 0)
    return {
        "share": 100 * shares[best],
        "tried": int(np.isfinite(shares).sum()),
        "loss": float(case.search_member_loss.max()),
        "unit": unit,
        "ranks": sorted(case.search_rank.values[winners].astype(int)),
    }
