import numpy as np
import pytest

from twin.anatomy.motion.atlas import atlas
from twin.training.scar_examples import Example
from twin.training.synthetic import draw_patient
from twin.training.synthetic.scanning import scar_example
from twin.training.synthetic.wall import wall
from twin_models.template import measure
from twin_solvers.proximity import MovingSurface
from twin_solvers.shell import enclosed_volume


@pytest.fixture(scope="module")
def infarct():
    return draw_patient(1, "infarct")


def thickness(points):
    return np.linalg.norm(points[:, atlas().lv] - points[:, atlas().across[atlas().lv]], axis=2)


@pytest.mark.parametrize(("kind", "low", "high"), [("healthy", 0.48, 0.76), ("dilated", 0.05, 0.46)])
def test_hearts_eject_as_their_kind_does_and_keep_their_muscle(kind, low, high):
    patient = draw_patient(3, kind)
    cycle = patient.at([0, patient.end_systole, 0.7, 0.9999])
    cavity = np.array([measure(frame).lv for frame in cycle])
    muscle = np.array([enclosed_volume(frame, atlas().lv_wall) for frame in cycle])
    assert low < 1 - cavity[1] / cavity[0] < high and cavity[1] < cavity[2] < cavity[0]
    assert np.ptp(muscle) < 0.04 * muscle[0] and np.abs(cycle[3] - cycle[0]).max() < 0.05
    assert not patient.scarred.any() and not len(MovingSurface(cycle[1], atlas().triangles).crossing_edges(cycle[1]))


def test_a_deep_scar_is_thin_and_still_and_holds_its_neighbours_back(infarct):
    rest, squeezed = thickness(infarct.at([0, infarct.end_systole]))
    away = wall().distances[:, infarct.scarred].min(axis=1)
    deep, beside, remote = infarct.transmurality > 0.8, (away > 0) & (away < 6), away > 20
    thickening = [(squeezed - rest)[part].mean() for part in (deep, beside, remote)]
    assert thickening == sorted(thickening) and thickening[0] < thickening[2] / 2
    assert rest[deep].mean() < 0.85 * rest[remote].mean()


def test_a_scan_keeps_the_scar_in_place_but_not_the_material_motion(infarct, tmp_path):
    scar_example(infarct, 2).save(tmp_path / "one.npz")
    example, truth = Example.load(tmp_path / "one.npz"), infarct.at([0, infarct.end_systole])
    assert (example.patient, example.group, example.end_systole) == ("1", "infarct", 1)
    assert (example.scarred == infarct.scarred).mean() > 0.85 and 0.2 < example.mesh_error < 1.5
    assert measure(example.points[0]).lv == pytest.approx(measure(truth[0]).lv, rel=0.15)
    slip = np.diff(example.points - truth, axis=0)[0, atlas().lv]
    assert np.linalg.norm(slip, axis=1).mean() > 1
