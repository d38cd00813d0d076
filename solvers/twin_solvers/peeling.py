"""Take nodes out of a set on the body-centred cubic lattice without changing the set's topology.

Nodes are numbered as a (2, x, y, z) array: first the corners of the cubes, then their centres.
"""

from functools import cache
from itertools import product

import numpy as np

from twin_solvers.arrays import Ints, Mask
from twin_solvers.jit import kernel

# A node's 14 neighbours, in half cubes.
_NEIGHBOURS = np.array([*product((-1, 1), repeat=3), *(2 * np.eye(3, dtype=int)), *(-2 * np.eye(3, dtype=int))])


def peel(members: Mask, shape: Ints, nodes: Ints, forced: int = 0) -> None:
    """Clear the nodes from (node,) `members`, in order, except those that would open or close a tunnel or a void.

    The first `forced` of them go regardless, once nothing else can. None may lie in the outermost cubes.
    """
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    halves = np.array([_NEIGHBOURS, _NEIGHBOURS + 1])
    offsets = halves // 2 @ strides + (halves[..., 0] % 2 - [[0], [1]]) * shape.prod()
    _peel(members, nodes.astype(np.int64), forced, offsets, _simple())


@cache
def _simple() -> Mask:
    """For each set of neighbours, as bits: whether it and the rest are each in one piece."""
    joined = (np.square(_NEIGHBOURS[:, None] - _NEIGHBOURS).sum(axis=2) <= 4) @ (1 << np.arange(14))
    sets = np.arange(1 << 14)
    reached = sets & -sets
    for bit in list(range(14)) * 8:
        reached |= (reached >> bit & 1) * joined[bit] & sets
    whole = (reached == sets) & (sets > 0)
    return whole & whole[::-1]


@kernel
def _peel(members: Mask, nodes: Ints, forced: int, offsets: Ints, simple: Mask) -> None:
    waiting, stack = np.zeros(len(members), np.bool_), np.empty(len(nodes) + 1, np.int64)
    for turn in range(len(nodes) + forced):
        stack[0], size, force = nodes[turn % len(nodes)], 1, turn >= len(nodes)
        while size:
            size -= 1
            node, around = stack[size], 0
            if not members[node]:
                continue
            kind = int(2 * node >= len(members))
            for k in range(14):
                around |= int(members[node + offsets[kind, k]]) << k
            waiting[node] = not (force or simple[around])
            if not waiting[node]:
                members[node] = force = False
                for k in range(14):
                    other = node + offsets[kind, k]
                    if waiting[other]:
                        waiting[other], stack[size] = False, other
                        size += 1
