"""The template, measured from its triangles alone by code that shares nothing with it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial import KDTree

from twin_models.template import Label, Shape, build, measure

RANGES = {
    "lv_volume": (60, 350),
    "rv_volume": (60, 280),
    "lv_wall": (5, 20),
    "septum": (5, 25),
    "rv_wall": (3, 8),
    "apex_wall": (3, 10),
    "sphericity": (0.45, 0.9),
}


def random_shapes(count, seed):
    rng = np.random.default_rng(seed)
    return [Shape(**{name: rng.uniform(*limits) for name, limits in RANGES.items()}) for _ in range(count)]


SHAPES = {
    "healthy": Shape(),
    "dilated": Shape(350, 200, lv_wall=7, septum=7, sphericity=0.85),
    "hypertrophic": Shape(90, 100, lv_wall=14, septum=25, rv_wall=7, apex_wall=9, sphericity=0.5),
    "small": Shape(60, 60, lv_wall=5, septum=5, rv_wall=3, apex_wall=3),
    "overloaded RV": Shape(100, 250, rv_wall=8),
} | {f"random {number}": shape for number, shape in enumerate(random_shapes(15, seed=0))}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
built = cache(build)


def surface(heart, *labels):
    return pv.PolyData.from_regular_faces(heart.points, heart.triangles[np.isin(heart.labels, labels or list(Label))])


def vertices(heart, label):
    return heart.points[np.unique(heart.triangles[heart.labels == label])]


def distances(points, mesh):
    return np.linalg.norm(mesh.find_closest_cell(points, return_closest_point=True)[1] - points, axis=1)


def degrees_from_septum(points):
    return np.degrees(np.arctan2(points[:, 1], -points[:, 0]))


def cavity_volume(heart, label):
    """PyVista sums cones about a point of its own choosing, so close the cavity with its mirror image."""
    half = surface(heart, label)
    return (half + half.reflect((0, 0, 1), point=(0, 0, 0)).flip_faces()).volume / 2000


def corner_angles(heart):
    corners = heart.points[heart.triangles]
    a, b = np.roll(corners, 1, axis=1) - corners, np.roll(corners, -1, axis=1) - corners
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))


def crossings(points, triangles):
    """How many times an edge passes through a triangle that it is not attached to."""
    edges = triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    edges = edges[edges[:, 0] < edges[:, 1]]
    centres = points[triangles].mean(axis=1)
    radii = np.linalg.norm(points[triangles] - centres[:, None], axis=-1).max(axis=1)
    halves = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1) / 2
    near = KDTree(points[edges].mean(axis=1)).sparse_distance_matrix(
        KDTree(centres), radii.max() + halves.max(), output_type="ndarray"
    )
    near = near[near["v"] <= halves[near["i"]] + radii[near["j"]]]
    edges, faces = edges[near["i"]], triangles[near["j"]]
    apart = (edges[:, :, None] != faces[:, None]).all(axis=(1, 2))
    (p, q), (a, b, c) = points[edges[apart].T], points[faces[apart].T]

    def side(o, u, v, w):
        return (np.cross(u - o, v - o) * (w - o)).sum(axis=1)

    turns = np.array([side(p, q, a, b), side(p, q, b, c), side(p, q, c, a)])
    return int(((side(a, b, c, p) * side(a, b, c, q) < -1e-9) & (np.ptp(np.sign(turns), axis=0) == 0)).sum())


def test_the_surface_is_one_oriented_sphere():
    heart = built(Shape())
    edges = heart.triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    assert len(np.unique(edges, axis=0)) == len(edges)
    assert np.array_equal(np.unique(edges, axis=0), np.unique(edges[:, ::-1], axis=0))
    assert len(heart.points) - len(edges) // 2 + len(heart.triangles) == 2
    for labels in (Label, *([label] for label in Label)):
        assert surface(heart, *labels).connectivity().cell_data["RegionId"].max() == 0


@every_shape
def test_only_the_vertices_move(shape):
    heart, reference = built(shape), built(Shape())
    assert np.array_equal(heart.triangles, reference.triangles)
    assert np.array_equal(heart.labels, reference.labels)
    off_axis = np.hypot(*reference.points[:, :2].T) > 1
    turned = degrees_from_septum(heart.points) - degrees_from_septum(reference.points)
    assert np.abs((turned[off_axis] + 180) % 360 - 180).max() < 25


@every_shape
def test_volumes_are_as_asked(shape):
    heart = built(shape)
    lv, rv = cavity_volume(heart, Label.LV_ENDOCARDIUM), cavity_volume(heart, Label.RV_ENDOCARDIUM)
    assert (lv, rv) == pytest.approx((shape.lv_volume, shape.rv_volume), rel=0.01)
    measured = measure(heart.points)
    assert (measured.lv, measured.rv, measured.muscle) == pytest.approx((lv, rv, surface(heart).volume / 1000), 1e-4)
    length, width = np.ptp(vertices(heart, Label.LV_ENDOCARDIUM), axis=0)[[2, 0]]
    assert width / length == pytest.approx(shape.sphericity, rel=0.01)


@every_shape
def test_walls_are_as_thick_as_asked(shape):
    heart = built(shape)
    epicardium = surface(heart, Label.EPICARDIUM)
    lv, rv = vertices(heart, Label.LV_ENDOCARDIUM), vertices(heart, Label.RV_ENDOCARDIUM)
    apex = lv[lv[:, 2].argmin()]
    upper = lv[lv[:, 2] > apex[2] / 2][::3]
    angles = np.abs(degrees_from_septum(upper))
    assert distances(upper[angles > 120], epicardium) == pytest.approx(shape.lv_wall, rel=0.1)
    assert distances(upper[angles < 25], surface(heart, Label.RV_ENDOCARDIUM)) == pytest.approx(shape.septum, rel=0.1)
    assert distances(apex[None], epicardium) == pytest.approx(shape.apex_wall, rel=0.1)
    # The free wall is about half of the RV's lining; the rest lies deeper.
    depths = np.sort(distances(rv[::3], epicardium))
    assert depths[: len(depths) * 2 // 5] == pytest.approx(shape.rv_wall, rel=0.1)


@every_shape
def test_the_surface_never_crosses_itself(shape):
    heart = built(shape)
    assert crossings(heart.points, heart.triangles) == 0
    base = heart.points[heart.triangles[heart.labels == Label.BASE]]
    assert np.abs(base[..., 2]).max() < 1e-6
    assert heart.points[:, 2].max() < 1e-6
    assert np.cross(base[:, 1] - base[:, 0], base[:, 2] - base[:, 0])[:, 2].min() > 0  # no fold within the plane
    assert corner_angles(heart)[heart.labels != Label.BASE].min() > 5


def test_a_crossing_would_be_seen():
    heart = built(Shape())
    points = heart.points.copy()
    points[np.unique(heart.triangles[heart.labels == Label.LV_ENDOCARDIUM]), 0] += 10
    assert crossings(points, heart.triangles) > 0


@every_shape
def test_the_horns_are_blunt(shape):
    """A ball 3 mm across can touch the RV's lining anywhere, to within the facets."""
    lining = surface(built(shape), Label.RV_ENDOCARDIUM)
    centres = lining.cell_centers().points + 1.5 * lining.cell_normals
    assert distances(centres, lining).min() > 1.2


def test_a_base_that_would_fold_is_refused():
    with pytest.raises(ValueError, match="rv_wall is 3 mm"):
        build(Shape(350, 60, lv_wall=20, septum=5, rv_wall=3, sphericity=0.45))


def test_the_default_is_an_average_adult():
    heart = built(Shape())
    lv, rv = vertices(heart, Label.LV_ENDOCARDIUM), vertices(heart, Label.RV_ENDOCARDIUM)
    assert 120 < np.ptp(degrees_from_septum(rv)) < 140
    assert 10 < rv[:, 2].min() - lv[:, 2].min() < 15
    assert -25 < lv[lv[:, 0].argmax(), 2] < -10
    basal, middle = rv[rv[:, 2] > -5, 1], rv[np.abs(rv[:, 2] + 40) < 5, 1]
    assert -basal.min() > basal.max() + 2  # the outflow
    assert middle.max() > -middle.min() + 2  # the acute margin
    assert np.percentile(corner_angles(heart).min(axis=1), 10) > 30


def test_volumes_follow_a_deformed_and_posed_heart():
    points = built(Shape()).points
    matrix = np.eye(3) + np.random.default_rng(1).uniform(-0.3, 0.3, (3, 3))
    before, after = measure(points), measure(points @ matrix + (40, -70, 200))
    ratios = after.lv / before.lv, after.rv / before.rv, after.muscle / before.muscle
    assert ratios == pytest.approx([np.linalg.det(matrix)] * 3)
    with pytest.raises(ValueError, match="points has shape"):
        measure(points[1:])


@pytest.mark.parametrize("value", [-1, 1000, np.nan])
@pytest.mark.parametrize("name", RANGES)
def test_an_impossible_number_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}"):
        replace(Shape(), **{name: value})


@pytest.mark.parametrize("shape", [Shape(450, 40, septum=25), Shape(60, 280)])
def test_an_rv_that_cannot_fit_its_lv_is_refused(shape):
    with pytest.raises(ValueError, match=f"rv_volume is {shape.rv_volume} ml"):
        build(shape)
