import gzip
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK
from pydicom import uid
from scipy.spatial.transform import Rotation

from tests import echo_files as files
from tests.echo_files import enhanced_volume, restored, save_dicom, save_metaimage, save_nifti, save_nrrd, scaled
from twin import TwinError
from twin.io.echo import read_echo

VOXELS = np.random.default_rng(0).integers(0, 256, (5, 12, 10, 8), np.uint8)
AFFINE = np.eye(4)
AFFINE[:3] = np.column_stack([Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() * (9, 10, 11), (-40, 25, 7)])
WRITERS = {
    "a.nii": save_nifti,
    "a.Nii.GZ": save_nifti,
    "a.NRRD": save_nrrd,
    "a.nhdr": lambda *given: save_nrrd(*given, encoding="gzip", kind="time"),
    "a.seq.nrrd": lambda *given: save_nrrd(*given, time_axis=0, space="right-anterior-superior", encoding="gzip"),
    "kindless.nrrd": lambda *given: save_nrrd(*given, time_axis=0, kind=None, space="left-anterior-superior"),
    "a.MHA": lambda *given: save_metaimage(*given, compressed=True),
    "a.mhd": save_metaimage,
    "IM_0001": lambda path, *given: save_dicom(path, enhanced_volume(*given, doppler=True)),
}


def check(echo, voxels=VOXELS):
    np.testing.assert_array_equal(echo.images, voxels)
    np.testing.assert_allclose(echo.affine, AFFINE, atol=1e-4)
    return echo


def refused(path, *words, **options):
    with pytest.raises(TwinError) as caught:
        read_echo(path, **options)
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert not any(secret in message for secret in ("Quixote", "ZQ-9", "1947")) and "\n" not in message


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_storage_order_gives_the_same_volume(name, tmp_path):
    for frames, order, flips in ((5, (0, 1, 2), ()), (3, (2, 0, 1), (1,)), (1, (1, 0, 2), (0, 2))):
        echo = read_echo(WRITERS[name](tmp_path / name, *restored(VOXELS[:frames], AFFINE, order, flips)))
        assert not check(echo, VOXELS[:frames]).notes


@pytest.mark.parametrize("name", ["a.nii", "a.nhdr", "a.mhd"])
def test_units_are_told_from_the_size_and_any_number_type_is_read(name, tmp_path):
    for unit, factor, kind in (("cm", 0.1, ">i2"), ("m", 0.001, "f4"), ("um", 1000, "f8")):
        echo = check(read_echo(WRITERS[name](tmp_path / name, VOXELS.astype(kind), scaled(AFFINE, factor))))
        assert f"only in {unit}," in echo.notes[0]


def test_a_stated_unit_is_believed_unless_it_is_impossible(tmp_path):
    path, metres, centimetres = tmp_path / "a.nii", scaled(AFFINE, 0.001), scaled(AFFINE, 0.1)
    assert not check(read_echo(save_nifti(path, VOXELS, metres, "meter"))).notes
    assert check(read_echo(save_nifti(path, VOXELS, metres, "mm"))).notes
    refused(save_nifti(path, VOXELS, centimetres, "mm"), "anatomy.units: cm")
    check(read_echo(path, "cm"))
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS, AFFINE, space_units='"cm" "cm" "cm"'), "anatomy.units: mm")
    refused(save_nifti(path, VOXELS, scaled(AFFINE, 0.02)), "longest side")
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS[:1], AFFINE, space_directions=None), "voxel sizes are missing")
    refused(save_metaimage(tmp_path / "a.mha", VOXELS, AFFINE, ElementSpacing=None), "voxel sizes are missing")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_files_that_itk_writes(suffix, tmp_path):
    frames = [SimpleITK.GetImageFromArray(frame.T) for frame in VOXELS]
    for frame in frames:
        frame.SetSpacing((9, 10, 11))
        frame.SetOrigin(AFFINE[:3, 3])
        frame.SetDirection((AFFINE[:3, :3] / (9, 10, 11)).ravel())
    for image in (SimpleITK.JoinSeries(frames), SimpleITK.Compose(frames)):
        SimpleITK.WriteImage(image, tmp_path / f"a{suffix}", useCompression=True)
        check(read_echo(tmp_path / f"a{suffix}"))


def test_scaled_voxels_and_those_that_are_not_numbers(tmp_path):
    image = nibabel.Nifti2Image(np.moveaxis(VOXELS, 0, 3), files.RAS @ AFFINE)
    image.header.set_slope_inter(0.5, 3)
    image.to_filename(tmp_path / "a.nii")
    check(read_echo(tmp_path / "a.nii"), VOXELS / 2 + 3)
    decibels = np.where(VOXELS > 9, VOXELS - 255.0, np.nan)
    check(read_echo(str(save_nifti(tmp_path / "a.nii", decibels, AFFINE))), np.maximum(VOXELS, 10) - 255.0)


def test_a_header_without_directions_says_that_the_heart_may_be_mirrored(tmp_path):
    affine, image = np.diag([9.0, 10, 11, 1]), nibabel.Nifti1Image(VOXELS[0], None)
    image.header.set_zooms((9, 10, 11))
    image.to_filename(tmp_path / "bare.nii")
    image.header.set_sform(np.eye(4))
    image.to_filename(tmp_path / "unit.nii")
    bare = dict.fromkeys(("space_directions", "space_origin"))
    save_nrrd(tmp_path / "a.nrrd", VOXELS[:1], affine, spacings="9 10 11", **bare)
    save_metaimage(tmp_path / "a.mha", VOXELS[:1], affine, TransformMatrix=None)
    for echo in map(read_echo, tmp_path.iterdir()):
        assert np.allclose(echo.affine[:3, :3], affine[:3, :3]) and "mirrored" in echo.notes[0]


def test_a_file_for_each_frame_is_read_in_natural_order(tmp_path):
    paths = [save_nrrd(tmp_path / f"t{8 + n}.nhdr", frame[None], AFFINE) for n, frame in enumerate(VOXELS)]
    assert len(check(read_echo(tmp_path)).files) == 10
    assert not check(read_echo(paths)).notes
    assert "order" in check(read_echo(sorted(paths))).notes[0]
    named = [save_nifti(tmp_path / name, VOXELS[n : n + 1], AFFINE) for n, name in enumerate(["z.nii", "a.nii"])]
    check(read_echo(named), VOXELS[:2])
    refused(tmp_path, "not numbered")
    refused([named[0], save_nifti(named[1], VOXELS[:1], scaled(AFFINE, 1.1))], "a.nii", "two acquisitions")
    refused([named[0], save_nifti(named[1], VOXELS, AFFINE)], "4D")


def test_a_dicom_folder_with_a_file_for_each_time_among_other_things(tmp_path):
    for time, name in enumerate("caebd"):
        dataset = enhanced_volume(VOXELS[time : time + 1], AFFINE, time)
        if time == 1:
            dataset.compress(uid.RLELossless)
        elif time == 2:
            dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
        save_dicom(tmp_path / "3d" / name, dataset)
    shutil.copy(tmp_path / "3d" / "a", tmp_path / "copy of a")
    save_dicom(tmp_path / "clip", files.ultrasound(VOXELS[0]))
    check(read_echo(tmp_path))
    check(read_echo(sorted((tmp_path / "3d").iterdir())))
    save_dicom(tmp_path / "again", enhanced_volume(VOXELS, AFFINE))
    refused(tmp_path, "2 3D acquisitions")
    save_dicom(tmp_path / "again", enhanced_volume(VOXELS[:1], AFFINE, 5, PatientID="another"))
    refused(tmp_path, "two patients")
    save_dicom(tmp_path / "again", enhanced_volume(VOXELS[:1, ..., :5], AFFINE, 5))
    refused(tmp_path, "lack planes")


def test_dicom_slices_with_positions(tmp_path):
    for z in range(8):
        geometry = {
            "ImagePositionPatient": (AFFINE @ (0, 0, z, 1))[:3].round(6).tolist(),
            "ImageOrientationPatient": (AFFINE[:3, :2] / (9, 10)).T.ravel().round(8).tolist(),
            "PixelSpacing": [10, 9],
        }
        save_dicom(tmp_path / f"{7 - z}.dcm", files.ultrasound(VOXELS[0, :, :, z].T, **geometry))
    check(read_echo(tmp_path), VOXELS[:1])
    (tmp_path / "3.dcm").unlink()
    refused(tmp_path, "missing")


@pytest.mark.parametrize(
    ("maker", "group", "creator", "words"),
    [
        ("Philips Medical Systems", 0x3001, "Philips3D", ["3DDCM", "patcher"]),
        ("Philips Medical Systems", 0x200D, "Philips US Imaging DD 033", ["Philips", "QLAB"]),
        ("GE Healthcare", 0x7FE1, "KRETZ_US", ["Kretz", "SlicerHeart"]),
        ("", 0x7FE1, "GEMS_Ultrasound_MovieGroup_001", ["Vivid", "Image3dAPI"]),
        ("SIEMENS", 0x0119, "SIEMENS Ultrasound SC2000", ["Siemens"]),
        ("CANON_MEC", 0x7015, "PMTF INFORMATION DATA", ["Canon"]),
        ("Philips", 0x7FDF, "TomTec", ["TomTec"]),
        ("Quixote Ltd", 0x0011, "Quixote", ["private data"]),
    ],
)
def test_a_closed_format_gets_the_export_named(maker, group, creator, words, tmp_path):
    dataset = files.ultrasound(VOXELS[0], Manufacturer=maker)
    dataset.private_block(group, creator, create=True).add_new(1, "OB", bytes(5000))
    refused(save_dicom(tmp_path / "IM_0001", dataset), "closed format", "Cartesian", *words)


def test_other_files_are_refused_by_name(tmp_path):
    for name, content, word in (
        ("a.VOL", b"", "Kretz"),
        ("a.dat", b"KRETZFILE 1.0   ", "Kretz"),
        ("a.avi", b"RIFF", "2D clip"),
        ("a.raw", b"123", ".mhd"),
        ("a.h5", b"\x89HDF", "Cartesian"),
        *((f"a{suffix}", b"no image", "damaged") for suffix in (".nii", ".nrrd", ".mha")),
    ):
        (tmp_path / name).write_bytes(content)
        refused(tmp_path / name, word)
    refused(save_dicom(tmp_path / "mr", files.ultrasound(VOXELS[0], Modality="MR")), "anatomy.cine")
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS[:3], AFFINE, 0, "RGB-color"), "colour")
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS[:1], AFFINE, labels='"r" "theta" "phi"'), "scan-converted")
    refused(save_nifti(tmp_path / "a.nii", VOXELS, np.diag([12, 0.14, 0.17, 1])), "scan-converted")


def test_a_2d_clip_is_refused_however_it_is_stored(tmp_path):
    x, y = np.indices((64, 64))
    clip = (np.random.default_rng(0).integers(0, 256, (60, 64, 64)) * (abs(x - 32) < 0.6 * y)).astype(np.uint8)
    affine = np.diag([2.0, 2, 1, 1])
    refused(save_dicom(tmp_path / "clip", files.ultrasound(clip)), "2D clip")
    for name in ("a.nii", "a.NRRD", "a.mhd"):
        for voxels in (clip[..., None], np.moveaxis(clip, 0, 2)[None], np.moveaxis(clip[:20] + 1, 0, 2)[None]):
            refused(WRITERS[name](tmp_path / name, voxels, affine), "2D clip")
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS[:1], AFFINE, kinds="space space time"), "2D clip")
    refused(save_nifti(tmp_path / "rgb.nii", np.array([np.moveaxis(clip, 0, 2)] * 3), affine), "2D clip")


def test_time_before_the_space_axes_is_told_from_a_padded_crop(tmp_path):
    x, y, z = np.indices((32, 32, 32))
    speckle, affine = np.random.default_rng(0).integers(1, 256, (30, 32, 32, 32), np.uint8), np.diag([4.0, 4, 4, 1])
    beat = speckle * (np.maximum(abs(x - 16), abs(y - 16)) < 0.6 * z)
    for order in ((3, 0, 1, 2), (1, 0, 3, 2)):  # the file's axes are t, x, y, z and then t, z, y, x
        refused(save_nifti(tmp_path / "a.nii", beat.transpose(order), affine), "time last")
    for voxels in (beat, speckle * (np.maximum(abs(x - 16), abs(y - 16)) < 12)):
        assert np.array_equal(read_echo(save_nifti(tmp_path / "a.nii", voxels, affine)).images, voxels)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    last = read_echo(WRITERS[name](tmp_path / name, VOXELS, AFFINE)).files[-1]
    last.write_bytes(last.read_bytes()[:-900])
    refused(tmp_path / name, "cut short")


def test_sizes_are_refused_from_the_header_alone(tmp_path):
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS, AFFINE, sizes="900 900 900 30"), "limit")
    refused(save_nrrd(tmp_path / "a.nrrd", VOXELS, AFFINE, sizes="300 300 300 20", type="double"), "limit")
    refused(save_metaimage(tmp_path / "a.mha", VOXELS, AFFINE, DimSize=[12, 10, 8, 5000]), "limit")
    header = nibabel.Nifti1Header()
    header.set_data_shape((900, 900, 900, 30))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    refused(tmp_path / "a.nii.gz", "limit")
    refused(save_dicom(tmp_path / "a", enhanced_volume(VOXELS, AFFINE, Rows=60_000, Columns=60_000)), "limit")
    refused(save_dicom(tmp_path / "a", enhanced_volume(VOXELS, AFFINE, NumberOfFrames=10**9)), "limit")


def test_a_detached_header_reads_only_its_own_folder(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (inner / "link.raw").symlink_to(tmp_path / "a.raw")
    for name in ("../a.raw", str(tmp_path / "a.raw"), "link.raw"):
        refused(save_nrrd(inner / "a.nhdr", VOXELS, AFFINE, data_file=name), "outside its own folder")
        refused(save_metaimage(inner / "a.mhd", VOXELS, AFFINE, ElementDataFile=name), "outside its own folder")
    refused(save_metaimage(inner / "a.mhd", VOXELS, AFFINE, ElementDataFile="LIST"), "several files")
    read_echo(save_metaimage(inner / "a.mhd", VOXELS, AFFINE)).files[1].unlink()
    refused(inner / "a.mhd", "not beside it")
