"""The simulator's inner loops.

A beam grid is (range, across, through): samples along each beam, then beams evenly spaced in the sines x/r and y/r,
in which a phased array's beams are all equally wide.
"""

import numpy as np

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import inlined, kernel

RANGE_STEP = 0.8  # mm
BEAM_STEP = 0.018  # about a degree


@inlined
def _in_beams(x: float, y: float, z: float, beams: int) -> tuple[float, float, float]:
    distance = np.sqrt(x * x + y * y + z * z) + 1e-6
    scale, middle = 1 / (distance * BEAM_STEP), (beams - 1) / 2
    return distance / RANGE_STEP, x * scale + middle, y * scale + middle


@inlined
def _within(shape: tuple[int, ...], a: float, b: float, c: float) -> bool:
    return 0 <= a < shape[0] - 1 and 0 <= b < shape[1] - 1 and 0 <= c < shape[2] - 1


@inlined
def _sample(grid: Floats, a: float, b: float, c: float) -> float:
    i, j, k = np.uint32(a), np.uint32(b), np.uint32(c)
    p, q, s, one = np.float32(a - i), np.float32(b - j), np.float32(c - k), np.uint32(1)
    near_low = grid[i, j, k] + s * (grid[i, j, k + one] - grid[i, j, k])
    near_high = grid[i, j + one, k] + s * (grid[i, j + one, k + one] - grid[i, j + one, k])
    far_low = grid[i + one, j, k] + s * (grid[i + one, j, k + one] - grid[i + one, j, k])
    far_high = grid[i + one, j + one, k] + s * (grid[i + one, j + one, k + one] - grid[i + one, j + one, k])
    near, far = near_low + q * (near_high - near_low), far_low + q * (far_high - far_low)
    return near + p * (far - near)


@kernel
def cross_beams(grid: Floats, points: Floats, faces: Ints, values: Floats, signed: bool) -> None:
    """Add each face's value where a beam passes through it.

    If `signed`, a beam that leaves an outward-wound surface subtracts it, so that sums along the beams fill the inside.
    """
    placed = np.empty_like(points)
    for vertex in range(len(points)):
        placed[vertex] = _in_beams(points[vertex, 0], points[vertex, 1], points[vertex, 2], grid.shape[1])
    for face in range(len(faces)):
        a, b, c = placed[faces[face, 0]], placed[faces[face, 1]], placed[faces[face, 2]]
        area = (b[1] - a[1]) * (c[2] - a[2]) - (b[2] - a[2]) * (c[1] - a[1])
        value = -values[face] if signed and area > 0 else values[face]
        for j in range(max(int(min(a[1], b[1], c[1])), 0), min(int(max(a[1], b[1], c[1])) + 2, grid.shape[1])):
            for k in range(max(int(min(a[2], b[2], c[2])), 0), min(int(max(a[2], b[2], c[2])) + 2, grid.shape[2])):
                u, v = j + 1.3e-5, k + 0.7e-5  # so that no beam runs exactly along an edge
                at_a = ((b[1] - u) * (c[2] - v) - (b[2] - v) * (c[1] - u)) / area
                at_b = ((c[1] - u) * (a[2] - v) - (c[2] - v) * (a[1] - u)) / area
                if at_a >= 0 and at_b >= 0 and at_a + at_b <= 1:
                    depth = c[0] + at_a * (a[0] - c[0]) + at_b * (b[0] - c[0]) + 0.5 * signed
                    i = int(depth)
                    if i < len(grid) - 1:
                        grid[i, j, k] += value * (i + 1 - depth)
                        grid[i + 1, j, k] += value * (depth - i)


@kernel
def paint(amplitude: Floats, crossings: Floats, level: float, cover: Floats) -> None:
    """Fill the solids whose `crossings` are given with an echo level. `cover` gets their share of each sample."""
    inside = np.zeros_like(amplitude[0])
    for i in range(len(amplitude)):
        for j in range(inside.shape[0]):
            for k in range(inside.shape[1]):
                inside[j, k] += crossings[i, j, k]
                share = min(max(inside[j, k], np.float32(0)), np.float32(1))
                cover[i, j, k] = share
                amplitude[i, j, k] += share * (np.float32(level) - amplitude[i, j, k])


@kernel
def mix_planes(result: Floats, grids: Floats, weights: Floats) -> None:
    """Add `weights @ grids`, where most of the weights are zero."""
    for grid in range(len(grids)):
        for i in range(weights.shape[0]):
            for j in range(weights.shape[1]):
                weight, target, source = weights[i, j], result[grid, i], grids[grid, j]
                if weight != 0:
                    for k in range(len(target)):
                        target[k] += weight * source[k]


@kernel
def scatter(echoes: np.ndarray, places: Floats, strengths: np.ndarray, flow: Floats, carrier: np.ndarray) -> None:
    """Add the echo of every scatterer to a complex beam grid.

    `places` are (scatterer, 3) indices into `flow`, whose (4, x, y, z) hold positions in mm and the tissue's texture.
    `carrier` is the phase of an echo from each of many even steps out to the grid's last sample.
    """
    for n in range(len(places)):
        a, b, c = places[n, 0], places[n, 1], places[n, 2]
        x, y, z = _sample(flow[0], a, b, c), _sample(flow[1], a, b, c), _sample(flow[2], a, b, c)
        depth, across, through = _in_beams(x, y, z, echoes.shape[1])
        if _within(echoes.shape, depth, across, through):
            echo = strengths[n] * carrier[int(depth * (len(carrier) / len(echoes)))]
            texture = _sample(flow[3], a, b, c)
            i, j, k = int(depth), int(across), int(through)
            for di in range(2):
                for dj in range(2):
                    weight = texture * abs(i + 1 - di - depth) * abs(j + 1 - dj - across)
                    for dk in range(2):
                        share = np.float32(weight * abs(k + 1 - dk - through))
                        echoes[i + di, j + dj, k + dk] += np.complex64(complex(share * echo.real, share * echo.imag))


@kernel
def convert(image: np.ndarray, grey: Floats, corner: Floats, voxel: Floats, slope: float) -> None:
    """Resample a beam grid on Cartesian voxels, inside the pyramid whose faces have this slope."""
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            x, y = corner[0] + i * voxel[0], corner[1] + j * voxel[1]
            first = max(int(np.ceil((max(abs(x), abs(y)) / slope - corner[2]) / voxel[2])), 0)
            for k in range(first, image.shape[2]):
                depth, across, through = _in_beams(x, y, corner[2] + k * voxel[2], grey.shape[1])
                if _within(grey.shape, depth, across, through):
                    image[i, j, k] = _sample(grey, depth, across, through) + 0.5
