"""From a heart in the probe's frame to grey voxels: echoes, what the chest does to them, and the display."""

import numpy as np
from numpy.typing import NDArray

from twin.anatomy.motion.atlas import face_areas
from twin.imaging.lv_layout import lv_axes, rings_of
from twin.training.synthetic.echo.beams import Beams, Scatterers, averaging, filtered, smooth_noise
from twin.training.synthetic.echo.kernels import RANGE_STEP, convert, cross_beams, paint
from twin.training.synthetic.echo.settings import Imaging
from twin.training.synthetic.echo.structures import Layer, Structures, Surface
from twin_solvers.arrays import Floats, dot, unit

_NEPERS = np.float32(np.log(10) / 20)  # in a dB of amplitude
_STRIDE = 3  # samples along a beam that share one attenuation


class Scanner:
    """One acquisition. The artefacts of the chest stay still from frame to frame."""

    def __init__(self, points: Floats, mesh: Floats, imaging: Imaging, random: np.random.Generator) -> None:
        """From the template's points and the LV mesh at end diastole, in the probe's frame."""
        # Each has its own stream, so that the subject stays the same however the probe is held and set.
        anatomy, chest, layout, self._random = random.spawn(4)
        self._imaging, self._structures = imaging, Structures(points, mesh, anatomy)
        self._levels = 10 ** (anatomy.uniform((-10, 5), (0, 15)) / 20)  # of the fat and the pericardium
        self._beams = Beams(imaging, np.linalg.norm(mesh, axis=-1).max() + layout.uniform(10, 40))
        half_width = max(abs(mesh[..., :2]).max() + 8, layout.uniform(58, 80))
        self._lay_out(half_width, layout)
        self._scatterers = Scatterers(self._beams, half_width, points, self._random)
        self._scatterers.add_texture(self._random, near=anatomy.uniform(1, 3), far=anatomy.uniform(3.5, 6.5))
        self._surroundings = self._chest_wall(chest)
        self._window = self._shadows(mesh, chest)
        self._white = self._random.standard_normal(3 * self._window.size, np.float32) / np.float32(np.sqrt(2))
        self._clutter = self._haze(chest) * self._fresh_noise()
        self._noise = np.exp(2 * _NEPERS * (imaging.noise + 0.1 * (self._beams.ranges - 100)))
        self._expected_loss: Floats | None = None

    def frame(self, points: Floats, mesh: Floats, inflow: float, outflow: float) -> NDArray[np.uint8]:
        """(x, y, z) on the grid of `affine`, with the mitral and aortic valves open by shares from 0 to 1."""
        amplitude, blood = self._reflectivity(list(self._structures.at(points, mesh, inflow, outflow)))
        gain = self._window * self._transmission(blood)
        changing = np.sqrt(self._noise + np.float32(0.5 * 10 ** (-self._imaging.contrast / 10)) * blood * gain**2)
        echoes = self._scatterers.echoes(points)
        echoes *= amplitude * gain
        echoes += changing * self._fresh_noise()
        echoes += self._clutter
        return self._display(self._beams.power(echoes))

    def _lay_out(self, half_width: float, random: np.random.Generator) -> None:
        imaging, oblong = self._imaging, random.uniform(0.92, 1.08)
        voxel = imaging.voxel * np.cbrt(imaging.voxel_aspect) * np.array([oblong, 1 / oblong, 1 / imaging.voxel_aspect])
        extent = np.array([2 * half_width, 2 * half_width, self._beams.depth])
        self.shape = tuple(int(size) + 1 for size in extent / voxel)
        self.affine = np.diag([*voxel, 1])
        self.affine[:2, 3] = -half_width

    def _fresh_noise(self) -> Floats:
        """(2, range, across, through) of unit power. A shifted stretch of one long draw is as good as a new one."""
        size = self._window.size
        start = self._random.integers(size)
        return self._white[start : start + 2 * size].reshape(2, *self._beams.shape)

    def _chest_wall(self, random: np.random.Generator) -> Floats:
        """The echo of everything but the heart, with bright and dark layers under the probe."""
        beams = self._beams
        level, extra = random.uniform(-9, -1), random.uniform(2, 9)
        layers = 5 * smooth_noise(random.spawn(1)[0], beams.shape, (1.5, 14, 14))
        near = np.exp(-((beams.ranges * beams.directions[..., 2] / (self._imaging.standoff + 4)) ** 2))
        return np.exp(_NEPERS * (level + near * (extra + layers)))

    def _shadows(self, mesh: Floats, random: np.random.Generator) -> Floats:
        """The share of each echo that the lung, a rib and uneven contact let through, times the error in the gain."""
        beams, imaging, axes = self._beams, self._imaging, lv_axes(mesh)
        wall = rings_of(mesh)[1]
        spot = wall[int(random.uniform(0.4, 0.8) * len(wall)), round(random.normal(-0.13, 0.09) * len(wall))]
        outward = unit(unit(spot) - unit(mesh[0].mean(axis=0)))
        aside = beams.directions - unit(spot)
        # The lung's edge lies over the wall, and it covers all that is farther out.
        beyond = aside @ outward
        along = aside @ unit(np.cross(outward, spot))
        lung = _step((beyond + random.uniform(0.07, 0.19) - random.uniform(0.3, 2.5) * along**2) / 0.04)
        behind = _step((beams.ranges - np.linalg.norm(spot) * random.uniform(0.35, 0.8)) / 8)
        bearing = random.uniform(0, 2 * np.pi)
        across = beams.directions @ (np.cos(bearing) * axes[0] + np.sin(bearing) * axes[1])
        rib = np.exp(-(((across - random.uniform(0.25, 0.7)) / random.uniform(0.05, 0.13)) ** 2))
        contact = 1.5 * smooth_noise(random.spawn(1)[0], (1, *beams.shape[1:]), (1, 6, 6))
        loss = (imaging.dropout * lung).astype(np.float32) * behind.astype(np.float32)
        loss += (imaging.rib_shadow * rib + contact).astype(np.float32) * _step((beams.ranges - 12) / 3)
        sliders = np.interp(beams.ranges, np.linspace(0, beams.depth, 6), random.normal(0, 1.2, 6))
        gain = (sliders + imaging.gain_error * (beams.ranges - 70) / 10).astype(np.float32)
        return np.exp(_NEPERS * (gain - loss))

    def _haze(self, random: np.random.Generator) -> Floats:
        """The amplitude of still echoes: clutter that fades with depth, its reverberations, and a floor."""
        beams, imaging = self._beams, self._imaging
        fade, period, ringing = random.uniform(0.35, 0.9), random.uniform(7, 16), random.uniform(0, 6)
        arcs = ringing * (np.cos(np.pi * beams.ranges / period) ** 8 - 0.3)
        near = np.minimum(imaging.clutter - fade * (beams.ranges - imaging.standoff), imaging.clutter + 3) + arcs
        power = 10 ** (near / 10) + 0.5 * 10 ** (-imaging.contrast / 10)
        return np.sqrt(power) * np.exp(_NEPERS * 3 * smooth_noise(random.spawn(1)[0], beams.shape, (7, 7, 7)))

    def _reflectivity(self, surfaces: list[Surface]) -> tuple[Floats, Floats]:
        """The amplitude of the tissue's echo, and the share of blood, in each sample."""
        amplitude, levels = self._surroundings.copy(), (*self._levels, 0.0, 1.0)
        crossings, cover, blood = (np.empty_like(amplitude) for _ in range(3))
        for layer, level in enumerate(levels):
            crossings[:] = 0
            for solid in (surface for surface in surfaces if surface.layer == layer):
                areas = face_areas(solid.points[None], solid.faces)[0]
                winding = np.sign(np.vdot(areas, solid.points[solid.faces[:, 0]]))
                cross_beams(crossings, solid.points, solid.faces, np.full(len(areas), winding * solid.strength), True)
            paint(amplitude, crossings, level, blood if layer == Layer.BLOOD else cover)
        power = amplitude * amplitude
        for sheet in (surface for surface in surfaces if surface.layer > Layer.MUSCLE):
            normals = unit(face_areas(sheet.points[None], sheet.faces)[0])
            facing = dot(normals, unit(sheet.points[sheet.faces[:, 0]])) ** 2
            echo = 0.3 + facing if sheet.layer == Layer.LEAFLET else facing**2
            cross_beams(power, sheet.points, sheet.faces, sheet.strength * echo / RANGE_STEP, False)
        return np.sqrt(power), blood

    def _transmission(self, blood: Floats) -> Floats:
        """Tissue absorbs more than blood. The depth gain undoes the first frame's mean loss at each depth."""
        ranges, beams, _ = self._beams.shape
        blur = averaging(beams, 4.0)  # a beam is wide on its way to the focus
        loss = blur @ (_STRIDE * (1 - blood[::_STRIDE]).cumsum(axis=0)) @ blur.T
        if self._expected_loss is None:
            middle = slice(beams // 4, -beams // 4)
            self._expected_loss = loss[:, middle, middle].mean(axis=(1, 2), keepdims=True)
        excess = (loss - self._expected_loss) * (self._imaging.attenuation * RANGE_STEP / 10)
        return np.exp(-_NEPERS * excess).repeat(_STRIDE, axis=0)[:ranges]

    def _display(self, power: Floats) -> NDArray[np.uint8]:
        imaging = self._imaging
        decibels = np.log(power + np.float32(1e-9)) / (2 * _NEPERS)
        grey = np.clip(imaging.brightness + decibels / imaging.dynamic_range, 1e-4, 1)
        grey = filtered(grey, *(averaging(size, imaging.smoothing) for size in grey.shape))
        image = np.zeros(self.shape, np.uint8)
        corner, voxel = self.affine[:3, 3].copy(), self.affine.diagonal().copy()
        convert(image, 255 * np.exp(imaging.gamma * np.log(grey)), corner, voxel, self._beams.slope)
        return image


def _step(x: Floats) -> Floats:
    return (1 + np.tanh(x)) / 2
