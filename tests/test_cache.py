import os

import numpy as np
import pytest
import xarray as xr

import twin
from twin import cache
from validation.common import save_mesh


@pytest.fixture
def scenario(tmp_path, monkeypatch, mesh):
    monkeypatch.setenv("TWIN_CACHE", str(tmp_path / "cache"))
    return {"anatomy": {"mesh": save_mesh(tmp_path / "heart.vtu", *mesh)}}


def run(scenario):
    """The result, and whether the anatomy was worked out anew."""
    stages = []
    return twin.run(scenario, progress=lambda stage, *_: stages.append(stage)), "Finding the surfaces" in stages


def test_a_new_pacing_site_rebuilds_nothing_and_gives_what_a_fresh_run_gives(scenario, tmp_path, monkeypatch):
    assert run(scenario)[1]
    entries, paced = sorted((tmp_path / "cache").iterdir()), scenario | {"pacing": [{"site": "lv_apex"}]}
    served, rebuilt = run(paced)
    assert not rebuilt and sorted((tmp_path / "cache").iterdir()) == entries
    monkeypatch.setenv("TWIN_CACHE", "off")
    xr.testing.assert_identical(served, twin.run(paced))


def test_a_changed_file_or_changed_code_is_not_served_stale(scenario, mesh, monkeypatch):
    path, first = scenario["anatomy"]["mesh"], twin.run(scenario)
    written = os.path.getmtime(path)  # noqa: PTH204
    save_mesh(path, mesh[0] * 1.1, mesh[1])
    os.utime(path, (written, written))
    assert twin.run(scenario).myocardial_mass.item() == pytest.approx(1.1**3 * first.myocardial_mass.item())
    monkeypatch.setattr(cache, "_code_version", lambda: "another")
    assert run(scenario)[1]


def test_damaged_entries_are_rebuilt(scenario, tmp_path):
    first = twin.run(scenario)
    truncated, flipped = (tmp_path / "cache").iterdir()
    truncated.write_bytes(truncated.read_bytes()[:5000])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 3] ^= 255
    flipped.write_bytes(content)
    xr.testing.assert_identical(twin.run(scenario), first)


def test_the_oldest_entries_go_and_an_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 25_000)
    (tmp_path / "mine.txt").write_text("not an entry")
    for key in range(5):
        cache.cached(np.ndarray, key, lambda: np.zeros(1000))
    assert len(list(tmp_path.glob("*.npz"))) == 3 and (tmp_path / "mine.txt").exists()
    monkeypatch.setenv("TWIN_CACHE", str(tmp_path / "mine.txt"))
    assert cache.cached(np.ndarray, 0, lambda: np.ones(2)).tolist() == [1, 1]
