"""Surfaces, coordinates and fibres on the Oxford heart, against its authors' fields."""

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.heart import build_heart
from twin.scenario.study import load
from validation.common import data, oxford, print_table


def agreement():
    heart = build_heart(load(oxford(), {"anatomy.fibres.helix": [23, -33]}))  # the authors' angles
    ours, points = heart.coordinates, heart.volume.points
    with np.load(data("oxford-dti004/reference_fields.npz")) as fields:
        theirs = {name: fields[name][heart.volume.file_nodes] for name in fields}
    classes = theirs["node_class"]
    scored = (classes > 0) & (KDTree(points[classes == 4]).query(points)[0] > 2)
    cosines = np.abs((theirs["fibre"][heart.volume.tets[:, 0]] * heart.fibres.fibre).sum(axis=1))
    return {
        "Surface labels over 2 mm from the base (%; target 95)": 100
        * np.mean((heart.boundary.node_labels() == classes)[scored]),
        "Apicobasal r (target 0.97)": np.corrcoef(ours.apicobasal, theirs["ab"])[0, 1],
        "Same ventricle (%)": 100 * np.mean(ours.in_rv == theirs["tv"]),
        "Rotational, median error (°)": 360 * np.median(np.abs((ours.rotational - theirs["rt"] + 0.5) % 1 - 0.5)),
        "Fibres, median angle (°)": np.median(np.degrees(np.arccos(cosines.clip(0, 1)))),
    }


if __name__ == "__main__":
    print_table("Oxford heart", ("Measure", "Value"), agreement().items())
