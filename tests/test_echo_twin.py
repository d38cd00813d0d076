"""From a simulated echo to a twin."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import twin
from tests.conftest import refused
from tests.echo_files import PATIENT, enhanced_volume, restored, save_dicom, save_nifti, save_nrrd, scaled
from twin import examples
from twin.anatomy import scans
from twin.anatomy.motion import fit_meshes, measure_volumes
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.motion.tissue import is_folded
from twin.imaging import echo
from twin.imaging.echo.checks import check_coverage, check_mass, check_size
from twin.imaging.echo.cuts import cut_views
from twin.imaging.echo.cycle import check_timing, first_cycle
from twin.imaging.echo.sector import padded_with_black, sector_of, voxel_places
from twin.io.echo import Echo
from twin.io.hashes import file_hash
from twin.progress import silent
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.echo import Imaging, lv_meshes, scan_patient
from twin_models import template
from twin_models.ghostcat import measures
from twin_models.ghostcat import template as layout
from twin_solvers.arrays import unit
from twin_solvers.proximity import MovingSurface

FRAMES = 8


@pytest.fixture(scope="module")
def patient():
    return draw_patient(FIRST_TEST_SEED + 500, "healthy")


@pytest.fixture(scope="module")
def scan(patient):
    return scan_patient(patient, FRAMES, imaging=Imaging(voxel=1.75))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("echo")


@pytest.fixture(scope="module")
def scenario(scan, folder):
    """A clip of a beat and a half, which starts in systole."""
    clip = np.roll(scan.images, -2, axis=0)[np.arange(FRAMES + 4) % FRAMES]
    return {"anatomy": {"echo": str(save_nrrd(folder / "beat.seq.nrrd", clip, scan.affine, 0)), "resolution": 3}}


@pytest.fixture(scope="module")
def simulated(scenario, folder):
    return twin.run(examples.example("echo"), folder / "out", overrides=scenario)


def fitted(meshes):
    blank = Echo(np.zeros((len(meshes), 2, 2, 2)), np.diag([500.0, 500, 500, 1]), ())
    blank.affine[:3, 3] = -250
    return fit_meshes(meshes, cut_views(blank, meshes, 0)[0])


@pytest.mark.parametrize("kind", ["dilated", "hypertrophic"])
def test_the_template_lies_on_the_meshes_and_moves_with_the_muscle(kind):
    patient, parts = draw_patient(FIRST_TEST_SEED, kind), atlas()
    true = patient.at([patient.end_systole, 0]) @ Rotation.from_rotvec([2, -1, 0.5]).as_matrix() + (40, -20, 90)
    meshes = lv_meshes(true[::-1])[::-1]
    heart = fitted(meshes)
    assert (heart.end_diastole, heart.end_systole) == (1, 0)
    for points, mesh in zip(heart.points, meshes, strict=True):
        for vertices, surface in ((parts.lv, mesh[0]), (parts.septum, mesh[1])):
            gaps = measures.distance_to_triangles(points[vertices], surface[layout.faces()])
            assert gaps.mean() < 0.2 and gaps.max() < 0.7  # the surface is smooth where the meshes have facets
    volumes = measure_volumes(heart)
    np.testing.assert_allclose(volumes.lv.volume, measures.cavity_volume(meshes), rtol=0.01)
    np.testing.assert_allclose(volumes.lv_wall, measures.wall_volume(meshes), rtol=0.02)
    slip = np.diff(heart.points - true, axis=0)[0, parts.lv]
    assert np.linalg.norm(slip, axis=1).mean() < 0.6
    ours, theirs = (unit(at[1, parts.rv].mean(axis=0) - at[1, parts.lv].mean(axis=0)) for at in (heart.points, true))
    assert ours @ theirs > np.cos(np.radians(10))


def test_a_small_rough_lv_with_a_paper_thin_wall_gives_a_whole_surface():
    meshes = 0.6 * layout.template()[None]
    meshes[:, 1] = meshes[:, 0] + 0.15 * (meshes[:, 1] - meshes[:, 0])
    heart = fitted(meshes + np.random.default_rng(0).normal(0, 0.15, (785, 3)))
    points, volumes = heart.points[0], template.measure(heart.points[0])
    assert not len(MovingSurface(points, heart.triangles).crossing_edges(points)) and not is_folded(points)
    assert volumes.lv == pytest.approx(measures.cavity_volume(meshes)[0], rel=0.03)
    assert 0.5 < volumes.rv / volumes.lv < 2 and "under 3 mm" in heart.notes[-1]


def test_the_first_cycle_is_found_wherever_the_clip_starts(scan):
    noise = np.random.default_rng(0).integers(-25, 26, (4 * FRAMES, *scan.images[0, ::2].shape), np.int16)

    def found(order):
        clip = scan.images[np.array(order) % FRAMES, ::2] + noise[: len(order)]
        return first_cycle(Echo(clip, scan.affine * (2, 1, 1, 1), ()))

    for start in (0, 3, 6):
        assert [found(start + np.arange(length)) for length in (FRAMES, FRAMES + 4, 3 * FRAMES)] == [FRAMES] * 3
    assert found([0, 1, 2, 3, 4, 5, 6, 6, 6, 7, *range(2 * FRAMES)]) == FRAMES + 2  # a longer first beat


def test_part_of_a_beat_is_refused_without_end_systole_and_noted_with_it():
    volumes = 100 + 40 * np.cos(np.linspace(0, 2 * np.pi, 30, endpoint=False))
    assert not check_timing(volumes, 30) and not check_timing(np.roll(volumes, 7), 30)
    assert "part of a beat" in check_timing(volumes[:16], 16)[0] and "only 3" in check_timing(volumes[:3], 3)[0]
    for part in (volumes[:9], volumes[21:]):
        with pytest.raises(twin.TwinError, match="lacks end systole"):
            check_timing(part, 9)


def reconstructed(images, affine):
    return echo.reconstruct(Echo(images, affine, ()), echo.SHIPPED_WEIGHTS, 28, "cpu", silent)


def test_the_paddings_value_does_not_change_the_lv(scan):
    grey = scan.images[:1].astype(np.int16)
    found = [reconstructed(np.where(grey, grey, padding), scan.affine).meshes.points for padding in (0, -1024)]
    assert np.ptp(measures.cavity_volume(np.array(found))) < 0.015 * measures.cavity_volume(found[0])
    white = np.where(grey, grey, 255)
    assert np.abs(padded_with_black(white, sector_of(white)) - grey).mean() < 10


def test_wrong_voxel_sizes_are_refused_unless_the_user_vouches_for_a_small_heart(scan):
    for affine, words in ((scaled(scan.affine, 0.5), "as for a child"), (np.eye(4), "exactly 1 mm")):
        with pytest.raises(twin.TwinError, match=words):
            reconstructed(scan.images[:1], affine)
    check_size(scan.meshes[0] / 2, vouched=True)
    for factors, vouched, words in ((2, True, "mm long"), ((1.7, 1, 1), False, "as wide one way")):
        with pytest.raises(twin.TwinError, match=words):
            check_size(scan.meshes[0] * factors, vouched=vouched)


def test_a_wall_that_loses_its_volume_in_systole_is_refused(scan):
    check_mass(scan.meshes)
    thinned = scan.meshes.copy()
    thinned[scan.end_systole, 0] = thinned[scan.end_systole].mean(axis=0)
    with pytest.raises(twin.TwinError, match="wall's volume"):
        check_mass(thinned)


def test_an_lv_that_is_partly_outside_the_sector_is_refused(scan):
    mesh, sector = scan.meshes[0], sector_of(scan.images)
    x, _, z = voxel_places(mesh[0], scan.affine)
    assert not check_coverage(mesh, sector, scan.affine)
    assert "a guess" in check_coverage(mesh, sector[: int(x.max())], scan.affine)[0]
    with pytest.raises(twin.TwinError, match="ends at the LV's base"):
        check_coverage(mesh, sector[..., : int(z[-28:].mean()) + 2], scan.affine)
    beyond = np.arange(len(sector))[:, None, None] > np.quantile(x, 0.85)
    with pytest.raises(twin.TwinError, match="outside the scanned sector"):
        reconstructed(scan.images[:1] * ~beyond, scan.affine)


def test_views_show_the_volume_where_their_outlines_are(scan):
    contours, images = cut_views(Echo(scan.labels, scan.affine, ()), scan.meshes, 0)
    for index, image in enumerate(images[3:], 3):
        outline = contours.points[(contours.slice == index) & (contours.frame == 3) & (contours.border == 1)]
        cavity = np.argwhere(np.abs(image.pixels[3] - 127.5) < 30)
        pixels = image.plane.pixels(outline)
        assert np.abs(np.median(cavity, axis=0) - pixels.mean(axis=0)).max() < 2
    apex, septum = images[0].plane.pixels(scan.meshes[0, 0, [0, -14]])
    assert apex[0] < septum[0] and septum[1] < apex[1]  # the four-chamber view, as a scanner shows it


def test_indices_are_the_simulated_patients(simulated, scan):
    true = measures.indices(scan.meshes)
    found = [float(simulated[name]) for name in ("lv_edv", "lv_esv", "lv_ef", "lv_mass", "peak_gls")]
    np.testing.assert_allclose(found, true, rtol=0.15)  # biases are under 5%; one patient scatters more
    meshes = np.roll(simulated.lv_mesh.values, 2, axis=0)
    assert np.mean([measures.distances(*pair).average for pair in zip(meshes, scan.meshes, strict=True)]) < 1.5
    assert simulated.end_diastole == FRAMES - 2 and simulated.gls[FRAMES - 2] == 0
    np.testing.assert_allclose(found, measures.indices(meshes), rtol=1e-4)
    assert simulated.mean_fit_error < 0.5 and simulated.rv_volume.isnull().all()


def test_the_twin_has_its_rv_by_the_septum_and_a_usual_ecg(simulated, scan):
    septal = unit(scan.meshes[0, 0, -14] - scan.meshes[0, 0, -28])
    assert -simulated.heart_axes.values[0] @ septal > np.cos(np.radians(25))
    sinus, blocked, _ = simulated.qrs_duration.values
    assert 70 < sinus < 110 and blocked > 120 and -30 < simulated.qrs_axis[0] < 100
    assert simulated.scar_burden.sel(case="predicted") < 10


def test_the_result_and_report_say_what_was_assumed(simulated, folder):
    page = (folder / "out" / "report.html").read_text("utf-8").replace("&#39;", "'")
    for words in ("RV is the template's", "have not seen a real scan", "frames 0-7 of 12", "no patient frame"):
        assert words in simulated.notes and words in page
    assert "apical four-chamber" in page and "Peak GLS" in page
    assert json.loads(simulated.weights)["echo network"]["sha256"] == file_hash(echo.SHIPPED_WEIGHTS)
    assert json.loads(simulated.input_hashes) == {"beat.seq.nrrd": file_hash(folder / "beat.seq.nrrd")}


def test_a_second_run_needs_no_network(simulated, scenario, monkeypatch):
    monkeypatch.delattr(echo, "reconstruct")
    assert twin.build(scenario).lv_mesh.equals(simulated.lv_mesh)


def test_every_frames_file_counts_in_the_cache_though_they_share_a_name(folder):
    paths = [folder / name / "export" / "volume.nii" for name in "abc"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(b"")
    before = scans._echo_hashes(paths)[1]
    paths[1].write_bytes(b"changed")
    assert scans._echo_hashes(paths)[1] != before


def test_one_frame_of_dicom_gives_a_twin_that_names_no_patient(scan, folder):
    export = folder / "Quixote"
    save_dicom(export / "Zebedee.dcm", enhanced_volume(*restored(scan.images[:1], scan.affine, (2, 0, 1), (1,))))
    built = twin.build({"anatomy": {"echo": str(export), "rings": 40, "resolution": 3}}, folder / "single")
    assert built.lv_edv == pytest.approx(measures.cavity_volume(scan.meshes[0]), rel=0.1)
    assert built.lv_ef.isnull() and built.peak_gls.isnull() and "one frame" in built.notes
    assert built.sizes["lv_vertex"] == 40**2 + 1
    written = (folder / "single" / "twin.html").read_text("utf-8") + str(built.attrs)
    assert not any(secret in written for secret in ("Quixote", "Zebedee", *PATIENT.values()))


def test_the_networks_refusals_reach_the_user(scan, scenario, folder):
    speckle = np.random.default_rng(0).rayleigh(40, scan.images[:1].shape) * (scan.images[:1] > 0)
    empty = save_nifti(folder / "empty.nii", speckle, scan.affine)
    refused({"anatomy": {"echo": str(empty)}}, "anatomy.echo", "empty.nii", "ventricle")
    refused({"anatomy": {"echo": str(save_nifti(folder / "a.nii", scan.labels[:1], scan.affine))}}, "blank or labels")
    refused(scenario, "empty.nii", "safetensors", overrides={"anatomy.weights": str(empty)})
