"""Advance the front over the mesh in thin time slices, revisiting any node whose time improves.

The local update needs the front's curvature. Each node remembers the point source that its front came from. In
uniform tissue the radius of curvature is the time since that source fired. Where the arrival departs from the
uniform-tissue answer (turning fibres, a fast layer, a detour, a collision) the front is no longer that sphere, and
the radius is raised in step with the departure. The solver thus falls back on the plane-wave update by itself, which
also keeps it stable: too much curvature makes a front early, and an early front loses curvature.
"""

from typing import NamedTuple

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.eikonal.local import HALF, NEVER, ONE, ZERO, Real, tetrahedron_update, triangle_update
from twin_solvers.jit import inlined, kernel, lean_kernel
from twin_solvers.mesh import edge_index

_DISTRUST = Real(6)  # radius of curvature per unit of departure
_UNREACHED = -2
_EXTENDED = -1  # the origin of a front that started flat, from several neighbouring nodes


class Elements(NamedTuple):
    """Tetrahedra, triangles or edges, ready to march over."""

    cells: Ints  # (element, corner) uint32
    metric: Floats  # (element, edge) float32 squared travel times
    starts: Ints  # see mesh.incidence
    uses: Ints
    conducting: Mask  # which of the caller's elements these are


class Medium(NamedTuple):
    tets: Elements
    triangles: Elements
    edges: Elements
    points: Floats  # (node, 3) float32
    slowness: Floats  # (node, 6) coefficients of xx, yy, zz, xy, xz, yz in the squared travel time near each node


class Front(NamedTuple):
    times: Floats
    origins: Ints  # the source node behind each time
    via: Ints  # the element that gave each time, counted through tetrahedra, triangles and edges; -1 for none
    curvatures: Floats  # set when a node leaves the queue
    waiting: Mask  # whether a node is in the queue
    queue: Ints
    tolerance: Real  # ms; a smaller gain is ignored


# Tetrahedra are copied in batches into the rows of one flat buffer. Fixed offsets let LLVM vectorise over a row.
_BATCH = 112
_A, _B, _C, _AA, _BB, _CC, _BC2, _AC2, _AB2, _TIME, _CURVATURE, _NEW_A, _NEW_B, _NEW_C, _END = range(
    0, 15 * _BATCH, _BATCH
)
# A second buffer holds integers: three rows of corner nodes, three of their origins, the pivot's origin, the
# tetrahedron, and a list.
_TARGETS, _ORIGINS, _ORIGIN, _CELL, _GAINS = 0, 3 * _BATCH, 6 * _BATCH, 7 * _BATCH, 8 * _BATCH
_Index = np.uint64  # unsigned indices spare Numba's test for negative ones


@inlined
def _offer(
    front: Front, queued: int, node: int | np.uint32, time: Real, origin: int | np.int32, via: int | np.int64
) -> int:
    """Take an earlier time for a node, and return the new length of the queue."""
    # Written without branches, since whether a time is earlier cannot be predicted.
    earlier = time < front.times[node]
    front.times[node] = min(time, front.times[node])
    front.origins[node] += earlier * (np.int32(origin) - front.origins[node])
    front.via[node] += earlier * (np.int32(via) - front.via[node])
    front.queue[_Index(queued)] = node
    queued += earlier & ~front.waiting[node]
    front.waiting[node] |= earlier
    return queued


@lean_kernel
def _estimate_curvatures(front: Front, pivots: Ints, medium: Medium) -> None:
    points = medium.points
    for node in pivots:
        origin = front.origins[node]
        if origin < 0 or origin == node:
            front.curvatures[node] = ZERO
            continue
        x, y, z = (
            points[node, 0] - points[origin, 0],
            points[node, 1] - points[origin, 1],
            points[node, 2] - points[origin, 2],
        )
        s = medium.slowness[origin]
        uniform = np.sqrt(x * (s[0] * x + s[3] * y + s[4] * z) + y * (s[1] * y + s[5] * z) + s[2] * z * z)
        age = front.times[node] - front.times[origin]
        here = medium.slowness[node]
        radius = age * np.sqrt((here[0] + here[1] + here[2]) / (s[0] + s[1] + s[2])) if uniform > ZERO else NEVER
        front.curvatures[node] = ONE / max(radius, _DISTRUST * abs(age - uniform), front.tolerance)


@lean_kernel
def _solve_batch(rows: Floats, links: Ints, count: int) -> None:
    # Fronts from two sources are no one sphere.
    for i in range(count):
        one_source = True
        for other in range(3):
            origin = links[_ORIGINS + other * _BATCH + i]
            one_source &= (origin == links[_ORIGIN + i]) | (origin == _UNREACHED)
        rows[_CURVATURE + i] *= ONE if one_source else ZERO
    for i in range(count):
        time, aa, bb, cc = rows[_TIME + i], rows[_AA + i], rows[_BB + i], rows[_CC + i]
        a, b, c = rows[_A + i] - time, rows[_B + i] - time, rows[_C + i] - time
        ab = HALF * (aa + bb - rows[_AB2 + i])
        ac = HALF * (aa + cc - rows[_AC2 + i])
        bc = HALF * (bb + cc - rows[_BC2 + i])
        curvature = rows[_CURVATURE + i]
        rows[_NEW_A + i] = time + tetrahedron_update(b, c, bb, bc, cc, ab, ac, aa, curvature)
        rows[_NEW_B + i] = time + tetrahedron_update(a, c, aa, ac, cc, ab, bc, bb, curvature)
        rows[_NEW_C + i] = time + tetrahedron_update(a, b, aa, ab, bb, ac, bc, cc, curvature)


@inlined
def _flush(front: Front, queued: int, rows: Floats, links: Ints, count: int) -> int:
    _solve_batch(rows, links, count)
    gains = 0
    for other in range(3):
        for slot in range(other * _BATCH, other * _BATCH + count):
            links[_Index(_GAINS + gains)] = slot
            gains += rows[_Index(_NEW_A + slot)] < rows[_Index(_A + slot)] - front.tolerance
    for gain in range(gains):
        at = np.uint32(links[_GAINS + gain])
        column = at % np.uint32(_BATCH)
        origin, cell = links[_Index(_ORIGIN + column)], links[_Index(_CELL + column)]
        queued = _offer(front, queued, np.uint32(links[_TARGETS + at]), rows[_NEW_A + at], origin, cell)
    return queued


@lean_kernel
def _cross_tetrahedra(front: Front, queued: int, pivots: Ints, tets: Elements, rows: Floats, links: Ints) -> int:
    cells, metric, starts, uses, _ = tets
    count = 0
    for pivot in pivots:
        time, curvature, origin = front.times[pivot], front.curvatures[pivot], front.origins[pivot]
        for position in range(starts[pivot], starts[pivot + 1]):
            use = uses[_Index(position)]
            cell, corner = _Index(use >> 2), np.int64(use & 3)
            for other in range(3):
                node, edge = cells[cell, _Index(corner ^ (other + 1))], edge_index(corner, other + 1)
                slot = other * _BATCH + count
                links[_Index(_TARGETS + slot)], rows[_Index(_A + slot)] = node, front.times[node]
                links[_Index(_ORIGINS + slot)] = front.origins[node]
                rows[_Index(_AA + slot)] = metric[cell, _Index(edge)]
                rows[_Index(_BC2 + slot)] = metric[cell, _Index(edge ^ 1)]
            rows[_Index(_TIME + count)], rows[_Index(_CURVATURE + count)] = time, curvature
            links[_Index(_ORIGIN + count)], links[_Index(_CELL + count)] = origin, cell
            count += 1
            if count == _BATCH:
                queued, count = _flush(front, queued, rows, links, count), 0
    return _flush(front, queued, rows, links, count)


@lean_kernel
def _cross_triangles(front: Front, queued: int, pivots: Ints, triangles: Elements, first: int) -> int:
    cells, metric, starts, uses, _ = triangles
    for pivot in pivots:
        time, curvature = front.times[pivot], front.curvatures[pivot]
        for position in range(starts[pivot], starts[pivot + 1]):
            cell, corner = divmod(np.int64(uses[position]), 3)
            for turn in (1, 2):
                # A triangle's metric lists the edge opposite each corner.
                target, other = (corner + turn) % 3, (corner + 3 - turn) % 3
                aa, ww = metric[cell, target], metric[cell, other]
                aw = HALF * (aa + ww - metric[cell, corner])
                delay = triangle_update(front.times[cells[cell, other]] - time, aa, aw, ww, curvature)
                if time + delay < front.times[cells[cell, target]] - front.tolerance:
                    queued = _offer(
                        front, queued, cells[cell, target], time + delay, front.origins[pivot], first + cell
                    )
    return queued


@inlined
def _is_lone_end(node: int, edges: Elements, tets: Elements) -> bool:
    """Whether no neighbour of a cable's end is another cable's end."""
    for use in tets.uses[tets.starts[node] : tets.starts[node + 1]]:
        for step in range(1, 4):
            other = tets.cells[use >> 2, (use & 3) ^ step]
            if edges.starts[other + 1] > edges.starts[other]:
                return False
    return True


@lean_kernel
def _follow_edges(front: Front, queued: int, pivots: Ints, edges: Elements, tets: Elements, first: int) -> int:
    cells, metric, starts, uses, _ = edges
    for pivot in pivots:
        for position in range(starts[pivot], starts[pivot + 1]):
            cell, end = uses[position] >> 1, uses[position] & 1
            far_end, time = cells[cell, 1 - end], front.times[pivot] + np.sqrt(metric[cell, end])
            if time < front.times[far_end]:  # a new source
                origin = np.int32(far_end if _is_lone_end(far_end, edges, tets) else _EXTENDED)
                queued = _offer(front, queued, far_end, time, origin, first + cell)
    return queued


@lean_kernel
def _start(front: Front, nodes: Ints, onsets: Floats, tets: Elements) -> int:
    queued = 0
    for source in range(len(nodes)):
        queued = _offer(front, queued, nodes[source], onsets[source], nodes[source], -1)
    for node in nodes:
        for use in tets.uses[tets.starts[node] : tets.starts[node + 1]]:
            cell, corner = use >> 2, use & 3
            for step in range(1, 4):
                lag = front.times[tets.cells[cell, corner ^ step]] - front.times[node]
                if lag * lag < tets.metric[cell, edge_index(corner, step)]:
                    front.origins[node] = _EXTENDED
    return queued


@kernel
def march(medium: Medium, nodes: Ints, onsets: Floats, step: Real, until: Real) -> tuple[Floats, Ints]:
    """Arrival time at each node, NEVER where there is none, and `Front.via`. `step` is a time slice's thickness."""
    size, first_triangle = len(medium.points), len(medium.tets.cells)
    first_edge = first_triangle + len(medium.triangles.cells)
    times, queue, pivots = np.full(size, NEVER), np.empty(size + 1, np.uint32), np.empty(size + 1, np.uint32)
    front = Front(
        times,
        np.full(size, _UNREACHED, np.int32),
        np.full(size, -1, np.int32),
        np.zeros(size, Real),
        np.zeros(size, np.bool_),
        queue,
        Real(1e-3) * step,
    )
    rows, links = np.zeros(_END, Real), np.empty(_GAINS + 3 * _BATCH, np.int32)
    queued = _start(front, nodes, onsets, medium.tets)
    while queued:
        earliest = NEVER
        for node in queue[:queued]:
            earliest = min(earliest, times[node])
        if earliest > until:
            break
        due = kept = 0
        for node in queue[:queued]:
            later = times[node] > earliest + step
            pivots[due] = queue[kept] = node
            front.waiting[node] = later
            due += not later
            kept += later
        _estimate_curvatures(front, pivots[:due], medium)
        queued = _follow_edges(front, kept, pivots[:due], medium.edges, medium.tets, first_edge)
        queued = _cross_triangles(front, queued, pivots[:due], medium.triangles, first_triangle)
        queued = _cross_tetrahedra(front, queued, pivots[:due], medium.tets, rows, links)
    return times, front.via
