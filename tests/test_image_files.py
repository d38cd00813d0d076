"""DICOM studies, NIfTI files and guide points, as users have them."""

import gzip

import gdcm
import nibabel
import numpy as np
import pytest
from pydicom import uid

from tests import phantoms
from tests.phantoms import CENTRE, TO_APEX, Shape, classic_series, long_axis_plane, save_dicom, short_axis_plane
from twin import TwinError
from twin.io import dicom_headers
from twin.io.contours import Border, View
from twin.io.dicom_study import read_dicom_study
from twin.io.guide_points import read_guide_points
from twin.io.nifti import read_nifti
from validation.common import data

PLANES = [short_axis_plane(depth) for depth in (0, 12, 24, 36)]
PHASES = 8
STILL = [0.5] * PHASES  # what a wrong series shows, so that taking it changes the pixels


def cine(**tags):
    return classic_series(PLANES, PHASES, 5, **tags)


def study(folder, datasets):
    save_dicom(folder, datasets)
    return read_dicom_study(folder)


def assert_is_the_cine(found):
    assert len(found.short_axis) == len(PLANES)
    for one, plane in zip(found.short_axis, PLANES, strict=True):
        np.testing.assert_array_equal(one.pixels, phantoms.images_of(phantoms.plane_labels(plane, phantoms.phases(8))))
        np.testing.assert_allclose(one.plane.points(np.eye(2) * 50), plane.points(np.eye(2) * 50), atol=1e-3)


def test_the_cine_is_found_among_other_series(tmp_path):
    more = [*PLANES, short_axis_plane(48)]
    flow = {"times": STILL, "FlipAngle": 55}
    others = [
        *classic_series([long_axis_plane(0, offset) for offset in range(-20, 21, 8)], 1, 1),  # localiser
        *classic_series(more, 1, 10, ScanningSequence=["GR", "IR"]),  # LGE
        *classic_series(more, PHASES, 11, times=STILL, InversionTime=200),  # T1 mapping
        *classic_series(PLANES[:3], PHASES, 12, times=STILL, FlipAngle=10),  # tagging
        *classic_series(PLANES[:1], 9, 13, **flow | {"times": [0.5] * 9}),
        *classic_series(PLANES[:1], 9, 14, **flow | {"times": [0.5] * 9}, ImageType=["DERIVED", "PRIMARY", "P"]),
        *classic_series(PLANES, PHASES, 15, times=STILL, SOPClassUID=uid.SecondaryCaptureImageStorage),
        *classic_series(PLANES[:1], 1, 16, Modality="SR", PatientName="Report"),
    ]
    datasets = cine(SliceLocation=1.0)
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    found = study(tmp_path, [*datasets, *others, *datasets[:5], *classic_series([long_axis_plane(0)], PHASES, 20)])
    assert_is_the_cine(found)
    assert (len(found.long_axis), len(found.files), found.left_out, found.notes) == (1, 5 * PHASES, (), ())
    assert_is_the_cine(read_dicom_study(tmp_path / "DICOMDIR"))


def test_a_longer_stack_of_long_axis_views_is_not_taken_for_the_short_axis(tmp_path):
    views = classic_series([long_axis_plane(0, offset) for offset in range(-20, 21, 8)], PHASES, 9)
    assert_is_the_cine(study(tmp_path, cine() + views))


def test_enhanced_files_and_a_series_for_each_slice(tmp_path):
    (file,) = save_dicom(tmp_path / "one", phantoms.enhanced_series(PLANES[::-1], PHASES, 5))
    assert_is_the_cine(read_dicom_study(file))
    each = [one for n, plane in enumerate(PLANES) for one in classic_series([plane], PHASES, 9 - n)]
    assert_is_the_cine(study(tmp_path / "each", each))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_files(tmp_path, syntax):
    for file in save_dicom(tmp_path, cine()):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(file))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert dicom_headers.open_dicom(file, pixels=False).file_meta.TransferSyntaxUID.is_compressed
    assert_is_the_cine(read_dicom_study(tmp_path))


def test_files_without_preamble_or_trigger_times(tmp_path):
    for number, dataset in enumerate(cine()):
        del dataset.TriggerTime, dataset.file_meta
        dataset.save_as(tmp_path / f"{99 - number}", implicit_vr=True)
    assert_is_the_cine(read_dicom_study(tmp_path))


@pytest.mark.parametrize("series", [4, 5])
def test_the_last_whole_acquisition_of_a_slice_is_kept(tmp_path, series):
    earlier = classic_series([short_axis_plane(12.0 + (series == 4))], PHASES, series, times=STILL)
    for dataset in earlier:
        dataset.InstanceNumber -= 100
        dataset.TriggerTime = round(dataset.TriggerTime * 1.03, 2)
    broken_off = classic_series(PLANES[2:3], PHASES, 6, times=STILL, CardiacNumberOfImages=PHASES)[:4]
    found = study(tmp_path, cine() + earlier + broken_off)
    assert_is_the_cine(found)
    assert "repeated" in found.notes[0]


def cavity_areas(one):
    return np.clip((one.pixels - 650) / 300, 0, 1).round(1).sum(axis=(1, 2))


def test_views_with_other_phase_counts_are_resampled(tmp_path):
    slower = classic_series([long_axis_plane(0)], 13, 7) + classic_series([long_axis_plane(0, 3)], PHASES, 8)
    resampled, direct = study(tmp_path, cine() + slower).long_axis
    np.testing.assert_allclose(cavity_areas(resampled), cavity_areas(direct), rtol=0.04)


@pytest.mark.parametrize(("gone", "missing"), [([0], ()), ([3], ()), ([7], ()), ([2, 3], (2, 3))])
def test_missing_phases_leave_the_others_in_their_place(tmp_path, gone, missing):
    datasets = [one for index, one in enumerate(cine()) if index - PHASES not in gone]
    one, there = study(tmp_path, datasets).short_axis[1], [phase for phase in range(PHASES) if phase not in gone]
    np.testing.assert_array_equal(one.pixels[there], [datasets[PHASES + n].pixel_array for n in range(len(there))])
    assert one.missing == missing


def test_a_slice_of_truncated_files_is_left_out(tmp_path):
    for file in save_dicom(tmp_path, cine())[:5]:
        file.write_bytes(file.read_bytes()[:-500])
    found = read_dicom_study(tmp_path)
    assert len(found.short_axis) == 3
    assert found.left_out == ("slice 1 (series 5): only 3 of its 8 phases are there and can be decoded",)


def test_a_slice_with_another_matrix_joins_the_grid(tmp_path):
    finer = classic_series([short_axis_plane(48, shape=(110, 100), spacing=(1, 1.2))], PHASES, 6, shape=(110, 100))
    last = study(tmp_path, cine() + finer).short_axis[-1]
    expected = phantoms.plane_labels(short_axis_plane(48), phantoms.phases(PHASES))
    assert ((last.pixels > 800) != (expected == 3)).sum() < 0.1 * (expected == 3).sum()


@pytest.mark.parametrize(
    ("datasets", "words"),
    [
        (lambda: cine() + classic_series(PLANES[:1], 2, 6, PatientID="PH-0999"), "two patients"),
        (lambda: cine() + classic_series(PLANES, PHASES, 6, StudyInstanceUID="2.25.7"), "two studies"),
        (lambda: cine()[: 2 * PHASES], "too few slices"),
        (lambda: classic_series(PLANES, 1, 5), "no cine"),
        (lambda: cine(ImageOrientationPatient=[1, 0, 0, 1, 0, 0]), "singular"),
        (lambda: cine(Rows=60000), "limit"),
        (lambda: cine(Modality="CT"), "no DICOM MR image"),
    ],
)
def test_studies_are_refused_by_name(tmp_path, datasets, words):
    with pytest.raises(TwinError, match=words) as caught:
        study(tmp_path, datasets())
    assert "PH-" not in str(caught.value) and "Phantom" not in str(caught.value)


@pytest.mark.real_data
def test_real_studies():
    multi_view, stack = read_dicom_study(data("bivme/dicom")), read_dicom_study(data("sunnybrook"))
    for found, count, gap, phases in ((multi_view, 6, 17.7, 25), (stack, 10, 8, 20)):
        heights = [one.plane.origin @ one.plane.normal for one in found.short_axis]
        np.testing.assert_allclose(np.diff(heights), [-gap] * (count - 1), atol=0.05)
        assert {len(one.pixels) for one in found.short_axis + found.long_axis} == {phases}
    assert len(multi_view.long_axis) == 5


LABELS, AFFINE = phantoms.stack_labels([0])


def assert_lies_on_the_heart(volume):
    for one in volume.slices():
        assert (one.pixels != phantoms.plane_labels(one.plane, [0], one.pixels.shape[1:])).mean() < 1e-3


@pytest.mark.parametrize(("form", "units", "scale"), [("sform", "mm", 1), ("qform", "meter", 1e-3)])
def test_nifti_is_read_in_lps_millimetres(tmp_path, form, units, scale):
    image = nibabel.Nifti2Image(LABELS.T[:, :, :, None], None)
    getattr(image, f"set_{form}")(np.diag([scale] * 3 + [1]) @ AFFINE, 1)
    image.header.set_xyzt_units(units)
    image.to_filename(tmp_path / "a.nii.gz")
    volume = read_nifti(tmp_path / "a.nii.gz")
    assert volume.oriented and volume.notes == ()
    assert_lies_on_the_heart(volume)


def test_a_slightly_skewed_affine_loads_with_a_note(tmp_path):
    skewed = AFFINE.copy()
    skewed[:3, 2] += 0.1 * AFFINE[:3, 0]
    assert "skewed by 0.92°" in read_nifti(phantoms.save_nifti(tmp_path / "a.nii", LABELS, skewed)).notes[0]


def test_bad_nifti_files_are_refused_by_name(tmp_path):
    whole = phantoms.save_nifti(tmp_path / "a.nii", LABELS, AFFINE).read_bytes()

    def with_header(**fields):
        header = nibabel.Nifti1Header(whole[:348])
        for name, value in fields.items():
            header[name] = value
        return header.binaryblock + whole[348:]

    flat = {"srow_x": [1, 0, 0, 0], "srow_y": [0, 1, 0, 0]}
    for words, content in {
        "singular": with_header(**flat, srow_z=[0, 0, 0, 0]),
        "voxel sizes are missing": with_header(**flat, srow_z=[0, 0, 1, 0], pixdim=np.ones(8)),
        "no image of a heart": with_header(xyzt_units=1),
        "limit": with_header(dim=[4, 30000, 30000, 300, 9, 1, 1, 1]),
        "too few slices": with_header(dim=[3, 80, 72, 1, 1, 1, 1, 1]),
        "cut short": whole[:-1000],
        "not NIfTI": b"x,y,z\n",
    }.items():
        (tmp_path / "b.nii.gz").write_bytes(gzip.compress(content))
        with pytest.raises(TwinError, match=words):
            read_nifti(tmp_path / "b.nii.gz")


def guide_points(time, frame):
    """Rings on four short-axis slices, and a two-chamber outline that is closed across the mitral valve."""
    shape, lines = Shape.at(time), []

    def add(local, kind, number):
        points = CENTRE + np.array(local) @ phantoms.AXES
        lines.extend(f"{x:.4f}\t{y:.4f}\t{z:.4f}\t{kind}\t{number}\t1.0\t{frame}" for x, y, z in points)

    around = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    for number, depth in enumerate((0, 15, 30, 45), 1):
        for kind, (radius, length) in (("ENDOCARDIAL", shape.inner), ("EPICARDIAL", shape.outer)):
            ring = radius * np.sqrt(1 - (depth / length) ** 2) * np.exp(1j * around)
            add([(at.real, at.imag, depth) for at in ring], f"SAX_LV_{kind}", number)
    radius, length = shape.inner
    add([(0, radius * np.sin(at), max(length * np.cos(at), shape.base)) for at in around], "LAX_LV_ENDOCARDIAL", 7)
    add([(0, side * radius, shape.base) for side in (-0.95, 0.95)], "MITRAL_VALVE", 7)
    add([(0, 0, -50)], "LAX_LA", 7)
    return lines


def save_guide_points(folder, files):
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(["x\ty\tz\tcontour type\tframeID\tweight\ttime frame", *lines]))
    return folder


ED, ES = guide_points(0, 0), guide_points(0.5, 1)


@pytest.mark.parametrize(
    "files",
    [
        {"GPFile_000.txt": ED, "GPFile_001.txt": ES},
        {"GPFile_000.txt": ED + ES, "GPFile_001.txt": ES},
        {"GPFile.txt": ED + ES},
        {"GPFile_003.txt": ES, "GPFile_012.txt": ED},
    ],
)
def test_guide_points(tmp_path, files):
    contours = read_guide_points(save_guide_points(tmp_path, files)).contours
    assert contours.frames == 2 and contours.views == (*[View.SHORT_AXIS] * 4, View.TWO_CHAMBER)
    np.testing.assert_allclose(np.abs(contours.normals[:4] @ TO_APEX), 1, atol=1e-6)
    np.testing.assert_allclose(contours.lv_area[:, 0], np.pi * np.array([26, 18]) ** 2, rtol=0.01)
    np.testing.assert_allclose(contours.wall_area[0, 0], np.pi * (35**2 - 26**2), rtol=0.01)
    for frame, shape in enumerate((Shape.at(0), Shape.at(0.5))):
        inner = contours.points[(contours.frame == frame) & (contours.border == Border.LV_ENDOCARDIUM)]
        assert 180 < len(inner) < 200 and np.abs(shape.distance(inner, *shape.inner)).max() < 0.01


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"readme.txt": ED}, "no guide points"),
        ({"GPFile_000.txt": []}, "no heart"),
        ({"GPFile_000.txt": ED[:160]}, "too few slices"),
        ({"GPFile_000.txt": [*ED, "1\t2\t3\tSAX_LV_EPICARDAL\t1\t1\t0"]}, "line 365.*lv_epicardial"),
        ({"GPFile_000.txt": [*ED, "1\tnan\t3\tRV_INSERT\t1\t1\t0"]}, "line 365, column 2"),
        ({"GPFile_000.txt": ED, "GPFile_001.txt": ED, "GPFile_900.txt": ED}, "limit"),
    ],
)
def test_guide_points_are_refused_by_name(tmp_path, files, words):
    with pytest.raises(TwinError, match=words):
        read_guide_points(save_guide_points(tmp_path, files))


@pytest.mark.real_data
def test_real_guide_points():
    first, second = (
        read_guide_points(data(f"bivme/{name}")).contours for name in ("contours", "contours-second-subject")
    )
    assert first.frames == 25 and first.views[5:] == (
        View.FOUR_CHAMBER,
        View.THREE_CHAMBER,
        View.TWO_CHAMBER,
        View.OTHER,
    )
    volumes = np.nansum(first.lv_area, axis=1)
    assert 1 - volumes[10] / volumes[0] == pytest.approx(0.68, abs=0.02)
    assert second.frames == 2 and [line[:7] for line in second.left_out] == ["slice 4"]
    assert np.ptp(np.bincount(second.frame)) < 200
