"""The pyramid of beams, its point-spread function, and speckle from scatterers that the tissue carries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twin.training.synthetic.echo.kernels import BEAM_STEP, RANGE_STEP, mix_planes, scatter
from twin.training.synthetic.echo.settings import Imaging
from twin_solvers.arrays import Floats

_FULL_WIDTH = 2.355  # standard deviations of a Gaussian, at half its height
_NEAR_FIELD = 45.0  # mm; nearer than this a beam narrows little
_ELEVATION = 1.15  # the aperture is oblong, so beams are this much wider in y
_SIDE_LOBES = 0.035, 4.0  # their amplitude and their width, against the main lobe's
_WAVELENGTH = 0.55  # mm, at 2.8 MHz
_SCATTERER_GAP = 1.4  # mm
_FLOW_STEP = 4.0  # mm
_CROWDED = 0.4  # scatterers in less than this share of their first volume echo no louder


def bell(size: int, width: Floats | float) -> Floats:
    """(..., size, size) Gaussian weights between the samples of a row, for standard deviations in samples."""
    apart = np.subtract.outer(*2 * [np.arange(size, dtype=np.float32)])
    squares = (apart / np.asarray(width, np.float32)[..., None, None]) ** 2
    return np.exp(-0.5 * np.minimum(squares, 14)) * (squares < 14)


def averaging(size: int, width: float) -> Floats:
    weights = bell(size, width)
    return weights / weights.sum(axis=-1, keepdims=True)


def filtered(grid: Floats, first: Floats, second: Floats, third: Floats) -> Floats:
    """A (..., a, b, c) grid with a matrix applied along each axis. The last two may differ from one a to the next."""
    grid = second @ grid @ third.swapaxes(-1, -2)
    result = np.zeros((*grid.shape[:-3], len(first), *grid.shape[-2:]), np.float32)
    planes = grid.shape[-2] * grid.shape[-1]
    mix_planes(result.reshape(-1, len(first), planes), grid.reshape(-1, first.shape[1], planes), first)
    return result


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], widths: tuple[float, ...]) -> Floats:
    """A 3D field of unit variance, correlated over these numbers of samples."""
    bells = (bell(size, width)[:, :: max(int(width), 1)] for size, width in zip(shape, widths, strict=True))
    weights = [_keeping_power(rows) for rows in bells]
    return filtered(random.standard_normal([rows.shape[1] for rows in weights], np.float32), *weights)


def _keeping_power(weights: Floats) -> Floats:
    return weights / np.linalg.norm(weights, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Beams:
    imaging: Imaging
    depth: float  # mm

    @cached_property
    def ranges(self) -> Floats:
        """(range, 1, 1) mm"""
        return RANGE_STEP * np.arange(self.depth / RANGE_STEP, dtype=np.float32)[:, None, None]

    @cached_property
    def sines(self) -> Floats:
        """(beam,)"""
        half = int(np.sin(np.radians(self.imaging.sector / 2)) / BEAM_STEP) + 2
        return BEAM_STEP * np.arange(-half, half + 1, dtype=np.float32)

    @cached_property
    def directions(self) -> Floats:
        """(across, through, 3). The grid's corners lie outside the pyramid."""
        x, y = np.meshgrid(self.sines, self.sines, indexing="ij")
        return np.stack([x, y, np.sqrt(np.maximum(1 - x**2 - y**2, 0.05))], axis=-1)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.ranges), len(self.sines), len(self.sines)

    @property
    def slope(self) -> float:
        return float(np.tan(np.radians(self.imaging.sector / 2)))

    @cached_property
    def _spread(self) -> list[Floats]:
        ranges = np.maximum(self.ranges.ravel(), 3)
        width = np.radians(self.imaging.beam_width) * np.hypot(1, _NEAR_FIELD / ranges) / (_FULL_WIDTH * BEAM_STEP)
        (height, wider), count = _SIDE_LOBES, len(self.sines)
        lateral = [
            bell(count, width * scale) + height * bell(count, width * scale * wider) for scale in (1, _ELEVATION)
        ]
        axial = bell(len(ranges), self.imaging.pulse_length / (_FULL_WIDTH * RANGE_STEP))
        return [_keeping_power(weights) for weights in (axial, *lateral)]

    def power(self, echoes: Floats) -> Floats:
        """The squared envelope of (2, range, across, through) real and imaginary echoes, as the beams resolve them."""
        real, imaginary = filtered(echoes, *self._spread)
        return real * real + imaginary * imaginary


class Scatterers:
    """Points of random strength and phase that fill a box in front of the probe, and move with some tissue."""

    def __init__(self, beams: Beams, half_width: float, tissue: Floats, random: np.random.Generator) -> None:
        """`tissue` holds (point, 3) material positions in the probe's frame."""
        self._beams, self._tissue = beams, tissue
        self._corner = -np.array([half_width, half_width, 0]) - 2 * _FLOW_STEP
        far = np.array([half_width, half_width, beams.depth]) + 2 * _FLOW_STEP
        x, y, z = np.ogrid[tuple(slice(*ends, _SCATTERER_GAP) for ends in zip(self._corner, far, strict=True))]
        seen = (np.maximum(abs(x), abs(y)) < beams.slope * z + 8) & (x**2 + y**2 < (beams.depth + 5) ** 2 - z**2)
        places = np.argwhere(seen).astype(np.float32)
        self._places = (places + random.random(places.shape, np.float32)) * np.float32(_SCATTERER_GAP / _FLOW_STEP)
        self._strengths = random.standard_normal(2 * len(places), np.float32).view(np.complex64)
        self._shape = tuple(int(size) + 3 for size in (far - self._corner) / _FLOW_STEP)
        self._rest = np.indices(self._shape, np.float32) * _FLOW_STEP + self._corner[:, None, None, None]
        nodes = np.rint((tissue - self._corner) / _FLOW_STEP).astype(int)
        self._nodes = np.ravel_multi_index(tuple(nodes.T), self._shape, mode="clip")
        self._density = self._spread(np.ones((1, len(tissue))))[0]
        steps = np.arange(64 * len(beams.ranges)) * RANGE_STEP / 64
        self._carrier = np.exp(4j * np.pi * steps / _WAVELENGTH).astype(np.complex64)
        cells = RANGE_STEP * (BEAM_STEP * np.maximum(beams.ranges, 3)) ** 2 / beams.directions[..., 2]
        self._scale = np.sqrt(_SCATTERER_GAP**3 / (2 * cells))
        self.texture = np.ones(self._shape, np.float32)

    def add_texture(self, random: np.random.Generator, near: float, far: float) -> None:
        """Make some regions brighter than others, by standard deviations in dB in the tissue and far from it."""
        mottle = 0.7 * sum(smooth_noise(random, self._shape, (width,) * 3) for width in (0.6, 2.5))
        self.texture = 10 ** (mottle * (far + (near - far) * self._density / (self._density + 0.03)) / 20)

    def echoes(self, tissue: Floats) -> Floats:
        """(2, range, across, through) of about unit power, with the tissue's points at these positions."""
        moved = self._rest + self._spread((tissue - self._tissue).T) / (self._density + 5e-4)
        echoes = np.zeros(self._beams.shape, np.complex64)
        flow = np.concatenate([moved, self.texture[None]], dtype=np.float32)
        # A cavity that closes squeezes its scatterers together, where in life the blood among the trabeculae leaves.
        (a, b, c), (d, e, f), (g, h, i) = (np.gradient(axis, _FLOW_STEP) for axis in flow[:3])
        room = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
        flow[3] *= np.sqrt(np.minimum(abs(room) / _CROWDED, 1))
        scatter(echoes, self._places, self._strengths, flow, self._carrier)
        return np.multiply(np.moveaxis(echoes[..., None].view(np.float32), -1, 0), self._scale, order="C")

    def _spread(self, values: Floats) -> Floats:
        """(k, x, y, z) from (k, point). A narrow kernel rules within the walls, and a wide one fades beyond them."""
        sums = [np.bincount(self._nodes, row, int(np.prod(self._shape))) for row in values]
        grid = np.array(sums, np.float32).reshape(-1, *self._shape)
        narrow, wide = (filtered(grid, *(averaging(size, width) for size in self._shape)) for width in (0.65, 2.2))
        return narrow + 0.03 * wide
