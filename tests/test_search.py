import numpy as np
import pytest

import twin
from tests.conftest import COARSE, refused

LBBB = COARSE | {"conduction": {"block": ["left_bundle"]}, "rhythm": {"av_delay": 130}}


@pytest.fixture(scope="module")
def found():
    cases = {"lbbb": {}, "scar": {"scar": {"territory": "lateral"}}, "skipped": {}}
    return twin.run(LBBB | {"cases": cases, "search": {"sites": 40, "vv_delays": [0, 30], "cases": ["lbbb", "scar"]}})


def best(found, case):
    return found.isel(node=int(found.site_node[found.search_rank.sel(case=case).argmin("site")]))


def test_a_lateral_site_wins_and_a_lateral_scar_moves_it(found):
    assert int(best(found, "lbbb").aha_segment) in (5, 6, 11, 12)
    assert np.linalg.norm(best(found, "lbbb").points - best(found, "scar").points) > 10
    in_scar = found.search_scar_distance.sel(case="scar") == 0
    assert found.search_rank.sel(case="scar")[in_scar].isnull().mean() > 0.7
    assert found.search_rank.sel(case="skipped").isnull().all()


def test_a_searched_site_equals_the_same_site_as_a_case(found):
    site = found.isel(case=0, site=7).sel(vv_delay=30)
    node = int(site.site_node)
    both = [{"site": "rv_apex"}, {"site": {"xyz": found.points.values[node]}}]
    cases = {
        "both": {"pacing": both, "rhythm": {"vv_delay": 30}},
        "own": {},
        "rv": {"pacing": both[:1], "rhythm": {"av_delay": 0}},
    }
    direct = twin.run(LBBB | {"cases": cases})
    for name in ("qrs_duration", "qrs_area", "total_activation_time", "lv_activation_sd"):
        assert site[f"search_{name}"].item() == pytest.approx(direct[name][0].item(), abs=2), name
    np.testing.assert_allclose([site.search_q_lv, site.search_rv_to_lv], direct.activation_time[1:, node], atol=0.1)


def test_veins_limit_the_sites(tmp_path, result):
    vein = result.points.values[(result.surface == 1) & (result.aha_segment == 11)][::5]
    np.savetxt(tmp_path / "veins.csv", vein / 10, delimiter=";", header="x (cm);y (cm);z (cm)", comments="")
    search = {"search": {"sites": 6, "vv_delays": 0, "veins": tmp_path / "veins.csv"}}
    found = twin.run(LBBB | search)
    assert found.aha_segment[found.site_node].values.tolist() == [11] * 6
    np.savetxt(tmp_path / "veins.csv", vein + 400)
    refused(LBBB | search, "search.veins", "frame")
