"""SHA-256 hashes of input files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hashes_by_name(files: Iterable[Path]) -> dict[str, str]:
    """The folder is added only where two files share a name."""
    hashes: dict[str, str] = {}
    for path in dict.fromkeys(files):
        hashes[f"{path.parent.name}/{path.name}" if path.name in hashes else path.name] = file_hash(path)
    return hashes


def joint_hash(files: Iterable[Path]) -> str:
    """Of the files' sorted hashes, so that their names and order do not count."""
    return hashlib.sha256("".join(sorted(map(file_hash, files))).encode()).hexdigest()
