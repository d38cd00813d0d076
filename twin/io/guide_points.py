"""biv-me's guide points: a GPFile for each frame, or one for all. Each slice's plane is read off its points."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from twin.errors import TwinError, located, suggest
from twin.io.contours import REORDERED, Border, Contours, View, enclosed_area
from twin.io.slices import MAX_PHASES, MAX_SLICES, MIN_SLICES, Traced
from twin.io.tables import is_number, numbers, read_rows
from twin.io.views import TYPICAL_SEPTUM, long_axis_view
from twin_solvers.arrays import Floats, Mask, dot, reject, unit

MAX_BYTES = 50 * 10**6  # of all the files
_PARALLEL = np.cos(np.radians(20))
_WHOLE_RV = 0  # the RV's endocardium before it is split into septum and free wall
_BORDERS = {
    "LV_ENDOCARDIAL": Border.LV_ENDOCARDIUM,
    "LV_EPICARDIAL": Border.LV_EPICARDIUM,
    "RV_SEPTUM": Border.RV_SEPTUM,
    "RV_FREEWALL": Border.RV_ENDOCARDIUM,
    "RV_OUTLET": Border.RV_ENDOCARDIUM,
    "RV_ENDOCARDIAL": _WHOLE_RV,
    "RV_EPICARDIAL": Border.RV_EPICARDIUM,
    "RV_INSERT": Border.RV_INSERTION,
    "MITRAL_VALVE": Border.MITRAL_VALVE,
    "AORTA_VALVE": Border.AORTIC_VALVE,
    "TRICUSPID_VALVE": Border.TRICUSPID_VALVE,
    "PULMONARY_VALVE": Border.PULMONARY_VALVE,
    "APEX_POINT": Border.APEX,
    "APEX_EPI_POINT": Border.APEX,
}
_LEFT = (Border.LV_ENDOCARDIUM, Border.LV_EPICARDIUM)
_VALVES = {Border.MITRAL_VALVE: _LEFT, Border.AORTIC_VALVE: _LEFT, Border.TRICUSPID_VALVE: (Border.RV_ENDOCARDIUM,)}
_NOT_VENTRICLES = re.compile(r"[LR]A|LAA|[LR]PV|[SI]VC|.*_(PHANTOM|EXTENT)|APEX_ENDO_POINT|EXCLUDED|REMOVED")
_COLUMNS = ("x", "y", "z", "contourtype", "sliceid", "weight", "timeframe")
_ROW = np.dtype([("point", float, 3), ("border", int), ("short", bool), ("slice", int), ("frame", int)])


def read_guide_points(path: Path) -> Traced:
    """`path` is the folder of the GPFiles, or one of them."""
    files = _files(path)
    table, count, left_out = _evenly_framed(_read_frames(files))
    ids, table["slice"] = np.unique(table["slice"], return_inverse=True)
    short = np.bincount(table["slice"], table["short"]) > 0
    if len(ids) > MAX_SLICES:
        raise TwinError(f"it has {len(ids)} slices, over the limit of {MAX_SLICES}. Check the fifth column.")
    cavity = table[(table["border"] == Border.LV_ENDOCARDIUM) & table["short"]]
    _check_heart(cavity)
    origins, normals = _planes(table, len(ids))
    stack = normals[short][np.argmax(np.abs(normals[short] @ normals[short].T).sum(axis=1))]
    askew = short & (np.abs(normals @ stack) < _PARALLEL)
    left_out += tuple(f"slice {number}: it is called short axis, but lies across the others" for number in ids[askew])
    table, short = table[~askew[table["slice"]]], short & ~askew
    areas = np.full((3, count, len(ids)), np.nan)
    order = np.lexsort((table["slice"], table["frame"]))
    ends = np.flatnonzero(np.diff(table["frame"][order] * len(ids) + table["slice"][order])) + 1
    parts = [_sorted_out(part) for part in np.split(table[order], ends)]
    for part in parts:
        if len(part) and short[part["slice"][0]]:
            areas[:, part["frame"][0], part["slice"][0]] = _areas(part, normals[part["slice"][0]])
    table, notes = np.concatenate(parts), []
    if count == 2 and np.nansum(areas[0, 1]) > 1.1 * np.nansum(areas[0, 0]):
        table["frame"], areas = 1 - table["frame"], areas[:, ::-1]
        notes.append(REORDERED)
    contours = Contours(
        points=table["point"].copy(),
        border=table["border"].copy(),
        frame=table["frame"].copy(),
        slice=table["slice"].copy(),
        names=tuple(f"slice {number}" for number in ids),
        views=_views(table, short, origins, normals),
        normals=normals,
        frames=count,
        left_out=left_out,
        notes=tuple(notes),
        origins=origins,
        lv_area=areas[0],
        rv_area=areas[1],
        wall_area=areas[2],
    )
    return Traced(contours, (), tuple(files))


def _files(path: Path) -> list[Path]:
    named = re.compile(r"(gpfile|gp_points).*\.(txt|csv|tsv)", re.IGNORECASE)
    files = [path] if path.is_file() else sorted(file for file in path.iterdir() if named.fullmatch(file.name))
    if not files:
        raise TwinError("it holds no guide points. Give the folder with GPFile_000.txt and the other frames.")
    if len(files) > MAX_PHASES or sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise TwinError(f"it is over the limit of {MAX_PHASES} files and {MAX_BYTES // 10**6} MB. Keep one cycle.")
    return files


def _read_frames(files: list[Path]) -> dict[int, np.ndarray]:
    """The last column counts each slice's own phases, so a file of one frame goes by the number in its name."""
    shared: dict[int, np.ndarray] = {}
    single: dict[int, np.ndarray] = {}
    for file in files:
        digits = re.findall(r"\d+", file.stem)
        with located(f"GPFile {digits[-1]}" if digits and len(files) > 1 else None):
            table = _read_table(file)
            if len(np.unique(table[["slice", "frame"]])) > len(np.unique(table["slice"])):
                shared |= {int(frame): table[table["frame"] == frame] for frame in np.unique(table["frame"])}
            elif len(table):
                frame = int(digits[-1]) if digits else int(table["frame"][0])
                if frame in single:
                    raise TwinError(f"two files hold frame {frame}. Keep one set of GPFiles in the folder.")
                single[frame] = table
    if not shared and not single:
        raise TwinError("no heart is drawn in it: it has no points on the ventricles. Export the contours again.")
    return shared | single


def _read_table(file: Path) -> np.ndarray:
    rows = read_rows(file)
    start = next((index for index, row in enumerate(rows) if sum(map(is_number, row.cells)) > 2), len(rows))
    *coordinates, kind_column, slices, weights, frames = _columns(rows[start - 1].cells if start else [])
    rows = [row for row in rows[start:] if row.cells != rows[start - 1].cells or not start]  # joined files' headers
    table = np.zeros(len(rows), _ROW)
    if not rows:
        return table
    values = numbers(rows, [*coordinates, slices, weights, frames])
    if np.abs(values).max() > 10**6:
        raise TwinError("a number is too large to be a position in mm, a slice or a frame. Correct it.")
    kinds = {}
    for kind, line in {row[kind_column]: row.line for row in reversed(rows)}.items():
        name = re.sub(r"^(SAX|LAX|OUTLET)_", "", kind.upper().removeprefix("CONTOURTYPE."))
        if name not in _BORDERS and not _NOT_VENTRICLES.fullmatch(name):
            close = suggest(name, map(str.lower, _BORDERS))
            raise TwinError(f"line {line}: {kind[:30]!r} is not a contour type. {close}")
        kinds[kind] = _BORDERS.get(name, -1), "SAX_" in kind.upper()
    table["point"], table["slice"], table["frame"] = values[:, :3], values[:, 3].round(), values[:, 5].round()
    table["border"], table["short"] = np.array([kinds[row[kind_column]] for row in rows]).T
    return table[(table["border"] >= 0) & (values[:, 4] > 0)]


def _columns(header: list[str]) -> list[int]:
    """By their headings, or in biv-me's order where those are not all there."""
    names = [re.sub(r"[\W_]", "", cell.lower()).replace("frameid", "sliceid") for cell in header]
    return [names.index(name) for name in _COLUMNS] if set(_COLUMNS) <= set(names) else list(range(len(_COLUMNS)))


def _evenly_framed(frames: dict[int, np.ndarray]) -> tuple[np.ndarray, int, tuple[str, ...]]:
    """One table with frames from 0, their count, and the frames between that have no file."""
    given = np.array(sorted(frames))
    step = max(int(np.gcd.reduce(np.diff(given))), 1)
    wanted = range(given[0], given[-1] + 1, step)
    if len(wanted) > MAX_PHASES:
        raise TwinError(
            f"its frames run from {given[0]} to {given[-1]}, over the limit of {MAX_PHASES}. Renumber them."
        )
    for number, table in frames.items():
        table["frame"] = wanted.index(number)
    left_out = tuple(f"frame {number}: it has no guide points" for number in wanted if number not in frames)
    return np.concatenate([frames[number] for number in given]), len(wanted), left_out


def _check_heart(cavity: np.ndarray) -> None:
    count = len(np.unique(cavity["slice"]))
    if not count:
        raise TwinError("no heart is drawn in it: it has no SAX_LV_ENDOCARDIAL points. Export the short-axis contours.")
    if count < MIN_SLICES:
        raise TwinError(f"too few slices: {count} short-axis slices show the LV, and {MIN_SLICES} are needed.")
    size = np.linalg.norm(np.ptp(cavity["point"], axis=0))
    if not 25 < size < 400:
        raise TwinError(f"its LV measures {size:.3g} mm across. Give the points in mm, and remove any stray ones.")


def _planes(table: np.ndarray, count: int) -> tuple[Floats, Floats]:
    origins, normals = np.zeros((2, count, 3))
    for index in range(count):
        points = table["point"][table["slice"] == index]
        origins[index] = points.mean(axis=0)
        normal = np.linalg.eigh((points - origins[index]).T @ (points - origins[index]))[1][:, 0]
        normals[index] = normal * np.sign(normal[np.argmax(np.abs(normal))])
    return origins, normals


def _sorted_out(part: np.ndarray) -> np.ndarray:
    """One slice in one frame, with the septum told from the two free walls and nothing left on a valve plane."""
    points, border = part["point"], part["border"]

    def distance_to(*kinds: int) -> Floats:
        return KDTree(points[np.isin(border, kinds)]).query(points)[0]

    keep = np.ones(len(part), bool)
    if (right := border == _WHOLE_RV).any():
        septal = distance_to(Border.LV_EPICARDIUM) < 3
        if not (border == Border.LV_EPICARDIUM).any() and (left := points[border == Border.LV_ENDOCARDIUM]).size:
            gap, nearest = KDTree(left).query(points)
            septal = (gap < 18) & (dot(left[nearest] - points, points - points[right].mean(axis=0)) > 0)
        border[right] = np.where(septal[right], Border.RV_SEPTUM, Border.RV_ENDOCARDIUM)
        keep &= (border != Border.LV_EPICARDIUM) | (distance_to(Border.RV_SEPTUM) > 3)
    for valve, walls in _VALVES.items():
        hinges, walled = points[border == valve], np.isin(border, walls)
        if len(hinges) == 2 and walled.any() and not part["short"].any():
            keep[walled] &= ~_over_valve(points[walled], hinges)
    return part[keep]


def _over_valve(points: Floats, hinges: Floats) -> Mask:
    """Where an outline that was drawn closed runs along a valve or on into the atrium."""
    chord, offsets = hinges[1] - hinges[0], points - hinges[0]
    along = np.abs(offsets @ chord / max(chord @ chord, 1) - 0.5)
    beyond = offsets @ unit(reject(offsets.mean(axis=0), unit(chord))) < 3
    return beyond & (along < 1.2) & (beyond & (along < 0.25)).any()


def _areas(part: np.ndarray, normal: Floats) -> tuple[float, float, float]:
    """mm² of the LV cavity, the RV cavity and the LV wall; NaN where too little is drawn to tell."""
    first = unit(np.cross(normal, np.eye(3)[np.argmin(np.abs(normal))]))
    flat = part["point"] @ np.array([first, np.cross(normal, first)]).T

    def on(*kinds: int) -> Floats:
        return flat[np.isin(part["border"], kinds)]

    cavity, septum = _ring_area(on(Border.LV_ENDOCARDIUM)), on(Border.RV_SEPTUM)
    right = _hull_area(on(Border.RV_SEPTUM, Border.RV_ENDOCARDIUM)) - np.nan_to_num(_hull_area(septum))
    return cavity, right, _ring_area(on(Border.LV_EPICARDIUM, Border.RV_SEPTUM)) - cavity


def _ring_area(points: Floats) -> float:
    if len(points) < 5:
        return np.nan
    around = points - points.mean(axis=0)
    angles = np.arctan2(around[:, 1], around[:, 0])
    gaps = np.diff(np.sort(angles), append=angles.min() + 2 * np.pi)
    return enclosed_area(around[np.argsort(angles)]) if gaps.max() < np.pi / 2 else np.nan


def _hull_area(points: Floats) -> float:
    try:
        return float(ConvexHull(points).volume) if len(points) > 2 else np.nan
    except QhullError:  # they lie on one line
        return 0.0


def _views(table: np.ndarray, short: Mask, origins: Floats, normals: Floats) -> tuple[View, ...]:
    table = table[table["short"]]
    cavity, septum = (table[table["border"] == kind] for kind in (Border.LV_ENDOCARDIUM, Border.RV_SEPTUM))
    axis, centre = normals[np.argmax(np.bincount(cavity["slice"]))], cavity["point"].mean(axis=0)
    offsets = cavity["point"] - centre
    radii = np.linalg.norm(reject(offsets, axis), axis=1)
    to_apex = -axis * np.sign((radii - radii.mean()) @ (offsets @ axis) or 1)
    to_septum = septum["point"].mean(axis=0) - centre if len(septum) else TYPICAL_SEPTUM
    return tuple(
        View.SHORT_AXIS
        if is_short
        else long_axis_view(normal, (centre - origin) @ normal / radii.mean(), to_apex, to_septum)
        for is_short, origin, normal in zip(short, origins, normals, strict=True)
    )
