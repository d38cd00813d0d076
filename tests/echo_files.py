"""Writes (frame, x, y, z) voxels with an affine to LPS mm in each of echo's formats, without the readers' libraries
where the format is simple enough."""

import gzip
import zlib

import nibabel
import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedUSVolumeStorage, ExplicitVRLittleEndian, generate_uid

PATIENT = {"PatientName": "Quixote^Zebedee", "PatientID": "ZQ-90210", "PatientBirthDate": "19470311"}
RAS = np.diag([-1.0, -1, 1, 1])
_NRRD_TYPES = {"uint8": "unsigned char", "int16": "short", "float32": "float", "float64": "double"}
_META_TYPES = {"uint8": "MET_UCHAR", "int16": "MET_SHORT", "float32": "MET_FLOAT", "float64": "MET_DOUBLE"}


def restored(voxels, affine, order=(0, 1, 2), flips=()):
    """The same volume in another storage order."""
    affine = affine.copy()
    for axis in flips:
        affine[:, 3] += (voxels.shape[1 + axis] - 1) * affine[:, axis]
        affine[:, axis] *= -1
    voxels = np.flip(voxels, [1 + axis for axis in flips]).transpose(0, *np.add(order, 1))
    return voxels, affine[:, [*order, 3]]


def scaled(affine, factor):
    return np.diag([factor, factor, factor, 1]) @ affine


def save_nifti(path, voxels, affine, unit="unknown"):
    image = nibabel.Nifti1Image(np.moveaxis(voxels, 0, 3) if len(voxels) > 1 else voxels[0], RAS @ affine)
    image.header.set_xyzt_units(unit)
    image.header["descrip"] = PATIENT["PatientName"]
    path.write_bytes(gzip.compress(image.to_bytes(), 1) if path.suffix.lower() == ".gz" else image.to_bytes())
    return path


def save_nrrd(path, voxels, affine, time_axis=3, kind="list", space="left-posterior-superior", **fields):
    """A field of None is left out."""
    signs = {"left": 1, "right": -1}[space.split("-")[0]], {"posterior": 1, "anterior": -1}[space.split("-")[1]], 1
    vectors = [f"({','.join(map(str, column * signs))})" for column in affine[:3].T]
    array, kinds, directions = voxels[0], ["domain"] * 3, vectors[:3]
    if len(voxels) > 1:
        array = np.moveaxis(voxels, 0, time_axis)
        kinds.insert(time_axis, kind)
        directions.insert(time_axis, "none")
    header = {
        "type": _NRRD_TYPES[voxels.dtype.name],
        "dimension": array.ndim,
        "space": space,
        "sizes": " ".join(map(str, array.shape)),
        "space directions": " ".join(directions),
        "kinds": kind and " ".join(kinds),
        "endian": "big" if voxels.dtype.byteorder == ">" else "little",
        "encoding": "raw",
        "space origin": vectors[3],
        "content": PATIENT["PatientName"],
    } | {key.replace("_", " "): value for key, value in fields.items()}
    data = array.tobytes("F") if header["encoding"] == "raw" else gzip.compress(array.tobytes("F"), 1)
    if path.suffix.lower() == ".nhdr":
        header.setdefault("data file", path.stem + ".raw")
        (path.parent / header["data file"]).write_bytes(data)
        data = b""
    text = "".join(f"{key}: {value}\n" for key, value in header.items() if value is not None)
    path.write_bytes(f"NRRD0005\n# a comment\n{text}axis 0 index type:=numeric\n\n".encode() + data)
    return path


def save_metaimage(path, voxels, affine, compressed=False, **fields):
    count, spacing = 3 + (len(voxels) > 1), np.linalg.norm(affine[:3, :3], axis=0)
    directions = np.eye(count)
    directions[:3, :3] = (affine[:3, :3] / spacing).T
    data = np.moveaxis(voxels, 0, 3).tobytes("F")
    data = zlib.compress(data, 1) if compressed else data
    header = {
        "ObjectType": "Image",
        "NDims": count,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": voxels.dtype.byteorder == ">",
        "CompressedData": compressed,
        "CompressedDataSize": len(data) if compressed else None,
        "TransformMatrix": directions.ravel(),
        "Offset": [*affine[:3, 3], 0][:count],
        "ElementSpacing": [*spacing, 40][:count],
        "DimSize": [*voxels.shape[1:], len(voxels)][:count],
        "ElementType": _META_TYPES[voxels.dtype.name],
    } | fields
    header.setdefault("ElementDataFile", path.stem + ".raw" if path.suffix.lower() == ".mhd" else "LOCAL")
    if header["ElementDataFile"] != "LOCAL":
        (path.parent / header["ElementDataFile"]).write_bytes(data)
        data = b""
    lines = [f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in header.items() if value is not None]
    path.write_bytes("".join(lines).encode() + data)
    return path


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def ultrasound(pixels, **attributes):
    """A DICOM data set of (frame, row, column) pixels."""
    dataset = item(Modality="US", SeriesInstanceUID="1.2.3", SOPInstanceUID=generate_uid(), **PATIENT)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.3.1"
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def enhanced_volume(voxels, affine, start=0, doppler=False, **attributes):
    """Its planes are shuffled. `start` is the number of its first time."""
    kinds = ["TISSUE_INTENSITY", "FLOW_VELOCITY"][: 1 + doppler]
    planes = list(np.ndindex(len(voxels), voxels.shape[3], len(kinds)))
    np.random.default_rng(0).shuffle(planes)
    pixels = np.array([voxels[time, :, :, z].T // (1 + kind) for time, z, kind in planes])
    dataset = ultrasound(pixels, SOPClassUID=EnhancedUSVolumeStorage, **attributes)
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=spacing[::-1].round(8).tolist())],
            PlaneOrientationVolumeSequence=[item(ImageOrientationVolume=(affine[:3, :2] / spacing).T.ravel().tolist())],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionVolumeSequence=[item(ImagePositionVolume=(affine @ (0, 0, z, 1))[:3].tolist())],
            TemporalPositionSequence=[item(TemporalPositionTimeOffset=0.04 * (start + time))],
            ImageDataTypeSequence=[item(DataType=kinds[kind])],
        )
        for time, z, kind in planes
    ]
    return dataset


def save_dicom(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
