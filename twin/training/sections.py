"""Random hearts as 2-, 3- and 4-chamber views cut them: the template's ventricles, with atria and vessels added.

On the canvas, u runs across the heart, away from the septum, and v from the apex to the mitral annulus at v = 0.
"""

from dataclasses import dataclass, field

import numpy as np

from twin.training.canvas import Canvas, Point, heading
from twin_models.template import Shape
from twin_models.template.walls import Heart, LeftVentricle
from twin_solvers.arrays import Floats

# Degrees round the LV's axis, from the middle of the septum toward the inferior wall, by the number of chambers seen.
AZIMUTHS = {2: (-115.0, -80.0), 3: (-55.0, -30.0), 4: (-10.0, 35.0)}
_FAR = 50.0  # mm; stands for the distance to a shape that is not there


@dataclass
class Section:
    """Signed distances in mm, as (row, column) arrays."""

    lv: Floats  # the cavity
    lv_wall: Floats  # the cavity and the muscle round it
    rv: Floats
    rv_wall: Floats
    pools: list[Floats] = field(default_factory=list)  # blood that is not ventricle
    valves: list[tuple[Point, Point]] = field(default_factory=list)  # the two hinges of each

    @property
    def labels(self) -> np.ndarray:
        return np.select([self.lv < 0, self.lv_wall < 0, self.rv < 0], [3, 2, 1]).astype(np.uint8)


def random_heart(random: np.random.Generator) -> Heart:
    """Healthy, dilated or hypertrophic, at any moment from end diastole to end systole."""
    squeeze = random.uniform(0, 1)
    wall = (random.uniform(5, 9) + random.exponential(1)) * (1 + 0.7 * squeeze)
    shape = Shape(
        lv_volume=float(np.clip(random.lognormal(np.log(150), 0.35) * (1 - 0.65 * squeeze), 40, 450)),
        lv_wall=min(wall, 22),
        septum=min(wall * random.uniform(0.9, 1.4), 28),
        rv_wall=random.uniform(2.5, 4) + 1.5 * squeeze,
        apex_wall=min(wall * random.uniform(0.4, 0.9), 15),
        sphericity=max(0.4, random.uniform(0.48, 0.75) - 0.15 * squeeze),
    )
    return Heart(LeftVentricle(shape), random.uniform(20, 48) * (1 - 0.35 * squeeze))


def cut(heart: Heart, chambers: int, canvas: Canvas) -> Section:
    random = canvas.random
    section = _ventricles(heart, np.radians(random.uniform(*AZIMUTHS[chambers])), canvas)
    radius = float(heart.lv.meridian[0, -1])
    septum = -radius - heart.lv.shape.septum
    if chambers == 3:
        _add_outflow(section, radius, canvas)
    else:
        _add_atrium(section, (-radius, 0), (radius, 0), random.uniform(-4, 6), canvas)
        section.lv = np.maximum(section.lv, canvas.v)
    # The tricuspid valve lies nearer the apex than the mitral; in a 3-chamber view the RV runs on beside the aorta.
    free_wall = float(np.min(canvas.u[section.rv < 0], initial=septum))
    if chambers == 4 and free_wall < septum - 10:
        inner, outer = (septum + 3, -random.uniform(0, 9)), (free_wall + 2, random.uniform(-14, 8))
        beyond = canvas.v - np.interp(canvas.u, (outer[0], inner[0]), (outer[1], inner[1]))
        _add_atrium(section, outer, inner, random.uniform(-3, 8), canvas)
        section.rv, section.rv_wall = np.maximum(section.rv, beyond), np.maximum(section.rv_wall, beyond)
    else:
        dome = canvas.ellipse(((free_wall + septum) / 2, -70), (45, 70 + random.uniform(0, 22)))
        dome = np.where(canvas.v > -40, dome, -_FAR)
        clear = np.maximum(dome, 3 - section.pools[0]) if chambers == 3 else np.full_like(dome, _FAR)
        section.rv, section.rv_wall = np.maximum(section.rv, clear), np.maximum(section.rv_wall, clear - 3)
    return section


def _ventricles(heart: Heart, azimuth: float, canvas: Canvas) -> Section:
    """The template's walls, carried straight on above its base. Only the LV's muscle is ended here."""
    random, lv = canvas.random, heart.lv
    radius, z = lv.meridian[:2]
    near = (canvas.v < 30) & (canvas.v > z[0] - 25) & (canvas.u > -110) & (canvas.u < radius.max() + 30)
    u, v = canvas.u[near], np.minimum(canvas.v[near], -0.01)
    off = random.normal(0, 2) + random.normal(0, 0.05) * v  # a view seldom passes right through the apex
    points = np.column_stack(
        [u * np.cos(azimuth) + off * np.sin(azimuth), off * np.cos(azimuth) - u * np.sin(azimuth), v]
    )
    level, angle, height = lv.locate(points)
    height = np.where(np.hypot(u, off) < np.interp(v, z, radius, left=-1), -height, height)
    thickness = lv.thickness(level, angle) * np.exp(0.1 * canvas.noise(35)[near])
    outside = np.linalg.norm(heart.epicardium(level, angle) - lv.point(level, angle), axis=1)
    # Real muscle thins toward the annulus.
    thickness *= 1 - random.uniform(0.2, 0.8) * np.exp(v / random.uniform(4, 14))
    septal = np.cos(angle) > 0.3
    shapes = np.full((4, *near.shape), _FAR)
    shapes[:, near] = (
        height,
        np.maximum(height - thickness, canvas.v[near]),
        np.where(septal, np.maximum(thickness - height, height - outside + lv.shape.rv_wall), _FAR),
        np.where(septal, np.maximum(-height, height - outside), _FAR),
    )
    return Section(*shapes)


def _add_atrium(section: Section, first: Point, second: Point, lean: float, canvas: Canvas) -> None:
    """An atrium on the valve between two hinges, its middle `lean` mm along u, with veins or an appendage."""
    random = canvas.random
    (u, v), half = np.add(first, second) / 2, (second[0] - first[0]) / 2
    radii = np.clip(half * random.uniform(0.85, 1.25), 15, 36), random.uniform(15, 33)
    centre = u + lean, v + radii[1] * random.uniform(0.55, 0.85)
    mouth = canvas.ellipse((u, v), (half, 9))
    shapes = [canvas.ellipse(centre, radii), mouth]
    for _ in range(random.integers(4)):
        end = heading(centre, random.uniform(30, 60), random.uniform(-1.7, 1.7))
        shapes.append(canvas.tube([centre, end], random.uniform(3, 8)))
    below = np.interp(canvas.u, (first[0], second[0]), (first[1], second[1])) - canvas.v
    section.pools.append(np.maximum(np.min(shapes, axis=0), below - 2))
    section.valves.append((first, second))


def _add_outflow(section: Section, radius: float, canvas: Canvas) -> None:
    """The aorta takes the septal side of the base and leans toward the RV, and the left atrium is pushed aside."""
    random = canvas.random
    lean, bore = -random.uniform(0.3, 0.85), random.uniform(9.5, 13.5)
    inlet = -radius + bore * random.uniform(0.8, 1.2), -6.0
    valve = heading(inlet, random.uniform(8, 18), lean)
    bend = heading(valve, 35, lean)
    sinus = canvas.ellipse(heading(valve, 11, lean), (bore * random.uniform(1.1, 1.45),) * 2)
    end = heading(bend, random.uniform(0, 50), lean + random.uniform(-0.3, 0.8))
    aorta = np.minimum(canvas.tube([inlet, bend, end], bore), sinus)
    beyond = (canvas.u - valve[0]) * np.sin(lean) + (canvas.v - valve[1]) * np.cos(lean)
    hinges = heading(valve, bore, lean - np.pi / 2), heading(valve, bore, lean + np.pi / 2)
    section.pools.append(aorta)
    section.valves.append(hinges)
    _add_atrium(section, hinges[1], (radius, 0), random.uniform(0, 12), canvas)
    mitral = canvas.v - np.interp(canvas.u, (hinges[1][0], radius), (hinges[1][1], 0))
    section.lv = np.maximum(np.minimum(section.lv, aorta), np.where(canvas.u < hinges[1][0], beyond, mitral))
