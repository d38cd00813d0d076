"""Whole simulated studies, as examples for the echo network."""

import numpy as np

from twin.training.echo_examples import EchoExample
from twin.training.synthetic.echo.meshes import lv_meshes
from twin.training.synthetic.echo.scanner import Scanner
from twin.training.synthetic.echo.settings import Imaging, Probe, draw_imaging, draw_probe
from twin.training.synthetic.patients import SyntheticPatient
from twin_models.ghostcat.measures import cavity_volume, voxelise
from twin_solvers.arrays import Floats

_STREAM = 7  # keeps a scan's random numbers apart from those that drew the patient


def scan_patient(
    patient: SyntheticPatient,
    frames: int = 2,
    *,
    phases: Floats | None = None,
    turn: float | None = None,
    probe: Probe | None = None,
    imaging: Imaging | None = None,
    unusual: bool = False,
    reshape: bool = False,
) -> EchoExample:
    """A whole cycle from end diastole; or, with one or two frames, end diastole and then end systole; or the `phases`.

    The patient's seed draws whatever is not given, so that `turn`, in degrees, changes the probe's turn alone.
    With `reshape`, the heart is first given a random waist, length and slant.
    """
    random = np.random.default_rng([patient.seed, _STREAM])
    drawn, settings = draw_probe(random), draw_imaging(random, unusual)
    probe = probe or drawn
    probe = probe if turn is None else Probe(turn, probe.shift, probe.tilt)
    if phases is None:
        phases = np.arange(frames) / frames if frames > 2 else np.array([0, patient.end_systole])[:frames]
    points = _reshaped(patient.at(phases), random) if reshape else patient.at(phases)
    name, valves = f"synthetic{patient.seed}", valve_openings(phases, patient.end_systole)
    return scan_heart(points, probe, imaging or settings, seed=patient.seed, valves=valves, name=name)


def _reshaped(points: Floats, random: np.random.Generator) -> Floats:
    """Real ventricles narrow toward a slanted annulus, and their apex may be blunter or sharper than the template's."""
    apical = np.clip(points[0, :, 2] / points[0, :, 2].min(), 0, 1)
    waist = random.uniform(0, 0.22) * np.exp(-((apical / random.uniform(0.12, 0.3)) ** 2))
    sideways = (1 - waist) * (1 + random.uniform(-0.15, 0.2) * apical**2)
    shaped = points * np.column_stack([sideways, sideways, np.full_like(apical, random.uniform(0.86, 1.04))])
    shaped[..., 2] += (1 - apical) * (shaped[..., :2] @ random.normal(0, 0.08, 2))
    shaped[..., :2] += np.outer(np.sin(np.pi * apical), random.normal(0, 2.2, 2))
    return shaped


def scan_heart(
    points: Floats, probe: Probe, imaging: Imaging, *, seed: int = 0, valves: Floats | None = None, name: str = ""
) -> EchoExample:
    """Scan the template's (frame, vertex, 3) points, in any pose and starting at end diastole.

    The example is in the probe's frame. `valves` are as from `valve_openings`; without them the valves stay shut.
    """
    meshes = lv_meshes(points)
    origin, axes = probe.pose(meshes[0], imaging.standoff)
    points, meshes = (points - origin) @ axes.T, (meshes - origin) @ axes.T
    scanner = Scanner(points[0], meshes[0], imaging, np.random.default_rng([seed, _STREAM, 1]))
    valves = np.zeros((len(points), 2)) if valves is None else valves
    images = [scanner.frame(frame, mesh, *opening) for frame, mesh, opening in zip(points, meshes, valves, strict=True)]
    labels = [voxelise(mesh, scanner.shape, scanner.affine) for mesh in meshes]
    volumes = cavity_volume(meshes)
    full, empty = int(volumes.argmax()), int(volumes.argmin())
    return EchoExample(name, np.array(images), scanner.affine, meshes, np.array(labels), full, empty, imaging.unusual)


def valve_openings(phases: Floats, end_systole: float) -> Floats:
    """(frame, 2) shares by which the mitral and the aortic valve are open. Both are shut at ED and at ES."""
    filling = end_systole + np.array([0.06, 0.13, 0.2, 0.3])
    mitral = np.interp(phases, [*filling, 0.85, 0.92, 0.99], [0, 1, 0.9, 0.4, 0.35, 0.8, 0])
    aortic = np.interp(phases / end_systole, [0.12, 0.25, 0.85, 1], [0, 1, 0.9, 0])
    return np.column_stack([mitral, aortic])
