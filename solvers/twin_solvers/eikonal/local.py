"""The local eikonal update, across a triangle or a tetrahedron.

A first-order solver takes the front to be flat inside an element, and so runs late wherever it is curved. Here the
front is a sphere of the element's metric, with a given curvature (1/ms). That is exact for a point source in uniform
tissue, and curvature 0 gives the usual plane-wave update.

Everything is relative to one corner, the pivot, and lengths are travel times, so only scalar products of the edges
from the pivot are needed: `aa` is a·a, `ab` is a·b, and so on. With p the front's unit direction at the pivot, a
corner a is reached after `delay`, where  delay + curvature delay²/2 = p·a + curvature aa/2.  The "reach" of a
corner is p·a. No function branches, so loops over them vectorise.
"""

import numpy as np

from twin_solvers.jit import inlined

Real = np.float32
NEVER = Real(1e9)
ZERO, HALF, ONE, TWO = Real(0), Real(0.5), Real(1), Real(2)
_TINY = Real(1e-30)


@inlined
def reach(delay: Real, aa: Real, curvature: Real) -> Real:
    """p·a for a corner that the front passes `delay` after the pivot."""
    delay = min(delay, Real(1e6))
    return delay + HALF * curvature * (delay * delay - aa)


@inlined
def arrival(reach: Real, aa: Real, curvature: Real) -> Real:
    """The inverse of `reach`, and never later than along the edge from the pivot."""
    lead = min(reach, np.sqrt(aa)) + HALF * curvature * aa
    return TWO * lead / (ONE + np.sqrt(max(ONE + TWO * curvature * lead, ZERO)))


@inlined
def through_edge(reach_a: Real, aa: Real, aw: Real, ww: Real, curvature: Real) -> Real:
    """Reach of corner w by a ray through the edge from the pivot to a; NEVER if the ray misses it."""
    inverse = ONE / (aa + _TINY)
    foot, along = aw * inverse, reach_a * inverse
    height = np.sqrt(max(ww - foot * aw, ZERO))
    across_squared = ONE - along * reach_a
    across = np.sqrt(max(across_squared, ZERO))
    share = foot * across - height * along
    hits = (across_squared > ZERO) & (share >= ZERO) & (share <= across + curvature * height)
    return foot * reach_a + height * across if hits else NEVER


@inlined
def through_face(
    reach_a: Real, reach_b: Real, aa: Real, ab: Real, bb: Real, aw: Real, bw: Real, ww: Real, curvature: Real
) -> Real:
    """Reach of corner w by a ray through the face of the pivot, a and b; NEVER if the ray misses it."""
    determinant = aa * bb - ab * ab
    inverse = ONE / max(determinant, _TINY)
    foot_a, foot_b = (bb * aw - ab * bw) * inverse, (aa * bw - ab * aw) * inverse
    along_a, along_b = (bb * reach_a - ab * reach_b) * inverse, (aa * reach_b - ab * reach_a) * inverse
    height = np.sqrt(max(ww - foot_a * aw - foot_b * bw, ZERO))
    across_squared = ONE - along_a * reach_a - along_b * reach_b
    across = np.sqrt(max(across_squared, ZERO))
    share_a, share_b = foot_a * across - height * along_a, foot_b * across - height * along_b
    hits = (determinant > Real(1e-4) * aa * bb) & (across_squared > ZERO)
    hits &= (share_a >= ZERO) & (share_b >= ZERO) & (share_a + share_b <= across + curvature * height)
    return foot_a * reach_a + foot_b * reach_b + height * across if hits else NEVER


@inlined
def triangle_update(delay_a: Real, aa: Real, aw: Real, ww: Real, curvature: Real) -> Real:
    """Delay from the pivot to corner w of a triangle whose third corner is a."""
    delay = arrival(through_edge(reach(delay_a, aa, curvature), aa, aw, ww, curvature), ww, curvature)
    return max(delay, min(delay_a, ZERO))


@inlined
def tetrahedron_update(
    delay_a: Real, delay_b: Real, aa: Real, ab: Real, bb: Real, aw: Real, bw: Real, ww: Real, curvature: Real
) -> Real:
    """Delay from the pivot to corner w of a tetrahedron, over every route that involves the pivot."""
    reach_a, reach_b = reach(delay_a, aa, curvature), reach(delay_b, bb, curvature)
    best = min(
        through_face(reach_a, reach_b, aa, ab, bb, aw, bw, ww, curvature),
        through_edge(reach_a, aa, aw, ww, curvature),
        through_edge(reach_b, bb, bw, ww, curvature),
    )
    # No corner may come before all that it was computed from, which makes the iteration end.
    return max(arrival(best, ww, curvature), min(delay_a, delay_b, ZERO))
