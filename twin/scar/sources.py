"""The maps of a scenario's imaged and predicted scars."""

from contextlib import AbstractContextManager
from pathlib import Path

from twin.anatomy.heart import Heart
from twin.errors import TwinError, located
from twin.io.dicom_headers import dicom_files
from twin.io.hashes import hashes_by_name, joint_hash
from twin.io.nifti import is_nifti
from twin.progress import Progress
from twin.scar.maps import ScarMap
from twin.scenario.schema import Scar
from twin.scenario.study import Study


def scar_hashes(study: Study) -> dict[str, str]:
    """Of every file that a scar names, so that a missing one is reported before the heart is built."""
    files: list[Path] = []
    series: dict[str, None] = {}
    for scar, place in _origins(study).items():
        weights = scar.predicted.weights if scar.predicted else None
        for key, name in (("lge", scar.lge), ("image", scar.image), ("predicted.weights", weights)):
            if name and key == "image" and not is_nifti(Path(name)):
                with located(place, "scar.image"):
                    series[joint_hash(dicom_files(study.path(name)))] = None
            elif name:
                with _about(place, key, name):
                    files.append(study.path(name))
                    if not files[-1].is_file():
                        raise TwinError("it is a folder. Give a file; a DICOM series goes in scar.image.")
    return hashes_by_name(files) | {f"LGE series {number}": digest for number, digest in enumerate(series, 1)}


def read_scars(study: Study, heart: Heart, progress: Progress, device: str) -> dict[Scar, ScarMap]:
    """By `Scar.origin`."""
    maps = {}
    for scar, place in _origins(study).items():
        if scar.lge:
            from twin.scar.lge import measure_lge  # its imports would slow every other scar

            progress("Registering the LGE", 0, 0)
            with _about(place, "lge", scar.lge):
                maps[scar] = measure_lge(
                    heart, study.path(scar.lge), scar, study.path(scar.image) if scar.image else None
                )
        else:
            progress("Predicting the scar", 0, 0)
            with _about(place, "predicted"):
                maps[scar] = _predicted(study, heart, scar, device)
    return maps


def _predicted(study: Study, heart: Heart, scar: Scar, device: str) -> ScarMap:
    from twin.scar.prediction import predict_scar

    assert scar.predicted
    if not heart.motion:
        raise TwinError("scar is predicted from motion, and this heart has none. Build it from a scan of a beat.")
    weights = study.path(scar.predicted.weights) if scar.predicted.weights else None
    return predict_scar(heart.motion.surface, weights, scar.predicted.threshold, device)


def _origins(study: Study) -> dict[Scar, str]:
    """Each with the first case that has it."""
    origins: dict[Scar, str] = {}
    for case in study.cases:
        if case.settings.scar.lge or case.settings.scar.predicted:
            origins.setdefault(case.settings.scar.origin, case.place)
    return origins


def _about(place: str, key: str, name: str = "") -> AbstractContextManager[None]:
    """What may be a DICOM export is not named."""
    return located(place, f"scar.{key}", name if key != "lge" or is_nifti(Path(name)) else "")
