"""From a place in a scenario to a position on the heart."""

import numpy as np

from twin.anatomy import segments
from twin.anatomy.heart import Heart
from twin.errors import TwinError
from twin.scenario.schema import Site
from twin_solvers.arrays import Floats, Ints, Mask

NAMED = {
    "rv_apex": Site(ventricle="rv", apicobasal=0.1, rotational=5 / 6),
    "rv_septum": Site(ventricle="rv", apicobasal=0.5, rotational=5 / 6),
    "rv_outflow": Site(ventricle="rv", apicobasal=0.9, rotational=0.62),
    "rv_free_wall": Site(ventricle="rv", apicobasal=0.5, rotational=1 / 3),
    "lv_apex": Site(ventricle="lv", apicobasal=0, rotational=1 / 3),
    "lv_septum": Site(ventricle="lv", apicobasal=0.5, rotational=5 / 6),
    "lv_lateral": Site(ventricle="lv", apicobasal=0.6, rotational=1 / 3, transmural=0),
    "lv_endocardial": Site(ventricle="lv", apicobasal=0.6, rotational=1 / 3),
    "lv_basal": Site(ventricle="lv", apicobasal=0.85, rotational=1 / 3, transmural=0),
    "his": Site(ventricle="rv", apicobasal=0.95, rotational=5 / 6),
    "left_bundle": Site(ventricle="lv", apicobasal=0.8, rotational=5 / 6, transmural=0.5),
}
LEAD_SETS = {"biventricular": ("rv_apex", "lv_lateral"), "multipoint": ("rv_apex", "lv_lateral", "lv_basal")}
_REACH = 10.0  # mm; a position further than this from the muscle is a mistake
_BLUR = 2.0  # mm
_LENGTH, _CIRCUMFERENCE, _THICKNESS = 90.0, 200.0, 10.0  # mm; rough sizes that weigh one coordinate against another


def locate(heart: Heart, site: Site) -> int:
    """The node at a site."""
    at = heart.coordinates
    if site.name in LEAD_SETS:
        raise TwinError(f"{site.name} stands for several sites. Name one.")
    site = NAMED[site.name] if site.name else site
    if site.xyz:
        distances = np.linalg.norm(heart.volume.points - site.xyz, axis=1)
        if distances.min() > _REACH:
            raise TwinError(
                f"xyz is {distances.min():.0f} mm from the muscle and captures nothing. Use mm and the mesh's frame."
            )
        return int(distances.argmin())
    if site.segment:
        (low, high), (start, end) = segments.extent(site.segment)
        depth = {"midwall": 0.5, "epicardium": 1.0}.get(site.surface or "", 0.0)
        nodes = _layer(np.flatnonzero(heart.node_segments > 0), at.depth, depth)
        return _nearest(
            heart, nodes, (low + high) / 2 * (site.segment != 17), (start + end) / 2, at.depth[nodes] - depth
        )
    assert site.apicobasal is not None and site.rotational is not None
    if site.ventricle == "rv" and not heart.boundary.has_rv:
        raise TwinError("this heart has no RV, so the site captures nothing. Choose a site in the LV.")
    transmural = 1.0 if site.transmural is None else site.transmural
    nodes = np.flatnonzero(at.in_rv == (site.ventricle == "rv"))
    if transmural > 0 or site.rotational < 2 / 3:  # mid-septum is no surface
        nodes = _layer(nodes, at.transmural, transmural)
    return _nearest(heart, nodes, site.apicobasal, site.rotational, at.transmural[nodes] - transmural)


def describe(heart: Heart, node: int) -> str:
    """A node's place in words."""
    at = heart.coordinates
    level = ("apical", "mid", "basal")[int(np.digitize(at.apicobasal[node], (0.4, 0.7)))]
    if not at.in_lv_wall[node]:
        return f"in the {level} free wall of the RV"
    layers = (
        ("LV side", "middle", "RV side") if at.septalness[node] > 0.5 else ("endocardium", "mid-wall", "epicardium")
    )
    return (
        f"in AHA segment {heart.node_segments[node]}, at its {layers[int(np.digitize(at.depth[node], (0.33, 0.67)))]}"
    )


def _layer(nodes: Ints, level: Floats, wanted: float) -> Ints:
    """A site asked for on a surface lies exactly on it."""
    return nodes[level[nodes] == wanted] if wanted in (0, 1) else nodes


def on_endocardium(heart: Heart, in_rv: Mask, apicobasal: Floats, rotational: Floats) -> Floats:
    """(place, 3) positions. They are local means, so they do not jump from node to node as the mesh changes."""
    found = np.empty((len(in_rv), 3))
    for side in np.unique(in_rv):
        nodes, here = endocardium(heart, side), in_rv == side
        mismatch = _mismatch(heart, nodes, apicobasal[here, None], rotational[here, None])
        closeness = np.exp(np.maximum((mismatch.min(axis=1, keepdims=True) - mismatch) / (2 * _BLUR**2), -30))
        found[here] = closeness @ heart.volume.points[nodes] / closeness.sum(axis=1, keepdims=True)
    return found


def endocardium(heart: Heart, in_rv: bool) -> Ints:
    return np.flatnonzero((heart.coordinates.transmural == 1) & (heart.coordinates.in_rv == in_rv))


def _nearest(heart: Heart, nodes: Ints, apicobasal: float, rotational: float, depth_error: Floats) -> int:
    return int(nodes[(_mismatch(heart, nodes, apicobasal, rotational) + (_THICKNESS * depth_error) ** 2).argmin()])


def _mismatch(heart: Heart, nodes: Ints, apicobasal: Floats | float, rotational: Floats | float) -> Floats:
    """Roughly the squared distance along the wall, in mm²."""
    turn = heart.coordinates.rotational[nodes] - rotational
    rise = heart.coordinates.apicobasal[nodes] - apicobasal
    return (_LENGTH * rise) ** 2 + apicobasal * (_CIRCUMFERENCE * (turn - np.rint(turn))) ** 2
