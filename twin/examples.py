"""The scenarios that ship with the package."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from twin.errors import TwinError, located, suggest

SCHEMA_FILE = "twin.schema.json"
DEMO_CINE, DEMO_LGE, DEMO_LABELS = "demo-cine.nii.gz", "demo-lge.nii.gz", "demo-lge-labels.nii.gz"
_HERE = Path(__file__).parent
FOLDER = _HERE / "scenarios" if (_HERE / "scenarios").is_dir() else _HERE.parent / "scenarios"  # wheel or checkout


def example(name: str) -> Path:
    names = sorted(path.stem for path in FOLDER.glob("*.yaml"))
    if name not in names:
        raise TwinError(f"there is no example '{name}'. {suggest(name, names)}")
    return FOLDER / f"{name}.yaml"


def is_demo_patient(hashes: Mapping[str, str]) -> bool:
    """Whether a result's input hashes start with the bundled cine's, under whatever name."""
    from twin.io.hashes import file_hash

    return next(iter(hashes.values()), None) == file_hash(FOLDER / DEMO_CINE)


def start_from(name: str, destination: Path) -> Path:
    """Copy an example to a new file, or to `scenario.yaml` in a folder, with the JSON Schema beside it."""
    from twin.scenario.json_schema import json_schema

    text = f"# yaml-language-server: $schema={SCHEMA_FILE}\n{example(name).read_text('utf-8')}"
    path = destination if destination.suffix.lower() in (".yaml", ".yml") else destination / "scenario.yaml"
    with located(path):
        if path.exists():
            raise TwinError("it exists already and was left alone. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name(SCHEMA_FILE).write_text(json.dumps(json_schema(), indent=1), "utf-8")
        for source in (*FOLDER.glob(f"{name}.csv"), *FOLDER.glob(f"{name}-*.nii.gz")):  # its recording or images
            if not path.with_name(source.name).exists():
                shutil.copyfile(source, path.with_name(source.name))
        path.write_text(text, "utf-8")
    return path
