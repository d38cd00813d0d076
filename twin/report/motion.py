"""The report's section on a scan: contours over the images, the beating surface, curves, bull's-eyes and fit error."""

from base64 import b64encode
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from PIL import Image
from scipy import ndimage

from twin.io.contours import Border, View
from twin.io.slices import Plane, Slice
from twin.report import bullseye
from twin.report.maps import encoded, packed
from twin.report.views import spread
from twin.variables import CAVITY_MEASURES, STRAINS, VARIABLES
from twin_solvers.arrays import Floats, Ints, reject, unit

if TYPE_CHECKING:
    from twin.anatomy.scans import Drawing

MOST_FRAMES, MOST_SLICES = 40, 24  # that are drawn
THICKNESS_COLOURS = "YlGnBu"
_PIXELS = 144  # along a picture's side
_MARGIN = 12.0  # mm around the heart
_STEP = 0.02  # mm; positions are sent as 16-bit multiples of it
_WORST_ERROR = 5.0  # mm, at the end of the colour scale
_STRAIN_SCALES = {
    "circumferential": (-30, 30, "RdBu_r"),
    "longitudinal": (-30, 30, "RdBu_r"),
    "radial": (-80, 80, "RdBu"),
}


def motion_panel(data: xr.Dataset, drawing: "Drawing") -> dict[str, Any]:
    ends = int(data.end_diastole), int(data.end_systole)
    relaxed, squeezed = (data.isel(frame=frame) for frame in ends)
    moves = data.sizes["frame"] > 1
    eyes = [("Wall thickness at end diastole (mm)", relaxed.segment_wall_thickness, (2, 22, THICKNESS_COLOURS))]
    if moves:
        eyes += [("At end systole (mm)", squeezed.segment_wall_thickness, eyes[0][2])]
        eyes += [
            (f"{way.capitalize()} strain (%)", squeezed[f"segment_{way}_strain"], _STRAIN_SCALES[way])
            for way in STRAINS
        ]
    shifts = np.linalg.norm(data.slice_shift.values, axis=1)
    return {
        "headings": [f"{title} ({VARIABLES[f'lv_{name}'].unit})" for name, title in CAVITY_MEASURES.items()],
        "cavities": {
            side.upper(): [float(data[f"{side}_{name}"]) for name in CAVITY_MEASURES] for side in ("lv", "rv")
        },
        "mass": float(data.lv_mass),
        "wall": float(relaxed.wall_thickness),
        "strains": {way: float(squeezed[f"{way}_strain"]) for way in STRAINS if moves},
        "error": float(data.mean_fit_error),
        "frames": data.sizes["frame"],
        "echo": _echo_indices(data) if "lv_mesh" in data else None,
        "bullseyes": [(title, bullseye.sectors(means.values, *scale)) for title, means, scale in eyes],
        "errors": [
            (name, shift, _error_cells(errors, used))
            for name, shift, errors, used in zip(
                data.slice.values, shifts, data.fit_error.values.T, data.slice_used.values.T, strict=True
            )
        ],
        "data": _viewer_data(data, drawing, ends),
    }


def _echo_indices(data: xr.Dataset) -> dict[str, float]:
    return {"gls": float(data.peak_gls), "agreement": float(data.segmentation_agreement.min())}


def _error_cells(errors: Floats, used: Ints) -> list[tuple[float, str, bool]]:
    fills = bullseye.colours(errors, 0, _WORST_ERROR, "Oranges")
    return [(float(error), fill, bool(kept)) for error, fill, kept in zip(errors, fills, used, strict=True)]


def _viewer_data(data: xr.Dataset, drawing: "Drawing", ends: tuple[int, int]) -> dict[str, Any]:
    """Positions are in the heart's own frame. The browser cuts the surface by each picture's plane."""
    contours, axes = drawing.contours, data.heart_axes.values
    frames = np.union1d(spread(contours.frames, MOST_FRAMES), ends)
    local = data.surface_points.values[frames] @ axes.T
    middle = (local.min(axis=(0, 1)) + local.max(axis=(0, 1))) / 2
    centre, width = middle @ axes, float(np.ptp(local, axis=(0, 1)).max()) + 2 * _MARGIN
    pictures, is_echo = [], "lv_mesh" in data
    for index in range(len(drawing.images)) if is_echo else _shown_slices(drawing, axes[2]):
        window, shift = (
            _window(drawing, index, centre, None if is_echo else axes, width),
            data.slice_shift.values[index],
        )
        name, view = contours.names[index], contours.views[index]
        pictures.append(
            {
                "name": name if view == View.SHORT_AXIS or is_echo else f"{name}, {view}",
                "corner": ((window.origin + shift - centre) @ axes.T).round(3).tolist(),
                "axes": (np.array([unit(window.across), unit(window.down), window.normal]) @ axes.T).round(6).tolist(),
                "points": [_outline(drawing, index, frame, window) for frame in frames],
                "used": data.slice_used.values[frames, index].tolist(),
                "image": _filmstrip(drawing.images[index], frames, window) if drawing.images else None,
            }
        )
    curves = {"lv": data.lv_volume, "rv": data.rv_volume} | {way: data[f"{way}_strain"] for way in STRAINS}
    curves |= {"gls": data.gls} if is_echo else {}
    return {
        "frames": frames.tolist(),
        "ends": ends,
        "step": _STEP,
        "width": width,
        "points": encoded(np.rint((local - middle) / _STEP).transpose(0, 2, 1), "<i2"),
        "faces": encoded(data.surface_faces.values.T, "<u2"),
        "parts": encoded(data.surface_part.values, "u1"),
        "thickness": packed(data.vertex_thickness.values[frames]),
        "curves": {name: curve.values.round(2).tolist() for name, curve in curves.items() if curve.notnull().all()},
        "pictures": pictures,
    }


def _shown_slices(drawing: "Drawing", basal: Floats) -> list[int]:
    """The stack from base to apex, then the other views. Slices that miss the heart are shown only as images."""
    contours = drawing.contours
    slices = range(len(contours.names)) if drawing.images else np.unique(contours.slice).tolist()
    stack = [index for index in slices if contours.views[index] == View.SHORT_AXIS]
    stack.sort(
        key=lambda index: -_point_on(drawing, index) @ contours.normals[index] / (contours.normals[index] @ basal)
    )
    others = [index for index in slices if index not in stack][: MOST_SLICES // 3]
    return [stack[place] for place in spread(len(stack), MOST_SLICES - len(others))] + others


def _point_on(drawing: "Drawing", index: int) -> Floats:
    contours = drawing.contours
    return (
        drawing.images[index].plane.origin if drawing.images else contours.points[contours.slice == index].mean(axis=0)
    )


def _window(drawing: "Drawing", index: int, centre: Floats, axes: Floats | None, width: float) -> Plane:
    """A square around the heart. A short axis is seen from the apex, anterior wall up; a long axis has the base up.

    Without the heart's axes, it lies as its image does.
    """
    normal = drawing.contours.normals[index]
    if axes is None:
        down, across = unit(drawing.images[index].plane.down), unit(drawing.images[index].plane.across)
    else:
        lateral, inferior, basal = axes
        down = unit(reject(inferior if abs(normal @ basal) > 0.7 else -basal, normal))
        across = np.cross(down, normal)
        across *= np.copysign(1, across @ (lateral - 0.5 * inferior))
    middle = centre + ((_point_on(drawing, index) - centre) @ normal) * normal
    return Plane(middle - width / 2 * (down + across), width / _PIXELS * down, width / _PIXELS * across)


def _outline(drawing: "Drawing", index: int, frame: int, window: Plane) -> str:
    """(point, 3): across, down, and whether it is a landmark and not a wall."""
    contours = drawing.contours
    here = (contours.slice == index) & (contours.frame == frame)
    places = np.rint(window.pixels(contours.points[here])[:, ::-1] * window.spacing[0] / _STEP).clip(-32000, 32000)
    return encoded(np.column_stack([places, contours.border[here] >= Border.MITRAL_VALVE]), "<i2")


def _filmstrip(image: Slice, frames: Ints, window: Plane) -> str:
    """The frames one below the other, as a WebP data address."""
    places = image.plane.pixels(window.points(np.indices((_PIXELS, _PIXELS)).transpose(1, 2, 0) + 0.5))
    strip = [ndimage.map_coordinates(image.pixels[frame], places.transpose(2, 0, 1), order=1) for frame in frames]
    Image.fromarray(np.vstack(strip)).save(file := BytesIO(), "webp", quality=70, method=2)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"
