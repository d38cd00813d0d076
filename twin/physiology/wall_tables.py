"""Tables of a value over a ventricle's wall: rows from apex to base, and columns round the rotational coordinate."""

import numpy as np
from scipy.ndimage import map_coordinates

from twin_solvers.arrays import Floats, Mask

Table = tuple[tuple[float, ...], ...]


def on_walls(lv: Table, rv: Table, in_rv: Mask, apicobasal: Floats, rotational: Floats) -> Floats:
    """The tables' values at some places. An empty table is 0 everywhere."""
    values = np.zeros(len(in_rv))
    for table, here in ((lv, ~in_rv), (rv, in_rv)):
        if table:
            places = apicobasal[here] * (len(table) - 1), rotational[here] * len(table[0])
            values[here] = map_coordinates(np.array(table, float), places, order=1, mode="grid-wrap")
    return values


def table_places(rows: int, columns: int) -> Floats:
    """(entry, 2) apicobasal and rotational coordinates, row by row."""
    return np.indices((rows, columns)).reshape(2, -1).T / (rows - 1, columns)


def on_cup(places: Floats) -> Floats:
    """Positions in mm, on a ventricle of the usual size, of (place, 2) apicobasal and rotational coordinates."""
    apicobasal, angle = places[:, 0], 2 * np.pi * places[:, 1]
    radius = 25 * np.sin(np.minimum(apicobasal / 0.6, 1) * np.pi / 2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), 72 * apicobasal**1.4], axis=1)
