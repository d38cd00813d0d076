"""Flat pictures of the twin. A view is worked out once, and then draws any field of any case in a few ms."""

from base64 import b64encode
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO

import numpy as np
import xarray as xr
from contourpy import contour_generator
from PIL import Image, ImageDraw
from plotly.colors import unlabel_rgb
from scipy import ndimage

from twin.anatomy.surfaces import Surface
from twin.io.slices import Plane
from twin.report import bullseye
from twin.scar.back_projection import Cut
from twin_solvers.arrays import Floats, Ints, Mask, reject, unit
from twin_solvers.mesh import area_vectors, node_shares

PIXELS = 256  # along a view's side
DISC = 116  # half the side of a bull's-eye's picture, whose radius is 100


@dataclass(frozen=True)
class Scale:
    colours: str  # a Plotly scale's name
    low: float
    high: float
    steps: int = 64  # few steps draw isochrones

    @property
    def fills(self) -> list[str]:
        return _fills(self.colours, self.steps)

    def rgb(self, values: Floats) -> np.ndarray:
        """(..., 3)"""
        steps = np.clip((values - self.low) / (self.high - self.low) * self.steps, 0, self.steps - 1)
        return self._table.take(np.where(np.isnan(steps), self.steps, steps).astype(int), axis=0)

    @cached_property
    def _table(self) -> Floats:
        return np.array([unlabel_rgb(fill) for fill in (*self.fills, bullseye.NO_VALUE)], np.float32)


@cache
def _fills(colours: str, steps: int) -> list[str]:
    return bullseye.colours(np.arange(steps, dtype=float), 0, steps - 1, colours)


@dataclass(frozen=True)
class View:
    seen: Mask  # (row, column) where the heart is
    nodes: Ints  # (corner, pixel) of the triangle or tetrahedron at each pixel of the heart
    shares: Floats  # (corner, pixel)
    light: Floats | float = 1.0  # (pixel, 1)

    def sample(self, values: Floats) -> Floats:
        """(pixel,) from (node,) values; NaN where they mostly are."""
        corners = values[self.nodes]
        known = np.isfinite(corners)
        weight = (self.shares * known).sum(axis=0)
        return (self.shares * np.where(known, corners, 0)).sum(axis=0) / np.where(weight > 0.5, weight, np.nan)

    def picture(self, values: Floats, scale: Scale) -> str:
        rgb = np.full((*self.seen.shape, 3), 255, np.uint8)
        rgb[self.seen] = scale.rgb(self.sample(values)) * self.light
        return address(rgb)

    def outline(self, inside: Mask) -> str:
        """Of (node,) places, where they are in sight."""
        drawn = np.zeros(self.seen.shape)
        drawn[self.seen] = self.sample(inside.astype(np.float32))
        blurred, cover = (ndimage.gaussian_filter(1.0 * pixels, 1.5) for pixels in (drawn, self.seen))
        return outline(blurred / np.where(self.seen, cover, np.nan))


def outside(data: xr.Dataset, window: Plane) -> View:
    """The heart's surface, as seen through a window."""
    points, faces = data.points.values, data.faces.values
    towards = area_vectors(points, faces)
    front = faces[towards @ window.normal < 0]
    view = _rasterised(window.pixels(points), front[np.argsort(-(points @ window.normal)[front].sum(axis=1))])
    normals = np.column_stack([node_shares(faces, part.copy(), len(points)) for part in towards.T])
    lamp = unit(-window.normal - 0.4 * unit(window.down) - 0.3 * unit(window.across))
    return View(view.seen, view.nodes, view.shares, 0.6 + 0.4 * view.sample(unit(normals) @ lamp).clip(0)[:, None])


def unrolled(data: xr.Dataset) -> View:
    """The LV's endocardium, laid out like the bull's-eye."""
    places = bullseye.spot(data.apicobasal.values, data.rotational.values)[:, ::-1]
    return _rasterised(
        (places + DISC) * PIXELS / (2 * DISC), data.faces.values[data.face_surface == Surface.LV_ENDOCARDIUM]
    )


def section(data: xr.Dataset, cut: Cut) -> View:
    nodes = data.tets.values[cut.cells]
    return View(cut.muscle, nodes.T, _barycentric(data.points.values[nodes], cut.positions))


def window(point: Floats, normal: Floats, down: Floats, shown: Floats, margin: float, pixels: int = PIXELS) -> Plane:
    """A square on the plane through a point, a margin in mm wider than some (point, 3). The normal points into it."""
    down = unit(reject(down, normal))
    axes = np.array([down, np.cross(down, normal)])
    places = (shown - point) @ axes.T
    width = np.ptp(places, axis=0).max() + 2 * margin
    return Plane(point + (places.min(axis=0) + places.max(axis=0) - width) / 2 @ axes, *(width / pixels * axes))


def outline(shares: Floats | Mask) -> str:
    """An SVG path round the (row, column) pixels over a half. It stops at those that are NaN."""
    lines = contour_generator(z=np.ma.masked_invalid(shares.astype(float))).lines(0.5)
    kept = (np.vstack([line[:-1:2], line[-1:]]) + 0.5 for line in map(np.asarray, lines) if len(line) > 6)
    return "".join("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in line.tolist()) for line in kept)


def smooth_outline(mask: Mask) -> str:
    return outline(ndimage.gaussian_filter(1.0 * mask, 1))


def spread(count: int, most: int) -> Ints:
    """At most so many indices, evenly spaced."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round()).astype(int)


def address(pixels: np.ndarray) -> str:
    """8-bit grey levels or colours, as a WebP data address."""
    Image.fromarray(pixels).save(file := BytesIO(), "webp", quality=80, method=0)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"


def _rasterised(places: Floats, faces: Ints) -> View:
    """Later triangles cover earlier ones. `places` are the nodes' rows and columns."""
    numbers = Image.new("I", (PIXELS, PIXELS), -1)
    pen = ImageDraw.Draw(numbers)
    for number, corners in enumerate(places[faces, ::-1].reshape(-1, 6).tolist()):
        pen.polygon(corners, number)
    found = np.asarray(numbers)
    nodes = faces[found[found >= 0]]
    return View(found >= 0, nodes.T, _barycentric(places[nodes], np.argwhere(found >= 0) + 0.5))


def _barycentric(corners: Floats, places: Floats) -> Floats:
    """(corner, pixel) from (pixel, corner, axis) simplices. A pixel just outside its own is moved onto it."""
    edges = (corners[:, 1:] - corners[:, :1]).swapaxes(1, 2) + 1e-7 * np.eye(places.shape[1])
    shares = np.linalg.solve(edges, (places - corners[:, 0])[..., None])[..., 0].T
    shares = np.vstack([1 - shares.sum(axis=0), shares]).clip(0)
    return (shares / shares.sum(axis=0)).astype(np.float32)
