"""openCARP meshes: points, elements and fibres in files of one stem, as text (.pts) or binary (.bpts)."""

from pathlib import Path

import numpy as np

from twin.errors import TwinError, located
from twin.io.mesh_file import Fields, MeshFile

FIBRE_SUFFIXES = (".lon", ".blon")
SUFFIXES = (".pts", ".bpts", ".elem", ".belem", *FIBRE_SUFFIXES)
_HEADER_BYTES = 1024
_ONLY_TETRAHEDRA = "it has elements other than tetrahedra (Tt). Convert or remove them, for example with meshtool."


def read_mesh(path: Path) -> MeshFile:
    """`path` is any one of the files, or their stem."""
    stem = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    binary_first = path.suffix.lower().startswith(".b")

    def sibling(kind: str) -> Path | None:
        endings = [f".b{kind}", f".{kind}"] if binary_first else [f".{kind}", f".b{kind}"]
        return next((file for end in endings if (file := stem.with_name(stem.name + end)).is_file()), None)

    points_file, elements_file, fibre_file = sibling("pts"), sibling("elem"), sibling("lon")
    if not points_file or not elements_file:
        raise TwinError("name a mesh file. An openCARP mesh needs .pts and .elem (or .bpts and .belem) side by side.")
    with located(points_file.name):
        points = _read_points(points_file)
    with located(elements_file.name):
        elements = _read_elements(elements_file)
    cell_data: Fields = {"tags": elements[:, 4]} if elements.shape[1] > 4 else {}
    if fibre_file:
        with located(fibre_file.name):
            cell_data |= read_fibres(fibre_file, len(elements))
    files = tuple(filter(None, (points_file, elements_file, fibre_file)))
    return MeshFile(points, elements[:, :4], cell_data=cell_data, files=files)


def read_fibres(path: Path, cell_count: int) -> Fields:
    """(cell, 3) `fibre`, and `sheet` if the file has it."""
    if path.suffix.lower() == ".blon":
        (axes, _), values = _binary(path, 2, "f4")
    else:
        lines = _lines(path)
        lines = lines[1:] if lines and len(lines[0].split()) == 1 else lines  # the header is optional
        values = _numbers(lines, float)
        axes = values.shape[1] // 3
    vectors = _rows(values, cell_count, 3 * axes)
    return {name: vectors[:, 3 * i : 3 * i + 3] for i, name in enumerate(("fibre", "sheet")[:axes])}


def _read_points(path: Path) -> np.ndarray:
    if path.suffix == ".bpts":
        (count,), values = _binary(path, 1, "f4")
        return _rows(values, count, 3)
    lines = _lines(path)
    return _rows(_numbers(lines[1:], float), _count(lines), 3)


def _read_elements(path: Path) -> np.ndarray:
    """Four nodes a row, then the tag if there is one."""
    if path.suffix == ".belem":
        (count,), values = _binary(path, 1, "i4")
        if values[::6].any():  # a record is its type (0 for a tetrahedron), its nodes and its tag
            raise TwinError(_ONLY_TETRAHEDRA)
        return _rows(values, count, 6)[:, 1:]
    lines = _lines(path)
    if not all(line.startswith("Tt") for line in lines[1:]):
        raise TwinError(_ONLY_TETRAHEDRA)
    values = _numbers([line[2:] for line in lines[1:]], int)
    return _rows(values, _count(lines), 4 if values.shape[1] == 4 else 5)


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()]


def _count(lines: list[str]) -> int:
    return int(_numbers([line.split()[0] for line in lines[:1]], int)[0, 0])


def _numbers(lines: list[str], kind: type) -> np.ndarray:
    if not lines:
        raise TwinError("it holds no data. Export it again.")
    try:
        return np.loadtxt(lines, kind, ndmin=2)
    except ValueError as error:
        raise TwinError(f"{str(error).split(';')[0].rstrip('.')}. Export it again.") from error


def _binary(path: Path, count_fields: int, kind: str) -> tuple[list[int], np.ndarray]:
    """The header's counts and the payload. After the counts comes the byte order, 0 for little-endian."""
    content = path.read_bytes()
    header = content[:_HEADER_BYTES].split(b"\0")[0].split()
    if len(content) < _HEADER_BYTES or len(header) <= count_fields or not all(word.isdigit() for word in header):
        raise TwinError("it has no openCARP header. Export it again.")
    order = "<" if int(header[count_fields]) == 0 else ">"
    values = np.frombuffer(content, order + kind, (len(content) - _HEADER_BYTES) // 4, _HEADER_BYTES)
    return [int(word) for word in header[:count_fields]], values.astype(kind)


def _rows(values: np.ndarray, count: int, width: int) -> np.ndarray:
    if not width or values.size != count * width:
        found = f"{values.size / max(width, 1):g}"
        raise TwinError(f"it should have {count} rows of {width} numbers, but has {found}. Export it again.")
    return values.reshape(count, width)
