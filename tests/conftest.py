import numpy as np
import pytest
from hypothesis import settings

import twin
from validation.common import THREE_CASES, has_data, save_mesh

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

COARSE = {"anatomy": {"resolution": 3}}


def pytest_configure(config):
    config.addinivalue_line("markers", "real_data: needs the public data in the folder that TWIN_DATA names")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not has_data():
        pytest.skip("TWIN_DATA is not set")


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def result(scratch_cache):
    """Sinus, paced and infarct beats of the reference heart."""
    return twin.run(COARSE | {"cases": THREE_CASES})


@pytest.fixture(scope="session")
def mesh(result):
    return result.points.values, result.tets.values


@pytest.fixture(scope="session")
def mesh_file(mesh, tmp_path_factory):
    return save_mesh(tmp_path_factory.mktemp("mesh") / "heart.vtu", *mesh)


@pytest.fixture(scope="session")
def bare(mesh_file):
    """The same three beats from the bare tetrahedra, whose surfaces have to be found."""
    return twin.run({"anatomy": {"mesh": mesh_file}, "cases": THREE_CASES})


def refused(scenario, *words, **options):
    """Checks that a scenario is refused with a short message that holds the words."""
    with pytest.raises(twin.TwinError) as caught:
        twin.run(scenario, **options)
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert len(message) < 600 and "\n" not in message


def same_ecg(first, second, tolerance=1e-3):
    np.testing.assert_allclose(first, second, atol=tolerance * float(np.abs(second).max()))
